"""Queries about the latest revision of one study."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection

from disbench.storage.errors import StorageError
from disbench.storage.index import schema as t
from disbench.storage.workspace.definition import Definition, MetricVariant
from disbench.suggestions import closest

Query = sa.Select[*tuple[Any, ...]]
Row = sa.Row[*tuple[Any, ...]]
WAITING = ("planned", "queued", "running")
_RUN = t.runs.c.run_id
# Always true. It makes SQLite read the index runs_progress, instead of each run's whole row.
IN_INDEX = t.runs.c.status > ""
# For queries made with `with_metrics`: MetricVariant.for_group, in SQL.
VARIANT = sa.case(
    (t.study_metrics.c.needs_peers, t.study_metrics.c.variant + "-" + t.study_runs.c.peer_group),
    else_=t.study_metrics.c.variant,
)
HAS_SCORE = (
    sa.exists()
    .where(t.scores.c.run_id == t.study_runs.c.run_id, t.scores.c.variant == VARIANT)
    .correlate_except(t.scores)
)
# For queries made with `with_evaluations`: the rows of intermediate_scores that answer one.
IS_EVALUATION = sa.and_(
    t.intermediate_scores.c.run_id == t.study_runs.c.run_id,
    t.intermediate_scores.c.step == t.study_evaluations.c.step,
    t.intermediate_scores.c.variant == t.study_evaluations.c.variant,
)
HAS_EVALUATION = sa.exists().where(IS_EVALUATION).correlate_except(t.intermediate_scores)
# `evaluation_name`, in SQL.
_EVALUATION = t.study_evaluations.c.variant + "@" + sa.cast(t.study_evaluations.c.step, sa.Text)
IN_OPEN_JOBS = (
    sa.select(t.job_runs.c.run_id)
    .where(t.job_runs.c.job_id.in_(sa.select(t.jobs.c.job_id).where(t.jobs.c.closed_at.is_(None))))
    .correlate(None)
)
IS_SCORED = (
    sa.exists()
    .where(*(column == t.study_runs.c[column.name] for column in t.scored_runs.c))
    .correlate_except(t.scored_runs)
)


def final_metrics(definition: Definition) -> list[MetricVariant]:
    """Those that are scored at the last step: the study's own, then those under `evaluate`."""
    evaluated = definition.evaluate.metrics if definition.evaluate else []
    listed = (*definition.metrics, *definition.on_other_data, *evaluated)
    return list({each.variant: each for each in listed}.values())


def early_metrics(definition: Definition) -> list[MetricVariant]:
    """Those that are scored at the steps of `evaluate`."""
    evaluated = definition.evaluate.metrics if definition.evaluate else []
    return [each for each in evaluated if not each.needs_peers]


def evaluation_name(variant: str, step: int) -> str:
    """What a failure calls a score before the last step."""
    return f"{variant}@{step}"


def _has_failed(variant: sa.ColumnElement[str]) -> sa.ColumnElement[bool]:
    failure = t.failures.c
    return sa.exists().where(
        failure.run_id == t.runs.c.run_id, failure.variant == variant, ~failure.retried
    )


def study_names(db: Connection) -> list[str]:
    return sorted(db.scalars(sa.select(t.study_heads.c.study)))


def refuse_if_imported(db: Connection, name: str) -> None:
    if name in study_names(db) and StudyView.of(db, name).definition.imported:
        raise StorageError(
            f"{name} holds imported results, so it cannot be trained, retried or cancelled. "
            "Give the study to be trained another name, as with --set name=NEW."
        )


def refuse_other_kind(db: Connection, name: str, is_search: bool) -> None:
    """A search lives in its study's latest revision, which a plain study would replace."""
    if name in study_names(db) and bool(StudyView.of(db, name).definition.search) != is_search:
        raise StorageError(
            f"{name} is {'a study' if is_search else 'a search'} in this workspace. Give the "
            f"{'search' if is_search else 'study'} another name, as with --set name=NEW."
        )


