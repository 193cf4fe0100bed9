"""The views that users query. docs/reference/sql.md describes them."""

import itertools
import logging
from collections.abc import Iterable, Iterator

import sqlalchemy as sa
from sqlalchemy import Connection

from disbench.storage.index import schema as t
from disbench.storage.index.migrations.versions.v1_first_schema import SHIPPED_SCORES
from disbench.storage.workspace.definition import Definition

MAX_COLUMNS = 1000  # PostgreSQL allows 1,600, and each one slows the view
_MAX_NAME_BYTES = 63  # PostgreSQL cuts longer names
_NOT_NAMES = ("true", "false")  # SQLite renames such a column of a view
_log = logging.getLogger(__name__)

_RUN = """h.study, r.run_id, m.dataset, r.method, r.strength, r.seed, r.latent_dim, r.prior,
    r.grouping_coefficient"""
_MEMBERS = """study_heads h
    JOIN study_runs m ON m.study = h.study AND m.revision = h.revision
    JOIN runs r ON r.run_id = m.run_id"""
_FINAL_SCORES = f"""{_MEMBERS}
    JOIN study_metrics v ON v.study = h.study AND v.revision = h.revision
    JOIN scores s ON s.run_id = m.run_id AND s.variant =
        CASE WHEN v.needs_peers THEN v.variant || '-' || m.peer_group ELSE v.variant END"""
_SCORE = "s.representation, s.metric, s.value, s.reason"

_RESULTS = f"""
    SELECT {_RUN}, r.status, r.diverged_step, r.attempt_id, r.job_id, r.settings, m.axes, {_SCORE},
        r.origin
    FROM {_FINAL_SCORES} WHERE v.in_results"""
_EVALUATIONS = f"""
    SELECT {_RUN}, m.axes, s.step, CAST('full' AS TEXT) AS data, {_SCORE}
    FROM {_MEMBERS}
    JOIN study_evaluations e ON e.study = h.study AND e.revision = h.revision
    JOIN intermediate_scores s ON s.run_id = m.run_id AND s.step = e.step AND s.variant = e.variant
    WHERE s.step < r.steps
    UNION ALL
    SELECT {_RUN}, m.axes, r.steps, 'full', {_SCORE} FROM {_FINAL_SCORES}"""
_WIDE_KEY = """study, run_id, dataset, method, strength, seed, latent_dim, prior,
    grouping_coefficient, axes, representation"""
_KEY_COLUMNS = _WIDE_KEY.replace(",", "").split()


def create_views(db: Connection) -> None:
    """Define all views anew. Call it once the tables are migrated."""
    _define(db, "results", _RESULTS)
    _define(db, "evaluations", _EVALUATIONS)
    refresh_wide_view(db)


def refresh_wide_view(db: Connection) -> None:
    """Give `results_wide` a column for each score that it lacks."""
    scores = list(dict.fromkeys([*SHIPPED_SCORES.split(), *_named_scores(db)]))
    columns = dict(itertools.islice(_columns_of(scores), MAX_COLUMNS - len(_KEY_COLUMNS)))
    present = list(db.exec_driver_sql("SELECT * FROM results_wide LIMIT 0").keys())
    # A column keeps its place, or PostgreSQL could not replace a view that users have built on.
    places = {column: place for place, column in enumerate(present)}
    columns = dict(sorted(columns.items(), key=lambda each: places.get(each[1], len(places))))
    wanted = [*_KEY_COLUMNS, *columns.values()]
    if present == wanted:
        return
    for score, column in columns.items():
        if column != score and column not in present:
            _log.warning("In results_wide, the score %r is the column %r.", score, column)
    if len(columns) < len(scores):
        _log.warning(
            "results_wide holds at most %s columns. Further scores, such as %r, are in `results`.",
            f"{MAX_COLUMNS:,}",
            scores[len(columns)],
        )
    if present != wanted[: len(present)]:  # PostgreSQL replaces a view only by a longer one
        db.exec_driver_sql("DROP VIEW results_wide")
    values = ", ".join(
        "max(CASE WHEN metric = {} THEN value END) AS {}".format(
            quoted(score, "'"), quoted(column, '"')
        )
        for score, column in columns.items()
    )
    _define(db, "results_wide", f"SELECT {_WIDE_KEY}, {values} FROM results GROUP BY {_WIDE_KEY}")


def quoted(text: str, mark: str) -> str:
    return mark + text.replace(mark, 2 * mark) + mark


def _define(db: Connection, name: str, query: str) -> None:
    create = "CREATE OR REPLACE"  # keeps the grants, and the views that users built on this one
    if db.dialect.name == "sqlite":
        db.exec_driver_sql(f"DROP VIEW IF EXISTS {name}")
        create = "CREATE"
    as_written = {"no_parameters": True}  # a score's name may hold a %
    db.exec_driver_sql(f"{create} VIEW {name} AS {query}", execution_options=as_written)


def _named_scores(db: Connection) -> Iterator[str]:
    """The scores of all revisions, oldest first, so that a new score takes no other's column."""
    revision, chosen = t.revisions.c, t.study_metrics.c
    firsts = sa.select(chosen.study, sa.func.min(chosen.revision))
    firsts = firsts.group_by(chosen.study, chosen.variant)
    query = sa.select(revision.definition).where(
        sa.tuple_(revision.study, revision.revision).in_(firsts)
    )
    for stored in db.scalars(query.order_by(revision.created_at, revision.study)).all():
        definition = Definition.model_validate(stored)
        if definition.imported:
            yield from (metric.name for metric in definition.metrics)
        elif definition.declarations.scores:
            yield from sorted(definition.declarations.scores)
        else:
            yield from _undeclared_scores(db, definition)


def _undeclared_scores(db: Connection, definition: Definition) -> Iterator[str]:
    """The first release did not store which scores a plug-in gives. One scored run shows it."""
    score = t.scores.c
    plugins = {use.name for use in definition.plugins if use.kind == "metric"}
    for metric in (each for each in definition.metrics if each.name in plugins):
        is_its = score.variant.startswith(metric.variant)
        run_id = db.scalar(sa.select(score.run_id).where(is_its).limit(1))
        yield from sorted(db.scalars(sa.select(score.metric).where(is_its, score.run_id == run_id)))


def _columns_of(scores: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Each score with its column. SQLite does not tell names apart by case."""
    taken = {*_KEY_COLUMNS, *_NOT_NAMES}
    for score in scores:
        stem = score.encode()[: _MAX_NAME_BYTES - len("_score_1000")].decode(errors="ignore")
        numbered = (f"{stem}_score_{number}" for number in itertools.count(2))
        column = next(
            name
            for name in itertools.chain([score, f"{stem}_score"], numbered)
            if name.lower() not in taken and len(name.encode()) <= _MAX_NAME_BYTES
        )
        taken.add(column.lower())
        yield score, column
