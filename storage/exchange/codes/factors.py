"""A factor's column as classes and as numbers."""

import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from disbench.storage.errors import StorageError
from disbench.storage.exchange.codes.columns import Warn, natural_order
from disbench.storage.exchange.tables.table import Column

MAX_CLASSES = 1_000

_LARGEST = 1e15  # below 2⁵³, so whole numbers stay distinct
_ROWS_PER_FRACTION = 5  # a factor whose fractions repeat less often is continuous
_COMMON = 10  # rows per label; a label with one row is then likely a typing slip
_ROUNDING = 1e-6  # of a factor's range
_MEASURED_LABEL = re.compile(r"([-+]?\d*\.?\d+) ?([^\d.,]+)")  # a number and its unit
_NUMBERED_LABEL = re.compile(r"(\D*[^\d.,+-]|\D*[^\W\d]-)(\d{1,15})")


@dataclass(eq=False)
class Factor:
    title: str
    classes: NDArray[np.int64]  # whole numbers as they were given; otherwise ranks
    values: NDArray[np.float64]  # the numbers that were given; for text, the classes
    size: int  # how many distinct values
    is_text: bool = False
    is_continuous: bool = False
    is_binned: bool = False


def read_factor(column: Column, warn: Warn, bins: int | None = None) -> Factor:
    """With `bins`, a continuous factor is cut into that many classes."""
    if bins is not None and not (isinstance(bins, int | np.integer) and 2 <= bins <= MAX_CLASSES):
        raise StorageError(f"bins is {bins!r}. Give a whole number from 2 to {MAX_CLASSES:,}.")
    if column.holds_numbers():
        return _from_numbers(column, column.numbers(), warn, bins)
    labels, index = column.labels()
    if len(labels) > MAX_CLASSES:
        raise StorageError(
            f"{column.source}: {column.title} has {len(labels):,} different labels, such as "
            f"{labels[0]!r:.60}, over the limit of {MAX_CLASSES:,}. Merge some, or remove it."
        )
    _warn_of_slips(column, labels, np.bincount(index), warn)
    numbered = [match for label in labels if (match := _NUMBERED_LABEL.fullmatch(label))]
    numbers = [int(match[2]) for match in numbered]
    if len(set(numbers)) == len(labels) and len({match[1] for match in numbered}) == 1:
        warn(
            f"{column.title} has text labels, read by their numbers: {labels[0]!r} is {numbers[0]}."
        )
        return _from_numbers(column, np.array(numbers, np.float64)[index], warn, bins)
    measured = [
        match for label in labels if (match := _MEASURED_LABEL.fullmatch(label.replace("−", "-")))
    ]
    amounts = [float(match[1]) for match in measured]
    if len(set(amounts)) == len(labels) and len({match[2] for match in measured}) == 1:
        warn(f"{column.title} is read without its unit: {labels[0]!r} is {amounts[0]:g}.")
        return _from_numbers(column, np.array(amounts)[index], warn, bins)
    order = sorted(range(len(labels)), key=lambda each: natural_order(labels[each].casefold()))
    classes = np.argsort(order)[index]
    return Factor(column.title, classes, classes.astype(np.float64), len(labels), is_text=True)


def _from_numbers(
    column: Column, values: NDArray[np.float64], warn: Warn, bins: int | None
) -> Factor:
    if (huge := np.flatnonzero(np.abs(values) > _LARGEST)).size:
        raise column.fault(int(huge[0]), f"beyond ±{_LARGEST:g}. Number the classes from 0.")
    distinct, ranks = np.unique(values, return_inverse=True)
    size, is_whole = len(distinct), bool((distinct == np.round(distinct)).all())
    is_row_number = size == len(values) > _COMMON * _ROWS_PER_FRACTION
    rare_fractions = not is_whole and size > max(2, len(values) // _ROWS_PER_FRACTION)
    is_continuous = size > MAX_CLASSES or is_row_number or rare_fractions
    # Measurements that were saved with few decimals repeat, but are no classes.
    if bins and (is_continuous or (not is_whole and size > bins)):
        classes = _equal_shares(ranks, bins)
        size = int(classes.max()) + 1
        warn(f"{column.title} is cut into {size} bins, with about equally many rows in each.")
        return Factor(column.title, classes, values, size, is_binned=True)
    if not is_whole and not is_continuous:
        steps = np.diff(distinct)
        if steps.size and steps.min() < _ROUNDING * np.ptp(distinct):
            raise column.fault(
                int(np.argmax(ranks == steps.argmin() + 1)),
                f"and other rows have {float(distinct[steps.argmin()])!r}. "
                "Round the column, or they would count as two classes.",
            )
        warn(f"{column.title} has fractions; its {size} distinct values are taken as classes.")
    classes = (values if is_whole else ranks).astype(np.int64)
    return Factor(column.title, classes, values, size, is_continuous=is_continuous)


def _equal_shares(ranks: NDArray[np.intp], bins: int) -> NDArray[np.int64]:
    """Each row's quantile bin. Equal values stay together, so some bins may drop out."""
    counts = np.bincount(ranks)
    middles = (np.cumsum(counts) - counts / 2) / len(ranks)
    return np.unique(np.floor(middles * bins), return_inverse=True)[1][ranks]


def _warn_of_slips(column: Column, labels: list[str], counts: NDArray[np.intp], warn: Warn) -> None:
    if counts.min() == 1 and np.median(counts) >= _COMMON:
        rare = labels[counts.argmin()]
        warn(f"{column.title} is {rare!r:.60} in just one row, which makes a class of its own.")
    first: dict[str, str] = {}
    for label in labels:
        twin = first.setdefault(" ".join(label.casefold().split()).rstrip("."), label)
        if twin != label:
            warn(f"{column.title} has both {twin!r:.60} and {label!r:.60}, as different classes.")
            return
