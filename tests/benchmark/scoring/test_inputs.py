"""What holds for every registered metric, and how MetricInputs supplies its rows."""

import subprocess
import sys
from collections import OrderedDict

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from disbench.benchmark import draws
from disbench.benchmark.errors import InputError
from disbench.benchmark.scoring.inference import Inference
from disbench.benchmark.scoring.inputs import MetricInputs
from disbench.benchmark.scoring.metric import METRICS
from disbench.benchmark.scoring.representation import Representation
from support.metrics import (
    SMALL,
    TABLE_METRICS,
    FactorImages,
    LinearModel,
    metric,
    model_inputs,
    score,
    table_inputs,
)

WEIGHTS = np.random.default_rng(0).normal(size=(3, 3))
MEAN_ONLY = {
    *("elbo", "udr", "mig_chen", "monte_carlo_tc", "mmd", "tc_estimates"),
    *("active_latents", "omniscient_latents", "factor_disintegration"),
    *("grouped_tc", "minibatch_entropy", "psnr", "unfairness"),
}


def test_the_protocols_set_and_sizes():
    chosen = {name for name, kind in METRICS.all().items() if kind.in_protocol}
    assert chosen == {
        *("beta_vae_score", "factor_vae_score", "mig", "modularity", "explicitness", "dci", "irs"),
        *("sap", "sap_continuous", "downstream_logistic", "downstream_trees", "elbo"),
        *("gaussian_tc", "wasserstein_correlation", "mutual_information"),
    }
    assert metric("sap").identity() == {"num_train": 10_000, "num_test": 5_000, "seed": 0}
    assert metric("elbo").identity() == {"num_images": 64_000, "seed": 0}


@pytest.mark.parametrize("jitter", [0, 0.2])
def test_scores_depend_on_neither_order_nor_storage_nor_global_state(tmp_path, jitter, few_trees):
    images = FactorImages(jitter=jitter)
    metrics = [metric(name, seed=seed, **SMALL) for name in METRICS.all() for seed in (0, 3)]
    inputs = model_inputs(LinearModel(WEIGHTS), images)
    state = np.random.get_state()  # noqa: NPY002
    together = {each: each.evaluate(inputs) for each in metrics}
    np.testing.assert_equal(np.random.get_state(), state)  # noqa: NPY002

    pq.write_table(pa.table(inputs.table.to_columns()), tmp_path / "table.parquet")
    stored = Representation.from_columns(pq.read_table(tmp_path / "table.parquet").to_pydict())
    for each in reversed(metrics):
        alone = MetricInputs(stored, lambda: Inference(LinearModel(WEIGHTS), images))
        assert each.evaluate(alone) == together[each]
        kinds = ["mean"] if each.name in MEAN_ONLY else ["mean", "sampled"]
        assert [(s.representation, s.name) for s in together[each]] == [
            (kind, name) for kind in kinds for name in each.scores
        ]


@pytest.mark.parametrize("name", METRICS.all())
@pytest.mark.parametrize(
    "settings", [{}, {"seed": 1}, {"num_train": 10_001}, {"num_test": 5_001}, {"num_test": 5_000}]
)
def test_needs_model_says_whether_the_model_is_loaded(name, settings, monkeypatch):
    class Opened(Exception):
        pass

    def refuse():
        raise Opened

    table = Inference(LinearModel(WEIGHTS), FactorImages()).table()
    if name == "udr" and settings == {"num_train": 10_001}:
        with pytest.raises(InputError, match="num_train"):  # its peers have no more rows
            METRICS.get(name).parse(settings, name)
        return
    chosen = metric(name, **settings)
    if name in TABLE_METRICS:  # these two are costly, and are given no way to the model
        monkeypatch.setattr(type(chosen), "measure", lambda self, codes: [0] * len(self.scores))
        monkeypatch.setattr(type(chosen), "matrix", lambda self, codes: None)
    try:
        chosen.evaluate(MetricInputs(table, refuse))
    except Opened:
        assert chosen.needs_model
    else:
        assert not chosen.needs_model


def test_only_the_scores_that_draw_images_need_the_model_by_default():
    needy = {name for name, kind in METRICS.all().items() if kind().needs_model}
    assert needy == {"beta_vae_score", "factor_vae_score", "elbo", "psnr", "unfairness"}


