import json

import numpy as np
import pyarrow.parquet as pq
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from disbench.benchmark.scoring.inputs import MetricInputs
from disbench.benchmark.scoring.representation import Representation
from support.metrics import no_inference, score, table_inputs

CASES = ["case1_disentangled", "case2_rotated", "case3_split", "case4_sincos", "case5_dead"]
RANDOM = np.random.default_rng(0)
FACTORS = RANDOM.integers([2, 3, 5], size=(400, 3))
MEAN = (FACTORS + RANDOM.normal(size=(400, 3))).astype(np.float32)


def explicitness(factors, mean):
    half = len(mean) // 2
    inputs = table_inputs(factors, mean, num_test=half)
    return score("explicitness", inputs, num_train=half, num_test=half)


def plain(factors, mean):
    model = make_pipeline(
        StandardScaler(), OneVsRestClassifier(LogisticRegression(solver="liblinear"))
    )
    areas = []
    for train, test in zip(*np.split(factors.T, 2, axis=1), strict=True):
        rows, test_rows = np.split(mean.astype(np.float64), 2)
        chances = model.fit(rows, train).predict_proba(test_rows)
        pairs = zip(model.classes_, chances.T, strict=True)
        areas.append(np.mean([roc_auc_score(test == k, p) for k, p in pairs if k in test]))
    return np.mean(areas)


@pytest.mark.parametrize("case", CASES)
def test_matches_disentanglement_lib_under_scikit_learn_020(reference, case):
    table = Representation.from_columns(pq.read_table(reference / f"{case}.parquet").to_pydict())
    values = json.loads((reference / "expected_sklearn020.json").read_text())[case]
    expected = values.get("explicitness_score_test_live_dims", values["explicitness_score_test"])
    found = score("explicitness", MetricInputs(table, no_inference), num_train=2000, num_test=1000)
    assert found.value == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("latents", [1, 2, 3])
def test_agrees_with_a_plain_pipeline_at_any_number_of_latents(latents):
    mean = MEAN[:, :latents]
    assert explicitness(FACTORS, mean).value == pytest.approx(plain(FACTORS, mean))


@pytest.mark.parametrize("rows", [slice(0, 10), slice(-10, None)])
def test_a_class_of_one_split_alone_is_left_out_of_the_average(rows):
    factors = FACTORS.copy()
    factors[rows, 1] = -1  # sorts first, so that a shifted column would show
    assert explicitness(factors, MEAN).value == pytest.approx(plain(factors, MEAN))


def test_183_classes():
    factor = np.tile(np.arange(183), 2)[:, None]
    angle = 2 * np.pi * factor / 183
    assert explicitness(factor, np.hstack([np.sin(angle), np.cos(angle)])).value > 0.99


def test_constant_latents_and_scale_change_nothing():
    padded = np.hstack([np.full((400, 1), 0.1), MEAN * [2.0**-40, -1, 2.0**40]])
    assert explicitness(FACTORS, padded).value == pytest.approx(explicitness(FACTORS, MEAN).value)


@pytest.mark.parametrize(
    ("factor", "mean", "reason"),
    [
        ([0, 1, 0, 1], [3, 3, 3, 3], "every latent is constant"),
        ([1, 1, 0, 1], [0, 1, 2, 3], "there are no factors"),
        ([0, 1, 1, 1], [0, 1, 2, 3], "factor_0 has one value in all test rows"),
        ([0, 1, 2, 3], [0, 1, 2, 3], "no value of factor_0 is in both"),
    ],
)
def test_undefined_cases_give_a_reason(factor, mean, reason):
    found = explicitness(np.array(factor)[:, None], np.array(mean)[:, None])
    assert found.value is None
    assert reason in found.reason
