"""The few stacks whose timings stand for a whole study, and one trial of such a stack.

A trial times one way of training the stack, and checks each of its runs against the plain way.
"""

import dataclasses
import math
import shutil
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

import torch
from pydantic import BaseModel
from torch import Tensor

from disbench.benchmark.datasets.base import ImageSet
from disbench.benchmark.errors import InputError
from disbench.benchmark.run import Precision, RunSpec
from disbench.benchmark.training.hardware import tune_process
from disbench.benchmark.training.stack import Stack
from disbench.storage.workspace.definition import MetricVariant
from disbench.storage.workspace.job_folder import Layout, Replay, Stacking
from disbench.studies.dispatch.estimate import workload_of
from disbench.studies.dispatch.timings import Workload
from disbench.studies.identity import open_data
from disbench.studies.job.attempt import cause
from disbench.studies.job.faults import check_device, is_out_of_memory
from disbench.studies.planning.planner import Plan
from disbench.studies.plugins.loading import PluginFile, activate

MAX_STACK_SIZE = 256
OUT_OF_MEMORY = "out of memory"
NOT_REPLAYED = "cannot be replayed"
_SECONDS = 1.0
_WARM_UP_STEPS = _MIN_TIMED_STEPS = 2
# Of the length of one network's gradient. Rounding switches a few ReLUs, which can move it by 1% in
# float32 and by 20% in bfloat16.
_TOLERANCE = {"float32": 0.05, "tf32": 0.15, "bfloat16": 0.35}


class Sample(BaseModel):
    workload: Workload
    runs: list[dict[str, Any]]  # the settings of runs that may train together
    updates: int  # of all the study's runs that it stands for


class Assignment(BaseModel):
    """What a node is asked to try."""

    samples: list[Sample]
    device: Literal["cpu", "cuda"]
    cpus: int
    data_folder: Path
    plugins: list[Path]
    metrics: list[MetricVariant] = []  # to be timed

    def copy_plugins(self, folder: Path) -> None:
        """A node may not see the study's folder."""
        folder.mkdir(parents=True, exist_ok=True)
        self.plugins = [
            shutil.copyfile(file, folder / f"{index}-{file.name}")
            for index, file in enumerate(self.plugins)
        ]

    def set_up(self) -> None:
        """Makes this process like a job's."""
        tune_process(self.cpus)
        activate([PluginFile.read(path) for path in self.plugins])
        for sample in self.samples:
            check_device(self.device, sample.workload.precision)

    def images(self, sample: Sample, device: str | None = None) -> ImageSet:
        return open_data(sample.runs[0], self.data_folder, torch.device(device or self.device))


def samples_of(plan: Plan) -> list[Sample]:
    """The one with the most updates of the most weights comes first."""
    members = defaultdict(list)
    for run in (run for run in plan.runs if run.stack_key in plan.stacks):
        members[run.stack_key].append(run.settings)
    if not members:
        raise InputError(f"{plan.name} has only encoders, so there is no training to try.")
    samples: list[Sample] = []
    for key, runs in sorted(members.items(), key=lambda item: -len(item[1])):
        workload = workload_of(plan.stacks[key])
        like = next((s for s in samples if s.workload.distance(workload) < math.inf), None)
        if like is None:
            samples.append(like := Sample(workload=workload, runs=runs[:MAX_STACK_SIZE], updates=0))
        like.updates += len(runs) * plan.stacks[key].run.training.steps
    return sorted(samples, key=lambda sample: -sample.updates * sample.workload.weights)


class Way(BaseModel, frozen=True):
    """None leaves the choice to the engine."""

    stacking: Stacking | None = None
    layout: Layout | None = None
    replay: Replay = "none"

    def __str__(self) -> str:
        return ", ".join(f"{key} {value}" for key, value in self if value)


class Trial(BaseModel):
    stack_size: int
    way: Way
    precision: Precision
    ms: float | None = None  # per run and update; None if there is a problem
    deviation: float | None = None  # the worst run's, in its losses or gradient, relative
    problem: str | None = None


def run_trial(
    runs: Sequence[RunSpec],
    data: ImageSet,
    way: Way,
    precision: Precision | None = None,
    on_cpu: ImageSet | None = None,
) -> Trial:
    """The plain way is one run alone, without replay, at the precision that it was planned with.

    Given the images `on_cpu`, the plain way is computed there instead, in float32.
    """
    precision = precision or runs[0].training.precision
    plain = "float32" if on_cpu else runs[0].training.precision
    trial = Trial(stack_size=len(runs), way=way, precision=precision)
    try:
        stack = Stack([_at(precision, run) for run in runs], data, way.stacking, way.layout)
        if way.replay != "none" and not stack.start_replay(way.replay):
            return trial.model_copy(update={"problem": NOT_REPLAYED})
        ms = 1000 * _seconds_per_update(stack) / len(runs)
        deviations = list(_deviations(stack, plain, on_cpu or data))
    except Exception as error:
        problem = OUT_OF_MEMORY if is_out_of_memory(error) else cause(error)
        return trial.model_copy(update={"problem": problem})
    if not all(map(math.isfinite, deviations)):
        return trial.model_copy(update={"problem": "diverged"})
    trial.deviation = max(deviations)
    if trial.deviation > max(_TOLERANCE[precision], _TOLERANCE[plain]):
        trial.problem = "differs from the plain path"
    else:
        trial.ms = ms
    return trial


def _at(precision: Precision, run: RunSpec) -> RunSpec:
    """Long enough for any timing, as a stack keeps curves for its planned steps alone."""
    training = run.training.model_copy(update={"precision": precision, "steps": 10**9})
    return dataclasses.replace(run, training=training)


def _seconds_per_update(stack: Stack) -> float:
    def clock_after(steps: int) -> float:
        for _ in range(steps):
            stack.update()
        stack.history.diverged_at(stack.step)  # waits for the device
        return time.perf_counter()

    began, steps = clock_after(_WARM_UP_STEPS), _MIN_TIMED_STEPS
    ended = clock_after(steps)
    if (more := round(steps * _SECONDS / (ended - began))) > steps:
        began, ended, steps = ended, clock_after(more), more
    return (ended - began) / steps


def _deviations(stack: Stack, precision: Precision, data: ImageSet) -> Iterator[float]:
    before = {name: tensor.clone() for name, tensor in stack.statistics.items()}
    terms = stack.backpropagate()
    for name, tensor in before.items():
        stack.statistics[name].copy_(tensor)
    for index, run in enumerate(stack.runs):
        alone = Stack([_at(precision, run)], data)
        alone.restore([stack.run_state(index)])
        expected = _outcome(alone, alone.backpropagate(), 0)
        for ours, theirs in zip(_outcome(stack, terms, index), expected, strict=True):
            yield float((ours - theirs).norm() / theirs.norm().clamp(min=1e-30))


def _outcome(stack: Stack, terms: dict[str, Tensor], index: int) -> list[Tensor]:
    """One run's terms, and each network's gradient: the decoder's would hide the others."""
    gradients = defaultdict(list)
    for name, weight in stack.weights.items():
        if weight.grad is not None:
            network = name.removeprefix("auxiliary.").partition(".")[0]
            gradients[network].append(weight.grad[index].flatten())
    losses = torch.stack([term[index] for term in terms.values()])
    return [losses.cpu(), *(torch.cat(each).cpu() for each in gradients.values())]
