"""The further names under which a figure or table is written.

Papers include these files, so a name must still be there when the study has grown.
"""

import re
from collections.abc import Iterable, Mapping, Sequence


def with_earlier_names(names: Iterable[str], slugs: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """Each name to write → that of the block which it shows. A block's own name always wins."""
    shown = {name: name for name in names}
    taken = {name.lower() for name in shown}
    for name in sorted(shown, key=lambda name: name.count(".")):  # a whole table before its parts
        for earlier in _earlier(name, slugs):
            if earlier.lower() not in taken:
                taken.add(earlier.lower())
                shown[earlier] = name
    return shown


def _earlier(name: str, slugs: Mapping[str, Sequence[str]]) -> list[str]:
    """From before it was split into parts, and before its facet was."""
    stem, dot, parts = name.partition(".")
    stems, endings = [stem], [dot + parts]
    if slug := max((each for each in slugs if stem.endswith(f"-{each}")), key=len, default=""):
        stems += [stem.removesuffix(slug) + each for each in slugs[slug]]
    for first in ("part1", "methods1"):
        endings += [re.sub(rf"\.{first}(?!\d)", "", each) for each in endings]
    return [each + ending for each in stems for ending in endings]
