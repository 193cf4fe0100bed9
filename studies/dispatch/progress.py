"""How much of a study is done, and how long the rest will take."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import sqlalchemy as sa

from disbench.storage.index import schema as t
from disbench.storage.index.ingest import chunks
from disbench.storage.index.study_view import WAITING, Row, StudyView, final_metrics
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.job_folder import JobFolder
from disbench.storage.workspace.progress_mark import ProgressMark
from disbench.storage.workspace.records import Heartbeat, Pace, now
from disbench.storage.workspace.results import checkpointed_ids, list_checkpoints
from disbench.studies.dispatch.forecast import Kind, Measurement, Task, seconds_left
from disbench.studies.dispatch.predecessors import expected_starts
from disbench.studies.dispatch.target import LOCAL, OpenJob
from disbench.studies.job.pace import TRAINING_SHARE, split_share

_UNTRAINED = (*WAITING, "cancelled")
_RECENT_ATTEMPTS = 500
_SILENCE_SECONDS = 120  # after which a cluster's job is taken to be back in the queue


@dataclass(frozen=True)
class Progress:
    share: float  # of the work, from 0 to 1; failed and diverged runs count as finished
    seconds_left: float | None  # None while nothing is running, or nothing is known of its speed


@dataclass(frozen=True)
class WorkLeft:
    """A study's unfinished work, as the database and the checkpoints have it."""

    sent: Sequence[tuple[OpenJob, int, Task]]  # with the length of the job's runs
    unsent: Sequence[Task]
    measured: Mapping[str, Measurement]  # by attempt id
    updates: int  # of the whole study; 0 if this revision only adds scores
    runs: int
    mark: ProgressMark

    def progress(self, workspace: Workspace) -> Progress:
        """Reads only heartbeats, so it can be called often."""
        tasks, measured, has_gpus, encodes = [], dict(self.measured), False, False
        for job, steps, task in self.sent:
            beats = JobFolder(workspace, job.job_id).heartbeats()
            tasks.append(_as_it_stands(job, steps, task, beats[-1] if beats else None))
            # An encoder has no steps, and nothing tells how long it takes.
            encodes |= job.trains and not steps and tasks[-1].is_running
            for beat in beats:
                has_gpus |= beat.start.gpus > 0
                if beat.pace:
                    measurement = Measurement(task.kind, steps, beat.pace)
                    measured.setdefault(beat.start.attempt_id, measurement)
        tasks += self.unsent
        share_cores = not has_gpus and all(job.scheduler == LOCAL for job, _, _ in self.sent)
        seconds = None if encodes else seconds_left(tasks, list(measured.values()), share_cores)
        return Progress(self.mark.raise_to(self._share(tasks)), seconds)

    def _share(self, tasks: Sequence[Task]) -> float:
        left = sum(task.runs if task.scored_later else task.unscored for task in tasks) / self.runs
        if self.updates:
            untrained = sum(task.updates for task in tasks) / self.updates
            left = TRAINING_SHARE * untrained + (1 - TRAINING_SHARE) * left
        return min(999, max(0, math.floor(1000 * (1 - left) + 1e-6))) / 1000


def _as_it_stands(job: OpenJob, steps: int, task: Task, beat: Heartbeat | None) -> Task:
    is_local = job.scheduler == LOCAL
    if beat is None:
        waited = (now() - job.submitted_at).total_seconds()
        return replace(task, is_running=is_local, starting_for=waited * is_local)
    trained, scored = split_share(beat.done / beat.start.stack_size, job.trains)
    is_running = is_local or (now() - beat.last_seen).total_seconds() < _SILENCE_SECONDS
    starting_for = (now() - beat.start.created_at).total_seconds() if is_running else 0.0
    has_started = beat.work > 0 or not job.trains
    return replace(
        task,
        updates=min(task.updates, task.runs * steps * (1 - trained)),
        unscored=task.runs * max(0, 1 - scored),
        is_running=is_running,
        starting_for=None if is_running and has_started else starting_for,
    )


