from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from disbench.reports.papers.mathieu2019.claims import JUDGES
from disbench.reports.papers.mathieu2019.decomposition import matched_gain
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
)
from support.reports import make_results

PLANTED = {
    "anisotropic_prior_disentangles": axes_study,
    "learned_variances_help": axes_study,
    "student_prior_disentangles": axes_study,
    "beta_alone_does_not_disentangle": axes_study,
    "alpha_matches_prior": lambda sign: weights_study(MIXTURE, sign),
    "beta_adds_overlap": lambda sign: weights_study(MIXTURE, sign),
    "large_beta_mismatches_prior": lambda sign: weights_study(MIXTURE, sign),
    "sparse_prior_sparsifies": lambda sign: weights_study(SPARSE, sign),
    "alpha_adds_sparsity": lambda sign: weights_study(SPARSE, sign),
    "sparsity_is_cheap": lambda sign: weights_study(SPARSE, sign),
}


@pytest.mark.parametrize("name", JUDGES)
def test_a_planted_effect_is_supported_and_its_opposite_contradicted(name):
    assert set(verdicts(PLANTED[name](1), name)) == {"supported"}
    assert set(verdicts(PLANTED[name](-1), name)) == {"contradicted"}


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
    for finding in findings(axes_study(shift=500), "anisotropic_prior_disentangles"):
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
    results = results_of(runs, factor_vae_score=scores)
    assert verdicts(results, "beta_alone_does_not_disentangle") == [verdict]


def test_unscored_runs_are_counted_and_one_seed_decides_nothing():
    results = weights_study(SPARSE)
    first = results.runs["run_id"][results.runs["seed"] == 0]
    results = replace(results, scores=results.scores[results.scores["run_id"].isin(first)])
    (finding,) = findings(results, "sparsity_is_cheap")
    assert "54 of 72 runs lack a score" in finding.scope
    assert finding.estimate.reason == "one seed gives no interval"
