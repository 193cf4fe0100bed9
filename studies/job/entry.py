"""What submitit calls on a node.

This module imports no torch. So a job catches signals early, and can still choose its GPU.
"""

import gc
import importlib
import logging
import os
from collections.abc import Callable
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from disbench.lazy import lazy_import
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.job_folder import JobFolder, JobSpec
from disbench.storage.workspace.records import AttemptEnd
from disbench.storage.workspace.results import is_encoder_run
from disbench.studies.job.stopping import WARNING, StopRequest, requeue
from disbench.studies.job.supervisor import Supervisor

if TYPE_CHECKING:
    from disbench.studies.job import work
else:
    work = lazy_import("disbench.studies.job.work")

# Jobs are sent by these names. A sweep runs its own copy of the code, which may be older or newer
# than the command that sends it a job, so the names and their arguments never change.
RUN_JOB = "disbench.studies.job.entry:run_job"
RUN_ALLOCATION = "disbench.studies.job.entry:run_allocation"


def log_to_job_output() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    logger = logging.getLogger("disbench")
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)


def run_job(workspace_root: str, job_id: str) -> None:
    stop, began = StopRequest.from_signals(), datetime.now(UTC)
    log_to_job_output()
    folder = JobFolder(Workspace.locate(workspace_root), job_id)
    spec = folder.read_spec()
    if spec is None:
        logging.getLogger(__name__).info("Job %s has been closed: nothing to do.", job_id)
        return
    end = make_attempt(folder, spec, stop, began)
    # Only a cluster's job has `software`. A local one may run inside the user's own allocation.
    if spec.software and (end.outcome, end.error) == ("stopped", WARNING):
        requeue([folder])


def run_allocation(workspace_root: str, job_ids: list[str], gpus: int, cpus: int) -> None:
    stop = StopRequest.from_signals()
    log_to_job_output()
    workspace = Workspace.locate(workspace_root)
    Supervisor(workspace, job_ids, gpus, cpus, stop, make_attempt).run()


def make_attempt(
    folder: JobFolder,
    spec: JobSpec,
    stop: StopRequest,
    began: datetime,
    cores: Callable[[], int] | None = None,
) -> AttemptEnd:
    """Call it in a process that has not yet imported torch."""
    if spec.resources.gpu is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = spec.resources.gpu
    os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = str(spec.resources.threads)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # so that no score depends on the thread count

    # Imports make a million objects that live for ever. Collecting among them costs seconds.
    gc.disable()
    if spec.trains and not is_encoder_run(spec.runs[0].settings):
        importlib.import_module("disbench.studies.job.training")
    carry_out = work.carry_out  # the first use of `work` imports it
    gc.freeze()
    gc.enable()
    return carry_out(folder, spec, stop, began, cores)
