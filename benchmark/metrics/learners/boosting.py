"""Gradient boosting with the criterion and the defaults of scikit-learn's classifier."""

from dataclasses import dataclass

import numpy as np
import scipy
from numpy.typing import NDArray

from disbench.benchmark.draws import Floats, generator
from disbench.benchmark.metrics.learners.boosting_trees import (
    DEPTH,
    DRAWS_PER_TREE,
    Doubles,
    round_of_trees,
)
from disbench.benchmark.scoring.inputs import Codes
from disbench.benchmark.scoring.matrices import canonical_order

_ROUNDS = 100
_RATE = 0.1


@dataclass(frozen=True, eq=False)
class Boosted:
    predicted: NDArray[np.integer]  # [test rows]
    importance: Doubles  # [latents]: sums to 1, or is all 0 if no split helped


def boosted_factors(codes: Codes) -> list[Boosted]:
    """One fit for each factor, on all the training rows."""
    return [boost(codes.train, factor, codes.test) for factor in codes.train_factors.T]


def boost(train: Floats, factor: NDArray[np.integer], test: Floats) -> Boosted:
    """Fit to `train` and classify `test`, both [rows, latents]."""
    values, labels, counts = np.unique(factor, return_inverse=True, return_counts=True)
    importance = np.zeros(train.shape[1])
    if len(values) == 1:
        return Boosted(values.repeat(len(test)), importance)

    latents = canonical_order(train)
    train, test = (np.ascontiguousarray(each.T[latents], np.float32) for each in (train, test))
    order = np.empty((DEPTH, *train.shape), np.uint32)
    order[0] = np.argsort(train, axis=1, kind="stable")
    if len(values) == 2:  # one tree a round, for the log-odds of the second class
        prior, rate, labels = np.log(counts[1:] / counts[0]), _RATE, labels - 1
    else:
        prior, rate = np.log(counts / len(factor)), _RATE * (len(values) - 1) / len(values)
    logits, test_logits = (prior[:, None].repeat(each.shape[1], axis=1) for each in (train, test))

    add_trees, random = round_of_trees(), generator(0, "boosting/ties")
    chances = np.empty_like(logits)
    for _ in range(_ROUNDS):
        _probabilities(logits, out=chances)
        draws = random.random_sample((len(prior), DRAWS_PER_TREE))
        add_trees(train, order, test, labels, chances, draws, rate, logits, test_logits, importance)

    chosen = (test_logits[0] >= 0).astype(np.intp) if len(prior) == 1 else test_logits.argmax(0)
    return Boosted(values[chosen], importance[np.argsort(latents)] / (importance.sum() or 1.0))


def _probabilities(logits: Doubles, out: Doubles) -> None:

    if len(logits) == 1:
        scipy.special.expit(logits, out=out)
    else:
        np.exp(np.subtract(logits, logits.max(axis=0), out=out), out=out)
        out /= out.sum(axis=0)
