"""Scores and names that are imported as they are, but may not mean what they seem to."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from disbench.storage.exchange.importers.findings import Findings, listing
from disbench.storage.workspace.declarations import Declarations, first_release
from disbench.suggestions import closest

_ROUNDING = 1e-6
_FEWEST_CONSTANT = 3  # two equal values may be chance
_MOST_PLACES = 5


def doubtful_scores(findings: Findings) -> Iterator[str]:
    values: dict[str, list[tuple[float, str]]] = defaultdict(list)
    runs: dict[str, int] = defaultdict(int)
    for scores in findings.runs.values():
        for (variant, _), score in scores.items():
            if score.value is not None:
                values[variant.name].append((score.value, score.place))
        for name in {variant.name for (variant, _), s in scores.items() if s.value is not None}:
            runs[name] += 1
    for name, found in values.items():
        yield from _outside_range(name, found)
        if runs[name] >= _FEWEST_CONSTANT and len({value for value, _ in found}) == 1:
            yield (
                f"{name} is {found[0][0]:g} in all {runs[name]:,} runs that have it, starting at "
                f"{found[0][1]}. It cannot tell them apart."
            )


def _outside_range(name: str, found: list[tuple[float, str]]) -> Iterator[str]:
    low, high = Declarations().score(name).range
    outside = [
        (value, place)
        for value, place in found
        if (low is not None and value < low - _ROUNDING)
        or (high is not None and value > high + _ROUNDING)
    ]
    if not outside:
        return
    bounds = (("at least", low), ("at most", high))
    span = " and ".join(f"{words} {bound:g}" for words, bound in bounds if bound is not None)
    places = listing((f"{value:.10g} in {place}" for value, place in outside), _MOST_PLACES)
    in_percent = high == 1 and all(1 < value <= 100 for value, _ in outside)
    hint = " That may be in percent." * in_percent
    yield (
        f"{name} should be {span}, but is {places}.{hint} Such values are imported as they are, "
        "and enter the means. Correct them, and import again with --replace."
    )


def doubtful_names(names: Mapping[str, Iterable[str]]) -> Iterator[str]:
    """`names` has those of the study's datasets, methods and scores, under these three words."""
    shipped = first_release()
    known = {
        "method": {n: name for name, each in shipped.methods.items() for n in (each.label, name)},
        "score": {name: name for name in shipped.scores},
    }
    for what, given in names.items():
        meaning = {_letters(spelling): name for spelling, name in known.get(what, {}).items()}
        spellings = defaultdict(list)
        for name in sorted(set(given)):
            spellings[_letters(name)].append(name)
        for letters, alike in spellings.items():
            if len(alike) > 1:
                yield f"{listing(alike)} look alike, but count as different {what}s."
            elif (meant := _meant(letters, meaning)) not in (None, alike[0]):
                yield (
                    f"The {what} {alike[0]!r} is kept as a name of its own. If it is {meant}, "
                    "write that, so that reports recognise it."
                )


def _meant(letters: str, meaning: Mapping[str, str]) -> str | None:
    if letters in meaning:
        return meaning[letters]
    near = closest(letters, meaning)
    # A typing slip keeps the length and the digits; s2_factor_vae is no slip for factor_vae.
    is_slip = near and len(letters) > 4 and abs(len(near) - len(letters)) <= 1
    same_digits = re.findall(r"\d", letters) == re.findall(r"\d", near or "")
    return meaning[near] if near and is_slip and same_digits else None


def _letters(name: str) -> str:
    return re.sub(r"[^\w+]|_", "", unicodedata.normalize("NFKC", name).casefold())
