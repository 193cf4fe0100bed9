"""The driver jobs of a detached sweep, against scripted answers of SLURM's commands."""

import os

import pytest

from disbench.api import driver_job, sweeps
from disbench.api.driver_job import drive
from disbench.storage.workspace.job_folder import JobFolder
from disbench.studies.dispatch.slurm.driver_jobs import (
    BACKUP,
    DRIVER,
    MAX_FAILED_ROUNDS,
    DriverJobs,
    detached_note,
)
from disbench.studies.dispatch.slurm.sweep import load_sweep
from support.slurm import ACCOUNTING, submit
from support.studies import do_job, rows


def waiting(cluster):
    """The role of each pending driver or backup job → its id."""
    pending = [(key, entry[2]) for key, entry in cluster.queue.items() if entry[0] == "PENDING"]
    roles = [(name.split(".")[2].split("-")[0], key) for key, name in pending]
    in_queue = [(role, key) for role, key in roles if role in (DRIVER, BACKUP)]
    assert len(in_queue) == len(dict(in_queue))
    return dict(in_queue)


def run_next(workspace, cluster, role):
    key = waiting(cluster)[role]
    cluster.queue[key][0] = "RUNNING"
    drive(workspace, "tiny", role)
    cluster.queue[key][0] = "COMPLETED"


@pytest.fixture
def detached(workspace, cluster):
    submit(workspace, constraint="a100")
    for _ in range(2):
        sweeps.detach(workspace, "tiny")
    return workspace


def test_driver_jobs_ask_for_no_gpu_and_follow_cancel_and_retry(detached, cluster):
    assert list(waiting(cluster)) == [DRIVER, BACKUP]
    queue = cluster.requests[-1][0].queue
    assert (queue.gpus, queue.constraint, queue.cpus) == (0, None, 1)
    sweeps.cancel(detached, "tiny")
    assert {entry[0] for entry in cluster.queue.values()} == {"CANCELLED"}
    sweeps.retry(detached, "tiny", None)
    assert list(waiting(cluster)) == [DRIVER, BACKUP]


@pytest.mark.parametrize("fate", ["died", "held", "has no input"])
@pytest.mark.parametrize(("lost", "other"), [(DRIVER, BACKUP), (BACKUP, DRIVER)])
def test_each_chain_mends_the_other(detached, cluster, fate, lost, other):
    key = waiting(cluster)[lost]
    if fate == "died":
        cluster.queue[key][0] = "FAILED"
    elif fate == "held":
        cluster.queue[key][:2] = "REQUEUE_HOLD", "launch failure limit exceeded requeued held"
    else:
        (DriverJobs(detached, "tiny").folder / f"{key}_submitted.pkl").unlink()
    run_next(detached, cluster, other)
    assert len(waiting(cluster)) == 2 and cluster.queue[key][0] in ("FAILED", "CANCELLED")


def gpus_of_driver_jobs(cluster):
    asked = {request.name: request.queue.gpus for request, _ in cluster.requests}
    return {role: asked[cluster.queue[key][2]] for role, key in waiting(cluster).items()}


def test_where_cpu_jobs_are_refused_driver_jobs_ask_for_a_gpu(workspace, cluster, caplog):
    cluster.refuses = lambda script: None if "--gpus" in script else "ask for a GPU"
    submit(workspace)
    sweeps.detach(workspace, "tiny")
    run_next(workspace, cluster, DRIVER)
    assert gpus_of_driver_jobs(cluster) == {DRIVER: 1, BACKUP: 1}
    assert caplog.text.count("Driver jobs cannot be CPU-only") == 1
    assert "ask for a GPU" in detached_note(workspace, "tiny")


