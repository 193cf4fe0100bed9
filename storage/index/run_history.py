"""One run's jobs and failures."""

from collections.abc import Sequence
from dataclasses import dataclass

import sqlalchemy as sa
from sqlalchemy import Connection

from disbench.storage.errors import StorageError
from disbench.storage.index import schema as t
from disbench.storage.index.study_view import Row


@dataclass(frozen=True)
class RunHistory:
    run: Row
    jobs: Sequence[Row]  # oldest first
    failures: Sequence[Row]  # those that have not been retried


def find_run(db: Connection, prefix: str) -> Row:
    begins = t.runs.c.run_id.startswith(prefix.strip().lower(), autoescape=True)
    found = db.execute(sa.select(t.runs).where(begins).limit(2)).all()
    if len(found) != 1:
        problem = "more than one run id begins" if found else "no run id begins"
        raise StorageError(
            f'{problem} with {prefix!r}. To list them: disbench sql "SELECT run_id, method, '
            'strength, seed, status FROM runs"'
        )
    return found[0]


def run_history(db: Connection, prefix: str) -> RunHistory:
    run = find_run(db, prefix)
    held = sa.select(t.job_runs.c.job_id).where(t.job_runs.c.run_id == run.run_id)
    jobs = sa.select(t.jobs).where(t.jobs.c.job_id.in_(held)).order_by(t.jobs.c.submitted_at)
    failures = sa.select(t.failures).where(t.failures.c.run_id == run.run_id, ~t.failures.c.retried)
    return RunHistory(run, db.execute(jobs).all(), db.execute(failures).all())
