"""What the methods that penalise total correlation share: estimators, groups and refusals."""

from abc import abstractmethod
from typing import Annotated, Any, Literal

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer
from torch import Tensor, nn

from disbench.benchmark.components import NoEffect
from disbench.benchmark.datasets.base import ImageShape
from disbench.benchmark.errors import InputError
from disbench.benchmark.methods.base import (
    Autoencoded,
    Auxiliary,
    Batch,
    Method,
    Model,
    group_sizes_for,
)
from disbench.benchmark.methods.total_correlation.estimators import (
    MinibatchEstimator,
    density_ratio,
    discriminator,
    minibatch_penalties,
)
from disbench.benchmark.networks.base import Architecture
from disbench.benchmark.priors.base import Prior

TcEstimator = Literal[MinibatchEstimator, "density_ratio"]
_NO_DISCRIMINATOR = NoEffect(
    "unless tc_estimator is density_ratio", lambda own: own.tc_estimator != "density_ratio"
)


class TcMethod(Method):
    """R + KL + a penalty on estimates of total correlation."""

    min_batch_size = 2

    tc_estimator: TcEstimator
    discriminator_width: Annotated[int, _NO_DISCRIMINATOR] = Field(1000, ge=1, le=16384)
    discriminator_depth: Annotated[int, _NO_DISCRIMINATOR] = Field(6, ge=1, le=64)
    discriminator_learning_rate: Annotated[float, _NO_DISCRIMINATOR] = Field(1e-4, gt=0)

    @model_serializer(mode="wrap")
    def _without_idle_settings(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Without a discriminator its settings are no part of a run's id, nor an axis."""
        values: dict[str, Any] = dump(self)
        if self.tc_estimator == "density_ratio":
            return values
        return {key: each for key, each in values.items() if not key.startswith("discriminator_")}

    @abstractmethod
    def penalty(self, vae: Autoencoded, tc: Tensor, between_groups: Tensor) -> Tensor:
        """Where a group is one latent, the two estimates are the same."""

    def group_sizes(self) -> dict[str, int]:
        """One estimate each. The key prefixes its curve, its discriminator and its shuffle."""
        return {"": 1}

    def check(self, architecture: Architecture, prior: Prior) -> None:
        if not prior.factorised:
            raise InputError(
                f"{self.name} pushes the latents towards independence, but those of the prior "
                f"{prior.name} are dependent. Choose a factorised prior such as normal, or "
                "exclude this pair."
            )

    def auxiliary(self, architecture: Architecture, shape: ImageShape) -> dict[str, Auxiliary]:
        if self.tc_estimator != "density_ratio":
            return {}

        def build() -> nn.Module:
            hidden = [self.discriminator_width] * self.discriminator_depth
            return discriminator([architecture.latent_dim, *hidden])

        network = Auxiliary(build, self.discriminator_learning_rate, (0.5, 0.9))
        return {f"{prefix}discriminator": network for prefix in self.group_sizes()}

    def losses(self, model: Model, batch: Batch) -> dict[str, Tensor]:
        vae = model.autoencode(batch)
        terms = self._estimates(model, batch, vae)
        tc = terms["tc_estimate"]
        penalty = self.penalty(vae, tc, terms.get("group_tc_estimate", tc))
        return vae.losses(vae.kl + penalty, **terms)

    def _estimates(self, model: Model, batch: Batch, vae: Autoencoded) -> dict[str, Tensor]:
        sizes = self.group_sizes()
        if self.tc_estimator != "density_ratio":
            posteriors = (vae.sample, vae.mean, vae.logvar)
            estimates = minibatch_penalties(
                self.tc_estimator, *posteriors, batch.dataset_size, list(sizes.values())
            )
            return {f"{key}tc_estimate": tc for key, tc in zip(sizes, estimates, strict=True)}
        terms = {}
        for prefix, size in sizes.items():
            batch_size, latent_dim = vae.sample.shape
            orders = batch.random.permutations(f"{prefix}shuffle", latent_dim // size, batch_size)
            terms[f"{prefix}tc_estimate"], terms[f"{prefix}discriminator_loss"] = density_ratio(
                model.auxiliary[f"{prefix}discriminator"], vae.sample, orders
            )
        return terms


class GroupedTcMethod(TcMethod):
    """Tells the dependence between adjacent groups of latents from that within them."""

    tc_estimator: TcEstimator = "mws"
    group_size: int = Field(2, ge=1)

    def group_sizes(self) -> dict[str, int]:
        return super().group_sizes() | ({"group_": self.group_size} if self.group_size > 1 else {})

    def latent_grouping(self) -> int:
        return self.group_size

    def check(self, architecture: Architecture, prior: Prior) -> None:
        super().check(architecture, prior)
        latent_dim = architecture.latent_dim
        if latent_dim == 1:
            raise InputError(
                f"{self.name} needs two groups or more, but model.latent_dim is 1. Raise it."
            )
        valid = group_sizes_for(latent_dim)
        if self.group_size not in valid:
            raise InputError(
                f"methods.{self.name}.group_size is {self.group_size}, which does not divide "
                f"model.latent_dim {latent_dim} into two or more equal groups. Choose from: "
                f"{', '.join(map(str, valid))}, or exclude this pair."
            )
