"""Small runs on a few random images."""

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from disbench.benchmark.datasets.base import ImageSet
from disbench.benchmark.datasets.distribution import Condition, Distribution
from disbench.benchmark.methods.base import METHODS
from disbench.benchmark.networks.base import ARCHITECTURES
from disbench.benchmark.run import STANDARD_NORMAL, RunSpec, Training
from disbench.benchmark.training.stack import Stack

# Each applies wherever a method or an architecture has the setting.
SMALL_METHOD = {
    "discriminator_width": 16,
    "discriminator_depth": 2,
    "anneal_steps": 10,
    "group_size": 2,
    "categories": 3,
    "noise_dim": 5,
}
SMALL_MODEL = {"latent_dim": 4, "width": 24, "channels": 4}
WEIGHTED = Distribution((("b", "c"),), 0.4, (Condition("a", (1,)), Condition("c", first=3)))
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU, and --gpu")
DEVICES = ["cpu", pytest.param("cuda", marks=needs_gpu)]


class GreyImages(ImageSet):
    def __init__(self, shape=(1, 16, 16), device="cpu"):
        self.shape, self.device = shape, torch.device(device)
        self.factor_names, self.factor_sizes = ("a", "b", "c"), (2, 4, 5)
        self.factors = np.indices(self.factor_sizes).reshape(3, 40).T
        generator = torch.Generator().manual_seed(0)
        self.pixels = (torch.rand(40, *shape, generator=generator) ** 3).to(device)

    def images(self, rows, random):
        return self.pixels[rows]


class Operations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.types, self.kernels = {}, set()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        seen = self.types.setdefault(operation.overloadpacket.__name__, set())
        seen.update(each.dtype for each in tree_leaves(args) if isinstance(each, torch.Tensor))
        if operation.namespace == "disbench":
            self.kernels.add(operation.overloadpacket.__name__)
        return operation(*args, **(kwargs or {}))


def small_run(
    method,
    strength=4.0,
    seed=0,
    architecture="mlp",
    *,
    settings=None,
    model=None,
    prior=STANDARD_NORMAL,
    **training,
):
    """`settings` are the method's, and `model` the architecture's."""
    kind = METHODS.get(method)
    if method == "tripod" and architecture == "mlp":
        model = {"activation": "gelu"} | (model or {})
    return RunSpec(
        _small(kind, SMALL_METHOD, {kind.strength: strength} | (settings or {})),
        _small(ARCHITECTURES.get(architecture), SMALL_MODEL, model or {}),
        Training(**{"steps": 20, "batch_size": 8, "learning_rate": 1e-3} | training),
        seed,
        prior,
    )


def _small(kind, defaults, given):
    return kind(**{key: defaults[key] for key in defaults.keys() & kind.model_fields} | given)


def updated(runs, updates, data=None, replay="none", **way):
    stack = Stack(runs, data or GreyImages(), **way)
    assert stack.start_replay(replay) == (replay != "none")
    for _ in range(updates):
        stack.update()
    return stack


def assert_same_state(first, second, atol=0):
    """With a tolerance, only the model's tensors are compared."""
    assert first.keys() == second.keys()
    for name in first:
        if not atol or name.startswith("weights."):
            torch.testing.assert_close(
                first[name], second[name], rtol=0, atol=atol, msg=f"{name}: {{}}".format
            )


def plain_network(weights, prefix, inputs, slope=0.0):
    own = [weight for name, weight in weights.items() if name.startswith(prefix)]
    for index in range(0, len(own), 2):
        if index:
            inputs = torch.where(inputs > 0, inputs, slope * inputs)
        inputs = inputs @ own[index] + own[index + 1]
    return inputs
