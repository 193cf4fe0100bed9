"""CSV and its relatives, as spreadsheets, pandas, R and NumPy write them."""

import codecs
import csv
import io
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from disbench.storage.errors import StorageError
from disbench.storage.exchange.tables.table import (
    Column,
    Table,
    Wanted,
    check_size,
    decimal_marks,
    plain_name,
)

_SEPARATORS = ",;\t| "  # in order of preference
_HEADER_LINES = 100
_MAX_HEADER_LENGTH = 500_000
_BATCH_CELLS = 200_000
_MARKED_ENCODINGS = (  # UTF-32's little-endian mark begins with UTF-16's
    ((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    ((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
    ((codecs.BOM_UTF8,), "utf-8-sig"),
)
_FRACTION = re.compile(r"\s*[+-]?\d*[.,]\d+([eE][+-]?\d+)?\s*")


@dataclass(frozen=True)
class _Header:
    line: int  # counting from 1
    separator: str
    titles: list[str]  # without the empty ones at the end


def read_delimited(source: str, content: bytes, wanted: Wanted, landmarks: Wanted) -> Table:
    """The header is the first of the opening lines that has the most `landmarks`."""
    notes: list[str] = []
    content = _as_utf8(source, content, notes)
    opening = list(itertools.islice(_lines(content), _HEADER_LINES))
    header = _find_header(opening, landmarks)
    if header is None:
        return Table(source, [], _widest_split(opening), notes)
    _check_above(source, opening[: header.line - 1], header, notes)

    kept = [index for index, title in enumerate(header.titles) if wanted(plain_name(title))]
    chunks: dict[int, list[pa.Array]] = {index: [] for index in kept}
    lines: list[int] = []
    rows = _rows(source, content, header)
    while batch := list(itertools.islice(rows, _BATCH_CELLS // len(header.titles) + 1)):
        lines += [line for line, _ in batch]
        check_size(source, len(lines), len(header.titles))
        transposed = list(zip(*(fields for _, fields in batch), strict=True))
        for index in kept:
            chunks[index].append(pa.array(transposed[index], pa.string()))

    cells = {index: pa.chunked_array(chunks[index], pa.string()) for index in kept}
    marks = frozenset().union(*map(decimal_marks, cells.values()))
    places = np.array(lines, np.int64)
    columns = [
        Column(source, title, plain_name(title), cells[index], places, marks)
        for index, title in enumerate(header.titles)
        if index in cells
    ]
    others = [
        title or f"column {index + 1}, which has no name"
        for index, title in enumerate(header.titles)
        if index not in cells and (title or index)  # an unnamed first column is an index
    ]
    return Table(source, columns, others, notes)


def _as_utf8(source: str, content: bytes, notes: list[str]) -> bytes:
    encoding = next((name for marks, name in _MARKED_ENCODINGS if content.startswith(marks)), None)
    if encoding is None and len(content) > 1 and content[:2].count(0) == 1:
        encoding = "utf-16-le" if content[0] else "utf-16-be"
    if encoding or not content.isascii():
        try:
            content = content.decode(encoding or "utf-8").encode()
        except UnicodeDecodeError as error:
            if encoding:
                raise StorageError(
                    f"{source} starts as {encoding} text, but byte {error.start:,} is not. "
                    "It may be truncated: save it again as UTF-8."
                ) from None
            notes.append(f"{source} is not UTF-8, so it is read as Windows-1252.")
            # Distinct bytes stay distinct, so labels in another code page keep their classes.
            content = content.decode("cp1252", errors="backslashreplace").encode()
    if (position := content.find(0)) >= 0:
        line = content.count(b"\n", 0, position) + 1
        raise StorageError(
            f"{source}, line {line} holds a NUL byte, so the file is damaged or not text. "
            "Save it again as CSV, Parquet or npz."
        )
    return content


def _lines(content: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(content), encoding="utf-8", newline="")


def _split(line: str, separator: str) -> list[str]:
    try:
        fields = next(
            csv.reader([line[:_MAX_HEADER_LENGTH]], delimiter=separator, skipinitialspace=True)
        )
    except csv.Error:  # a field of over 128 KiB
        return []
    fields = [field.strip() for field in fields]
    while fields and not fields[-1]:
        fields.pop()
    return fields


def _find_header(opening: list[str], wanted: Wanted) -> _Header | None:
    best, most = None, 0
    for number, line in enumerate(opening, 1):
        for separator in _SEPARATORS:
            titles = _split(line.removeprefix("#"), separator)  # numpy.savetxt writes the #
            count = sum(wanted(plain_name(title)) for title in titles if not _FRACTION.match(title))
            if count > most:
                best, most = _Header(number, separator, titles), count
    return best


def _widest_split(opening: list[str]) -> list[str]:
    first = next((line for line in opening if line.strip()), "")
    return max((_split(first, separator) for separator in _SEPARATORS), key=len)


def _check_above(source: str, above: list[str], header: _Header, notes: list[str]) -> None:
    rows = [_split(line, header.separator) for line in above]
    for number, fields in enumerate(rows, 1):
        if len(fields) >= len(header.titles) and any(map(_FRACTION.fullmatch, fields)):
            raise StorageError(
                f"{source}, line {number} looks like data, but the column names are on line "
                f"{header.line}. Move them to the top."
            )
    if any(rows):
        notes.append(
            f"{source} has its column names on line {header.line}; the lines above are skipped."
        )


def _records(source: str, content: bytes, header: _Header) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not blank, with the line on which it starts."""
    below = itertools.islice(_lines(content), header.line, None)
    reader = csv.reader(below, delimiter=header.separator, skipinitialspace=True, strict=True)
    line = header.line + 1
    try:
        for fields in reader:
            if any(map(str.strip, fields)):
                yield line, fields
            line = header.line + reader.line_num + 1
    except csv.Error as error:
        raise StorageError(
            f"{source}, line {line} cannot be split into cells ({error}). "
            "Look for a stray quotation mark, or a truncated file."
        ) from None


def _rows(source: str, content: bytes, header: _Header) -> Iterator[tuple[int, list[str]]]:
    """As `_records`, with exactly one cell for each title."""
    width = len(header.titles)
    start = int(_has_row_names(_records(source, content, header), width))
    for line, fields in _records(source, content, header):
        if len(fields) < start + width or any(map(str.strip, fields[start + width :])):
            hint = (
                "Complete or remove it; if it is the last line, the file may be truncated."
                if len(fields) < start + width
                else "Look for a missing name, or a decimal comma or text that needs quotes."
            )
            raise StorageError(
                f"{source}, line {line} has {len(fields) - start} cells, but line {header.line} "
                f"names {width} columns: {header.separator.join(fields)!r:.80}. {hint}"
            )
        yield line, fields[start : start + width]


def _has_row_names(records: Iterator[tuple[int, list[str]]], width: int) -> bool:
    """R's write.table starts each row with a unique name that has no place in the header."""
    names = set()
    for _, fields in itertools.islice(records, 10_000):
        name = fields[0]
        is_one_longer = len(fields) == width + 1 and fields[-1].strip()
        if not is_one_longer or name in names or _FRACTION.fullmatch(name):
            return False
        names.add(name)
    return True
