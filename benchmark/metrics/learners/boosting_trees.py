"""One round of boosting: regression trees with exact splits, written for numba.

Nodes are numbered from 1 at the root, and node i has the children 2i and 2i + 1. A node that does
not split has an infinite threshold and passes all its rows to the left, so every tree is complete.
The rows are sorted once by each latent, and splits keep that order, so no node sorts.
Indices are unsigned in the inner loops, which spares numba's check for negative ones.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from disbench.benchmark.draws import Floats
from disbench.benchmark.kernels.compiler import compiled

Doubles = NDArray[np.float64]
Indices = NDArray[np.uint32]

DEPTH = 3
_LEAVES = 2**DEPTH  # also the number of the first leaf
DRAWS_PER_TREE = _LEAVES

# scikit-learn's limits
_SMALLEST_GAP = np.float32(1e-7)  # closer values are never separated
_PURE_VARIANCE = 2.0**-52
_FLAT_CURVATURE = 1e-150

_TIE = 1e-10  # gains within this share of each other differ by rounding alone


@cache
def round_of_trees() -> Callable[..., None]:
    """`_add_trees`, compiled."""
    signature = (
        "void(f4[:,::1], u4[:,:,::1], f4[:,::1], i8[::1], f8[:,::1], f8[:,::1], f8,"
        " f8[:,::1], f8[:,::1], f8[::1])"
    )
    helpers = (_grow, _choose, _moments, _best_cut, _partition, _leaves, _newton_steps)
    return compiled(_add_trees, signature, helpers)


def _add_trees(
    train: Floats,  # [latents, rows]
    order: Indices,  # [DEPTH, latents, rows]: level 0 lists the rows by rising value
    test: Floats,  # [latents, test rows]
    labels: NDArray[np.int64],  # [rows]: the tree for which each row is positive, if any
    probabilities: Doubles,  # [trees, rows]
    draws: Doubles,  # [trees, DRAWS_PER_TREE], uniform: they break ties
    rate: float,
    train_logits: Doubles,  # [trees, rows], added to
    test_logits: Doubles,  # [trees, test rows], added to
    importance: Doubles,  # [latents], added to
) -> None:
    residuals = np.empty(len(labels))
    for tree in range(len(probabilities)):
        for row in range(len(labels)):
            residuals[row] = (labels[row] == tree) - probabilities[tree, row]
        latents, thresholds = _grow(train, order, residuals, draws[tree], importance)
        leaves, test_leaves = (
            _leaves(train, latents, thresholds),
            _leaves(test, latents, thresholds),
        )
        steps = _newton_steps(leaves, residuals, labels, tree)
        for row in range(len(leaves)):
            train_logits[tree, row] += rate * steps[leaves[row]]
        for row in range(len(test_leaves)):
            test_logits[tree, row] += rate * steps[test_leaves[row]]


def _grow(
    train: Floats, order: Indices, residuals: Doubles, draws: Doubles, importance: Doubles
) -> tuple[Indices, Doubles]:
    """Each node's latent and threshold. Fills the lower levels of `order`, node after node."""
    latents, thresholds = np.zeros(_LEAVES, np.uint32), np.full(_LEAVES, np.inf)
    starts, ends = np.zeros(_LEAVES, np.int64), np.zeros(_LEAVES, np.int64)
    ends[1] = len(residuals)
    goes_left = np.empty(len(residuals), np.uint8)
    for depth in range(DEPTH):
        for node in range(1 << depth, 2 << depth):
            start, end = starts[node], ends[node]
            if end - start < 2:
                continue
            latent, threshold = _choose(
                train, order[depth], start, end, residuals, draws[node], importance
            )
            latents[node], thresholds[node] = latent, threshold
            if depth + 1 < DEPTH and threshold < np.inf:
                middle = start
                for row in order[depth, latent, start:end]:
                    goes_left[row] = train[latent, row] <= threshold
                    middle += train[latent, row] <= threshold
                for each in range(len(train)):
                    rows = order[depth, each, start:end]
                    _partition(rows, goes_left, order[depth + 1, each], start, middle)
                starts[2 * node], ends[2 * node] = start, middle
                starts[2 * node + 1], ends[2 * node + 1] = middle, end
    return latents, thresholds


