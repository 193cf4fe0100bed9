"""Yang et al. 2020, section 5.1: what correlated posterior noise does to VAEs."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from disbench.reports.papers.paper import ClaimTest
from disbench.reports.papers.yang2020.correlated_noise import AXIS, with_rho
from disbench.reports.statistics.contrasts import (
    by_seed_and_setting,
    complete,
    lacking_text,
    pooled_text,
)
from disbench.reports.statistics.intervals import LEVEL, Estimate, over_seeds
from disbench.reports.statistics.verdicts import Finding, below, within
from disbench.reports.study import Study
from disbench.storage.workspace.definition import Claim


def _lowers_mig(study: Study, claim: Claim) -> Iterator[Finding]:
    methods = ("beta_vae", "factor_vae", "beta_tc_vae")
    for dataset, scope, before, after in _comparisons(study, with_rho(study), methods, "mig"):
        estimate = over_seeds(after - before)
        yield Finding(dataset, scope, "change in MIG", estimate, below(estimate), ["mig"])


def _keeps(score: str, study: Study, claim: Claim) -> Iterator[Finding]:
    assert claim.margin
    runs = with_rho(study)
    runs = runs[(runs["method"] != "beta_vae") | (runs["strength"] == 1)]  # the plain VAE
    effect = f"change in {study.score_label(score)}, as a fraction of its value at ρ = 0"
    for dataset, scope, *pairs in _comparisons(study, runs, ("beta_vae", "factor_vae"), score):
        estimate = relative_change(*pairs)
        yield Finding(dataset, scope, effect, estimate, within(estimate, claim.margin), [score])


def _comparisons(
    study: Study, runs: pd.DataFrame, methods: Sequence[str], score: str
) -> Iterator[tuple[str, str, pd.Series, pd.Series]]:
    """For each dataset and method, the seeds' values at ρ = 0 and at the largest ρ planned."""
    values = study.score(score)
    if values.isna().all():
        return
    for dataset, of_dataset in runs.groupby("dataset"):
        for method in methods:
            own = of_dataset[of_dataset["method"] == method]
            if own["rho"].min() == 0 and (rho := own["rho"].max()) > 0:
                pooled = pooled_text(study, own, but=[AXIS])
                gaps = lacking_text(values[own.index[own["rho"].isin([0, rho])]].isna())
                words = [study.method_label(method), f"ρ = {rho:g} against 0", pooled, gaps]
                yield dataset, ", ".join(filter(None, words)), *_paired(study, own, values, rho)


def _paired(
    study: Study, runs: pd.DataFrame, values: pd.Series, rho: float
) -> tuple[pd.Series, pd.Series]:
    """Each seed's mean at ρ = 0 and at `rho`, over the settings of one method that have both."""
    before, after = (
        by_seed_and_setting(study, runs[runs["rho"] == level], values, but=[AXIS])
        for level in (0, rho)
    )
    both = complete(after - before)
    before, after = (each.reindex_like(both).mean(axis="columns") for each in (before, after))
    return before, after


def relative_change(before: ArrayLike, after: ArrayLike) -> Estimate:
    """The mean change over the size of the mean before, from a pair of values per seed.

    Fieller's interval holds each θ for which Student's test accepts that change − θ·before has
    mean 0. Unlike a mean of ratios, it bears single values near or below zero.
    """
    base = np.asarray(before, dtype=float)
    change = np.asarray(after, dtype=float) - base
    plain = over_seeds(change)
    if math.isnan(plain.value):
        return plain
    if base.mean() == 0:
        return Estimate(reason="the value at ρ = 0 is zero")
    base = base * np.sign(base.mean())
    value = float(change.mean() / base.mean())
    if plain.reason:
        return Estimate(value, reason=plain.reason)
    means = np.array([base.mean(), change.mean()])
    t = stats.t.ppf((1 + LEVEL) / 2, len(base) - 1)
    # The ends are the roots of a·θ² − 2b·θ + c.
    (a, b), (_, c) = np.outer(means, means) - t**2 * np.cov(base, change) / len(base)
    if a <= 0:
        return Estimate(value, reason="the value at ρ = 0 cannot be told from zero")
    half = math.sqrt(max(0.0, b**2 - a * c))
    return Estimate(value, float((b - half) / a), float((b + half) / a))


JUDGES = {
    "correlated_noise_lowers_mig": ClaimTest(_lowers_mig),
    "correlated_noise_keeps_reconstruction": ClaimTest(partial(_keeps, "reconstruction_loss")),
    "correlated_noise_keeps_kl": ClaimTest(partial(_keeps, "kl_diagonal")),
    "correlated_noise_keeps_tc": ClaimTest(partial(_keeps, "monte_carlo_tc")),
}
