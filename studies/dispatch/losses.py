"""Each setting's latest loss terms, and the runs that have diverged or collapsed."""

import functools
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

import sqlalchemy as sa

from disbench.storage.errors import DamagedFile
from disbench.storage.index import schema as t
from disbench.storage.index.collector import reading_as_collected
from disbench.storage.index.ingest import chunks
from disbench.storage.index.study_view import Row, StudyView
from disbench.storage.workspace.files import read_parquet
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.results import CURVES
from disbench.storage.workspace.steps import live_curves_path, live_ids, read_live_curves

COLLAPSED_NATS = 0.1  # the KL bounds what all latents together can tell of an image
SMALL_STUDY = 500  # runs. A larger study's finished runs would take too long to read.
_FIRST_STEPS = 500  # a new network's KL is low, too
_RISING = 1.25
Curves = Mapping[str, Sequence[float]]  # `step`, and each loss term


@dataclass(frozen=True)
class SettingLosses:
    setting: str
    runs: int  # the seeds that the terms are a mean of
    step: int  # of the one that is furthest behind
    steps: int
    terms: dict[str, float]


@dataclass(frozen=True)
class Alert:
    run_id: str
    setting: str
    seed: int | None
    problem: Literal["diverged", "collapsed"]
    step: int | None  # where it diverged, or where it was last seen collapsed


@dataclass(frozen=True)
class _Latest:
    step: int
    terms: dict[str, float]
    diverged_step: int | None
    has_collapsed: bool


def has_collapsed(curves: Curves, warmup_steps: int = 0) -> bool:
    """Whether the KL has been near 0 for the last quarter of the steps, and is not on its way up.

    A method that holds the KL down on purpose reports its target as `capacity`.
    """
    steps = curves["step"]
    if "kl" not in curves or not steps or steps[-1] < _FIRST_STEPS + warmup_steps:
        return False
    if "capacity" in curves and curves["capacity"][-1] < 10 * COLLAPSED_NATS:
        return False
    points = list(zip(steps, curves["kl"], strict=True))
    recent = [kl for step, kl in points if step > 0.75 * steps[-1]]
    before = [kl for step, kl in points if 0.5 * steps[-1] < step <= 0.75 * steps[-1]] or recent
    is_rising = fmean(recent) > max(_RISING * fmean(before), COLLAPSED_NATS / 10)
    return max(recent) < COLLAPSED_NATS and not is_rising


def read_losses(workspace: Workspace, name: str) -> tuple[list[SettingLosses], list[Alert]]:
    """The settings that are still training come first."""
    with reading_as_collected(workspace) as db:
        study = StudyView.of(db, name)
        runs = [] if study.definition.imported else _runs(workspace, study)
        label = _labeller(study) if runs else str
    alerts, settings = [], defaultdict(list)
    for run in runs:  # the lease is free again, since this may take seconds
        latest = None if run.status == "diverged" else _latest(workspace, run)
        diverged_step = latest.diverged_step if latest else run.diverged_step
        if run.status == "diverged" or diverged_step is not None:
            alerts.append(Alert(run.run_id, label(run), run.seed, "diverged", diverged_step))
        elif latest and latest.terms:
            settings[run.peer_group].append((run, latest))
            if latest.has_collapsed:
                alerts.append(Alert(run.run_id, label(run), run.seed, "collapsed", latest.step))
    losses = []
    for seeds in sorted(settings.values(), key=lambda seeds: min(map(_rank, seeds))):
        first = min(map(_rank, seeds))
        shown, run = [each[1] for each in seeds if _rank(each) == first], seeds[0][0]
        terms = {
            term: fmean(each.terms[term] for each in shown if term in each.terms)
            for term in shown[0].terms
        }
        step = min(each.step for each in shown)
        losses.append(SettingLosses(label(run), len(shown), step, run.steps, terms))
    return losses, alerts


def _rank(seed: tuple[Row, _Latest]) -> int:
    """A mean never mixes seeds that are training with seeds that wait or are done."""
    return {"running": 0, "done": 2}.get(seed[0].status, 1)


def _runs(workspace: Workspace, study: StudyView) -> list[Row]:
    run, member = t.runs.c, t.study_runs.c
    query = study.select(
        *run["run_id", "status", "attempt_id", "diverged_step", "steps"],
        *run["method", "strength", "seed", "latent_dim", "prior"],
        *member["position", "dataset", "peer_group", "axes"],
        run.settings["training", "warmup_steps"].as_integer().label("warmup_steps"),
    )
    counts = study.counts()
    ended = ["diverged", "done"] if sum(counts.values()) <= SMALL_STUDY else ["diverged"]
    unfinished = run.attempt_id.is_(None) & ~member.pruned
    live = [run.run_id.in_(some) & unfinished for some in chunks(live_ids(workspace))]
    chosen = [*live, run.status.in_(ended)] if any(map(counts.get, ended)) else [*live]
    rows = [row for each in chosen for row in study.db.execute(query.where(each))]
    return sorted(rows, key=lambda row: row.position)


def _labeller(study: StudyView) -> Callable[[Row], str]:
    """A label names all that differs between the study's settings."""
    columns = t.study_runs.c.dataset, t.runs.c.latent_dim, t.runs.c.prior
    counts = study.db.execute(study.select(*(sa.func.count(c.distinct()) for c in columns))).one()
    varied = [column.name for column, count in zip(columns, counts, strict=True) if count > 1]
    strengths = study.definition.strength_names

    def label(run: Row) -> str:
        values = {strengths.get(run.method, "strength"): run.strength}
        values |= {name: getattr(run, name) for name in varied} | run.axes
        texts = {k: f"{v:g}" if isinstance(v, float) else v for k, v in values.items()}
        return " ".join([run.method, *(f"{k}={v}" for k, v in texts.items() if v is not None)])

    return label


def _latest(workspace: Workspace, run: Row) -> _Latest | None:
    with suppress(OSError, DamagedFile):
        version = run.attempt_id or live_curves_path(workspace, run.run_id).stat().st_mtime_ns
        return _read(workspace, run.run_id, run.status == "done", run.warmup_steps or 0, version)
    return None


@functools.lru_cache(maxsize=20_000)
def _read(
    workspace: Workspace, run_id: str, is_done: bool, warmup_steps: int, version: object
) -> _Latest | None:
    """`version` changes with the file, so that `status --watch` reads only what is new."""
    if is_done:
        table, diverged_step = read_parquet(workspace.run(run_id) / CURVES)[0], None
    elif live := read_live_curves(workspace, run_id):
        table, diverged_step = live.table, live.diverged_step
    else:
        return None
    curves = table.slice(len(table) // 3).to_pydict()  # early points are dense, and not needed
    terms = {term: values[-1] for term, values in curves.items() if values}
    step = int(terms.pop("step", 0))
    return _Latest(step, terms, diverged_step, bool(terms) and has_collapsed(curves, warmup_steps))
