import numpy as np
import pytest
import torch

from disbench.benchmark.datasets.catalog import open_dataset
from disbench.benchmark.encoders.baselines import PixelPca, RandomNetwork, TrueFactors
from disbench.benchmark.encoders.running import LoadedEncoder
from disbench.benchmark.methods.beta_vae import BetaVae
from disbench.benchmark.metrics.interventions.factor_vae_score import FactorVaeScore
from disbench.benchmark.networks.mlp import Mlp
from disbench.benchmark.run import RunSpec, Training
from disbench.benchmark.scoring.inputs import MetricInputs
from disbench.studies.plugins.contracts.forward import NoiseImages
from support.studies import TINY


def all_codes(encoder, data, seed=0):
    inference = LoadedEncoder(encoder, seed, data).fit()[1]
    return inference.posteriors(np.arange(len(data)), 0, "test")[0]


@pytest.mark.parametrize("shape", [(1, 4, 4), (3, 28, 28)], ids=["covariance", "arpack"])
def test_pixel_pca_is_the_singular_value_decomposition(shape):
    data = NoiseImages(shape)
    pixels = data.pixels.flatten(1).double().numpy()
    left, values, _ = np.linalg.svd(pixels - pixels.mean(axis=0), full_matrices=False)
    codes = all_codes(PixelPca(pca=3), data)
    np.testing.assert_allclose(np.abs(codes), np.abs(left * values)[:, :3], atol=2e-3)


@pytest.mark.parametrize("rank", [0, 2])
def test_components_without_variance_are_zero_and_not_rounding_errors(rank):
    data = NoiseImages((1, 4, 4))
    data.pixels = (data.pixels[:, 0, 0, :rank] @ data.pixels[:rank].flatten(1)).view(-1, 1, 4, 4)
    varies = all_codes(PixelPca(pca=5), data).any(axis=0)
    assert varies.tolist() == [True] * rank + [False] * (5 - rank)


def test_a_stored_projection_gives_the_codes_of_the_fitted_one():
    data = NoiseImages((1, 4, 4))
    projection, fitted = LoadedEncoder(PixelPca(pca=3), 0, data).fit()
    restored = LoadedEncoder(PixelPca(pca=3), 0, data).inference(projection)
    np.testing.assert_array_equal(restored.table().mean, fitted.table().mean)


def test_the_random_network_is_the_untrained_vae_of_its_seed_standardised():
    data, model = NoiseImages((1, 4, 4)), Mlp(width=8, latent_dim=3)
    with torch.no_grad():
        vae = RunSpec(BetaVae(), model, Training(), 7).initial_model(data.shape)
        means = vae.encode(data.pixels)[0].numpy()
    codes = all_codes(RandomNetwork().with_architecture(model), data, seed=7)
    np.testing.assert_allclose(codes, (means - means.mean(axis=0)) / means.std(axis=0), atol=1e-3)


def test_the_true_factors_hold_for_redrawn_and_duplicate_images():
    settings = TINY["datasets"]["sprites"] | {"base": "sprites"}
    duplicates = NoiseImages((1, 4, 4))
    duplicates.pixels[:] = 0
    for data in (open_dataset("noisy_dsprites", settings, torch.device("cpu")), duplicates):
        inference = LoadedEncoder(TrueFactors(), 0, data).fit()[1]
        table = inference.table()
        np.testing.assert_array_equal(table.mean, table.factors)
        metric = FactorVaeScore(num_train=100, num_test=100)
        assert metric.evaluate(MetricInputs(table, lambda kept=inference: kept))[0].value == 1
