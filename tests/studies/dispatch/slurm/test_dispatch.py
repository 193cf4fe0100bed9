"""Limits, dead jobs and outages, against scripted answers of SLURM's commands."""

import errno

import pytest

from disbench.api import sweeps
from disbench.api.stored import study_statuses
from disbench.benchmark.errors import InputError
from disbench.storage.workspace.job_folder import JobFolder
from disbench.studies.dispatch.closing import MAX_FAILURES_IN_A_ROW
from disbench.studies.dispatch.slurm.profile import Profile
from disbench.studies.dispatch.slurm.sbatch import Request
from disbench.studies.dispatch.slurm.site import longest_minutes, read_site
from disbench.studies.dispatch.slurm.sweep import load_sweep
from disbench.studies.errors import SchedulerUnavailable
from support.slurm import ACCOUNTING, submit
from support.studies import do_job, rows


def test_waves_keep_to_the_sites_limits_and_count_other_jobs(workspace, cluster, each_database):
    cluster.config |= {"SchedulerParameters": "bf_continue,max_array_tasks=3"} | ACCOUNTING
    cluster.answers |= {"associations": "lab||50|fast\nother||1|\n", "qos": "fast|9|\nslow|2|\n"}
    cluster.queue["900"] = ["RUNNING", "None", "another | job"]
    submit(workspace, seeds=10, stack_size=1, account="lab")
    assert cluster.sizes() == [3, 3, 2]
    submit(workspace, seeds=10, stack_size=1, account="lab")
    assert cluster.sizes() == [3, 3, 2]
    cluster.queue["900"][0] = "COMPLETED"
    assert submit(workspace, seeds=10, stack_size=1, account="lab").counts["queued"] == 9


def test_a_limit_that_slurm_does_not_publish_is_felt_out_cheaply(workspace, cluster, each_database):
    cluster.unpublished_limit = 6
    queued = [submit(workspace, seeds=10, stack_size=1).counts["queued"] for _ in range(4)]
    assert queued == [3, 6, 6, 6]
    withdrawn = "SELECT count(*), max(strikes) FROM jobs WHERE outcome = 'withdrawn'"
    assert rows(workspace, withdrawn) == [(20 + 4 + 4 + 1 + 1, 0)]


def test_refusals_never_count_against_a_run(workspace, cluster, monkeypatch):
    def timed_out(request, function, tasks):
        cluster._submit(request, function, tasks)  # it was accepted all the same
        raise SchedulerUnavailable("Socket timed out")

    with monkeypatch.context() as patch:
        patch.setattr(Request, "submit", timed_out)
        for _ in range(MAX_FAILURES_IN_A_ROW + 1):
            with pytest.raises(SchedulerUnavailable):
                submit(workspace)
    assert submit(workspace).counts["queued"] == 4
    assert [entry[0] for entry in cluster.queue.values()].count("PENDING") == 1


def test_a_silent_controller_or_another_cluster_kills_no_job(workspace, cluster):
    submit(workspace)
    cluster.failing = {"squeue"}
    assert submit(workspace).counts["queued"] == 4
    cluster.failing, cluster.queue, cluster.config["ClusterName"] = set(), {}, "another"
    cluster.forget()
    assert submit(workspace).counts["queued"] == 4 and len(cluster.requests) == 1


@pytest.mark.parametrize("source", ["squeue", "sacct", "log"])
def test_out_of_memory_is_recognised_and_halves_the_stack(workspace, cluster, source):
    if source == "sacct":
        cluster.config |= ACCOUNTING
        cluster.answers["sacct"] = "1_0|FAILED\n1_0.batch|FAILED\n1_0.0|OUT_OF_MEMORY\n"
    submit(workspace)
    if source == "squeue":
        cluster.queue["1_0"][0] = "OUT_OF_MEMORY"
    else:
        cluster.queue.clear()
    if source == "log":
        line = "slurmstepd: error: Detected 1 oom-kill event(s) in StepId=1.0.\n"
        (cluster.requests[0][0].folder / "1_0_0_log.out").write_text(line)
    submit(workspace)
    assert cluster.sizes() == [1, 2]
    assert submit(workspace).setbacks == {"SLURM ended the job as OUT_OF_MEMORY": 1}


def test_a_job_that_keeps_dying_fails_its_runs_until_retry(workspace, cluster, each_database):
    for _ in range(MAX_FAILURES_IN_A_ROW):
        submit(workspace)
        (key,) = cluster.queue
        log = cluster.requests[-1][0].folder / f"{key}_0_log.out"
        log.write_bytes(b"\0\xff\nModuleNotFoundError: No module named 'submitit'\n")
        cluster.queue.clear()
    status = submit(workspace)
    assert status.counts["failed"] == 4 and len(cluster.requests) == MAX_FAILURES_IN_A_ROW
    assert list(status.failures) == [
        "the job vanished from SLURM's queue: ModuleNotFoundError: No module named 'submitit'"
    ]
    assert sweeps.retry(workspace, "tiny", None).advance().counts["queued"] == 4


