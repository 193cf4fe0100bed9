"""Cheng et al. 2020: RTC-VAE against FactorVAE and DIP-VAE, and minibatch estimators of TC."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from disbench.reports.papers.cheng2020.tc_estimators import TRUTH, errors_of, estimates, over_grid
from disbench.reports.papers.cheng2020.tc_gap import TC, tc_gap
from disbench.reports.papers.paper import ClaimTest
from disbench.reports.statistics.contrasts import lacking_text, pooled_text, seed_means
from disbench.reports.statistics.intervals import LEVEL, Estimate, over_seeds
from disbench.reports.statistics.verdicts import Finding, above, below, within
from disbench.reports.study import Study
from disbench.storage.workspace.definition import Claim

GAP = "Gaussian TC of the means minus that of the samples (nats)"
DIP_VAES = ("dip_vae_i", "dip_vae_ii")
# Independent latents score up to 19² / (2 × images) nats, since images recur in a table's rows.
MIN_INFORMATION = 0.05
MIN_SHARE = 0.1  # of seeds, for disintegration to be more than a rare accident
HIGH_DIMENSIONS = 10
LOW_TC = 0.5  # nats


def share_of_seeds(shown: ArrayLike) -> Estimate:
    """Clopper and Pearson's interval, which holds even where all seeds agree."""
    shown = np.asarray(shown, dtype=bool)
    if len(shown) < 2:
        return over_seeds(shown)
    low, high = stats.binomtest(int(shown.sum()), len(shown)).proportion_ci(LEVEL)
    return Estimate(float(shown.mean()), float(low), float(high))


def _has_gap(study: Study, claim: Claim) -> Iterator[Finding]:
    for dataset, scope, gaps in _per_seed(study, tc_gap(study), "factor_vae"):
        estimate = over_seeds(gaps)
        yield Finding(dataset, scope, GAP, estimate, above(estimate), [TC])


def _shrinks_gap(study: Study, claim: Claim) -> Iterator[Finding]:
    gap = tc_gap(study)
    if gap.isna().all():
        return
    for dataset, runs in study.runs.groupby("dataset"):
        factor, rtc = (runs[runs["method"] == method] for method in ("factor_vae", "rtc_vae"))
        if len(factor) and len(rtc):
            # Each method may be trained its own way, but what is modelled must be the same.
            axes = {axis for axis in study.axes if not axis.startswith(("method.", "training."))}
            axes |= {"strength", *study.varying_axes(factor), *study.varying_axes(rtc)}
            keys = [a for a in sorted(axes) if factor[a].ne("").any() and rtc[a].ne("").any()]
            estimate = _matched_difference(study, rtc, factor, gap, keys)
            both = pd.concat([factor, rtc])
            scope = _scope(study, both, gap, "at the settings that both methods have")
            effect = "RTC-VAE's gap in Gaussian TC minus FactorVAE's (nats)"
            yield Finding(dataset, scope, effect, estimate, below(estimate), [TC])


def _matched_difference(
    study: Study, first: pd.DataFrame, second: pd.DataFrame, values: pd.Series, keys: list[str]
) -> Estimate:
    first, second = (runs[values[runs.index].notna()] for runs in (first, second))
    ours, theirs = (pd.MultiIndex.from_frame(runs[keys]) for runs in (first, second))
    if not ours.isin(theirs).any():
        return Estimate(reason="no setting has scores from both methods")
    first, second = first[ours.isin(theirs)], second[theirs.isin(ours)]
    return over_seeds(seed_means(study, first, values) - seed_means(study, second, values))


def _eliminates_gap(study: Study, claim: Claim) -> Iterator[Finding]:
    assert claim.margin
    for dataset, scope, gaps in _per_seed(study, tc_gap(study), "rtc_vae"):
        estimate = over_seeds(gaps)
        yield Finding(dataset, scope, GAP, estimate, within(estimate, claim.margin), [TC])


def _uncorrelated(study: Study, claim: Claim) -> Iterator[Finding]:
    assert claim.margin
    score, effect = "gaussian_tc_active", "Gaussian TC of the active latents' means (nats)"
    for dataset, scope, values in _per_seed(study, study.score(score), *DIP_VAES):
        estimate = over_seeds(values)
        # TC is never negative, so only the upper end of the margin can be passed.
        yield Finding(dataset, scope, effect, estimate, below(estimate, claim.margin), [score])


def _dependent(study: Study, claim: Claim) -> Iterator[Finding]:
    score = "mutual_information_active"
    effect = (
        "mutual information between the means of two active latents (nats; must exceed "
        f"{MIN_INFORMATION:g})"
    )
    for dataset, scope, values in _per_seed(study, study.score(score), *DIP_VAES):
        estimate = over_seeds(values)
        yield Finding(dataset, scope, effect, estimate, above(estimate, MIN_INFORMATION), [score])


