"""Latent × factor matrices that metrics share, and the steps common to their scores."""

import math
from collections.abc import Sequence
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from disbench.benchmark.draws import Floats
from disbench.benchmark.scoring.inputs import Codes, Undefined

Matrix = NDArray[np.float64]

BINS = 20
_SMOOTHING = 1e-11
_MAX_LOGITS = 50_000_000  # rows × classes; boosting holds 16 bytes for each


def require_two(count: int, what: str) -> None:
    if count < 2:
        raise Undefined(f"needs at least two {what}, but has {count}")


def require_varying_factors(codes: Codes) -> None:
    factors = codes.train_factors
    if factors.shape[1] == 0:
        raise Undefined("there are no factors")
    if (constant := np.flatnonzero((factors == factors[0]).all(axis=0))).size:
        raise Undefined(f"factor_{constant[0]} has one value in all training rows")


def varying(codes: Floats) -> NDArray[np.bool_]:
    """[latents]: which are not constant."""
    return np.asarray((codes != codes[0]).any(axis=0))


def canonical_order(train: Floats) -> list[int]:
    """Orders the latents by their content, so that no tie is decided by a column's position."""
    return sorted(range(train.shape[1]), key=lambda latent: np.abs(train[:, latent]).tobytes())


def gaps(matrix: Matrix) -> Matrix:
    """[factors]: the best latent's lead over the second best."""
    require_two(len(matrix), "latents")
    ranked = np.sort(matrix, axis=0)
    return np.asarray(ranked[-1] - ranked[-2])


def binned(code: Floats) -> NDArray[np.intp]:
    """Equal bins from minimum to maximum, with float32 edges; a value on an edge goes up."""
    edges = np.linspace(code.min(), code.max(), BINS + 1, dtype=np.float32)
    return np.searchsorted(edges[1:-1], code, side="right")


def factor_classes(codes: Codes) -> list[NDArray[np.intp]]:
    """For each factor, its training values renumbered 0, 1, … in order."""
    return [np.unique(factor, return_inverse=True)[1] for factor in codes.train_factors.T]


def entropy(classes: NDArray[np.intp]) -> float:
    shares = np.bincount(classes) / len(classes)
    return float(-np.sum(shares * np.log(shares)))


def mutual_information(codes: Codes) -> Matrix:
    """[latents, factors]: the plug-in estimate for binned codes and raw factors, in nats."""
    factors = codes.shared(factor_classes)
    return np.array(
        [[information(bins, classes) for classes in factors] for bins in map(binned, codes.train.T)]
    )


def latent_information(codes: Codes) -> Matrix:
    """[latents, latents]: the same between binned codes, with 0 on the diagonal."""
    bins = [binned(code) for code in codes.train.T]
    between = np.zeros((len(bins), len(bins)))
    for i, j in combinations(range(len(bins)), 2):
        between[i, j] = between[j, i] = information(bins[i], bins[j])
    return between


def information(bins: NDArray[np.intp], classes: NDArray[np.intp]) -> float:
    """The plug-in estimate, in nats."""
    cells = BINS * (int(classes.max()) + 1)
    joint = np.bincount(classes * BINS + bins, minlength=cells).reshape(-1, BINS)
    seen = joint > 0
    independent = np.outer(joint.sum(axis=1), joint.sum(axis=0))[seen]
    # A ratio of integers, so that a constant gives exactly 0: modularity tells 0 from 1e-16.
    return max(0.0, float(joint[seen] @ np.log(joint[seen] * len(bins) / independent)) / len(bins))


def require_classes(codes: Codes, num_train: int) -> None:
    """Every factor varies, and has few enough values in the first `num_train` training rows."""
    require_varying_factors(codes)
    factors = codes.train_factors[:num_train]
    rows = len(factors) + len(codes.test)
    for index, factor in enumerate(factors.T):
        if (classes := len(np.unique(factor))) * rows > _MAX_LOGITS:
            raise Undefined(
                f"factor_{index} has {classes:,} values and there are {rows:,} rows, but their"
                f" product may not exceed {_MAX_LOGITS:,}: bin the factor or score fewer rows"
            )


def mean_accuracy(predictions: Sequence[NDArray[np.integer]], codes: Codes) -> float:
    """`predictions` is [factors][test rows]."""
    return float(np.mean(np.stack(predictions, axis=1) == codes.test_factors))


def concentration(weights: Matrix, columns: str) -> float | Undefined:
    """1 − each row's entropy over its largest possible value; rows count by their sums."""
    if weights.shape[1] < 2:
        return Undefined(f"needs at least two {columns}, but has 1")
    if not weights.any():
        return 0.0
    return max(0.0, float(np.average(row_concentrations(weights), weights=weights.sum(axis=1))))


def row_concentrations(weights: Matrix) -> Matrix:
    shares = weights + _SMOOTHING
    shares /= shares.sum(axis=1, keepdims=True)
    return np.asarray(1 + np.sum(shares * np.log(shares), axis=1) / math.log(weights.shape[1]))
