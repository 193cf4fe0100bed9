"""A sweep that began with the first release runs that release's code to its end.

The first release's own command begins each sweep. SLURM is a few shell scripts, but the batch
scripts and pickles are submitit's, and each job runs as a process in its sweep's frozen copy.
"""

import io
import os
import re
import shutil
import subprocess
import sys
import tarfile

import pytest

from disbench.api import sweeps
from disbench.storage.index import collector, database
from disbench.studies.dispatch.slurm import site
from disbench.studies.dispatch.slurm.profile import Profile
from disbench.studies.dispatch.slurm.sweep import load_sweep
from support import ROOT
from support.slurm import SUBMIT, submit, write_profile
from support.studies import rows, write_study

pytestmark = pytest.mark.slow

FIRST_RELEASE = "d8a772f"
NEW_KEYS = {"clusters": "scripted", "scoring": False, "stacks_per_gpu": 2, "stacking": "batched"}
NODE = {"device": "cpu", "gpus": 2, "cpus": 2, "stack_size": 4}
# A queued job is its batch script in $QUEUE, named by its id. Arrays are not supported.
COMMANDS = {
    "sbatch": """[ "$*" != "${*%--test-only}" ] && exit
        echo >> "$QUEUE/.count"; id=$(($(wc -l < "$QUEUE/.count")))
        cp "$1" "$QUEUE/$id"; echo "Submitted batch job $id" """,
    "squeue": """cd "$QUEUE"; for id in $(ls); do
        echo "$id|PENDING|Priority|$(sed -n 's/^#SBATCH --job-name=//p' "$id")"; done""",
    "scancel": """for id; do rm -f "$QUEUE/$id"; done""",
    "srun": """while [ "$1" != env ]; do case "$1" in --chdir=*) cd "${1#*=}";; esac; shift; done
        exec "$@" """,
    "scontrol": "echo 'ClusterName = scripted'",
    "sinfo": "",
}
MIGRATION = """
from alembic import op
revision, down_revision = "{new}", "{old}"
def upgrade():
    op.execute("ALTER TABLE runs ADD COLUMN added_later TEXT")
"""


@pytest.fixture(scope="module")
def first_release(tmp_path_factory):
    target = tmp_path_factory.mktemp("first-release")
    command = ["git", "archive", FIRST_RELEASE, "app", "benchmark", "reports", "storage", "studies"]
    archive = subprocess.run(command, cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("needs the repository's history")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(target, filter="data")
    package = (target / "app").rename(target / "disbench")
    for name in command[4:]:
        (target / name).rename(package / name)
    return target


class Queue:
    def __init__(self, folder):
        self.folder = folder

    def jobs(self, kind):
        """The scripts of one kind: "steward" (driver jobs), "guard" (backup jobs) or "work"."""
        kinds = {
            path: re.search(r"\.(steward|guard)-", path.read_text())
            for path in self.folder.glob("[0-9]*")
        }
        return [path for path, found in kinds.items() if kind == (found[1] if found else "work")]

    def run(self, kind):
        """Runs the only job of that kind, and returns its log."""
        (script,) = self.jobs(kind)
        text, job = script.read_text(), {"SLURM_JOB_ID": script.name}
        script.unlink()
        done = subprocess.run(
            ["bash", "-c", text], env=os.environ | job, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout + done.stderr

    def lose(self, kind):
        for script in self.jobs(kind):
            script.unlink()


@pytest.fixture
def queue(tmp_path, monkeypatch):
    programs, folder = tmp_path / "bin", tmp_path / "queue"
    programs.mkdir()
    folder.mkdir()
    for name, text in COMMANDS.items():
        (programs / name).write_text(f"#!/bin/sh\n{text}\n")
        (programs / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{programs}:{os.environ['PATH']}")
    monkeypatch.setenv("QUEUE", str(folder))
    monkeypatch.chdir(tmp_path)
    site.read_site.cache_clear()
    yield Queue(folder)
    site.read_site.cache_clear()


@pytest.fixture
def old_sweep(workspace, queue, first_release, tmp_path):
    """Detached by the first release. Its one training job has been lost."""
    write_study(tmp_path)
    write_profile(tmp_path, **NODE)
    command = [sys.executable, "-P", "-m", "disbench", *SUBMIT, "--detach"]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": str(first_release)}, check=True)
    sweep = load_sweep(workspace, "tiny")
    assert (workspace.code(sweep.software.code) / "disbench/studies/slurm").is_dir()
    queue.lose("work")
    return sweep


def assert_reported(workspace, queue):
    assert (workspace.report("tiny") / "index.html").exists()
    assert rows(workspace, "SELECT count(DISTINCT run_id), count(value) FROM results") == [(4, 8)]
    assert not any(map(queue.jobs, ["work", "steward", "guard"]))


def test_new_commands_send_jobs_that_the_old_code_runs(workspace, queue, old_sweep, caplog):
    queue.lose("steward")
    status = submit(workspace, **NODE, **NEW_KEYS)
    sweeps.detach(workspace, "tiny")
    assert "profile: clusters, scoring, stacking, stacks_per_gpu." in caplog.text
    assert (status.revision, load_sweep(workspace, "tiny").software) == (1, old_sweep.software)
    assert len(queue.jobs("guard")) == 1  # the old one was recognised
    assert "--clusters" not in queue.jobs("work")[0].read_text()
    queue.run("work")
    queue.run("steward")
    assert_reported(workspace, queue)


def test_an_old_detached_sweep_survives_a_migration(
    workspace, queue, old_sweep, monkeypatch, tmp_path
):
    """The database goes through every real migration, and through one more."""
    old, new = database.SCHEMA_VERSION, database.SCHEMA_VERSION + 1
    migrations = shutil.copytree(database._MIGRATIONS, tmp_path / "migrations")
    (migrations / f"versions/v{new}_later.py").write_text(MIGRATION.format(old=old, new=new))
    monkeypatch.setattr(database, "_MIGRATIONS", migrations)
    for module in (database, collector):
        monkeypatch.setattr(module, "SCHEMA_VERSION", new)
    assert rows(workspace, "SELECT count(*), count(added_later) FROM runs") == [(4, 0)]

    assert "Sent 1 jobs" in queue.run("steward")
    queue.run("work")
    queue.run("steward")
    assert_reported(workspace, queue)


def test_an_old_driver_job_reads_a_new_revision_and_hands_over_to_the_new_code(
    workspace, queue, old_sweep
):
    """A change of the study, like `retry`, moves the sweep on while an old driver job is queued."""
    assert submit(workspace, **NODE, study={"description": "changed"}).revision == 2
    sweeps.retry(
        workspace, "tiny", profile := Profile.parse(NODE | NEW_KEYS | {"clusters": None}, "")
    )
    sweep = load_sweep(workspace, "tiny")
    assert sweep.profile == profile and sweep.software != old_sweep.software
    queue.lose("work")
    assert "Sent 1 jobs" in queue.run("steward")
    assert all(
        sweep.software.code in queue.jobs(kind)[0].read_text() for kind in ("work", "steward")
    )
    queue.run("work")
    queue.run("steward")
    assert_reported(workspace, queue)