def _disintegrates(study: Study, claim: Claim) -> Iterator[Finding]:
    score = "factor_disintegration"
    effect = (
        "share of seeds that split a factor over several latents in at least half of their runs "
        f"(must exceed {MIN_SHARE:g}; latents that mix factors can count too)"
    )
    for dataset, scope, shares in _per_seed(study, study.score(score).clip(upper=1), "rtc_vae"):
        estimate = share_of_seeds(shares >= 0.5)
        yield Finding(dataset, scope, effect, estimate, above(estimate, MIN_SHARE), [score])


def _per_seed(
    study: Study, values: pd.Series, *methods: str
) -> Iterator[tuple[str, str, pd.Series]]:
    """Each dataset and method's scope, and its seeds' means over the settings."""
    if values.isna().all():
        return
    chosen = study.runs[study.runs["method"].isin(methods)]
    for (dataset, method), runs in chosen.groupby(["dataset", "method"]):
        scope = _scope(study, runs, values, study.method_label(method))
        yield dataset, scope, seed_means(study, runs, values)


def _scope(study: Study, runs: pd.DataFrame, values: pd.Series, text: str) -> str:
    words = [text, pooled_text(study, runs), lacking_text(values[runs.index].isna())]
    return ", ".join(filter(None, words))


def _mws_underestimates(study: Study, claim: Claim) -> Iterator[Finding]:
    effect = (
        "the MWS estimate, with the constants of the paper's equation 7, minus the true TC (nats)"
    )
    for dataset, gaussians in _gaussians(study):
        for dimensions, runs in gaussians.groupby("dimensions"):
            estimate = over_grid(runs["tc_mws"] - runs[TRUTH], errors_of(study, runs))
            scope = _grid_scope(study, runs, f"{dimensions:g} dimensions")
            yield Finding(dataset, scope, effect, estimate, below(estimate), ["tc_mws", TRUTH])


def _mss_overestimates(study: Study, claim: Claim) -> Iterator[Finding]:
    limits = f"{HIGH_DIMENSIONS} or more dimensions, TC up to {LOW_TC:g} nats"
    for dataset, runs in _gaussians(study):
        runs = runs[(runs["dimensions"] >= HIGH_DIMENSIONS) & (runs[TRUTH] <= LOW_TC)]
        if runs.empty:
            continue
        for score, name in (("tc_mss0", "MSS0"), ("tc_mss1", "MSS1")):
            estimate = over_grid(runs[score] - runs[TRUTH], errors_of(study, runs))
            scope = _grid_scope(study, runs, f"{name}, {limits}")
            effect = "the estimate minus the true TC (nats)"
            yield Finding(dataset, scope, effect, estimate, above(estimate), [score, TRUTH])


def _mss1_closer(study: Study, claim: Claim) -> Iterator[Finding]:
    effect = "MSS1's distance from the true TC minus MSS0's (nats)"
    for dataset, runs in _gaussians(study):
        closer = (runs["tc_mss1"] - runs[TRUTH]).abs() - (runs["tc_mss0"] - runs[TRUTH]).abs()
        estimate = over_grid(closer, 2 * errors_of(study, runs))  # the errors of both may add
        scope, scores = _grid_scope(study, runs, "all Gaussians"), ["tc_mss0", "tc_mss1", TRUTH]
        yield Finding(dataset, scope, effect, estimate, below(estimate), scores)


def _gaussians(study: Study) -> Iterator[tuple[str, pd.DataFrame]]:
    runs = estimates(study)
    if len(runs):
        yield from runs[runs["exact"]].groupby("dataset")


def _grid_scope(study: Study, runs: pd.DataFrame, text: str) -> str:
    pooled = ", ".join(filter(None, [text, pooled_text(study, runs)]))
    return f"{pooled}; the interval bounds Monte Carlo error"


JUDGES = {
    "factor_vae_has_tc_gap": ClaimTest(_has_gap),
    "rtc_vae_shrinks_tc_gap": ClaimTest(_shrinks_gap),
    "rtc_vae_eliminates_tc_gap": ClaimTest(_eliminates_gap),
    "dip_vae_means_uncorrelated": ClaimTest(_uncorrelated),
    "dip_vae_means_dependent": ClaimTest(_dependent),
    "rtc_vae_disintegrates_factors": ClaimTest(_disintegrates),
    "mws_underestimates": ClaimTest(_mws_underestimates),
    "mss_overestimates": ClaimTest(_mss_overestimates),
    "mss1_closer_than_mss0": ClaimTest(_mss1_closer),
}
