"""A sweep that began with the first release runs that release's code to its end."""

import io
import subprocess
import sys
import tarfile

import pytest

from disbench.api import sweeps
from disbench.studies.dispatch.slurm.profile import Profile
from disbench.studies.dispatch.slurm.sweep import load_sweep
from support import ROOT
from support.slurm import ScriptedSlurm, submit

FIRST_RELEASE = "d8a772f"
NEW_KEYS = {"clusters": "scripted", "scoring": False, "stacks_per_gpu": 2, "stacking": "batched"}
NODE = {"device": "cpu", "gpus": 4, "cpus": 4}
AS_ITS_STEWARD = """
import sys
from disbench.storage.workspace import Workspace
from disbench.studies.slurm import sweep
assert sweep.__file__.startswith(sys.argv[1])
print(sweep.load_sweep(Workspace.locate(sys.argv[1]), "tiny").profile.gpus)
"""
AS_ITS_NODE = "import sys; from disbench.studies.job.entry import run_job; run_job(*sys.argv[1:])"


def install_first_release(target):
    command = ["git", "archive", FIRST_RELEASE, "app", "benchmark", "reports", "storage", "studies"]
    archive = subprocess.run(command, cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("needs the repository's history")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(target, filter="data")
    package = (target / "app").rename(target / "disbench")
    for name in command[4:]:
        (target / name).rename(package / name)


@pytest.mark.slow
def test_new_commands_keep_to_what_the_old_code_can_run_and_read(
    workspace, monkeypatch, tmp_path, caplog, request
):
    def old_code(program, *arguments):
        command = [sys.executable, "-c", program, *arguments]
        return subprocess.check_output(command, cwd=workspace.code("old"), text=True)

    monkeypatch.chdir(tmp_path)
    cluster = ScriptedSlurm(monkeypatch)
    request.addfinalizer(cluster.forget)
    submit(workspace, **NODE)
    install_first_release(workspace.code("old"))
    sweep = load_sweep(workspace, "tiny")
    sweep.software.code = "old"
    sweep.save(workspace)
    cluster.queue.clear()

    submit(workspace, **NODE, **NEW_KEYS)
    assert "clusters, scoring, stacking, stacks_per_gpu, and goes on without" in caplog.text
    function, arguments = cluster.tasks["2_0"]
    assert function.__name__ == "run_job" and "--clusters" not in cluster.requests[1][0].script()
    old_code(AS_ITS_NODE, *arguments)
    status = submit(workspace, **NODE)
    assert (status.counts["done"], status.unscored) == (4, 0)
    assert old_code(AS_ITS_STEWARD, workspace.root) == "4\n"

    # A link that was queued before the sweep moved to today's code still reads its file.
    sweeps.retry(workspace, "tiny", profile := Profile.parse(NODE | NEW_KEYS, ""))
    assert load_sweep(workspace, "tiny").profile == profile
    assert old_code(AS_ITS_STEWARD, workspace.root) == "4\n"
