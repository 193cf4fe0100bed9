"""Whether choosing images by one factor's value is the same as intervening on that factor."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from disbench.benchmark.scoring.draws import generator
from disbench.benchmark.scoring.inputs import Undefined

FEWEST_ROWS_PER_VALUE = 5  # on average; with one, a fixed factor would fix every latent
_TOLERATED_NATS = 0.02  # as between two Gaussians with a correlation of 0.2
_SHUFFLES = 30
_DEVIATIONS = 6


def require_independent(factors: NDArray[np.integer], names: Sequence[str]) -> None:
    """Holding a factor must leave each other one as free as it was, so pairs are enough.

    A random sample of a grid shows some mutual information by chance. Shuffling tells how much.
    """
    columns = np.ascontiguousarray(factors.T, dtype=np.int64)
    entropies = [_entropy(column) for column in columns]
    for i, j in combinations(range(len(columns)), 2):
        first, second = columns[i] * (columns[j].max() + 1), columns[j]
        joint = _entropy(first + second)
        if entropies[i] + entropies[j] - joint <= _TOLERATED_NATS:
            continue
        for k in (i, j):
            if len(factors) < FEWEST_ROWS_PER_VALUE * (values := len(np.unique(columns[k]))):
                raise Undefined(
                    f"the factor {names[k]!r} has {values} values in {len(factors)} images, and "
                    f"holding it fixed needs {FEWEST_ROWS_PER_VALUE} images for each"
                )
        random = generator(0, "independence")
        by_chance = [_entropy(first + random.permutation(second)) for _ in range(_SHUFFLES)]
        excess = np.mean(by_chance) - joint
        if excess > max(_TOLERATED_NATS, _DEVIATIONS * float(np.std(by_chance))):
            raise Undefined(
                f"the factors {names[i]!r} and {names[j]!r} are dependent ({excess:.2f} nats "
                "beyond chance), so holding one fixed restricts the other"
            )


def _entropy(values: NDArray[np.int64]) -> float:
    dense = values.max() < 4 * len(values)
    counts = np.bincount(values) if dense else np.unique(values, return_counts=True)[1]
    shares = counts[counts > 0] / len(values)
    return float(-shares @ np.log(shares))
