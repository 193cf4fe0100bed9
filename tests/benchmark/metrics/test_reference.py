"""Against disentanglement_lib's values on exactly the same rows."""

import json

import numpy as np
import pyarrow.parquet as pq
import pytest

from disbench.benchmark.scoring.inputs import MetricInputs
from disbench.benchmark.scoring.matrices import mutual_information
from disbench.benchmark.scoring.representation import Representation
from support.metrics import no_inference, score

CASES = ["case1_disentangled", "case2_rotated", "case3_split", "case4_sincos", "case5_dead"]


@pytest.fixture(params=CASES)
def case(request):
    return request.param


@pytest.fixture
def inputs(reference, case):
    columns = pq.read_table(reference / f"{case}.parquet").to_pydict()
    return MetricInputs(Representation.from_columns(columns), no_inference)


@pytest.mark.parametrize(
    ("name", "key", "tolerance"),
    [
        ("mig", "discrete_mig", 1e-6),
        ("modularity", "modularity_score", 1e-6),
        ("sap", "SAP_score_discrete", 0.002),
        ("sap_continuous", "SAP_score_continuous", 1e-6),
        ("gaussian_tc", "gaussian_total_correlation", 1e-6),
        ("irs", "IRS", 1e-6),
        ("wasserstein_correlation", "gaussian_wasserstein_correlation", 1e-6),
        ("mutual_information", "mutual_info_score", 1e-6),
    ],
)
def test_score_matches(reference, case, inputs, name, key, tolerance):
    values = json.loads((reference / "expected.json").read_text())[case]
    expected = values.get(f"{key}_live_dims", values[key])
    found = score(name, inputs, num_train=2000, num_test=1000)
    assert found.value == pytest.approx(expected, abs=tolerance)


def test_mutual_information_matches(reference, case, inputs):
    expected = json.loads((reference / "matrices.json").read_text())[case]["mutual_information"]
    found = mutual_information(inputs.codes("mean", 0, 2000, 0))
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-9)
