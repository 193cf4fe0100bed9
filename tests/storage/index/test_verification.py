from disbench.storage.index import collector
from disbench.storage.index.collector import open_index
from disbench.storage.workspace.results import WEIGHTS
from support.studies import run_inline


def test_a_fault_in_the_sample_has_all_runs_counted(workspace, monkeypatch, caplog):
    run_inline(workspace)
    monkeypatch.setattr(collector, "_SPOT_CHECKS", 2)
    folders = sorted(workspace.runs.glob("*/*"))
    for folder in folders[:3]:
        (folder / WEIGHTS).unlink()
    with open_index(workspace) as index:
        index.verify_if_suspect([folder.name for folder in folders])
    assert f"3 finished runs have a missing or damaged {WEIGHTS}" in caplog.text
