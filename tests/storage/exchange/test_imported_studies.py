import json
import subprocess
import sys

import pytest

from disbench.api import sweeps
from disbench.api.stored import study_statuses
from disbench.storage.errors import StorageError
from disbench.storage.index.collector import open_index, reading
from disbench.storage.index.schema import metadata
from disbench.storage.index.study_results import load_results
from support.importing import evaluation, import_table, select
from support.studies import run_inline

HEADER = "dataset,method,strength,seed,lr,mig,sap\n"
FIRST = HEADER + "d,m,1,0,1e22,0.1,0.5\nd,m,1,4000000000,1e-8,0.2,\n"


def everything(workspace):
    tables = {name: select(workspace, "*", relation=name) for name in metadata.tables}
    return tables, sorted(workspace.root.glob("records/*/*"))


def test_repeating_adding_replacing_and_rebuilding(workspace, each_database):
    import_table(workspace, FIRST)
    before = everything(workspace)
    assert import_table(workspace, FIRST).new_scores == 0
    changed = HEADER + "d,m,2,0,1e22,0.7,\nd,m,1,0,1e22,0.3,0.5\n"
    with pytest.raises(StorageError, match=r"= 0\.1, but it is 0\.3 in .*line 3.*--replace"):
        import_table(workspace, changed)
    assert everything(workspace) == before

    change = import_table(workspace, changed, replace=True)
    assert (change.runs, change.new_runs, change.new_scores, change.replaced) == (3, 1, 1, 1)
    assert select(workspace, "mig, sap", relation="results_wide") == [
        (0.2, None),
        (0.3, 0.5),
        (0.7, None),
    ]
    after = everything(workspace)
    with open_index(workspace, rebuild=True) as index:
        index.verify([run_id for (run_id,) in index.db.exec_driver_sql("SELECT run_id FROM runs")])
    assert everything(workspace) == after

    [status] = study_statuses(workspace, "old")
    assert (status.counts["done"], status.unscored, status.is_over) == (3, 0, True)
    with reading(workspace) as db:
        results = load_results(workspace, db, "old")
    assert (results.axes, results.unscored) == (("lr",), {"sap": 2})


def test_studies_do_not_share_equal_rows(workspace):
    import_table(workspace, HEADER + "d,m,1,0,1,0.1,\n", "a")
    import_table(workspace, HEADER + "d,m,1,0,1,0.2,0.3\n", "b")
    assert select(workspace, "study, value") == [("a", 0.1), ("b", 0.2), ("b", 0.3)]


def test_trained_and_imported_studies_keep_apart(workspace):
    import_table(workspace, FIRST)
    run_inline(workspace, seeds=1, metrics=[])
    before = everything(workspace)
    with pytest.raises(StorageError, match="trained in this workspace"):
        import_table(workspace, FIRST, "tiny")
    with pytest.raises(StorageError, match="cannot name a study"):
        import_table(workspace, FIRST, "../up")
    for attempt in (
        lambda: run_inline(workspace, name="old"),
        lambda: sweeps.retry(workspace, "old", None),
        lambda: sweeps.cancel(workspace, "old"),
    ):
        with pytest.raises(StorageError, match="holds imported results"):
            attempt()
    assert everything(workspace) == before
    assert select(workspace, "DISTINCT status", relation="runs") == [("done",)]


def test_the_commands_need_no_torch_and_freeze_the_claims(workspace, tmp_path):
    from disbench.studies.planning.claims import resolve_claims

    (tmp_path / "t.csv").write_text(FIRST)
    (tmp_path / "e.json").write_text(json.dumps(evaluation()))
    script = (
        "import sys; from disbench.cli import app\n"
        "for command in ('table t.csv --study a', 'dlib e.json --study b'):\n"
        "    app(['import', *command.split()], standalone_mode=False)\n"
        "assert 'torch' not in sys.modules"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr
    assert b"Added 2 runs and 3 scores" in done.stderr
    with reading(workspace) as db:
        assert list(load_results(workspace, db, "b").claims) == resolve_claims(None)
