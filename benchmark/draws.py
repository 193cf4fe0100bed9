"""Randomness without torch, mostly for scoring: a function of (seed, purpose)."""

import hashlib
from collections import OrderedDict

import numpy as np
from numpy.typing import NDArray

from disbench.benchmark.posterior_noise import correlate

Floats = NDArray[np.float32]
Rows = NDArray[np.int64]

_NOISE_BUDGET_BYTES = 300 * 2**20  # the protocol's draws take 11 MiB per latent
_noise: OrderedDict[tuple[int, str, tuple[int, ...]], Floats] = OrderedDict()


def generator(seed: int, purpose: str) -> np.random.RandomState:
    """NumPy freezes the streams of RandomState and PCG64; a Generator's may change."""
    digest = hashlib.blake2b(f"{seed}/{purpose}".encode(), digest_size=16).digest()
    return np.random.RandomState(np.random.PCG64(int.from_bytes(digest, "little")))


def draw_rows(
    num_images: int, seed: int, purpose: str, count: int, weights: Rows | None = None
) -> Rows:
    """With replacement, and the same for every model. Without `weights`, uniform."""
    total = num_images if weights is None else weights.sum()
    points = generator(seed, purpose).randint(total, size=count, dtype=np.int64)
    return points if weights is None else weights.cumsum().searchsorted(points, side="right")


def image_pools(num_images: int, seed: int, disjoint: bool) -> dict[str, Rows]:
    """The images that each split draws from: all, or a random two thirds and the other third."""
    if not disjoint or num_images == 1:  # one image has no factors to classify
        return dict.fromkeys(("train", "test"), np.arange(num_images))
    order, held_out = generator(seed, "disjoint").permutation(num_images), -(-num_images // 3)
    return {"train": order[held_out:], "test": order[:held_out]}


def table_rows(pool: Rows, seed: int, split: str, count: int, weights: Rows | None = None) -> Rows:
    """The images in one split of a table. A longer split begins with the shorter one's."""
    own = None if weights is None else weights[pool]
    return pool[draw_rows(len(pool), seed, f"table/{split}", count, own)]


def sample_posteriors(
    mean: Floats, logvar: Floats, correlation: float, seed: int, purpose: str
) -> Floats:
    """mean + exp(logvar/2)·noise. A row's noise does not depend on how many rows follow it."""
    noise = _standard_normal(seed, purpose, mean.shape)
    if correlation:
        shared = _standard_normal(seed, f"{purpose}/shared", (*mean.shape[:-1], 1))
        noise = correlate(noise, shared, correlation)
    codes = logvar * np.float32(0.5)
    np.exp(codes, out=codes)
    codes *= noise
    codes += mean
    return codes


def _standard_normal(seed: int, purpose: str, shape: tuple[int, ...]) -> Floats:
    """Every model gets the same noise, so the most recently used is kept."""
    key = (seed, purpose, shape)
    if key in _noise:
        _noise.move_to_end(key)
        return _noise[key]
    noise = generator(seed, f"{purpose}/noise").standard_normal(shape).astype(np.float32)
    _noise[key] = noise
    excess = sum(kept.nbytes for kept in _noise.values()) - _NOISE_BUDGET_BYTES
    while excess > 0:
        excess -= _noise.popitem(last=False)[1].nbytes
    return noise
