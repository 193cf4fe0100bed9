"""The few stacks whose timings stand for a whole study."""

import math
import shutil
from collections import defaultdict
from pathlib import Path
from typing import Any, Literal

import torch
from pydantic import BaseModel

from disbench.benchmark.datasets.base import ImageSet
from disbench.benchmark.training.hardware import tune_process
from disbench.storage.workspace.definition import MetricVariant
from disbench.studies.dispatch.estimate import workload_of
from disbench.studies.dispatch.timings import Workload
from disbench.studies.identity import restore_dataset
from disbench.studies.job.faults import check_device
from disbench.studies.planning.planner import Plan
from disbench.studies.plugins.loading import PluginFile, activate

MAX_STACK_SIZE = 256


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
        dataset = restore_dataset(sample.runs[0], self.data_folder)
        return dataset.open(self.data_folder, torch.device(device or self.device))


def samples_of(plan: Plan) -> list[Sample]:
    """The one with the most updates of the most weights comes first."""
    members = defaultdict(list)
    for run in plan.runs:
        members[run.stack_key].append(run.settings)
    samples: list[Sample] = []
    for key, runs in sorted(members.items(), key=lambda item: -len(item[1])):
        workload = workload_of(plan.stacks[key])
        like = next((s for s in samples if s.workload.distance(workload) < math.inf), None)
        if like is None:
            samples.append(like := Sample(workload=workload, runs=runs[:MAX_STACK_SIZE], updates=0))
        like.updates += len(runs) * plan.stacks[key].run.training.steps
    return sorted(samples, key=lambda sample: -sample.updates * sample.workload.weights)
