"""Real signals to a real `disbench run`."""

import os
import signal
import subprocess
import time

import pytest

from disbench.storage.workspace.folder import Workspace
from support.studies import DISBENCH, all_weights, disbench, rows, run_inline, write_study

TRAINING = {"steps": 500, "batch_size": 8, "learning_rate": 1e-3}


def interrupt(folder, number, saved):
    """Signal the command and its jobs, as a terminal does, once there is a new checkpoint."""
    command = [*DISBENCH, "run", "study.yaml"]
    with subprocess.Popen(
        command, cwd=folder, start_new_session=True, stderr=subprocess.PIPE, text=True
    ) as run:
        while not set(folder.glob("workspace/checkpoints/*/*.parquet")) - saved:
            assert run.poll() is None, run.stderr.read()
            time.sleep(0.02)
        os.killpg(run.pid, number)
        return run.wait(120), run.stderr.read()


@pytest.mark.slow
def test_ctrl_c_and_kill_then_the_same_command_gives_the_same_bits(tmp_path, monkeypatch, one_core):
    monkeypatch.setenv("DISBENCH_CHECKPOINT_SECONDS", "0.2")
    methods = {"factor_vae": {"gamma": [1, 4], "discriminator_width": 8, "discriminator_depth": 1}}
    write_study(tmp_path, methods=methods, training=TRAINING)
    workspace = Workspace.locate(tmp_path / "workspace")

    status, messages = interrupt(tmp_path, signal.SIGINT, set())
    assert status == 130 and "The same command resumes" in messages and "Traceback" not in messages
    assert rows(workspace, "SELECT DISTINCT status FROM runs") == [("planned",)]
    assert rows(workspace, "SELECT DISTINCT outcome FROM attempts") == [("stopped",)]

    saved = set(tmp_path.glob("workspace/checkpoints/*/*.parquet"))
    assert interrupt(tmp_path, signal.SIGKILL, saved)[0] == -9
    disbench("run", "study.yaml", cwd=tmp_path)
    assert ("killed",) in rows(workspace, "SELECT outcome FROM attempts")

    run_inline(calm := Workspace.locate(tmp_path / "calm"), methods=methods, training=TRAINING)
    weights = all_weights(workspace)
    assert len(weights) == 4 and weights == all_weights(calm)
