"""What is said of a GPU that torch cannot use, by a scripted driver, and how faults are read."""

import os
import re
import subprocess
import sys

import pytest
import torch
from typer.testing import CliRunner

from disbench.benchmark.training.hardware import find_gpus
from disbench.benchmark.training.stack import Stack
from disbench.cli import app
from disbench.storage.workspace.folder import Workspace
from disbench.studies.dispatch.local.target import ThisMachine
from disbench.studies.dispatch.target import JobPlan
from disbench.studies.job.faults import NodeFault, check_device, is_fault, is_out_of_memory
from support import ROOT
from support.studies import TINY, run_inline, write_study

CU130 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """`started` is whether torch could start CUDA. An old driver does not know compute_cap."""

    def set_up(capability, driver, cuda, started):
        asked = "exit 2" if int(driver.partition(".")[0]) < 510 else f'more=", {capability}"'
        lines = [f'case "$1" in *compute_cap*) {asked};; esac', f'echo "Some Card, {driver}$more"']
        (smi := tmp_path / "nvidia-smi").write_text("\n".join(["#!/bin/sh", *lines]))
        smi.chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.setattr(torch.version, "cuda", cuda)
        for name, answer in {
            "is_available": started,
            "device_count": 1,
            "get_arch_list": CU130,
            "get_device_name": "Some Card",
            "get_device_capability": tuple(map(int, capability.split("."))),
        }.items():
            monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)

    return set_up


@pytest.mark.parametrize(
    ("capability", "driver", "cuda", "started", "remedy"),
    [
        ("9.0", "580.65.06", "13.0", True, None),
        ("8.9", "580.65.06", "13.0", True, None),  # by the code for 8.6
        ("7.0", "580.65.06", "13.0", True, "Install the cu126 build"),  # a V100
        ("8.0", "535.183.01", "13.0", False, "Install the cu126 build"),
        ("8.0", "580.65.06", None, False, "is a CPU build.*Install the cu130 build"),
        ("12.0", "570.26", "13.0", False, "needs driver 580 or newer, and the cu130 build"),
        ("7.5", "470.82", "13.0", False, "capability unknown.*needs driver 525 or newer"),
        ("3.7", "535.183.01", "13.0", False, "knows no build"),
        ("8.0", "580.65.06", "13.0", False, "The build fits"),
    ],
)
def test_the_build_that_is_needed_is_named(
    machine, caplog, capability, driver, cuda, started, remedy
):
    machine(capability, driver, cuda, started)
    gpus = find_gpus()
    assert gpus.driver == driver and ThisMachine().device == ("cpu" if remedy else "cuda")
    if remedy is None:
        assert not gpus.problem and not caplog.text
        return check_device("cuda", "float32")
    assert re.search(f"{remedy}.*runs train on the CPU", caplog.text)
    with pytest.raises(NodeFault, match=remedy):
        check_device("cuda", "float32")


def test_a_hidden_card_is_no_problem(machine, monkeypatch):
    machine("8.0", "535.183.01", "13.0", False)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert not find_gpus().cards and not find_gpus().problem


@pytest.mark.parametrize(("jobs", "gpus"), [("", "01"), ("2", "0101")])
def test_each_gpu_gets_a_job_before_any_gets_another(monkeypatch, tmp_path, jobs, gpus):
    monkeypatch.setenv("DISBENCH_JOBS_PER_GPU", jobs)
    target = ThisMachine()
    target.gpus = ["0", "1"]
    plans = [JobPlan([str(number)], True, [], 1, 0) for number in range(6)]
    waves = target.waves(Workspace(tmp_path), [], plans)
    assert "".join(resources.gpu for wave in waves for _, resources in wave) == gpus


def doctor(folder, *arguments):
    threads = torch.get_num_threads()
    try:
        return CliRunner().invoke(
            app, ["doctor", *map(str, arguments), "--workspace", str(folder / "w")]
        )
    finally:
        torch.set_num_threads(threads)
        torch.set_flush_denormal(False)


def test_doctor_gives_the_driver_the_build_and_the_card(machine, tmp_path):
    machine("7.0", "535.183.01", "13.0", False)
    result = doctor(tmp_path)
    assert (
        "Some Card (capability 7.0); driver 535.183.01; torch is built for CUDA 13.0"
        in result.stdout
    )
    assert result.exit_code == 1 and re.search("PROBLEM +GPU .*cu126", result.stdout)


