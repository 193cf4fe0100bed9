"""What is sent for evaluations and for longer runs, and that `plan` foretells it."""

import pytest

from disbench.benchmark.training.stack import Stack
from disbench.storage.index.collector import open_index, reading, reading_as_collected
from disbench.storage.index.study_results import load_results
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.job_folder import Evaluations
from disbench.storage.workspace.records import IntermediateRow, IntermediateScores, write_work
from disbench.storage.workspace.results import OPTIMIZER, SNAPSHOTS
from disbench.studies.dispatch.closing import MAX_FAILURES_IN_A_ROW
from disbench.studies.dispatch.estimate import estimate
from disbench.studies.dispatch.target import Placement
from disbench.studies.job.evaluations import Evaluator
from disbench.studies.launch import launch
from support.searches import search_inline
from support.studies import (
    TINY,
    Inline,
    Killed,
    all_files,
    all_weights,
    do_job,
    kill_at,
    rows,
    run_inline,
    tiny_plan,
)

TWO_RUNS = {"methods": {"beta_vae": {"beta": 1}}}
EVERY_2 = {"evaluate": {"every": 2}}
STEPS = "SELECT DISTINCT step FROM evaluations WHERE study = '{}' ORDER BY 1"
VALUES = "SELECT run_id, step, representation, metric, value FROM evaluations ORDER BY 1, 2, 3, 4"


class WithCpuJobs(Inline):
    def placement(self, workspace):
        return Placement("cpu_jobs")


def lasting(steps, **training):
    return TWO_RUNS | {"training": TINY["training"] | {"steps": steps} | training}


@pytest.fixture(autouse=True)
def no_side_processes(monkeypatch):
    """Else timing would decide which tables are left to CPU jobs."""
    monkeypatch.setattr(Evaluator, "start_side_processes", lambda self: None)


@pytest.fixture
def updates(monkeypatch):
    """The step of each run's each update."""
    made, update = [], Stack.update

    def counted(self):
        made.extend([self.step] * len(self.runs))
        update(self)

    monkeypatch.setattr(Stack, "update", counted)
    return made


@pytest.fixture
def foretold(workspace, updates):
    """Runs a study, and returns its estimate once the number of updates has proved right."""

    def run(target=None, **study):
        needs = estimate(tiny_plan(**study), workspace, target or Inline())
        updates.clear()
        status, _ = run_inline(workspace, target, **study)
        assert not (status.failures or status.unscored or status.setbacks)
        assert needs.steps == len(updates)
        return needs

    return run


def steps_of(workspace, study="tiny"):
    return [step for (step,) in rows(workspace, STEPS.format(study))]


def test_a_metric_that_is_only_evaluated_is_no_result(workspace, foretold):
    needs = foretold(**TWO_RUNS, evaluate={"at": [2, 4, 9], "metrics": ["active_latents"]})
    assert needs.evaluations == 4
    assert rows(workspace, "SELECT DISTINCT metric FROM results") == [("gaussian_tc",)]
    with reading(workspace) as db:
        results = load_results(workspace, db, "tiny")
    assert set(results.scores["metric"]) == {"gaussian_tc"}
    assert set(results.evaluations["metric"]) == {"active_latents"}
    assert results.evaluations.groupby("step")["run_id"].nunique().to_dict() == {2: 2, 4: 2, 6: 2}


def test_cpu_jobs_score_the_tables_and_snapshots_spare_the_training(workspace, foretold):
    study = TWO_RUNS | {"keep": ["snapshots"]}
    foretold(target := WithCpuJobs(), **study, **EVERY_2)
    assert [(spec.trains, spec.evaluations.leaves_tables) for spec in target.specs] == [
        (True, True),
        (False, False),
    ]
    needs = foretold(WithCpuJobs(), **study, evaluate={"every": 2, "metrics": ["active_latents"]})
    assert (needs.steps, needs.unscored, needs.evaluations) == (0, 2, 4)
    assert steps_of(workspace) == [2, 4, 6] and not list(workspace.root.glob("evaluating/*/*"))


def test_new_steps_retrain_once_and_spare_another_studys_evaluations(workspace, foretold):
    other = TWO_RUNS | {"name": "other", "evaluate": {"at": [3]}}
    foretold(**other)
    foretold(**TWO_RUNS, evaluate={"at": [3]})
    plan = tiny_plan(**TWO_RUNS, evaluate={"at": [1]})
    assert "has no snapshot of step 1" in estimate(plan, workspace, Inline()).notes[0]
    assert foretold(**TWO_RUNS, evaluate={"at": [1]}).retrained == 2
    assert foretold(**other).steps == 0
    assert (steps_of(workspace), steps_of(workspace, "other")) == ([1, 6], [3, 6])

    launch(tiny_plan(**TWO_RUNS, evaluate={"at": [1, 2]}), workspace, Inline(), retry=True)
    for rebuild in (False, True):
        with open_index(workspace, rebuild):
            pass
        assert rows(workspace, "SELECT DISTINCT step FROM intermediate_scores") == [(3,)]


