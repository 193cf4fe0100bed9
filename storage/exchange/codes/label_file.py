"""Codes in one file and their factors in another, joined row by row."""

import itertools
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from disbench.storage.errors import StorageError
from disbench.storage.exchange.codes.columns import (
    BLOCKS,
    PANDAS_INDEXES,
    Columns,
    Warn,
    factor_columns,
    is_factor,
    is_scored,
    sort_columns,
)
from disbench.storage.exchange.tables.names import IMAGE_SUFFIX, holds_file_names, is_file_column
from disbench.storage.exchange.tables.reading import read_table
from disbench.storage.exchange.tables.table import Column, Table, plain_name

_LABEL_BLOCKS = {"factors": "factor", "labels": "factor"}
_ROW_LABELS = {"", *PANDAS_INDEXES} - {"index"}  # which pandas saves without being asked
_INDEXES = ("index", "indices", "idx", "row")


def read_labelled(path: Path, label_path: Path, constants: Collection[str], warn: Warn) -> Columns:
    """The columns of `path`, with the factors of `label_path` in the order of its rows."""
    labels = _read_labels(label_path)
    # A column of any name identifies the images, if both files have it and no value repeats.
    distinct = {each.name for each in labels.columns if len(set(each.texts())) == len(each)}
    codes = read_table(
        path, lambda name: is_scored(name, constants) or _is_id(name) or name in distinct, BLOCKS
    )
    for note in (*codes.notes, *labels.notes):
        warn(note)
    own = [column for column in codes.columns if is_scored(column.name, constants)]
    ids = {column.name: column for column in codes.columns if column not in own}
    if any(is_factor(column.name) for column in own):
        warn(f"The factors in {path} are ignored, in favour of those in {label_path}.")
    own = [column for column in own if not is_factor(column.name)]
    columns = sort_columns(Table(codes.source, own, codes.others), constants, warn)

    label_ids = {c.name: c for c in labels.columns if c.name in ids or _tells_rows_apart(c)}
    if key := _key(ids, label_ids):
        rows = _rows_by_key(*key, warn)
    else:
        rows = _rows_by_position(columns.means[0], labels.columns[0], ids, label_ids, warn)
    rest = [_in_order(each, rows, path) for each in labels.columns if each.name not in label_ids]
    columns = _with_split(columns, next((each for each in rest if each.name == "split"), None))
    rest = [column for column in rest if column.name != "split"]
    factors = [column for column in rest if is_factor(column.name)] or rest
    if not factors:
        raise StorageError(f"{label_path} has no factors. Add a named column for each.")
    if ignored := [*(each.title for each in rest if each not in factors), *labels.others]:
        warn(f"These columns of {label_path} are ignored: {ignored!r:.200}.")
    if factors is rest:  # numbered, to keep the file's order
        warn(f"The factors are these columns of {label_path}: {[c.title for c in rest]!r:.200}.")
        factors = [replace(each, name=f"factor_{index}") for index, each in enumerate(rest)]
    return replace(columns, factors=factor_columns(Table(str(label_path), factors), warn))


def _is_id(name: str) -> bool:
    return name in (*_ROW_LABELS, *_INDEXES) or (is_file_column(name) and name != "images")


def _tells_rows_apart(column: Column) -> bool:
    """A `name` or a `frame` whose values mostly repeat is a factor."""
    is_distinct = column.name in _ROW_LABELS or 2 * len(set(column.texts())) > len(column)
    return is_distinct and (_is_id(column.name) or holds_file_names(column))


def _read_labels(path: Path) -> Table:
    def is_known(name: str) -> bool:
        return name == "split" or is_factor(name) or (bool(name) and _is_id(name))

    # The known names show which line is the header. Without any, it is the first.
    table = read_table(path, is_known, _LABEL_BLOCKS)
    titles = [*(column.title for column in table.columns), *table.others]
    if not any(any(map(str.isalpha, title.replace("e", ""))) for title in titles):
        raise StorageError(
            f"{path} begins with {titles!r:.120}, which are no column names. "
            "Name the columns in its first line, as in: shape,size"
        )
    names = set(map(plain_name, titles))
    if any(column.lines is None and is_factor(column.name) for column in table.columns):
        return table  # the other arrays of an npz file need not be columns
    return read_table(path, lambda name: True, _LABEL_BLOCKS, (names - {""}).__contains__)


