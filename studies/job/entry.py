"""What submitit calls. It is light, so that signals are caught before torch loads."""

import gc
import importlib
import logging
import os
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from disbench.storage.workspace.folder import Workspace
from disbench.studies.job.stopping import StopRequest

if TYPE_CHECKING:
    from disbench.storage.workspace.job_folder import JobFolder, JobSpec
    from disbench.storage.workspace.records import AttemptEnd


def log_to_job_output() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    logger = logging.getLogger("disbench")
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)


def run_job(workspace_root: str, job_id: str) -> None:
    stop, began = StopRequest.from_signals(), datetime.now(UTC)
    log_to_job_output()
    from disbench.storage.workspace.job_folder import JobFolder
    from disbench.studies.job.requeueing import WARNING, requeue

    folder = JobFolder(Workspace.locate(Path(workspace_root)), job_id)
    order = folder.read_spec()
    if order is None:
        logging.getLogger(__name__).info("Job %s has been closed: nothing to do.", job_id)
        return
    end = make_attempt(folder, order, stop, began)
    # Only a cluster's job has `software`. A local one may run inside the user's own allocation.
    if order.software and (end.outcome, end.error) == ("stopped", WARNING):
        requeue([folder])


def run_allocation(workspace_root: str, job_ids: list[str], gpus: int, cpus: int) -> None:
    stop = StopRequest.from_signals()
    log_to_job_output()
    from disbench.studies.job.supervisor import Supervisor

    Supervisor(Workspace.locate(Path(workspace_root)), job_ids, gpus, cpus, stop).run()


def make_attempt(
    folder: "JobFolder",
    order: "JobSpec",
    stop: StopRequest,
    began: datetime,
    cores: Callable[[], int] | None = None,
) -> "AttemptEnd":
    """In a process that has not yet imported torch."""
    if order.resources.gpu is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = order.resources.gpu
    os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = str(order.resources.threads)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # so that no score depends on the thread count

    # Imports make a million objects that live for ever. Collecting among them costs seconds.
    gc.disable()
    if order.trains:
        importlib.import_module("disbench.studies.job.stacks")
    from disbench.studies.job.work import carry_out

    gc.freeze()
    gc.enable()
    return carry_out(folder, order, stop, began, cores)
