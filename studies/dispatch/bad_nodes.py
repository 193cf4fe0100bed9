"""A broken node ends each job in seconds, so it is always free and would get most of a sweep."""

from collections import defaultdict
from datetime import timedelta

import sqlalchemy as sa
from sqlalchemy import Connection

from disbench.storage.index import schema as t
from disbench.storage.workspace.records import now

_MEMORY = timedelta(hours=6)
_FAULTS_IN_A_ROW = 3


def bad_nodes(db: Connection, host: str, trains: bool) -> tuple[str, ...]:
    """Nodes whose last jobs all failed at once, while another node did such jobs well."""
    attempt = t.attempts.c
    query = (
        sa.select(attempt.gpus, attempt.node, attempt.outcome, attempt.advanced)
        .join(t.jobs, t.jobs.c.job_id == attempt.job_id)
        .where(t.jobs.c.trains == trains, attempt.started_at > now() - _MEMORY)
        .where(t.jobs.c.scheduler != "local", t.jobs.c.host == host)
        .order_by(attempt.started_at)
    )
    faults: dict[tuple[int, str], int] = defaultdict(int)
    others = set()
    for gpus, node, outcome, advanced in db.execute(query):
        if outcome == "fault" and not advanced:
            faults[gpus, node] += 1
        elif advanced:
            faults[gpus, node] = 0
        if advanced or outcome is None:  # one that has not ended is going well, too
            others.add((gpus, node))
    bad = {key for key, count in faults.items() if count >= _FAULTS_IN_A_ROW}
    served = {gpus for gpus, _ in others - bad}
    return tuple(sorted({node for gpus, node in bad if gpus in served}))
