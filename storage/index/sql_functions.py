"""`median`, `quantile`, `corr` and `stddev`, which give the same numbers on both databases."""

import math
import sqlite3
import statistics
from array import array
from contextlib import suppress
from typing import Any


class _Numbers:
    """An aggregate for SQLite. A row with a NULL is left out, as in PostgreSQL."""

    def __init__(self) -> None:
        self.values, self.others = array("d"), array("d")

    def step(self, value: float | None, other: float | None = 0.0) -> None:
        if value is not None and other is not None:
            self.values.append(value)
            self.others.append(other)


class _StandardDeviation(_Numbers):
    def finalize(self) -> float | None:
        values = self.values
        if len(values) < 2 or not all(map(math.isfinite, values)):
            return None
        # statistics.stdev is slow, with its fractions. The shift keeps a constant's 0 exact.
        shifted = [value - values[0] for value in values]
        means = [statistics.fmean(shifted)] * len(values)
        return math.dist(shifted, means) / math.sqrt(len(values) - 1)


class _Correlation(_Numbers):
    def finalize(self) -> float | None:
        # Checked exactly, since the rounded mean of a constant leaves it a spread.
        if all(len(set(each)) > 1 for each in (self.values, self.others)):
            with suppress(ValueError):  # infinities of both signs
                return statistics.correlation(self.values, self.others)
        return None


class _Quantile(_Numbers):
    def step(self, value: float | None, other: float | None = 0.5) -> None:
        super().step(value, other)

    def finalize(self) -> float | None:
        """Linear between the two nearest values, as PostgreSQL's percentile_cont."""
        if not self.values:
            return None
        share = self.others[0]
        if not 0 <= share <= 1 or min(self.others) != max(self.others):
            raise ValueError(share)
        ordered, place = sorted(self.values), share * (len(self.values) - 1)
        low, high = ordered[math.floor(place)], ordered[math.ceil(place)]
        return low if low == high else low + (high - low) * (place % 1)


# Name → the number of its arguments, and how SQLite computes it.
_AGGREGATES: dict[str, tuple[int, Any]] = {
    "stddev": (1, _StandardDeviation),
    "stddev_samp": (1, _StandardDeviation),
    "corr": (2, _Correlation),
    "median": (1, _Quantile),
    "quantile": (2, _Quantile),
}
FUNCTIONS = {
    "median(x)": "The median",
    "quantile(x, 0.25)": "A quantile, for a share from 0 to 1",
    "corr(x, y)": "Pearson's correlation",
    "stddev(x)": "The sample standard deviation",
}
USAGE = (
    f"These take numbers, and no OVER: {', '.join(FUNCTIONS)}. The share of a quantile is one "
    "number from 0 to 1."
)


def add_functions(connection: sqlite3.Connection) -> None:
    for name, (arguments, aggregate) in _AGGREGATES.items():
        connection.create_aggregate(name, arguments, aggregate)
