"""The command against disentanglement_lib's values on exactly the same rows."""

import json

import pytest

from support.scoring import score_file

CASES = ["case1_disentangled", "case2_rotated", "case3_split", "case4_sincos", "case5_dead"]
QUICK = {
    "mig": ("discrete_mig", 1e-6),
    "modularity": ("modularity_score", 1e-6),
    "sap": ("SAP_score_discrete", 0.002),
    "sap_continuous": ("SAP_score_continuous", 1e-6),
    "irs": ("IRS", 1e-6),
    "gaussian_tc": ("gaussian_total_correlation", 1e-6),
    "wasserstein_correlation": ("gaussian_wasserstein_correlation", 1e-6),
    "mutual_information": ("mutual_info_score", 1e-6),
    "explicitness": ("explicitness_score_test", 0.002),
}
DCI = {
    "dci_disentanglement": ("disentanglement", 0.005),
    "dci_completeness": ("completeness", 0.005),
    "dci_informativeness": ("informativeness_test", 0.015),
}


def assert_matches(reference, case, scores, keys):
    for name, (key, tolerance) in keys.items():
        file = "expected_sklearn020.json" if name == "explicitness" else "expected.json"
        values = json.loads((reference / file).read_text())[case]
        expected = values.get(f"{key}_live_dims", values[key])
        assert scores[name] == pytest.approx(expected, abs=tolerance), name


@pytest.mark.parametrize("case", CASES)
def test_scores_match(reference, case):
    outcome = score_file(reference / f"{case}.parquet", metrics=",".join(QUICK))
    assert_matches(reference, case, outcome.scores, QUICK)


@pytest.mark.slow
@pytest.mark.parametrize("case", ["case2_rotated", "case3_split", "case5_dead"])
def test_the_default_set_matches_with_dci(reference, case):
    outcome = score_file(reference / f"{case}.parquet", metrics=None)
    assert_matches(reference, case, outcome.scores, QUICK | DCI)
