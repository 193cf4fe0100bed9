"""Constant and continuous factors, repeated rows, and columns that a metric does not read."""

import numpy as np
import pandas as pd
import pytest

import disbench
from disbench.benchmark.scoring.metric import METRICS, TableMetric
from support.metrics import SMALL, TABLE_METRICS, metric, table_inputs
from support.scoring import sample_table, score_frame

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
TABLE = sample_table()
FACTORS, MEAN = (TABLE.filter(like=prefix).to_numpy() for prefix in ("factor", "mean"))
LOGVAR = np.full(MEAN.shape, -3.0)
SMOOTH = np.random.default_rng(1).lognormal(size=(240, 2))


def quick(name, **settings):
    sizes = {key: value for key, value in SMALL.items() if key in METRICS.get(name).model_fields}
    return {name: sizes | settings}


def from_codes(codes, factors, **options):
    return disbench.score(codes, factors, logvar=np.full(codes.shape, -3.0), **options)


def from_encoder(codes, factors, **options):
    def encoder(images):
        return images.flatten(1), images.flatten(1) * 0 - 3

    return disbench.score_encoder(encoder, (codes[:, None, None], factors), **options)


PATHS = pytest.mark.parametrize("scores_of", [from_codes, from_encoder])


@PATHS
def test_a_constant_factor_is_left_out(scores_of):
    names = [name for name in TABLE_METRICS if METRICS.get(name).reads_factors]
    names += ["beta_vae_score", "factor_vae_score"] * (scores_of is from_encoder)
    metrics = [quick(name) for name in names]
    with pytest.warns(UserWarning, match=r"factors\[:, 0\] is the same for every image"):
        found = scores_of(MEAN, np.c_[np.full(240, 7), FACTORS], metrics=metrics)
    assert found == scores_of(MEAN, FACTORS, metrics=metrics)
    assert None not in (found["mig"], found["factor_vae_score_table"])


def test_a_factor_that_varies_only_in_the_test_rows_is_left_out(tmp_path):
    table = TABLE.assign(factor_held=(TABLE.split == "test") * 1)
    found, usual = (score_frame(tmp_path, t, metrics="mig,modularity") for t in (table, TABLE))
    assert found.scores == usual.scores and "same for every train row" in found.messages


@PATHS
@pytest.mark.parametrize(("skipped", "kept"), [("0", [0, 1]), ("1", [1]), ("0 2", [0])])
def test_skip_factors_counts_the_constant_one_too(scores_of, skipped, kept):
    factors = np.c_[np.zeros(240), FACTORS]
    found = scores_of(MEAN, factors, metrics=[quick("mig_chen", skip_factors=skipped)])
    assert found == scores_of(MEAN, FACTORS[:, kept], metrics=[quick("mig_chen")])


@pytest.mark.parametrize("name", TABLE_METRICS)
def test_a_metric_declares_what_it_reads(name):
    def values(factors=FACTORS, logvar=LOGVAR, **traits):
        inputs = table_inputs(factors, MEAN, logvar, 60, **traits)
        inputs.kinds = ("mean",)
        return metric(name, **SMALL).evaluate(inputs)

    usual, kind = values(), METRICS.get(name)
    assert kind.reads_factors == (values(factors=FACTORS[:, :0]) != usual)
    assert kind.reads_posterior == (values(logvar=None, prior=np.float32(MEAN)) != usual)


@PATHS
@pytest.mark.parametrize("factors", [SMOOTH, SMOOTH * np.nan, np.full((240, 1), "a")])
def test_no_factor_hinders_a_metric_that_reads_none(scores_of, factors):
    found = scores_of(MEAN, factors, metrics="gaussian_tc")
    assert found == scores_of(MEAN, None, metrics="gaussian_tc")
    expected = -np.linalg.slogdet(np.corrcoef(MEAN.T))[1] / 2
    assert found["gaussian_tc"] == pytest.approx(expected, abs=0.004)


