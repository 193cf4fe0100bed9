"""A run as a value: everything that decides its weights, and nothing else."""

import functools
import math
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeVar

import torch
from pydantic import Field
from torch import nn

from disbench.benchmark.components import Neutral, NoEffect, Settings, is_shipped
from disbench.benchmark.datasets.base import ImageShape
from disbench.benchmark.errors import InputError
from disbench.benchmark.methods.base import Build, Method, Model, declared_grouping
from disbench.benchmark.networks.base import Architecture
from disbench.benchmark.priors.base import Prior
from disbench.benchmark.priors.normal import Normal
from disbench.benchmark.randomness import stable_hash

# Part of every run id. Raise it when initialisation, random streams or the optimiser change.
ENGINE_VERSION = 1
STANDARD_NORMAL = Normal()
M = TypeVar("M")
Precision = Literal["float32", "tf32", "bfloat16"]
_ONLY_WARM_UP = NoEffect(
    "while warmup_steps is no less than steps", lambda own: own.warmup_steps >= own.steps
)
Schedule = Literal["constant", "cosine", "linear"]


class Training(Settings):
    steps: int = Field(300_000, ge=1, le=10**9)  # encoder updates
    batch_size: int = Field(64, ge=1, le=65536)
    learning_rate: float = Field(1e-4, gt=0)
    beta1: Annotated[float, Neutral(0.9)] = Field(0.9, ge=0, lt=1)  # Adam's
    amsgrad: Annotated[bool, Neutral(False)] = False
    precision: Precision = "float32"
    schedule: Annotated[Schedule, Neutral("constant"), _ONLY_WARM_UP] = "constant"
    warmup_steps: Annotated[int, Neutral(0)] = Field(0, ge=0, le=10**9)
    clip_norm: Annotated[float | None, Neutral(None)] = Field(None, gt=0)
    clip_value: Annotated[float | None, Neutral(None)] = Field(None, gt=0)
    weight_decay: Annotated[float, Neutral(0.0)] = Field(0.0, ge=0)

    @property
    def depends_on_length(self) -> bool:
        """Whether runs that differ only in `steps` differ before the shorter one ends."""
        return self.schedule != "constant"

    def rate_factor(self, step: int) -> float:
        """What the learning rates are multiplied by in the update that follows `step` others."""
        if step < self.warmup_steps:
            return (step + 1) / self.warmup_steps
        if not self.depends_on_length:
            return 1.0
        done = (step - self.warmup_steps) / (self.steps - self.warmup_steps)
        return 1 - done if self.schedule == "linear" else (1 + math.cos(math.pi * done)) / 2


