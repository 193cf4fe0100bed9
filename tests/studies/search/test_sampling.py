"""The sampler and the pruner, on planted objectives."""

import math
import statistics

import pytest

from disbench.storage.workspace.searches import Objective, Range, SearchSummary, Trial
from disbench.studies.search import sampling

SPACE = {
    "method.beta": Range(kind="float", low=0.01, high=100, log=True),
    "model.latent_dim": Range(kind="integer", low=2, high=32),
    "model.width": Range(kind="categorical", choices=[64, 128, 256]),
}


def planted(point):
    """At most 0, at beta 4, 12 latents and a width of 128. Beta matters most."""
    beta, latents, width = (point[key] for key in SPACE)
    return -(math.log10(beta / 4) ** 2) - ((latents - 12) / 15) ** 2 - 0.2 * (width != 128)


def empty(directions=("maximize",), sampler="tpe", budget=30, space=SPACE):
    objectives = [
        Objective(score=f"s{place}", representation="mean", direction=each, uses_labels=False)
        for place, each in enumerate(directions)
    ]
    return SearchSummary(
        objectives=objectives, space=space, budget=budget, sampler=sampler, trials=[]
    )


def add(summary, state="running", **fields):
    fields.setdefault("settings", None)
    fields["settings"] = fields["settings"] or sampling.next_point(summary, 0)
    summary.trials.append(Trial(number=len(summary.trials), state=state, run_ids=[], **fields))
    return summary.trials[-1]


def searched(sampler, seed, budget=30, parallel=4):
    summary = empty(sampler=sampler, budget=budget)
    while left := budget - summary.spent:
        wave = range(min(parallel, left))
        for trial in [add(summary, settings=sampling.next_point(summary, seed)) for _ in wave]:
            trial.state, trial.values = "complete", [planted(trial.settings)]
    return summary


def regret(summary):
    return -summary.trials[sampling.best_trials(summary)[0]].values[0]


@pytest.mark.slow
def test_the_search_beats_random_sampling_at_the_same_budget():
    from scipy.stats import mannwhitneyu

    guided, blind = ([regret(searched(s, seed)) for seed in range(20)] for s in ("tpe", "random"))
    assert statistics.fmean(guided) < statistics.fmean(blind)
    assert mannwhitneyu(guided, blind, alternative="less").pvalue < 0.05


def test_points_depend_on_the_seed_and_the_trials_alone_and_are_not_repeated():
    first, again, other = (searched("tpe", seed, budget=8) for seed in (0, 0, 1))
    assert first == again != other
    assert len({trial.settings["method.beta"] for trial in first.trials}) == 8
    few = empty(space={"model.width": Range(kind="categorical", choices=list(range(7)))}, budget=8)
    widths = [add(few, "complete", values=[n]).settings["model.width"] for n in range(8)]
    assert sorted(widths[:7]) == list(range(7))


@pytest.mark.slow
def test_importances_find_the_planted_key():
    shares = sampling.importances(searched("random", 0), seed=0)["s0"]
    assert max(shares, key=shares.get) == "method.beta"
    assert sum(shares.values()) == pytest.approx(1)
    assert sampling.importances(searched("random", 0, budget=4), seed=0) == {}


@pytest.mark.parametrize(("direction", "pruned"), [("maximize", 1.9), ("minimize", 2.1)])
def test_a_trial_is_pruned_on_the_wrong_side_of_the_median_of_three(direction, pruned):
    summary = empty([direction])
    poor, good = (add(summary, intermediate={5: value}) for value in (pruned, 4 - pruned))
    for value in (1, 2, 9):
        assert not sampling.should_prune(summary, poor)
        add(summary, "complete", values=[0], intermediate={5: value})
    assert sampling.should_prune(summary, poor) and not sampling.should_prune(summary, good)


def test_the_front():
    summary = empty(["maximize", "minimize"])
    for values in ([1, 1], [3, 3], [2, 4], [2, 2], [3, 3]):
        add(summary, "complete", values=values)
    add(summary, "pruned")
    assert sampling.best_trials(summary) == [1, 3, 0]
    assert sampling.next_point(summary, 0).keys() == SPACE.keys()
