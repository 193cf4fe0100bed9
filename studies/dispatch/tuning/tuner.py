"""Finds the stack size and the way with which this node trains a study fastest."""

import functools
import itertools
import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, get_args

import torch
from pydantic import BaseModel

from disbench.benchmark.components import is_shipped
from disbench.benchmark.datasets.base import ImageSet
from disbench.benchmark.errors import InputError
from disbench.benchmark.run import Precision, RunSpec
from disbench.benchmark.scoring.inference import Inference
from disbench.benchmark.scoring.inputs import MetricInputs
from disbench.benchmark.training.hardware import processor_name
from disbench.benchmark.training.precision import is_native
from disbench.benchmark.training.ways import default_layout, default_stacking, has_convolutions
from disbench.storage.workspace.definition import MetricVariant
from disbench.storage.workspace.job_folder import Layout, Replay, Stacking
from disbench.studies.dispatch.timings import ScoringTime, Timing, Tuned, metrics_key
from disbench.studies.dispatch.tuning.trials import (
    OUT_OF_MEMORY,
    Assignment,
    Sample,
    Trial,
    Way,
    run_trial,
)
from disbench.studies.identity import restore_metric, restore_run

# A larger stack or another way has to save this share of the time: timings are no more exact.
_MIN_GAIN = 0.05
_REPLAYS: dict[str, list[Replay]] = {
    "cpu": ["none", "trace"],
    "cuda": ["none", "trace", "cuda_graph"],
}
_log = logging.getLogger(__name__)

Attempt = Callable[[Sample, int, Way, Precision | None], Trial]


class Findings(BaseModel):
    tuned: Tuned
    method: str  # of the sample on which the ways were compared
    default: Way  # what the engine would choose for it
    trials: list[Trial]
    precisions: list[Trial]  # the chosen way, at the study's precision and then at the others
    rejected: list[str]  # why faster ways were not chosen


def tune_node(given: dict[str, Any]) -> Findings:
    task = Assignment.model_validate(given)
    task.set_up()
    device = torch.device(task.device)

    @functools.lru_cache(maxsize=1)
    def data(index: int) -> ImageSet:
        return task.images(task.samples[index])

    def attempt(sample: Sample, size: int, way: Way, precision: Precision | None) -> Trial:
        # Dispatch cuts a group into even stacks.
        size = math.ceil(len(sample.runs) / math.ceil(len(sample.runs) / size))
        runs = [restore_run(settings) for settings in sample.runs[:size]]
        way = way if runs[0].is_replayable() else way.model_copy(update={"replay": "none"})
        _log.info("Timing %s in a stack of %d, %s.", sample.workload.method, size, way)
        return run_trial(runs, data(task.samples.index(sample)), way, precision)

    replayable = [each for each in task.samples if restore_run(each.runs[0]).is_replayable()]
    first = (replayable or task.samples)[0]
    run, images = restore_run(first.runs[0]), data(task.samples.index(first))
    default, ways = default_way(run, images), ways_for(run, images)
    del images  # or the next sample's would have to fit beside them
    trials = [trial for way in ways for trial in sweep_sizes(attempt, first, way)]
    chosen, timings, rejected = choose(attempt, trials, task.samples)
    others = [
        attempt(first, chosen.stack_size, chosen.way, precision)
        for precision in get_args(Precision)
        if precision != chosen.precision and is_native(precision, device)
    ]
    scoring = None
    if task.metrics:
        _log.info("Timing the scoring of one run.")
        scoring = time_scoring(run, data(task.samples.index(first)), task.metrics)
    tuned = Tuned(
        processor=processor_name(task.device),
        device=task.device,
        cpus=task.cpus,
        stack_size=chosen.stack_size,
        **chosen.way.model_dump(),
        scoring=scoring,
        timings=tuple(timings),
    )
    return Findings(
        tuned=tuned,
        method=first.workload.method,
        default=default,
        trials=trials,
        precisions=[chosen, *others],
        rejected=rejected,
    )


