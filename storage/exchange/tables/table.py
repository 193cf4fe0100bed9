"""A user's table, whose columns can say where a bad cell is."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from disbench.storage.errors import StorageError
from disbench.storage.exchange.tables.numbers import NUMBER, matches, ungrouped

MAX_BYTES = 512 * 2**20
MAX_ROWS = 2_000_000
MAX_COLUMNS = 5_000
MAX_CELLS = 50_000_000

Wanted = Callable[[str], bool]  # whether to read the column with this plain name

IN_DOUBT = (
    "which may have a decimal mark or a thousands separator. "
    "Write the table with decimal points and no thousands separators."
)
_LABELS_AMONG_NUMBERS = 10  # fewer texts than this are taken for typing errors
_NOT_FINITE = "but should be a finite number. Correct or remove that row."
# With a spreadsheet's errors, in any language: #N/A, #NV, #DIV/0!
_MISSING = r"(?i)^(|[+-]?(nan|inf|infinity)|n/?a|<na>|null|#nv|#\pL/\pL|#[\pL/0¡¿ .]+[!?])$"
_NO_VALUE = r"(?i)^(none|[-–—]+)$"


def plain_name(title: str) -> str:
    """' Factor 0' → 'factor_0'."""
    return "_".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", title).casefold()))


def check_size(source: str, rows: int, columns: int) -> None:
    for count, limit, what in (
        (rows, MAX_ROWS, "rows"),
        (columns, MAX_COLUMNS, "columns"),
        (rows * columns, MAX_CELLS, "cells"),
    ):
        if count > limit:
            raise StorageError(f"{source} is over the limit of {limit:,} {what}. Save a part.")


@dataclass(frozen=True, eq=False)
class Column:
    source: str
    title: str  # as the user wrote it
    name: str  # plain
    cells: pa.ChunkedArray
    lines: NDArray[np.integer] | None = None  # where each row is in a text file
    table_marks: frozenset[str] = frozenset()  # the decimal marks of the whole table
    rows: NDArray[np.intp] | None = None  # which of the file's rows it holds, if not all

    def __len__(self) -> int:
        return len(self.cells)

    def place(self, row: int) -> str:
        row = row if self.rows is None else self.rows[row]
        if self.lines is None:
            return f"{self.source}, row {row} (counting from 0)"
        return f"{self.source}, line {self.lines[row]} (row {row}, counting from 0)"

    def only(self, rows: NDArray[np.intp]) -> "Column":
        in_file = rows if self.rows is None else self.rows[rows]
        return replace(self, cells=self.cells.take(rows), rows=in_file)

    def fault(self, row: int, problem: str) -> StorageError:
        """An error that names the cell and its value, and goes on with `problem`."""
        value = self.cells[int(row)].as_py()
        shown = "empty or NaN" if value is None else "empty" if value == "" else f"{value!r:.60}"
        return StorageError(f"{self.place(row)}: {self.title} is {shown}, {problem}")

    def holds_numbers(self) -> bool:
        """True if most cells are numbers, so that one typing error does not make them labels."""
        return self._is_numeric() or 2 * int(matches(self._text(), NUMBER).sum()) > len(self)

    def numbers(self, whole: bool = False) -> NDArray[np.float64]:
        """Every cell as a finite number. If they should be `whole`, 1,024 is no fraction."""
        cells = self.cells
        if not self._is_numeric():
            cells = self._text()
            is_text = ~matches(cells, NUMBER)
            if (is_text & ~matches(cells, _MISSING)).sum() >= _LABELS_AMONG_NUMBERS:
                self._refuse(is_text, "so the column mixes numbers and text. Use only one of them.")
            self._refuse(is_text, _NOT_FINITE)
            cells = self._with_decimal_points(cells, whole)
        values = np.asarray(cells.cast(pa.float64(), safe=False).to_numpy())
        self._refuse(~np.isfinite(values), _NOT_FINITE)
        return values

    def texts(self) -> list[str]:
        """Every cell, trimmed; a null is empty."""
        return list(self._text().to_pylist())

    def gaps(self) -> NDArray[np.bool_]:
        """Which cells are empty, infinite, or a usual word or sign for no value."""
        text = self._text()
        return matches(text, _MISSING) | matches(text, _NO_VALUE)

    def filled(self, filler: str) -> "Column":
        """As text, with `filler` in the gaps."""
        marks = frozenset(".") if self._is_numeric() else self.table_marks
        return replace(self, cells=pc.if_else(self.gaps(), filler, self._text()), table_marks=marks)

    def labels(self) -> tuple[list[str], NDArray[np.intp]]:
        """The distinct texts, sorted, and each row's index among them. None may be missing."""
        text = self._text()
        self._refuse(
            matches(text, _MISSING), "so its value is missing. Correct or remove that row."
        )
        encoded = text.combine_chunks().dictionary_encode()
        spellings = [unicodedata.normalize("NFC", each) for each in encoded.dictionary.to_pylist()]
        index = {label: number for number, label in enumerate(sorted(set(spellings)))}
        of_spelling = np.array([index[each] for each in spellings], np.intp)
        return list(index), of_spelling[encoded.indices.to_numpy()]

    def _is_numeric(self) -> bool:
        kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
        return any(is_kind(self.cells.type) for is_kind in kinds)

    def _text(self) -> pa.ChunkedArray:
        try:
            return pc.utf8_trim_whitespace(self.cells.cast(pa.string()).fill_null(""))
        except pa.ArrowException:
            raise StorageError(
                f"{self.source}: {self.title} holds {self.cells.type}. "
                "Save it with one number or UTF-8 text in each cell."
            ) from None

    def _with_decimal_points(self, cells: pa.ChunkedArray, whole: bool) -> pa.ChunkedArray:
        cells, doubtful = ungrouped(cells, self.table_marks, whole)
        self._refuse(doubtful, IN_DOUBT)
        commas, points = (pc.match_substring(cells, mark).to_numpy() for mark in ",.")
        if commas.any() and points.any():
            self._refuse(
                min(commas, points, key=np.count_nonzero),
                "but the column has both decimal points and commas. Use one of them throughout.",
            )
        return pc.replace_substring(cells, ",", ".") if commas.any() else cells

    def _refuse(self, faulty: NDArray[np.bool_], problem: str) -> None:
        if faulty.any():
            raise self.fault(int(faulty.argmax()), problem)


