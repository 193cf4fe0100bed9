"""Scores a user's encoder on a dataset, with the draws that a run gets."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from disbench.benchmark.datasets.base import ImageSet
from disbench.benchmark.errors import InputError
from disbench.benchmark.randomness import Streams
from disbench.benchmark.scoring.functions import MAX_LATENTS, CheckedFunction, encoder_token_axes
from disbench.benchmark.scoring.inference import Inference, NonFiniteRepresentation
from disbench.benchmark.scoring.inputs import Kind, MetricInputs
from disbench.benchmark.scoring.metric import Metric, Score
from disbench.benchmark.scoring.representation import TABLE_SEED, TABLE_TRAIN_ROWS
from disbench.benchmark.scoring.standalone.factors import Factor, lacking_order, side_by_side


def score_function(
    function: Callable[[Tensor], Any], images: ImageSet, metrics: Sequence[Metric], kind: Kind
) -> list[Score]:
    inference = Inference(encoder := _Encoder(function, kind), images)
    factors = images.given if isinstance(images, OwnImages) else ()
    scores = []
    try:
        encoder.fit_tokens(inference.on_training())
        inputs = MetricInputs(inference.table(), lambda: inference, kinds=[kind])
        for metric in metrics:
            if reason := lacking_order(metric, factors):
                scores += [Score(kind, name, None, reason) for name in metric.scores]
            else:
                scores += metric.evaluate(inputs)
    except NonFiniteRepresentation as error:
        raise InputError(
            f"{error}, but codes, their squares and their variances must be finite in float32."
        ) from None
    return scores


def usable_device(device: Any) -> torch.device:
    try:
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError, TypeError) as error:  # a CPU-only build asserts
        raise InputError(f"device {device!r} cannot be used ({error!s:.120}). Try 'cpu'.") from None


def check_own_images(images: Any, factors: Any) -> None:
    if not isinstance(images, np.ndarray | Tensor) or images.ndim != 4 or not len(images):
        found = (
            f"has the shape {tuple(images.shape)}" if hasattr(images, "shape") else "is no array"
        )
        raise InputError(f"images should be an array [rows, C, H, W], but it {found}.")
    if not any(kind in str(images.dtype) for kind in ("float", "bool", "uint8")):
        raise InputError(f"images holds {images.dtype}. Give floats, booleans or uint8.")
    if factors is not None and len(factors) != len(images):
        raise InputError(f"factors should have a row for each of the {len(images):,} images.")


class OwnImages(ImageSet):
    """A user's array. It is not copied, so a memory-mapped one is read only batch by batch."""

    def __init__(self, images: Any, factors: Sequence[Factor], device: torch.device) -> None:
        # As in a dataset, the classes are numbered from 0. A continuous factor has none.
        columns = [
            each.values if each.is_continuous else np.unique(each.classes, return_inverse=True)[1]
            for each in factors
        ]
        self.given = factors
        self.factors = side_by_side(columns, len(images))
        self.factor_names = tuple(factor.title for factor in factors)
        self.factor_sizes = tuple(factor.size for factor in factors)
        self.shape = (images.shape[1], images.shape[2], images.shape[3])
        self.device = device
        self._images = images

    def images(self, rows: Tensor, random: Streams) -> Tensor:
        batch = torch.as_tensor(self._images[rows.tolist()]).to(self.device, torch.float32)
        return batch / 255 if "uint8" in str(self._images.dtype) else batch


class _Encoder(CheckedFunction):
    def __init__(self, function: Callable[[Tensor], Any], kind: Kind) -> None:
        super().__init__(function)
        self._kind = kind
        self._projection: list[Tensor] = []  # the tokens' centre and axes

    def fit_tokens(self, inference: Inference) -> None:
        """On the images that a study would fit them to."""
        rows = np.unique(inference.draw_rows(TABLE_SEED, "table/train", TABLE_TRAIN_ROWS))
        inference.encode_afresh(rows[:1], TABLE_SEED, "projection")
        if self.tokens:
            codes = inference.encode_afresh(rows, TABLE_SEED, "projection")[0]
            fitted = codes.mean(axis=0, dtype=np.float64), encoder_token_axes(codes, self.tokens)
            self._projection = [torch.tensor(each).float().double() for each in fitted]

    def encode(self, images: Tensor) -> tuple[Tensor, Tensor | None]:
        mean, logvar = super().encode(images)
        if self._kind == "sampled" and logvar is None:
            raise InputError("the sampled representation needs an encoder that returns logvars.")
        if self._projection:
            centre, axes = (each.to(mean.device) for each in self._projection)
            mean = ((mean.double() - centre) @ axes).float()
        if (latents := self.tokens or mean.shape[1]) > MAX_LATENTS:
            raise InputError(f"the encoder has {latents:,} latents; the limit is {MAX_LATENTS:,}.")
        return mean, logvar