def _key(ids: dict[str, Column], label_ids: dict[str, Column]) -> tuple[Column, Column] | None:
    """The column of each file that names the images. Two files may number their rows apart."""
    ours, theirs = (
        [n for n, c in each.items() if n not in (*_ROW_LABELS, *_INDEXES) or holds_file_names(c)]
        for each in (ids, label_ids)
    )
    pairs = [(name, name) for name in ours if name in theirs]
    pairs += sorted(
        itertools.product(ours, theirs),
        key=lambda pair: holds_file_names(ids[pair[0]]) != holds_file_names(label_ids[pair[1]]),
    )
    pairs += [(name, name) for name in _INDEXES if name in ids and name in label_ids]
    return (ids[pairs[0][0]], label_ids[pairs[0][1]]) if pairs else None


def _rows_by_key(ours: Column, theirs: Column, warn: Warn) -> NDArray[np.intp]:
    wanted, given = _alike(_spellings(ours), _spellings(theirs))
    row_of = {name: row for row, name in enumerate(given)}
    if len(row_of) < len(given):
        twice = Counter(given).most_common(1)[0][0]
        raise theirs.fault(
            row_of[twice], "but so it is in an earlier row. Give each image one row."
        )
    if missing := [row for row, name in enumerate(wanted) if name not in row_of]:
        raise ours.fault(
            missing[0],
            f"but {theirs.source} has no such {theirs.title}, only values like {given[0]!r:.60}. "
            f"{len(missing):,} of the {len(wanted):,} codes have no factors. Add their rows, or "
            "remove one of the two columns to match rows by position.",
        )
    if ours.name != theirs.name:
        warn(f"{ours.title} in {ours.source} is matched with {theirs.title} in {theirs.source}.")
    if unused := len(given) - len(set(wanted)):
        warn(f"{unused:,} rows of {theirs.source} have no code in {ours.source}, and are ignored.")
    return np.array([row_of[name] for name in wanted])


def _spellings(column: Column) -> list[str]:
    names, index = column.labels()
    return [names[each].replace("\\", "/") for each in index]


def _alike(*files: list[str]) -> list[list[str]]:
    """Without folders or extensions, if one file has none and no two names then become one."""
    spellings = list(files)
    for part in (re.compile(r"^.*/"), IMAGE_SUFFIX):
        short = [[part.sub("", name) for name in names] for names in spellings]
        pairs = list(zip(short, spellings, strict=True))
        if any(a == b for a, b in pairs) and all(len(set(a)) == len(set(b)) for a, b in pairs):
            spellings = short
    return spellings


def _rows_by_position(
    code: Column, label: Column, ids: dict[str, Column], label_ids: dict[str, Column], warn: Warn
) -> NDArray[np.intp]:
    remedy = "To match them by name, give both files a column `id`."
    if len(code) != len(label):
        if len(code) == len(label) + 1 and label.lines is not None:
            remedy = f"Its first line counts as the column names. {remedy}"
        raise StorageError(
            f"{code.source} has {len(code):,} rows, but {label.source} has {len(label):,}, so "
            f"they cannot be matched by position. {remedy}"
        )
    ours, theirs = (
        next((column.texts() for name, column in each.items() if name in _ROW_LABELS), None)
        for each in (ids, label_ids)
    )
    if ours and theirs and ours != theirs:
        raise StorageError(
            f"{code.source} and {label.source} were saved with different pandas indexes, so their "
            f"rows may not match. {remedy} To match them by position, save them with index=False."
        )
    warn(f"The rows of {code.source} and {label.source} are matched by position. {remedy}")
    return np.arange(len(code))


def _in_order(column: Column, rows: NDArray[np.intp], codes: Path) -> Column:
    if np.array_equal(rows, np.arange(len(column))):
        return column
    return replace(
        column,
        source=f"{column.source} (in the order of {codes})",
        cells=column.cells.take(rows),
        lines=None if column.lines is None else column.lines[rows],
    )


def _with_split(columns: Columns, split: Column | None) -> Columns:
    if split is None:
        return columns
    labelled = replace(columns, split=split)
    if columns.split is not None:
        differing = np.flatnonzero(columns.training_rows() != labelled.training_rows())
        if differing.size:
            raise split.fault(
                int(differing[0]),
                f"but not so in {columns.split.source}. Check that the files belong together.",
            )
    return labelled
