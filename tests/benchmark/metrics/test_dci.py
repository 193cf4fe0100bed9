import json

import numpy as np
import pyarrow.parquet as pq
import pytest

from disbench.benchmark.metrics.prediction.dci import Dci, concentration
from disbench.benchmark.scoring.inputs import MetricInputs
from disbench.benchmark.scoring.representation import Representation
from support.metrics import no_inference, table_inputs

FACTORS = np.tile(np.indices((2, 3, 4)).reshape(3, -1).T, (4, 1))  # the last quarter tests


def dci(factors, mean, num_test=24):
    metric = Dci(num_train=len(mean) - num_test, num_test=num_test)
    return metric.evaluate(table_inputs(factors, mean, num_test=num_test))[:3]


def values(factors, mean):
    return [score.value for score in dci(factors, mean)]


@pytest.mark.parametrize("case", ["case2_rotated", "case3_split", "case5_dead"])
def test_matches_disentanglement_lib(reference, case):
    table = Representation.from_columns(pq.read_table(reference / f"{case}.parquet").to_pydict())
    found = Dci(num_train=2000, num_test=1000).evaluate(
        MetricInputs(table, no_inference, kinds=["mean"])
    )
    for name in ("expected.json", "expected_sklearn020.json"):
        expected = json.loads((reference / name).read_text())[case]
        assert [score.value for score in found] == [
            pytest.approx(expected["disentanglement"], abs=0.005),
            pytest.approx(expected["completeness"], abs=0.005),
            pytest.approx(expected["informativeness_test"], abs=0.015),
        ]
    matrices = json.loads((reference / "matrices.json").read_text())[case]
    assert found[0].matrix.name == "importance"
    np.testing.assert_allclose(found[0].matrix.values, matrices["importance"], atol=0.005)


def test_rows_count_by_their_weight():
    weights = np.array([[0.5, 0], [0.5, 0.5], [0, 0.5], [0, 0]])
    assert concentration(weights, "factors") == pytest.approx(0.5)
    assert concentration(weights.T, "latents") == pytest.approx(1 - np.log(2) / np.log(4))


def test_perfect_codes_score_one_beside_constant_latents():
    mean = np.hstack([FACTORS, np.ones((96, 2))])
    assert values(FACTORS, mean) == pytest.approx([1, 1, 1], abs=1e-6)


def test_a_copy_of_every_latent_costs_completeness_alone():
    expected = [1, 1 - np.log(2) / np.log(6), 1]
    assert values(FACTORS, np.hstack([FACTORS, FACTORS])) == pytest.approx(expected, abs=1e-6)


def test_constant_latents_give_zeros_and_chance():
    assert values(FACTORS, np.ones((96, 3))) == pytest.approx([0, 0, (1 / 2 + 1 / 3 + 1 / 4) / 3])


def test_fewer_latents_than_factors():
    mean = np.stack([FACTORS[:, 0], 4 * FACTORS[:, 1] + FACTORS[:, 2]], axis=1)
    expected = [1 - 2 / 3 * np.log(2) / np.log(3), 1, 1]
    assert values(FACTORS, mean) == pytest.approx(expected, abs=1e-6)


def test_one_latent_has_no_completeness():
    disentanglement, completeness, informativeness = dci(FACTORS, FACTORS @ [[12], [4], [1]])
    assert (completeness.value, completeness.reason) == (
        None,
        "needs at least two latents, but has 1",
    )
    assert [disentanglement.value, informativeness.value] == pytest.approx([0, 1])


def test_one_factor_has_no_disentanglement():
    disentanglement, *others = dci(FACTORS[:, :1], FACTORS)
    assert "two factors" in disentanglement.reason
    assert [score.value for score in others] == pytest.approx([1, 1], abs=1e-6)


def test_a_class_that_only_test_rows_have_counts_as_errors():
    factors = FACTORS.copy()
    factors[-6:, 0] = 9
    assert values(factors, FACTORS)[2] == pytest.approx(1 - 6 / 72)


@pytest.mark.parametrize(
    ("factors", "reason"),
    [
        (FACTORS * 0, "there are no factors"),
        (FACTORS[:, :0], "there are no factors"),
        (np.arange(8000)[:, None] * [0, 1], "factor_1 has 7,976 values and there are 8,000 rows"),
    ],
)
def test_unusable_factors_give_a_reason_and_no_matrix(factors, reason):
    for score in dci(factors, np.arange(len(factors))[:, None]):
        assert (score.value, score.matrix) == (None, None)
        assert reason in score.reason
