"""A dataset and a model simple enough that their scores can be worked out by other means."""

import numpy as np
import torch

from disbench.benchmark.datasets.base import ImageSet
from disbench.benchmark.scoring.inference import Inference
from disbench.benchmark.scoring.inputs import MetricInputs
from disbench.benchmark.scoring.metric import METRICS, TableMetric
from disbench.benchmark.scoring.representation import Representation


class FactorImages(ImageSet):
    """A complete grid. Pixel k is (factor k + 1) / its size, so no image is blank."""

    def __init__(self, sizes=(3, 4, 5), jitter=0.0):
        self.factor_sizes = tuple(sizes)
        self.factor_names = tuple(f"f{k}" for k in range(len(sizes)))
        self.factors = np.indices(sizes).reshape(len(sizes), -1).T.astype(np.uint8)
        self.shape = (1, 1, len(sizes))
        self.device = torch.device("cpu")
        self.jitter = jitter
        self.deterministic = jitter == 0
        self.pixels = ((self.factors + 1.0) / sizes).astype(np.float32)

    def images(self, rows, random):
        pixels = torch.from_numpy(self.pixels)[rows]
        if self.jitter:
            pixels = pixels * (1 - self.jitter * random.uniform("jitter", pixels.shape))
        return pixels[:, None, None, :]


class LinearModel:
    """mean = pixels @ weights, with a fixed deviation per latent. Remembers what it encoded."""

    def __init__(self, weights, deviation=0.1):
        self.weights = torch.tensor(np.asarray(weights), dtype=torch.float32)
        self.logvar = 2 * torch.tensor(deviation, dtype=torch.float32).log()
        self.seen = []

    def encode(self, images):
        pixels = images.flatten(1)
        self.seen.append(pixels[pixels.any(dim=1)])  # blank images are padding
        mean = pixels @ self.weights
        return mean, self.logvar.expand_as(mean)

    def elbo_terms(self, images, random):
        pixels = images.flatten(1)
        noise = random.normal("latent", (len(pixels),))
        return {
            "reconstruction_loss": pixels.sum(dim=1) + noise**2,
            "kl": pixels[:, 0],
            "kl_diagonal": pixels[:, 0] - 0.5,
        }


def model_inputs(model, images, **traits):
    inference = Inference(model, images, **traits)
    return MetricInputs(inference.table(), lambda: inference)


def no_inference():
    raise AssertionError("the model was asked for")


def table_inputs(factors, mean, logvar=None, num_test=0, **traits):
    """The last `num_test` rows are the test split."""
    table = Representation(
        np.asarray(factors),
        np.asarray(mean, np.float32),
        None if logvar is None else np.asarray(logvar, np.float32),
        np.arange(len(mean)) < len(mean) - num_test,
        **traits,
    )
    return MetricInputs(table, no_inference)


def metric(name, **settings):
    """The metric with those of the settings that it has."""
    kind = METRICS.get(name)
    return kind(**{key: value for key, value in settings.items() if key in kind.model_fields})


def score(name, inputs, representation="mean", **settings):
    (found,) = (
        each
        for each in metric(name, **settings).evaluate(inputs)
        if (each.representation, each.name) == (representation, name)
    )
    return found


def table_score(name, factors, mean):
    """The score of the mean, with the same rows in both splits."""
    inputs = table_inputs(np.tile(factors, (2, 1)), np.tile(mean, (2, 1)), num_test=len(mean))
    return score(name, inputs, num_train=len(mean), num_test=len(mean))


# Sizes at which every metric is quick
SMALL = {
    "num_train": 120,
    "num_test": 60,
    "num_variance": 100,
    "num_images": 100,
    "num_samples": 100,
    "num_draws": 3,
    "batch_size": 20,
    "num_batches": 2,
    "train_points": 300,
    "test_points": 300,
}
TABLE_METRICS = [name for name, kind in METRICS.all().items() if issubclass(kind, TableMetric)]


def table_scores(factors, mean, num_test, names=TABLE_METRICS, settings=SMALL):
    """{score name: score} of the means, whose posteriors have a deviation of 0.05."""
    inputs = table_inputs(factors, mean, np.full(np.shape(mean), 2 * np.log(0.05)), num_test)
    inputs.kinds = ("mean",)
    sizes = settings | {"num_train": len(mean) - num_test, "num_test": num_test}
    return {each.name: each for name in names for each in metric(name, **sizes).evaluate(inputs)}
