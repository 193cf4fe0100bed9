"""Scores along training, snapshots and training further, against runs trained plainly."""

import itertools
import os
import random
from collections import Counter
from contextlib import suppress

import pytest

from disbench.benchmark.metrics.dependence.gaussian_tc import GaussianTc
from disbench.benchmark.training import stack
from disbench.storage.workspace import steps
from disbench.storage.workspace.files import read_parquet
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.results import CURVES, OPTIMIZER, is_published
from disbench.studies.job import checkpoints, evaluations, publishing, scoring, training
from disbench.studies.launch import launch
from support.slurm import wait_until
from support.studies import (
    TINY,
    Inline,
    Killed,
    all_weights,
    do_job,
    kill_at,
    rows,
    run_inline,
    tiny_plan,
)

METRICS = TINY["metrics"] | {"elbo": {"num_images": 50}}
STUDY = {"seeds": 1, "metrics": METRICS}
EVALUATE = {"evaluate": {"every": 2}}
EVALUATIONS = """SELECT step, strength, representation, metric, value FROM evaluations
                 WHERE study = 'tiny' ORDER BY 1, 2, 3, 4"""


def length(steps):
    return {"training": TINY["training"] | {"steps": steps}}


def all_curves(workspace):
    return {
        path.parent.name: read_parquet(path)[0] for path in workspace.runs.glob(f"*/*/{CURVES}")
    }


def finished(workspace, target=None, **changes):
    status, specs = run_inline(workspace, target, **STUDY | changes)
    assert not status.failures and not status.unfinished
    return specs


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    """For each length, a workspace that knows nothing of evaluations."""
    workspaces = {n: Workspace.locate(tmp_path_factory.mktemp("plain")) for n in (2, 4, 6)}
    for n, workspace in workspaces.items():
        finished(workspace, **length(n))
    return workspaces


@pytest.fixture(scope="module")
def expected(plain):
    query = "SELECT {}, strength, representation, metric, value FROM results ORDER BY 2, 3, 4"
    found = [row for n, workspace in plain.items() for row in rows(workspace, query.format(n))]
    assert len({row[-1] for row in found}) > len(found) / 2
    return found


@pytest.fixture
def updates(monkeypatch):
    """The step of each update that any stack makes."""
    made, real = [], stack.Stack.update
    monkeypatch.setattr(stack.Stack, "update", lambda self: (made.append(self.step), real(self)))
    return made


def held_job(workspace, **changes):
    target = Inline(hold=True)
    launch(tiny_plan(**STUDY | changes), workspace, target, retry=True).advance()
    return target.held[0]


def leftovers(workspace):
    return [*workspace.root.glob("evaluating/*/*"), *workspace.root.glob("live/*")]


def test_a_score_at_a_step_is_that_of_a_run_of_that_length(workspace, plain, expected, updates):
    assert len(finished(workspace, **EVALUATE)) == 1 and updates == list(range(6))
    assert rows(workspace, EVALUATIONS) == expected
    assert all_weights(workspace) == all_weights(plain[6])
    assert all_curves(workspace) == all_curves(plain[6])
    results = "SELECT run_id, representation, metric, value FROM results ORDER BY 1, 2, 3"
    assert rows(workspace, results) == rows(plain[6], results)
    assert not leftovers(workspace)


def test_training_does_not_wait_for_a_table_metric(workspace, expected, monkeypatch):
    real, run_ids = GaussianTc.evaluate, [run.run_id for run in tiny_plan(**STUDY).runs]

    def after_training(self, inputs):
        wait_until(lambda: is_published(workspace, run_ids[0]), 60)
        return real(self, inputs)

    monkeypatch.setattr(GaussianTc, "evaluate", after_training)
    finished(workspace, **EVALUATE)
    assert rows(workspace, EVALUATIONS) == expected


def test_training_outlives_its_side_process(workspace, expected, updates, monkeypatch):
    real, trainer = GaussianTc.evaluate, os.getpid()
    monkeypatch.setattr(
        GaussianTc,
        "evaluate",
        lambda *given: real(*given) if os.getpid() == trainer else os._exit(9),
    )
    assert len(finished(workspace, **EVALUATE)) == 1 and updates == list(range(6))
    assert rows(workspace, EVALUATIONS) == expected


def test_a_metric_that_fails_early_is_null_with_the_reason(workspace, monkeypatch):
    real, trainer = GaussianTc.evaluate, os.getpid()
    monkeypatch.setattr(
        GaussianTc, "evaluate", lambda *given: real(*given) if os.getpid() == trainer else 1 / 0
    )
    finished(workspace, **EVALUATE)
    query = "SELECT DISTINCT step, reason FROM evaluations WHERE metric = 'gaussian_tc' ORDER BY 1"
    reason = "ZeroDivisionError: division by zero"
    assert rows(workspace, query) == [(2, reason), (4, reason), (6, None)]


def test_snapshots_take_one_file_and_serve_a_later_metric(workspace, plain, expected, updates):
    kept = EVALUATE | {"keep": ["snapshots"]}
    finished(workspace, metrics={"active_latents": {}}, **kept)
    updates.clear()
    finished(workspace, **kept)
    assert rows(workspace, EVALUATIONS) == expected and not updates

    def files(of):
        return len(list(of.root.glob("runs/*/*/*")))

    assert files(workspace) == files(plain[6]) + 2 and not leftovers(workspace)
    for run, shorter in zip(*(tiny_plan(**STUDY | length(n)).runs for n in (6, 4)), strict=True):
        weights = steps.read_snapshot(workspace, run.run_id, 4)
        assert {k: v.tobytes() for k, v in weights.items()} == all_weights(plain[4])[shorter.run_id]


