"""MCC, MED, R², unfairness, PSNR, DCI with forests, and codes made of tokens."""

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
from sklearn.decomposition import PCA

import disbench
from disbench.benchmark.datasets.distribution import Condition, Distribution
from disbench.benchmark.encoders.base import Encoder
from disbench.benchmark.encoders.running import LoadedEncoder
from disbench.benchmark.errors import InputError
from disbench.benchmark.metrics.interventions.unfairness import total_variation
from disbench.benchmark.scoring.inputs import MetricInputs
from disbench.benchmark.scoring.representation import Representation
from support.metrics import (
    FactorImages,
    LinearModel,
    metric,
    model_inputs,
    no_inference,
    score,
    table_inputs,
    table_scores,
)

# From the authors' code: MCC by Spearman and by Pearson, MED, and top-1 MED.
REFERENCE = {
    "case1_disentangled": (0.98540, 0.99995, 0.66434, 0.74828),
    "case2_rotated": (0.73460, 0.72946, 0.15109, 0.19292),
    "case3_split": (0.96785, 0.98828, 0.70028, 0.82591),
    "case4_sincos": (0.69536, 0.71279, 0.65015, 0.72542),
    "case5_dead": (0.96762, 0.97591, 0.55388, 0.62588),
}
RANDOM = np.random.default_rng(0)
FACTORS = RANDOM.integers((3, 4, 5), size=(600, 3))


@pytest.mark.parametrize("case", REFERENCE)
def test_mcc_and_med_match_the_authors(reference, case):
    table = Representation.from_columns(pq.read_table(reference / f"{case}.parquet").to_pydict())
    inputs = MetricInputs(table, no_inference, kinds=["mean"])
    found = [score("mcc", inputs, num_train=2000, correlation=c) for c in ("spearman", "pearson")]
    found += metric("med", num_train=2000).evaluate(inputs)
    assert [each.value for each in found] == pytest.approx(REFERENCE[case], abs=1e-5)


def test_mcc_needs_a_latent_for_each_factor():
    assert (
        "each of the 3 factors" in table_scores(FACTORS, FACTORS[:, :2], 100, ["mcc"])["mcc"].reason
    )


def test_r_squared_divides_by_the_variance_of_the_whole_grid():
    """The test rows all have the last value, and their codes miss it by one step."""
    train, test = np.tile(np.arange(6), 20)[:, None], np.full((10, 1), 5)
    inputs = table_inputs(np.vstack([train, test]), np.vstack([train, test - 1]), num_test=10)
    found = score("r_squared", inputs, num_train=120, num_test=10, readout="linear")
    assert found.value == pytest.approx(1 - (1 / 5) ** 2 / (7 / (12 * 5)))


def test_the_default_readout_undoes_a_curve():
    codes = np.hstack([np.cos(FACTORS * 1.2), np.sin(FACTORS * 1.2)]).repeat(5, axis=0)
    assert (
        table_scores(FACTORS.repeat(5, axis=0), codes, 100, ["r_squared"])["r_squared"].value > 0.97
    )


def test_on_held_out_images_the_readout_comes_from_training():
    """The codes stop at the last value that training saw. A readout fitted there would be exact."""

    class Stops(LinearModel):
        def encode(self, images):
            return super().encode(images.clamp(max=torch.tensor([1, 1, 0.8])))

    data = Distribution(rule=(Condition("f2", first=4),)).of(FactorImages())
    inputs, sizes = model_inputs(Stops(np.eye(3)), data), {"num_train": 200, "num_test": 50}
    found = [
        score("r_squared", inputs.on(each), readout="linear", **sizes).value
        for each in ("train", "held_out")
    ]
    assert found == pytest.approx([1, 1 - 1 / 2 / 3])  # five values have the variance 2


def test_unfairness(few_trees):
    def unfairness(weights, images=None):
        inputs = model_inputs(LinearModel(weights), images or FactorImages((2, 2)))
        return score("unfairness", inputs, num_train=400, num_points=4000)

    assert unfairness(np.eye(2)).value == 0
    # From a + b, one of the two mixed images is always mistaken: 1/4 for each factor.
    assert unfairness([[1], [1]]).value == pytest.approx(0.25, abs=0.02)
    assert total_variation(np.array([[0, 0], [1, 1], [1, 1]])) == pytest.approx(4 / 9)
    corner = Distribution(rule=(Condition("f0", (0,)), Condition("f1", (0,)))).of(FactorImages())
    inputs = model_inputs(LinearModel(np.eye(3)), corner).on("train")
    assert "have no image" in score("unfairness", inputs).reason


def test_psnr():
    model = LinearModel(np.eye(3))
    assert "no decoder" in score("psnr", model_inputs(model, FactorImages())).reason
    for error, decibels in ((0.1, 20), (0.01, 40), (0, 100)):
        model.reconstruct = lambda images, error=error: images - error
        found = score("psnr", model_inputs(model, FactorImages()), num_images=100)
        assert found.value == pytest.approx(decibels, abs=1e-3)


def test_dci_with_forests_tells_aligned_codes_from_mixed_ones():
    mixed = FACTORS @ np.linalg.qr(np.ones((3, 3)) + np.eye(3))[0]
    aligned, rotated = (
        table_scores(FACTORS, each, 100, ["dci_forest"]) for each in (FACTORS, mixed)
    )
    assert all(each.value > 0.85 for each in aligned.values())
    assert rotated["dci_forest_disentanglement"].value < 0.3


def tokens_of(values):
    """Each number becomes a direction in four dimensions, beside a smaller stray one."""
    directions = np.random.default_rng(1).normal(size=(2, 3, 4))
    return values[..., None] * directions[0] + 0.01 * values[:, ::-1, None] * directions[1]


def test_tokens_count_by_their_first_principal_component(tmp_path):
    tokens = tokens_of(FACTORS + 0.3 * RANDOM.normal(size=FACTORS.shape))
    plain = np.hstack([PCA(1).fit_transform(tokens[:, each]) for each in range(3)])
    np.savez(tmp_path / "codes.npz", codes=tokens, factors=FACTORS)
    given = [(plain, FACTORS), (torch.tensor(tokens), FACTORS), (tmp_path / "codes.npz", None)]
    with pytest.warns(UserWarning, match="small"):
        first, *others = (disbench.score(*each, metrics=["mig", "gaussian_tc"]) for each in given)
    assert others == [pytest.approx(first)] * 2
    tokens[5, 1, 2] = np.nan
    with pytest.raises(InputError, match=r"codes\[5, 1, 2\] is not finite"):
        disbench.score(tokens, FACTORS)


@pytest.mark.filterwarnings("ignore:About")
def test_an_encoder_may_give_tokens():
    def encode(images):
        return tokens_of(images.flatten(1).numpy())

    class Tokens(Encoder):
        def load(self, shape, seed):
            return encode

    data = FactorImages()
    table = LoadedEncoder(Tokens(), 0, data).fit()[1].table()
    assert table.mean.shape[1] == 3
    expected = score("mcc", MetricInputs(table, no_inference), correlation="pearson").value
    own = (data.pixels[:, None, None], data.factors)
    found = disbench.score_encoder(encode, own, metrics={"mcc": {"correlation": "pearson"}})
    assert found["mcc"] == pytest.approx(expected) and expected > 0.999