def test_of_two_evaluations_the_later_wins(workspace):
    workspace.create()
    key = {"run_id": "r", "step": 1, "variant": "v", "representation": "mean", "metric": "m"}
    for value in (1.0, 2.0):
        row = IntermediateRow(**key, value=value, reason=None)
        write_work(workspace, IntermediateScores(attempt_id="a", rows=[row]))
    assert rows(workspace, "SELECT value FROM intermediate_scores") == [(2.0,)]


def test_jobs_that_make_no_evaluations_do_not_loop(workspace, monkeypatch):
    def forgetful(folder):
        do_job(folder, folder.read_spec().model_copy(update={"evaluations": Evaluations()}))

    run_inline(workspace, **TWO_RUNS, **EVERY_2, seeds=1, keep=["snapshots"])
    monkeypatch.setattr("support.studies.do_job", forgetful)
    added = {"evaluate": {"every": 2, "metrics": ["active_latents"]}}
    status, specs = run_inline(workspace, **TWO_RUNS, seeds=1, **added)
    assert status.failures and len(specs) == MAX_FAILURES_IN_A_ROW
    status, specs = run_inline(workspace, **TWO_RUNS, **EVERY_2, seeds=[7])
    assert list(status.failures) == ["the run was finished without one of its evaluations"]
    assert len(specs) == 1


def interrupt(workspace, monkeypatch, step, **study):
    """Leaves the study's first job open, with the checkpoint of its last evaluation."""
    target = WithCpuJobs(hold=True)
    launch(tiny_plan(**study), workspace, target, retry=True).advance()
    with monkeypatch.context() as patch, pytest.raises(Killed):
        kill_at(patch, Stack, "update", step + 1)
        do_job(target.held[0])


@pytest.mark.parametrize("length", [5, 8])
def test_a_run_of_another_length_takes_over_a_checkpoint(
    workspace, foretold, monkeypatch, tmp_path, length
):
    interrupt(workspace, monkeypatch, 5, **lasting(6), **EVERY_2)
    needs = foretold(**lasting(length), **EVERY_2)
    assert (needs.continued, needs.steps) == (2, 2 * (length - 4))
    run_inline(alone := Workspace.locate(tmp_path / "alone"), **lasting(length), **EVERY_2)
    assert all_weights(workspace) == all_weights(alone)
    assert rows(workspace, VALUES) == rows(alone, VALUES)


def test_a_waiting_table_spares_an_unfinished_run_a_new_start(workspace, foretold, monkeypatch):
    interrupt(workspace, monkeypatch, 5, **TWO_RUNS, **EVERY_2)
    assert foretold(**TWO_RUNS, evaluate={"every": 2, "metrics": ["active_latents"]}).steps == 4


@pytest.mark.parametrize(
    ("change", "recalled"),
    [(EVERY_2, True), ({"keep": ["optimizer"]}, True), ({"seeds": 3}, False)],
)
def test_a_job_is_recalled_if_it_would_miss_a_new_wish(workspace, monkeypatch, change, recalled):
    monkeypatch.setattr("disbench.studies.dispatch.closing.find_ended", lambda *_: {})
    launch(tiny_plan(**TWO_RUNS), workspace, target := Inline(hold=True), retry=True).advance()
    other = tiny_plan(**TWO_RUNS, **change, name="other")
    notes = " ".join(estimate(other, workspace, target).notes)
    assert ("2 of the missing runs will be trained twice" in notes) == ("evaluate" in change)
    launch(tiny_plan(**TWO_RUNS, **change), workspace, target, retry=True)
    assert target.held[0].is_open() != recalled


def test_a_run_keeps_what_any_of_its_studies_wants(workspace):
    keeper = tiny_plan(**TWO_RUNS, **EVERY_2, name="keeper", keep=["snapshots", "optimizer"])
    launch(keeper, workspace, Inline(), retry=True)
    launch(tiny_plan(**TWO_RUNS), workspace, target := Inline(hold=True), retry=True).advance()
    (spec,) = target.specs
    assert (spec.keep, spec.evaluations.steps) == (["optimizer", "snapshots"], [2, 4])


def test_plan_foretells_the_disk_and_files_of_what_is_kept(workspace):
    model = {"model": TINY["model"] | {"width": 512, "depth": 2}}
    study = {
        "methods": {"factor_vae": {"discriminator_width": 256}},
        "keep": ["snapshots", "optimizer"],
    }
    needs = estimate(tiny_plan(**study, **model, **EVERY_2), workspace, Inline())
    run_inline(workspace, **study, **model, **EVERY_2)

    def size(*patterns):
        return sum(path.stat().st_size for each in patterns for path in workspace.runs.rglob(each))

    assert needs.kept_bytes == pytest.approx(size(SNAPSHOTS, OPTIMIZER), rel=0.1)
    assert needs.disk_bytes == pytest.approx(size("*.*"), rel=0.1)
    assert needs.files == pytest.approx(len(list(workspace.root.rglob("*"))), abs=8)


