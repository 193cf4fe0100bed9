"""Sweeps with planted effects, and trials in which a claim of Locatello et al. is just false."""

import functools
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.stats import spearmanr

from disbench.reports.papers.locatello2019 import effects, transfer
from disbench.reports.statistics.intervals import over_seeds
from disbench.reports.statistics.verdicts import above, below, within
from support.reports import make_results

METHODS = ("beta_vae", "factor_vae", "beta_tc_vae")
DATASETS = ("dsprites", "shapes3d")
SETTINGS = 12  # in the trials: four methods at three strengths
MANY_SEEDS = 4_000


def planted(scores, seeds=6, datasets=DATASETS, methods=METHODS, strengths=3, **further):
    """Results from `scores(runs, noise)`, which maps names to a value per run.

    Unless it says otherwise, no model has collapsed.
    `runs` also has `level` (the strength's rank) and `number` (the method's). A name may be a pair
    of name and representation. Each call of `noise()` gives new standard normal values.
    """
    results = make_results(datasets, methods, strengths, seeds, scores=(), **further)
    runs = results.runs.assign(
        level=results.runs.groupby("method")["strength"].rank(method="dense") - 1,
        number=results.runs["method"].map(methods.index),
    )
    random = np.random.default_rng(1)
    frames = []
    for key, values in {
        "active_latents": 5,
        **scores(runs, lambda: random.normal(size=len(runs))),
    }.items():
        name, representation = key if isinstance(key, tuple) else (key, "mean")
        columns = {"representation": representation, "metric": name, "value": values}
        frames.append(runs[["run_id"]].assign(**columns, reason=None))
    return replace(results, scores=pd.concat(frames, ignore_index=True))


def _layout(seeds):
    return np.repeat(np.arange(SETTINGS), seeds), np.tile(np.arange(seeds), SETTINGS)


def _noise(random, seeds, shared):
    """[setting, seed] of variance 1, of which a seed's runs have the share `shared` in common."""
    own = random.normal(size=(SETTINGS, seeds))
    return np.sqrt(1 - shared) * own + np.sqrt(shared) * random.normal(size=seeds)


def _unit(values):
    return (values - values.mean()) / values.std()


def flat_tc(random, seeds, shared):
    setting, seed = _layout(seeds)
    tc = np.exp(_noise(random, seeds, shared).ravel()) * (1 + setting // 3)
    return above(over_seeds(effects.relative_trends(tc, setting % 3, setting // 3, seed)))


def unrelated_metrics(random, seeds, shared):
    _, seed = _layout(seeds)
    scores = np.column_stack([_noise(random, seeds, shared).ravel() for _ in range(2)])
    return above(effects.weakest_pair(effects.correlations(scores, seed, seed))[1])


def method_explains_half(random, seeds, shared):
    setting, seed = _layout(seeds)
    scores = 0.5**0.5 * _unit(setting // 3) + 0.5 * _unit(setting % 3)
    scores += 0.5 * _noise(random, seeds, shared).ravel()
    return below(effects.mean_r2([effects.Grouped(scores, setting // 3, seed)]), 0.5)


def seed_explains_a_quarter(random, seeds, shared):
    setting, seed = _layout(seeds)
    scores = 0.75**0.5 * _unit(setting) + 0.5 * _noise(random, seeds, shared).ravel()
    return below(effects.mean_r2([effects.Grouped(scores, setting, seed)]), 0.75)


def _correlated(random, seeds, shared):
    signal = 0.4 * _unit(np.arange(SETTINGS))[:, None] + 0.55 * _noise(random, seeds, shared)
    return np.column_stack([(signal + _noise(random, seeds, shared)).ravel() for _ in range(2)])


@functools.cache
def _true_correlation(shared):
    return spearmanr(_correlated(np.random.default_rng(0), 5 * MANY_SEEDS, shared)).statistic


def _correlation_at_margin(random, seeds, shared, either_sign):
    _, seed = _layout(seeds)
    rho = effects.correlations(_correlated(random, seeds, shared), seed, seed)
    _, estimate = effects.strongest_row(rho[:, :1, 1:], either_sign=either_sign)
    # Wherever the lower end lies: this is the error that a narrower interval could make.
    return below(estimate, _true_correlation(shared))


unsupervised_score_at_margin = functools.partial(_correlation_at_margin, either_sign=True)
efficiency_at_margin = functools.partial(_correlation_at_margin, either_sign=False)


def _grid(random, seeds, shared, effect):
    """Two datasets and two metrics, of which the second has a ceiling."""
    grid = np.array([[_noise(random, seeds, shared) for _ in range(2)] for _ in range(2)])
    grid += effect * _unit(np.arange(SETTINGS))[:, None]
    grid[:, 1] = np.minimum(grid[:, 1], 0.5)
    return grid


def equal_settings(random, seeds, shared):
    return above(transfer.transfers(_grid(random, seeds, shared, 0))["seed"].gain)


@functools.cache
def _true_gain(shared):
    random = np.random.default_rng(0)
    grids = (_grid(random, 200, shared, 1) for _ in range(10))
    return np.mean([transfer.transfers(grid)["dataset"].gain.value for grid in grids])


def transfer_at_margin(random, seeds, shared):
    gain = transfer.transfers(_grid(random, seeds, shared, 1))["dataset"].gain
    return within(gain, _true_gain(shared))


NULLS = {
    "flat_tc": flat_tc,
    "unrelated_metrics": unrelated_metrics,
    "method_explains_half": method_explains_half,
    "seed_explains_a_quarter": seed_explains_a_quarter,
    "unsupervised_score_at_margin": unsupervised_score_at_margin,
    "efficiency_at_margin": efficiency_at_margin,
    "equal_settings": equal_settings,
    "transfer_at_margin": transfer_at_margin,
}


def false_support(name, seeds, shared, trials):
    random = np.random.default_rng(seeds)
    return np.mean([NULLS[name](random, seeds, shared) == "supported" for _ in range(trials)])
