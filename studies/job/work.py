"""A job from start to end: train what has no result, publish it, score it."""

import functools
import logging
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import torch
from threadpoolctl import threadpool_limits

from disbench.benchmark.datasets.base import ImageSet
from disbench.benchmark.errors import InputError
from disbench.benchmark.training.hardware import tune_process
from disbench.lazy import lazy_import
from disbench.storage.errors import StorageError
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.job_folder import JobFolder, JobSpec, Software, library_changes
from disbench.storage.workspace.records import AttemptEnd
from disbench.storage.workspace.results import is_encoder_run, is_published, list_checkpoints
from disbench.storage.workspace.steps import drop_training_files
from disbench.studies.identity import open_data
from disbench.studies.job.attempt import TRAINING_SHARE, Attempt, cause
from disbench.studies.job.encoding import encode_run
from disbench.studies.job.evaluations import Evaluator
from disbench.studies.job.faults import (
    NodeFault,
    check_device,
    is_out_of_memory,
    refuse_superseded_dataset,
)
from disbench.studies.job.scoring_pool import Table
from disbench.studies.job.stopping import Stopped, StopRequest
from disbench.studies.plugins.versions import activate_stored

if TYPE_CHECKING:
    from disbench.studies.job import training
else:  # Lightning takes seconds to load, and a job that only scores does not need it
    training = lazy_import("disbench.studies.job.training")

_log = logging.getLogger(__name__)


def carry_out(
    folder: JobFolder,
    spec: JobSpec,
    stop: StopRequest,
    began: datetime,
    cores: Callable[[], int] | None = None,
) -> AttemptEnd:
    """Make one attempt at a job. With `cores`, that many processes score its stored tables."""
    tune_process(spec.resources.threads)
    threadpool_limits(1, "blas")  # submitit has already imported NumPy
    attempt = Attempt(folder, spec, stop, began)
    attempt.begin()
    try:
        _train_and_score(attempt, cores)
    except Stopped as reason:
        _log.info("Stopped: %s.", reason)
        return attempt.end("stopped", str(reason))
    except (InputError, StorageError) as error:
        _log.error("Refused: %s", error)
        return attempt.end("refused", str(error))
    except Exception as error:
        _log.exception("The job failed.")
        return attempt.end("out_of_memory" if is_out_of_memory(error) else "fault", cause(error))
    return attempt.end("finished", attempt.fallback)


def _train_and_score(attempt: Attempt, cores: Callable[[], int] | None) -> None:
    spec, workspace = attempt.spec, attempt.workspace
    if spec.software:
        _check_software(spec.software, workspace)
    if spec.plugins:
        activate_stored(workspace, spec.plugins)

    @functools.cache
    def data() -> ImageSet:
        refuse_superseded_dataset(spec.runs[0].settings)
        folder = Path(spec.data_folder)
        try:
            return open_data(spec.runs[0].settings, folder, torch.device(spec.resources.device))
        except InputError as error:  # it was there at the launch, so another node may see it
            raise NodeFault(f"the node cannot use the data: {error}") from error

    evaluator = Evaluator(attempt, data, cores)
    scorer = evaluator.scorer
    untrained = [run for run in spec.runs if not is_published(workspace, run.run_id)]
    published = [run.run_id for run in spec.runs if run not in untrained]
    for run_id in published:
        drop_training_files(workspace, run_id)
        attempt.progress(run_id, 1 if scorer.is_scored(run_id) else TRAINING_SHARE * spec.trains)
    try:
        if spec.trains and untrained:
            evaluator.start_side_processes()
        precision = spec.runs[0].settings.get("training", {}).get("precision", "float32")
        check_device(spec.resources.device, precision if spec.trains else "float32")
        for run_id in published:
            if cores:
                evaluator.pool.add(Table(run_id))
            else:
                scorer.score(run_id)
            evaluator.catch_up(run_id)
        if spec.trains and is_encoder_run(spec.runs[0].settings):
            for run in untrained:
                inference = encode_run(attempt, run, data())
                if is_published(workspace, run.run_id):
                    scorer.score(run.run_id, inference)
        elif spec.trains and untrained:
            training.finish_runs(attempt, untrained, data(), evaluator)
        else:
            for run in untrained:  # a search has paused it
                saved = list_checkpoints(workspace, run.run_id)
                evaluator.catch_up(run.run_id, before=saved[-1].step + 1 if saved else 0)
        evaluator.finish()
    finally:
        evaluator.pool.close()
        scorer.flush()


def _check_software(software: Software, workspace: Workspace) -> None:
    if changes := library_changes(software.libraries):
        raise InputError(changes)
    snapshot = workspace.code(software.code)
    if not Path(__file__).resolve().is_relative_to(snapshot.resolve()):
        raise InputError(f"the job imported {__file__}, not the snapshot in {snapshot}")
