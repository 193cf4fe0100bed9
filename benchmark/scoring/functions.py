"""Makes a user's function of images look like a trained model, and checks what it returns."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from disbench.benchmark.errors import InputError
from disbench.benchmark.randomness import Streams
from disbench.tokens import TooLarge, token_axes

MAX_LATENTS = 1_024
_ROUNDING = 1e-3  # of the largest output


class CheckedFunction:
    """On the first batch it checks that an image's code depends on that image alone."""

    def __init__(self, function: Callable[[Tensor], Any]) -> None:
        self._function = function
        self._shapes: list[torch.Size] | None = None
        self.tokens = 0  # if it returns [B, tokens, width], which `encode` flattens

    def encode(self, images: Tensor) -> tuple[Tensor, Tensor | None]:
        if self._shapes is None:
            self._check(images)
        outputs = self._outputs(images)
        if (shapes := [each.shape for each in outputs]) != self._shapes:
            raise InputError(
                f"the encoder returned {self._shapes}, then {shapes}. Return the same shapes."
            )
        self.tokens = outputs[0].shape[1] * (outputs[0].ndim == 3)
        return outputs[0].flatten(1), outputs[1] if len(outputs) == 2 else None

    def elbo_terms(self, images: Tensor, random: Streams) -> dict[str, Tensor]:
        return {}

    def _check(self, images: Tensor) -> None:
        half = len(images) // 2
        altered = torch.cat([images[:half], 1 - images[half:]])
        outputs, others = self._outputs(images.clone()), self._outputs(altered)
        self._shapes = [each.shape for each in outputs]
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
        has_axes = len(shape) == 2 or (len(shape), len(outputs)) == (3, 1)
        if len(shapes) > 1 or not has_axes or shape[0] != len(images) or not shape.numel():
            raise InputError(
                f"the encoder returned the shape {' and '.join(map(str, sorted(shapes)))} for "
                f"{len(images)} images. Return [images, latents], or [images, tokens, width] "
                "without logvars."
            )
        return outputs


def encoder_token_axes(codes: NDArray[np.float32], tokens: int) -> NDArray[np.float64]:
    """Of the flattened codes that `CheckedFunction.encode` gives."""
    try:
        return token_axes(codes.reshape(len(codes), tokens, -1))
    except TooLarge as error:
        raise InputError(f"in the encoder's codes, {error}") from None
