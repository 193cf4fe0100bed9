"""Where table metrics are scored, and what a site that refuses CPU-only jobs changes."""

import logging

import pytest

from disbench.api import sweeps
from disbench.storage.workspace.job_folder import JobFolder
from disbench.studies.dispatch.slurm.cluster import Cluster
from disbench.studies.dispatch.slurm.profile import Profile
from disbench.studies.dispatch.target import Placement
from support.slurm import ACCOUNTING, driver, submit
from support.studies import TINY, run_inline

NOTICE = "Table metrics are scored within the training jobs"


@pytest.fixture(autouse=True)
def notices(caplog):
    caplog.set_level(logging.INFO, "disbench")


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, Placement("cpu_jobs", cores=2)),
        ({"device": "cpu"}, Placement("training_job", cores=2)),
        ({"device": "cpu", "gpus": 1}, Placement("training_job", cores=2)),
        ({"device": "cpu", "scoring": False}, Placement("training_job", cores=2)),
        ({"scoring": False, "cpus": 8}, Placement("overlapped", 1, 4, 8, 7)),
        ({"sbatch": {"exclusive": True}}, Placement("overlapped", 1, 4, 2, 1)),
        ({"gpus": 4, "stacks_per_gpu": 2}, Placement("overlapped", 4, 2, 8, 4)),
        ({"gpus": 4, "device": "cpu"}, Placement("overlapped", 4, 4, 8, 1)),
        ({"gpus": 4, "scoring": {"gpus": 0}}, Placement("cpu_jobs", 4, 4, 8)),
    ],
)
def test_the_profile_decides_where_tables_are_scored(workspace, keys, expected):
    assert Cluster(Profile.parse(keys, "")).placement(workspace) == expected


def test_by_default_a_gpu_job_gets_no_table_metric(workspace, cluster, caplog):
    run_inline(workspace, seeds=1, metrics={"elbo": {"num_images": 50}})
    submit(workspace, constraint="a100")
    (scoring, _), (training, _) = cluster.requests
    assert (scoring.queue.gpus, scoring.queue.constraint, training.queue.gpus) == (0, None, 1)
    assert JobFolder(workspace, cluster.tasks["2_0"][1][1]).read_spec().metrics == []
    assert NOTICE not in caplog.text


@pytest.mark.parametrize("sign", ["test", "minimum", "exclusive", "linear"])
def test_a_site_without_cpu_jobs_is_found_out_before_anything_is_sent(
    workspace, cluster, caplog, sign
):
    if sign == "test":
        cluster.refuses = lambda script: None if "--gpus" in script else "ask for a GPU"
    elif sign == "minimum":
        cluster.config |= ACCOUNTING
        cluster.answers["qos"] = "normal|||gres/gpu=1\n"
    elif sign == "exclusive":
        cluster.answers["partition"] = "PartitionName=gpu Default=YES OverSubscribe=EXCLUSIVE\n"
    else:
        cluster.config["SelectType"] = "select/linear"
    sender = driver(workspace, stack_size=1)
    for _ in range(2):
        sender.advance()
    assert caplog.text.count(NOTICE) == 1 and cluster.sizes() == [1]
    first, *others = cluster.tasks["1_0"][1][1]
    assert len(JobFolder(workspace, first).read_spec().metrics) == 1 and len(others) == 3

    cluster.refuses, cluster.answers["qos"], cluster.answers["partition"] = lambda _: None, "", ""
    cluster.config.pop("SelectType", None)
    cluster.forget()
    assert sender.target.placement(workspace).scoring == "overlapped"
    assert sweeps.retry(workspace, "tiny", None).target.placement(workspace).scoring == "cpu_jobs"


def test_a_mended_profile_is_not_blamed_for_the_old_ones_job(workspace, cluster):
    run_inline(workspace, seeds=1, metrics={"elbo": {"num_images": 50}})
    submit(workspace, seeds=1)
    cluster.queue["1_0"][1] = "QOSMinGRES"
    submit(workspace, seeds=1, scoring={"gpus": 0, "partition": "cpu"})
    queue = cluster.requests[-1][0].queue
    assert (cluster.queue["1_0"][0], queue.partition, queue.gpus) == ("CANCELLED", "cpu", 0)


def test_a_partition_that_refuses_every_job_says_nothing_of_cpu_jobs(workspace, cluster):
    cluster.refuses = lambda script: "Required partition not available (inactive or drain)"
    assert driver(workspace).target.placement(workspace).scoring == "cpu_jobs"


@pytest.mark.parametrize(
    ("keys", "reason", "moves"),
    [
        ({}, "QOSMinGRES", True),
        ({}, "Priority", False),
        ({"scoring": {"gpus": 0}}, "QOSMinGRES", True),
        ({"scoring": {"gpus": 0}}, "QOSMaxWallDurationPerJobLimit", False),
    ],
)
def test_a_scoring_job_that_can_never_start_moves_to_a_gpu_allocation(
    workspace, cluster, caplog, keys, reason, moves
):
    run_inline(workspace, seeds=1, metrics={"elbo": {"num_images": 50}})
    sender = driver(workspace, seeds=1, study={"metrics": TINY["metrics"]}, **keys)
    sender.advance()
    cluster.queue["1_0"][1] = reason
    for _ in range(2):
        status = sender.advance()
    assert [request.queue.gpus for request, _ in cluster.requests] == [0, 1][: 1 + moves]
    assert cluster.queue["1_0"][0] == ("CANCELLED" if moves else "PENDING")
    assert caplog.text.count(NOTICE) == moves and not status.setbacks
