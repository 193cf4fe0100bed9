"""Tiny studies, and a target that does their jobs in the test's own process."""

import itertools
import json
import subprocess
import sys

import torch

from disbench.benchmark.datasets.catalog import data_folder
from disbench.storage.index.sql import run_query
from disbench.storage.workspace.arrays import read_tensors
from disbench.storage.workspace.job_folder import JobFolder
from disbench.storage.workspace.records import now
from disbench.storage.workspace.results import WEIGHTS
from disbench.studies.dispatch.local.target import ThisMachine
from disbench.studies.job.stopping import StopRequest
from disbench.studies.job.work import carry_out
from disbench.studies.launch import launch
from disbench.studies.planning.planner import plan_study
from disbench.studies.planning.study_file import StudyFile

TINY = {
    "name": "tiny",
    "datasets": {"sprites": {"resolution": 8, "scales": 2, "orientations": 2, "positions": 4}},
    "methods": {"beta_vae": {"beta": [1, 4]}},
    "seeds": 2,
    "model": {"architecture": "mlp", "width": 8, "depth": 1, "latent_dim": 2},
    "training": {"steps": 6, "batch_size": 8, "learning_rate": 1e-2},
    "metrics": {"gaussian_tc": {"num_train": 100}},
}
SIX_METHODS = ["beta_vae", "annealed_vae", "factor_vae", "beta_tc_vae", "dip_vae_i", "dip_vae_ii"]
DISBENCH = [sys.executable, "-P", "-m", "disbench"]


class Killed(BaseException):
    """Stands for SIGKILL: no job handles it."""


def kill_at(patch, owner, name, call):
    real, calls = getattr(owner, name), itertools.count(1)

    def doomed(*arguments, **options):
        if next(calls) == call:
            raise Killed
        return real(*arguments, **options)

    patch.setattr(owner, name, doomed)


def tiny_plan(**changes):
    return plan_study(StudyFile.parse(TINY | changes, ""), data_folder())


def write_study(folder, **changes):
    path = folder / "study.yaml"
    path.write_text(json.dumps(TINY | changes))
    return path


class Inline(ThisMachine):
    """One core. With `hold`, jobs are recorded but wait in `held` for the test to run them."""

    def __init__(self, hold=False):
        super().__init__()
        self.cores, self.gpus, self.hold = 1, [], hold
        self.held, self.specs = [], []

    def poll_seconds(self):
        return 0

    def send(self, workspace, study, submission_id, jobs):
        for job_id in jobs:
            folder = JobFolder(workspace, job_id)
            self.specs.append(folder.read_spec())
            if self.hold:
                self.held.append(folder)
            else:
                do_job(folder)
        return ["ended"] * len(jobs)


def do_job(folder, spec=None, stop=None):
    try:
        return carry_out(folder, spec or folder.read_spec(), stop or StopRequest(), now())
    finally:
        torch.set_flush_denormal(False)


def run_inline(workspace, target=None, retry=True, **changes):
    """Returns the final status and the specs of the jobs that were sent."""
    target = target or Inline()
    driver = launch(tiny_plan(**changes), workspace, target, retry)
    return driver.run_to_end(lambda status: None), target.specs


def rows(workspace, query):
    return run_query(workspace, query).rows


def all_weights(workspace):
    return {
        folder.name: {k: v.tobytes() for k, v in read_tensors(folder / WEIGHTS)[0].items()}
        for folder in workspace.runs.glob("*/*")
    }


def all_files(workspace):
    """Less the lease, which readers take too."""
    files = (p for p in workspace.root.rglob("*") if p.is_file() and p.parent.name != "lease")
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in files}


def disbench(*arguments, cwd, check=0, **options):
    """The command as a user runs it. `commands.command` is much quicker."""
    command = [*DISBENCH, *map(str, arguments)]
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=900, **options)
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == check, done.stderr
    return done