@dataclass(frozen=True, eq=False)
class Table:
    source: str
    columns: Sequence[Column]  # the wanted ones, in the file's order
    others: Sequence[str] = ()  # the titles of the rest, which were not read
    notes: Sequence[str] = ()  # what the reader assumed, for the user to see
    repeatable: Wanted | None = None  # the names that several columns may have

    def __post_init__(self) -> None:
        seen: dict[str, Column] = {}
        for column in self.columns:
            first = self.columns[0]
            if len(column) != len(first):
                raise StorageError(
                    f"{self.source}: {first.title} has {len(first):,} rows but {column.title} has "
                    f"{len(column):,}. Make them equal; a 2-D array should be [rows, columns]."
                )
            # pandas calls the second of two equal names x.1
            twin = seen.get(column.name) or seen.get(plain_name(column.title.removesuffix(".1")))
            if twin is not None and not (self.repeatable and self.repeatable(column.name)):
                raise StorageError(
                    f"{self.source} has the column {twin.name} twice, as {twin.title!r} and "
                    f"{column.title!r}. Remove or rename one."
                )
            seen[column.name] = column
        if self.columns and not len(self.columns[0]):
            raise StorageError(f"{self.source} has column names but no rows.")


def array_column(source: str, title: str, name: str, values: NDArray[Any]) -> Column:
    """From one dimension of numbers, truth values or texts."""
    if values.dtype.kind == "f" and values.dtype.itemsize != 4:
        values = values.astype(np.float64)
    if values.dtype.kind in "biuf":
        cells = pa.array(values.astype(values.dtype.newbyteorder("="), copy=False))
    elif values.dtype.kind in "OSUT":
        cells = pa.array(list(map(_cell_text, values.tolist())), pa.string())
    else:
        raise StorageError(f"{source}: {title} holds {values.dtype}. Give real numbers or text.")
    return Column(source, title, name, pa.chunked_array([cells]))


def _cell_text(value: object) -> str | None:
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return None if value is None else str(value)
