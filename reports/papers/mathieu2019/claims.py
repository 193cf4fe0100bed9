"""The claims of Mathieu et al., section 6 and appendix C."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from disbench.reports.papers.mathieu2019 import needs
from disbench.reports.papers.mathieu2019.decomposition import (
    LOSS,
    SCORE,
    matched_gains,
    prior_parts,
)
from disbench.reports.papers.needs import FEW_DIVERGED, FULL_SIZE, NO_COLLAPSE
from disbench.reports.papers.paper import ClaimTest, Need, Scale
from disbench.reports.statistics.contrasts import (
    Part,
    by_seed,
    differences,
    end_to_end,
    mean_difference,
    shared_seeds,
    smallest,
)
from disbench.reports.statistics.intervals import Estimate
from disbench.reports.statistics.verdicts import Finding, Judge, above, below
from disbench.reports.study import Study
from disbench.storage.workspace.definition import Claim

NO_VARIANCE, NEARLY_NORMAL = 2, 100  # degrees of freedom
SMALL_SHARE = 0.25  # of what β costs
LARGE_BIAS = 1  # nats
SPARSITY, BIAS = "hoyer_sparsity", "minibatch_entropy_bias"
SCALE = Scale(64, 230_400, 100, ["mathieu"], ["dsprites"])
_CLUSTERS = Scale(None, 500, None, ["mlp"], ["pinwheel"])
_SPARSITY = Scale(64, 38_150, 3, ["dcgan"], ["celeba"])
_ANY = Scale(None, None, None)  # the paper says this of no one experiment
_WEIGHTS = ["alpha", "beta"]


def _anisotropic_prior(study: Study, claim: Claim) -> Iterator[Finding]:
    for part in prior_parts(study, [SCORE, LOSS]):
        normal = part.runs[part.runs["prior"] == "normal"]
        for label, own in part.runs[part.runs["prior"] == "anisotropic"].groupby("label"):
            yield from _at_matched_loss(study, part, label, own, normal, "the isotropic prior's")


def _learned_variances(study: Study, claim: Claim) -> Iterator[Finding]:
    for part in prior_parts(study, [SCORE, LOSS]):
        for label, own in part.runs[part.runs["prior"] == "anisotropic"].groupby("unlearned"):
            learned, fixed = own[own["learned"]], own[~own["learned"]]
            baseline = "that with fixed variances"
            yield from _at_matched_loss(study, part, label, learned, fixed, baseline)


def _at_matched_loss(
    study: Study, part: Part, label: str, first: pd.DataFrame, second: pd.DataFrame, baseline: str
) -> Iterator[Finding]:
    if first.empty or second.empty:
        return
    both = replace(part, runs=pd.concat([first, second]))
    seeds = shared_seeds(study, both.runs)["seed"]
    gains = by_seed(matched_gains(first[first["seed"].isin(seeds)], second))
    estimate = mean_difference(study, gains)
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
    yield both.finding(label, effect, estimate, above(estimate), [SCORE, LOSS])


def _student_prior(study: Study, claim: Claim) -> Iterator[Finding]:
    for part in prior_parts(study, [SCORE]):
        degrees = part.runs["degrees"]
        # The paper itself sees the score drop at very low ν, and blames the metric.
        heavy = part.runs[degrees.between(NO_VARIANCE, NEARLY_NORMAL, inclusive="neither")]
        baselines = {
            "the normal prior": part.runs["prior"] == "normal",
            f"ν = {degrees.max():,.0f}": (degrees == degrees.max()) & (degrees >= NEARLY_NORMAL),
        }
        for name, rows in baselines.items():
            pairs = differences(heavy, part.runs[rows], SCORE, _WEIGHTS)
            if len(pairs):
                over = f"{NO_VARIANCE} < ν < {NEARLY_NORMAL} and the shared weights"
                scope = f"against {name}; mean over {over}"
                shared = (
                    part.runs[rows].set_index(_WEIGHTS).index.isin(heavy.set_index(_WEIGHTS).index)
                )
                own = replace(part, runs=pd.concat([heavy, part.runs[rows][shared]]))
                yield from _rises(study, own, scope, "gain in FactorVAE score", pairs, SCORE)
                break


def _very_heavy_tails(study: Study, claim: Claim) -> Iterator[Finding]:
    for part in prior_parts(study, [SCORE]):
        runs = part.runs[part.runs["degrees"] < NEARLY_NORMAL]
        if runs["degrees"].nunique() < 2:
            continue
        (least, heaviest), *others = runs.groupby("degrees")
        losses = [by_seed(differences(heaviest, own, SCORE, _WEIGHTS)) for _, own in others]
        estimate = -smallest(losses, study)
        effect = f"FactorVAE score at the best larger ν, minus that at ν = {least:g}"
        own = replace(part, runs=runs)
        yield own.finding(f"ν < {NEARLY_NORMAL}", effect, estimate, above(estimate), [SCORE])


def _beta_alone(study: Study, claim: Claim) -> Iterator[Finding]:
    assert claim.margin is not None
    for part in prior_parts(study, [SCORE]):
        runs = part.runs.query("prior == 'normal' and alpha == 0 and beta >= 1")
        if runs["beta"].nunique() < 2:
            continue
        (least, baseline), *larger = runs.groupby("beta")
        estimate = -smallest([differences(baseline, own, SCORE, []) for _, own in larger], study)
        effect = f"largest gain in FactorVAE score of any β over β = {least:g}"
        verdict = below(estimate, claim.margin)
        yield replace(part, runs=runs).finding("normal prior", effect, estimate, verdict, [SCORE])


def _alpha_matches_prior(study: Study, claim: Claim) -> Iterator[Finding]:
    for part in prior_parts(study, ["mmd"]):
        pairs = end_to_end(part.runs, "mmd", "alpha", ["label", "beta"])
        effect = "fall in squared MMD from the smallest α to the largest"
        yield from _rises(study, part, "mean over β and priors", effect, -pairs, "mmd")


def _beta_adds_overlap(study: Study, claim: Claim) -> Iterator[Finding]:
    for part in prior_parts(study, ["kl"]):
        pairs = end_to_end(part.runs.query("prior == 'mixture'"), "kl", "beta", ["label", "alpha"])
        effect = "fall in KL from the smallest β to the largest (nats)"
        yield from _rises(study, part, "mean over α and mixture priors", effect, -pairs, "kl")


def _large_beta(study: Study, claim: Claim) -> Iterator[Finding]:
    for part in prior_parts(study, ["mmd"]):
        for label, runs in part.runs.query("prior == 'mixture' and alpha == 0").groupby("label"):
            if runs["beta"].nunique() < 2:
                continue
            *smaller, (most, largest) = runs.groupby("beta")
            rises = [differences(own, largest, "mmd", []) for _, own in smaller]
            estimate = -smallest(rises, study)
            effect = f"squared MMD at β = {most:g}, minus that at the best smaller β"
            own = replace(part, runs=runs)
            yield own.finding(f"{label}; α = 0", effect, estimate, above(estimate), ["mmd"])


def _sparse_prior(study: Study, claim: Claim) -> Iterator[Finding]:
    for part in prior_parts(study, [SPARSITY]):
        pairs = _against_gaussian(part.runs, SPARSITY)
        effect = "Hoyer sparsity minus the Gaussian prior's"
        yield from _rises(study, part, "mean over α, β and γ > 0", effect, pairs, SPARSITY)


def _alpha_adds_sparsity(study: Study, claim: Claim) -> Iterator[Finding]:
    for part in prior_parts(study, [SPARSITY]):
        pairs = _along_alpha(part.runs, SPARSITY)
        effect = "gain in Hoyer sparsity from the smallest α to the largest"
        sparse = part.runs[part.runs["gamma"] > 0]
        ends = sparse[sparse["alpha"].isin(sparse["alpha"].agg(["min", "max"]))]
        yield from _rises(
            study, replace(part, runs=ends), "mean over β and γ > 0", effect, pairs, SPARSITY
        )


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
        estimate = smallest([allowed - of_prior, allowed - of_alpha, allowed], study)
        effect = (
            f"reconstruction loss to spare (nats): {SMALL_SHARE:.0%} of the loss that a high β "
            "adds, minus the most that the sparse prior or a high α adds"
        )
        own = replace(part, runs=runs)
        yield own.finding("mean over the other weights", effect, estimate, above(estimate), [LOSS])


def _entropy_bias(study: Study, claim: Claim) -> Iterator[Finding]:
    for part in prior_parts(study, [BIAS, "kl"]):
        runs = part.runs[part.runs["prior"] == "normal"].query("alpha == 0")
        # The appendix presumes sharp posteriors. These are the sharpest that the rows can resolve.
        too_sharp = runs.groupby("beta")["kl"].transform("median") > needs.MAX_KL
        beta = runs["beta"].mask(too_sharp, runs["beta"].max()).min()
        own = replace(part, runs=runs[runs["beta"] == beta])
        if len(own.runs):
            estimate = mean_difference(study, own.runs.groupby("seed")[BIAS].mean())
            effect = f"error of the minibatch estimate of H[q(z)], against {LARGE_BIAS} nat"
            scope = f"normal prior, β = {own.runs['beta'].iloc[0]:g}"
            yield own.finding(scope, effect, estimate, above(estimate, LARGE_BIAS), [BIAS])


def _against_gaussian(runs: pd.DataFrame, score: str) -> pd.Series:
    # γ = 0 comes first: like the sparse prior, and unlike `normal`, it trains on a sampled KL.
    gaussian = runs["gamma"] == 0 if (runs["gamma"] == 0).any() else runs["prior"] == "normal"
    return differences(runs[runs["gamma"] > 0], runs[gaussian], score, _WEIGHTS)


def _along_alpha(runs: pd.DataFrame, score: str) -> pd.Series:
    return end_to_end(runs[runs["gamma"] > 0], score, "alpha", ["label", "beta"])


def _rises(
    study: Study, part: Part, scope: str, effect: str, pairs: pd.Series, score: str
) -> Iterator[Finding]:
    if len(pairs):
        estimate = mean_difference(study, by_seed(pairs))
        yield part.finding(scope, effect, estimate, above(estimate), [score])


def _test(judge: Judge, scale: Scale, *own_needs: Need) -> ClaimTest:
    return ClaimTest(judge, [*own_needs, FEW_DIVERGED], is_difference=True, scale=scale)


_ON_AXES = (SCALE, needs.TRAINED, needs.ROOM_TO_GAIN, FULL_SIZE)
_ON_ALPHA = (_SPARSITY, needs.TRAINED, needs.ALPHA_WORKED)
JUDGES = {
    "anisotropic_prior_disentangles": _test(_anisotropic_prior, *_ON_AXES),
    "learned_variances_help": _test(_learned_variances, *_ON_AXES),
    "student_prior_disentangles": _test(_student_prior, *_ON_AXES),
    "very_heavy_tails_drop": _test(_very_heavy_tails, *_ON_AXES, needs.CAUCHY),
    "beta_alone_does_not_disentangle": replace(
        _test(_beta_alone, *_ON_AXES, needs.BETA_WORKED), is_one_sided=True
    ),
    "alpha_matches_prior": ClaimTest(_alpha_matches_prior, is_check=True, scale=_ANY),
    "beta_adds_overlap": ClaimTest(_beta_adds_overlap, is_check=True, scale=_CLUSTERS),
    # Collapse is the very thing that this claim is about.
    "large_beta_mismatches_prior": _test(
        _large_beta, _CLUSTERS, needs.BETA_WORKED, needs.HIGH_BETA
    ),
    "sparse_prior_sparsifies": _test(_sparse_prior, _SPARSITY, needs.TRAINED),
    "alpha_adds_sparsity": _test(_alpha_adds_sparsity, *_ON_ALPHA),
    "sparsity_is_cheap": _test(_sparsity_is_cheap, *_ON_ALPHA, needs.BETA_WORKED, FULL_SIZE),
    "minibatch_entropy_is_biased": replace(
        _test(_entropy_bias, _ANY, NO_COLLAPSE, needs.SMALL_BATCH), threshold=LARGE_BIAS
    ),
}
