"""Takes a job's untrained runs from their checkpoints to their scores."""

import logging
from collections.abc import Sequence

from disbench.benchmark.datasets.base import ImageSet
from disbench.benchmark.errors import InputError
from disbench.benchmark.scoring.inference import Inference
from disbench.storage.errors import StorageError
from disbench.storage.workspace.results import RunRow
from disbench.studies.job.attempt import Attempt
from disbench.studies.job.checkpointing import resume_points
from disbench.studies.job.faults import is_fault
from disbench.studies.job.publishing import publish_run
from disbench.studies.job.scoring import Scorer
from disbench.studies.job.stopping import Stopped
from disbench.studies.job.training import train

_log = logging.getLogger(__name__)


def finish_runs(attempt: Attempt, runs: Sequence[RunRow], data: ImageSet, scorer: Scorer) -> None:
    by_id = {run.run_id: run for run in runs}
    for step, run_ids in resume_points(attempt.workspace, list(by_id)).items():
        _finish_stack(attempt, [by_id[run_id] for run_id in run_ids], step, data, scorer)


def _finish_stack(
    attempt: Attempt, runs: Sequence[RunRow], step: int, data: ImageSet, scorer: Scorer
) -> None:
    try:
        stack = train(attempt, runs, step, data)
    except (Stopped, InputError, StorageError):
        raise
    except Exception as error:
        if is_fault(error):
            raise
        _log.exception("Training failed.")
        for run in runs:
            attempt.fail(run.run_id, None, error)
        return
    diverged_at = stack.history.diverged_at(stack.step)
    for index, run in enumerate(runs):
        attempt.stop.check()
        if stack.step < stack.settings.steps and diverged_at[index] is None:
            weights = {name: each.cpu() for name, each in stack.final_weights(index).items()}
            scorer.score_paused(
                run.run_id, stack.step, Inference.of(stack.runs[index], weights, data)
            )
        else:
            scorer.score(run.run_id, publish_run(attempt, run, stack, index, data))
