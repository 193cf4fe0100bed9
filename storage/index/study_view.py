"""Queries about the latest revision of one study."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection

from disbench.storage.errors import StorageError
from disbench.storage.index import schema as t
from disbench.storage.workspace.definition import Definition, MetricVariant

Query = sa.Select[*tuple[Any, ...]]
Row = sa.Row[*tuple[Any, ...]]
WAITING = ("planned", "queued", "running")
_RUNS = sa.func.count(t.runs.c.run_id.distinct())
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
IS_SCORED = (
    sa.exists()
    .where(*(column == t.study_runs.c[column.name] for column in t.scored_runs.c))
    .correlate_except(t.scored_runs)
)


def final_metrics(definition: Definition) -> list[MetricVariant]:
    """Those that are scored at the last step: the study's own, then those under `evaluate`."""
    evaluated = definition.evaluate.metrics if definition.evaluate else []
    return list({each.variant: each for each in (*definition.metrics, *evaluated)}.values())


def early_metrics(definition: Definition) -> list[MetricVariant]:
    """Those that are scored at the steps of `evaluate`."""
    evaluated = definition.evaluate.metrics if definition.evaluate else []
    return [each for each in evaluated if not each.needs_peers]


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
        close = difflib.get_close_matches(name, names, n=1)
        hint = f"Did you mean {close[0]!r}?" if close else "Start it with `disbench run`."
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
        # With a join, SQLite would read each run's whole row instead of the index.
        ours = sa.exists().where(self._is_member(), t.study_runs.c.run_id == t.runs.c.run_id)
        query = sa.select(t.runs.c.status, sa.func.count()).where(ours).group_by(t.runs.c.status)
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

    def missing_scores(self, *columns: Any) -> Query:
        """One row for each done run and each chosen metric that it has no score for."""
        member = t.study_runs.c
        incomplete = sa.select(member.run_id).where(self._is_member(), ~IS_SCORED).correlate(None)
        wanted = (t.runs.c.status == "done") & ~member.pruned & member.run_id.in_(incomplete)
        return self.with_metrics(*columns).where(wanted, ~HAS_SCORE)

    def due_scores(self, *columns: Any, peers_not: Sequence[str] = ("failed",)) -> Query:
        """Missing scores that have not failed, nor wait for a peer with a status in `peers_not`."""
        if self.definition.imported:
            return self.missing_scores(*columns).where(sa.false())
        failure, group = t.failures.c, t.study_runs.c.peer_group
        failed = sa.exists().where(
            failure.run_id == t.runs.c.run_id, failure.variant == VARIANT, ~failure.retried
        )
        held_up = self.select(group).where(t.runs.c.status.in_(peers_not)).correlate(None)
        waits = t.study_metrics.c.needs_peers & group.in_(held_up)
        return self.missing_scores(*columns).where(~failed, ~waits)

    def unscored(self) -> int:
        """Done runs that are still to be scored. Imported ones never are."""
        return 0 if self.definition.imported else self.db.scalar(self.missing_scores(_RUNS)) or 0

    def unfinished(self) -> int:
        """Runs that wait for training, or for a score that can still come."""
        untrained = self.select(_RUNS).where(t.runs.c.status.in_(WAITING), ~self.held_back())
        return sum(self.db.scalar(query) or 0 for query in (untrained, self.due_scores(_RUNS)))

    def failures(self) -> list[Row]:
        """(run_id, cause) of each failure that still holds work back."""
        failure = t.failures.c
        if not self.db.scalar(sa.select(sa.exists().where(~failure.retried))):
            return []
        columns = failure.run_id, failure.cause
        holds = (failure.run_id == t.runs.c.run_id) & ~failure.retried
        of_training = self.select(*columns).join(t.failures, holds & failure.variant.is_(None))
        of_scoring = self.missing_scores(*columns).join(
            t.failures, holds & (failure.variant == VARIANT)
        )
        return list(
            self.db.execute(of_training.where(t.runs.c.status == "failed").union(of_scoring))
        )

    def held_by(self, job_id: sa.ColumnElement[str]) -> sa.ColumnElement[bool]:
        """Whether a job held one of this study's runs. Nested, so that its first run settles it."""
        held = t.job_runs.c
        ours = sa.exists().where(self._is_member(), t.study_runs.c.run_id == held.run_id)
        return sa.exists().where(held.job_id == job_id, ours)
