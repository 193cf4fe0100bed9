"""Jobs that share an allocation. SLURM is scripted, and the supervisor forks from the test."""

import os
import signal
import time

import psutil
import pytest
from typer.testing import CliRunner

from disbench.api import sweeps
from disbench.api.stored import study_statuses
from disbench.benchmark.methods.beta_vae import BetaVae
from disbench.benchmark.metrics.dependence.gaussian_tc import GaussianTc
from disbench.benchmark.scoring.metric import METRICS
from disbench.cli import app
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.job_folder import JobFolder, JobState
from disbench.studies.dispatch.estimate import estimate
from disbench.studies.dispatch.job_plans import spread
from disbench.studies.dispatch.target import Placement
from disbench.studies.job import entry, supervisor, training
from disbench.studies.job.faults import NodeFault
from disbench.studies.job.scoring import Scorer
from disbench.studies.job.stopping import StopRequest
from support.slurm import driver, submit, wait_until
from support.studies import TINY, Inline, all_weights, do_job, rows, run_inline, tiny_plan

STUDY = {"metrics": TINY["metrics"] | {"elbo": {"num_images": 50}}}
NODE = {"device": "cpu", "gpus": 2, "cpus": 2, "stack_size": 2, "study": STUDY}
SCORES = "SELECT run_id, representation, metric, value FROM scores ORDER BY 1, 2, 3"


@pytest.fixture
def allocate(cluster, monkeypatch):
    """Runs one of the scripted queue's jobs, as a node would."""
    monkeypatch.setattr("disbench.studies.job.work._check_software", lambda *_: None)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "GPU-a,GPU-b")

    def run(key, state="COMPLETED"):
        function, (root, job_ids, gpus, cpus) = cluster.tasks[key]
        assert function == entry.RUN_ALLOCATION
        numbers = signal.SIGINT, signal.SIGTERM, signal.SIGUSR2
        handlers = {number: signal.getsignal(number) for number in numbers}
        monkeypatch.setenv("SLURM_JOB_ID", key)
        try:
            stop = StopRequest.from_signals()
            supervisor.Supervisor(
                Workspace.locate(root), job_ids, gpus, cpus, stop, entry.make_attempt
            ).run()
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)
        cluster.queue[key][0] = state

    return run


def folders(workspace, cluster, key="1_0"):
    return [JobFolder(workspace, job_id) for job_id in cluster.tasks[key][1][1]]


def before(monkeypatch, owner, name, action):
    real = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: (action(*given), real(*given))[1])


def job_number(attempt):
    return int(attempt.folder.job_id.rpartition("-")[2])


@pytest.mark.parametrize(
    ("stacks", "sizes"), [(1, [1]), (16, [16]), (17, [12, 5]), (20, [12, 8]), (48, [16] * 3)]
)
def test_stacks_are_spread_so_that_few_gpus_idle(stacks, sizes):
    placement = Placement("overlapped", gpus=4, stacks_per_gpu=4)
    assert [len(each) for each in spread(range(stacks), placement)] == sizes
    assert placement.allocations(stacks) == len(sizes)


def test_limits_and_counts_go_by_slurms_jobs(workspace, cluster):
    keys = NODE | {"stack_size": 1, "stacks_per_gpu": 2, "max_queued": 3, "max_array_size": 2}
    sender = driver(workspace, seeds=8, **keys)
    status = sender.advance()
    assert cluster.sizes() == [2, 1] and (sender.jobs_sent, status.allocations) == (3, 3)
    assert status.counts["queued"] == 12 and len(status.pending[0].scheduler_ids) == 3
    assert estimate(tiny_plan(seeds=8), workspace, sender.target).jobs == 4


