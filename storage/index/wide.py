"""Keeps `wide_rows`, the table behind `results_wide`, equal to a pivot of `results`.

New scores are added to their rows. After any other change, the rows are made again from `scores`.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection

from disbench.storage.index import schema as t
from disbench.storage.index.bulk import marker
from disbench.storage.index.ingest import chunks
from disbench.storage.index.study_view import Query
from disbench.storage.index.wide_columns import add_waiting, columns_for
from disbench.storage.workspace.records import Import, Revision

TERM_PREFIX = "train_"
# Each begins with a score's variant, representation and name.
_Kinds = tuple[tuple[Any, ...], ...]
_Scores = tuple[str, _Kinds, Sequence[float | None]]  # a run's id, and a value for each kind
_head, _member, _run = t.study_heads.c, t.study_runs.c, t.runs.c
_IS_LATEST = (_member.study == _head.study) & (_member.revision == _head.revision)
_MEMBERS = sa.select(
    _member.peer_group,
    *(_member.study, _member.run_id, _member.dataset, _run.method, _run.strength, _run.seed),
    *(_run.latent_dim, _run.prior, _run.grouping_coefficient, sa.cast(_member.axes, sa.Text)),
).where(_IS_LATEST, _run.run_id == _member.run_id)


def add(db: Connection, scores: Sequence[_Scores]) -> None:
    """Put scores, which `scores` has just gained, into the rows of each study that shows them."""
    if db.info.get("dry") or not scores:
        return
    members, terms = _members(db, list(dict.fromkeys(run_id for run_id, _, _ in scores)))
    chosen = _chosen(db)
    # Runs with the same kinds and terms share one statement for each representation.
    alike: dict[tuple[Any, ...], list[Any]] = defaultdict(list)
    for run_id, kinds, values in scores:
        for peer_group, key in members[run_id]:
            group = peer_group if any(chosen[key[0]].values()) else ""
            alike[key[0], group, kinds, *terms[run_id]].append((key, values, terms[run_id]))
    shown = {key: _shown(key[2], chosen[key[0]], key[1]) for key in alike}
    names = (name for each in shown.values() for places in each.values() for name in places)
    columns = columns_for(db, [*names, *sorted({name for key in alike for name in key[3:]})])
    statements: dict[tuple[tuple[str, ...], ...], list[Any]] = defaultdict(list)
    for key, runs in alike.items():
        for representation, places in shown[key].items():
            places = {name: place for name, place in places.items() if name in columns}
            losses = [name for name in key[3:] if name in columns and name not in places]
            taken = places.values()
            statements[tuple(places), tuple(losses)] += [
                (*start, representation, *map(values.__getitem__, taken), *map(own.get, losses))
                for start, values, own in runs
            ]
    for (scored, trained), rows in statements.items():
        _put(db, [columns[name] for name in scored], [columns[name] for name in trained], rows)


def _members(
    db: Connection, run_ids: Sequence[str]
) -> tuple[dict[str, list[Any]], dict[str, dict[str, float]]]:
    """By run: the peer group and the first columns in each of its studies, and its loss terms."""
    members, term = defaultdict(list), t.loss_terms.c
    terms: dict[str, dict[str, float]] = defaultdict(dict)
    for chunk in chunks(run_ids):
        for row in map(tuple, db.execute(_MEMBERS.where(_member.run_id.in_(chunk))).all()):
            members[row[2]].append((row[0], row[1:]))
        query = sa.select(t.loss_terms).where(term.run_id.in_(chunk))
        for run_id, name, value in db.execute(query).all():
            terms[run_id][TERM_PREFIX + name] = value
    return members, terms


def _chosen(db: Connection) -> dict[str, dict[str, bool]]:
    """Study → each variant that `results` shows → whether it compares peers."""
    metric = t.study_metrics.c
    query = sa.select(metric.study, metric.variant, metric.needs_peers).where(
        metric.study == _head.study, metric.revision == _head.revision, metric.in_results
    )
    chosen: dict[str, dict[str, bool]] = defaultdict(dict)
    for study, variant, needs_peers in db.execute(query):
        chosen[study][variant] = needs_peers
    return chosen


def _shown(kinds: _Kinds, chosen: dict[str, bool], group: str) -> dict[str, dict[str, int]]:
    """Representation → score → its place among the kinds."""
    variants = {f"{each}-{group}" if compares else each for each, compares in chosen.items()}
    places: dict[str, dict[str, int]] = defaultdict(dict)
    for place, (variant, representation, name, *_) in enumerate(kinds):
        if variant in variants:
            places[representation][name] = place
    return places


def _put(db: Connection, scores: list[str], terms: list[str], rows: list[Any]) -> None:
    """Terms are set only in a new row, so a score of the same name keeps the column."""
    columns = [*t.wide_rows.c.keys(), *scores, *terms]
    changes = ", ".join(f"{name} = excluded.{name}" for name in scores)
    db.exec_driver_sql(
        f"INSERT INTO wide_rows ({', '.join(columns)}) "
        f"VALUES ({', '.join([marker(db)] * len(columns))}) "
        f"ON CONFLICT (study, run_id, representation) DO "
        + (f"UPDATE SET {changes}" if changes else "NOTHING"),
        rows,
    )


def renew(db: Connection, run_ids: Iterable[str]) -> None:
    """Make these runs' rows again, in all studies."""
    score = t.scores.c
    query = sa.select(score.run_id, score.variant, score.representation, score.metric, score.value)
    for chunk in () if db.info.get("dry") else chunks(sorted(set(run_ids))):
        db.execute(t.wide_rows.delete().where(t.wide_rows.c.run_id.in_(chunk)))
        stored = db.execute(query.where(score.run_id.in_(chunk)).order_by(*t.scores.primary_key))
        runs = ((run_id, list(rows)) for run_id, rows in groupby(stored.all(), itemgetter(0)))
        add(db, [(r, tuple(s[1:4] for s in rows), [s[4] for s in rows]) for r, rows in runs])


