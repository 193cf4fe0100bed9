"""SLURM's client commands, in an environment that cannot change their meaning."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from disbench.benchmark.errors import InputError
from disbench.studies.errors import SchedulerUnavailable

_TIMEOUT_SECONDS = 180
_BRIEF_TIMEOUT_SECONDS = 10
# These filter squeue's answer, override a script's options, or describe the job we run inside.
_OVERRIDING = ("SQUEUE_", "SINFO_", "SACCT_", "SCANCEL_", "SBATCH_", "SRUN_", "SLURM", "SUBMITIT_")
_KEPT = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT")
_failures: ContextVar[list[str] | None] = ContextVar("failures", default=None)


def require_clients() -> None:
    for command in ("sbatch", "srun", "squeue", "scancel", "scontrol"):
        if not shutil.which(command):
            raise InputError(
                f"--cluster needs SLURM, but {command} is not on the PATH. "
                "Run this on a login node, or leave out --cluster to use this machine."
            )


@contextmanager
def neutral_environment() -> Iterator[None]:
    """Hide the variables that change SLURM's commands. submitit's clean_env hides too many."""
    names = [name for name in os.environ if name.startswith(_OVERRIDING) and name not in _KEPT]
    hidden = {name: os.environ.pop(name) for name in names}
    try:
        yield
    finally:
        os.environ.update(hidden)


@contextmanager
def briefly() -> Iterator[None]:
    """Within the block SLURM gets only seconds to answer, and a silent controller only one try."""
    before = _failures.set([])
    try:
        yield
    finally:
        _failures.reset(before)


def slurm(program: str, *arguments: str, cluster: str | None = None, script: str = "") -> str:
    """The command's output. Any failure raises, so that silence is never taken for an answer.

    Without `cluster`, the command goes to this machine's own.
    """
    failures = _failures.get()
    if failures:
        raise SchedulerUnavailable(failures[0])
    try:
        with neutral_environment():
            done = subprocess.run(
                [program, *([f"--clusters={cluster}"] if cluster else []), *arguments],
                input=script,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=_TIMEOUT_SECONDS if failures is None else _BRIEF_TIMEOUT_SECONDS,
            )
    except FileNotFoundError:
        problem = f"{program} is not on this machine's PATH"
    except subprocess.TimeoutExpired:
        problem = f"{program} timed out"
    else:
        if not done.returncode:
            return done.stdout
        problem = f"{program} failed: {one_line(done.stderr or done.stdout)}"
    if failures is not None and program != "sacct" and not cluster:
        failures.append(problem)
    raise SchedulerUnavailable(problem)


def one_line(message: object) -> str:
    return " ".join(str(message).split())[:500]