def test_cancelling_a_study_spares_an_allocation_that_another_needs(workspace, cluster):
    keys = NODE | {"stack_size": 1, "stacks_per_gpu": 1}
    submit(workspace, **keys)
    submit(
        workspace, name="other", **keys | {"study": {"methods": {"beta_vae": {"beta": 1}}}}, seeds=1
    )
    assert sweeps.cancel(workspace, "tiny") == (1, 1)
    assert [state for state, *_ in cluster.queue.values()] == ["PENDING", "CANCELLED"]
    assert [folder.is_open() for folder in folders(workspace, cluster)] == [True, False]
    sweeps.cancel(workspace, "other")
    assert cluster.queue["1_0"][0] == "CANCELLED"


def test_a_job_is_sent_again_while_its_allocation_goes_on(workspace, cluster):
    submit(workspace, **NODE)
    cluster.queue["1_0"][:2] = "RUNNING", "None"
    folders(workspace, cluster)[0].write_state(JobState(stage="over", exit_code=-9))
    status = submit(workspace, **NODE)
    assert list(status.setbacks) == ["the job's process was killed, perhaps for lack of memory"]
    assert cluster.queue["1_0"][0] == "RUNNING" and len(folders(workspace, cluster, "2_0")) == 1
    assert (cluster.requests[0][0].folder / "1_0_submitted.pkl").exists()  # for a requeue


def test_only_the_stacks_that_ran_are_blamed_for_an_allocations_end(workspace, cluster):
    submit(workspace, **NODE)
    for folder, stage in zip(folders(workspace, cluster), ["training", "waiting"], strict=True):
        folder.write_state(JobState(stage=stage))
    cluster.queue["1_0"][0] = "OUT_OF_MEMORY"
    study_statuses(workspace, "tiny")
    assert rows(workspace, "SELECT outcome, strikes, stack_limit FROM jobs ORDER BY job_id") == [
        ("out_of_memory", 0, 1),
        ("withdrawn", 0, None),
    ]


def test_scoring_that_runs_out_of_memory_leaves_the_stack_size_alone(
    workspace, cluster, monkeypatch
):
    monkeypatch.setattr("disbench.studies.job.work._check_software", lambda *_: None)
    submit(workspace, **NODE)
    for folder in folders(workspace, cluster):
        do_job(folder, folder.read_spec().model_copy(update={"metrics": []}))
        folder.write_state(JobState(stage="scoring"))
    cluster.queue["1_0"][0] = "OUT_OF_MEMORY"
    study_statuses(workspace, "tiny")
    assert rows(workspace, "SELECT outcome, stack_limit FROM jobs") == [("out_of_memory", None)] * 2


@pytest.mark.slow
def test_scoring_goes_on_with_one_process_if_two_do_not_fit(
    workspace, cluster, allocate, monkeypatch, tmp_path
):
    def measure(*_):
        (tmp_path / f"worker-{os.getpid()}").touch()
        wait_until(lambda: len(list(tmp_path.glob("worker-*"))) > 1, 60)
        if len(psutil.Process().parent().children()) > 1:
            os.kill(os.getpid(), signal.SIGKILL)

    before(monkeypatch, GaussianTc, "measure", measure)
    keys = NODE | {"stack_size": 4}
    submit(workspace, **keys)
    allocate("1_0")
    status = submit(workspace, **keys)
    assert status.is_over and not (status.setbacks or status.failures or status.unscored)
    assert len(list(tmp_path.glob("worker-*"))) == 3


