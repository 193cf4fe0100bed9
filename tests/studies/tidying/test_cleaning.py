"""`clean`, and the disk use that `status` shows."""

import os

import pytest

from disbench.api.stored import study_statuses
from disbench.api.tidying import cleaning, deletion, renaming
from disbench.benchmark.errors import InputError
from disbench.storage.errors import StorageError
from disbench.storage.index.collector import open_index
from disbench.storage.index.lacks import planned_runs
from disbench.storage.workspace.job_folder import Software
from disbench.storage.workspace.records import now
from disbench.storage.workspace.results import published_ids
from disbench.studies.dispatch.retraining import describe_retraining, survey
from disbench.studies.dispatch.slurm.driver_jobs import DriverJobs
from disbench.studies.dispatch.slurm.profile import Profile
from disbench.studies.dispatch.slurm.sweep import Sweep, load_sweep
from disbench.studies.launch import launch
from support.studies import Inline, rows, run_inline, tiny_plan
from support.tidying import A, assert_a_rebuild_agrees, file_names, tables


def count(workspace, name):
    return len(list(workspace.runs.glob(f"*/*/{name}.parquet")))


def size(workspace, run_ids):
    return sum(p.stat().st_size for each in run_ids for p in workspace.run(each).glob("*.parquet"))


def test_dropping_keeps_the_scores_and_shared_files_and_is_no_damage(both, caplog):
    scores, before = tables(both)["scores"], size(both, published_ids(both))
    tidying = cleaning(both, "a", ["weights, snapshots"])
    tidying.carry_out()
    names = ("checkpoint", "optimizer", "snapshots", "representation")
    assert [count(both, name) for name in names] == [2, 2, 2, 3]
    freed = sum(size for what, size in tidying.proposal.items if what.endswith("of 1 run"))
    assert freed == before - size(both, published_ids(both))

    cleaning(both, None, ["weights", "representations"]).carry_out()
    assert [count(both, name) for name in names] == [0, 0, 2, 0]
    assert not cleaning(both, None, ["weights"]).proposal.items
    assert_a_rebuild_agrees(both)
    assert tables(both)["scores"] == scores
    assert study_statuses(both, "a")[0].disk.total == size(both, published_ids(both))
    assert run_inline(both, **A)[1] == []
    assert "damaged" not in caplog.text

    plan = tiny_plan(**A | {"metrics": ["mig"]})
    with open_index(both) as index:
        found = survey(both, index.db, "a", plan.definition, planned_runs(plan.runs), True)
    (sentence,) = describe_retraining(found.to_retrain)
    assert sentence.startswith("3 of the finished runs must be trained again")
    assert "damaged" not in sentence


def test_runs_that_still_lack_a_score_keep_their_files(both):
    launch(tiny_plan(**A | {"metrics": ["mig"]}), both, Inline(), retry=True)
    proposal = cleaning(both, None, ["representations"]).proposal
    assert not proposal.record.dropped
    assert "Kept: the files of 3 runs, whose scores are not complete." in proposal.notes


def test_an_orphan_loses_its_large_files_and_still_counts_as_done(both):
    everyone = published_ids(both)
    of_b = {run_id for (run_id,) in rows(both, "SELECT run_id FROM results WHERE study = 'b'")}
    disk = study_statuses(both, "a")[0].disk
    assert (disk.total, disk.shared, disk.orphans) == (size(both, everyone), size(both, of_b), 0)
    assert not cleaning(both, None, []).proposal.record.dropped

    run_inline(both, **A | {"seeds": 2})
    assert study_statuses(both, "a")[0].disk.orphans == size(both, everyone - of_b)
    assert not cleaning(both, "b", []).proposal.record.dropped
    cleaning(both, "a", []).carry_out()
    assert count(both, "checkpoint") == count(both, "representation") == 2
    status, jobs = run_inline(both, **A)
    assert (status.counts["done"], jobs) == (3, [])


def test_leftovers_go_and_what_may_be_needed_stays(both, tmp_path):
    plan = tiny_plan(**A | {"name": "unfinished", "seeds": 4})
    launch(plan, both, Inline(), retry=True)
    (waiting,) = {run.run_id for run in plan.runs} - published_ids(both)
    ((submission,), *_) = rows(both, "SELECT submission_id FROM jobs")
    going = {
        f"jobs/{submission}/1_0_log.out",
        f"checkpoints/{'e' * 20}/1-x.parquet",
        f"checkpoints/{min(published_ids(both))}/1-x.parquet",
        f"runs/ff/{'f' * 20}/run.json",
        f"code/{'c' * 12}/disbench/steward.py",
        "jobs/tune-20200101T000000-0123abcd/question.json",
        "damaged/0123abcd-x.json",
        "replaced/0123abcd-x/run.json",
        "records/work/.0123abcd.part",
    }
    staying = {f"checkpoints/{waiting}/1-x.parquet", "runs/no/notes", "jobs/mine/log", "notes.txt"}
    before = file_names(both)
    for name in going | staying:
        (both.root / name).parent.mkdir(parents=True, exist_ok=True)
        (both.root / name).write_text("12345")
        for path in (both.root / name, (both.root / name).parent):
            os.utime(path, (0, 0))
    assert study_statuses(both, "unfinished")[0].disk.checkpoints == 10
    tidying = cleaning(both, None, [])
    tidying.carry_out()
    assert file_names(both) == before | staying
    assert tidying.proposal.size == 5 * len(going)


def test_a_sweep_keeps_its_code_while_it_may_send_jobs(both, monkeypatch):
    launch(tiny_plan(**A | {"seeds": 4}), both, Inline(), retry=True)
    for study, code in (("a", "a" * 12), ("b", "b" * 12)):
        both.code(code).mkdir(parents=True)
        Sweep(
            study=study,
            revision=1,
            profile=Profile(),
            software=Software(code=code, libraries={}),
            data_folder="",
            working_folder="",
            began_at=now(),
            detached=study == "a",
        ).save(both)
    monkeypatch.setattr(DriverJobs, "in_queue", lambda self: {"1": None})
    with pytest.raises(StorageError, match="a has a driver job in the queue"):
        deletion(both, "a")
    assert not any("code" in path for path in cleaning(both, "b", []).proposal.record.paths)
    monkeypatch.setattr(DriverJobs, "in_queue", lambda self: {})
    cleaning(both, None, []).carry_out()
    assert list(both.code("").iterdir()) == [both.code("a" * 12)]
    renaming(both, "a", "c").carry_out()
    assert (load_sweep(both, "a"), load_sweep(both, "c").study) == (None, "c")


@pytest.mark.parametrize("given", ["", "weight", "weights,", "scores"])
def test_an_unknown_part_is_refused(workspace, given):
    with pytest.raises(InputError, match="weights, representations, snapshots"):
        cleaning(workspace, None, [given])
