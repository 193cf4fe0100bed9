"""`delete` and `rename`."""

import random

import pytest

from disbench.api.sharing import export_bundle, import_bundle
from disbench.api.sweeps import cancel
from disbench.api.tidying import cleaning, deletion, renaming
from disbench.reports.render.folder import write_files
from disbench.storage.errors import StorageError
from disbench.storage.index.collector import open_index
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.lease import driving
from disbench.storage.workspace.records import decisions_folder, read_record, work_folder
from disbench.storage.workspace.results import published_ids
from disbench.studies.dispatch.local.target import LocalScheduler
from disbench.studies.launch import launch
from disbench.studies.search.driver import launch_search
from support.importing import evaluation, import_dlib
from support.searches import load_with_optuna, tiny_search
from support.studies import Inline, rows, run_inline, tiny_plan
from support.tidying import A, B, assert_a_rebuild_agrees, file_names, tables

SCORES = (
    "SELECT run_id, metric, representation, value FROM results WHERE study = '{}' ORDER BY 1, 2, 3"
)


def test_a_deleted_study_leaves_only_shared_runs_and_is_trained_anew(each_database, both):
    of_b = rows(both, SCORES.format("b"))
    (third,) = published_ids(both) - {row[0] for row in of_b}
    tidying = deletion(both, "a")
    assert "Kept: 2 runs, also used by b." in tidying.proposal.notes
    files = sum(path.stat().st_size for path in both.run(third).iterdir())
    assert tidying.proposal.items[0] == ("1 run, with all scores", files)
    tidying.carry_out()

    assert not both.run(third).exists()
    assert third not in repr(tables(both) | {"jobs": []})  # not as a peer either
    assert rows(both, "SELECT DISTINCT study FROM results") == [("b",)]
    assert rows(both, SCORES.format("b")) == of_b
    assert_a_rebuild_agrees(both)

    launch(tiny_plan(**A), both, Inline(), retry=True)
    assert_a_rebuild_agrees(both)
    assert rows(both, f"SELECT status FROM runs WHERE run_id = '{third}'") == [("planned",)]
    assert rows(both, f"SELECT * FROM evaluations WHERE run_id = '{third}'") == []
    assert rows(both, "SELECT revision FROM study_heads WHERE study = 'a'") == [(1,)]
    assert rows(both, "SELECT * FROM results WHERE study = 'a' AND metric LIKE 'udr%'") == []


def test_the_last_study_takes_everything_with_it(both):
    for name in ("b", "a"):
        deletion(both, name).carry_out()
    assert file_names(both) == {"disbench.json", "disbench.sqlite"}
    kinds = sorted(path.name.split(".")[1] for path in decisions_folder(both).iterdir())
    assert kinds == ["removal", "removal", "revision"]  # b's, whose runs outlived it
    assert rows(both, "SELECT count(*) FROM runs") == [(0,)]
    assert rows(both, "SELECT count(*) FROM attempts") == [(0,)]
    assert_a_rebuild_agrees(both)


def test_after_any_history_an_idle_database_catches_up(both, tmp_path, monkeypatch):
    monkeypatch.setenv("DISBENCH_DB", f"sqlite:///{tmp_path}/other.sqlite")
    rng, revision = random.Random(3), read_record(min(decisions_folder(both).glob("*.revision.*")))
    run_ids = [run.run_id for run in revision.rows]
    studies, trained = {"a": {*run_ids}, "b": {*run_ids[:2]}}, {*run_ids}
    for _ in range(10):
        name, other = rng.sample("abc", 2)
        if name not in studies:
            members = rng.sample(revision.rows, 2)
            with open_index(both) as index:
                index.decide(revision.model_copy(update={"study": name, "rows": members}))
            studies[name] = {run.run_id for run in members}
        elif other not in studies and rng.random() < 0.5:
            renaming(both, name, other).carry_out()
            studies[other] = studies.pop(name)
        else:
            deletion(both, name).carry_out()
            trained -= studies.pop(name).difference(*studies.values())
        assert published_ids(both) == trained
    assert 0 < len(trained) < 3
    assert {run_id for (run_id,) in rows(both, "SELECT run_id FROM scores")} == trained
    expected = tables(both)
    monkeypatch.delenv("DISBENCH_DB")
    assert tables(both) == expected
    assert_a_rebuild_agrees(both)


def test_an_imported_bundle_can_be_deleted_and_imported_again(both, tmp_path):
    export_bundle("b", tmp_path / "bundle", include="weights", workspace=both.root)
    other = Workspace.locate(tmp_path / "other")
    import_bundle(tmp_path / "bundle", workspace=other.root)
    cleaning(other, "b", ["weights"]).carry_out()
    assert not list(other.runs.rglob("checkpoint.parquet"))
    assert_a_rebuild_agrees(other)
    deletion(other, "b").carry_out()
    assert {name for name in file_names(other) if "/" in name} == {
        "bundles/origins.json",
        "studies/b.yaml",
    }
    import_bundle(tmp_path / "bundle", workspace=other.root)
    assert_a_rebuild_agrees(other)
    assert rows(other, SCORES.format("b")) == rows(both, SCORES.format("b"))


