"""The commands say what they really found and did."""

import re
from types import SimpleNamespace

import pytest
import torch
from typer.testing import CliRunner

from disbench.api.messages import hours_line
from disbench.benchmark.training.stack import Stack
from disbench.cli import app
from disbench.studies.dispatch.slurm.remote_call import RemoteCall
from disbench.studies.dispatch.tuning import tuner
from disbench.studies.dispatch.tuning.trials import Way
from disbench.studies.yaml_file import read_mapping
from support.slurm import SUBMIT, ScriptedSlurm, write_profile
from support.studies import run_inline, write_study


@pytest.fixture
def cluster(monkeypatch):
    """A scripted SLURM, whose node is this process."""
    monkeypatch.setattr(RemoteCall, "ask", lambda _, call, given, __: call(given).model_dump())
    monkeypatch.setattr(RemoteCall, "setup_errors", lambda _: [])
    scripted = ScriptedSlurm(monkeypatch)
    yield scripted
    scripted.forget()


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.setattr("disbench.studies.dispatch.tuning.trials._SECONDS", 0)
    monkeypatch.chdir(tmp_path)
    write_study(tmp_path)
    threads = torch.get_num_threads()
    yield lambda *words: CliRunner().invoke(app, words, catch_exceptions=False)
    torch.set_num_threads(threads)
    torch.set_flush_denormal(False)


def test_doctor_warns_if_no_stacked_step_was_taken(command, monkeypatch):
    monkeypatch.setattr(Stack, "_batched_losses", lambda *_: 1 / 0)
    result = command("doctor", "study.yaml")
    (line,) = re.findall(r"\w+ +training .*", result.stdout)
    assert result.exit_code == 0 and line.startswith("WARNING")
    assert "no stacked step was taken: stacking failed" in line and "agrees" not in line


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_doctor_gives_a_missing_gpu_one_line(command, cluster, tmp_path):
    write_profile(tmp_path, device="cuda")
    result = command("doctor", "study.yaml", "--cluster", "cluster.yaml")
    (line,) = re.findall(r"\w+ +GPU .*", result.stdout.partition("The cluster")[2])
    assert result.exit_code == 1 and line.startswith("PROBLEM") and "sees no GPU" in line


def test_tune_names_the_keys_that_it_wrote_and_removed(command, cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(tuner, "ways_for", lambda *_: [Way(replay="none")])
    write_profile(tmp_path, stacking="sequential")
    output = command("tune", "study.yaml", "--cluster", "cluster.yaml").stdout
    profile = read_mapping(tmp_path / "cluster.yaml")
    assert f"Wrote `stack_size: {profile['stack_size']}`, `replay: none` and the timings" in output
    assert "Removed `stacking: sequential`" in output and "stacking" not in profile


def test_submit_does_not_advise_repeating_it_while_a_job_is_held(command, cluster, tmp_path):
    write_profile(tmp_path, stack_size=4)
    assert "Repeat this command" in command(*SUBMIT).stderr
    cluster.queue["1_0"][1] = "JobHeldAdmin"
    advice = command(*SUBMIT).stderr
    assert "cannot start" in advice and "Repeat this command" not in advice


@pytest.mark.parametrize(
    ("hours", "words"), [(1.5e-5, "under 0.01"), (0.123, "about 0.12"), (1234.5, "about 1,234")]
)
def test_hours_are_never_in_scientific_notation(hours, words):
    assert f"takes {words} GPU-hours" in hours_line("them", SimpleNamespace(gpus_per_job=1), hours)


def test_status_says_why_a_finished_study_trained_more_slowly(command, workspace, monkeypatch):
    update = Stack.update

    def failing(stack):
        if stack.stacking == "batched":
            raise RuntimeError("no batching rule")
        update(stack)

    monkeypatch.setattr(Stack, "update", failing)
    assert run_inline(workspace)[0].is_over
    assert re.search("Stacking failed.*no batching rule", command("status").stdout)
