"""What Optuna makes of a search's trials: the next point, whom to prune, the best, importances.

Each answer is a function of the stored summary, so a driver has nothing to lose when it is killed.
"""

import math
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.samplers import BaseSampler, RandomSampler, TPESampler
from optuna.trial import FrozenTrial, TrialState

from disbench.storage.workspace.searches import Range, SearchSummary, Trial

STATES = {
    "running": TrialState.RUNNING,
    "complete": TrialState.COMPLETE,
    "pruned": TrialState.PRUNED,
    "failed": TrialState.FAIL,
}
_GUIDED_DRAWS, _RANDOM_DRAWS = 3, 50  # in search of a point that has not been tried
_TRIALS_BEFORE_PRUNING = 3
_TRIALS_FOR_IMPORTANCES = 5

optuna.logging.set_verbosity(optuna.logging.WARNING)  # else it announces every study made here


def distributions(space: Mapping[str, Range]) -> dict[str, BaseDistribution]:
    return {key: _distribution(space[key]) for key in sorted(space)}


def _distribution(each: Range) -> BaseDistribution:
    if each.low is None or each.high is None:
        return CategoricalDistribution(each.choices)
    if each.kind == "integer":
        return IntDistribution(int(each.low), int(each.high), log=each.log)
    return FloatDistribution(each.low, each.high, log=each.log)


def as_optuna(summary: SearchSummary, trial: Trial) -> FrozenTrial:
    return optuna.trial.create_trial(
        state=STATES[trial.state],
        values=trial.values,
        params=trial.settings,
        distributions=distributions(summary.space),
        intermediate_values=trial.intermediate,
        user_attrs={"run_ids": trial.run_ids, "reason": trial.reason},
    )


def _study(summary: SearchSummary) -> optuna.Study:
    """In memory. A failed trial counts as the worst, or TPE would keep trying its region."""
    study = optuna.create_study(directions=[each.direction for each in summary.objectives])
    worst = {"state": "pruned", "intermediate": {}}
    for trial in summary.trials:
        counted = trial.model_copy(update=worst) if trial.state == "failed" else trial
        study.add_trial(as_optuna(summary, counted))
    return study


def random_points(space: Mapping[str, Range], seed: int, count: int) -> Iterator[dict[str, Any]]:
    study = optuna.create_study(sampler=RandomSampler(seed))
    return (study.ask(distributions(space)).params for _ in range(count))


def next_point(summary: SearchSummary, seed: int) -> dict[str, Any]:
    """Seeded by the trial's number too. It repeats a point only if it finds no other."""
    tried = [trial.settings for trial in summary.trials]
    sequence = np.random.SeedSequence([seed, len(tried)])
    *seeds, last = map(int, sequence.generate_state(_GUIDED_DRAWS + 1))
    for each in seeds:
        study = _study(summary)
        study.sampler = _sampler(summary, each)
        if (point := study.ask(distributions(summary.space)).params) not in tried:
            return point
    others = random_points(summary.space, last, _RANDOM_DRAWS)
    return next((other for other in others if other not in tried), point)


def _sampler(summary: SearchSummary, seed: int) -> BaseSampler:
    if summary.sampler == "random":
        return RandomSampler(seed)
    # Optuna's own ten random trials would leave nothing of a small budget.
    at_random = min(10, max(4, summary.budget // 3)) + summary.count("failed")
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        return TPESampler(
            seed=seed, n_startup_trials=at_random, multivariate=True, constant_liar=True
        )


def should_prune(summary: SearchSummary, trial: Trial) -> bool:
    """Whether its best value so far is worse than the complete trials' median at its last step."""
    pruner = optuna.pruners.MedianPruner(n_min_trials=_TRIALS_BEFORE_PRUNING, n_startup_trials=0)
    return pruner.prune(_study(summary), as_optuna(summary, trial))


def best_trials(summary: SearchSummary) -> list[int]:
    """The Pareto front along the first objective. Of trials with equal values, the earliest."""
    front = {tuple(each.values): each.number for each in reversed(_study(summary).best_trials)}
    higher_first = summary.objectives[0].direction == "maximize"
    return [front[values] for values in sorted(front, reverse=higher_first)]


def importances(summary: SearchSummary, seed: int) -> dict[str, dict[str, float]]:
    """fANOVA on the complete trials, if there are enough, and their values differ."""
    values = [trial.values for trial in summary.trials if trial.values]
    if len(values) < _TRIALS_FOR_IMPORTANCES or len(summary.space) < 2:
        return {}
    study, found = _study(_on_log_scales(summary)), {}
    for place, objective in enumerate(summary.objectives):
        if len({each[place] for each in values}) > 1:
            shares = optuna.importance.get_param_importances(
                study,
                evaluator=optuna.importance.FanovaImportanceEvaluator(seed=seed),
                target=lambda trial, place=place: trial.values[place],  # type: ignore[misc]
            )
            found[objective.score] = {key: float(share) for key, share in shares.items()}
    return found


def _on_log_scales(summary: SearchSummary) -> SearchSummary:
    """Optuna's fANOVA spreads every range linearly, so it would overlook a log range's low end."""
    summary = summary.model_copy(deep=True)
    for key, each in summary.space.items():
        if each.log and each.low and each.high:
            summary.space[key] = Range(
                kind="float", low=math.log(each.low), high=math.log(each.high)
            )
            for trial in summary.trials:
                trial.settings[key] = math.log(trial.settings[key])
    return summary
