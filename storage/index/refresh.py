"""The columns and tables that follow from the others, and are renewed after each change."""

import sqlalchemy as sa
from sqlalchemy import Connection

from disbench.storage.index import schema as t
from disbench.storage.index.bulk import insert_rows
from disbench.storage.index.study_view import HAS_EVALUATION, HAS_SCORE, IS_SCORED


def refresh_scored(db: Connection) -> None:
    """Notes the runs that now have all of their study's scores, so that no one looks again."""
    head, member, chosen = t.study_heads.c, t.study_runs.c, t.study_metrics.c
    key = (member.study, member.revision, member.run_id)
    is_done = sa.exists().where(t.runs.c.run_id == member.run_id, t.runs.c.status == "done")
    lacks_one = sa.exists().where(
        chosen.study == member.study, chosen.revision == member.revision, ~HAS_SCORE
    )
    wish = t.study_evaluations.c
    length = sa.select(t.runs.c.steps).where(t.runs.c.run_id == member.run_id)
    lacks_early = sa.exists().where(
        wish.study == member.study,
        wish.revision == member.revision,
        wish.step < length.correlate_except(t.runs).scalar_subquery(),
        ~wish.pause,
        ~HAS_EVALUATION,
    )
    # A CASE, so that both databases ask the cheap questions first.
    is_new = sa.case((IS_SCORED, False), (is_done, ~lacks_one & ~lacks_early), else_=False)
    # Study by study: with a join, SQLite would ask all this of the earlier revisions too.
    for study, revision in db.execute(sa.select(head.study, head.revision)).all():
        new = sa.select(*key).where(member.study == study, member.revision == revision, is_new)
        # Fetched first: in INSERT … SELECT, PostgreSQL may scan the growing table for each run.
        rows = list(map(tuple, db.execute(new)))
        insert_rows(db, t.scored_runs, [column.name for column in key], rows)


def refresh_statuses(db: Connection) -> None:
    """A run without a result takes its status from its job, its failures and its studies."""
    run = t.runs.c
    in_open_job = sa.exists().where(t.jobs.c.job_id == run.job_id, t.jobs.c.closed_at.is_(None))
    attempt, later = t.attempts.c, t.attempts.alias().c
    superseded = sa.exists().where(
        later.job_id == attempt.job_id, later.started_at > attempt.started_at
    )
    started = sa.exists().where(
        attempt.job_id == run.job_id, attempt.outcome.is_(None), ~superseded
    )
    failed = sa.exists().where(
        t.failures.c.run_id == run.run_id, t.failures.c.variant.is_(None), ~t.failures.c.retried
    )
    in_study = sa.exists().where(
        t.study_runs.c.run_id == run.run_id,
        t.study_runs.c.study == t.study_heads.c.study,
        t.study_runs.c.revision == t.study_heads.c.revision,
    )
    cancelled, pruned = t.study_heads.c.cancelled, t.study_runs.c.pruned
    status = sa.case(
        (in_open_job, sa.case((started, "running"), else_="queued")),
        (failed, "failed"),
        (in_study.where(~cancelled, ~pruned), "planned"),
        (in_study.where(~pruned), "cancelled"),
        (in_study, "pruned"),
        else_="planned",
    )
    unfinished = run.attempt_id.is_(None) & (run.status != "done")  # imported runs have no attempt
    # The inner query reads only the index runs_progress.
    listed = run.run_id.in_(sa.select(run.run_id).where(unfinished).correlate(None))
    db.execute(t.runs.update().where(listed, run.status != status).values(status=status))