@pytest.mark.parametrize(
    ("name", "stored"), [("mig", "mutual_information"), ("sap_continuous", "r2")]
)
def test_a_matrix_comes_with_each_representation(name, stored):
    factors = FactorImages((2, 3)).factors
    inputs = table_inputs(factors, factors[:, [1, 0, 1]], np.full((6, 3), -40))
    mean, sampled = (each.matrix for each in metric(name, num_train=6).evaluate(inputs))
    assert mean.name == sampled.name == stored
    peaks = np.log([2, 3]) if name == "mig" else 1
    np.testing.assert_allclose(mean.values, peaks * np.eye(2)[[1, 0, 1]], atol=1e-12)
    assert score(name, table_inputs(factors, factors), "sampled", num_train=6).matrix is None


def test_the_model_is_loaded_once(few_trees):
    inference, opened = Inference(LinearModel(WEIGHTS), FactorImages()), []
    inputs = MetricInputs(inference.table(), lambda: opened.append(1) or inference)
    for name in METRICS.all():
        metric(name, seed=1, **SMALL).evaluate(inputs)
    assert len(opened) == 1


@pytest.mark.parametrize("jitter", [0, 0.2])
@pytest.mark.parametrize("kind", ["mean", "sampled"])
def test_fewer_rows_are_a_prefix_of_more(kind, jitter):
    inputs = model_inputs(LinearModel(WEIGHTS), FactorImages(jitter=jitter))
    few, many = inputs.codes(kind, 0, 51, 33), inputs.codes(kind, 0, 12_000, 6_000)
    assert (len(many.train), len(many.test)) == (12_000, 6_000)
    np.testing.assert_array_equal(few.train, many.train[:51])
    np.testing.assert_array_equal(few.test, many.test[:33])
    np.testing.assert_array_equal(few.test_factors, many.test_factors[:33])


def test_samples_follow_the_posterior_with_independent_noise():
    mean, logvar = np.tile([3.0, -1.0], (8000, 1)), np.tile(np.log([4.0, 0.01]), (8000, 1))
    codes = table_inputs(np.zeros((8000, 1), int), mean, logvar, 4000).codes(
        "sampled", 0, 4000, 4000
    )
    noise = (np.hstack([codes.train, codes.test]) - [3, -1, 3, -1]) / [2, 0.1, 2, 0.1]
    np.testing.assert_allclose(noise.mean(axis=0), 0, atol=0.06)
    np.testing.assert_allclose(np.cov(noise.T), np.eye(4), atol=0.08)


def test_kept_noise_stays_within_its_budget_and_changes_nothing(monkeypatch):
    monkeypatch.setattr(draws, "_noise", OrderedDict())
    monkeypatch.setattr(draws, "_NOISE_BUDGET_BYTES", 1000)
    zeros = np.zeros((50, 2), np.float32)
    first, second = (
        [draws.sample_posteriors(zeros, zeros, 0, seed, "test") for seed in (0, 0, 1, 2, 3)]
        for _ in range(2)
    )
    np.testing.assert_array_equal(first, second)
    np.testing.assert_array_equal(first[0], first[1])
    assert sum(kept.nbytes for kept in draws._noise.values()) == 800


def test_without_variances_only_the_mean_is_scored():
    factors = FactorImages().factors
    inputs = table_inputs(factors, factors)
    assert score("mig", inputs, num_train=60).value == pytest.approx(1)
    assert "logvar" in score("mig", inputs, "sampled", num_train=60).reason


@pytest.mark.parametrize(
    "settings", [{"num_train": 1}, {"num_test": 10**9}, {"seed": -1}, {"num_train": True}]
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        METRICS.get("sap").parse(settings, "metrics.sap")


def test_closed_forms_import_neither_torch_nor_scikit_learn(tmp_path):
    table = Inference(LinearModel(WEIGHTS), FactorImages()).table()
    np.savez(tmp_path / "table.npz", **table.to_columns())
    script = """
import sys, numpy
from disbench.benchmark.scoring.metric import METRICS
from disbench.benchmark.scoring.inputs import MetricInputs, Representation
inputs = MetricInputs(Representation.from_columns(numpy.load("table.npz")), None)
names = "mig modularity sap sap_continuous irs gaussian_tc wasserstein_correlation".split()
scores = [METRICS.get(name)().evaluate(inputs) for name in names]
print(len(scores), sorted({"torch", "sklearn"} & set(sys.modules)))
"""
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert done.stdout == "7 []\n"
