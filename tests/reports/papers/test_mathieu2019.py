"""The claims and sections of Mathieu et al. 2019."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from disbench.reports.papers.judging import judge
from disbench.reports.papers.mathieu2019 import aggregate_posterior, priors, sparsity
from disbench.reports.papers.mathieu2019.claims import JUDGES
from disbench.reports.papers.mathieu2019.decomposition import matched_gain
from disbench.reports.papers.needs import NO_COLLAPSE
from disbench.reports.statistics.intervals import over_seeds
from disbench.reports.statistics.verdicts import above
from disbench.reports.study import Study
from disbench.studies.planning.claims import known_claims
from support.planted_grids import (
    MIXTURE,
    SPARSE,
    axes_study,
    findings,
    grid,
    noise,
    results_of,
    verdicts,
    weights_study,
    with_scores,
)
from support.reports import data, make_results, words


def with_kl(results):
    """A KL that falls with β, as it does where training works."""
    rows = results.runs[["run_id"]].assign(representation="mean", metric="kl", reason=None)
    rows["value"] = 7 - 0.1 * results.runs.get("method.beta", results.runs["strength"])
    others = results.scores[results.scores["metric"] != "kl"]
    return replace(results, scores=pd.concat([others, rows], ignore_index=True))


def with_score(results, name, change):
    scores = results.scores
    values = scores["value"].mask(scores["metric"] == name, change(scores["value"]))
    return replace(results, scores=scores.assign(value=values))


def on_axes(sign, **shape):
    return with_kl(axes_study(sign, **shape))


def on_sparsity(sign, **shape):
    """α lowers the MMD whatever the sign."""
    return with_kl(with_score(weights_study(SPARSE, sign, **shape), "mmd", lambda v: v * sign))


def on_tails(sign, seeds=6, degrees=(1, 3, 9)):
    setting = {"method": "beta_vae", "strength": 1, "prior": "student_t"}
    runs = grid([setting | {"prior.degrees": each} for each in degrees], seeds)
    lowest = runs["prior.degrees"] == degrees[0]
    return with_kl(results_of(runs, factor_vae_score=0.7 - 0.1 * sign * lowest + noise(runs, 0.01)))


def on_entropy(sign, seeds=6):
    runs = grid([{"method": "beta_vae", "strength": beta} for beta in (1, 4)], seeds)
    bias = (runs["strength"] == 1) * (1 + 0.5 * sign) + noise(runs, 0.01)
    return with_kl(results_of(runs, minibatch_entropy_bias=bias))


PLANTED = {
    "anisotropic_prior_disentangles": on_axes,
    "learned_variances_help": on_axes,
    "student_prior_disentangles": on_axes,
    "very_heavy_tails_drop": on_tails,
    "beta_alone_does_not_disentangle": on_axes,
    "alpha_matches_prior": partial(weights_study, MIXTURE),
    "beta_adds_overlap": partial(weights_study, MIXTURE),
    "large_beta_mismatches_prior": lambda *sign, **shape: with_kl(
        weights_study(MIXTURE, *sign, **shape)
    ),
    "sparse_prior_sparsifies": on_sparsity,
    "alpha_adds_sparsity": on_sparsity,
    "sparsity_is_cheap": on_sparsity,
    "minibatch_entropy_is_biased": on_entropy,
}


@pytest.mark.parametrize("name", JUDGES)
def test_each_claim_can_have_every_verdict(name):
    assert set(verdicts(PLANTED[name](1), name)) == {"supported"}
    assert set(verdicts(PLANTED[name](-1), name)) == {"contradicted"}
    assert set(verdicts(PLANTED[name](1, seeds=1), name)) == {"inconclusive"}
    if not JUDGES[name].is_check:
        collapsed = with_score(PLANTED[name](-1), "kl", lambda values: 0 * values)
        assert set(verdicts(collapsed, name)) == {"not tested"}


@pytest.mark.parametrize(
    ("name", "results", "reason"),
    [
        ("very_heavy_tails_drop", on_tails(-1, degrees=(3, 9)), "the smallest ν is 3"),
        ("alpha_adds_sparsity", with_kl(weights_study(SPARSE, -1)), "α did not lower the MMD"),
        (
            "student_prior_disentangles",
            with_score(on_axes(-1), "factor_vae_score", lambda values: 0.9 + values / 10),
            "none can gain",
        ),
        ("minibatch_entropy_is_biased", with_score(on_entropy(-1), "kl", np.sqrt), "not small"),
        ("minibatch_entropy_is_biased", with_score(on_entropy(-1), "kl", np.exp), "stored rows"),
    ],
)
def test_an_unfair_test_says_why(name, results, reason):
    (finding,) = findings(results, name)
    assert finding.verdict == "not tested" and reason in finding.unmet


def test_tails_without_a_variance_do_not_count_against_the_student_prior():
    settings = [{"prior": "normal"}, *({"prior": "student_t", "prior.degrees": d} for d in (1, 5))]
    runs = grid([{"method": "beta_vae", "strength": 1} | each for each in settings], 6)
    scores = 0.7 + runs["prior.degrees"].map({1: -0.4, 5: 0.1}).fillna(0) + noise(runs, 0.01)
    results = with_kl(results_of(runs, factor_vae_score=scores))
    (finding,) = findings(results, "student_prior_disentangles")
    assert finding.estimate.value == pytest.approx(0.1, abs=0.02)


@pytest.mark.parametrize(("sign", "verdict"), [(1, "supported"), (-1, "not tested")])
def test_small_images_cannot_contradict_a_claim_about_a_prior(sign, verdict):
    results = on_axes(sign)
    small = replace(results, runs=results.runs.assign(**{"dataset.resolution": 16}))
    assert set(verdicts(small, "student_prior_disentangles")) == {verdict}


@pytest.mark.parametrize(("kl", "is_collapsed"), [(2.1, True), (4.4, False)])
def test_codes_inside_the_spike_are_collapsed_only_at_the_kl_of_no_information(kl, is_collapsed):
    """With 20 latents that are off nine times in ten, that KL is −20 log 0.9 = 2.11."""
    runs = grid([{"method": "beta_vae", "strength": 1, "prior": "sparse", "prior.gamma": 0.9}], 5)
    results = results_of(runs, kl=kl + noise(runs, 0), active_latents=noise(runs, 0))
    study = Study(replace(results, runs=results.runs.assign(latent_dim=20)))
    assert bool(NO_COLLAPSE.unmet(study, study.runs)) == is_collapsed


def test_the_figure_of_effects_marks_what_each_is_held_against():
    def lines(name):
        return judge(Study(PLANTED[name](1)), known_claims()[name]).thresholds

    assert lines("beta_alone_does_not_disentangle") == [0.05]
    assert lines("minibatch_entropy_is_biased") == [1]
    assert lines("student_prior_disentangles") == []


def test_every_claim_has_a_judge_that_ignores_other_studies():
    claims = [claim for claim in known_claims().values() if claim.paper == "mathieu2019"]
    assert {claim.name for claim in claims} == set(JUDGES)
    study = Study(make_results(scores=("mig", "kl", "reconstruction_loss", "mmd")))
    assert not [finding for claim in claims for finding in JUDGES[claim.name](study, claim)]


def test_the_matched_gain_is_the_mean_gap_over_the_shared_losses():
    first = np.array([[3, 0.1], [0, 1], [np.nan, 9], [1, 0.2]])
    second = np.array([[0.5, 0], [2, 0.6], [7, 0]])
    x = np.linspace(0.5, 3, 100_001)
    gaps = np.interp(x, [0, 1, 3], [1, 0.2, 0.1]) - np.interp(x, *second.T)
    assert matched_gain(first, second) == pytest.approx(gaps.mean(), abs=1e-4)
    assert matched_gain(np.array([[2, 1.0]]), second) == pytest.approx(0.4)
    assert np.isnan(matched_gain(first, second + 10))


@pytest.mark.parametrize("curve", [np.zeros_like, lambda x: x / 200, lambda x: 1 - 25 / x])
def test_a_prior_that_only_moves_along_the_curve_is_seldom_supported(curve):
    random = np.random.default_rng(0)

    def seed(shift):
        losses = np.array([40, 50, 65, 90]) + shift + random.normal(0, 2, 4)
        return np.column_stack([losses, curve(losses) + random.normal(0, 0.05, 4)])

    trials = [over_seeds([matched_gain(seed(8), seed(0)) for _ in range(8)]) for _ in range(200)]
    assert sum(above(estimate) == "supported" for estimate in trials) <= 10


def test_losses_that_do_not_overlap_are_inconclusive():
    for finding in findings(on_axes(1, shift=500), "anisotropic_prior_disentangles"):
        assert finding.verdict == "inconclusive"
        assert "do not overlap in 6 of 6" in finding.estimate.reason


@pytest.mark.parametrize(("steps", "baseline"), [(10, "the normal prior"), (20, "ν = 1,000,000")])
def test_the_student_prior_is_paired_with_a_baseline_that_trained_alike(steps, baseline):
    settings = [{"prior": "normal", "training.steps": steps}] + [
        {"prior": "student_t", "prior.degrees": degrees, "training.steps": 10}
        for degrees in (3, 9, 100, 1e6)
    ]
    runs = grid([{"method": "beta_vae", "strength": 1} | each for each in settings], 5)
    scores = noise(runs, 1)
    (finding,) = findings(results_of(runs, factor_vae_score=scores), "student_prior_disentangles")
    normal, three, nine, _, million = scores.reshape(5, 5)
    test = stats.ttest_rel((three + nine) / 2, normal if steps == 10 else million)
    assert baseline in finding.scope
    assert (finding.estimate.low, finding.estimate.high) == pytest.approx(
        test.confidence_interval()
    )


@pytest.mark.parametrize(("gain", "verdict"), [(0.2, "contradicted"), (0.02, "supported")])
def test_a_gain_at_a_middle_beta_counts(gain, verdict):
    runs = grid([{"method": "beta_vae", "strength": beta} for beta in (1, 4, 16)], 8)
    scores = 0.6 + gain * (runs["strength"] == 4) + noise(runs, 0.01)
    results = with_kl(results_of(runs, factor_vae_score=scores))
    assert verdicts(results, "beta_alone_does_not_disentangle") == [verdict]


def test_unscored_runs_are_counted_and_one_seed_decides_nothing():
    results = weights_study(SPARSE)
    first = results.runs["run_id"][results.runs["seed"] == 0]
    results = replace(results, scores=results.scores[results.scores["run_id"].isin(first)])
    (finding,) = findings(results, "sparsity_is_cheap")
    assert "54 of 72 runs lack a score" in finding.scope
    assert finding.estimate.reason == "one seed gives no interval"


def test_a_priors_point_is_the_mean_of_its_seeds():
    results = axes_study(seeds=3)
    blocks, runs = list(priors.blocks(Study(results))), with_scores(results)
    own = runs[runs["prior.learned"].eq(True) & (runs["strength"] == 4)]
    point = data(blocks, "priors").query("prior == 'anisotropic, learned = true' and beta == 4")
    for prefix, score in (("score", "factor_vae_score"), ("loss", "reconstruction_loss")):
        interval = stats.ttest_1samp(own[score], 0).confidence_interval()
        assert point[[f"{prefix}_low", f"{prefix}_high"]].to_numpy()[0] == pytest.approx(interval)


def test_sparsity_keeps_priors_and_weights_apart():
    results = weights_study(SPARSE)
    blocks, runs = list(sparsity.blocks(Study(results))), with_scores(results)
    expected = runs.groupby(["prior.gamma", "method.beta", "strength"])["hoyer_sparsity"].mean()
    means = data(blocks, "sparsity").query("metric == 'hoyer_sparsity'")
    assert means["mean"].tolist() == pytest.approx(expected.tolist())


def test_cell_masses_match_the_mixtures_density():
    mean, deviation = np.array([[0, 1.0], [-1, 0.5]]), np.array([[0.5, 1], [0.7, 0.4]])
    limits = np.array([[-4, 4], [-2, 6.0]])
    x, y = (np.linspace(low + 0.05, high - 0.05, 80) for low, high in limits)
    points = np.stack(np.meshgrid(x, y, indexing="ij"), -1)
    parts = [stats.multivariate_normal(m, d**2) for m, d in zip(mean, deviation, strict=True)]
    expected = sum(part.pdf(points) for part in parts) / 2 * 0.01
    masses = aggregate_posterior.cell_masses(mean, deviation, limits)
    assert masses == pytest.approx(expected, abs=2e-5)
    assert aggregate_posterior.cell_masses(mean, deviation * 1e-9, limits).sum() == pytest.approx(1)


def test_results_without_stored_tables_say_why_there_is_no_density():
    blocks = aggregate_posterior.blocks(Study(weights_study(MIXTURE, latent_dim=2)))
    assert "no run has stored means and variances" in words(blocks)
