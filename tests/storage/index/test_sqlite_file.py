import pytest

from disbench.storage.errors import StorageError
from disbench.storage.index.collector import open_index
from disbench.storage.index.database import database_url
from support.studies import rows, run_inline

SCORES = "SELECT run_id, representation, value FROM results ORDER BY 1, 2"


def test_a_deleted_database_comes_back(workspace):
    run_inline(workspace)
    before = rows(workspace, SCORES)
    (workspace.root / "disbench.sqlite").unlink()
    assert rows(workspace, SCORES) == before


def test_a_damaged_database_is_named_and_rebuilt(workspace):
    run_inline(workspace)
    before = rows(workspace, SCORES)
    (workspace.root / "disbench.sqlite").write_text("not a database" * 100)
    with pytest.raises(StorageError, match="collect --rebuild"):
        rows(workspace, SCORES)
    with open_index(workspace, rebuild=True):
        pass
    assert rows(workspace, SCORES) == before


@pytest.mark.parametrize("url", ["results.db", "mysql://me:secret@localhost/x", "sqlite://"])
def test_an_unusable_url_is_refused_without_its_password(workspace, monkeypatch, url):
    monkeypatch.setenv("DISBENCH_DB", url)
    with pytest.raises(StorageError, match="DISBENCH_DB") as refusal:
        database_url(workspace)
    assert "secret" not in str(refusal.value)