@dataclass(frozen=True)
class RunSpec:
    method: Method
    architecture: Architecture
    training: Training
    seed: int
    prior: Prior = STANDARD_NORMAL

    def check(self, shape: ImageShape) -> None:
        """Raise an InputError if the parts do not go together."""
        self.architecture.check(shape)
        self.architecture.decoder_likelihood().check()
        self.prior.check(self.architecture.latent_dim, shape)
        self.method.check(self.architecture, self.prior)
        if self.training.batch_size < self.method.min_batch_size:
            raise InputError(
                f"training.batch_size is {self.training.batch_size}, but {self.method.name} "
                f"compares the images of a batch. Give it {self.method.min_batch_size} or more."
            )
        self._check_weight_decay()
        self._check_grouping()

    def _check_grouping(self) -> None:
        size, latent_dim = declared_grouping(self.method), self.architecture.latent_dim
        if size is not None and (type(size) is not int or size < 1 or latent_dim % size):
            raise InputError(
                f"latent_grouping() of {self.method.name} returns {size!r:.40}. It must return "
                f"a whole number that divides model.latent_dim, which is {latent_dim}."
            )

    def _check_weight_decay(self) -> None:
        name, rate = self.method.name, self.training.learning_rate
        if "weight_decay" in type(self.method).model_fields:
            raise InputError(
                f"{name} has a setting named weight_decay, which hides Method.weight_decay(). "
                "Give the setting another name, and return it from that method."
            )
        own, general = self.method.weight_decay(), self.training.weight_decay
        if own and general:
            raise InputError(
                f"training.weight_decay is {general:g}, but {name} has a weight decay of its own, "
                f"{own:g}. Remove training.weight_decay, or put {name} in another study."
            )
        if not 0 <= (own or general) * rate < 1:
            given = f"{name} has a weight decay of" if own else "training.weight_decay is"
            raise InputError(
                f"{given} {own or general:g}, but each step multiplies the weights by "
                f"1 − learning_rate·decay. Make it at least 0 and below {1 / rate:g}."
            )

    @property
    def parts(self) -> tuple[Method, Architecture, Prior]:
        return self.method, self.architecture, self.prior

    def is_replayable(self) -> bool:
        """A plug-in's Python might do something else at a later step, which a replay would miss."""
        plugins = [type(part) for part in self.parts if not is_shipped(part)]
        # A setting of that name, which a plug-in may have from before, declares nothing.
        return all("replayable" not in p.model_fields and p.replayable is True for p in plugins)

    def has_frozen_weights(self, shape: ImageShape) -> bool:
        """Neither the seed nor the strength decides it, so one model answers for all."""
        method = self.method.model_copy(update={self.method.strength: 1.0})
        return _has_frozen_weights(
            RunSpec(method, self.architecture, Training(), 0, self.prior), shape
        )

    def initial_model(self, shape: ImageShape) -> Model:
        """Each network's weights depend on the seed and its own name alone."""
        model = self._kept_model(shape)
        for name, network in self.method.auxiliary(self.architecture, shape).items():
            model.auxiliary[name] = seeded_build(self.seed, name, network.build)
        # A module may freeze its parts in its own train(). Those built in eval() stay so.
        evaluating = [module for module in model.modules() if not module.training]
        model.train()
        for module in evaluating:
            module.training = False
        return model

    def trained_model(self, shape: ImageShape, weights: Mapping[str, Any]) -> Model:
        """The model with stored weights, ready to evaluate."""
        model = self._kept_model(shape)
        model.load_state_dict({name: torch.as_tensor(value) for name, value in weights.items()})
        return model.eval().requires_grad_(False)

    def _kept_model(self, shape: ImageShape) -> Model:
        builds = self.method.networks(self.architecture, shape)
        networks = {name: seeded_build(self.seed, name, build) for name, build in builds.items()}
        latent_dim = self.architecture.latent_dim
        prior = seeded_build(self.seed, "prior", lambda: self.prior.density(latent_dim))
        return self.method.assemble(networks, prior, self.architecture)


def seeded_build(seed: int, name: str, build: Callable[[], M]) -> M:
    """Builds the network `name` of the run with this seed."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(stable_hash("weights", seed, name) % 2**63)
        return build()


@functools.cache
def _has_frozen_weights(run: RunSpec, shape: ImageShape) -> bool:
    """Or statistics that a module's own train() freezes, which earlier versions never called."""
    model = run.initial_model(shape)
    with_own_train = [each for each in model.modules() if type(each).train is not nn.Module.train]
    return not (
        all(weight.requires_grad for weight in model.parameters())
        and all(part.training for module in with_own_train for part in module.modules())
    )


@functools.cache
def model_weights(method: Method, architecture: Architecture, shape: ImageShape) -> int:
    return _count_weights(method.networks(architecture, shape).values())


@functools.cache
def auxiliary_weights(method: Method, architecture: Architecture, shape: ImageShape) -> int:
    return _count_weights(each.build for each in method.auxiliary(architecture, shape).values())


def _count_weights(builds: Iterable[Build]) -> int:
    with torch.device("meta"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*copying from a non-meta")  # pretrained weights
        return sum(weight.numel() for build in builds for weight in build().parameters())
