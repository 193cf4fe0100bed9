"""Contracts on a metric of the representation table."""

import copy
import dataclasses
import math
import numbers
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from disbench.benchmark.scoring.inputs import Codes, Undefined
from disbench.benchmark.scoring.metric import TableMetric
from disbench.studies.plugins.declarations import declarations_of
from disbench.studies.plugins.tracebacks import Broken

_ROWS = 1000
_ROUNDING = 1e-6  # how far a value may pass its bound


def sample_codes(metric: TableMetric, factors: NDArray[np.integer], latent_dim: int) -> Codes:
    """Noisy mixtures of rows of `factors`."""
    random, train = np.random.RandomState(0), min(metric.num_train, _ROWS)
    drawn = factors[random.randint(len(factors), size=train + min(metric.test_rows, _ROWS))]
    mixed = drawn / (drawn.max(0) + 1) @ random.standard_normal((drawn.shape[1], latent_dim))
    mean = (mixed + 0.1 * random.standard_normal(mixed.shape)).astype(np.float32)
    logvar = random.uniform(-3, -1, (train, latent_dim)).astype(np.float32)
    return Codes(mean[:train], drawn[:train], mean[train:], drawn[train:], logvar)


def gives_its_scores(metric: TableMetric, codes: Codes) -> list[float]:
    """Returns them, with NaN for those that are undefined."""
    given = copy.deepcopy(codes)
    try:
        values = metric.model_copy(update={"num_train": len(codes.train)}).measure(given)
    except Undefined as reason:
        values = [reason] * len(metric.scores)
    if not (
        (isinstance(values, Sequence) or np.ndim(values) == 1)
        and len(values) == len(metric.scores)
        and all(isinstance(v, numbers.Real | Undefined) or _is_scalar_array(v) for v in values)
    ):
        raise Broken(
            f"`measure` returns {values!r:.80}, but should return a list with one number for each "
            f"of {list(metric.scores)}.",
            metric.measure,
        )
    for name in ("train", "train_factors", "test", "test_factors", "train_logvar"):
        if not np.array_equal(getattr(given, name), getattr(codes, name)):
            raise Broken(
                f"`measure` changes codes.{name}, which other metrics read too. Work on a copy.",
                metric.measure,
            )
    return [np.nan if isinstance(value, Undefined) else float(value) for value in values]


def _is_scalar_array(value: object) -> bool:
    return getattr(value, "shape", None) == ()


def is_repeatable(metric: TableMetric, codes: Codes) -> None:
    first, second = gives_its_scores(metric, codes), gives_its_scores(metric, codes)
    if not np.allclose(first, second, 1e-9, 0, equal_nan=True):
        raise Broken(
            f"The same codes gave {first} and then {second}. Draw from "
            "np.random.RandomState(self.seed), and give scikit-learn random_state=self.seed."
        )


def copes_with_constant_codes(metric: TableMetric, codes: Codes) -> None:
    """A collapsed model gives them. NaN is stored as NULL, but an exception fails the run."""
    with np.errstate(all="ignore"):
        gives_its_scores(metric, _recoded(codes, lambda rows, _: 0 * rows))


def ranges_of(metric: TableMetric) -> dict[str, tuple[float, float]]:
    """Of the scores that declare a bound."""
    ranges = {name: each.range for name, each in declarations_of([type(metric)]).scores.items()}
    return {
        name: (-math.inf if low is None else low, math.inf if high is None else high)
        for name, (low, high) in ranges.items()
        if (low, high) != (None, None)
    }


def stays_in_range(metric: TableMetric, codes: Codes) -> None:
    random, ranges = np.random.RandomState(0), ranges_of(metric)

    def aligned(rows: NDArray[Any], factors: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(
            0.01 * rows + np.pad(factors, ((0, 0), (0, rows.shape[1] - factors.shape[1])))
        )

    samples = {
        "mixtures of the factors": codes,
        "codes that equal the factors": _recoded(codes, aligned),
        "codes of pure noise": _recoded(codes, lambda rows, _: random.standard_normal(rows.shape)),
    }
    for what, sample in samples.items():
        values = dict(zip(metric.scores, gives_its_scores(metric, sample), strict=True))
        for name, (low, high) in ranges.items():
            if values[name] < low - _ROUNDING or values[name] > high + _ROUNDING:
                raise Broken(
                    f"For {what}, {name} is {values[name]:.4g}, but its `range` is {low:g} to "
                    f"{high:g}. Correct the score or the range.",
                    metric.measure,
                )


def _recoded(codes: Codes, recode: Callable[[NDArray[Any], NDArray[Any]], NDArray[Any]]) -> Codes:
    """`recode` gets rows of codes, and their factors."""
    train, test = recode(codes.train, codes.train_factors), recode(codes.test, codes.test_factors)
    return dataclasses.replace(codes, train=train.astype(np.float32), test=test.astype(np.float32))
