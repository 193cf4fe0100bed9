"""Jobs that are cut short at chosen moments must end with an undisturbed job's weights."""

import errno
import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from disbench.benchmark.datasets.generated.sprites import Sprites
from disbench.benchmark.errors import InputError
from disbench.benchmark.metrics.dependence.gaussian_tc import GaussianTc
from disbench.benchmark.training import stack
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.results import REPRESENTATION, list_checkpoints
from disbench.studies.dispatch.closing import MAX_FAILURES_IN_A_ROW
from disbench.studies.dispatch.job_plans import _even_parts
from disbench.studies.job import checkpoints, publishing, training
from disbench.studies.job.stopping import StopRequest
from disbench.studies.launch import launch
from support.studies import Inline, Killed, all_weights, do_job, rows, run_inline, tiny_plan


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    workspace = Workspace.locate(tmp_path_factory.mktemp("undisturbed"))
    run_inline(workspace)
    return all_weights(workspace)


@pytest.fixture(autouse=True)
def save_after_every_step(monkeypatch):
    monkeypatch.setattr(stack, "_BURST_SECONDS", 0)
    monkeypatch.setattr(training, "_MAX_SAVING_SHARE", 1e9)
    monkeypatch.setenv("DISBENCH_CHECKPOINT_SECONDS", "1e-9")


def break_call(monkeypatch, owner, name, error, at):
    """Calls whose number, from 1, is in `at` raise."""
    real, calls = getattr(owner, name), itertools.count(1)

    def broken(*arguments, **options):
        if next(calls) in at:
            raise error
        return real(*arguments, **options)

    monkeypatch.setattr(owner, name, broken)


def held_job(workspace):
    target = Inline(hold=True)
    launch(tiny_plan(), workspace, target, retry=True).advance()
    return target.held[0]


def killed_job(workspace, monkeypatch, owner, name, call):
    folder = held_job(workspace)
    with monkeypatch.context() as patch, pytest.raises(Killed):
        break_call(patch, owner, name, Killed, [call])
        do_job(folder)
    return [run.run_id for run in folder.read_spec().runs]


@pytest.mark.parametrize(
    ("owner", "name", "call", "updates_left"),
    [
        (stack.Stack, "update", 4, 3),
        (checkpoints, "write_tensors", 3, 6),  # within the first save of four runs
        (checkpoints, "write_tensors", 11, 4),  # within the third
        (checkpoints, "drop_checkpoints_before", 10, 3),
        (publishing, "publish", 3, 0),
        (publishing, "drop_training_files", 4, 0),
    ],
)
def test_a_killed_job_resumes(workspace, undisturbed, monkeypatch, owner, name, call, updates_left):
    killed_job(workspace, monkeypatch, owner, name, call)
    break_call(monkeypatch, stack.Stack, "update", AssertionError, [updates_left + 1])
    status, _ = run_inline(workspace)
    assert not status.failures and not status.unscored
    assert all_weights(workspace) == undisturbed
    assert rows(workspace, "SELECT outcome FROM attempts ORDER BY started_at")[0] == ("killed",)


def test_a_resumed_stack_keeps_its_mates_and_threads(workspace, monkeypatch):
    run_ids = killed_job(workspace, monkeypatch, stack.Stack, "update", 4)
    larger = Inline(hold=True)
    larger.cores = 64
    launch(tiny_plan(seeds=3), workspace, larger, retry=True).advance()
    resumed, *fresh = larger.specs
    assert [run.run_id for run in resumed.runs] == run_ids and resumed.resources.threads == 1
    assert [(len(spec.runs), spec.resources.threads) for spec in fresh] == [(1, 8), (1, 8)]


def test_a_damaged_checkpoint_costs_only_its_own_run(workspace, monkeypatch):
    run_ids = killed_job(workspace, monkeypatch, stack.Stack, "update", 4)
    (checkpoint,) = list_checkpoints(workspace, run_ids[1])
    checkpoint.path.write_bytes(checkpoint.path.read_bytes()[:-20])
    points = checkpoints.resume_points(workspace, run_ids)
    assert points == {3: [run_ids[0], *run_ids[2:]], 0: [run_ids[1]]}
    assert run_inline(workspace)[0].counts["done"] == 4


