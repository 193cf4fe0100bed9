import pytest

from disbench.benchmark.registries import REGISTRIES
from disbench.studies.plugins.loading import activate


@pytest.fixture(autouse=True)
def clean_registries():
    activate([])
    before = [registry.all() for registry in REGISTRIES]
    yield
    activate([])
    assert [registry.all() for registry in REGISTRIES] == before
