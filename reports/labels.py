"""How settings and numbers are written. Scores and methods declare their own labels."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import TypeVar

import numpy as np
import pandas as pd

from disbench.storage.text import name_order

T = TypeVar("T")

PAIRS, SIGMA, RULE = "dataset.correlated", "dataset.correlation_sigma", "dataset.held_out"
_DISTRIBUTION_WORDS = {PAIRS: ("correlated", "uncorrelated"), RULE: ("without", "nothing held out")}
_SYMBOLS = {"alpha": "α", "beta": "β", "gamma": "γ", "lambda_od": "λ od", "c_max": "C max"}
UNDEFINED = "–"
OWN_ORIGIN = "this workspace"


def setting_text(value: object) -> str:
    """A setting without loss of digits; empty where a run has no such setting."""
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, Real):  # a column with gaps turns 128 into 128.0
        return str(value).removesuffix(".0")
    return str(value) or '""'


def setting_texts(values: pd.Series) -> list[str]:
    """Each distinct value is written once. `repr` tells True from 1, and takes lists too."""
    listed = values.tolist()
    keys = list(map(repr, listed))
    distinct = dict(zip(keys, listed, strict=True))
    texts = {key: setting_text(value) for key, value in distinct.items()}
    return [texts[key] for key in keys]


def setting_order(text: str) -> tuple[float, tuple[str, str]]:
    """Sorts settings as numbers where they are numbers."""
    try:
        number = float(text)
    except ValueError:
        number = math.inf
    return (math.inf if math.isnan(number) else number), name_order(text)


def in_setting_order(names: Iterable[str]) -> list[str]:
    """Distinct labels such as "sparse, gamma = 0.9", with their numbers in order."""
    return sorted(
        set(names),
        key=lambda name: [setting_order(word) for word in re.split("[ ,()]+", name)],
    )


def place_words(place: Mapping[str, str], with_absent: bool = True) -> list[str]:
    """Such as "model.width = 64", for each axis. `with_absent` names those without a value too."""
    words = {axis: f"{axis} = {value}" if value else f"no {axis}" for axis, value in place.items()}
    for axis, (given, absent) in _DISTRIBUTION_WORDS.items():
        if axis in place and place[axis][:1] in ("", "{"):  # else it is a plug-in's own setting
            words[axis] = f"{given} {place[axis]}" if place[axis] else absent
    if (sigma := place.get(SIGMA)) is not None:
        words[SIGMA] = f"σ = {sigma}" if sigma else "" if PAIRS in place else "uncorrelated"
    return [text for axis, text in words.items() if text and (place[axis] or with_absent)]


def symbol(key: str) -> str:
    """A setting as the papers write it on an axis."""
    return _SYMBOLS.get(key, key)


def strength_text(strength: float) -> str:
    return "none" if math.isnan(strength) else f"{strength:g}"


def number_format(largest: float) -> str:
    """A format for a column of numbers, from the largest magnitude among them."""
    if largest >= 1e6 or 0 < largest < 0.005:
        return "z.2e"
    return "z.1f" if largest >= 100 else "z.2f" if largest >= 10 else "z.3f"


def number_text(value: float, spec: str = "") -> str:
    return UNDEFINED if math.isnan(value) else format(value, spec or number_format(abs(value)))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def scored_on(seeds: set[int]) -> str:
    """A sentence, from the numbers of seeds behind a table's cells. Empty if none has any."""
    if not (seeds := seeds - {0}):
        return ""
    fewest = f"{min(seeds)} to " if len(seeds) > 1 else ""
    return f"Scored on {fewest}{count(max(seeds), 'seed')}."


def listing(names: Sequence[str]) -> str:
    """Such as "a, b and c"."""
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def batches(items: Sequence[T], limit: int) -> list[tuple[str, Sequence[T]]]:
    """Splits items evenly into parts of at most `limit`, each with a suffix for its file name."""
    parts = math.ceil(len(items) / limit)
    if parts <= 1:
        return [("", items)] * parts
    size = math.ceil(len(items) / parts)
    return [(f".part{i + 1}", items[i * size : (i + 1) * size]) for i in range(parts)]


def table_parts(
    columns: Sequence[T], limit: int, is_shown: bool = True
) -> list[tuple[str, Sequence[T], bool]]:
    """`batches`, each with whether the report shows it. The whole table is always among them, so
    that its file keeps its name and its columns as more are added."""
    parts = [(suffix, part, is_shown) for suffix, part in batches(columns, limit)]
    whole = [("", columns, False)] if len(parts) > 1 else []
    return [*parts, *whole] if is_shown else whole or parts
