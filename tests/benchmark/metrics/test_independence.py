import numpy as np
import pytest

from disbench.benchmark.metrics.interventions.base import require_independent
from disbench.benchmark.scoring.inputs import Undefined
from support.metrics import FactorImages, LinearModel, metric, model_inputs

DSPRITES = (3, 6, 40, 32, 32)


def sample(rows, seed=0):
    chosen = np.random.default_rng(seed).choice(np.prod(DSPRITES), rows, replace=False)
    return np.stack(np.unravel_index(chosen, DSPRITES), axis=1)


def part_of_a_grid(keep):
    images = FactorImages((10, 10, 12))
    rows = keep(images.factors.astype(int))
    images.factors, images.pixels = images.factors[rows], images.pixels[rows]
    return images


def scores(name, images):
    inputs = model_inputs(LinearModel(np.eye(3)), images)
    return metric(name, num_train=300, num_test=200).evaluate(inputs)


@pytest.mark.parametrize("rows", [300, 2000, 20_000])
def test_chance_is_told_from_dependence(rows):
    for seed in range(3):
        factors = sample(rows, seed)
        require_independent(factors, "abcxy")
        factors[:, 4] = (factors[:, 3] + factors[:, 4] % 8) % 32
        with pytest.raises(Undefined, match="'x' and 'y' are dependent"):
            require_independent(factors, "abcxy")


def test_a_factor_that_names_the_image_cannot_be_held():
    factors = np.stack([np.arange(200) % 4, np.arange(200)], axis=1)
    with pytest.raises(Undefined, match="'id' has 200 values in 200 images"):
        require_independent(factors, ["kind", "id"])


@pytest.mark.parametrize("name", ["beta_vae_score", "factor_vae_score"])
def test_a_random_part_of_a_grid_is_scored_and_a_correlated_one_is_not(name):
    half = part_of_a_grid(lambda factors: np.random.default_rng(0).random(len(factors)) < 0.5)
    assert scores(name, half)[0].value == 1
    band = part_of_a_grid(lambda factors: abs(factors[:, 0] - factors[:, 1]) < 3)
    for score in scores(name, band):
        assert score.value is None
        assert "'f0' and 'f1' are dependent" in score.reason
