"""Numbers as people and spreadsheets write them: 1234.5, 1234,5, 1,234.5, 1.234,5 and 1 234,5."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Mask = NDArray[np.bool_]

_BLANK = "[ \u00a0\u2009\u202f'’]"  # these only ever separate thousands
_LEAD = r"^[+−-]?[1-9]\d{0,2}"
_OTHER = {".": ",", ",": "."}
_SPACED = rf"{_LEAD}({_BLANK}\d{{3}})+([.,]\d+)?$"
# The mark certainly separates thousands if it comes twice, or before the other mark.
_GROUPED = {
    mark: rf"{_LEAD}(([{mark}]\d{{3}}){{2,}}|([{mark}]\d{{3}})+[{other}]\d+)$"
    for mark, other in _OTHER.items()
}
_GROUPED[","] += r"|^[1-9]\d?(,\d\d)+,\d{3}$"  # India's 3,00,000

PLAIN = r"^[+−-]?(\d+[.,]?\d*|[.,]\d+)([eE][+−-]?\d+)?$"
NUMBER = "|".join([PLAIN, _SPACED, *_GROUPED.values()])
AMBIGUOUS = rf"{_LEAD}[.,]\d{{3}}$"


def matches(cells: pa.ChunkedArray, pattern: str) -> Mask:
    return np.asarray(pc.match_substring_regex(cells, pattern).to_numpy(), dtype=bool)


def decimal_marks(cells: pa.ChunkedArray) -> frozenset[str]:
    """Which of "." and "," are certainly decimal marks here, as in 0,5 but not in 1,234."""
    marks = set()
    for mark, other in _OTHER.items():
        marked = cells.filter(pc.match_substring(cells, mark))
        for part in (marked[:100], marked):  # the first few nearly always settle it
            if (matches(part, f"{PLAIN}|{_SPACED}") & ~matches(part, AMBIGUOUS)).any():
                marks.add(mark)
                break
        else:
            marks.update(other * bool(matches(marked, _GROUPED[mark]).any()))
    return frozenset(marks)


def ungrouped(
    cells: pa.ChunkedArray, table_marks: frozenset[str], whole: bool
) -> tuple[pa.ChunkedArray, Mask]:
    """Cells that match NUMBER, without thousands separators, and which of them stay in doubt.

    `whole` says that the column should hold whole numbers.
    """
    own, doubtful = decimal_marks(cells), np.zeros(len(cells), bool)
    cells = pc.replace_substring(cells, "−", "-")
    if own == {"."} and not matches(cells, f",|{_BLANK}|[.].*[.]").any():
        return cells, doubtful
    cells = pc.replace_substring_regex(cells, _BLANK, "")
    for mark, other in _OTHER.items():
        grouped = matches(cells, _GROUPED[mark])
        unclear = matches(cells, rf"{_LEAD}[{mark}]\d{{3}}$") & (mark not in own)
        # A point is a decimal mark unless the table has decimal commas. A comma needs proof.
        is_decimal = "," not in table_marks if mark == "." else table_marks == {","}
        if whole:
            groups = mark not in table_marks and not is_decimal
            is_decimal &= not (unclear & ~matches(cells, "000$")).any()
        else:  # as in 950 and 1,200
            has_bare = bool(matches(cells, r"^[+-]?\d\d+$").any())
            groups = has_bare and mark == "," and table_marks == {"."} and not own
            # A program that writes 1.200 for a fraction would write 950.000.
            is_decimal &= bool(table_marks) or not (has_bare and matches(cells, r"\.\d\d0$").any())
        if groups or grouped.any():
            grouped |= unclear
        elif other in own or not is_decimal:
            doubtful |= unclear
        cells = pc.if_else(grouped, pc.replace_substring(cells, mark, ""), cells)
    return cells, doubtful