@pytest.mark.parametrize("keep", [["optimizer"], ["optimizer", "snapshots"]])
def test_a_longer_run_repeats_no_step(workspace, plain, expected, updates, keep):
    finished(workspace, name="short", keep=keep, **EVALUATE, **length(4))
    finished(workspace, keep=keep, **EVALUATE)
    assert updates == list(range(6)) and rows(workspace, EVALUATIONS) == expected
    assert all_weights(workspace) == all_weights(plain[4]) | all_weights(plain[6])
    assert all_curves(workspace) == all_curves(plain[4]) | all_curves(plain[6])
    for run_id in all_weights(plain[6]):
        assert steps.snapshot_steps(workspace, run_id) == [2, 4] * ("snapshots" in keep)


def test_a_damaged_optimiser_state_is_not_used(workspace, plain, updates):
    finished(workspace, keep=["optimizer"], **length(4))
    for path in workspace.runs.glob(f"*/*/{OPTIMIZER}"):
        content = bytearray(path.read_bytes())
        content[len(content) // 2] ^= 1
        path.write_bytes(content)
    finished(workspace)
    assert updates == [*range(4), *range(6)]
    assert all_weights(plain[6]).items() <= all_weights(workspace).items()


def test_an_unfinished_run_starts_again_for_a_step_that_it_passed(workspace, expected, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(Killed):
        kill_at(patch, stack.Stack, "update", 6)
        do_job(held_job(workspace, evaluate={"at": [4]}))
    finished(workspace, **EVALUATE)
    assert rows(workspace, EVALUATIONS) == expected


def test_a_diverged_run_keeps_its_earlier_scores(workspace, monkeypatch):
    real = stack.Stack.update

    def ruin(self):
        if self.step == 3:
            next(iter(self.weights.values())).data[0] = float("nan")
        real(self)

    monkeypatch.setattr(stack.Stack, "update", ruin)
    finished(workspace, **EVALUATE)
    query = "SELECT DISTINCT strength, step FROM evaluations WHERE value IS NOT NULL ORDER BY 1, 2"
    assert rows(workspace, query) == [(1, 2), (4, 2), (4, 4), (4, 6)] and not leftovers(workspace)


def test_the_curves_of_a_stopped_run_are_the_beginning_of_its_curves(workspace, plain, monkeypatch):
    monkeypatch.setattr(stack, "_BURST_SECONDS", 0)
    monkeypatch.setattr(training, "_FIRST_CURVES_SECONDS", 0)
    monkeypatch.setattr(training, "CURVES_SECONDS", 0)
    with pytest.raises(Killed):
        kill_at(monkeypatch, stack.Stack, "update", 5)
        do_job(held_job(workspace))
    for run_id, whole in all_curves(plain[6]).items():
        live = steps.read_live_curves(workspace, run_id)
        assert (live.step, live.diverged_step) == (4, None)
        assert live.table.to_pydict() == whole.slice(0, 4).to_pydict()


MOMENTS = [
    (stack.Stack, "update", 4),
    (checkpoints, "write_tensors", 8),
    (evaluations, "write_tensors", 4),
    (evaluations, "write_table", 4),
    (scoring, "write_work", 4),
    (scoring, "drop_waiting_table", 4),
    (publishing, "publish", 2),
]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(len(MOMENTS)))
def test_kills_lose_no_evaluation(workspace, plain, expected, updates, monkeypatch, seed):
    """A longer run is killed twice: the same job starts again, and then a new one is sent."""
    chance, kept = random.Random(seed), EVALUATE | {"keep": ["optimizer", "snapshots"]}
    finished(workspace, keep=["optimizer"], **length(1))
    job = held_job(workspace, **kept)
    for owner, name, calls in (MOMENTS[seed], chance.choice(MOMENTS)):
        with monkeypatch.context() as patch, suppress(Killed):
            kill_at(patch, owner, name, chance.randint(1, calls))
            do_job(job)
    finished(workspace, **kept)
    assert rows(workspace, EVALUATIONS) == expected
    assert all_weights(plain[6]).items() <= all_weights(workspace).items()
    assert Counter(updates)[0] == 1
    assert all(steps.snapshot_steps(workspace, each) == [2, 4] for each in all_weights(plain[6]))


def test_a_damaged_waiting_table_is_made_again_from_a_snapshot(workspace, expected, monkeypatch):
    real, calls = evaluations.write_table, itertools.count()
    monkeypatch.setattr(
        evaluations,
        "write_table",
        lambda path, table: (real(path, table), next(calls) == 1 and path.write_text("no table")),
    )
    first, second = finished(workspace, keep=["snapshots"], **EVALUATE)
    assert first.trains and not second.trains
    assert rows(workspace, EVALUATIONS) == expected and not leftovers(workspace)


def test_a_longer_run_inherits_scores_in_any_order(workspace, expected):
    finished(workspace, keep=["optimizer"], **EVALUATE, **length(4))
    job = held_job(workspace, **EVALUATE)
    spec = job.read_spec()
    for predecessor in spec.predecessors.values():
        random.Random(0).shuffle(predecessor.rows)
    do_job(job, spec)
    assert rows(workspace, EVALUATIONS) == expected
