"""Joins the driver that adds seeds to the report's tests. Nothing here imports torch."""

import dataclasses
from contextlib import suppress
from typing import TYPE_CHECKING

from disbench.lazy import lazy_import
from disbench.storage.errors import StorageError
from disbench.storage.index.collector import previewing
from disbench.storage.index.study_view import StudyView
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.stopping import Judgement
from disbench.studies.dispatch.driver import Driver
from disbench.studies.dispatch.waves import WaveDriver, with_earlier_waves
from disbench.studies.planning.seeds import allowed_seeds, runs_of, settings_of

if TYPE_CHECKING:
    from disbench.reports import judgements
    from disbench.storage.index import study_results
    from disbench.studies.planning.planner import Plan
else:  # only the end of a wave needs these
    judgements = lazy_import("disbench.reports.judgements")
    study_results = lazy_import("disbench.storage.index.study_results")


def adding_seeds(driver: Driver) -> Driver:
    """A driver that also adds seeds, if the study has a stopping rule."""
    return WaveDriver(**vars(driver), judge=_judge)


def _judge(workspace: Workspace, study: StudyView) -> list[Judgement]:
    return judgements.judge_contrasts(study_results.load_results(workspace, study.db, study.name))


def plan_so_far(plan: "Plan", workspace: Workspace) -> "Plan":
    """With the seeds that earlier waves have added."""
    if plan.definition.stopping and workspace.exists():
        with suppress(StorageError), previewing(workspace) as db:  # the estimate warns of it
            definition, runs = with_earlier_waves(db, plan.name, plan.definition, plan.runs)
            return dataclasses.replace(plan, definition=definition, runs=runs)
    return plan


def largest_plan(plan: "Plan") -> "Plan":
    """With every seed that further waves could add."""
    stopping = plan.definition.stopping
    if not (stopping and stopping.is_open):
        return plan
    settings = settings_of(plan.runs)
    for key, setting in settings.items():
        setting.seeds = allowed_seeds(stopping, key, stopping.max)
    return dataclasses.replace(plan, runs=runs_of(settings))