def test_doctor_takes_a_stacked_step_with_each_network(tmp_path, monkeypatch):
    monkeypatch.setattr("disbench.studies.dispatch.tuning.trials._SECONDS", 0)
    own = {"model": {"architecture": "infogan", "channels": 4, "width": 8}}
    study = write_study(
        tmp_path, methods={"beta_vae": {}, "dip_vae_i": own}, model={"architecture": "mlp"}
    )
    result = doctor(tmp_path, study)
    assert result.exit_code == 0, result.output
    assert sorted(re.findall(r"ok +training +\w+, (\w+)", result.stdout)) == ["infogan", "mlp"]

    study, honest = write_study(tmp_path), Stack._batched_losses
    monkeypatch.setattr(
        Stack, "_batched_losses", lambda *g: {k: 2 * v for k, v in honest(*g).items()}
    )
    result = doctor(tmp_path, study)
    assert result.exit_code == 1 and re.search("PROBLEM +training .* mlp.*differs", result.stdout)

    monkeypatch.setattr(Stack, "_batched_losses", lambda *_: 1 / 0)
    result = doctor(tmp_path, study)
    assert result.exit_code == 0 and "stacking failed (ZeroDivisionError" in result.stdout


@pytest.mark.parametrize(
    ("message", "kind"),
    [
        ("GET was unable to find an engine to execute this computation", "memory"),
        (
            "FIND was unable to find an engine to execute this computation after trying 0 plans.",
            "memory",
        ),
        ("Unable to find a valid cuDNN algorithm to run convolution", "memory"),
        ("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED", "memory"),
        (
            "cuDNN version incompatibility: PyTorch was compiled  against (9, 19, 0) but found",
            "node",
        ),
        ("The NVIDIA driver on your system is too old (found version 12020).", "node"),
        ("CUDA error: no kernel image is available for execution on the device", "node"),
        ("CUDA unknown error - this may be due to an incorrectly set up environment", "node"),
        ("mat1 and mat2 shapes cannot be multiplied", "run"),
    ],
)
def test_whose_fault_an_error_is(message, kind):
    error = RuntimeError(message)
    assert (is_out_of_memory(error), is_fault(error)) == (kind == "memory", kind != "run")


@pytest.mark.parametrize(
    "message", ["NYI: inside of vmap", "cuDNN error: CUDNN_STATUS_NOT_SUPPORTED"]
)
def test_a_stack_that_fails_late_goes_on_run_by_run_from_its_checkpoint(
    workspace, monkeypatch, caplog, message
):
    monkeypatch.setenv("DISBENCH_CHECKPOINT_SECONDS", "1e-9")
    monkeypatch.setattr("disbench.benchmark.training.stack._BURST_SECONDS", 0)
    monkeypatch.setattr("disbench.studies.job.training._MAX_SAVING_SHARE", 1e9)
    seen, update = [], Stack.update

    def failing(stack):
        if stack.stacking == "batched" and stack.step == 4:
            raise RuntimeError(message)
        seen.append((stack.step, stack.stacking))
        update(stack)

    monkeypatch.setattr(Stack, "update", failing)
    status, specs = run_inline(workspace)
    assert status.counts["done"] == 4 and len(specs) == 1
    assert seen == [
        (n, "batched" if n < 4 else "sequential") for n in range(TINY["training"]["steps"])
    ]
    assert f"one at a time, from step 4. RuntimeError: {message}" in caplog.text
    (said,) = (each for each in caplog.records if each.name.endswith("dispatch.driver"))
    assert status.fallbacks == [said.getMessage()] and message in said.getMessage()


@pytest.mark.slow
def test_the_gpu_check_runs_on_a_cpu():
    tool = ROOT / "tools" / "gpu_check.py"
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run([sys.executable, tool], env=hidden, capture_output=True, text=True)
    assert done.returncode == 0 and done.stdout.count("== Passed") == 3, done.stdout + done.stderr
    assert re.search(r"float32 +batched +channels_first +trace +2 +[\d.]+ +[\d.]+ ", done.stdout)
    assert re.search(r"scoring holds the device for [\d.]+ s", done.stdout)