def work_left(
    workspace: Workspace, study: StudyView, jobs: Sequence[OpenJob], is_finished: bool
) -> WorkLeft | None:
    """None if there is none."""
    mark = ProgressMark(workspace, study.name, study.revision)
    if is_finished:
        mark.drop()
        return None
    run, key = t.runs.c, t.study_runs.c.stack_key
    columns = key, run.job_id, run.status, run.steps
    summary = sa.func.count().label("runs"), sa.func.min(run.run_id).label("example")
    query = study.select(*columns, *summary)
    query = query.where(~t.study_runs.c.pruned).group_by(*columns)
    groups = study.db.execute(query.order_by(sa.func.min(t.study_runs.c.position))).all()
    if not groups:
        return None
    kinds, steps = _kinds(study, groups), {group.stack_key: group.steps for group in groups}
    measured, stack_size = _measured(study, kinds, steps)
    needed = len(final_metrics(study.definition))
    scored_later = any(job.trains and len(job.variants) < needed for job in jobs)
    scored_later |= any(metric.needs_peers for metric in final_metrics(study.definition))

    def training(key: str, runs: int, updates: float) -> Task:
        return Task(kinds[key], runs, updates, runs, scored_later=scored_later)

    by_job, by_stack, open_ids = defaultdict(list), defaultdict(list), {job.job_id for job in jobs}
    for group, updates in _with_updates_left(workspace, study, groups):
        if group.job_id in open_ids:
            by_job[group.job_id].append((group, updates))
        elif group.status in _UNTRAINED:
            by_stack[group.stack_key].append((group, updates))

    sent, unsent = [], []
    for job in (job for job in jobs if job.job_id in by_job):
        stack, runs, updates = _total(by_job[job.job_id])
        task = training(stack, runs, updates) if job.trains else Task(None, runs, 0, runs)
        sent.append((job, steps[stack], task))
        stack_size = max(stack_size, runs * job.trains)
    for stack, runs, updates in map(_total, by_stack.values()):
        unsent += [training(stack, n, updates * n / runs) for n in _parts(runs, stack_size or runs)]
    unscored = _unscored(study)
    waiting = sum(runs for job_id, runs in unscored.items() if job_id not in open_ids)
    job_size = max([stack_size, 1, *(task.runs for _, _, task in sent)])
    unsent += [Task(None, n, 0, n) for n in _parts(waiting, job_size)]

    settled = sum(group.runs for group in groups if group.status not in _UNTRAINED)
    mark = replace(mark, finished=settled - unscored.total())
    mark.drop_if_work_came_back()
    if not (jobs or checkpointed_ids(workspace)):  # no job will catch up with what was shown
        mark.drop()
    updates = _all_updates(study) if study.untrained else 0
    return WorkLeft(sent, unsent, measured, updates, sum(group.runs for group in groups), mark)


def _all_updates(study: StudyView) -> int:
    """The steps that several of the study's runs share count once."""
    run = t.runs.c
    lengths = study.select(sa.func.max(run.steps).label("steps")).where(~t.study_runs.c.pruned)
    longest = lengths.group_by(sa.func.coalesce(run.lineage, run.run_id)).subquery()
    return int(study.db.scalar(sa.select(sa.func.sum(longest.c.steps))) or 0)


def _total(groups: Sequence[tuple[Row, float]]) -> tuple[str, int, float]:
    """The stack key, the runs and the updates left."""
    runs = sum(group.runs for group, _ in groups)
    return groups[0][0].stack_key, runs, sum(updates for _, updates in groups)


def _parts(runs: int, most: int) -> list[int]:
    count = math.ceil(runs / most)
    return [(runs + index) // count for index in range(count)]


def _with_updates_left(
    workspace: Workspace, study: StudyView, groups: Sequence[Row]
) -> Iterator[tuple[Row, float]]:
    """A group's runs were last in the same job, so one of them stands for all."""
    saved = set(checkpointed_ids(workspace))
    starts = expected_starts(workspace, study, {group.example for group in groups})
    for group in groups:
        run_id = group.example
        if group.status not in _UNTRAINED:
            yield group, 0
            continue
        checkpoints = list_checkpoints(workspace, run_id) if run_id in saved else []
        step = max([starts.get(run_id, 0), *(each.step for each in checkpoints)])
        yield group, group.runs * max(0, group.steps - step)


def _kinds(study: StudyView, groups: Sequence[Row]) -> dict[str, Kind]:
    """By stack key."""
    examples = {group.stack_key: group.example for group in groups}
    keys, kinds = {run_id: key for key, run_id in examples.items()}, {}
    for some in chunks(list(keys)):
        query = sa.select(t.runs.c.run_id, t.runs.c.settings).where(t.runs.c.run_id.in_(some))
        for run_id, settings in study.db.execute(query):
            method = settings.get("method") or settings["encoder"]
            training = settings.get("training", {})
            method = method | {study.definition.strength_names.get(method["name"], ""): None}
            sizes = [training.get(name) for name in ("batch_size", "precision")]
            parts = method, [settings.get("model"), settings["dataset"], *sizes]
            kinds[keys[run_id]] = Kind(*(json.dumps(part, sort_keys=True) for part in parts))
    return kinds


def _measured(
    study: StudyView, kinds: Mapping[str, Kind], steps: Mapping[str, int]
) -> tuple[dict[str, Measurement], int]:
    """The latest attempts that have ended, and the largest stack among them."""
    attempt, held = t.attempts.c, t.job_runs.c
    stack = study.select(t.study_runs.c.stack_key).join(t.job_runs, held.run_id == t.runs.c.run_id)
    stack = stack.where(held.job_id == attempt.job_id).limit(1).correlate(t.attempts)
    query = (
        sa.select(attempt.attempt_id, attempt.pace, attempt.stack_size, t.jobs.c.trains)
        .add_columns(stack.scalar_subquery())
        .join(t.jobs, t.jobs.c.job_id == attempt.job_id)
        .where(attempt.pace.is_not(None), t.jobs.c.study == study.name)
        .order_by(attempt.started_at.desc())
    )
    measured, largest = {}, 0
    for attempt_id, pace, size, trains, key in study.db.execute(query.limit(_RECENT_ATTEMPTS)):
        if key in kinds:
            kind = kinds[key] if trains else None
            measured[attempt_id] = Measurement(kind, steps[key], Pace.model_validate(pace))
            largest = max(largest, size * trains)
    return measured, largest


def _unscored(study: StudyView) -> Counter[str | None]:
    """How many done runs wait for a score or an evaluation, by their latest job."""
    columns = t.runs.c.run_id, t.runs.c.job_id
    due = study.due_scores(*columns).union(study.due_evaluations(*columns))
    return Counter(job_id for _, job_id in study.db.execute(due))
