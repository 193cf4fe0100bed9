"""The commands on a real SLURM. These tests share its two nodes, so they run one at a time."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from disbench.storage.workspace.job_folder import JobFolder
from disbench.studies.dispatch.slurm.profile import load_profile
from disbench.studies.dispatch.slurm.sweep import package_files
from support import ROOT
from support.commands import command
from support.plugins import using, write_example
from support.slurm import SUBMIT, queue, status, wait_until, write_profile
from support.studies import DISBENCH, TINY, all_weights, disbench, rows, write_study

pytestmark = [pytest.mark.slow, pytest.mark.slurm, pytest.mark.usefixtures("slurm")]
TOOLS = ROOT / "tools"


def hold_jobs(held):
    state = "down" if held else "up"
    subprocess.run(["scontrol", "update", "partition=gpu", f"state={state}"], check=True)


def test_one_detached_submit_takes_several_arrays_and_waves_to_the_report(tmp_path):
    options = "--detach --methods 2 --seeds 2 --stack-size 4 --max-queued 5 --max-array-size 2"
    subprocess.run(
        [sys.executable, TOOLS / "scale_sweep.py", tmp_path, *options.split()], check=True
    )


def test_each_kind_of_fault(tmp_path, postgres):
    options = "--faults 10 --methods 2"
    subprocess.run(
        [sys.executable, TOOLS / "fault_sweep.py", tmp_path, *options.split()], check=True
    )


def test_two_submits_at_once_then_cancel_and_retry(tmp_path, workspace):
    hold_jobs(True)
    write_study(tmp_path)
    write_profile(tmp_path, stack_size=1)
    both = [subprocess.Popen([*DISBENCH, *SUBMIT], cwd=tmp_path) for _ in range(2)]
    assert [each.wait() for each in both] == [0, 0]
    assert len(queue()) == 4 and rows(workspace, "SELECT count(*) FROM job_runs") == [(4,)]

    command(*SUBMIT, "--set", "name=other", "--set", "seeds=1", cwd=tmp_path)
    assert "stopped 2 jobs, and spared 2" in command("cancel", "tiny", cwd=tmp_path).stderr
    assert "cancelled until" in command(*SUBMIT, "--detach", cwd=tmp_path).stderr
    assert len(queue()) == 2 and (status(tmp_path)["cancelled"], status(tmp_path)["queued"]) == (
        2,
        2,
    )
    assert "Sent 2 jobs" in command("retry", "tiny", cwd=tmp_path).stderr

    subprocess.run(["scancel", queue()[0]], check=True)  # a fault, unlike `cancel`
    assert status(tmp_path)["planned"] == 1
    assert "Sent 1 job" in command(*SUBMIT, cwd=tmp_path).stderr and len(queue()) == 4


def test_a_job_runs_the_snapshot_and_users_text_stays_text(tmp_path):
    """Also: a path with spaces, GPU-hours, and scoring in a CPU-only job."""
    folder = tmp_path / 'it\'s a $(touch hacked) "folder": #1'
    checkout = tmp_path / "checkout"
    for name, content in package_files().items():
        (checkout / name).parent.mkdir(parents=True, exist_ok=True)
        (checkout / name).write_bytes(content)
    folder.mkdir()
    comment = 'it\'s "$(touch hacked)" `id` # ../x'
    write_study(folder, metrics=TINY["metrics"] | {"elbo": {"num_images": 50}})
    further = {"sbatch": {"comment": comment}, "setup": ["echo $((6 * 7)) > set-up"]}
    write_profile(folder, gpus=1, scoring={"partition": "cpu"}, **further)
    here = {"cwd": folder, "env": os.environ | {"PYTHONPATH": str(checkout)}}

    hold_jobs(True)
    script = disbench(*SUBMIT, "--dry-run", **here).stdout
    assert not (folder / "workspace").exists()
    disbench(*SUBMIT, **here)
    (sent,) = folder.glob("workspace/jobs/*/*_submission.sh")
    assert sent.read_text().replace(sent.parent.name, "SUBMISSION").strip() == script.strip()
    assert queue("%k") == [comment]
    (checkout / "disbench/studies/job/work.py").write_text("raise SystemExit('an unfinished edit')")
    hold_jobs(False)
    wait_until(lambda: not queue())
    assert (status(folder)["done"], status(folder)["unscored"]) == (4, 4)

    hold_jobs(True)  # so the rest can only run in the cpu partition
    finish = disbench("run", *SUBMIT[1:], **here)
    assert "keeps the code it began with" in finish.stderr and Path(finish.stdout.strip()).exists()
    query = "SELECT gpus FROM attempts ORDER BY started_at"
    assert command("sql", query, "--format", "csv", cwd=folder).stdout.split() == [
        "gpus",
        "1",
        "0",
    ]
    assert 0 < status(folder)["gpu_hours"] < status(folder)["job_hours"]
    assert (folder / "set-up").read_text() == "42\n" and not list(tmp_path.rglob("hacked"))


def test_tune_measures_on_a_node_and_gives_plan_its_hours(tmp_path):
    write_study(tmp_path, seeds=1, **using(write_example(tmp_path, "warm_up")))
    write_profile(tmp_path)
    disbench("tune", "study.yaml", "--cluster", "cluster.yaml", cwd=tmp_path)
    (timing,) = load_profile(str(tmp_path / "cluster.yaml")).timings()
    planned = disbench("plan", "study.yaml", "--cluster", "cluster.yaml", "--json", cwd=tmp_path)
    assert json.loads(planned.stdout)["training_hours"] == pytest.approx(2 * 6 * timing.ms / 3.6e6)


def test_a_job_refuses_other_libraries_and_doctor_foresees_it(tmp_path):
    other = tmp_path / "other/scipy-0.1.dist-info"
    other.mkdir(parents=True)
    (other / "METADATA").write_text("Name: scipy\nVersion: 0.1\n")
    write_study(tmp_path)
    write_profile(
        tmp_path, device="cuda", setup=[f"export PYTHONPATH={other.parent}", "source nil"]
    )
    command(*SUBMIT, cwd=tmp_path)
    findings = disbench("doctor", "--cluster", "cluster.yaml", cwd=tmp_path, check=1).stdout
    assert re.search(r"ok +package +disbench .*workspace/code/", findings)
    assert re.search("PROBLEM +setup .*nil: No such file", findings)
    assert re.search("PROBLEM +GPU", findings) and re.search("PROBLEM +libraries", findings)

    command("status", "--watch", cwd=tmp_path)
    (failure,) = status(tmp_path)["failures"]
    assert re.search(r"scipy was \S+ and is 0\.1", failure["cause"]) and len(failure["runs"]) == 4
    assert "Refused: libraries" in command("logs", failure["runs"][0][:8], cwd=tmp_path).stdout


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"partition": "$(none)"}, "(?i)invalid partition"),
        ({"setup": "echo 'oops"}, "not valid shell"),
        ({"partition": "short", "time_minutes": 60}, "time limit"),
        ({"scoring": {"sbatch": {"no-such-option": 1}}}, "scoring jobs.*unrecognized option"),
    ],
)
def test_what_slurm_would_refuse_is_refused_first(tmp_path, keys, cause):
    write_study(tmp_path)
    write_profile(tmp_path, **keys)
    assert re.search(cause, command(*SUBMIT, cwd=tmp_path, check=2).stderr)
    assert not queue() and not (tmp_path / "workspace").exists()


def single_run(folder, steps):
    write_study(folder, methods=["beta_vae"], seeds=1, training=TINY["training"] | {"steps": steps})


def test_a_run_gets_through_five_allocations_with_no_driver(tmp_path, workspace):
    single_run(tmp_path, 14_000)
    write_profile(tmp_path, checkpoint_seconds=0.3, time_minutes=10)
    command(*SUBMIT, cwd=tmp_path)
    ((job_id, scheduler_id),) = rows(workspace, "SELECT job_id, scheduler_id FROM jobs")
    for allocation in range(1, 5):
        saved = JobFolder(workspace, job_id).heartbeats
        wait_until(lambda: sum(beat.advanced for beat in saved()) == allocation)  # noqa: B023
        subprocess.run(["scancel", "--signal=USR2", scheduler_id], check=True)
    wait_until(lambda: not queue())
    outcomes = rows(workspace, "SELECT outcome FROM attempts ORDER BY started_at")
    assert outcomes == [("stopped",)] * 4 + [("finished",)] and len(all_weights(workspace)) == 1


def test_a_real_time_limit_and_a_lost_driver_job(tmp_path, workspace):
    single_run(tmp_path, 10**9)
    write_profile(tmp_path, time_minutes=2, setup="[ -e slept ] || { touch slept; sleep 45; }")
    command(*SUBMIT, "--detach", cwd=tmp_path)
    wait_until(lambda: (tmp_path / "slept").exists())

    def driver_jobs():
        return [line.split()[0] for line in queue("%i %j") if ".steward-" in line]

    while driver_jobs():
        subprocess.run(["scancel", *driver_jobs()], check=True)
    wait_until(driver_jobs)  # the backup job has mended the chain
    (log,) = workspace.root.glob("jobs/2*/*_log.out")
    wait_until(
        lambda: re.search(r"Stopped: SIGUSR2(?s:.*)Training from step [1-9]", log.read_text())
    )
    saved, resumed = re.search(
        r"Saved step (\d+) in .*\n(?:.*Live curves.*\n)?.*Stopped(?s:.*?)from step (\d+)",
        log.read_text(),
    ).groups()
    assert saved == resumed and "TIME LIMIT" not in log.read_text()
