import pytest

from support.tidying import two_studies


@pytest.fixture
def both(workspace):
    return two_studies(workspace)
