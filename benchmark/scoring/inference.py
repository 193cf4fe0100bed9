"""Shows a trained model the images that metrics ask for, and encodes none of them twice."""

import copy
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Protocol, Self

import numpy as np
import torch
from torch import Tensor

from disbench.benchmark.datasets.base import ImageSet
from disbench.benchmark.datasets.distribution import held_out_of, whole_of
from disbench.benchmark.draws import Floats, Rows, draw_rows, image_pools, table_rows
from disbench.benchmark.methods.base import declared_grouping
from disbench.benchmark.priors.base import Density
from disbench.benchmark.priors.normal import StandardNormal
from disbench.benchmark.randomness import Streams, stable_hash
from disbench.benchmark.run import RunSpec
from disbench.benchmark.scoring.representation import (
    TABLE_SEED,
    TABLE_TEST_ROWS,
    TABLE_TRAIN_ROWS,
    Representation,
    first_non_finite,
)

# Also decides which random numbers each image gets, so changing it changes scores.
BATCH_SIZE = 512


class Model(Protocol):
    """A trained model on the images' device. No image's result may depend on its batch-mates."""

    def encode(self, images: Tensor) -> tuple[Tensor, Tensor | None]:
        """[B, C, H, W] → the posterior's mean and log variance or None, each [B, latents]."""

    def elbo_terms(self, images: Tensor, random: Streams) -> Mapping[str, Tensor]:
        """'reconstruction_loss', 'kl' and 'kl_diagonal', each [B]; or those that it has."""


class NonFiniteRepresentation(ArithmeticError):
    """The encoder gave NaN or infinity, or a squared mean or a variance that overflows."""