def _choose(
    train: Floats,
    order: Indices,
    start: int,
    end: int,
    residuals: Doubles,
    draw: float,
    importance: Doubles,
) -> tuple[int, float]:
    """The latent and threshold for the node that holds order[:, start:end]."""
    mean, variance = _moments(residuals, order[0, start:end])
    if variance <= _PURE_VARIANCE:
        return 0, np.inf
    gains, cuts, tied = np.empty(len(train)), np.empty(len(train)), np.empty(len(train), np.int64)
    bar, count = -1.0, 0
    for latent in range(len(train)):
        rows = order[latent, start:end]
        gains[latent], cuts[latent] = _best_cut(train[latent], rows, residuals, mean, bar)
        bar = max(bar, gains[latent] * (1 - _TIE))
    for latent in range(len(train)):
        if gains[latent] >= max(bar, 0.0):
            tied[count] = latent
            count += 1
    if count == 0:
        return 0, np.inf
    # scikit-learn takes one of the tied latents at random. So does this, but they share the
    # importance, as they do there on average.
    for latent in tied[:count]:
        importance[latent] += gains[latent] * (end - start) / count
    chosen = tied[int(draw * count)]
    return chosen, cuts[chosen]


def _moments(residuals: Doubles, rows: Indices) -> tuple[float, float]:
    """Mean and variance. Measured from the first row, so that equal residuals give exactly 0."""
    first, total, squares = residuals[rows[0]], 0.0, 0.0
    for row in rows:
        excess = residuals[row] - first
        total += excess
        squares += excess * excess
    shift = total / len(rows)
    return first + shift, squares / len(rows) - shift * shift


def _best_cut(
    values: Floats, rows: Indices, residuals: Doubles, mean: float, bar: float
) -> tuple[float, float]:
    """The first of the best gains above `bar` and its threshold; the gain is −1 if there is none.

    If the first c of n rows have centred residuals that sum to s, a cut after them lowers the
    variance by the gain s² / (c·(n − c)).
    """
    best, cut = -1.0, np.inf
    total, left, right = 0.0, 0.0, float(len(rows))
    for rank in range(len(rows) - 1):
        total += residuals[rows[rank]] - mean
        left += 1
        right -= 1
        if total * total > bar * (left * right):
            below, above = values[rows[rank]], values[rows[rank + 1]]
            if above > below + _SMALLEST_GAP:
                best, cut = (
                    total * total / (left * right),
                    np.float64(below) / 2 + np.float64(above) / 2,
                )
                bar = best * (1 + _TIE)
    return best, cut


def _partition(
    rows: Indices, goes_left: NDArray[np.uint8], out: Indices, start: int, middle: int
) -> None:
    """Write the left rows from `start` and the others from `middle`, keeping their order."""
    left, right = np.uint64(start), np.uint64(middle)
    for rank in range(len(rows)):
        row = rows[rank]
        step = np.uint64(goes_left[row])
        out[right + (left - right) * step] = row  # a branch here would often be mispredicted
        left += step
        right += np.uint64(1) - step


def _leaves(codes: Floats, latents: Indices, thresholds: Doubles) -> NDArray[np.uint8]:
    nodes = np.ones(codes.shape[1], np.uint8)
    for node in range(1, _LEAVES):  # seven plain passes vectorise, unlike a walk for each row
        values, threshold = codes[latents[node]], thresholds[node]
        for row in range(len(nodes)):
            child = 2 * node + (values[row] > threshold)
            nodes[row] = child if nodes[row] == node else nodes[row]
    return nodes


def _newton_steps(
    leaves: NDArray[np.uint8], residuals: Doubles, labels: NDArray[np.int64], tree: int
) -> Doubles:
    """For each leaf, Σ residual / Σ p(1 − p)."""
    steps, curvatures, sizes = np.zeros(2 * _LEAVES), np.zeros(2 * _LEAVES), np.zeros(2 * _LEAVES)
    for row in range(len(leaves)):
        # From the residual, as in scikit-learn: a positive row's p below 1e-16 becomes 0.
        probability = (labels[row] == tree) - residuals[row]
        steps[leaves[row]] += residuals[row]
        curvatures[leaves[row]] += probability * (1 - probability)
        sizes[leaves[row]] += 1
    for leaf in range(2 * _LEAVES):
        flat = curvatures[leaf] <= _FLAT_CURVATURE * sizes[leaf]
        steps[leaf] = 0.0 if flat else steps[leaf] / curvatures[leaf]
    return steps
