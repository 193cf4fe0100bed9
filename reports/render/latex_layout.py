"""Fits a table to a paper's column or page at full size, from estimates of its text's width."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import accumulate, pairwise

from disbench.reports.content import Table

MAX_FLOATING_LINES = 52  # a taller one goes on in a further float
MAX_COLUMN_INCHES = 4.5  # a wider paper's tables span both columns
_COLUMN_INCHES, _PAGE_INCHES = 3.25, 5.5  # assumed of a paper that gives no width

# Lengths are in points, at \footnotesize.
_INCH, _EM, _GAP = 72, 8, 8
_MIN_WRAPPED = 80  # words are not wrapped to less
_BOLD = 1.15
# In ems of Computer Modern, which is wider than Times. Other characters count as capitals.
_CHARACTER_WIDTHS = {
    **dict.fromkeys("fijl.,:;'![]|", 0.31),
    **dict.fromkeys(" -_rstI()", 0.39),
    **dict.fromkeys("0123456789aceogz/*†‡↓–", 0.53),
    **dict.fromkeys("bdhknpquvxy", 0.59),
    **dict.fromkeys("mMW%", 0.95),
}

# pylatexenc knows more characters than these, but its commands for them need further packages.
PLAIN_TEX = re.compile(
    r"(?![ÐÞðþĄąĐđĘęĮįŉŊŋŲų])[ -~À-žΑ-ΡΣ-Ωα-ω⁰¹²³⁴-⁹₀-₉±·°µ§€≤≥≠≈→←↑↓∞√∈‖†‡–—−…‘’“”]"
)


def layout(table: Table, width: float | None) -> tuple[str, list[Table]]:
    """The kind of float, and the table in parts that fit it at full size."""
    column, page = (width, min(2 * width + 0.25, 7)) if width else (_COLUMN_INCHES, _PAGE_INCHES)
    rooms = {"table": column, "table*": page} if column <= MAX_COLUMN_INCHES else {"table*": column}
    rows = [[" ".join(cell.split()) for cell in row] for row in table.rows]
    table = replace(table, rows=rows)
    stacked = table.stacked()
    for kind, inches in rooms.items():
        for form in (table, stacked):
            if sum(_widths(form)) <= inches * _INCH:
                return kind, [_wrapped(form, inches * _INCH)]
    return kind, [_wrapped(part, inches * _INCH) for part in _parts(stacked, inches * _INCH)]


def _width(text: str) -> float:
    """Of its longest line."""
    return _EM * max(sum(map(_ems, line)) for line in text.split("\n"))


@cache
def _ems(character: str) -> float:
    if PLAIN_TEX.match(character):
        return _CHARACTER_WIDTHS.get(character, 0.8)
    return sum(map(_ems, ascii(character)[1:-1]))


def _widths(table: Table) -> list[float]:
    """What each column needs, with its gap, if only the header wraps."""
    bold = set(table.bold)
    return [
        _GAP
        + max(
            [min(_width("\n".join(name.split())), _MIN_WRAPPED)]
            + [_width(row[x]) * _BOLD ** ((y, x) in bold) for y, row in enumerate(table.rows)]
        )
        for x, name in enumerate(table.header)
    ]


def _parts(table: Table, room: float) -> Iterator[Table]:
    """Splits the columns evenly into as few parts as fit. Each repeats those that name a row."""
    least = [min(width, _MIN_WRAPPED + _GAP) for width in _widths(table)]
    keys = table.text_columns
    if keys >= len(least) or sum(least[:keys]) > room / 2:
        keys = 1
    others = range(keys, len(least))
    groups = [others]
    while len(groups) < len(others) and any(
        sum(least[x] for x in (*range(keys), *group)) > room for group in groups
    ):
        ends = [len(others) * i // (len(groups) + 1) for i in range(len(groups) + 2)]
        groups = [others[start:end] for start, end in pairwise(ends)]
    for group in groups:
        kept = [*range(keys), *group]
        yield replace(
            table,
            header=[table.header[x] for x in kept],
            rows=[[row[x] for x in kept] for row in table.rows],
            text_columns=sum(x < table.text_columns for x in kept),
            bold=[(y, kept.index(x)) for y, x in table.bold if x in kept],
        )


def _wrapped(table: Table, room: float) -> Table:
    """The widest columns share what the others leave. Headers get what is spare."""
    needed = _widths(table)
    widths = list(needed)
    if sum(needed) > room:
        for rank, x in enumerate(sorted(range(len(needed)), key=needed.__getitem__)):
            widths[x] = min(needed[x], room / (len(needed) - rank))
            room -= widths[x]
    else:
        room -= sum(needed)
    rows = [
        [
            _wrap(cell, widths[x] - _GAP) if widths[x] < needed[x] else cell
            for x, cell in enumerate(row)
        ]
        for row in table.rows
    ]
    header = list(table.header)
    for x in sorted(range(len(header)), key=lambda x: _width(header[x]) - widths[x]):
        header[x] = _wrap(header[x], widths[x] - _GAP + room)
        room -= max(0, _width(header[x]) + _GAP - widths[x])
    return replace(table, header=header, rows=rows)


def _wrap(text: str, room: float) -> str:
    """Breaks at spaces, and inside a word only if that is longer than a line."""
    lines = []
    room += 0.01  # for rounding
    for given in text.split("\n"):
        lines.append("")
        for word in given.split():
            if lines[-1] and _width(f"{lines[-1]} {word}") > room:
                lines.append("")
            lines[-1] += " " * bool(lines[-1])
            for piece in word if _width(word) > room else [word]:
                if lines[-1] and _width(lines[-1] + piece) > room:
                    lines.append("")
                lines[-1] += piece
    return "\n".join(lines)


def _height(cells: Sequence[str]) -> int:
    return 1 + max(cell.count("\n") for cell in cells)


def floats(parts: Sequence[Table]) -> list[list[Table]]:
    """The parts, or pieces of them, in groups that fit a page."""
    floats: list[list[Table]] = [[]]
    used = 0.0
    for part in parts:
        head = _height(part.header) + 2
        spacing = 0.25 * is_tall(part)
        heights = [_height(row) + spacing for row in part.rows]
        start = 0
        while True:
            if used and used + head + sum(heights[start:]) > MAX_FLOATING_LINES:
                floats.append([])
                used = 0
            fitting = sum(head + h <= MAX_FLOATING_LINES for h in accumulate(heights[start:]))
            end = start + max(1, fitting)
            bold = [(y - start, x) for y, x in part.bold]
            floats[-1].append(replace(part, rows=part.rows[start:end], bold=bold))
            used += head + sum(heights[start:end])
            if (start := end) >= len(heights):
                break
    return floats


def is_tall(table: Table) -> bool:
    return any(_height(row) > 1 for row in table.rows)
