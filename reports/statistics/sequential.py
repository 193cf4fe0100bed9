"""Repeated confidence intervals (Jennison and Turnbull 1989), for seeds that are added in waves.

The intervals at all looks hold at once, so it does not matter why the seeds stopped at one.
See docs/explanation/stopping.md.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import stats

from disbench.reports.statistics.intervals import LEVEL
from disbench.storage.workspace.stopping import Stopping

_HORIZON = 50  # seeds. A larger `max` must not put off the first decisions any further
_SKEW_FACTOR, _LARGEST_SKEW = 3, 6  # chosen with tools/simulate_stopping.py


def spent_error(stopping: Stopping, seeds: int, set_aside: int = 0) -> float:
    """The chance that the interval for this many seeds may miss. Over the looks it sums to 5%.

    The shares follow O'Brien and Fleming's boundary. They rise with the seeds, so a look that
    lacks some scores, or a report between two looks, spends less than the full look would.
    The first `set_aside` seeds made a choice, so every look tests that many fewer.
    """
    looks = [look - set_aside for look in stopping.looks if look > set_aside]

    def weight(count: ArrayLike) -> NDArray[np.float64]:
        boundary = stats.norm.ppf((1 + LEVEL) / 2) * np.sqrt(
            min(looks[-1], _HORIZON) / np.minimum(count, looks[-1])
        )
        return np.asarray(stats.norm.sf(boundary))

    return float((1 - LEVEL) * weight(seeds) / weight(looks).sum())


def critical_values(
    values: NDArray[np.float64], stopping: Stopping | None, tests: int = 1, set_aside: int = 0
) -> NDArray[np.float64]:
    """[2, ...]: the standard errors below and above the mean of `values` [..., seeds].

    Without a stopping rule, both are Student's quantile.
    """
    seeds = values.shape[-1]
    tail = (spent_error(stopping, seeds, set_aside) if stopping else 1 - LEVEL) / 2 / tests
    quantiles = np.full((2, *values.shape[:-1]), stats.t.isf(tail, seeds - 1))
    if stopping is None:
        return quantiles
    # Johnson's (1978) term for skew γ is γ(2z² + 1) / 6√n. It only ever widens here, on the side
    # of the long tail. A sample understates a large skew, so γ is taken as 3g² for its skew g.
    # The limit keeps one outlier from holding off a decision for ever.
    skew = stats.skew(values, axis=-1, bias=False)
    per_skew = (2 * stats.norm.isf(tail) ** 2 + 1) / (6 * np.sqrt(seeds))
    assumed = np.minimum(_SKEW_FACTOR * np.maximum([-skew, skew], 0) ** 2, _LARGEST_SKEW)
    return np.asarray(quantiles + per_skew * assumed)
