"""The factors of a user's own images, from an array or from a table of labels."""

import os
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from disbench.storage.errors import StorageError
from disbench.storage.exchange.codes.columns import MAX_FACTORS, PANDAS_INDEXES, Warn
from disbench.storage.exchange.codes.factors import read_factor
from disbench.storage.exchange.tables.names import (
    FILE_COLUMNS,
    IMAGE_SUFFIX,
    holds_file_names,
    is_file_column,
)
from disbench.storage.exchange.tables.reading import read_table
from disbench.storage.exchange.tables.table import Column, Table, array_column, plain_name

Factors = dict[str, NDArray[Any]]

_INDEXES = {"", *PANDAS_INDEXES}


def factors_from_array(
    source: Path, values: NDArray[Any], names: list[str], bins: int | None, warn: Warn
) -> Factors:
    """`values` is [rows, names]."""
    if len(names) > 2 and np.isin(values, (0, 1)).all() and (values.sum(axis=1) == 1).all():
        warn(f"The factors of {source} look one-hot. If they are one factor, save its argmax.")
    columns = [
        array_column(str(source), name, plain_name(name) or f"factor_{index}", values[:, index])
        for index, name in enumerate(names)
    ]
    return _classes(Table(str(source), columns).columns, bins, warn)


def factors_from_table(
    path: Path, folder: Path, files: Sequence[Path], bins: int | None, warn: Warn
) -> Factors:
    """In the order of `files`. Every column that does not name the images is a factor."""
    # A column of file names shows which line is the header; that line names the rest.
    for landmarks in (FILE_COLUMNS.__contains__, is_file_column):
        if (table := read_table(path, landmarks)).columns:
            break
    titles = [*(column.title for column in table.columns), *table.others]
    names = set(map(plain_name, titles))
    if table.columns:
        table = read_table(path, (names - _INDEXES).__contains__, landmarks=landmarks)
    elif not any(map(IMAGE_SUFFIX.search, titles)):  # or it has no header
        table = read_table(path, names.__contains__, landmarks=(names - {""}).__contains__)
    if not (ids := [c for c in table.columns if is_file_column(c.name) or holds_file_names(c)]):
        raise StorageError(
            f"{path} should have one column of file names, called file, filename, path, image_id "
            f"or the like, but its columns are {titles!r:.200}. Name them in its first line: "
            "file,shape,size"
        )
    for note in table.notes:
        warn(note)
    key, rows = _file_column(ids, folder, files)
    columns = [c for c in table.columns if c is not key and c.name not in _INDEXES]
    further_ids = [c for c in columns if c in ids and len(set(c.texts())) == len(c)]
    if ignored := [*table.others, *(column.title for column in further_ids)]:
        warn(f"These columns of {path} are ignored: {ignored!r:.200}.")
    if not (columns := [column for column in columns if column not in further_ids]):
        raise StorageError(f"{path} has only file names. Add a column for each factor.")
    return {name: values[rows] for name, values in _classes(columns, bins, warn).items()}


def _file_column(
    ids: Sequence[Column], folder: Path, files: Sequence[Path]
) -> tuple[Column, NDArray[np.intp]]:
    """The column that fits the files, and each file's row."""

    def doubt(column: Column) -> tuple[bool, bool]:
        return not column.texts()[0].endswith(files[0].suffix), column.name not in FILE_COLUMNS

    errors = []
    for column in sorted(ids, key=doubt):
        try:
            return column, _row_of_each_file(column, folder, files)
        except StorageError as error:
            if not doubt(column)[0]:  # it holds file names, so a column of ids must not overrule it
                raise
            errors.append(error)
    raise errors[0]


def _classes(columns: Sequence[Column], bins: int | None, warn: Warn) -> Factors:
    if len(columns) > MAX_FACTORS:
        raise StorageError(
            f"{columns[0].source} has {len(columns):,} factors, over the limit of {MAX_FACTORS}. "
            "Remove some."
        )
    factors, read = {}, [read_factor(column, warn, bins) for column in columns]
    if continuous := [f"{each.title} ({each.size:,})" for each in read if each.is_continuous]:
        raise StorageError(
            f"{columns[0].source}: in {len(columns[0]):,} rows, the different values of "
            f"{', '.join(continuous)} are too many to be classes. Bin them with --bins 10, say, "
            "or remove them."
        )
    if bins and not any(each.is_binned for each in read):
        warn("--bins changes nothing, since no factor is continuous.")
    for column, factor in zip(columns, read, strict=True):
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
    """A row names an image by any ending of its path, with or without the extension.

    A path from another machine may begin otherwise, as long as it leads through the folder.
    """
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
    top = os.path.abspath(folder).rpartition("/")[2]  # noqa: PTH100
    through = {f"{top}/{file.relative_to(folder).as_posix()}": i for i, file in enumerate(files)}
    for spelling, found in matches.items():
        form = spelling
        while not found and (form := form.partition("/")[2]):
            found += [through[form]] if form in through else []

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
