"""A factor's column as classes and as numbers, and the factors of a user's own images."""

import os
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from disbench.storage.errors import StorageError
from disbench.storage.exchange.codes.columns import MAX_FACTORS, PANDAS_INDEXES, Warn, natural_order
from disbench.storage.exchange.tables.reading import read_table
from disbench.storage.exchange.tables.table import Column, Table, array_column, plain_name

Factors = dict[str, NDArray[Any]]

_FILE_COLUMNS = ("file", "filename", "file_name", "path", "image")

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


def factors_from_array(source: Path, values: NDArray[Any], names: list[str], warn: Warn) -> Factors:
    """`values` is [rows, names]."""
    if len(names) > 2 and np.isin(values, (0, 1)).all() and (values.sum(axis=1) == 1).all():
        warn(f"The factors of {source} look one-hot. If they are one factor, save its argmax.")
    columns = [
        array_column(str(source), name, plain_name(name) or f"factor_{index}", values[:, index])
        for index, name in enumerate(names)
    ]
    return _classes(Table(str(source), columns).columns, warn)


def factors_from_table(path: Path, folder: Path, files: Sequence[Path], warn: Warn) -> Factors:
    """In the order of `files`. Every column but the file names is a factor."""
    # The column of file names shows which line is the header; that line names the rest.
    table = read_table(path, _FILE_COLUMNS.__contains__)
    if len(table.columns) != 1:
        titles = [*(column.title for column in table.columns), *table.others]
        raise StorageError(
            f"{path} should have one column of file names, called {' or '.join(_FILE_COLUMNS)}, "
            f"but its columns are {titles!r:.200}. Name them in its first line: file,shape,size"
        )
    key = table.columns[0].name
    names = {key, *map(plain_name, table.others)} - {"", *PANDAS_INDEXES}
    table = read_table(path, names.__contains__)
    for note in table.notes:
        warn(note)
    if table.others:
        warn(f"These columns of {path} are ignored: {list(table.others)!r:.200}.")
    columns = {column.name: column for column in table.columns}
    rows = _row_of_each_file(columns.pop(key), folder, files)
    if not columns:
        raise StorageError(f"{path} has only file names. Add a column for each factor.")
    return {name: values[rows] for name, values in _classes([*columns.values()], warn).items()}


def _classes(columns: Sequence[Column], warn: Warn) -> Factors:
    if len(columns) > MAX_FACTORS:
        raise StorageError(
            f"{columns[0].source} has {len(columns):,} factors, over the limit of {MAX_FACTORS}. "
            "Remove some."
        )
    factors = {}
    for column in columns:
        factor = read_factor(column, warn)
        if factor.is_continuous:
            raise StorageError(
                f"{column.source}: {column.title} has {factor.size:,} different values in "
                f"{len(column):,} rows, too many to be classes. Bin it into whole numbers that "
                "repeat, or remove it."
            )
        if factor.size == 1:
            warn(f"{column.title} is the same for every image, so it is left out.")
            continue
        if factor.is_text:
            labels, index = column.labels()
            order = [labels[index[row]] for row in np.unique(factor.classes, return_index=True)[1]]
            warn(f"{column.title} has text labels, numbered in alphabetical order: {order!r:.120}")
        factors[column.name] = factor.classes
    return factors


def _row_of_each_file(column: Column, folder: Path, files: Sequence[Path]) -> NDArray[np.intp]:
    """A row names an image by any ending of its path, with or without the extension."""
    labels, label_of_row = column.labels()
    spellings = [label.replace("\\", "/").removeprefix("./").lstrip("/") for label in labels]
    matches: dict[str, list[int]] = {spelling: [] for spelling in spellings}
    for index, file in enumerate(files):
        whole = unicodedata.normalize("NFC", os.path.abspath(file))  # noqa: PTH100  (keeps links)
        for form in (whole, whole.removesuffix(file.suffix)):
            while form := form.partition("/")[2]:
                if form in matches:
                    matches[form].append(index)
    for index, file in enumerate(files):  # the path from the folder leaves no doubt
        if (form := unicodedata.normalize("NFC", file.relative_to(folder).as_posix())) in matches:
            matches[form] = [index]

    rows = np.full(len(files), -1, np.intp)
    for row, label in enumerate(label_of_row):
        found = matches[spellings[label]]
        if not found:
            extra = sum(not matches[spellings[each]] for each in label_of_row)
            raise column.fault(
                row,
                f"but no image has that name; they have names like {files[0].name!r}. Correct or "
                f"remove the rows without an image ({extra:,} of {len(column):,}).",
            )
        if len(found) > 1:
            candidates = _some_of([files[index] for index in found])
            raise column.fault(row, f"which fits {candidates}. Give its folder and extension.")
        if rows[found[0]] >= 0:
            raise column.fault(row, "but an earlier row names that image too. Remove one.")
        rows[found[0]] = row
    if missing := [file for file, row in zip(files, rows, strict=True) if row < 0]:
        raise StorageError(
            f"{column.source} has no row for {_some_of(missing)}. Add a row for every image, or "
            "move those without one out of the folder."
        )
    return rows


def _some_of(files: Sequence[Path]) -> str:
    shown = ", ".join(repr(str(file)) for file in files[:3])
    return shown if len(files) <= 3 else f"{shown} and {len(files) - 3:,} more"
