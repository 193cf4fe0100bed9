"""What a reader found: runs and their scores, each with the place that it came from."""

import json
import math
import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from disbench.storage.errors import StorageError
from disbench.storage.text import storable

Setting = bool | int | float | str
LATENT_DIM = "model.latent_dim"
MAX_RUNS = 100_000
MAX_SCORES = 5_000_000
MAX_VARIANTS = 1_000
_MAX_NAME_LENGTH = 200
_EXACT = 2**53  # whole numbers below it survive as floats


def as_setting(value: object) -> Setting:
    """One spelling for equal values: 10, 10.0 and "10.0" all give 10. "007" is a name."""
    if isinstance(value, bool):
        return value
    text = storable(value if isinstance(value, str) else json.dumps(value, sort_keys=True)).strip()
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if "_" in text or re.fullmatch(r"0\d+", text):  # Python reads 1_0 as 10
        return text
    try:
        number = float(text)
    except ValueError:
        return text
    if not math.isfinite(number) or (abs(number) >= _EXACT and text.isdigit()):
        return text
    return int(number) if number.is_integer() and abs(number) < _EXACT else number


def unescaped(text: str) -> str:
    """Our own CSV files put an apostrophe before what a spreadsheet would take for a formula."""
    text = unicodedata.normalize("NFC", text.strip())
    return text[1:] if text.startswith(("'=", "'+", "'-", "'@")) else text


def listing(names: Iterable[str], most: int = 12) -> str:
    names = list(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" * (len(names) > most))


class ImportedRun(NamedTuple):
    """What identifies an imported run. Rows that agree in all of this belong to one run."""

    dataset: str
    method: str
    strength: float | None
    seed: int
    settings: tuple[tuple[str, Setting], ...]  # all others, sorted
    grouping_coefficient: float | None = None

    def __str__(self) -> str:
        strength = "" if self.strength is None else f" {self.strength:g}"
        return f"{self.method}{strength} on {self.dataset}, seed {self.seed}"


class Variant(NamedTuple):
    """A score's name, and how it was evaluated."""

    name: str
    settings: tuple[tuple[str, Setting], ...] = ()


class Score(NamedTuple):
    value: float | None
    reason: str | None
    place: str

    @classmethod
    def of(cls, value: float, place: str, reason: str = "") -> "Score":
        """`reason` is kept where the value is undefined."""
        if math.isfinite(value):
            return cls(value, None, place)
        kind = "NaN or empty" if math.isnan(value) else "infinite"
        return cls(None, storable(reason) or f"the imported value is {kind}", place)

    def agrees_with(self, value: float | None) -> bool:
        if self.value is None or value is None:
            return self.value is value
        # disentanglement_lib's aggregated files keep ten decimals.
        return math.isclose(self.value, value, rel_tol=1e-8, abs_tol=1e-10)


def value_text(value: float | None) -> str:
    return "undefined" if value is None else repr(value)


@dataclass
class Findings:
    advice: str  # for two values of one score
    runs: dict[ImportedRun, dict[tuple[Variant, str], Score]] = field(default_factory=dict)
    strength_names: dict[str, str] = field(default_factory=dict)
    supervision: dict[str, Literal["pairs", "labels"]] = field(default_factory=dict)  # by method
    citations: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # what was assumed or left out
    # A bundle says which study the runs had, how that numbered its variants, and their origins.
    study: str | None = None
    ranks: dict[Variant, int] = field(default_factory=dict)
    origins: dict[ImportedRun, str] = field(default_factory=dict)
    _variants: dict[Variant, Variant] = field(default_factory=dict)
    _scores: int = 0

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def add(
        self, run: ImportedRun, scores: Mapping[tuple[Variant, str], Score], place: str
    ) -> None:
        """Scores are keyed by variant and representation."""
        if run not in self.runs:
            _check_run(run, place)
        known = self.runs.setdefault(run, {})
        before = len(known)
        for (variant, representation), score in scores.items():
            if variant not in self._variants:
                _check_name("score name", variant.name, place)
            _check_name("representation", representation, place)
            shared = self._variants.setdefault(variant, variant)  # one copy, to save memory
            first = known.setdefault((shared, representation), score)
            if not first.agrees_with(score.value):
                raise StorageError(
                    f"{run} has two values of {variant.name} ({representation}): "
                    f"{value_text(first.value)} in {first.place}, and {value_text(score.value)} "
                    f"in {score.place}. {self.advice}"
                )
        self._scores += len(known) - before
        for count, limit, what in (
            (len(self.runs), MAX_RUNS, "runs"),
            (self._scores, MAX_SCORES, "scores"),
            (len(self._variants), MAX_VARIANTS, "kinds of score"),
        ):
            if count > limit:
                raise StorageError(
                    f"{place}: the import is over the limit of {limit:,} {what}. Import a part."
                )


def _check_run(run: ImportedRun, place: str) -> None:
    _check_name("dataset", run.dataset, place)
    _check_name("method", run.method, place)
    for key, _ in run.settings:
        _check_name("setting", key, place)
    if type(run.seed) is not int:
        raise StorageError(
            f"{place}: the seed is {run.seed!r:.60}, but should be a whole number below 2^53."
        )
    latent_dim = dict(run.settings).get(LATENT_DIM, 1)
    if type(latent_dim) is not int or not 0 < latent_dim < 2**31:
        raise StorageError(
            f"{place}: the number of latents is {latent_dim!r:.60}, but should be a positive "
            "whole number."
        )


def _check_name(what: str, name: str, place: str) -> None:
    unprintable = not name.isprintable() and any(
        unicodedata.category(letter) in ("Cc", "Cs") for letter in name
    )
    if unprintable or not 0 < len(name) <= _MAX_NAME_LENGTH:
        raise StorageError(
            f"{place}: the {what} is {name!r:.60}, but should be one line of 1 to "
            f"{_MAX_NAME_LENGTH} characters."
        )
