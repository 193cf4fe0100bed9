"""The claims of Cheng et al. on RTC-VAE, FactorVAE and DIP-VAE (section 6).

docs/reference/claims/cheng2020.md has each test.
"""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from disbench.reports.labels import number_text
from disbench.reports.papers.cheng2020 import disintegration, estimator_claims
from disbench.reports.papers.cheng2020.disintegration import SPLIT
from disbench.reports.papers.cheng2020.latent_structure import PAPERS_METHODS
from disbench.reports.papers.cheng2020.tc_gap import TC, tc_gap
from disbench.reports.papers.discriminators import NOT_BEATEN, TC_FALLS
from disbench.reports.papers.needs import FEW_DIVERGED, FULL_SIZE, NO_COLLAPSE, on_each_side
from disbench.reports.papers.paper import ClaimTest, Need
from disbench.reports.papers.scale import data_of
from disbench.reports.statistics.contrasts import (
    lacking_text,
    mean_difference,
    pooled_text,
    seed_means,
)
from disbench.reports.statistics.intervals import Estimate
from disbench.reports.statistics.verdicts import Finding, Judge, Verdict, above, below, within
from disbench.reports.study import Study
from disbench.storage.workspace.definition import Claim

GAP = "Gaussian TC of the means minus that of the samples (nats)"
DIP_VAES = ("dip_vae_i", "dip_vae_ii")
CORRELATION, INFORMATION = "gaussian_tc_active", "mutual_information_active"
MAX_CORRELATION = 0.1  # nats of Gaussian TC
# Independent latents score up to 19² / (2 × images) nats, since images recur in a table's rows.
MIN_INFORMATION, MIN_IMAGES = 0.05, 4_000
SMALL_GAP = 0.1  # nats
REMAINDER = 0.1  # a gap under this share of FactorVAE's is too small to contradict the paper


def _has_gap(study: Study, claim: Claim) -> Iterator[Finding]:
    gap = tc_gap(study)
    for runs in _by_method(study, gap, "factor_vae"):
        estimate = mean_difference(study, seed_means(study, runs, gap))
        yield _finding(study, runs, gap, GAP, estimate, above(estimate), [TC])


def _widens_gap(study: Study, claim: Claim) -> Iterator[Finding]:
    effect = "FactorVAE's gap in Gaussian TC minus a plain VAE's (nats)"
    return _above_plain_vae(study, "factor_vae", tc_gap(study), effect, TC)


def _disintegrates(study: Study, claim: Claim) -> Iterator[Finding]:
    effect = "number of factors that RTC-VAE splits over independent latents, minus a plain VAE's"
    return _above_plain_vae(study, "rtc_vae", study.score(SPLIT), effect, SPLIT)


def _above_plain_vae(
    study: Study, method: str, values: pd.Series, effect: str, score: str
) -> Iterator[Finding]:
    for runs in _by_method(study, values, method):
        plain = _beside(study, runs, "beta_vae").query("strength == 1")
        runs, plain = _matched(study, runs, plain, [])
        estimate = _difference(study, runs, plain, values)
        both = pd.concat([runs, plain])
        yield _finding(study, both, values, effect, estimate, above(estimate), [score])


def _shrinks_gap(study: Study, claim: Claim) -> Iterator[Finding]:
    gap, effect = tc_gap(study), "RTC-VAE's gap in Gaussian TC minus FactorVAE's (nats)"
    for runs in _by_method(study, gap, "rtc_vae"):
        runs, factor = _matched(study, runs, _beside(study, runs, "factor_vae"), ["strength"])
        estimate = _difference(study, runs, factor, gap)
        both = pd.concat([runs, factor])
        yield _finding(study, both, gap, effect, estimate, below(estimate), [TC])


def _eliminates_gap(study: Study, claim: Claim) -> Iterator[Finding]:
    assert claim.margin
    gap = tc_gap(study)
    for runs in _by_method(study, gap, "rtc_vae"):
        runs, factor = _matched(study, runs, _beside(study, runs, "factor_vae"), ["strength"])
        ours, theirs = (seed_means(study, own, gap) for own in (runs, factor))
        estimate = mean_difference(study, ours)
        verdict = within(estimate, claim.margin)
        remains = above(mean_difference(study, ours - REMAINDER * theirs))
        if verdict == "contradicted" and remains != "supported":
            verdict = "inconclusive"
        finding = _finding(study, pd.concat([runs, factor]), gap, GAP, estimate, verdict, [TC])
        if theirs.mean() <= claim.margin:
            control = number_text(theirs.mean())
            finding = replace(finding, unmet=f"the control, FactorVAE, has a gap of only {control}")
        yield finding