def follow_revision(db: Connection, record: Revision | Import) -> None:
    """Renew the rows that the study's new revision shows differently from the one before."""
    study, definition = record.study, record.definition
    declared = sorted(definition.declarations.scores)
    columns_for(db, [each.name for each in definition.metrics] if definition.imported else declared)
    latest = db.execute(sa.select(_head.revision).where(_head.study == study)).scalar_one()
    metric = t.study_metrics.c
    query = sa.select(metric.variant, metric.needs_peers).where(metric.study == study)
    query = query.where(metric.in_results)
    before, now = (
        dict(db.execute(query.where(metric.revision == each)).all())
        for each in (latest - 1, latest)
    )

    def members(revision: int) -> Query:
        groups = [_member.peer_group] if any(now.values()) else []
        shown = sa.select(_member.run_id, _member.dataset, sa.cast(_member.axes, sa.Text), *groups)
        return shown.where(_member.study == study, _member.revision == revision)

    old, new = members(latest - 1), members(latest)
    changed = [old, new] if before != now else [old.except_(new), new.except_(old)]
    run_ids = (each.subquery().c.run_id for each in changed)
    scored = (sa.select(r).where(sa.exists().where(t.scores.c.run_id == r)) for r in run_ids)
    imported = (
        [run.run_id for run in record.rows if run.scores] if isinstance(record, Import) else []
    )
    renew(db, [*db.scalars(sa.union(*scored)), *imported])


def catch_up(db: Connection) -> None:
    """Add and fill the columns that a long query has held back."""
    if names := add_waiting(db):
        score, term = t.scores.c, t.loss_terms.c
        with_score = sa.select(score.run_id).where(score.metric.in_(names))
        with_term = sa.select(term.run_id).where((TERM_PREFIX + term.term).in_(names))
        renew(db, db.scalars(sa.union(with_score, with_term)))
