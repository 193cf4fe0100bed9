import numpy as np
import pytest
import torch

from disbench.benchmark.scoring.inference import Inference, NonFiniteRepresentation
from disbench.benchmark.scoring.metric import METRICS
from support.metrics import SMALL, FactorImages, LinearModel, metric, model_inputs


def encoded(model):
    return torch.cat(model.seen).numpy()


def test_table_has_uniform_rows_and_their_codes():
    images = FactorImages()
    table = Inference(LinearModel(2 * np.eye(3), 0.5), images).table()
    assert table.is_train.tolist() == [True] * 10_000 + [False] * 5_000
    np.testing.assert_allclose(table.mean, 2 * (table.factors + 1) / (3, 4, 5), rtol=1e-6)
    np.testing.assert_allclose(table.logvar, np.log(0.25), rtol=1e-6)
    counts = np.unique(table.factors, axis=0, return_counts=True)[1]
    assert len(counts) == 60
    assert ((counts - 250) ** 2 / 250).sum() < 100  # χ² with 59 degrees of freedom
    assert not np.array_equal(table.factors[:5000], table.factors[10_000:])


def test_every_model_gets_the_same_rows_and_every_seed_others():
    one, other = (Inference(LinearModel(np.ones((3, n))), FactorImages()) for n in (2, 7))
    np.testing.assert_array_equal(one.table().factors, other.table().factors)
    assert not np.array_equal(one.table().factors, one.table(seed=1).factors)


def test_no_image_is_encoded_twice_and_none_needlessly(few_trees):
    model, images = LinearModel(np.eye(3)), FactorImages((40, 50, 60))
    inputs = model_inputs(model, images)
    for_table = len(encoded(model))
    assert for_table == len(np.unique(inputs.table.factors, axis=0))
    for name in METRICS.all():
        for seed in (0, 1):
            metric(name, seed=seed, **SMALL | {"num_train": 60, "num_test": 40}).evaluate(inputs)
    assert for_table < len(encoded(model)) < len(images) / 2
    assert len(np.unique(encoded(model), axis=0)) == len(encoded(model))


def test_every_draw_from_a_random_dataset_is_a_fresh_image():
    model = LinearModel(np.eye(3))
    inputs = model_inputs(model, FactorImages(jitter=0.3))
    for name in ("beta_vae_score", "factor_vae_score"):
        metric(name, **SMALL | {"num_train": 260, "num_test": 40}).evaluate(inputs)
    draws = 15_000 + 300 * 128 + 300 * 64 + 2 * 100
    assert len(encoded(model)) == draws
    # Both representations take their overall variance from the same 100 images.
    assert len(np.unique(encoded(model), axis=0)) == draws - 100


def test_a_code_does_not_depend_on_how_many_images_were_encoded_with_it():
    class RoundsByBatchSize(LinearModel):
        def encode(self, images):
            mean, logvar = super().encode(images)
            return mean + 1e-6 * len(images), logvar

    images = FactorImages((10, 10, 10))
    alone, among = (Inference(RoundsByBatchSize(np.eye(3)), images) for _ in range(2))
    np.testing.assert_array_equal(
        alone.posteriors(np.array([700]), 0, "test")[0][0],
        among.posteriors(np.arange(1000), 0, "test")[0][700],
    )


@pytest.mark.parametrize(
    ("weight", "deviation", "column"),
    [
        (np.nan, 1.0, "mean_1"),
        (-np.inf, 1.0, "mean_1"),
        (1e30, 1.0, "mean_1"),
        (1.0, np.nan, "logvar_1"),
        (1.0, 0.0, "logvar_1"),
        (1.0, 1e20, "logvar_1"),
    ],
)
def test_a_non_finite_encoder_is_reported(weight, deviation, column):
    model = LinearModel([[1, weight]] * 3, [1.0, deviation])
    with pytest.raises(NonFiniteRepresentation, match=column):
        Inference(model, FactorImages()).table()


def test_elbo_averages_the_models_terms():
    images = FactorImages()
    inputs = model_inputs(LinearModel(np.eye(3)), images)
    elbo, loss, kl, diagonal = metric("elbo").evaluate(inputs)
    assert [(each.representation, each.name) for each in (elbo, loss, kl)] == [
        ("mean", "elbo"),
        ("mean", "reconstruction_loss"),
        ("mean", "kl"),
    ]
    assert loss.value == pytest.approx(images.pixels.sum(axis=1).mean() + 1, abs=0.02)
    assert kl.value == pytest.approx(2 / 3, abs=0.005)
    assert elbo.value == -(loss.value + kl.value)
    assert (diagonal.name, diagonal.value) == ("kl_diagonal", pytest.approx(kl.value - 0.5))


def test_a_model_without_elbo_terms_is_asked_once():
    asked = []
    model = LinearModel(np.eye(3))
    model.elbo_terms = lambda images, random: asked.append(len(images)) or {}
    scores = metric("elbo").evaluate(model_inputs(model, FactorImages()))
    assert asked == [512]
    assert [each.value for each in scores] == [None] * 4
    assert all("no evidence lower bound" in each.reason for each in scores)


def test_elbo_weighs_a_short_last_batch_by_its_size_and_reports_overflow():
    class Overflowing(LinearModel):
        def elbo_terms(self, images, random):
            assert torch.is_inference_mode_enabled()
            return {
                "reconstruction_loss": torch.full((len(images),), torch.inf),
                "kl": torch.full((len(images),), float(len(images) == 3)),
            }

    inputs = model_inputs(Overflowing(np.eye(3)), FactorImages())
    elbo, loss, kl, _ = metric("elbo", num_images=515).evaluate(inputs)
    assert (elbo.value, loss.value, kl.value) == (None, None, 3 / 515)
    assert "not finite" in elbo.reason