def _uncorrelated(study: Study, claim: Claim) -> Iterator[Finding]:
    assert claim.margin
    values, effect = study.score(CORRELATION), "Gaussian TC of the active latents' means (nats)"
    for runs in _by_method(study, values, *DIP_VAES):
        estimate = mean_difference(study, seed_means(study, runs, values))
        # TC is never negative, so only the upper end of the margin can be passed.
        verdict = below(estimate, claim.margin)
        yield _finding(study, runs, values, effect, estimate, verdict, [CORRELATION])


def _dependent(study: Study, claim: Claim) -> Iterator[Finding]:
    values = study.score(INFORMATION)
    effect = (
        "mutual information between the means of two active latents, averaged over the pairs "
        f"(nats; must exceed {MIN_INFORMATION:g})"
    )
    for runs in _by_method(study, values, *DIP_VAES):
        estimate = mean_difference(study, seed_means(study, runs, values))
        verdict = above(estimate, MIN_INFORMATION)
        # The paper says it of some pairs, so the mean must be too low to hide even one.
        latents = pd.to_numeric(study.setting("latent_dim"))[runs.index].max()
        hides_none = estimate.high * latents * (latents - 1) / 2 < MIN_INFORMATION
        if verdict == "contradicted" and not hides_none:
            verdict = "inconclusive"
        yield _finding(study, runs, values, effect, estimate, verdict, [INFORMATION])


def _lowers_scores(study: Study, claim: Claim) -> Iterator[Finding]:
    if study.score(SPLIT).isna().all():
        return
    effect = "change in the score for each split factor, among the seeds of one setting"
    for dataset, runs in study.runs[study.runs["method"].isin(PAPERS_METHODS)].groupby("dataset"):
        for metric in disintegration.METRICS:
            if len(points := disintegration.within_settings(study, runs, metric)):
                estimate, scope = disintegration.slope(points), study.score_label(metric)
                scores = [metric, SPLIT]
                yield Finding(dataset, scope, effect, estimate, below(estimate), scores, runs.index)


def _by_method(study: Study, values: pd.Series, *methods: str) -> Iterator[pd.DataFrame]:
    """The runs of each dataset and method."""
    if values.notna().any():
        chosen = study.runs[study.runs["method"].isin(methods)]
        yield from (runs for _, runs in chosen.groupby(["dataset", "method"]))


def _beside(study: Study, runs: pd.DataFrame, method: str) -> pd.DataFrame:
    """Another method's runs on the same dataset."""
    others = study.runs[study.runs["method"] == method]
    return others[others["dataset"] == runs["dataset"].iloc[0]]


