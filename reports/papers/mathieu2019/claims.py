"""The claims of Mathieu et al., section 6. See docs/reference/claims/mathieu2019.md."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from disbench.reports.papers.mathieu2019.decomposition import (
    LOSS,
    SCORE,
    matched_gains,
    prior_parts,
)
from disbench.reports.papers.paper import ClaimTest
from disbench.reports.statistics.contrasts import Part, by_seed, differences, end_to_end, smallest
from disbench.reports.statistics.intervals import Estimate, over_seeds
from disbench.reports.statistics.verdicts import Finding, above, below
from disbench.reports.study import Study
from disbench.storage.workspace.definition import Claim

NEARLY_NORMAL = 100  # degrees of freedom
SMALL_SHARE = 0.25  # of what β costs
SPARSITY = "hoyer_sparsity"


def _anisotropic_prior(study: Study, claim: Claim) -> Iterator[Finding]:
    for part in prior_parts(study, [SCORE, LOSS]):
        normal = part.runs[part.runs["prior"] == "normal"]
        for label, own in part.runs[part.runs["prior"] == "anisotropic"].groupby("label"):
            yield from _at_matched_loss(part, label, own, normal, "the isotropic prior's")


def _learned_variances(study: Study, claim: Claim) -> Iterator[Finding]:
    for part in prior_parts(study, [SCORE, LOSS]):
        for label, own in part.runs[part.runs["prior"] == "anisotropic"].groupby("unlearned"):
            learned, fixed = own[own["learned"]], own[~own["learned"]]
            yield from _at_matched_loss(part, label, learned, fixed, "that with fixed variances")


def _at_matched_loss(
    part: Part, label: str, first: pd.DataFrame, second: pd.DataFrame, baseline: str
) -> Iterator[Finding]:
    if first.empty or second.empty:
        return
    gains = by_seed(matched_gains(first, second))
    estimate = over_seeds(gains)
    apart = int(gains.isna().sum())
    if 2 * apart > len(gains):
        estimate = Estimate(
            reason=f"the priors' reconstruction losses do not overlap in {apart} of {len(gains)} "
            "seeds; add more values of β to the study"
        )
    elif apart:
        label += f"; {apart} of {len(gains)} seeds left out, whose losses do not overlap"
    if first["alpha"].nunique() > 1:
        label += "; mean over α"
    effect = f"FactorVAE score minus {baseline}, at equal reconstruction loss"
    both = replace(part, runs=pd.concat([first, second]))
    yield both.finding(label, effect, estimate, above(estimate), [SCORE, LOSS])


def _student_prior(study: Study, claim: Claim) -> Iterator[Finding]:
    for part in prior_parts(study, [SCORE]):
        degrees = part.runs["degrees"]
        heavy = part.runs[degrees < NEARLY_NORMAL]
        baselines = {
            "the normal prior": part.runs["prior"] == "normal",
            f"ν = {degrees.max():,.0f}": (degrees == degrees.max()) & (degrees >= NEARLY_NORMAL),
        }
        for name, rows in baselines.items():
            pairs = differences(heavy, part.runs[rows], SCORE, ["alpha", "beta"])
            if len(pairs):
                scope = f"against {name}; mean over ν < {NEARLY_NORMAL} and the shared weights"
                yield from _rises(part, scope, "gain in FactorVAE score", pairs, SCORE)
                break


def _beta_alone(study: Study, claim: Claim) -> Iterator[Finding]:
    assert claim.margin is not None
    for part in prior_parts(study, [SCORE]):
        runs = part.runs.query("prior == 'normal' and alpha == 0 and beta >= 1")
        if runs["beta"].nunique() < 2:
            continue
        (least, baseline), *larger = runs.groupby("beta")
        estimate = -smallest([differences(baseline, own, SCORE, []) for _, own in larger])
        effect = f"largest gain in FactorVAE score of any β over β = {least:g}"
        verdict = below(estimate, claim.margin)
        yield replace(part, runs=runs).finding("normal prior", effect, estimate, verdict, [SCORE])


def _alpha_matches_prior(study: Study, claim: Claim) -> Iterator[Finding]:
    for part in prior_parts(study, ["mmd"]):
        pairs = end_to_end(part.runs, "mmd", "alpha", ["label", "beta"])
        effect = "fall in squared MMD from the smallest α to the largest"
        yield from _rises(part, "mean over β and priors", effect, -pairs, "mmd")


def _beta_adds_overlap(study: Study, claim: Claim) -> Iterator[Finding]:
    for part in prior_parts(study, ["kl"]):
        pairs = end_to_end(part.runs.query("prior == 'mixture'"), "kl", "beta", ["label", "alpha"])
        effect = "fall in KL from the smallest β to the largest (nats)"
        yield from _rises(part, "mean over α and mixture priors", effect, -pairs, "kl")


def _large_beta(study: Study, claim: Claim) -> Iterator[Finding]:
    for part in prior_parts(study, ["mmd"]):
        for label, runs in part.runs.query("prior == 'mixture' and alpha == 0").groupby("label"):
            if runs["beta"].nunique() < 2:
                continue
            *smaller, (most, largest) = runs.groupby("beta")
            estimate = -smallest([differences(own, largest, "mmd", []) for _, own in smaller])
            effect = f"squared MMD at β = {most:g}, minus that at the best smaller β"
            own = replace(part, runs=runs)
            yield own.finding(f"{label}; α = 0", effect, estimate, above(estimate), ["mmd"])


def _sparse_prior(study: Study, claim: Claim) -> Iterator[Finding]:
    for part in prior_parts(study, [SPARSITY]):
        pairs = _against_gaussian(part.runs, SPARSITY)
        effect = "Hoyer sparsity minus the Gaussian prior's"
        yield from _rises(part, "mean over α, β and γ > 0", effect, pairs, SPARSITY)


def _alpha_adds_sparsity(study: Study, claim: Claim) -> Iterator[Finding]:
    for part in prior_parts(study, [SPARSITY]):
        pairs = _along_alpha(part.runs, SPARSITY)
        effect = "gain in Hoyer sparsity from the smallest α to the largest"
        yield from _rises(part, "mean over β and γ > 0", effect, pairs, SPARSITY)


def _sparsity_is_cheap(study: Study, claim: Claim) -> Iterator[Finding]:
    for part in prior_parts(study, [LOSS]):
        runs = part.runs[part.runs["prior"].isin(["sparse", "normal"])]
        costs = [
            end_to_end(runs, LOSS, "beta", ["label", "alpha"]),
            _against_gaussian(runs, LOSS),
            _along_alpha(runs, LOSS),
        ]
        if not all(len(cost) for cost in costs):
            continue
        of_beta, of_prior, of_alpha = map(by_seed, costs)
        allowed = SMALL_SHARE * of_beta
        estimate = smallest([allowed - of_prior, allowed - of_alpha, allowed])
        effect = (
            f"reconstruction loss to spare (nats): {SMALL_SHARE:.0%} of the loss that a high β "
            "adds, minus the most that the sparse prior or a high α adds"
        )
        yield part.finding("mean over the other weights", effect, estimate, above(estimate), [LOSS])


def _against_gaussian(runs: pd.DataFrame, score: str) -> pd.Series:
    # γ = 0 comes first: like the sparse prior, and unlike `normal`, it trains on a sampled KL.
    gaussian = runs["gamma"] == 0 if (runs["gamma"] == 0).any() else runs["prior"] == "normal"
    return differences(runs[runs["gamma"] > 0], runs[gaussian], score, ["alpha", "beta"])


def _along_alpha(runs: pd.DataFrame, score: str) -> pd.Series:
    return end_to_end(runs[runs["gamma"] > 0], score, "alpha", ["label", "beta"])


def _rises(part: Part, scope: str, effect: str, pairs: pd.Series, score: str) -> Iterator[Finding]:
    if len(pairs):
        estimate = over_seeds(by_seed(pairs))
        yield part.finding(scope, effect, estimate, above(estimate), [score])


JUDGES = {
    "anisotropic_prior_disentangles": ClaimTest(_anisotropic_prior),
    "learned_variances_help": ClaimTest(_learned_variances),
    "student_prior_disentangles": ClaimTest(_student_prior),
    "beta_alone_does_not_disentangle": ClaimTest(_beta_alone),
    "alpha_matches_prior": ClaimTest(_alpha_matches_prior),
    "beta_adds_overlap": ClaimTest(_beta_adds_overlap),
    "large_beta_mismatches_prior": ClaimTest(_large_beta),
    "sparse_prior_sparsifies": ClaimTest(_sparse_prior),
    "alpha_adds_sparsity": ClaimTest(_alpha_adds_sparsity),
    "sparsity_is_cheap": ClaimTest(_sparsity_is_cheap),
}
