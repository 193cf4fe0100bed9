"""What must hold for every table metric, and what degenerate tables give."""

import re

import numpy as np
import pytest
from scipy.stats import kstest, norm

from disbench.benchmark.scoring.metric import METRICS, find_metric
from disbench.studies.plugins.declarations import declarations_of
from support import ROOT
from support.metrics import table_scores

pytestmark = pytest.mark.filterwarnings("error")

PAGE = ROOT / "docs/reference/metrics.md"
DSPRITES = (3, 6, 40, 32, 32)
TEST_ROWS = 100
DECLARED = declarations_of(METRICS.all().values()).scores
DISENTANGLEMENT = {name for name, score in DECLARED.items() if score.kind == "disentanglement"}
ON_TABLES = DISENTANGLEMENT - {"beta_vae_score", "factor_vae_score"}


@pytest.fixture(scope="module", autouse=True)
def small_forests():
    """These properties hold at any size, and a hundred trees would take most of the time."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("disbench.benchmark.metrics.prediction.dci_forest._TREES", 10)
        yield


def perfect_and_noise(sizes, rows, collapsed):
    random = np.random.default_rng(0)
    factors = random.integers(sizes, size=(rows, len(sizes)))
    perfect = 0.01 * random.normal(size=(rows, len(sizes) + collapsed))
    perfect[:, : len(sizes)] += (factors - factors.mean(axis=0)) / factors.std(axis=0)
    return factors, perfect, random.normal(size=perfect.shape)


def documented(heading):
    """{score name: its cells} from the table under a heading."""
    section = PAGE.read_text().split(f"## {heading}\n")[1].split("\n## ")[0]
    rows = [line.strip("| ").split(" | ") for line in section.splitlines() if line[:3] == "| `"]
    return {name: cells for first, *cells in rows for name in re.findall("`(.+?)`", first)}


def metrics_of(scores):
    return {find_metric(name).name for name in scores}


def test_perfect_codes_beat_noise_on_each_disentanglement_score():
    factors, *codes = perfect_and_noise((3, 4, 5), 600, collapsed=0)
    perfect, noise = (table_scores(factors, each, 200, metrics_of(ON_TABLES)) for each in codes)
    assert [name for name in ON_TABLES if perfect[name].value < noise[name].value + 0.1] == []


@pytest.mark.slow
@pytest.mark.parametrize("column", [0, 1], ids=["perfect", "noise"])
def test_the_documented_values_for_perfect_codes_and_noise(column):
    table = documented("Perfect codes and noise")
    factors, *codes = perfect_and_noise(DSPRITES, 15_000, collapsed=5)
    found = table_scores(factors, codes[column], 5_000, metrics_of(table), settings={})
    assert {name: round(found[name].value, 2) for name in table} == pytest.approx(
        {name: float(cells[column]) for name, cells in table.items()}, abs=0.011
    )
    assert metrics_of(ON_TABLES - set(table)) == {"dci_forest"}  # it takes minutes at this size
    assert all(float(perfect) > float(noise) for perfect, noise in table.values())


# Trees break ties between equally good splits, and optimisers stop early.
LOOSE = {"dci": 0.02, "downstream_trees": 0.04, "explicitness": 1e-3, "infomec": 1e-3}
LOOSE |= {"dci_forest": 0.02}


@pytest.mark.parametrize(
    ("seed", "order", "flipped"), [(170, [2, 3, 1, 0], 5), (1, [1, 0, 3, 2], 14)]
)
def test_order_and_sign_of_latents_change_nothing(seed, order, flipped):
    random = np.random.default_rng(seed)
    factors = random.integers((2, 3, 5), size=(400, 3))
    mean = factors @ (np.eye(3, 4) + 0.3 * random.normal(size=(3, 4)))
    mean += 0.3 * random.normal(size=mean.shape) - mean.mean(axis=0)
    signs = [-1 if flipped >> latent & 1 else 1 for latent in range(4)]
    before, after = (table_scores(factors, each, 200) for each in (mean, mean[:, order] * signs))
    del before["mmd"]  # has a test of its own
    del before["tc_round_1"], before["tc_round_2"]  # merge neighbours
    for name, found in before.items():
        tolerance = LOOSE.get(find_metric(name).name, 1e-9)
        assert after[name].value == pytest.approx(found.value, abs=tolerance), name


def test_order_and_sign_change_the_mmd_by_its_sampling_error_alone():
    factors = np.empty((1002, 0), int)
    mean = np.random.default_rng(0).normal([2, 0, -1], [1, 0.1, 2], size=(1002, 3))
    before, after = (
        table_scores(factors, each, 2, ["mmd"], settings={})["mmd"].value
        for each in (mean, mean[:, [2, 0, 1]] * [-1, -1, 1])
    )
    assert after == pytest.approx(before, rel=0.1)


def test_locatellos_construction_entangles_without_changing_the_distribution():
    random = np.random.default_rng(0)
    factors = random.integers(DSPRITES, size=(10_002, 5))
    uniform = (factors + random.uniform(size=factors.shape)) / DSPRITES
    alpha = 0.25
    v = np.sqrt([alpha, *[(1 - alpha) / 4] * 4])
    entangled = norm.cdf(norm.ppf(uniform) @ (np.eye(5) - 2 * np.outer(v, v)))
    assert min(kstest(latent, "uniform").pvalue for latent in entangled.T) > 0.001
    before, after = (
        table_scores(factors, each, 2, ["mig", "gaussian_tc"]) for each in (uniform, entangled)
    )
    assert max(before["gaussian_tc"].value, after["gaussian_tc"].value) < 0.005
    assert after["mig"].value < 0.1 < 0.7 < before["mig"].value


FACTORS, CODES, _ = perfect_and_noise((3, 4, 5), 300, collapsed=0)
# Mixed, since perfect codes score the same under many changes that matter to others.
MIXED = (CODES @ (np.eye(3) + 0.3 * np.random.default_rng(0).normal(size=(3, 3)))).astype(
    np.float32
)
CONSTANT = np.full((300, 2), 0.3)
# In the order of the documented table's columns
DEGENERATE = {
    "some constant latents": (FACTORS, np.hstack([CONSTANT, MIXED])),
    "all latents constant": (FACTORS, CONSTANT[:, [0, 0, 0]]),
    "one latent": (FACTORS, MIXED[:, :1]),
    "one factor": (FACTORS[:, :1], MIXED),
    "no factors": (FACTORS[:, :0], MIXED),
}


def scores_of(factors, mean, num_test=TEST_ROWS):
    """Without the downstream scores that take more rows than these tables have."""
    found = table_scores(factors, mean, num_test)
    return {name: each for name, each in found.items() if not re.search("000$|efficiency", name)}


@pytest.fixture(scope="module")
def ordinary():
    return scores_of(FACTORS, MIXED)


@pytest.mark.parametrize(("column", "case"), list(enumerate(DEGENERATE)))
def test_a_degenerate_table_gives_what_is_documented(ordinary, column, case):
    table = documented("Degenerate input")
    for name, found in scores_of(*DEGENERATE[case]).items():
        cell = table[re.sub(r"^downstream_.*", "downstream_*", name)][column]
        assert (found.value is None) == (cell == "NULL"), name
        if cell == "NULL":
            assert re.search("constant|one value|no factors|least two|(no|a) latent", found.reason)
        elif cell == "same":
            assert found.value == pytest.approx(ordinary[name].value, abs=1e-6), name
        elif cell == "lower":
            assert found.value < ordinary[name].value, name
        elif cell == "higher":
            assert found.value > ordinary[name].value, name
        elif cell != "·":
            assert found.value == pytest.approx(float(cell), abs=1e-9), name


def test_a_factor_that_is_constant_in_the_training_rows_is_left_out(ordinary):
    rare = np.arange(len(FACTORS)) == len(FACTORS) - 1
    found = scores_of(np.insert(FACTORS, 1, rare, axis=1), MIXED)
    assert found == ordinary
    matrix = found["mig"].matrix.values
    assert np.isnan(matrix[:, 1]).all()
    assert (matrix[:, [0, 2, 3]] == ordinary["mig"].matrix.values).all()


def test_fewer_latents_than_factors_leave_every_score_but_mcc_defined():
    found = scores_of(FACTORS, CODES[:, :2])
    assert [name for name, each in found.items() if each.value is None] == ["mcc"]
    assert found["sap_continuous"].value == pytest.approx(2 / 3, abs=0.02)


@pytest.mark.parametrize("rows", [slice(None, 6), slice(-6, None)], ids=["train", "test"])
def test_a_class_that_one_split_lacks_leaves_every_score_defined(rows):
    factors = FACTORS.copy()
    factors[rows, 1] = 9
    found = scores_of(factors, CODES)
    assert [name for name, each in found.items() if each.value is None] == []
    if rows.start:  # six of the 100 test rows are errors for one of the three factors
        ordinary = scores_of(FACTORS, CODES)
        assert ordinary["dci_informativeness"].value == 1
        assert found["dci_informativeness"].value == pytest.approx(1 - 0.06 / 3)
        assert found["mig"] == ordinary["mig"]


def test_183_classes_are_scored(few_trees):
    factors = np.stack([np.arange(732) % 183, np.arange(732) % 2], axis=1)
    found = scores_of(factors, factors / factors.std(axis=0), 183)
    undefined = {name: each.reason for name, each in found.items() if each.value is None}
    assert set(undefined) == {"beta_vae_score_table", "factor_vae_score_table"}
    assert all("183 values" in reason for reason in undefined.values())
    assert found["sap_continuous"].value == pytest.approx(1, abs=1e-3)
    # Twenty bins hold at most log 20 of the factor's log 183 nats.
    assert found["mig"].value == pytest.approx((np.log(20) / np.log(183) + 1) / 2, abs=0.01)


def test_scores_keep_to_their_declared_range_and_direction():
    rare = np.c_[np.arange(300) % 10 == 0, FACTORS[:, 1]]
    outliers = np.random.default_rng(0).standard_cauchy(CODES.shape)
    perfect, mixed = scores_of(FACTORS, CODES), scores_of(FACTORS, MIXED)
    others = [scores_of(rare, 10.0 * rare), scores_of(FACTORS, outliers)]
    for name, found in (item for each in (perfect, mixed, *others) for item in each.items()):
        if found.value is not None:
            inside = np.clip(found.value, *DECLARED[name].range)
            assert found.value == pytest.approx(inside, abs=1e-9), name
    for name, found in perfect.items():  # mixing entangles the latents, and makes them dependent
        score = DECLARED[name]
        if score.kind == "disentanglement" or (score.higher_is_better is False and name != "mmd"):
            gain = (found.value - mixed[name].value) * (1 if score.higher_is_better else -1)
            assert gain >= 0, name