def test_a_renamed_study_has_the_same_rows_and_trains_nothing(both):
    before = rows(both, SCORES.format("a"))
    write_files(both.report("a"), {"index.html": b"report"})
    renaming(both, "a", "A").carry_out()
    assert rows(both, SCORES.format("A")) == before
    assert rows(both, SCORES.format("a")) == []
    assert {"reports/A/index.html", "launches/A.json"} <= file_names(both)
    assert_a_rebuild_agrees(both)
    status, jobs = run_inline(both, **A | {"name": "A"})
    assert (status.revision, jobs) == (1, [])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("a", "b", "already has a study b"),
        ("a", "B", "already has a study b"),
        ("a", "a", "has that name already"),
        ("a", "../x", "cannot name a study"),
        ("c", "d", "has no study 'c'"),
    ],
)
def test_a_bad_rename_is_refused(both, old, new, message):
    with pytest.raises(StorageError, match=message):
        renaming(both, old, new)


def test_imported_tables_keep_apart_through_a_rename_and_free_their_records(workspace):
    import_dlib(workspace, [evaluation()])
    renaming(workspace, "old", "new").carry_out()
    assert import_dlib(workspace, [evaluation()], "new").new_runs == 0
    import_dlib(workspace, [evaluation(results={"discrete_mig": 0.5})])
    query = "SELECT study, value FROM results ORDER BY study"
    assert rows(workspace, query) == [("new", 0.25), ("old", 0.5)]
    deletion(workspace, "new").carry_out()
    assert len(list(decisions_folder(workspace).glob("*.import.*"))) == 1
    assert_a_rebuild_agrees(workspace)
    assert rows(workspace, query) == [("old", 0.5)]


def test_optuna_follows_and_the_name_of_a_search_can_go_to_a_study(workspace):
    with launch_search(tiny_search(trials=1), workspace, Inline()) as driver:
        with open_index(workspace) as index:
            driver.look(index)
        with pytest.raises(StorageError, match="being run by another command"):
            deletion(workspace, "tiny")
    renaming(workspace, "tiny", "found").carry_out()
    assert len(load_with_optuna(workspace, "found").trials) == 1
    deletion(workspace, "found").carry_out()
    for name in ("tiny", "found"):
        with pytest.raises(KeyError):
            load_with_optuna(workspace, name)
    assert launch(tiny_plan(name="found"), workspace, Inline(), retry=True).revision == 1


def test_a_run_that_another_study_will_continue_stays(both):
    longer = A | {
        "name": "longer",
        "training": {"steps": 8, "batch_size": 8, "learning_rate": 1e-2},
    }
    launch(tiny_plan(**longer), both, Inline(), retry=True)
    deletion(both, "a").carry_out()
    assert not cleaning(both, None, ["weights"]).proposal.record.dropped
    assert len(published_ids(both)) == 3
    assert_a_rebuild_agrees(both)


def test_a_study_at_work_is_refused_and_others_are_not(both, monkeypatch):
    monkeypatch.setattr(LocalScheduler, "ended", lambda *_: {})
    scoring = B | {"metrics": ["mig"]}
    launch(tiny_plan(**scoring), both, Inline(hold=True), retry=True).advance()
    for refused in (
        lambda: deletion(both, "b"),
        lambda: renaming(both, "b", "c"),
        lambda: cleaning(both, "b", []),
        lambda: cleaning(both, None, ["weights"]),
    ):
        with pytest.raises(StorageError, match=r"b has 1 job open.*disbench cancel b"):
            refused()
    with driving(both, "a"), pytest.raises(StorageError, match="being run by another command"):
        deletion(both, "a")
    deletion(both, "a").carry_out()
    cancel(both, "b")
    monkeypatch.undo()
    deletion(both, "b").carry_out()
    assert not published_ids(both)


def test_no_more_goes_than_was_listed(both):
    tidying = deletion(both, "a")
    deletion(both, "b").carry_out()  # it needs the lease, so none is held
    with pytest.raises(StorageError, match="has changed since the list was made"):
        tidying.carry_out()
    assert len(published_ids(both)) == 3


def test_the_users_files_and_what_lies_behind_links_stay(both, tmp_path):
    write_files(both.report("a"), {"index.html": b"report", "tables/t.tex": b"table"})
    (both.report("a") / "tables" / "t.tex").write_text("edited")
    outside = tmp_path / "outside"
    outside.mkdir()
    (third,) = deletion(both, "a").proposal.record.run_ids
    both.run(third).rename(outside / third)
    both.run(third).symlink_to(outside / third)
    (both.root / "launches").rename(outside / "launches")
    (both.root / "launches").symlink_to(outside / "launches")
    before = set(outside.rglob("*"))
    cleaning(both, "a", ["weights"]).carry_out()
    deletion(both, "a").carry_out()
    assert set(outside.rglob("*")) == before
    assert not both.run(third).is_symlink()
    assert {name for name in file_names(both) if "reports" in name} == {"reports/a/tables/t.tex"}

    work_folder(both).rename(outside / "work")
    work_folder(both).symlink_to(outside / "work")
    with pytest.raises(StorageError, match="removes nothing behind a link"):
        deletion(both, "b")


def test_a_damaged_revision_makes_no_run_look_unused(both):
    max(decisions_folder(both).glob("*.revision.*")).write_bytes(b"")
    with open_index(both, rebuild=True):
        pass
    with pytest.raises(StorageError, match="not known which runs are in use"):
        deletion(both, "a")
