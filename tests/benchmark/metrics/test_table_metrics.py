"""Known answers, degenerate tables and invariances."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.metrics import mutual_info_score
from sklearn.svm import LinearSVC

from disbench.benchmark.metrics.prediction.sap import svm_accuracy
from disbench.benchmark.scoring.matrices import binned, mutual_information
from support.metrics import FactorImages, table_inputs, table_score

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

NAMES = ["mig", "modularity", "sap", "sap_continuous", "gaussian_tc"]
NAMES += ["irs", "wasserstein_correlation", "mutual_information", "hoyer_sparsity"]
UNBOUNDED = ["gaussian_tc", "wasserstein_correlation", "mutual_information"]
GRID = np.tile(FactorImages((2, 3, 4)).factors.astype(int), (20, 1))
CONSTANT = np.full((len(GRID), 1), 0.1)


def entangled(seed, rows=400):
    random = np.random.default_rng(seed)
    factors = random.integers((2, 5, 9), size=(rows, 3))
    codes = factors / (1, 2, 3) @ random.normal(size=(3, 4)) + random.normal(size=(rows, 4))
    return factors, codes.astype(np.float32)


def test_a_value_on_an_edge_goes_up_and_the_maximum_joins_the_last_bin():
    assert binned(np.arange(21, dtype=np.float32)).tolist() == [*range(20), 19]
    assert len(set(binned(np.full(5, 0.3, np.float32)))) == 1


@pytest.mark.parametrize("seed", range(3))
def test_matrices_equal_scikit_learns(seed):
    factors, mean = entangled(seed, 900)
    factors = 7 * factors - 3  # labels need not count from 0
    factors[:5, 1], factors[-5:, 2] = 100, 100  # classes that one split lacks
    mean[:, 0] = mean[:, 0].round(1)  # ties, and values near edges
    codes = table_inputs(factors, mean, num_test=300).codes("mean", 0, 600, 300)
    for j, k in np.ndindex(4, 3):
        code, factor = mean[:600, j], factors[:600, k]
        bins = np.digitize(code, np.histogram(code, 20)[1][:-1])
        information = mutual_info_score(factor, bins)
        assert codes.shared(mutual_information)[j, k] == pytest.approx(information, abs=1e-12)
        svm = LinearSVC(C=0.01, class_weight="balanced", dual=True, tol=1e-8, random_state=0)
        accuracy = svm.fit(code[:, None], factor).score(mean[600:, [j]], factors[600:, k])
        assert codes.shared(svm_accuracy)[j, k] == accuracy


@pytest.mark.parametrize(
    ("name", "mean", "expected"),
    [
        ("mig", GRID, 1),
        ("mig", GRID[:, :2], 2 / 3),
        ("mig", np.hstack([GRID, GRID]), 0),
        ("mig", np.tile(CONSTANT, 3), 0),
        ("modularity", GRID, 1),
        ("modularity", GRID[:, :1], 1),
        ("modularity", np.hstack([GRID, CONSTANT]), 3 / 4),
        ("modularity", np.tile(CONSTANT, 3), 0),
        ("sap", np.hstack([GRID, GRID]), 0),
        ("sap", np.tile(CONSTANT, 3), 0),
        ("sap_continuous", np.hstack([GRID, CONSTANT]), 1),
        ("sap_continuous", GRID * 1e-7, 0),
        ("gaussian_tc", np.hstack([GRID, CONSTANT]), 0),
        ("gaussian_tc", GRID[:, :1], 0),
        # The variances of the first two factors are 1/4 and 2/3, so 1 − r² = 8/11.
        ("gaussian_tc", GRID @ [[1, 1], [0, 1], [0, 0]], -np.log(8 / 11) / 2),
        ("irs", np.hstack([GRID, CONSTANT]), 1),
        # With the second factor held, the sum strays by 1/2 of its largest deviation, 3/2.
        ("irs", GRID @ [[1], [1], [0]], 2 / 3),
        ("wasserstein_correlation", np.hstack([GRID, CONSTANT]), 0),
        # Two copies of variance v: VC has the eigenvalues 2v² and 0.
        ("wasserstein_correlation", GRID[:, [0, 0]], (4 - 2 * np.sqrt(2)) * 120 / 479),
        ("mutual_information", GRID[:, [0, 1, 1]], np.log(3) / 3),
    ],
)
def test_known_answer(name, mean, expected):
    assert table_score(name, GRID, mean).value == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    ("names", "factors", "mean", "reason"),
    [
        (["mig", "sap", "sap_continuous"], GRID, GRID[:, :1], "two latents"),
        (["mig", "sap", "sap_continuous"], GRID * 0, GRID, "no factors"),
        (["mig", "sap", "sap_continuous"], GRID[:, :0], GRID, "no factors"),
        (["modularity"], GRID[:, :1], GRID, "two factors"),
        (["gaussian_tc"], GRID, np.tile(CONSTANT, 2), "constant"),
        (["gaussian_tc"], GRID, GRID @ [[1, 0.3], [0.1, 0.03], [0, 0]], "linearly dependent"),
    ],
)
def test_undefined_has_a_reason(names, factors, mean, reason):
    for name in names:
        found = table_score(name, factors, mean)
        assert found.value is None
        assert reason in found.reason


@settings(derandomize=True, deadline=None, max_examples=15)
@given(
    seed=st.integers(0, 1000),
    order=st.permutations(range(4)),
    signs=arrays(int, 4, elements=st.sampled_from([-1, 1])),
)
def test_closed_forms_ignore_the_order_of_rows_and_the_order_and_sign_of_latents(
    seed, order, signs
):
    factors, mean = entangled(seed)
    for name in NAMES:
        changed = table_score(name, factors[::-1], (mean[:, order] * signs)[::-1])
        assert changed.value == pytest.approx(table_score(name, factors, mean).value, abs=1e-9)


@settings(derandomize=True, deadline=None, max_examples=80)
@given(data=st.data(), rows=st.integers(2, 12), latents=st.integers(1, 3), count=st.integers(1, 3))
def test_any_finite_table_gets_a_value_in_range_or_a_reason(data, rows, latents, count):
    factors = data.draw(arrays(int, (rows, count), elements=st.integers(-1, 3), fill=st.nothing()))
    values = st.floats(-(2.0**63), 2.0**63, width=32)
    mean = data.draw(arrays(np.float32, (rows, latents), elements=values))
    for name in NAMES:
        found = table_score(name, factors, mean)
        if found.value is None:
            assert found.reason
            assert "not finite" not in found.reason
        else:
            assert found.value >= (-1 if name == "irs" else -1e-9)
            assert name in UNBOUNDED or found.value <= 1 + 1e-9
