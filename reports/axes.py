"""Which of a study's axes split it into facets."""

import re

import pandas as pd

# These axes change what is modelled, so they are split first, and may give twice as many facets.
LEADING_AXES = (
    r"prior(\..+)?",
    r"model\.noise_correlation",
    r"model\.likelihood(_scale)?",
    r"dataset\..+",
)


def is_foreign(runs: pd.DataFrame, axis: str, place: dict[str, str]) -> bool:
    """Whether the axis is a setting of other priors only, which a title need not deny."""
    if not (axis.startswith("prior.") and place.get("prior")):
        return False
    return bool((runs.loc[runs["prior"] == place["prior"], axis] == "").all())


def is_tied(runs: pd.DataFrame, axis: str) -> bool:
    """Whether method and strength fix the axis, as with one method's own step count."""
    return bool(runs.groupby(["method", "strength"], dropna=False)[axis].nunique().max() <= 1)


def axes_that_fit(runs: pd.DataFrame, axes: list[str], limit: int) -> list[str]:
    """As many axes as fit: the leading ones in their order, then those with the fewest values."""

    def lead(axis: str) -> int:
        return [*(bool(re.fullmatch(each, axis)) for each in LEADING_AXES), True].index(True)

    chosen: list[str] = []
    for axis in sorted(axes, key=lambda axis: (lead(axis), runs[axis].nunique())):
        room = 2 * limit if lead(axis) < len(LEADING_AXES) else limit
        # An axis that the chosen ones fix costs no facet, and belongs in their titles.
        room = max(room, len(runs[chosen].drop_duplicates())) if chosen else room
        if len(runs[[*chosen, axis]].drop_duplicates()) <= room:
            chosen.append(axis)
    return [axis for axis in axes if axis in chosen]
