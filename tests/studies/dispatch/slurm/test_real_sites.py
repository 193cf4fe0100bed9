"""Whole nodes, a second cluster and a QOS that demands a GPU, on a real SLURM."""

import subprocess

import pytest

from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.job_folder import JobFolder
from support.commands import command
from support.slurm import SUBMIT, queue, status, wait_until, write_profile
from support.studies import TINY, Inline, all_weights, rows, run_inline, write_study

pytestmark = [pytest.mark.slow, pytest.mark.slurm]
METRICS = TINY["metrics"] | {"elbo": {"num_images": 50}}
SCORES = "SELECT run_id, representation, metric, value FROM scores ORDER BY 1, 2, 3"
# Notes what each process of a job is given, at the moment that it matters.
SPY = """
import os, sys

def note(event, arguments):
    if event == "import" and arguments[0] == "torch":
        gpu, threads = os.environ["CUDA_VISIBLE_DEVICES"], os.environ["OMP_NUM_THREADS"]
        with open(os.environ["SEEN"], "a") as file:
            file.write(f"{gpu or 'none'} {threads}\\n")

sys.addaudithook(note)
"""


@pytest.mark.usefixtures("slurm")
def test_a_whole_node_trains_a_stack_on_each_gpu_through_a_requeue(tmp_path, workspace):
    study = {"methods": ["beta_vae"], "seeds": 4, "metrics": METRICS}
    write_study(tmp_path, **study)
    (tmp_path / "spy").mkdir()
    (tmp_path / "spy/sitecustomize.py").write_text(SPY)
    setup = ["export PYTHONPATH=$PWD/spy SEEN=$PWD/seen"]
    write_profile(tmp_path, partition="whole", gpus=4, cpus=4, stack_size=1, setup=setup)
    assert "asks for whole nodes" in command(*SUBMIT, cwd=tmp_path).stderr
    (job,) = queue()
    jobs = [
        JobFolder(workspace, job_id) for (job_id,) in rows(workspace, "SELECT job_id FROM jobs")
    ]

    wait_until(
        lambda: any(each.read_state() and each.read_state().stage == "scoring" for each in jobs)
    )
    subprocess.run(["scancel", "--signal=USR2", job], check=True)
    wait_until(lambda: not queue())
    seen = (tmp_path / "seen").read_text().splitlines()
    assert sorted(seen[:4]) == ["0 1", "1 1", "2 1", "3 1"] and "none 1" in seen
    (log,) = workspace.root.glob("jobs/*/*_log.out")
    assert log.read_text().count("Starting with JobEnvironment") == 2

    after = status(tmp_path)
    assert (after["done"], after["unscored"], after["jobs"], after["setbacks"]) == (4, 0, 0, {})
    ((held,),) = rows(workspace, "SELECT sum(seconds * gpus) FROM attempts WHERE stack_size = 0")
    assert 0 < held < 3600 * after["gpu_hours"]
    plain, one_by_one = Workspace.locate(tmp_path / "plain"), Inline()
    one_by_one._stack_limit = 1
    run_inline(plain, one_by_one, **study)
    assert all_weights(workspace) == all_weights(plain)
    assert rows(workspace, SCORES) == rows(plain, SCORES)


@pytest.mark.usefixtures("site_with_accounting")
def test_a_detached_sweep_on_another_cluster_that_demands_gpus(tmp_path, workspace, monkeypatch):
    write_study(tmp_path, methods=["beta_vae"], seeds=1, metrics=METRICS)
    write_profile(tmp_path, partition="gpu-only", gpus=1, scoring={})
    with monkeypatch.context() as patch:
        patch.setenv("SLURM_CLUSTERS", "away")
        said = command(*SUBMIT, "--detach", cwd=tmp_path).stderr
    assert "CPU-only jobs are not used here: the QOS demands at least gres/gpu=1" in said
    assert "Driver jobs cannot be CPU-only" in said
    assert not queue() and status(tmp_path)["jobs"] == 1

    wait_until(lambda: not queue("%i", "--clusters=away"))
    assert (workspace.report("tiny") / "index.html").exists()
    assert rows(workspace, "SELECT host LIKE '%@away', outcome FROM jobs") == [(1, "finished")]
    assert len(rows(workspace, SCORES)) == 6


@pytest.mark.usefixtures("site_with_accounting")
def test_status_and_cancel_find_a_job_that_never_starts_on_another_cluster(tmp_path):
    write_study(tmp_path)
    write_profile(tmp_path, clusters="away", partition="gpu-only")
    command(*SUBMIT, cwd=tmp_path)
    wait_until(lambda: queue("%r", "--clusters=away") == ["QOSMinGRES"])
    assert "never start 1 job (QOSMinGRES)" in command("status", cwd=tmp_path).stdout
    subprocess.run(["scontrol", "--clusters=away", "hold", *queue("%i", "-Maway")], check=True)
    assert [each["kind"] for each in status(tmp_path)["pending"]] == ["held"]
    assert "stopped 1 job" in command("cancel", "tiny", cwd=tmp_path).stderr
    assert not queue("%i", "--clusters=away")