def _matched(
    study: Study, runs: pd.DataFrame, controls: pd.DataFrame, same: list[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Both at the settings that they share. If they share none, there are no controls."""
    # Each method may be trained its own way, but what is modelled must be the same.
    axes = {axis for axis in study.axes if not axis.startswith(("method.", "training."))}
    for own in (runs, controls):
        axes |= set(study.varying_axes(own, but=["strength"]))
    shared = [a for a in sorted(axes) if runs[a].ne("").any() and controls[a].ne("").any()]
    keys = ["dataset", *same, *shared]
    ours, theirs = (pd.MultiIndex.from_frame(own[keys]) for own in (runs, controls))
    controls = controls[theirs.isin(ours)]
    return runs[ours.isin(theirs)] if len(controls) else runs, controls


def _difference(
    study: Study, runs: pd.DataFrame, controls: pd.DataFrame, values: pd.Series
) -> Estimate:
    ours, theirs = (seed_means(study, own, values) for own in (runs, controls))
    return mean_difference(study, ours - theirs)


def _finding(
    study: Study,
    runs: pd.DataFrame,
    values: pd.Series,
    effect: str,
    estimate: Estimate,
    verdict: Verdict,
    scores: list[str],
) -> Finding:
    """The runs of the method that is tested come first, and then any controls."""
    dataset, method = runs.iloc[0][["dataset", "method"]]
    pooled = pooled_text(study, runs[runs["method"] == method])
    words = [study.method_label(method), pooled, lacking_text(values[runs.index].isna())]
    scope = ", ".join(filter(None, words))
    return Finding(dataset, scope, effect, estimate, verdict, scores, runs.index)


def _control(text: str, method: str, remedy: str) -> Need:
    def unmet(study: Study, runs: pd.DataFrame) -> str | None:
        return None if runs["method"].eq(method).any() else f"there is no control ({remedy})"

    return Need(text, unmet)


def _correlated(study: Study, runs: pd.DataFrame) -> str | None:
    values = study.score(CORRELATION)[runs.index].dropna()
    if values.empty:
        return f"nothing shows that the means are uncorrelated (add the metric {CORRELATION})"
    if values.mean() > MAX_CORRELATION:
        return f"the means are correlated, with {number_text(values.mean())} nats of Gaussian TC"
    return None


def _few_images(study: Study, runs: pd.DataFrame) -> str | None:
    images = data_of(study, runs)["images"].min()
    if images < MIN_IMAGES:
        return f"with only {images:,.0f} images, independent latents would look dependent"
    return None


def _still_has_gap(study: Study, runs: pd.DataFrame) -> str | None:
    gap = tc_gap(study)[runs.index[runs["method"] == "factor_vae"]].mean()
    if gap > SMALL_GAP:
        return f"FactorVAE has a gap of {number_text(gap)}, and the paper claims no more than that"
    return None


def _still_splits(study: Study, runs: pd.DataFrame) -> str | None:
    if (study.score(SPLIT)[runs.index[runs["method"] == "rtc_vae"]] > 0).any():
        return "RTC-VAE does split factors, and the paper claims no more than that"
    return None


# The paper compares nothing with a plain VAE. That control may deny support, but cannot refute it.
NO_GAP = Need(
    f"to contradict it, FactorVAE's gap is at most {SMALL_GAP:g} nats",
    _still_has_gap,
    ["contradicted"],
)
NO_SPLIT = Need("to contradict it, RTC-VAE splits no factor", _still_splits, ["contradicted"])
PLAIN_VAE = _control(
    "a plain VAE with the same data and model is the control",
    "beta_vae",
    "add beta_vae with beta: 1 and the same model",
)
FACTOR_VAE = _control(
    "FactorVAE with the same data, model and strengths is the control",
    "factor_vae",
    "add factor_vae with the same model, and RTC-VAE's beta as its gamma",
)
UNCORRELATED = Need(f"the means' Gaussian TC is at most {MAX_CORRELATION:g} nats", _correlated)
ENOUGH_IMAGES = Need(f"the dataset has at least {MIN_IMAGES:,} images", _few_images)
_BY_METHOD = on_each_side(NO_COLLAPSE, lambda study: study.runs["method"])


def _comparison(judge: Judge, *own_needs: Need) -> ClaimTest:
    needs = [_BY_METHOD, FEW_DIVERGED, NOT_BEATEN, TC_FALLS, FULL_SIZE, *own_needs]
    return ClaimTest(judge, needs, is_difference=True)


JUDGES = {
    # Independent noise can only lower Gaussian TC.
    "factor_vae_has_tc_gap": ClaimTest(
        _has_gap, [NO_COLLAPSE, NOT_BEATEN, TC_FALLS], is_check=True
    ),
    "factor_vae_widens_tc_gap": _comparison(_widens_gap, PLAIN_VAE, NO_GAP),
    "rtc_vae_shrinks_tc_gap": _comparison(_shrinks_gap, FACTOR_VAE),
    "rtc_vae_eliminates_tc_gap": _comparison(_eliminates_gap, FACTOR_VAE),
    # This is what DIP-VAE penalises.
    "dip_vae_means_uncorrelated": ClaimTest(_uncorrelated, [NO_COLLAPSE], is_check=True),
    "dip_vae_means_dependent": ClaimTest(
        _dependent,
        [NO_COLLAPSE, FEW_DIVERGED, UNCORRELATED, ENOUGH_IMAGES],
        is_difference=True,
        threshold=MIN_INFORMATION,
    ),
    "rtc_vae_disintegrates_factors": _comparison(_disintegrates, PLAIN_VAE, NO_SPLIT),
    "disintegration_lowers_scores": ClaimTest(_lowers_scores, [NO_COLLAPSE, NOT_BEATEN]),
    **estimator_claims.JUDGES,
}
