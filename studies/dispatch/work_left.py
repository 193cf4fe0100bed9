"""What a job that has ended has left of the work that it was given."""

import sqlalchemy as sa

from disbench.storage.index import schema as t
from disbench.storage.index.collector import Index
from disbench.storage.index.lacks import stored_evaluations, without
from disbench.storage.index.study_view import evaluation_name
from disbench.storage.workspace.definition import Due
from disbench.storage.workspace.job_folder import Evaluations, JobSpec, Pause
from disbench.storage.workspace.steps import needing_model, snapshot_steps
from disbench.studies.dispatch.target import OpenJob

_Work = tuple[str, str | None]  # a run, with None for its training, or else the name of a score


def work_left(
    index: Index, job: OpenJob, spec: JobSpec | None, run_ids: list[str]
) -> tuple[list[_Work], list[_Work]]:
    """What the job left undone, and the evaluations that no later job can make up for."""
    db, workspace = index.db, index.workspace
    runs = db.execute(
        sa.select(t.runs.c.run_id, t.runs.c.status).where(t.runs.c.run_id.in_(run_ids))
    )
    scores = sa.select(t.scores.c.run_id, t.scores.c.variant).where(t.scores.c.run_id.in_(run_ids))
    scored, stored = set(map(tuple, db.execute(scores))), stored_evaluations(db, run_ids)
    told = spec.evaluations if spec else Evaluations()
    left: list[_Work] = []
    lost: list[_Work] = []
    for run_id, status in runs.all():
        due = without(told.due.get(run_id, {}), stored[run_id])
        needs_model = needing_model(workspace, run_id, due, told.metrics)
        undone = needs_model if told.leaves_tables else due
        if status == "done":
            variants = job.variants + job.peer_variants.get(run_id, [])
            left += [(run_id, each) for each in variants if (run_id, each) not in scored]
            kept = snapshot_steps(workspace, run_id) if needs_model else []
            gone = {at: each for at, each in needs_model.items() if job.trains and at not in kept}
            lost += _named(run_id, gone)
            left += _named(run_id, undone)
        elif status == "diverged":
            continue
        elif job.trains:
            pause = spec.pause if spec else None
            only_tables_wait = pause and pause.step in due and not undone
            if not (only_tables_wait or (pause and _is_judged(stored[run_id], pause))):
                left.append((run_id, None))
        elif undone:  # a paused run cannot go on without its scores
            left.append((run_id, None))
    return left, lost


def _named(run_id: str, due: Due) -> list[_Work]:
    return [(run_id, evaluation_name(each, step)) for step in due for each in due[step]]


def _is_judged(stored: set[str], pause: Pause) -> bool:
    """Whether a run has the search's objective, at the pause or later."""
    pairs = (name.split("@") for name in stored)
    return any(variant == pause.metric.variant and int(at) >= pause.step for variant, at in pairs)
