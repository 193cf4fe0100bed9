"""CSV and its relatives. chardet finds the encoding, and CleverCSV the separator."""

import csv
import io
import itertools
import re
import statistics
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from disbench.lazy import lazy_import
from disbench.storage.errors import StorageError
from disbench.storage.exchange.tables.numbers import decimal_marks
from disbench.storage.exchange.tables.table import (
    Column,
    Table,
    Wanted,
    check_size,
    plain_name,
)

if TYPE_CHECKING:
    import chardet
    import clevercsv
else:
    chardet, clevercsv = lazy_import("chardet"), lazy_import("clevercsv")

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_SEPARATORS = ",;\t| "
_HEADER_LINES = 100
_SAMPLE_LINES, _SAMPLE_LENGTH = 20, 200_000  # from which the separator is found
_BATCH_CELLS = 200_000
_FRACTION = re.compile(r"[+-]?\d*[.,]\d+([eE][+-]?\d+)?")

Row = tuple[int, list[str]]  # the line on which it starts, counting from 1, and its cells


def read_delimited(
    source: str, content: bytes, wanted: Wanted, landmarks: Wanted, repeatable: Wanted | None
) -> Table:
    """The header is the first of the opening lines that names the most `landmarks`."""
    notes: list[str] = []
    lines = _lines(source, content, notes)
    opening = [line.removeprefix("#") for line in lines[:_HEADER_LINES]]  # numpy.savetxt's mark
    top = max(range(len(opening)), key=lambda index: _named(opening[index], landmarks))
    sample = [opening[top], *itertools.islice(filter(str.strip, lines[top + 1 :]), _SAMPLE_LINES)]
    dialect = clevercsv.Sniffer().sniff("".join(sample)[:_SAMPLE_LENGTH], _SEPARATORS)
    separator = (dialect and dialect.delimiter) or ","
    *above, titles = (_cells(line, separator) for line in opening[: top + 1])
    if not any(landmarks(plain_name(title)) for title in titles):
        # With no landmark, the header is the first line that is as wide as most.
        split = [cells for line in opening if (cells := _cells(line, separator))] or [titles]
        width = statistics.mode(map(len, split))
        return Table(source, [], next(cells for cells in split if len(cells) == width), notes)
    _check_above(source, above, len(titles), notes)

    rows = _rows(source, lines, top + 1, separator)
    if _has_row_names(_rows(source, lines, top + 1, separator), titles, lines, landmarks):
        notes.append(f"The first cell of each row of {source} is taken as a row name, as in R.")
        titles.insert(0, "")
    places: list[int] = []
    chunks: dict[int, list[pa.Array]] = {
        index: [] for index, title in enumerate(titles) if wanted(plain_name(title))
    }
    while batch := list(itertools.islice(rows, _BATCH_CELLS // len(titles) + 1)):
        places += [line for line, _ in batch]
        check_size(source, len(places), len(titles))
        for row in batch:
            _check_width(source, row, len(titles), separator)
        for index, chunk in chunks.items():
            chunk.append(pa.array([cells[index] for _, cells in batch], pa.string()))

    kept = {index: pa.chunked_array(chunk, pa.string()) for index, chunk in chunks.items()}
    marks = frozenset().union(*map(decimal_marks, kept.values()))
    if separator == ";" and not marks:  # spreadsheets write semicolons where 1.000 is a thousand
        marks = frozenset(".,")
    numbers = np.array(places, np.int64)
    columns = [
        Column(source, titles[index], plain_name(titles[index]), cells, numbers, marks)
        for index, cells in kept.items()
    ]
    others = [
        title or f"column {index + 1}, which has no name"
        for index, title in enumerate(titles)
        if index not in kept and (title or index)  # an unnamed first column is an index
    ]
    return Table(source, columns, others, notes, repeatable)


def _lines(source: str, content: bytes, notes: list[str]) -> list[str]:
    found = chardet.detect(
        content, max_bytes=len(content), include_encodings=_ENCODINGS, compat_names=False
    )
    encoding = found["encoding"] or "utf-8"
    if is_windows := encoding == "cp1252" and not content.isascii():
        notes.append(f"{source} is not UTF-8, so it is read as Windows-1252.")
    # Five bytes mean nothing in Windows-1252. Escaped, they keep labels in other code pages apart.
    errors = "backslashreplace" if is_windows else "strict"
    advice = "Save it again as CSV, Parquet or npz."
    try:
        lines = list(io.TextIOWrapper(io.BytesIO(content), encoding, errors, newline=""))
    except UnicodeDecodeError:
        raise StorageError(f"{source} is truncated, damaged or not text. {advice}") from None
    for number, line in enumerate(lines, 1):
        if "\0" in line:
            raise StorageError(
                f"{source}, line {number} holds a NUL byte, so it is damaged. {advice}"
            )
    return lines or [""]


def _named(line: str, landmarks: Wanted) -> tuple[int, int]:
    """How many landmarks the line names. In a tie, the words of a title lose against cells."""
    line = re.sub(r"\{.*", "", line[:_SAMPLE_LENGTH])  # the keys of a dict name no column
    as_cells, as_words = (
        sum(
            landmarks(plain_name(part))
            for part in re.findall(pattern, line)
            if not _FRACTION.match(part.strip())
        )
        for pattern in (r"[^,;\t|]+", r'"[^"]*"|[^ ]+')
    )
    return max(as_cells, as_words), as_cells


def _cells(line: str, separator: str) -> list[str]:
    """Trimmed, and without the empty ones at the end."""
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:  # a cell of over 128 KiB
        return []
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _rows(source: str, lines: list[str], skipped: int, separator: str) -> Iterator[Row]:
    """The rows that are not blank."""
    reader = csv.reader(lines[skipped:], delimiter=separator, skipinitialspace=True, strict=True)
    line = skipped + 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield line, cells
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise StorageError(
            f"{source}, line {line} cannot be split into cells ({error}). "
            "Look for a stray quotation mark, or a truncated file."
        ) from None


def _check_above(source: str, above: list[list[str]], width: int, notes: list[str]) -> None:
    header = len(above) + 1
    for line, cells in enumerate(above, 1):
        if len(cells) >= width and any(map(_FRACTION.fullmatch, cells)):
            raise StorageError(
                f"{source}, line {line} looks like data, but the column names are on line "
                f"{header}. Move them to the top."
            )
    if any(above):
        notes.append(f"{source} has its column names on line {header}. Lines above are skipped.")


def _check_width(source: str, row: Row, width: int, separator: str) -> None:
    line, cells = row
    if len(cells) < width:
        hint = "Complete or remove it. If it is the last line, the file may be truncated."
    elif any(map(str.strip, cells[width:])):
        hint = (
            "Look for a missing column name, or for a comma that needs quotes. "
            "In R, save the table with row.names=FALSE."
        )
    else:
        return
    raise StorageError(
        f"{source}, line {line} has {len(cells)} cells, but the header names {width} columns: "
        f"{separator.join(cells)!r:.80}. {hint}"
    )


def _has_row_names(
    rows: Iterator[Row], titles: list[str], lines: list[str], landmarks: Wanted
) -> bool:
    """Whether the header is one name short because R's write.table names no row numbers.

    A header that has lost a name is one short too. So this is true only where the first cells
    cannot belong to the first title.
    """
    names, first_line = [], ""
    for line, cells in rows:
        if len(cells) != len(titles) + 1 or not cells[-1].strip() or not cells[0].isdecimal():
            return False
        names.append(cells[0])
        first_line = first_line or lines[line - 1]
    if re.match(rf'"\d+".*[{_SEPARATORS}]-?\d', first_line):  # R quotes no other number
        return len(set(names)) == len(names)
    start, first_title = int(names[:1] != ["0"]), plain_name(titles[0])
    counts_rows = len(names) > 2 and names == [str(start + row) for row in range(len(names))]
    return counts_rows and landmarks(first_title) and first_title not in ("seed", "strength")
