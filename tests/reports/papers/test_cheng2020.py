"""The sections of Cheng et al. 2020."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from disbench.benchmark.scoring.inputs import Codes
from disbench.reports.content import Note
from disbench.reports.papers.cheng2020 import latent_structure, tc_estimators, tc_gap
from disbench.reports.papers.cheng2020.tc_estimators import error_bound, over_grid
from disbench.reports.statistics.intervals import over_seeds
from disbench.reports.statistics.verdicts import above, below, within
from support.follow_ups import Files, cheng_results, estimator_results
from support.metrics import metric
from support.reports import blocks, data, words


def test_null_data_are_seldom_supported():
    random = np.random.default_rng(0)
    means = [over_seeds(seeds) for seeds in random.normal(size=(300, 6))]
    assert np.mean([above(each) == "supported" for each in means]) <= 0.05
    at_margin = [over_seeds(seeds) for seeds in random.normal(0.1, 0.02, (300, 6))]
    assert np.mean([within(each, 0.1) == "supported" for each in at_margin]) <= 0.05
    # All Gaussians share one error, as large as the bound allows.
    grids = [over_grid(np.full(8, error), np.ones(8)) for error in random.normal(size=1000)]
    assert np.mean([below(each) == "supported" for each in grids]) <= 0.05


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
