"""Moves a search's summary on: judges trials, starts new ones, and names the winners."""

import itertools
import statistics
from collections.abc import Sequence

import numpy as np

from disbench.benchmark.errors import InputError
from disbench.storage.index import schema as t
from disbench.storage.index.study_view import VARIANT, StudyView
from disbench.storage.text import storable
from disbench.storage.workspace.searches import Objective, SearchSummary, Trial
from disbench.studies.plugins.tracebacks import explaining_plugin_errors
from disbench.studies.search import sampling
from disbench.studies.search.planning import Search

MAX_FAILED_IN_A_ROW = 5
_MAX_REFUSED_IN_A_ROW = 100
_MAX_RERUN = 8  # members of a front


class Evidence:
    """What the index knows of a search's runs."""

    def __init__(self, study: StudyView, objectives: Sequence[Objective]) -> None:
        db, run, score, early = study.db, t.runs.c, t.scores.c, t.intermediate_scores.c
        self.status: dict[str, str] = dict(db.execute(study.select(run.run_id, run.status)).all())
        self.failures: dict[str, str] = {row.run_id: row.cause for row in study.failures()}
        self.to_score = set(db.scalars(study.due_scores(run.run_id)))

        # For each objective: run id → (value, why there is none).
        self.final: list[dict[str, tuple[float | None, str | None]]] = []
        scores = study.with_metrics(run.run_id, score.value, score.reason).join(
            t.scores, (score.run_id == run.run_id) & (score.variant == VARIANT)
        )
        for each in objectives:
            query = scores.where(
                t.study_metrics.c.variant == each.variant,
                score.metric == each.score,
                score.representation == each.representation,
            )
            self.final.append({run_id: (value, why) for run_id, value, why in db.execute(query)})

        # Run id → step → the first objective.
        self.intermediate: dict[str, dict[int, float | None]] = {each: {} for each in self.status}
        first = objectives[0]
        query = study.select(
            run.run_id, early.step, early.metric, early.representation, early.value
        )
        query = query.join(t.intermediate_scores, early.run_id == run.run_id)
        for row in db.execute(query.where(early.variant == first.variant)):
            self.intermediate[row.run_id].setdefault(row.step, None)
            if (row.metric, row.representation) == (first.score, first.representation):
                self.intermediate[row.run_id][row.step] = row.value

    def has_reached(self, run_id: str, stop_at: int | None) -> bool:
        """A paused run's job must also have ended, so that its stack goes on in one piece."""
        status = self.status[run_id]
        if status == "planned" and stop_at is not None:
            return any(step >= stop_at for step in self.intermediate[run_id])
        if status == "done":
            return stop_at is not None or run_id not in self.to_score
        return status in ("diverged", "failed")

    def final_means(self, run_ids: Sequence[str]) -> list[float | None]:
        return [
            _mean([values.get(run_id, (None, None))[0] for run_id in run_ids])
            for values in self.final
        ]

    def mean_at(self, run_ids: Sequence[str], step: int) -> float | None:
        return _mean([self.intermediate[run_id].get(step) for run_id in run_ids])


def _mean(values: Sequence[float | None]) -> float | None:
    """None if a seed has no value, since leaving it out would flatter an unstable setting."""
    known = [value for value in values if value is not None]
    return statistics.fmean(known) if values and len(known) == len(values) else None


def judge_trials(search: Search, summary: SearchSummary, evidence: Evidence) -> None:
    running = [trial for trial in summary.trials if trial.state == "running"]
    # Those that end come first, so that the pruner knows of them.
    for trial in sorted(running, key=lambda trial: trial.stop_at is not None):
        while trial.state == "running" and all(
            evidence.has_reached(run_id, trial.stop_at) for run_id in trial.run_ids
        ):
            _judge(search, summary, trial, evidence)


def _judge(search: Search, summary: SearchSummary, trial: Trial, evidence: Evidence) -> None:
    by_status = {evidence.status[run_id]: run_id for run_id in reversed(trial.run_ids)}
    if "diverged" in by_status:  # a result, so it uses the budget
        trial.state, trial.reason = "pruned", f"run {by_status['diverged']} diverged"
    elif "failed" in by_status:
        _fail(trial, by_status["failed"], evidence)
    elif (step := trial.stop_at) is None:
        _finish(summary, trial, evidence)
    else:
        if (value := evidence.mean_at(trial.run_ids, step)) is not None:
            trial.intermediate[step] = value
            if "planned" in by_status and sampling.should_prune(summary, trial):
                trial.state = "pruned"
                trial.reason = f"worse than the median of the complete trials at step {step:,}"
                return
        trial.stop_at = next((stop for stop in search.stops if stop > step), None)


def _finish(summary: SearchSummary, trial: Trial, evidence: Evidence) -> None:
    for objective, scores in zip(summary.objectives, evidence.final, strict=True):
        for run_id in trial.run_ids:
            if run_id not in scores:
                return _fail(trial, run_id, evidence)
            value, why = scores[run_id]
            if value is None:
                trial.state = "pruned"
                trial.reason = f"{objective.score} is undefined for run {run_id}: {why}"
                return None
    trial.state = "complete"
    trial.values = [mean for mean in evidence.final_means(trial.run_ids) if mean is not None]
    return None


def _fail(trial: Trial, run_id: str, evidence: Evidence) -> None:
    cause = evidence.failures.get(run_id, "its metric did not give the objective")
    trial.state, trial.reason = "failed", f"run {run_id} failed: {cause}"


def start_trials(search: Search, summary: SearchSummary, since: int) -> None:
    """Failures before trial number `since` are forgiven, since their cause may have been mended."""
    ended = [t for t in summary.trials[since:] if t.run_ids and t.state != "running"]
    failed = list(itertools.takewhile(lambda trial: trial.state == "failed", reversed(ended)))
    if len(failed) >= MAX_FAILED_IN_A_ROW and not summary.gave_up:
        summary.gave_up = f"{len(failed)} trials in a row failed; {failed[0].reason}"
    refused = 0
    while not summary.gave_up and summary.count("running") < min(
        search.file.parallel, summary.budget - summary.spent
    ):
        point = sampling.next_point(summary, search.file.seed)
        trial = Trial(number=len(summary.trials), state="running", settings=point, run_ids=[])
        summary.trials.append(trial)
        try:
            with explaining_plugin_errors():
                setting = search.space.setting(point)
                setting.check_data(search.data_folder)
            trial.run_ids = search.run_ids(setting, search.seeds)
        except InputError as error:
            trial.state, trial.reason = "failed", storable(str(error))
            refused += 1
            if refused == _MAX_REFUSED_IN_A_ROW:
                summary.gave_up = f"{refused} points in a row were refused; {trial.reason}"
        else:
            trial.stop_at, refused = next(iter(search.stops), None), 0


def name_winners(search: Search, summary: SearchSummary) -> None:
    """Winners are named once the budget is spent, and cleared if the budget is raised."""
    is_spent = summary.spent >= summary.budget and not summary.is_open
    winners = sampling.best_trials(summary) if is_spent else []
    if winners != summary.winners:
        summary.importances = sampling.importances(summary, search.file.seed) if winners else {}
    summary.winners = winners
    places = np.linspace(0, len(winners) - 1, min(len(winners), _MAX_RERUN)).round().astype(int)
    rerun = {winners[place] for place in places}
    for trial in summary.trials:
        trial.fresh_run_ids = (
            search.run_ids(search.space.setting(trial.settings), search.fresh_seeds)
            if trial.number in rerun
            else []
        )
