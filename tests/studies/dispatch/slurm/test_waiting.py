"""No command waits in silence: held jobs, jobs that never start, and slow queues."""

import json
import subprocess
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from disbench.api import sweeps
from disbench.cli import app
from disbench.storage.workspace import files
from disbench.storage.workspace.records import now
from disbench.storage.workspace.results import is_published, read_result
from disbench.studies.dispatch.slurm import remote_call
from disbench.studies.dispatch.slurm.profile import Profile
from disbench.studies.dispatch.slurm.remote_call import NoAnswer, RemoteCall
from disbench.studies.dispatch.slurm.scheduler import Entry
from support.slurm import driver, submit
from support.studies import run_inline

NEVER = """QOSMinGRES|QOSMinCpuNotSatisfied|QOSMinMemory|QOSMaxGRESPerNode|AssocMaxCpuPerNode
    |MaxMemPerLimit|QOSMaxWallDurationPerJobLimit|AssocMaxMemMinutesPerJob|PartitionTimeLimit
    |PartitionNodeLimit|PartitionConfig|BadConstraints|InvalidAccount|InvalidQOS|QOSNotAllowed
    |AccountNotAllowed|DependencyNeverSatisfied|ReservationDeleted|ReservationInvalid
    |Reservation course was deleted|Job's QOS not permitted to use this partition (a allows b not c)
    |Job's account not permitted to use this partition (a allows b not c)
    |uid 5 not in group permitted to use this partition (a). groups allowed: b"""
HELD = "JobHeldUser|JobHeldAdmin|job requeued in held state|job requeued in special exit state"
WAITING = """None|Priority|Resources|BeginTime|Reservation|PartitionDown|JobArrayTaskLimit
    |QOSMaxJobsPerUserLimit|QOSMaxGRESPerUser|QOSMaxNodePerUserLimit|MaxNodePerAccount|AssocGrpGRES
    |AssocGrpCPUMinutesLimit|MaxPoweredUpNodes|ReqNodeNotAvail, Reserved for maintenance"""


def status(*options):
    result = CliRunner().invoke(app, ["status", "tiny", *options], catch_exceptions=False)
    assert result.exit_code == 0
    return json.loads(result.stdout) if options else result.stdout


@pytest.mark.parametrize(
    ("kind", "reasons"), [("never_starts", NEVER), ("held", HELD), ("waiting", WAITING)]
)
def test_slurms_reasons_are_told_apart(kind, reasons):
    entries = [Entry("PENDING", reason.strip(), "") for reason in reasons.split("|")]
    assert [each.reason for each in entries if each.kind != kind or each.is_held_by_a_fault] == []


@pytest.mark.parametrize(
    ("state", "reason", "words"),
    [
        ("PENDING", "QOSMinGRES", "will never start 1 job"),
        ("RESV_DEL_HOLD", "None", "will never start 1 job"),
        ("PENDING", "JobHeldAdmin", "scontrol release 1_0"),
        ("REQUEUE_HOLD", "job requeued in held state", "scontrol release 1_0"),
        ("SPECIAL_EXIT", "None", "scontrol release 1_0"),
    ],
)
def test_a_stuck_job_is_reported_at_once_and_left_alone(
    workspace, cluster, caplog, state, reason, words
):
    sender = driver(workspace)
    sender.advance()
    cluster.queue["1_0"][:2] = state, reason
    for _ in range(2):
        sender.advance()
    assert caplog.text.count(words) == 1 and words in status()
    (pending,) = status("--json")["pending"]
    assert pending["reason"].endswith(state if reason == "None" else reason)
    assert list(cluster.queue) == ["1_0"] and cluster.queue["1_0"][0] == state