@pytest.mark.parametrize(
    ("entry", "sent"),
    [
        (["PENDING", "launch failed requeued held"], 2),
        (["REQUEUE_HOLD", "launch failure limit exceeded requeued held"], 2),
        (["RUNNING", "None", "a job that got the same id"], 2),
        (["PENDING", "JobHeldUser"], 1),
        (["COMPLETING", "None"], 1),
        (["A_NEW_STATE", "None"], 1),
    ],
)
def test_which_jobs_count_as_dead(workspace, cluster, entry, sent):
    submit(workspace)
    cluster.queue["1_0"][: len(entry)] = entry
    submit(workspace)
    assert len(cluster.requests) == sent


@pytest.mark.parametrize(
    ("asked", "limit"),
    [
        ({}, 3),  # the default account, on the default partition
        ({"partition": "cpu"}, 1000),
        ({"account": "Course"}, 2),
        ({"account": "course", "qos": "big"}, 20),
        ({"partition": "debug", "qos": "big"}, 5),
        ({"account": "course", "qos": "shared"}, 6),
    ],
)
def test_submit_limits_follow_slurms_precedence(cluster, asked, limit):
    cluster.config |= ACCOUNTING
    cluster.answers |= {
        "user": "lab\n",
        "associations": "lab|||\nlab|gpu|3|\ncourse||2|\n",
        "qos": "normal||\nbig|20|\nsmall|5|\nshared||6\n",
        "partition": "PartitionName=gpu Default=YES QoS=N/A\nPartitionName=cpu QoS=N/A\n"
        "PartitionName=debug Default=NO QoS=small\n",
    }
    assert read_site().max_queued(Profile.parse(asked, "")) == limit


def test_partition_time_limits(cluster):
    cluster.answers["sinfo"] = "a*|2-01:30:00\nb|4:00:00\nc|15:00\nd|infinite\n"
    found = [longest_minutes(name) for name in (None, "b", "c", "c,b", "d")]
    assert found == [2970, 240, 15, 240, float("inf")]


def test_a_new_revision_stops_only_the_jobs_that_nobody_needs(workspace, cluster, each_database):
    submit(workspace, seeds=3, stack_size=1)
    submit(workspace, seeds=[2], name="other")
    submit(workspace, seeds=1)
    states = [entry[0] for entry in cluster.queue.values()]
    assert states == ["PENDING", "CANCELLED", "PENDING"] * 2


def test_changed_libraries_stop_a_sweep_until_retry(workspace, cluster):
    submit(workspace)
    sweep = load_sweep(workspace, "tiny")
    sweep.software.libraries["numpy"] = "1.0"
    sweep.save(workspace)
    with pytest.raises(InputError, match=r"numpy was 1\.0 and is .*disbench retry tiny"):
        submit(workspace)
    sweeps.retry(workspace, "tiny", None)
    assert submit(workspace).counts["queued"] == 4


def test_a_node_that_fails_every_job_is_avoided(workspace, cluster, monkeypatch, each_database):
    monkeypatch.setattr("disbench.studies.job.work._check_software", lambda *_: None)
    keys = {"stack_size": 1, "device": "cpu", "cpus": 1, "gpus": 1, "sbatch": {"exclude": "old"}}
    submit(workspace, **keys)
    for index, (job_id,) in enumerate(rows(workspace, "SELECT job_id FROM jobs")):
        folder = JobFolder(workspace, job_id)
        spec = folder.read_spec()
        spec.data_folder += "/unmounted" * bool(index)
        monkeypatch.setenv("SLURMD_NODENAME", "broken" if index else "sound")
        do_job(folder, spec)
    cluster.queue.clear()
    submit(workspace, **keys)
    request, tasks = cluster.requests[-1]
    assert tasks == 3 and "#SBATCH --exclude=old,broken\n" in request.script()


def test_on_a_full_disk_status_still_answers_and_cancel_still_stops(
    workspace, cluster, monkeypatch, each_database
):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    submit(workspace)
    monkeypatch.setattr("disbench.storage.workspace.folder.write_json", full)
    monkeypatch.setattr("disbench.storage.index.collector.lease", full)
    assert study_statuses(workspace, "tiny")[0].counts["queued"] == 4
    with pytest.raises(OSError, match="could not record the cancellation"):
        sweeps.cancel(workspace, "tiny")
    assert cluster.queue["1_0"][0] == "CANCELLED"
