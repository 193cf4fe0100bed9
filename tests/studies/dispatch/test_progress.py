"""The share that is done, as a new command would see it at each moment."""

from contextlib import suppress
from datetime import timedelta

import pytest

from disbench.api.sweeps import retry
from disbench.benchmark.metrics.dependence.gaussian_tc import GaussianTc
from disbench.benchmark.training import stack
from disbench.storage.index.collector import open_index, reading
from disbench.storage.index.study_view import StudyView
from disbench.storage.workspace.job_folder import Evaluations
from disbench.storage.workspace.progress_mark import ProgressMark
from disbench.storage.workspace.records import Pace, now
from disbench.studies.dispatch.closing import close_ended_jobs
from disbench.studies.dispatch.status import study_status
from disbench.studies.job.attempt import Attempt
from disbench.studies.job.stopping import StopRequest
from disbench.studies.launch import launch
from support.studies import TINY, Inline, Killed, do_job, run_inline, tiny_plan


def progress(workspace):
    with reading(workspace) as db:
        return study_status(workspace, StudyView.of(db, "tiny")).progress(workspace)


def test_it_never_goes_back_across_a_kill_and_a_scoring_job(workspace, monkeypatch):
    monkeypatch.setattr(stack, "_BURST_SECONDS", 0)
    shares, real, target = [], Attempt.progress, Inline(hold=True)

    def watched(attempt, run_id, share):
        real(attempt, run_id, share)
        if run_id == attempt.spec.runs[-1].run_id or share == 1:
            attempt.folder.write_heartbeat(attempt._heartbeat())
            shares.append(progress(workspace).share)
        if len(target.held) == 1 and shares and shares[-1] > 0:
            raise Killed  # before any checkpoint

    monkeypatch.setattr(Attempt, "progress", watched)
    driver = launch(tiny_plan(metrics=[TINY["metrics"], "udr"]), workspace, target, retry=True)
    while not driver.advance().is_over:
        shares.append(progress(workspace).share)
        with suppress(Killed):
            do_job(target.held[-1])
    assert [spec.trains for spec in target.specs] == [True, True, False]
    assert shares == sorted(shares) and shares[0] == 0 and len(set(shares)) > 4
    assert shares[-1] < 1 == progress(workspace).share
    assert not list(workspace.root.glob(".progress*"))


def test_it_never_goes_back_when_longer_runs_take_their_turn(workspace):
    target, training, shares = Inline(hold=True), TINY["training"] | {"steps": [3, 6]}, []
    driver = launch(tiny_plan(training=training, seeds=1), workspace, target, retry=True)
    while not driver.advance().is_over:
        shares.append(progress(workspace).share)
        do_job(target.held[-1])
    # The longer runs make only the last 3 of their 6 steps. Half of the runs are scored between.
    assert shares == pytest.approx([0, 0.9 * 3 / 6 + 0.1 / 2], abs=1e-3)


def test_work_is_weighed_by_steps_and_the_time_left_follows_the_pace(workspace):
    target, training = Inline(hold=True), TINY["training"] | {"steps": [1000, 3000]}
    launch(tiny_plan(training=training), workspace, target, retry=True).advance()
    (folder,) = target.held
    assert progress(workspace).seconds_left is None
    attempt = Attempt(folder, folder.read_spec(), StopRequest(), now() - timedelta(seconds=110))
    pace = Pace(starting_seconds=10, training_seconds=1000, trained=2)  # half of 4 × 1,000 steps
    beat = attempt._heartbeat().model_copy(update={"done": 1.8, "work": 1.8, "pace": pace})
    folder.write_heartbeat(beat)
    found = progress(workspace)
    # The long runs continue the short ones, so 4 × (500 + 2,000) updates of 0.5 s are left.
    assert found.share == pytest.approx(0.9 * (1 - 10_000 / 12_000), abs=1e-3)
    assert 5000 < found.seconds_left < 5000 * 1.1


def test_work_that_comes_back_lowers_it(workspace, monkeypatch):
    monkeypatch.setattr(GaussianTc, "evaluate", lambda *_: 1 / 0)
    target = Inline(hold=True)
    driver = launch(tiny_plan(methods=["beta_vae", "dip_vae_i"]), workspace, target, retry=True)
    driver.advance()
    do_job(target.held[0])
    with open_index(workspace) as index:
        close_ended_jobs(index)
    assert progress(workspace).share == 0.5
    retry(workspace, "tiny", None)
    assert progress(workspace).share == 0.45


def test_finished_jobs_leave_their_pace(workspace):
    run_inline(workspace)
    target = Inline(hold=True)
    launch(tiny_plan(seeds=4), workspace, target, retry=True).advance()
    assert progress(workspace).share == 0.5 and progress(workspace).seconds_left > 1


def test_a_run_is_not_done_while_its_evaluations_wait(workspace):
    target = Inline(hold=True)
    launch(tiny_plan(), workspace, target, retry=True).advance()
    (spec,), done = target.specs, []
    run_id, variant = spec.runs[0].run_id, spec.metrics[0].variant
    due = {run_id: {step: [variant] for step in range(1, 6)}}
    spec.evaluations = Evaluations(metrics=spec.metrics, due=due)
    attempt = Attempt(target.held[0], spec, StopRequest(), now())
    attempt.note_tried(run_id, {f"{variant}@1", f"{variant}@2"})  # while it trained
    attempt.progress(run_id, 1)
    for last in range(2, 6):
        attempt.note_tried(run_id, {f"{variant}@{step}" for step in range(1, last + 1)})
        done.append(attempt._heartbeat().done)
    assert done == pytest.approx([0.925, 0.95, 0.975, 1])


@pytest.mark.parametrize("seeds", [2, 3])
def test_it_never_goes_back_between_jobs_when_a_metric_waits_for_peers(workspace, seeds):
    target, shares = Inline(hold=True), []
    target._stack_limit = 1
    training = TINY["training"] | {"steps": [3, 6]}
    plan = tiny_plan(methods="beta_vae", seeds=seeds, training=training, metrics=["udr"])
    driver = launch(plan, workspace, target, retry=True)
    while not driver.advance().is_over:
        shares.append(progress(workspace).share)
        do_job(target.held[-1])
        with open_index(workspace) as index:
            close_ended_jobs(index)
        shares.append(progress(workspace).share)
    assert shares == sorted(shares) and len(set(shares)) > 4


def test_work_that_no_job_and_no_checkpoint_holds_does_not_count(workspace):
    launch(tiny_plan(), workspace, Inline(hold=True), retry=True)
    ProgressMark(workspace, "tiny", revision=1).raise_to(0.6)
    assert progress(workspace).share == 0