@pytest.mark.slow
def test_tables_are_scored_while_the_next_stack_trains_and_then_on_every_core(
    workspace, cluster, allocate, monkeypatch, tmp_path
):
    """Each wait can end only if the other process is at work at the same time."""

    def train(attempt, *_):
        (tmp_path / f"training-{job_number(attempt)}").touch()
        if job_number(attempt) == 1:
            wait_until(lambda: any(tmp_path.glob("scoring-*")), 60)

    def score(scorer, *_):
        if scorer._attempt.spec.stage != "scoring":
            return
        wait_until((tmp_path / "training-1").exists, 60)
        number = job_number(scorer._attempt)
        (tmp_path / f"scoring-{number}-{os.getpid()}").touch()
        if number == 1:
            wait_until(lambda: len(list(tmp_path.glob("scoring-1-*"))) == 2, 60)

    before(monkeypatch, training, "train", train)
    before(monkeypatch, Scorer, "evaluate", score)
    keys = NODE | {"gpus": 1, "cpus": 2, "scoring": False}
    submit(workspace, **keys)
    allocate("1_0")
    status = submit(workspace, **keys)
    assert status.is_over and not status.failures and not status.setbacks
    query = "SELECT gpus, count(*), sum(work) FROM attempts WHERE stack_size > 0 GROUP BY 1"
    assert rows(workspace, query) == [(0, 2, pytest.approx(0.4)), (1, 2, pytest.approx(3.6))]


@pytest.mark.slow
def test_a_warning_requeues_once_and_changes_no_result(
    workspace, cluster, allocate, monkeypatch, tmp_path
):
    plain = Workspace.locate(tmp_path / "plain")
    in_pairs = Inline()
    in_pairs._stack_limit = 2
    run_inline(plain, in_pairs, seeds=3, **STUDY)
    submit(workspace, seeds=3, **NODE)
    supervising = os.getpid()

    def warn(attempt, *_):
        if job_number(attempt) == 2:  # by then one stack is trained
            os.kill(supervising, signal.SIGUSR2)
            wait_until(lambda: attempt.stop.reason, 60)

    with monkeypatch.context() as patch:
        before(patch, training, "train", warn)
        allocate("1_0", "PENDING")
    assert [command for command in cluster.commands if "requeue" in command] == [
        ["scontrol", "requeue", "1_0"]
    ]
    assert len(submit(workspace, seeds=3, **NODE).jobs) == 3
    allocate("1_0")
    assert submit(workspace, seeds=3, **NODE).is_over and len(cluster.requests) == 1
    assert all_weights(workspace) == all_weights(plain)
    assert rows(workspace, SCORES) == rows(plain, SCORES) != []


@pytest.mark.slow
def test_each_stacks_trouble_stays_its_own(workspace, cluster, allocate, monkeypatch):
    def train(attempt, *_):
        if job_number(attempt) == 0:
            wait_until(lambda: folders(workspace, cluster)[2].read_state().stage != "waiting", 60)
            raise MemoryError  # only now, so that no GPU fails twice in a row
        if job_number(attempt) == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        if job_number(attempt) == 2:
            os.write(1, b"only in the third log\n")
            monkeypatch.setattr(BetaVae, "losses", lambda *_: 1 / 0)

    before(monkeypatch, training, "train", train)
    monkeypatch.setattr(GaussianTc, "measure", lambda *_: [][0])
    submit(workspace, seeds=4, **NODE)
    allocate("1_0")
    (status,) = study_statuses(workspace, "tiny")
    assert rows(workspace, "SELECT outcome, stack_limit FROM jobs ORDER BY job_id") == [
        ("out_of_memory", 1),
        ("killed", None),
        ("finished", None),
        ("finished", None),
    ]
    failures = {cause.partition(":")[0]: run_ids for cause, run_ids in status.failures.items()}
    assert {cause: len(ids) for cause, ids in failures.items()} == {
        "ZeroDivisionError": 2,
        "IndexError": 2,
    }
    assert rows(workspace, "SELECT count(*) FROM failures") == [(4,)]
    logs = {
        cause: CliRunner().invoke(app, ["logs", run_ids[0]]).stdout
        for cause, run_ids in failures.items()
    }
    assert [cause for cause in logs if "third log" in logs[cause]] == ["ZeroDivisionError"]


