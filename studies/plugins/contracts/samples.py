"""Small data and small runs, on which to try a component."""

import itertools
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import torch
from torch import Tensor

from disbench.benchmark.components import Component
from disbench.benchmark.datasets.base import ImageSet, ImageShape
from disbench.benchmark.errors import InputError
from disbench.benchmark.methods.base import METHODS, Method
from disbench.benchmark.networks.base import ARCHITECTURES, Architecture
from disbench.benchmark.priors.base import Prior
from disbench.benchmark.randomness import Streams
from disbench.benchmark.run import STANDARD_NORMAL, RunSpec, Training
from disbench.studies.plugins.tracebacks import Broken

SHAPES = ((1, 16, 16), (3, 32, 32), (1, 64, 64), (3, 64, 64), (1, 28, 28), (1, 1, 4), (1, 1, 2))
_FACTORS = {"first": 2, "second": 4, "third": 5}


class NoiseImages(ImageSet):
    """Random pixels, on a complete grid of factors."""

    def __init__(self, shape: ImageShape, device: str = "cpu") -> None:
        self.shape, self.device = shape, torch.device(device)
        self.factor_names, self.factor_sizes = tuple(_FACTORS), tuple(_FACTORS.values())
        self.factors = np.indices(self.factor_sizes).reshape(len(_FACTORS), -1).T
        self.pixels = (Streams.of(0).uniform("pixels", (len(self), *shape)) ** 3).to(device)

    def images(self, rows: Tensor, random: Streams) -> Tensor:
        return self.pixels[rows]


def first_images(data: ImageSet, count: int) -> Tensor:
    return data.images(torch.arange(count, device=data.device) % len(data), Streams.of(0))


def small_runs(component: Component) -> Iterator[tuple[RunSpec, ImageShape]]:
    """The settings that the component accepts, smallest first. The other parts are shipped."""
    method = component if isinstance(component, Method) else METHODS.get("beta_vae").parse({}, "")
    prior = component if isinstance(component, Prior) else STANDARD_NORMAL
    architectures = [
        ARCHITECTURES.get("mlp").parse({"width": 24, "latent_dim": size}, "")
        for size in (4, 10, 2, 6, 12, 1)
    ]
    if isinstance(component, Architecture):
        architectures = [component]
    training = Training(steps=5, batch_size=max(8, method.min_batch_size), learning_rate=1e-4)
    refusals, found = [], False
    for architecture, shape in itertools.product(architectures, SHAPES):
        run = RunSpec(method, architecture, training, 3, prior)
        try:
            run.check(shape)
        except InputError as refusal:
            refusals.append(refusal)
        else:
            found = True
            yield run, shape
    if not found:
        raise Broken(f"It refuses every small setting that was tried. The first: {refusals[0]}")


def other_strength(method: Method) -> Method:
    """The same method at another strength that it accepts."""
    own = getattr(method, method.strength)
    for value in (own / 4, own * 4, own + 1, own + 0.5, own * 0.9, own * 1.1, own + 0.01):
        with suppress(InputError):
            if value != own:
                return method.parse(method.model_dump() | {method.strength: value}, "")
    raise Broken(f"It accepts no value of `{method.strength}` near {own:g}. Widen its bounds.")
