"""DejaVu Sans, which comes with matplotlib, so that no system font is needed."""

from functools import cache
from pathlib import Path

import matplotlib
from matplotlib.ft2font import FT2Font

FOLDER = Path(matplotlib.get_data_path()) / "fonts" / "ttf"
REGULAR = FOLDER / "DejaVuSans.ttf"
BOLD = FOLDER / "DejaVuSans-Bold.ttf"


@cache
def _characters() -> set[int]:
    return set(FT2Font(str(REGULAR)).get_charmap()) & set(FT2Font(str(BOLD)).get_charmap())


def printable(text: str) -> str:
    """One line of text, with an escape such as \\u732b for each character that the font lacks."""
    line = " ".join(text.split())
    if line.isascii() and line.isprintable():
        return line
    return "".join(
        character if ord(character) in _characters() else ascii(character)[1:-1]
        for character in line
    )
