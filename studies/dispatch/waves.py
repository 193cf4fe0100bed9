"""Adds seeds in waves, until a study's contrasts are decided. Each wave is a revision."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import sqlalchemy as sa
from sqlalchemy import Connection

from disbench.storage.index import schema as t
from disbench.storage.index.collector import Index
from disbench.storage.index.members import stored_members
from disbench.storage.index.study_view import StudyView, study_names
from disbench.storage.workspace.definition import Definition, Member
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.records import Revision
from disbench.storage.workspace.results import is_published
from disbench.storage.workspace.stopping import Contrast, Judgement, State, Stopping
from disbench.studies.dispatch.revising import RevisingDriver
from disbench.studies.planning.seeds import allowed_seeds, runs_of, setting_key, settings_of

_FAILURES_BORNE = 0.2  # of a setting's runs. With more, further seeds would probably fail too
_log = logging.getLogger(__name__)


@dataclass(kw_only=True)
class WaveDriver(RevisingDriver):
    judge: Callable[[Workspace, StudyView], Iterable[Judgement]]

    def look(self, index: Index) -> StudyView:
        """Goes on until nothing changes, since a new wave's runs may be finished already."""
        while True:
            study = StudyView.of(index.db, self.study)
            stored = study.definition.stopping
            if stored is None or stored.basis != self._basis(index.db):
                return study
            self.follow(study.revision)
            if study.cancelled or study.unfinished():
                return study
            before, failed = stored_members(study), {run_id for run_id, _ in study.failures()}
            stopping, runs = next_wave(stored, before, self.judge(self.workspace, study), failed)
            if stopping == stored:
                return study
            definition = study.definition.model_copy(update={"stopping": stopping})
            added = {run.run_id for run in runs} - {run.run_id for run in before}
            index.decide(
                Revision(
                    study=self.study,
                    digest=definition.digest(runs),
                    definition=definition,
                    untrained=sum(not is_published(self.workspace, each) for each in added),
                    rows=runs,
                )
            )
            if added:
                _log.info("Adding %d runs: %s.", len(added), stopping.describe())

    def _basis(self, db: Connection) -> str | None:
        """Of this driver's revision. Another driver of the same sweep may have added waves."""
        own = (t.revisions.c.study == self.study) & (t.revisions.c.revision == self.revision)
        stored = db.scalar(sa.select(t.revisions.c.definition).where(own)) or {}
        return (stored.get("stopping") or {}).get("basis")


def next_wave(
    stopping: Stopping, runs: list[Member], judgements: Iterable[Judgement], failed: set[str]
) -> tuple[Stopping, list[Member]]:
    """The settings of each open contrast get the seeds of its next look.

    A contrast is judged afresh each time, so one that further seeds have reopened goes on.
    """
    settings = settings_of(runs)
    setting_of = {run.run_id: setting_key(run) for run in runs}
    reached = {  # each setting has all the seeds below this, but for those that it never gets
        key: min(allowed_seeds(stopping, key, stopping.max) - each.seeds, default=stopping.max)
        for key, each in settings.items()
    }
    known = {each.key: each for each in stopping.contrasts}
    contrasts, wanted = [], dict.fromkeys(settings, 0)
    for judgement in judgements:
        own = {setting_of[run_id] for run_id in judgement.runs}
        seeds = min(reached[key] for key in own)
        failures = Counter(setting_of[each] for each in failed.intersection(judgement.unscored))
        is_held = any(n > _FAILURES_BORNE * len(settings[key].seeds) for key, n in failures.items())
        state: State = judgement.state
        if state != "decided" and is_held:
            state = "held by failures"
        elif state == "open" and seeds == stopping.max:
            state = "out of seeds"
        elif state == "open":
            look = min(look for look in stopping.looks if look > seeds)
            wanted |= {key: max(wanted[key], look) for key in own}
        texts = {"key": judgement.key, "name": judgement.name, "outcome": judgement.outcome}
        contrast = Contrast(**texts, state=state, seeds=seeds, wave=len(stopping.waves))
        old = known.get(contrast.key)
        if old and old.state == state == "decided" and old.outcome == contrast.outcome:
            contrast = contrast.model_copy(update={"seeds": old.seeds, "wave": old.wave})
        contrasts.append(contrast)
    for key, count in wanted.items():
        settings[key].seeds |= allowed_seeds(stopping, key, count)
    is_open = any(wanted.values())
    runs = runs_of(settings) if is_open else runs
    waves = stopping.waves + [len(runs)] * is_open
    news = {"contrasts": contrasts, "is_open": is_open, "waves": waves}
    return stopping.model_copy(update=news), runs


def with_earlier_waves(
    db: Connection, name: str, definition: Definition, runs: list[Member]
) -> tuple[Definition, list[Member]]:
    """A plan's first wave, with the seeds that the stored study has added since."""
    if name not in study_names(db):
        return definition, runs
    study = StudyView.of(db, name)
    planned, stored = definition.stopping, study.definition.stopping
    if planned is None:
        if stored:
            _log.warning(
                "%s added seeds until decided. With a fixed number of seeds, its intervals will "
                "no longer allow for that.",
                name,
            )
        return definition, runs
    settings = settings_of(runs)
    for key, before in settings_of(stored_members(study)).items():
        if key in settings:
            settings[key].seeds |= before.seeds & allowed_seeds(planned, key, planned.max)
    runs = runs_of(settings)
    stopping = planned.model_copy(update={"waves": [len(runs)]})
    if stored and stored.basis == planned.basis:  # the study file says what it said
        stopping = stored
    elif stored:
        stopping.contrasts = stored.contrasts
        stopping.waves = stored.waves + [len(runs)] * ([len(runs)] != stored.waves[-1:])
        stopping.earlier = stored.earlier + [stored.rule] * (stored.rule != planned.rule)
    elif len(runs) > planned.waves[0]:
        stopping.earlier = ["a fixed number of seeds"]
    return definition.model_copy(update={"stopping": stopping}), runs
