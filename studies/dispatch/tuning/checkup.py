"""For `doctor`: what this machine or a node sees of the set-up, and whether it trains right."""

import dataclasses
import os
import shutil
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from disbench.benchmark.datasets.catalog import dataset_summaries
from disbench.benchmark.errors import InputError
from disbench.benchmark.training.hardware import Gpus, find_gpus
from disbench.benchmark.training.ways import default_replay
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.job_folder import Layout, Replay, Stacking, library_versions
from disbench.storage.workspace.processes import node_name
from disbench.studies.dispatch.slurm.profile import Profile
from disbench.studies.dispatch.slurm.remote_call import RemoteCall
from disbench.studies.dispatch.tuning.trials import (
    NOT_REPLAYED,
    Assignment,
    Sample,
    Trial,
    Way,
    run_trial,
)
from disbench.studies.identity import restore_run
from disbench.studies.job.faults import NodeFault

_PLAINEST = Way(stacking="sequential")


class Question(BaseModel):
    data_folder: Path
    task: Assignment | None = None  # the stacks to take a step with, in the way given below
    stacking: Stacking | None = None
    layout: Layout | None = None
    replay: Replay | None = None


class Step(BaseModel):
    label: str
    trial: Trial
    setbacks: list[str]  # why a slower way was used than the one that was asked for


class Sight(BaseModel):
    node: str
    package: str  # the folder that disbench was imported from
    libraries: dict[str, str]
    datasets: list[str] | None  # those that are ready; None if the data folder is not there
    gpus: Gpus
    has_slurm: bool
    steps: list[Step] = []
    no_steps: str | None = None  # why they could not be tried
    setup_errors: list[str] = []


def look_around(given: dict[str, Any]) -> Sight:
    question = Question.model_validate(given)
    folder = question.data_folder
    ready = [each.name for each in dataset_summaries(folder) if each.state == "ready"]
    sight = Sight(
        node=node_name(),
        package=str(Path(__file__).parents[3]),
        libraries=library_versions(),
        datasets=ready if os.access(folder, os.R_OK | os.X_OK) else None,
        gpus=find_gpus(),
        has_slurm=all(map(shutil.which, ("sbatch", "scontrol", "squeue"))),
    )
    if task := question.task:
        try:
            task.set_up()
            sight.steps = [_step(question, task, sample) for sample in task.samples]
        except (InputError, NodeFault, RuntimeError) as error:
            sight.no_steps = str(error).strip().partition("\n")[0]
    return sight


def _step(question: Question, task: Assignment, sample: Sample) -> Step:
    """Try a stack of two runs. If that fails, fall back to slower ways, as a job would."""
    first, last = restore_run(sample.runs[0]), restore_run(sample.runs[-1])
    runs = [first, dataclasses.replace(last, seed=first.seed + 1)]
    data, on_cpu = task.images(sample), task.images(sample, "cpu")
    replay = (question.replay or default_replay(task.device)) if first.is_replayable() else "none"
    asked = Way(stacking=question.stacking, layout=question.layout, replay=replay)
    setbacks = []
    for way in dict.fromkeys([asked, asked.model_copy(update={"replay": "none"}), _PLAINEST]):
        trial = run_trial(runs, data, way, on_cpu=on_cpu)
        if trial.deviation is not None:  # it ran, rightly or wrongly
            break
        is_replay = trial.problem == NOT_REPLAYED
        setbacks.append(f"{replay} failed" if is_replay else f"stacking failed ({trial.problem})")
    workload = sample.workload
    network = f"{workload.architecture} of {workload.weights:,} weights"
    label = f"{workload.method}, {network}, {'×'.join(map(str, data.shape))}"
    return Step(label=label, trial=trial, setbacks=setbacks)


def ask_node(workspace: Workspace, profile: Profile, question: Question, minutes: float) -> Sight:
    remote = RemoteCall(workspace, profile, "doctor")
    if question.task:
        question.task.copy_plugins(remote.folder)
    answer = remote.ask(look_around, question.model_dump(mode="json"), minutes)
    return Sight.model_validate(answer | {"setup_errors": remote.setup_errors()})
