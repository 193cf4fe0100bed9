"""The claims of Cheng et al. on minibatch estimators of TC (section 5 and appendix 1.3)."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from disbench.reports.labels import number_text
from disbench.reports.papers.cheng2020 import shutdown
from disbench.reports.papers.cheng2020.tc_estimators import (
    LINES,
    TRAINING_FORM,
    TRUTH,
    errors_of,
    estimates,
    is_exact,
    over_grid,
)
from disbench.reports.papers.paper import ClaimTest, Need, Scale
from disbench.reports.statistics.contrasts import pooled_text
from disbench.reports.statistics.intervals import Estimate
from disbench.reports.statistics.verdicts import Finding, Verdict, above, below
from disbench.reports.study import Study
from disbench.storage.workspace.definition import Claim

FEW_DIMENSIONS = 4  # and fewer than these are few
HIGH_DIMENSIONS = 10
LOW_TC = 0.5  # nats
MSS = ("tc_mss0", "tc_mss1")
MWS = {TRAINING_FORM: "1", "tc_mws_unscaled": "1/B", "tc_mws": "1/(BN)"}  # and their weights


def _mws_underestimates(study: Study, claim: Claim) -> Iterator[Finding]:
    effect = "the MWS estimate, in the form of the training loss, minus the true TC (nats)"
    for gaussians in _gaussians(study):
        for dimensions, runs in gaussians.groupby("dimensions"):
            estimate = _error(study, runs, TRAINING_FORM)
            scope, scores = f"{dimensions:g} dimensions", ["tc_mws", "tc_mws_unscaled"]
            yield _finding(study, runs, scope, effect, estimate, below(estimate), scores)


def _sign_is_a_choice(study: Study, runs: pd.DataFrame) -> str | None:
    runs = estimates(study).loc[runs.index]
    errors = [_error(study, runs, form) for form in MWS]
    if any(each.reason for each in errors):
        return "not every form of MWS is known (the metric tc_estimates gives them all)"
    if len({below(each) for each in errors}) == 1:
        return None
    listed = ", ".join(
        f"{number_text(error.value)} with weights of {weight}"
        for error, weight in zip(errors, MWS.values(), strict=True)
    )
    return f"the sign depends on a constant that does not affect training: the error is {listed}"


def _mss_overestimates(study: Study, claim: Claim) -> Iterator[Finding]:
    limits = f"{HIGH_DIMENSIONS} or more dimensions, TC up to {LOW_TC:g} nats"
    effect = "the estimate minus the true TC (nats)"
    for runs in _gaussians(study):
        runs = runs[(runs["dimensions"] >= HIGH_DIMENSIONS) & (runs[TRUTH] <= LOW_TC)]
        for score in MSS if len(runs) else ():
            estimate, scope = _error(study, runs, score), f"{LINES[score]['label']}, {limits}"
            yield _finding(study, runs, scope, effect, estimate, above(estimate), [score])


def _mss_accurate(study: Study, claim: Claim) -> Iterator[Finding]:
    assert claim.margin
    effect = (
        f"the distance from the true TC below {FEW_DIMENSIONS} dimensions, as a share of that in "
        f"{HIGH_DIMENSIONS} or more"
    )
    for runs in _gaussians(study):
        few = runs[runs["dimensions"] < FEW_DIMENSIONS]
        many = runs[runs["dimensions"] >= HIGH_DIMENSIONS]
        for score in MSS if len(few) and len(many) else ():
            near, far = (
                over_grid((own[score] - own[TRUTH]).abs(), errors_of(study, own))
                for own in (few, many)
            )
            estimate = _ratio(near, far)
            nats = f"{number_text(near.value)} against {number_text(far.value)} nats"
            scope, verdict = f"{LINES[score]['label']}, {nats}", below(estimate, claim.margin)
            yield _finding(study, pd.concat([few, many]), scope, effect, estimate, verdict, [score])


def _ratio(near: Estimate, far: Estimate) -> Estimate:
    """Of two distances. Its ends take the worst of both intervals."""
    if reason := near.reason or far.reason:
        return Estimate(reason=reason)
    if far.low <= 0:
        return Estimate(reason="the error in many dimensions cannot be told from zero")
    return Estimate(near.value / far.value, max(near.low, 0) / far.high, near.high / far.low)


def _mss1_closer(study: Study, claim: Claim) -> Iterator[Finding]:
    effect = "MSS1's distance from the true TC minus MSS0's (nats)"
    for runs in _gaussians(study):
        closer = (runs["tc_mss1"] - runs[TRUTH]).abs() - (runs["tc_mss0"] - runs[TRUTH]).abs()
        estimate = over_grid(closer, 2 * errors_of(study, runs))  # the errors of both may add
        yield _finding(study, runs, "all Gaussians", effect, estimate, below(estimate), [*MSS])


def _reward_shutdown(study: Study, claim: Claim) -> Iterator[Finding]:
    effect = "change in the estimate's error when some dimensions collapse (nats)"
    paired = shutdown.changes(study)
    for _, runs in paired.groupby("dataset") if len(paired) else ():
        own = runs[runs["collapsed"] > 0]
        for score in shutdown.FORMS:
            estimate, scope = (
                over_grid(own[score], 2 * errors_of(study, own)),
                LINES[score]["label"],
            )
            yield _finding(study, runs, scope, effect, estimate, below(estimate), [score])


def _gaussians(study: Study) -> Iterator[pd.DataFrame]:
    """Each dataset's runs with no collapsed dimension: those with a known TC, if it has any."""
    runs = estimates(study)
    if len(runs):
        for _, own in runs[runs["collapsed"] == 0].groupby("dataset"):
            yield own[own["exact"]] if own["exact"].any() else own


def _unknown_truth(study: Study, runs: pd.DataFrame) -> str | None:
    if is_exact(study)[runs.index].all():
        return None
    return "the true TC is unknown (use the dataset gaussian and the architecture identity)"


def _error(study: Study, runs: pd.DataFrame, form: str) -> Estimate:
    return over_grid(runs[form] - runs[TRUTH], errors_of(study, runs))


def _finding(
    study: Study,
    runs: pd.DataFrame,
    text: str,
    effect: str,
    estimate: Estimate,
    verdict: Verdict,
    scores: list[str],
) -> Finding:
    pooled = ", ".join(filter(None, [text, pooled_text(study, runs)]))
    scope = f"{pooled}; the interval bounds Monte Carlo error"
    dataset = runs["dataset"].iloc[0]
    return Finding(dataset, scope, effect, estimate, verdict, [*scores, TRUTH], runs.index)


KNOWN_TC = Need("the samples are Gaussian, so that their true TC is known", _unknown_truth)
ONE_SIGN = Need("the error has the same sign whichever constants MWS keeps", _sign_is_a_choice)
_test = partial(ClaimTest, scale=Scale(None, None, None, ["identity"], ["gaussian"]))

JUDGES = {
    "mws_underestimates": _test(_mws_underestimates, [KNOWN_TC, ONE_SIGN]),
    "mss_accurate_in_few_dimensions": _test(_mss_accurate, [KNOWN_TC], is_one_sided=True),
    "mss_overestimates": _test(_mss_overestimates, [KNOWN_TC]),
    "mss1_closer_than_mss0": _test(_mss1_closer, [KNOWN_TC]),
    "estimators_reward_shutdown": _test(_reward_shutdown, [KNOWN_TC]),
}