@pytest.mark.slow
@pytest.mark.parametrize("error", [NodeFault("it has fallen off the bus"), MemoryError(), None])
def test_a_broken_gpu_is_left_idle_and_its_hours_count(
    workspace, cluster, allocate, monkeypatch, error
):
    def train(attempt, *_):
        if os.environ["CUDA_VISIBLE_DEVICES"] == "GPU-a":
            raise error or os._exit(139)
        if job_number(attempt) == 1:
            wait_until(lambda: folders(workspace, cluster)[2].read_state().stage == "over", 60)
            time.sleep(1.1)  # a shorter idleness is not recorded

    before(monkeypatch, training, "train", train)
    submit(workspace, seeds=4, **NODE)
    allocate("1_0")
    (status,) = study_statuses(workspace, "tiny")
    assert list(status.setbacks.values()) == [2] and status.counts["done"] == 4
    ((idle,),) = rows(workspace, "SELECT sum(seconds) FROM attempts WHERE stack_size = 0")
    ((busy,),) = rows(workspace, "SELECT sum(seconds * gpus) FROM attempts WHERE stack_size > 0")
    assert idle > 1 and status.gpu_hours * 3600 == pytest.approx(idle + busy)


@pytest.mark.slow
def test_leftover_tables_wait_for_the_end_of_training(workspace, cluster, allocate):
    study = {"metrics": {"udr": {"num_train": 100}}}
    keys = NODE | {"gpus": 1, "stacks_per_gpu": 1, "study": study}
    submit(workspace, **keys)
    allocate("1_0")
    assert submit(workspace, **keys).unscored == 2 and cluster.sizes() == [2]
    allocate("1_1")
    submit(workspace, **keys)
    for key in [key for key in cluster.queue if key.startswith("2_")]:
        allocate(key)
    assert submit(workspace, **keys).is_over and len(cluster.requests) == 2


@pytest.mark.slow
def test_a_killed_scoring_process_keeps_what_was_scored(workspace, cluster, allocate, monkeypatch):
    keys = NODE | {
        "stack_size": 4,
        "study": {"metrics": TINY["metrics"] | {"mig": {"num_train": 100}}},
    }
    submit(workspace, **keys)
    with monkeypatch.context() as patch:
        patch.setattr(
            METRICS.get("mig"), "measure", lambda *_: os.kill(os.getpid(), signal.SIGKILL)
        )
        allocate("1_0")
    status = submit(workspace, **keys)
    assert "a scoring process was killed" in next(iter(status.setbacks))
    assert rows(workspace, "SELECT DISTINCT metric FROM scores") == [("gaussian_tc",)]
    allocate("2_0")
    assert submit(workspace, **keys).is_over and len(rows(workspace, SCORES)) == 16


@pytest.mark.slow
@pytest.mark.parametrize("from_snapshots", [False, True])
def test_a_gpu_leaves_the_tables_of_earlier_steps_to_the_cpus(
    workspace, cluster, allocate, monkeypatch, tmp_path, from_snapshots
):
    study = STUDY | {"evaluate": {"every": 2}, "keep": ["snapshots"]}
    plain, in_pairs = Workspace.locate(tmp_path / "plain"), Inline()
    in_pairs._stack_limit = 2
    run_inline(plain, in_pairs, **study)
    if from_snapshots:
        run_inline(workspace, in_pairs, **study | {"metrics": ["active_latents"]})

    def never_ends_beside_a_gpu(*_):
        wait_until(lambda: not os.environ["CUDA_VISIBLE_DEVICES"], 60)

    before(monkeypatch, GaussianTc, "evaluate", never_ends_beside_a_gpu)
    keys = NODE | {"study": study}
    submit(workspace, **keys)
    allocate("1_0")
    status = submit(workspace, **keys)
    assert status.is_over and not status.failures and not status.setbacks
    query = (
        "SELECT run_id, step, representation, metric, value FROM evaluations ORDER BY 1, 2, 3, 4"
    )
    assert rows(workspace, query) == rows(plain, query) != []
    assert not any(workspace.root.glob("evaluating/*"))
