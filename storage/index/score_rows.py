"""Which stored scores the index holds: those that describe each run's present result.

Records are never changed, so a rebuild also meets the scores of results that were discarded.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING

import sqlalchemy as sa
from sqlalchemy import Connection

from disbench.storage.index import schema as t
from disbench.storage.index import wide
from disbench.storage.index.bulk import insert_all, insert_rows, literal
from disbench.storage.index.ingest import chunks, insert_new, publishers, put_scores
from disbench.storage.workspace import records

if TYPE_CHECKING:
    from disbench.storage.workspace.score_files import Kind, RunScores


def adopt_result(db: Connection, run_id: str, attempt_id: str) -> bool:
    """A score proves that its run was done, even if the run's folder is gone."""
    discarded = sa.exists().where(
        t.discarded.c.attempt_id == attempt_id, t.discarded.c.run_id == run_id
    )
    unknown = t.runs.update().where(t.runs.c.run_id == run_id, t.runs.c.attempt_id.is_(None))
    done = unknown.where(~discarded).values(status="done", attempt_id=attempt_id)
    return bool(db.execute(done).rowcount)


def add_scores(
    db: Connection, scores: Sequence["RunScores"], publisher: Mapping[str, str | None]
) -> None:
    """A score that is there already stays."""
    scores = [each for each in scores if publisher.get(each.run_id) == each.result_attempt_id]
    stale = _of_other_peers(db, scores)
    scores = [each for place, each in enumerate(scores) if place not in stale]
    scores.sort(key=attrgetter("run_id"))  # a database inserts fastest in the order of the key
    alike = defaultdict(list)
    for each in scores:
        alike[each.kinds].append((each.run_id, *each.values))
    written = {kind: _as_sql(db, kind) for kind in set().union(*alike)}
    added = insert_all(db, {_insert(db, map(written.__getitem__, k)): alike[k] for k in alike})
    matrices = [matrix for each in scores for matrix in each.matrices]
    insert_rows(db, t.matrices, t.matrices.c.keys(), matrices)
    if added == sum(len(each.values) for each in scores):
        wide.add(db, [(each.run_id, each.kinds, each.values) for each in scores])
    else:
        wide.renew(db, (each.run_id for each in scores))


def _as_sql(db: Connection, kind: "Kind") -> str:
    return ", ".join(literal(db, t.scores.c[name], value) for name, value in kind._asdict().items())


def _insert(db: Connection, kinds: Iterable[str]) -> str:
    """The statement for one run. Its parameters are the run's id, and a value for each kind.

    The kinds are written into the statement: as parameters they would take most of the time.
    """
    if db.dialect.name == "sqlite":
        rows = ", ".join(f"(?1, ?{number}, {kind})" for number, kind in enumerate(kinds, 2))
        # By default SQLite copies each page that it changes, to be able to undo one statement.
        insert, source = "INSERT OR FAIL", f"VALUES {rows}"
    else:
        rows = ", ".join(f"(%s::float8, {kind})" for kind in kinds)
        insert, source = "INSERT", f"SELECT %s, * FROM (VALUES {rows}) AS kinds"
    columns = "run_id, value, variant, representation, metric, version, settings, reason"
    return f"{insert} INTO scores ({columns}) {source}"


def _of_other_peers(db: Connection, scores: Sequence["RunScores"]) -> set[int]:
    """The places of those that compare a run with a peer which has been trained again since."""
    peers = {
        place: json.loads(each.kinds[0].settings).get("peers", [])
        for place, each in enumerate(scores)
        if "-" in each.kinds[0].variant  # see MetricVariant.for_group
    }
    everyone = list({peer for group in peers.values() for peer in group})
    publisher, gone = publishers(db, everyone), t.discarded.c
    query = sa.select(gone.run_id, gone.attempt_id)
    found = (db.execute(query.where(gone.run_id.in_(chunk))) for chunk in chunks(everyone))
    discarded = {tuple(row) for rows in found for row in rows}
    retrained = {run_id for run_id, _ in discarded}

    def is_stale(place: int) -> bool:
        compared = scores[place].peer_attempt_ids
        if not compared:  # older code did not say
            return not retrained.isdisjoint(peers[place])
        pairs = zip(peers[place], compared, strict=True)
        return any(
            publisher[peer] != attempt if publisher.get(peer) else (peer, attempt) in discarded
            for peer, attempt in pairs
        )

    return set(filter(is_stale, peers))


def add_evaluations(db: Connection, record: records.IntermediateScores) -> None:
    gone, wish = t.discarded.c, t.study_evaluations.c
    query = sa.select(gone.run_id, wish.step, wish.variant).where(
        gone.attempt_id == record.attempt_id,
        wish.study == gone.study,
        wish.revision == gone.revision,
        ~wish.pause,
    )
    stale = set(map(tuple, db.execute(query)))
    rows = [row for row in record.rows if (row.run_id, row.step, row.variant) not in stale]
    put_scores(db, t.intermediate_scores, [row.model_dump() for row in rows])


def discard(db: Connection, record: records.Discard) -> None:
    """The runs become planned, and the revision's evaluations of them are due again.

    Evaluations that only other studies want stay. Else two studies could retrain a run in turns.
    """
    key = {"study": record.study, "revision": record.revision}
    pairs = [(run_id, each) for run_id, attempts in record.attempts.items() for each in attempts]
    insert_new(db, t.discarded, [key | {"run_id": r, "attempt_id": each} for r, each in pairs])
    current = publishers(db, record.attempts)
    forget_results(db, [r for r, each in pairs if current.get(r) == each])
    early, wish = t.intermediate_scores.c, t.study_evaluations.c
    wanted = sa.exists().where(
        wish.study == record.study,
        wish.revision == record.revision,
        wish.variant == early.variant,
        wish.step == early.step,
        ~wish.pause,
    )
    for chunk in chunks(list(record.attempts)):
        db.execute(t.intermediate_scores.delete().where(early.run_id.in_(chunk), wanted))


def forget_results(db: Connection, run_ids: Sequence[str]) -> None:
    """Drop the runs' final scores, and those of their peers that compare seeds."""
    member = t.study_runs.c
    groups: set[str] = set()
    for chunk in chunks(run_ids):
        for table in (
            t.scores,
            t.matrices,
            t.scored_runs,
            t.loss_terms,
            t.run_factors,
            t.wide_rows,
        ):
            db.execute(table.delete().where(table.c.run_id.in_(chunk)))
        reset = dict.fromkeys(("diverged_step", "attempt_id", "origin", "bytes"))
        db.execute(
            t.runs.update().where(t.runs.c.run_id.in_(chunk)).values(status="planned", **reset)
        )
        groups.update(db.scalars(sa.select(member.peer_group).where(member.run_id.in_(chunk))))
    chosen = t.study_metrics.c
    comparing = list(db.scalars(sa.select(chosen.variant).where(chosen.needs_peers).distinct()))
    for chunk in chunks(sorted(groups) if comparing else []):
        peers = sa.select(member.run_id).where(member.peer_group.in_(chunk))
        variants = [f"{variant}-{group}" for variant in comparing for group in chunk]
        db.execute(t.scored_runs.delete().where(t.scored_runs.c.run_id.in_(peers)))
        for table in (t.scores, t.matrices):
            stale = table.c.run_id.in_(peers) & table.c.variant.in_(variants)
            db.execute(table.delete().where(stale))
        wide.renew(db, db.scalars(peers))
