"""Finds the stack size and the replay with which this node trains a study fastest."""

import functools
import logging
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, get_args

import torch
from pydantic import BaseModel

from disbench.benchmark.datasets.base import ImageSet
from disbench.benchmark.errors import InputError
from disbench.benchmark.process import processor_name, tune_process
from disbench.benchmark.run import Precision
from disbench.benchmark.training.precision import is_native
from disbench.storage.job_folder import Replay
from disbench.studies.identity import restore_dataset, restore_run
from disbench.studies.job.faults import check_device
from disbench.studies.plugins.loading import PluginFile, activate
from disbench.studies.tuning.samples import Sample
from disbench.studies.tuning.timings import Timing, Tuned
from disbench.studies.tuning.trials import OUT_OF_MEMORY, Trial, run_trial

# A larger stack or a replay has to save this share of the time: timings are no more exact.
_MIN_GAIN = 0.05
_REPLAYS: dict[str, list[Replay]] = {
    "cpu": ["none", "trace"],
    "cuda": ["none", "trace", "cuda_graph"],
}
_log = logging.getLogger(__name__)

Attempt = Callable[[Sample, int, Replay, Precision | None], Trial]


class Assignment(BaseModel):
    samples: list[Sample]
    device: Literal["cpu", "cuda"]
    cpus: int
    data_folder: Path
    plugins: list[Path]


class Findings(BaseModel):
    tuned: Tuned
    method: str  # of the sample on which the ways were compared
    trials: list[Trial]
    precisions: list[Trial]  # the chosen way, at the study's precision and then at the others
    rejected: list[str]  # why faster ways were not chosen


def tune_node(given: dict[str, Any]) -> Findings:
    task = Assignment.model_validate(given)
    tune_process(task.cpus)
    activate([PluginFile.read(path) for path in task.plugins])
    for sample in task.samples:
        check_device(task.device, sample.workload.precision)
    device = torch.device(task.device)

    @functools.lru_cache(maxsize=1)
    def data(index: int) -> ImageSet:
        dataset = restore_dataset(task.samples[index].runs[0], task.data_folder)
        return dataset.open(task.data_folder, device)

    def attempt(sample: Sample, size: int, replay: Replay, precision: Precision | None) -> Trial:
        # Dispatch cuts a group into even stacks.
        size = math.ceil(len(sample.runs) / math.ceil(len(sample.runs) / size))
        runs = [restore_run(settings) for settings in sample.runs[:size]]
        replay = replay if runs[0].is_replayable() else "none"
        _log.info("Timing %s in a stack of %d, replay %s.", sample.workload.method, size, replay)
        return run_trial(runs, data(task.samples.index(sample)), replay, precision)

    replayable = [each for each in task.samples if restore_run(each.runs[0]).is_replayable()]
    first = (replayable or task.samples)[0]
    replays = _REPLAYS[task.device] if replayable else _REPLAYS[task.device][:1]
    trials = [trial for replay in replays for trial in sweep_sizes(attempt, first, replay)]
    chosen, timings, rejected = choose(attempt, trials, task.samples)
    others = [
        attempt(first, chosen.stack_size, chosen.replay, precision)
        for precision in get_args(Precision)
        if precision != chosen.precision and is_native(precision, device)
    ]
    tuned = Tuned(
        processor=processor_name(task.device),
        device=task.device,
        cpus=task.cpus,
        stack_size=chosen.stack_size,
        replay=chosen.replay,
        timings=tuple(timings),
    )
    return Findings(
        tuned=tuned,
        method=first.workload.method,
        trials=trials,
        precisions=[chosen, *others],
        rejected=rejected,
    )


def sweep_sizes(attempt: Attempt, sample: Sample, replay: Replay) -> Iterator[Trial]:
    """Doubles the stack until it holds all runs, fails, or has twice brought nothing."""
    size, best, idle = 1, math.inf, 0
    while idle < 2:
        yield (trial := attempt(sample, size, replay, None))
        if trial.ms is None or size >= len(sample.runs):
            return
        idle = 0 if trial.ms < best * (1 - _MIN_GAIN) else idle + 1
        size, best = 2 * size, min(best, trial.ms)


def choose(
    attempt: Attempt, trials: Sequence[Trial], samples: Sequence[Sample]
) -> tuple[Trial, list[Timing], list[str]]:
    """The plainest of the fastest ways on which every sample passes. `trials` go plainest first."""
    left = {index: trial.ms for index, trial in enumerate(trials) if trial.ms is not None}
    rejected: list[str] = []
    while left:
        index = next(i for i, ms in left.items() if min(left.values()) > ms * (1 - _MIN_GAIN))
        way, timings = trials[index], []
        for sample in samples:
            trial = attempt(sample, way.stack_size, way.replay, None)
            if trial.ms is None:
                break
            timings.append(Timing(**sample.workload.model_dump(), ms=float(f"{trial.ms:.3g}")))
        else:
            return way, timings, rejected
        rejected.append(
            f"{sample.workload.method} in a stack of {trial.stack_size}, replay {way.replay}: "
            f"{trial.problem}"
        )
        del left[index]
        if trial.problem == OUT_OF_MEMORY:
            left = {i: ms for i, ms in left.items() if trials[i].stack_size < way.stack_size}
    causes = rejected[-1:] or sorted({str(trial.problem) for trial in trials})
    raise InputError(
        f"no way of training this study passed its check ({'; '.join(causes)}). "
        "Try `disbench run` with a few steps, to see what the runs themselves do."
    )
