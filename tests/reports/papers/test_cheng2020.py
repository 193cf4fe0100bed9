"""The claims and sections of Cheng et al. 2020."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from disbench.benchmark.scoring.inputs import Codes
from disbench.reports.content import Note
from disbench.reports.papers.cheng2020 import latent_structure, tc_estimators, tc_gap
from disbench.reports.papers.cheng2020.claims import JUDGES, MIN_SHARE, share_of_seeds
from disbench.reports.papers.cheng2020.tc_estimators import error_bound, over_grid
from disbench.reports.statistics.contrasts import complete
from disbench.reports.statistics.intervals import over_seeds
from disbench.reports.statistics.verdicts import above, below, overall, within
from disbench.studies.planning.claims import known_claims
from support.follow_ups import Files, cheng_results, estimator_results, findings
from support.metrics import metric
from support.reports import blocks, data, make_results, words


def gaps(results):
    """[seeds] by (method, strength)."""
    tc = results.scores.query("metric == 'gaussian_tc'").merge(results.runs, on="run_id")
    tc = tc.pivot(index="seed", columns=["representation", "method", "strength"], values="value")
    return tc["mean"] - tc["sampled"]


def ends(estimate):
    return pytest.approx((estimate.low, estimate.high))


def test_every_claim_has_a_judge_that_is_silent_on_other_studies():
    assert set(JUDGES) == {n for n, claim in known_claims().items() if claim.paper == "cheng2020"}
    for results in (make_results(), make_results(seeds=0)):
        assert not [each for name in JUDGES for each in findings(JUDGES, name, results)]


@pytest.mark.parametrize(
    ("name", "make", "opposite"),
    [
        ("factor_vae_has_tc_gap", cheng_results, {"gaps": (-1, 0)}),
        ("rtc_vae_shrinks_tc_gap", cheng_results, {"gaps": (1, 1.5)}),
        ("rtc_vae_eliminates_tc_gap", cheng_results, {"gaps": (1, 0.3)}),
        ("dip_vae_means_uncorrelated", cheng_results, {"tc_active": 0.3}),
        ("dip_vae_means_dependent", cheng_results, {"information": 0.02}),
        ("rtc_vae_disintegrates_factors", cheng_results, {"split": 0, "seeds": 40}),
        ("mws_underestimates", lambda mws=-1: estimator_results(mws), {"mws": 1}),
        ("mss_overestimates", estimator_results, {"mss0": -1, "mss1": -1}),
        ("mss1_closer_than_mss0", estimator_results, {"mss1": -2}),
    ],
)
def test_planted_effects_are_supported_and_their_opposites_contradicted(name, make, opposite):
    assert overall(findings(JUDGES, name, make())) == "supported"
    assert overall(findings(JUDGES, name, make(**opposite))) == "contradicted"


def test_the_gap_shrinks_by_a_paired_test_at_the_shared_strengths():
    results = cheng_results(strengths=3)
    runs = results.runs.query("method != 'rtc_vae' or strength < 3")
    (finding,) = findings(JUDGES, "rtc_vae_shrinks_tc_gap", replace(results, runs=runs))
    rtc, factor = (gaps(results)[m][[1, 2]].mean(axis=1) for m in ("rtc_vae", "factor_vae"))
    assert tuple(stats.ttest_rel(rtc, factor).confidence_interval()) == ends(finding.estimate)

    apart = results.runs.query("(method == 'rtc_vae') == (strength == 1)")
    (finding,) = findings(JUDGES, "rtc_vae_shrinks_tc_gap", replace(results, runs=apart))
    assert finding.verdict == "inconclusive"
    assert "no setting" in finding.estimate.reason


def test_a_seed_that_lacks_a_strength_is_left_out():
    results = cheng_results()
    lost = results.runs.query("seed == 0 and strength == 2")["run_id"]
    unfinished = replace(results, scores=results.scores[~results.scores["run_id"].isin(lost)])
    (finding,) = findings(JUDGES, "factor_vae_has_tc_gap", unfinished)
    expected = stats.ttest_1samp(gaps(results)["factor_vae"].mean(axis=1)[1:], 0)
    assert tuple(expected.confidence_interval()) == ends(finding.estimate)
    assert "pooled over strength" in finding.scope
    assert complete(pd.DataFrame({"a": [np.nan, np.nan]})).empty


@pytest.mark.parametrize(
    ("axis", "verdict"), [("model.latent_dim", "inconclusive"), ("training.steps", "supported")]
)
def test_the_methods_may_differ_in_training_but_not_in_model(axis, verdict):
    results = cheng_results()
    runs = results.runs.assign(**{axis: np.where(results.runs["method"] == "rtc_vae", 4, 20)})
    results = replace(results, runs=runs, axes=(axis,))
    (finding,) = findings(JUDGES, "rtc_vae_shrinks_tc_gap", results)
    assert finding.verdict == verdict


def test_a_strength_without_any_score_is_counted():
    results = cheng_results()
    lost = results.runs.query("strength == 2")["run_id"]
    diverged = replace(results, scores=results.scores[~results.scores["run_id"].isin(lost)])
    (finding,) = findings(JUDGES, "rtc_vae_eliminates_tc_gap", diverged)
    assert "6 of 12 runs lack a score" in finding.scope


def test_one_seed_or_unknown_seeds_decide_nothing():
    results = cheng_results()
    unknown = replace(results, runs=results.runs.assign(seed=None, strength=None))
    for each in (cheng_results(seeds=1), unknown):
        found = [finding for name in JUDGES for finding in findings(JUDGES, name, each)]
        assert len(found) == 8
        assert {(f.verdict, f.estimate.reason) for f in found} == {
            ("inconclusive", "one seed gives no interval")
        }


def test_estimators_are_judged_only_where_the_closed_form_is_true():
    assert not findings(JUDGES, "mws_underestimates", estimator_results(architecture="mlp"))
    assert not findings(JUDGES, "mss_overestimates", estimator_results(sizes=(2, 4)))


def test_null_data_are_seldom_supported():
    random = np.random.default_rng(0)
    means = [over_seeds(seeds) for seeds in random.normal(size=(300, 6))]
    assert np.mean([above(each) == "supported" for each in means]) <= 0.05
    at_margin = [over_seeds(seeds) for seeds in random.normal(0.1, 0.02, (300, 6))]
    assert np.mean([within(each, 0.1) == "supported" for each in at_margin]) <= 0.05
    # All Gaussians share one error, as large as the bound allows.
    grids = [over_grid(np.full(8, error), np.ones(8)) for error in random.normal(size=1000)]
    assert np.mean([below(each) == "supported" for each in grids]) <= 0.05


@pytest.mark.parametrize("seeds", [2, 6, 10])
def test_the_share_of_seeds_has_the_exact_binomial_interval(seeds):
    shares = [share_of_seeds(np.arange(seeds) < count) for count in range(seeds + 1)]
    assert shares[1].low == pytest.approx(stats.beta.ppf(0.025, 1, seeds))
    supported = [above(share, MIN_SHARE) == "supported" for share in shares]
    assert 0 < stats.binom.pmf(range(seeds + 1), seeds, MIN_SHARE) @ supported <= 0.025


@pytest.mark.slow
@pytest.mark.parametrize(("dimensions", "correlation"), [(2, 0), (2, 0.99), (10, 0.4)])
def test_the_error_bound_exceeds_the_spread_of_real_estimates(dimensions, correlation):
    rows, size, batches = 400, 50, 4
    covariance = correlation + (1 - correlation) * np.eye(dimensions)
    errors = []
    for seed in range(25):
        mean = np.random.default_rng(seed).multivariate_normal(
            np.zeros(dimensions), covariance, rows
        )
        factors, logvar = np.zeros((rows, 0), int), np.full(mean.shape, np.log(0.01))
        scorer = metric(
            "tc_estimates", seed=seed, num_train=rows, batch_size=size, num_batches=batches
        )
        *estimates, truth = scorer.measure(Codes(mean, factors, mean[:0], factors[:0], logvar))
        errors.append(np.subtract(estimates, truth))
    spread = np.std(errors, axis=0, ddof=1)
    assert spread.min() > 0
    assert spread.max() < error_bound(dimensions, size * batches, rows)


@pytest.mark.filterwarnings("error")
def test_the_gap_has_students_interval_over_seeds():
    results = cheng_results(datasets=("a", "b"))
    table = data(blocks(tc_gap, results), "tc_gap").set_index(["dataset", "method"])
    tc = results.scores.merge(results.runs).query(
        "metric == 'gaussian_tc' and dataset == 'b' and method == 'factor_vae'"
    )
    tc = tc.pivot_table("value", "seed", "representation")
    expected = stats.ttest_rel(tc["mean"], tc["sampled"]).confidence_interval()
    assert table.loc[("b", "factor_vae"), ["low", "high"]].tolist() == pytest.approx(expected)


@pytest.mark.filterwarnings("error")
def test_the_bias_of_each_form_is_given_by_dimension_with_its_constants():
    shown = blocks(tc_estimators, estimator_results(mws=9, mss1=0.5))
    bias = data(shown, "tc_estimator_bias").set_index("dimensions").loc[4]
    assert bias[["tc_mws", "tc_mss1", "runs"]].tolist() == pytest.approx([27, 1.5, 3])
    assert bias["tc_mws_training"] == pytest.approx(27 - 3 * np.log(500 * 10_000))
    assert "B = 500 and N = 10,000" in words(shown)
    assert "Pooled over dataset.determinant." in words(shown)


@pytest.mark.filterwarnings("error")
def test_estimates_of_trained_models_get_a_warning_and_no_figure():
    shown = blocks(tc_estimators, estimator_results(architecture="mlp"))
    assert not any(map(callable, shown))
    assert any(isinstance(block, Note) and block.warning for block in shown)


@pytest.mark.filterwarnings("error")
def test_the_typical_run_has_the_median_mig_on_one_dataset():
    results = cheng_results(datasets=("cars3d", "shapes3d"), seeds=3, strengths=3)
    shown = blocks(latent_structure, replace(results, files=Files()))
    entries = data(shown, "latent_matrices")
    mig = results.scores.merge(results.runs).query("metric == 'mig' and dataset == 'shapes3d'")
    medians = mig[mig["value"] == mig.groupby("method")["value"].transform("median")]
    assert set(entries["run_id"]) == set(medians["run_id"])
    shares = entries.query("matrix == 'mutual_information_over_entropy' and value > 0")
    # Both factors share log 2 nats with a latent; they have 2 and 4 values.
    assert shares.groupby("factor")["value"].mean().to_dict() == pytest.approx(
        {"shape": 1, "size": 0.5}
    )
    assert "no representation tables" in words(blocks(latent_structure, results))
    assert not blocks(latent_structure, replace(results, imported=True))