@pytest.mark.parametrize(("state", "reason"), [("PENDING", "Resources"), ("COMPLETING", "None")])
def test_any_other_wait_is_shown_once_it_is_long(workspace, cluster, monkeypatch, state, reason):
    submit(workspace)
    cluster.queue["1_0"][:2] = state, reason
    assert "waiting" not in status() and status("--json")["pending"][0]["kind"] == "waiting"
    later = now() + timedelta(hours=2)
    monkeypatch.setattr("disbench.studies.dispatch.status.now", lambda: later)
    shown = state if reason == "None" else reason
    assert f"1 job waiting for up to 120 min ({shown})" in status()


def test_status_asks_a_silent_slurm_once_and_briefly(workspace, cluster, monkeypatch):
    submit(workspace)
    sweeps.detach(workspace, "tiny")
    cluster.forget()
    timeouts = []

    def silent(command, timeout, **_):
        timeouts.append(timeout)
        raise subprocess.TimeoutExpired(command, timeout)

    monkeypatch.setattr(cluster, "run", silent)
    shown = status()
    assert "4 queued" in shown and "Nothing is known of 1 job for now (scontrol timed out)" in shown
    assert timeouts == [10]


def test_a_line_that_names_the_cluster_is_no_job(workspace, cluster):
    for _ in range(2):
        status = submit(workspace, clusters="scripted", stack_size=1, max_queued=3)
    assert ["squeue", "--clusters=scripted"] in [command[:2] for command in cluster.commands]
    assert "#SBATCH --clusters=scripted\n" in cluster.requests[0][0].script()
    assert cluster.sizes() == [3] and status.counts["queued"] == 3


@pytest.fixture
def ask(workspace, cluster, monkeypatch):
    """Sends an remote. Its clock is the test's, which calls `meanwhile` at each sleep."""

    def asking(meanwhile):
        clock = SimpleNamespace(seconds=0.0)

        def sleep(seconds):
            clock.seconds += seconds
            meanwhile(sent, cluster.queue["1_0"], clock.seconds)

        clock.monotonic, clock.sleep = lambda: clock.seconds, sleep
        monkeypatch.setattr(remote_call, "time", clock)
        workspace.create()
        sent = RemoteCall(workspace, Profile.parse({}, ""), "doctor")
        return sent.ask(dict, {}, minutes=10)

    return asking


@pytest.mark.parametrize(
    ("entry", "problem", "warnings"),
    [
        (["PENDING", "QOSMinGRES"], "never start it: QOSMinGRES", 0),
        (["REQUEUE_HOLD", "JobHoldMaxRequeue"], "could not launch", 0),
        (["PENDING", "JobHeldAdmin"], r"10 minutes \(JobHeldAdmin\)", 1),
        (["PENDING", "Resources"], r"10 minutes \(Resources\)", 1),
        (["FAILED", "NonZeroExitCode"], "left no log", 0),
    ],
)
def test_doctor_and_tune_say_why_they_wait(ask, caplog, entry, problem, warnings):
    with pytest.raises(NoAnswer, match=problem):
        ask(lambda _, queued, seconds: queued.__setitem__(slice(2), entry))
    assert caplog.text.count("Still waiting") == warnings


def test_an_answer_that_shows_a_minute_after_the_jobs_end_is_heard(ask):
    def meanwhile(sent, queued, seconds):
        queued[0] = "COMPLETED"
        if seconds > 65:
            files.write_json(sent.folder / "answer.json", {"node": "n1"})

    assert ask(meanwhile) == {"node": "n1"}


def test_a_cached_failed_look_up_hides_no_result(workspace, monkeypatch):
    """As on NFS, where a name stays missing until its folder is opened again."""
    run_inline(workspace, seeds=1)
    folder = next(workspace.runs.glob("*/*"))
    missing, exists, listed = {folder}, Path.exists, files.visible_names

    def listing(parent):
        missing.difference_update(parent.iterdir())
        return listed(parent)

    monkeypatch.setattr(
        Path, "exists", lambda path: not missing & {path, *path.parents} and exists(path)
    )
    monkeypatch.setattr(files, "visible_names", listing)
    assert not folder.exists() and is_published(workspace, folder.name)
    assert read_result(workspace, folder.name).status == "done"
    assert not is_published(workspace, "f" * 16)
