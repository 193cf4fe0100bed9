"""Scores a user's encoder on a dataset, with the draws that a run gets."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np
import torch
from torch import Tensor

from disbench.benchmark.datasets.base import ImageSet
from disbench.benchmark.errors import InputError
from disbench.benchmark.randomness import Streams
from disbench.benchmark.scoring.inference import BATCH_SIZE, Inference, NonFiniteRepresentation
from disbench.benchmark.scoring.inputs import Kind, MetricInputs
from disbench.benchmark.scoring.metric import Metric, Score
from disbench.benchmark.scoring.standalone.factors import Factor, lacking_order, side_by_side

_MAX_LATENTS = 1_024
_ROUNDING = 1e-3  # of the largest output


def score_function(
    function: Callable[[Tensor], Any], images: ImageSet, metrics: Sequence[Metric], kind: Kind
) -> list[Score]:
    inference = Inference(_Encoder(function, kind), images)
    factors = images.given if isinstance(images, OwnImages) else ()
    scores = []
    try:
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


class _Encoder:
    """Makes a function look like a model, and checks on the first batch that it repeats."""

    def __init__(self, function: Callable[[Tensor], Any], kind: Kind) -> None:
        self._function, self._kind = function, kind
        self._shapes: list[torch.Size] | None = None

    def encode(self, images: Tensor) -> tuple[Tensor, Tensor | None]:
        if self._shapes is None:
            self._check(images)
        outputs = self._outputs(images)
        if (shapes := [each.shape for each in outputs]) != self._shapes:
            raise InputError(
                f"the encoder returned {self._shapes}, then {shapes}. Return the same shapes."
            )
        return outputs[0], outputs[1] if len(outputs) == 2 else None

    def elbo_terms(self, images: Tensor, random: Streams) -> NoReturn:
        raise InputError("the ELBO's terms need a decoder. Train with `disbench run`.")

    def _check(self, images: Tensor) -> None:
        half = BATCH_SIZE // 2
        altered = torch.cat([images[:half], 1 - images[half:]])
        outputs, others = self._outputs(images.clone()), self._outputs(altered)
        self._shapes = [each.shape for each in outputs]
        if self._kind == "sampled" and len(outputs) == 1:
            raise InputError("the sampled representation needs an encoder that returns logvars.")
        for first, second in zip(outputs, others, strict=False):
            scale = float(first.nan_to_num(0, 0, 0).abs().max())  # blank padding may give NaN
            if first.shape != second.shape or not torch.allclose(
                first[:half], second[:half], rtol=0, atol=_ROUNDING * scale, equal_nan=True
            ):
                raise InputError(
                    "the encoder gave two different codes for one image. Call .eval() on its "
                    "modules (for dropout and batch normalisation), and return means, not samples."
                )

    def _outputs(self, images: Tensor) -> list[Tensor]:
        returned = self._function(images)
        parts = list(returned) if isinstance(returned, tuple | list) else [returned]
        parts = parts[:1] if len(parts) == 2 and parts[1] is None else parts
        if len(parts) not in (1, 2) or not all(isinstance(p, Tensor | np.ndarray) for p in parts):
            raise InputError(
                f"the encoder returned {[type(part).__name__ for part in parts]!s:.80}, but should "
                "return means or (means, logvars), as tensors or NumPy arrays."
            )
        # Copies, since an encoder may write its next batch into the same memory.
        outputs = [
            part.to(torch.float32, copy=True)
            if isinstance(part, Tensor)
            else torch.from_numpy(part.astype(np.float32, order="C"))
            for part in parts
        ]
        shapes = {tuple(each.shape) for each in outputs}
        shape = outputs[0].shape
        if len(shapes) > 1 or len(shape) != 2 or shape[0] != len(images) or not shape[1]:
            raise InputError(
                f"the encoder returned the shape {' and '.join(map(str, sorted(shapes)))} for "
                f"{len(images)} images. Return [images, latents]; flatten any further axes."
            )
        if shape[1] > _MAX_LATENTS:
            raise InputError(
                f"the encoder has {shape[1]:,} latents; the limit is {_MAX_LATENTS:,}."
            )
        return outputs
