"""Downstream tasks: how well the factors are learnt from few or many labelled codes."""

from abc import abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from disbench.benchmark.metrics.dependence.gaussian_tc import GaussianTc
from disbench.benchmark.metrics.learners.boosting import boost, boosted_factors
from disbench.benchmark.metrics.learners.logistic import cross_validated_logits
from disbench.benchmark.metrics.prediction.base import SlowClassifierMetric
from disbench.benchmark.scoring.inputs import Codes, Undefined
from disbench.benchmark.scoring.matrices import mean_accuracy, require_classes
from disbench.benchmark.scoring.metric import METRICS

_SIZES = (10, 100, 1_000, 10_000)
_SUFFIXES = [*(f"n={size:,}" for size in _SIZES), "efficiency"]
_RANGES = [*((0, 1) for _ in _SIZES), (0, None)]
_MAX_LOGISTIC_LATENTS = 256  # a Newton step's cost grows with the square


def _score_names(task: str) -> tuple[str, ...]:
    return tuple(f"{task}_{suffix}" for suffix in (*_SIZES, "efficiency"))


def _by_score(task: str, values: list[Any]) -> dict[str, Any]:
    return dict(zip(_score_names(task), values, strict=True))


class DownstreamTask(SlowClassifierMetric):
    """Mean test accuracy of a classifier for each factor, trained on the first rows."""

    kind = "informativeness"
    higher_is_better = True
    in_protocol = True
    citation = GaussianTc.citation

    @abstractmethod
    def predictions(self, codes: Codes, size: int) -> list[NDArray[np.integer]]:
        """[factors][test rows], from the first `size` training rows."""

    def tested_scores(self) -> dict[str, int]:
        sizes = zip(self.scores, (*_SIZES, max(_SIZES)), strict=True)
        return {name: size for name, size in sizes if size <= self.num_train}

    def measure(self, codes: Codes) -> list[float | Undefined]:
        require_classes(codes, max(_SIZES))
        accuracy = {size: self._accuracy(codes, size) for size in _SIZES}
        return [*accuracy.values(), _efficiency(accuracy[100], accuracy[10_000])]

    def _accuracy(self, codes: Codes, size: int) -> float | Undefined:
        if size > len(codes.train):
            return Undefined(f"needs {size:,} training rows, but has {len(codes.train):,}")
        return mean_accuracy(self.predictions(codes, size), codes)


def _efficiency(few: float | Undefined, many: float | Undefined) -> float | Undefined:
    if isinstance(many, Undefined) or isinstance(few, Undefined):
        return many
    return few / many if many else Undefined("the accuracy with 10,000 training rows is 0")


@METRICS.register
class DownstreamTrees(DownstreamTask):
    """The accuracy of boosted trees that learn the factors from 10 to 10,000 rows."""

    name = "downstream_trees"
    scores = _score_names(name)
    label = _by_score(name, [f"Downstream trees ({text})" for text in _SUFFIXES])
    range = _by_score(name, _RANGES)
    place = 150

    def predictions(self, codes: Codes, size: int) -> list[NDArray[np.integer]]:
        if size == len(codes.train):
            return [fit.predicted for fit in codes.shared(boosted_factors)]
        factors = codes.train_factors[:size].T
        return [boost(codes.train[:size], factor, codes.test).predicted for factor in factors]


@METRICS.register
class DownstreamLogistic(DownstreamTask):
    """The accuracy of logistic regressions that learn the factors from 10 to 10,000 rows."""

    name = "downstream_logistic"
    scores = _score_names(name)
    label = _by_score(name, [f"Downstream logistic ({text})" for text in _SUFFIXES])
    range = _by_score(name, _RANGES)
    place = 160

    def predictions(self, codes: Codes, size: int) -> list[NDArray[np.integer]]:
        if (latents := codes.train.shape[1]) > _MAX_LOGISTIC_LATENTS:
            raise Undefined(f"takes at most {_MAX_LOGISTIC_LATENTS} latents, but has {latents}")
        train, test = codes.train[:size].astype(np.float64), codes.test.astype(np.float64)
        return [_by_logistic(train, factor, test) for factor in codes.train_factors[:size].T]


def _by_logistic(
    train: NDArray[np.float64], factor: NDArray[np.integer], test: NDArray[np.float64]
) -> NDArray[np.integer]:
    values = np.unique(factor)
    if len(values) == 1:
        return values.repeat(len(test))
    # Two classes give mirrored fits, so the larger logit is the one of a single binary fit.
    logits = cross_validated_logits(train, values[:, None] == factor, test)
    return np.asarray(values[logits.argmax(axis=0)])