def test_a_late_job_cannot_replace_a_result(workspace, monkeypatch):
    late = held_job(workspace)
    spec = late.read_spec()
    run_inline(workspace)
    query = "SELECT run_id, attempt_id, value FROM results ORDER BY 1, 3"
    before = rows(workspace, query), all_weights(workspace)
    # As if it had been training all along, to other weights, and had not noticed its closure.
    monkeypatch.setattr("disbench.studies.job.work.is_published", lambda *_: False)
    late.write_spec(spec)
    for run in spec.runs:
        run.settings["seed"] += 10
    assert do_job(late, spec).outcome == "finished"
    assert (rows(workspace, query), all_weights(workspace)) == before


def test_a_closed_job_stops_by_itself(workspace):
    folder = held_job(workspace)
    spec = folder.read_spec()
    folder.close()
    assert do_job(folder, spec).outcome == "stopped"
    assert not workspace.runs.exists()


def test_a_full_disk_fails_visibly_and_keeps_the_checkpoint(workspace, undisturbed, monkeypatch):
    with monkeypatch.context() as patch:
        full = OSError(errno.ENOSPC, "No space left on device")
        break_call(patch, checkpoints, "write_tensors", full, range(10, 1000))
        status, specs = run_inline(workspace)
    assert (
        len(specs) == 1 + MAX_FAILURES_IN_A_ROW
    )  # the first job got somewhere, so it is not counted
    ((cause, run_ids),) = status.failures.items()
    assert "No space left on device" in cause and status.counts["failed"] == 4
    assert list(checkpoints.resume_points(workspace, run_ids)) == [2]
    run_inline(workspace)
    assert all_weights(workspace) == undisturbed


def test_out_of_memory_halves_the_stack(workspace, monkeypatch):
    update = stack.Stack.update

    def limited(self):
        if len(self.runs) > 1:
            raise MemoryError
        update(self)

    monkeypatch.setattr(stack.Stack, "update", limited)
    status, specs = run_inline(workspace)
    assert [len(spec.runs) for spec in specs] == [4, 2, 1, 1, 1, 1]
    assert status.counts["done"] == 4


def test_a_second_silent_death_is_taken_for_lack_of_memory(workspace):
    target = Inline(hold=True)
    driver = launch(tiny_plan(), workspace, target, retry=True)
    for _ in range(3):
        driver.advance()
    assert [len(spec.runs) for spec in target.specs] == [4, 4, 2]


@pytest.mark.parametrize(
    ("owner", "name", "error"),
    [
        (Sprites, "open", InputError("cannot read it: Stale file handle")),
        (stack.Stack, "update", RuntimeError("CUDA error: CUBLAS_STATUS_EXECUTION_FAILED")),
    ],
)
def test_a_nodes_fault_is_retried(workspace, undisturbed, monkeypatch, owner, name, error):
    break_call(monkeypatch, owner, name, error, [1])
    status, specs = run_inline(workspace)
    assert len(specs) == 2 and not status.failures and all_weights(workspace) == undisturbed


def test_each_attempt_goes_on_scoring_where_the_last_stopped(workspace, monkeypatch):
    """Even if each has time for only one metric, and that metric fails."""
    folder, stops = held_job(workspace), []

    def measure(*_):
        stops[-1].reason = "SIGUSR2"
        raise ArithmeticError

    monkeypatch.setattr(GaussianTc, "measure", measure)
    for _ in range(4):
        stops.append(StopRequest())
        end = do_job(folder, stop=stops[-1])
        assert end.advanced
    assert end.outcome == "finished" and len({failure.run_id for failure in end.failures}) == 4


def test_a_job_never_opens_the_database(workspace, monkeypatch):
    folder = held_job(workspace)
    monkeypatch.setattr("sqlite3.connect", None)
    assert do_job(folder).outcome == "finished" and len(all_weights(workspace)) == 4


def test_a_flipped_bit_is_found_when_the_run_is_next_scored(workspace, caplog):
    run_inline(workspace)
    path = next(workspace.runs.glob("*/*")) / REPRESENTATION
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    status, specs = run_inline(workspace, metrics=["mig"])
    assert f"{path} is damaged (its checksum has changed)" in caplog.text
    assert [len(spec.runs) for spec in specs if spec.trains] == [1]
    assert not status.failures and not status.unscored


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 200), st.integers(1, 40), st.randoms(use_true_random=False))
def test_stacks_do_not_depend_on_which_have_finished(count, most, random):
    parts = list(_even_parts(list(range(count)), most))
    assert list(itertools.chain(*parts)) == list(range(count)) and len(parts[0]) <= most
    left = [part for part in parts if random.random() < 0.5] or parts[:1]
    assert list(_even_parts(list(itertools.chain(*left)), most)) == left