class Inference:
    """It is given the images that training saw, and scores the whole dataset.

    `prior` is None for the standard normal.
    """

    def __init__(
        self,
        model: Model,
        images: ImageSet,
        prior: Density | None = None,
        noise_correlation: float = 0.0,
        group_size: int = 1,
        discrete_latents: bool = False,
    ) -> None:
        self.model = model
        self._training = images
        self.prior = prior
        self.noise_correlation = noise_correlation
        self.group_size = group_size
        self.discrete_latents = discrete_latents
        self._show(whole_of(images))

    def _show(self, images: ImageSet) -> None:
        self.images = images
        self._encoded = np.zeros(len(images), dtype=bool)
        self._known: Floats | None = None  # [the mean and any logvar, images, latents]

    @classmethod
    def of(cls, run: RunSpec, weights: Mapping[str, Any], images: ImageSet) -> Self:
        model = run.trained_model(images.shape, weights).to(images.device)
        prior = None if isinstance(model.prior, StandardNormal) else model.prior
        group_size = declared_grouping(run.method) or 1
        return cls(
            model, images, prior, model.noise_correlation, group_size, model.discrete_latents
        )

    def on_training(self) -> Self:
        return self._on(self._training)

    def on_held_out(self) -> Self | None:
        images = held_out_of(self._training)
        return None if images is None else self._on(images)

    def _on(self, images: ImageSet) -> Self:
        if images is self.images:
            return self
        other = copy.copy(self)
        other._show(images)
        return other

    def table(
        self,
        seed: int = TABLE_SEED,
        num_train: int = TABLE_TRAIN_ROWS,
        num_test: int = TABLE_TEST_ROWS,
        disjoint: bool = False,
    ) -> Representation:
        """By default, a run's stored table. A longer split begins with the shorter one's rows."""
        pools = image_pools(len(self.images), seed, disjoint)
        rows = {
            f"table/{split}": table_rows(pools[split], seed, split, size, self.images.weights)
            for split, size in (("train", num_train), ("test", num_test))
            if size
        }
        means, logvars = zip(
            *(self.posteriors(rows[name], seed, name) for name in rows), strict=True
        )
        draws = [self.draw_prior(seed, name, len(rows[name])) for name in rows]
        priors = [each for each in draws if each is not None]
        return Representation(
            factors=self.images.factors[np.concatenate(list(rows.values()))],
            mean=np.concatenate(means),
            logvar=None if logvars[0] is None else np.concatenate(logvars),
            is_train=np.arange(num_train + num_test) < num_train,
            prior=np.concatenate(priors) if priors else None,
            noise_correlation=self.noise_correlation,
            group_size=self.group_size,
            discrete_latents=self.discrete_latents,
        )

    @torch.inference_mode()
    def draw_prior(self, seed: int, purpose: str, count: int) -> Floats | None:
        """[count, latents], or None for the standard normal. More draws begin with the fewer."""
        if self.prior is None:
            return None
        start = self._streams(seed, f"{purpose}/prior")
        steps = range(math.ceil(count / BATCH_SIZE))
        draws = torch.cat([self.prior.sample(BATCH_SIZE, start.after(step)) for step in steps])
        if draws.isnan().any():
            raise NonFiniteRepresentation("the prior gives NaN")
        return draws[:count].float().nan_to_num().cpu().numpy()  # very heavy tails overflow

    def draw_rows(self, seed: int, purpose: str, count: int) -> Rows:
        return draw_rows(len(self.images), seed, purpose, count, self.images.weights)

    def posteriors(self, rows: Rows, seed: int, purpose: str) -> tuple[Floats, Floats | None]:
        """Mean and log variance, if the model has one, each rows.shape + [latents].

        Where images are redrawn at every access, (seed, purpose) decides how they look.
        """
        if not self.images.deterministic:
            parts = self.encode_afresh(rows.ravel(), seed, purpose)
            return _mean_and_logvar(parts.reshape(len(parts), *rows.shape, -1))
        new = np.unique(rows[~self._encoded[rows]])
        if new.size:
            self.remember(new, self.encode_afresh(new, seed, purpose))
        assert self._known is not None
        return _mean_and_logvar(self._known.take(rows, axis=1))

    def remember(self, rows: Rows, parts: Floats) -> None:
        """`parts` are these rows' codes, in the shape that `encode_afresh` gives."""
        if self._known is None:
            self._known = np.empty((len(parts), len(self.images), parts.shape[2]), np.float32)
        self._known[:, rows] = parts
        self._encoded[rows] = True

    def mean_elbo_terms(self, seed: int, num_images: int) -> dict[str, float]:
        return self.means(self.model.elbo_terms, seed, num_images)

    @torch.inference_mode()
    def means(
        self, terms: Callable[[Tensor, Streams], Mapping[str, Tensor]], seed: int, num_images: int
    ) -> dict[str, float]:
        """`terms` gives values of each image, [B]. They are averaged over fresh draws."""
        totals: dict[str, Tensor | float] = defaultdict(float)
        for images, random in self._batches(self.draw_rows(seed, "elbo", num_images), seed, "elbo"):
            for name, values in terms(images, random).items():
                totals[name] += values.sum(dtype=torch.float64)
            if not totals:
                break
        return {name: float(total) / num_images for name, total in totals.items()}

    @torch.inference_mode()
    def encode_afresh(self, rows: Rows, seed: int, purpose: str) -> Floats:
        """[the mean and any logvar, rows, latents]"""
        batches = []
        for images, _ in self._batches(rows, seed, purpose):
            # Libraries pick kernels, and so rounding, by shape. With one shape for every batch,
            # an image's code does not depend on which metric met it first.
            if missing := BATCH_SIZE - len(images):
                images = torch.cat([images, images.new_zeros(missing, *images.shape[1:])])
            mean, logvar = self.model.encode(images.contiguous())
            batches.append(torch.stack([mean] if logvar is None else [mean, logvar]))
        parts = torch.cat(batches, dim=1)[:, : len(rows)].float().cpu().numpy()
        if fault := first_non_finite(*_mean_and_logvar(parts)):
            index, column, value = fault
            raise NonFiniteRepresentation(
                f"the encoder gives {column} = {value:g} for image {rows[index]}"
            )
        return parts

    def _batches(self, rows: Rows, seed: int, purpose: str) -> Iterator[tuple[Tensor, Streams]]:
        start, device = self._streams(seed, purpose), self.images.device
        for step, batch in enumerate(torch.from_numpy(rows).to(device).split(BATCH_SIZE)):
            random = start.after(step)
            yield self.images.images(batch, random), random

    def _streams(self, seed: int, purpose: str) -> Streams:
        # Hashed, so that evaluation seed 0 does not replay the noise of training seed 0.
        return Streams.of(stable_hash("evaluation", seed, purpose), self.images.device)


def _mean_and_logvar(parts: Floats) -> tuple[Floats, Floats | None]:
    return parts[0], parts[1] if len(parts) == 2 else None
