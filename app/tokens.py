"""Codes whose latents are vectors, as a diffusion model's are. Tables and encoders share it."""

import numpy as np
from numpy.typing import NDArray

MAX_WIDTH = 4096
_MAX_ENTRIES = 2**26


class TooLarge(ValueError):
    pass


def token_axes(codes: NDArray[np.floating]) -> NDArray[np.float64]:
    """[rows, tokens, width] → [tokens·width, tokens]: each token's first principal axis.

    As in DisDiff, nothing is whitened. An axis's largest entry is positive, as in scikit-learn.
    """
    _, tokens, width = codes.shape
    if width > MAX_WIDTH or tokens * tokens * width > _MAX_ENTRIES:
        raise TooLarge(
            f"there are {tokens:,} tokens of width {width:,}. Tokens may be up to {MAX_WIDTH:,} "
            f"wide, and tokens² × width at most {_MAX_ENTRIES:,}. Pool them first."
        )
    axes = np.zeros((tokens, width, tokens))
    for token in range(tokens):
        values = codes[:, token].astype(np.float64)
        centred = values - values.mean(axis=0)
        axis = np.linalg.eigh(centred.T @ centred).eigenvectors[:, -1]
        varies = (values != values[0]).any()
        axes[token, :, token] = axis * np.sign(axis[np.abs(axis).argmax()]) * varies
    return axes.reshape(-1, tokens)