def default_way(run: RunSpec, data: ImageSet) -> Way:
    """The engine's stacking, and its layout if the network has convolutions."""
    model = run.initial_model(data.shape)
    own: Layout = "channels_last" if is_shipped(run.architecture) else "channels_first"
    layout = (default_layout(run, data.device) or own) if has_convolutions(model) else None
    return Way(stacking=default_stacking(model), layout=layout)


def ways_for(run: RunSpec, data: ImageSet) -> list[Way]:
    """The plainest first. The engine's own choices stay None, so that other networks get theirs."""
    default = default_way(run, data)
    stackings = [None, *(each for each in get_args(Stacking) if each != default.stacking)]
    layouts = [None, *(each for each in get_args(Layout) if default.layout not in (each, None))]
    replays = _REPLAYS[data.device.type] if run.is_replayable() else ["none"]
    return [
        Way(stacking=stacking, layout=layout, replay=replay)
        for stacking, layout, replay in itertools.product(stackings, layouts, replays)
    ]


def sweep_sizes(attempt: Attempt, sample: Sample, way: Way) -> Iterator[Trial]:
    """Doubles the stack until it holds all runs, fails, or has twice brought nothing."""
    total, best, idle = len(sample.runs), math.inf, 0
    # A size above half of them would leave a much smaller stack over. One run is never batched.
    sizes = [*(2**power for power in range(total.bit_length() - 1)), total]
    for size in sizes[bool(way.stacking) :]:
        yield (trial := attempt(sample, size, way, None))
        if trial.ms is None:
            return
        idle = 0 if trial.ms < best * (1 - _MIN_GAIN) else idle + 1
        if idle == 2:
            return
        best = min(best, trial.ms)


def choose(
    attempt: Attempt, trials: Sequence[Trial], samples: Sequence[Sample]
) -> tuple[Trial, list[Timing], list[str]]:
    """The plainest of the fastest ways on which every sample passes. `trials` go plainest first."""
    left = {index: trial.ms for index, trial in enumerate(trials) if trial.ms is not None}
    rejected: list[str] = []
    while left:
        index = next(i for i, ms in left.items() if min(left.values()) > ms * (1 - _MIN_GAIN))
        best, timings = trials[index], []
        for sample in samples:
            trial = attempt(sample, best.stack_size, best.way, None)
            if trial.ms is None:
                break
            timings.append(Timing(**sample.workload.model_dump(), ms=float(f"{trial.ms:.3g}")))
        else:
            return best, timings, rejected
        rejected.append(
            f"{sample.workload.method} in a stack of {trial.stack_size}, {best.way}: "
            f"{trial.problem}"
        )
        del left[index]
        if trial.problem == OUT_OF_MEMORY:
            left = {i: ms for i, ms in left.items() if trials[i].stack_size < best.stack_size}
    causes = rejected[-1:] or sorted({str(trial.problem) for trial in trials})
    raise InputError(
        f"no way of training this study passed its check ({'; '.join(causes)}). "
        "Try `disbench run` with a few steps, to see what the runs themselves do."
    )


def time_scoring(run: RunSpec, data: ImageSet, metrics: Sequence[MetricVariant]) -> ScoringTime:
    """Times the scoring of an untrained model. Metrics that compare seeds are left out."""
    weights = run.initial_model(data.shape).state_dict()
    kept = {name: each for name, each in weights.items() if not name.startswith("auxiliary.")}
    began = time.perf_counter()
    inference = Inference.of(run, kept, data)
    inputs = MetricInputs(inference.table(), lambda: inference)
    seconds = {True: time.perf_counter() - began, False: 0.0}  # by whether it needs the model
    for variant in (each for each in metrics if not each.needs_peers):
        began = time.perf_counter()
        restore_metric(variant).evaluate(inputs)
        seconds[variant.needs_model] += time.perf_counter() - began
    return ScoringTime(
        metrics=metrics_key(metrics),
        model_seconds=float(f"{seconds[True]:.3g}"),
        table_seconds=float(f"{seconds[False]:.3g}"),
    )