@PATHS
def test_continuous_factors_hinder_only_metrics_of_classes(scores_of):
    found = scores_of(SMOOTH, SMOOTH, metrics="sap_continuous,gaussian_tc")
    assert found["sap_continuous"] == pytest.approx(1 - np.corrcoef(SMOOTH.T)[0, 1] ** 2, abs=0.01)
    with pytest.raises(disbench.InputError, match=r"need classes: mig\. .* --bins N"):
        scores_of(SMOOTH, SMOOTH, metrics="mig,irs,gaussian_tc")


@PATHS
@pytest.mark.parametrize("factors", [SMOOTH, np.arange(480).reshape(2, -1).T // 20 / 7])
def test_bins_are_quantiles(scores_of, factors):
    classes = pd.DataFrame(factors).apply(pd.qcut, q=4, labels=False)
    found = scores_of(SMOOTH, factors, metrics="mig", bins=4)
    assert found == scores_of(SMOOTH, classes, metrics="mig")


def test_bins_spare_classes_and_the_metrics_of_numbers(tmp_path):
    found, usual = (score_frame(tmp_path, TABLE, *options) for options in (["--bins", "2"], []))
    assert found.scores == usual.scores and "No factor is continuous" in found.messages
    assert "from 2 to 1,000" in score_frame(tmp_path, TABLE, "--bins", "1").messages
    binned, raw = (from_codes(MEAN, SMOOTH, metrics="sap_continuous", bins=n) for n in (2, None))
    assert binned == raw


def test_a_bad_logvar_hinders_only_what_reads_it():
    logvar = np.where(np.arange(240)[:, None] == 5, -np.inf, LOGVAR)
    found = disbench.score(MEAN, FACTORS, logvar=logvar, metrics="mig")
    assert found == disbench.score(MEAN, FACTORS, metrics="mig")
    for options in ({"metrics": "mmd"}, {"metrics": "mig", "representation": "sampled"}):
        with pytest.raises(disbench.InputError, match="row 5"):
            disbench.score(MEAN, FACTORS, logvar=logvar, **options)


def test_too_many_latents_are_a_limit():
    with pytest.raises(disbench.InputError, match="2,048 latents, over the limit of 1,024"):
        disbench.score(np.zeros((3, 2_048)), None)


def test_repeated_test_rows_are_counted_and_disjoint_leaves_them_out(tmp_path):
    table = pd.concat([TABLE, TABLE[:20].assign(split="test")])
    assert "About sap: 20% of the test rows repeat" in score_frame(tmp_path, table).messages
    found, usual = (score_frame(tmp_path, t, "--set", "disjoint=true") for t in (table, TABLE))
    assert found.scores == usual.scores
    assert "leaves out the 20 test rows" in found.messages and "About" not in found.messages


def test_without_a_split_disjoint_counts_each_image_once():
    codes, factors = np.tile(MEAN, (3, 1)), np.tile(FACTORS, (3, 1))
    with pytest.warns(UserWarning, match="About mig: Only 240 images stand behind the 720"):
        disbench.score(codes, factors, metrics="mig")
    found = disbench.score(codes, factors, metrics={"sap": {"disjoint": True}})
    assert found == disbench.score(MEAN, FACTORS, metrics="sap")


def test_an_encoder_is_warned_of_repeats():
    with pytest.warns(UserWarning, match="About sap: 100% of the test rows repeat"):
        from_encoder(MEAN, FACTORS, metrics="sap")


def test_a_plugins_score_outside_its_range_gets_a_warning():
    class Percent(TableMetric):
        name = "percent"
        scores = ("percent",)
        range = (0, 1)

        def measure(self, codes):
            return [75]

    METRICS.register(Percent)
    try:
        with pytest.warns(UserWarning, match=r"percent is 75, outside .* \(0.0, 1.0\)"):
            assert disbench.score(MEAN, FACTORS, metrics="percent") == {"percent": 75}
    finally:
        METRICS.remove(Percent)