@pytest.mark.parametrize("max_queued", [5, 100])
@pytest.mark.parametrize("starts", [True, False])
def test_a_minimum_that_shows_late_is_met_by_a_backup_job_with_a_gpu(
    workspace, cluster, starts, max_queued
):
    cluster.config |= ACCOUNTING
    cluster.answers["qos"] = "normal|||\nassigned-by-a-plug-in|||gres/gpu=1\n"
    submit(workspace, max_queued=max_queued)
    sweeps.detach(workspace, "tiny")
    assert gpus_of_driver_jobs(cluster) == {DRIVER: 0, BACKUP: 1}
    if starts:
        run_next(workspace, cluster, DRIVER)
    else:
        cluster.queue[waiting(cluster)[DRIVER]][1] = "QOSMinGRES"
        assert "never start the driver job (QOSMinGRES)" in detached_note(workspace, "tiny")
    if BACKUP in waiting(cluster):
        run_next(workspace, cluster, BACKUP)
    roles = [DRIVER, BACKUP] if max_queued >= 10 else [DRIVER]
    assert gpus_of_driver_jobs(cluster) == dict.fromkeys(roles, int(not starts))


def test_a_mended_profile_is_not_blamed_for_the_old_ones_driver_job(detached, cluster):
    cluster.queue[stuck := waiting(cluster)[DRIVER]][1] = "QOSMinGRES"
    submit(detached, scoring={"gpus": 0, "partition": "cpu"})
    sweeps.detach(detached, "tiny")
    queue = cluster.requests[-1][0].queue
    assert (cluster.queue[stuck][0], queue.partition, queue.gpus) == ("CANCELLED", "cpu", 0)


def test_a_driver_job_that_is_held_on_purpose_is_reported_and_kept(detached, cluster):
    key = waiting(cluster)[DRIVER]
    cluster.queue[key][1] = "JobHeldAdmin"
    run_next(detached, cluster, BACKUP)
    assert waiting(cluster)[DRIVER] == key and "JobHeldAdmin" in detached_note(detached, "tiny")


def test_a_driver_job_resends_from_the_users_folder_without_the_server(
    detached, cluster, monkeypatch
):
    folder = os.getcwd()  # noqa: PTH109
    os.chdir("/")
    monkeypatch.setenv("DISBENCH_DB", "postgresql:///none?host=" + folder)  # no socket is there
    cluster.queue["1_0"][0] = "NODE_FAIL"
    run_next(detached, cluster, DRIVER)
    assert cluster.requests[-1][0].queue.gpus == 1 and os.getcwd() == folder  # noqa: PTH109


def test_a_chain_that_keeps_failing_ends_and_status_says_so(detached, cluster):
    DriverJobs(detached, "tiny").note_failed_rounds(MAX_FAILED_ROUNDS)
    assert "driver jobs failed" in detached_note(detached, "tiny")
    for role in (DRIVER, BACKUP):
        run_next(detached, cluster, role)
    assert not waiting(cluster) and "no driver job" in detached_note(detached, "tiny")


def test_driver_jobs_add_the_waves_of_seeds_and_then_report(workspace, cluster, monkeypatch):
    reports = []
    monkeypatch.setattr(driver_job, "write_study_report", lambda *call: reports.append(call))
    compare = {"reference": "beta_vae", "metrics": ["gaussian_tc"]}
    study = {"methods": ["beta_vae", "beta_tc_vae"], "compare": compare}
    submit(workspace, seeds={"min": 2, "max": 3}, study=study, device="cpu")
    sweeps.detach(workspace, "tiny")
    for runs in (4, 6):
        assert rows(workspace, "SELECT count(*) FROM runs") == [(runs,)] and not reports
        jobs = "SELECT job_id, scheduler_id FROM jobs WHERE closed_at IS NULL"
        for job_id, key in rows(workspace, jobs):
            folder = JobFolder(workspace, job_id)
            do_job(
                folder,
                folder.read_spec().model_copy(update={"software": None}),
            )
            cluster.queue[key][0] = "COMPLETED"
        run_next(workspace, cluster, DRIVER)
    assert len(reports) == 1 and not load_sweep(workspace, "tiny").detached
    assert not waiting(cluster)