@dataclass(frozen=True)
class StudyView:
    db: Connection
    name: str
    revision: int
    created_at: datetime
    digest: str
    untrained: int
    cancelled: bool
    definition: Definition

    @classmethod
    def of(cls, db: Connection, name: str) -> "StudyView":
        head, revision = t.study_heads.c, t.revisions.c
        query = sa.select(t.revisions, head.cancelled).where(
            head.study == name, revision.study == name, revision.revision == head.revision
        )
        if row := db.execute(query).mappings().first():
            fields = {**row, "definition": Definition.model_validate(row["definition"])}
            return cls(db, fields.pop("study"), **fields)
        names = study_names(db)
        close = closest(name, names)
        hint = f"Did you mean {close!r}?" if close else "Start it with `disbench run`."
        known = ", ".join(names) or "none"
        raise StorageError(f"the workspace has no study {name!r}. {hint} Its studies: {known}.")

    def select(self, *columns: Any) -> Query:
        """A query over this study's rows of `study_runs`, joined to `runs`."""
        joined = t.study_runs.join(t.runs, t.runs.c.run_id == t.study_runs.c.run_id)
        return sa.select(*columns).select_from(joined).where(self._is_member())

    def _is_member(self) -> sa.ColumnElement[bool]:
        return (t.study_runs.c.study == self.name) & (t.study_runs.c.revision == self.revision)

    def run_ids(self) -> list[str]:
        return list(self.db.scalars(self.select(t.runs.c.run_id)))

    def counts(self) -> dict[str, int]:
        query = self.select(t.runs.c.status, sa.func.count()).where(IN_INDEX)
        query = query.group_by(t.runs.c.status)
        return dict.fromkeys(t.STATUSES, 0) | dict(self.db.execute(query).all())

    def held_back(self) -> sa.ColumnElement[bool]:
        """For `select`: this study's search has pruned the run, or must judge it first."""
        member, early = t.study_runs.c, t.intermediate_scores.c
        if self.definition.search is None:
            return sa.false()
        return member.pruned | sa.exists().where(
            early.run_id == member.run_id,
            early.step >= member.stop_at,
            early.variant == self.definition.search.objectives[0].variant,
        )

    def with_metrics(self, *columns: Any) -> Query:
        """One row for each run and each chosen metric."""
        chosen = t.study_metrics.c
        of_revision = (chosen.study == self.name) & (chosen.revision == self.revision)
        return self.select(*columns).join(t.study_metrics, of_revision)

    def with_evaluations(self, *columns: Any) -> Query:
        """One row for each run, and each metric and step before its last that the study names."""
        wish = t.study_evaluations.c
        of_revision = (wish.study == self.name) & (wish.revision == self.revision)
        query = self.select(*columns).join(t.study_evaluations, of_revision)
        return query.where(wish.step < t.runs.c.steps)

    def _is_incomplete(self) -> sa.ColumnElement[bool]:
        member = t.study_runs.c
        incomplete = sa.select(member.run_id).where(self._is_member(), ~IS_SCORED).correlate(None)
        return (t.runs.c.status == "done") & ~member.pruned & member.run_id.in_(incomplete)

    def missing_scores(self, *columns: Any) -> Query:
        """One row for each done run and each chosen metric that it has no score for."""
        return self.with_metrics(*columns).where(self._is_incomplete(), ~HAS_SCORE)

    def missing_evaluations(self, *columns: Any) -> Query:
        """One row for each done run, and each metric and step of `evaluate` that it lacks."""
        query = self.with_evaluations(*columns)
        if self.definition.evaluate is None:
            return query.where(sa.false())
        return query.where(self._is_incomplete(), ~t.study_evaluations.c.pause, ~HAS_EVALUATION)

    def due_scores(self, *columns: Any, peers_not: Sequence[str] = ("failed",)) -> Query:
        """Missing scores that have not failed, nor wait for a peer with a status in `peers_not`."""
        if self.definition.imported:
            return self.missing_scores(*columns).where(sa.false())
        group = t.study_runs.c.peer_group
        held_up = self.select(group).where(t.runs.c.status.in_(peers_not)).correlate(None)
        waits = t.study_metrics.c.needs_peers & group.in_(held_up)
        return self.missing_scores(*columns).where(~_has_failed(VARIANT), ~waits)

    def due_evaluations(self, *columns: Any) -> Query:
        """Missing evaluations that have not failed."""
        return self.missing_evaluations(*columns).where(~_has_failed(_EVALUATION))

    def unscored(self) -> int:
        """Done runs that lack a score or an evaluation. Imported ones never do."""
        if self.definition.imported:
            return 0
        return self._count(self.missing_scores(_RUN), self.missing_evaluations(_RUN))

    def unfinished(self) -> int:
        """Runs that wait for training, or for a score that can still come."""
        untrained = self.select(_RUN).where(t.runs.c.status.in_(WAITING), ~self.held_back())
        return self._count(untrained, self.due_scores(_RUN), self.due_evaluations(_RUN))

    def _count(self, *queries: Query) -> int:
        distinct = sa.union(*queries).subquery()
        return self.db.scalar(sa.select(sa.func.count()).select_from(distinct)) or 0

    def failures(self) -> list[Row]:
        """(run_id, cause) of each failure that still holds work back."""
        failure = t.failures.c
        if not self.db.scalar(sa.select(sa.exists().where(~failure.retried))):
            return []
        columns = failure.run_id, failure.cause
        holds = (failure.run_id == t.runs.c.run_id) & ~failure.retried
        kinds = (
            (self.select(*columns).where(t.runs.c.status == "failed"), None),
            (self.missing_scores(*columns), VARIANT),
            (self.missing_evaluations(*columns), _EVALUATION),
        )
        queries = (work.join(t.failures, holds & (failure.variant == name)) for work, name in kinds)
        return list(self.db.execute(sa.union(*queries)))

    def held_by(self, job_id: sa.ColumnElement[str]) -> sa.ColumnElement[bool]:
        """Whether a job held one of this study's runs."""
        held = t.job_runs.c
        ours = sa.select(held.job_id).where(self._is_member(), t.study_runs.c.run_id == held.run_id)
        return job_id.in_(ours.correlate(None))
