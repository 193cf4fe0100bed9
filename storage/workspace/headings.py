"""The headings of `Definition.settings`, which say to which runs a key's values apply."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Set
from typing import Any

Cell = tuple[str, str]  # a dataset, and a method or an encoder
HEADINGS = ("all runs", "{0}", "{1}", "{1} on {0}")  # of a cell, the widest first


def under_headings(
    used: Mapping[str, Mapping[Cell, Collection[Any]]], encoded: Set[Cell]
) -> dict[str, dict[str, list[Any]]]:
    """Each key's values, under the widest heading that is true of them."""
    cells = {cell for by_cell in used.values() for cell in by_cell}
    listed: dict[str, dict[str, list[Any]]] = defaultdict(dict)
    for key, by_cell in used.items():
        own = {"dataset": 1, "method": 2, "encoder": 2}.get(key.partition(".")[0], 0)
        # That an encoder has no training does not make the methods' training differ.
        among = cells - (encoded - by_cell.keys()) if own == 0 and cells - encoded else cells
        for heading in HEADINGS[own:]:
            found = {(heading.format(*cell), tuple(by_cell.get(cell, ()))) for cell in among}
            if len(found) == len(dict(found)):
                break
        for name, values in sorted(found, key=lambda pair: pair[0]):
            if values:
                listed[name][key] = list(values)
    return dict(listed)