@pytest.mark.parametrize("state", ["behind", "postgres", "read-only", "deleted"])
def test_plan_sees_uncollected_work_and_changes_nothing(workspace, monkeypatch, request, state):
    if state == "postgres":
        request.getfixturevalue("postgres")
    launch(tiny_plan(**TWO_RUNS), workspace, Inline(), retry=True).advance()
    if state == "read-only":
        monkeypatch.setattr(Workspace, "writable", lambda _: False)
    elif state == "deleted":
        (workspace.root / "disbench.sqlite").unlink()
    before = all_files(workspace)
    needs = estimate(tiny_plan(**TWO_RUNS), workspace, Inline())
    assert (needs.done, needs.unscored) == (2, 0)
    assert estimate(tiny_plan(**TWO_RUNS, **EVERY_2), workspace, Inline()).retrained == 2
    assert all_files(workspace) == before
    if state != "deleted":
        with reading_as_collected(workspace) as db:
            assert not db.exec_driver_sql("SELECT * FROM scores").all()


def test_plan_says_why_a_run_is_not_continued(workspace):
    def notes(study):
        needs = estimate(tiny_plan(**study), workspace, Inline())
        assert (needs.steps, needs.continued) == (2 * study["training"]["steps"], 0)
        return " ".join(needs.notes)

    run_inline(workspace, **lasting(2))
    assert "kept no optimiser" in notes(lasting(8))
    run_inline(workspace, **lasting(4), keep=["optimizer"])
    assert "no scores and no snapshots" in notes(lasting(8) | EVERY_2)
    assert "differ from the start" in notes(lasting(8, schedule="cosine"))


def test_an_axis_over_steps_trains_each_step_once(workspace, foretold, tmp_path):
    assert foretold(WithCpuJobs(), **lasting([3, 6, 8]), **EVERY_2).steps == 2 * 8
    alone = Workspace.locate(tmp_path / "alone")
    run_inline(alone, **lasting(8))
    assert all_weights(alone).items() <= all_weights(workspace).items()


def test_an_axis_over_steps_has_the_stacks_of_each_length_alone(tmp_path):
    def first_stacks(name, steps):
        target = Inline(hold=True)
        target.cores = 2
        launch(
            tiny_plan(**lasting(steps)), Workspace.locate(tmp_path / name), target, True
        ).advance()
        return [
            ([run.run_id for run in spec.runs], spec.resources.threads) for spec in target.specs
        ]

    assert first_stacks("axis", [3, 6]) == first_stacks("alone", 3)


def test_a_longer_run_does_not_wait_for_one_that_failed(workspace, monkeypatch):
    update = Stack.update

    def broken(self):
        if self.settings.steps == 3:
            raise ArithmeticError
        update(self)

    monkeypatch.setattr(Stack, "update", broken)
    status, _ = run_inline(workspace, **lasting([3, 6]))
    assert (status.counts["failed"], status.counts["done"]) == (2, 2)


def test_a_paused_runs_table_goes_to_a_cpu_job(workspace, updates):
    target = WithCpuJobs()
    search = {"trials": 1, "objective": "gaussian_tc", "prune": {"at": [0.5]}}
    status = search_inline(workspace, {"metrics": TINY["metrics"], "seeds": 2}, target, **search)
    assert status.search.trials[0].intermediate.keys() == {3}
    assert [(spec.trains, len(spec.runs)) for spec in target.specs] == [(True, 2), (False, 2)] * 2
    assert len(updates) == 2 * 6


def test_a_pruned_runs_tables_are_scored(workspace, monkeypatch):
    monkeypatch.setattr("disbench.studies.search.sampling.should_prune", lambda *_: True)
    study = {"evaluate": {"every": 2, "metrics": TINY["metrics"]}}
    status = search_inline(workspace, study, WithCpuJobs(), trials=1, prune={"at": [0.5]})
    assert status.counts["pruned"] == 1 and not list(workspace.root.glob("evaluating/*"))
    query = "SELECT DISTINCT step FROM intermediate_scores WHERE metric = 'gaussian_tc'"
    assert rows(workspace, query) == [(2,)]


def test_plan_counts_on_the_tables_that_a_shorter_run_has_left(workspace):
    study = lasting([4, 8]) | EVERY_2
    launch(tiny_plan(**study), workspace, WithCpuJobs(), retry=True).advance()
    assert len(list(workspace.root.glob("evaluating/*/2.parquet"))) == 2
    needs = estimate(tiny_plan(**study), workspace, WithCpuJobs())
    assert (needs.done, needs.continued, needs.steps) == (2, 2, 8)
