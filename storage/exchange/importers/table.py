"""A table of results, long (metric and value) or wide (a column for each score)."""

import json
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from disbench.storage.errors import StorageError
from disbench.storage.exchange.importers.findings import (
    LATENT_DIM,
    Findings,
    ImportedRun,
    Score,
    Setting,
    Variant,
    as_setting,
    listing,
    unescaped,
)
from disbench.storage.exchange.importers.roles import (
    MAIN,
    Roles,
    assign_roles,
    is_known_setting,
    shipped_name,
)
from disbench.storage.exchange.importers.settings import read_settings
from disbench.storage.exchange.importers.trackers import is_bookkeeping, may_name
from disbench.storage.exchange.tables.numbers import decimal_marks, matches
from disbench.storage.exchange.tables.reading import read_table
from disbench.storage.exchange.tables.table import Column

_MOST_PROBLEMS, _MOST_CONFLICTS = 20, 3
_PERCENT = r"(\d)\pZ*%\pZ*$"
# A report's tables have columns of these names, which an axis must not overwrite.
_TAKEN = {*MAIN, "run_id", "status", "stack_key", "reason", "axes", "latent_dim", "runs", "n"}

# A column of values: each row's score name, or None where the row has no such score.
_Scores = tuple[Sequence[str | None], list[float]]


def read_score_table(path: Path, axes: Sequence[str] = (), ignore: Sequence[str] = ()) -> Findings:
    """One error names the first problem of every column."""
    table = read_table(path, bool, landmarks=partial(may_name, MAIN), repeatable=_is_repeatable)
    problems: list[str] = []
    roles = assign_roles(table, axes, ignore, problems)
    _narrow_marks(roles)
    findings = Findings(
        advice="Remove one row, or, if they are different runs, give each its own seed or name "
        "the columns that tell them apart in --axes.",
        notes=[*table.notes, *roles.notes],
    )
    named = roles.named
    rows = max(map(len, [*named.values(), *roles.settings, *roles.scores]), default=0)
    runs = _runs(roles, rows, findings, problems)
    cells: list[_Scores] = []
    if {"metric", "value"} <= named.keys():
        with _collected(problems):
            metrics = [*map(_score_name, _labels(named["metric"], findings))]
            cells.append((metrics, _values(named["value"], findings)))
    for column in roles.scores:
        with _collected(problems):
            cells.append(_score_column(column, findings))
    _refuse(path, problems)
    if not (cells := [(names, values) for names, values in cells if any(names)]):
        cause = "its columns of scores are empty." if rows else " ".join(roles.notes[:1])
        raise StorageError(f"{path} holds no score: {cause}")

    representations = _representations(named.get("representation"), rows, findings)
    reasons = named["reason"].texts() if "reason" in named else [""] * rows
    for row, run in enumerate(runs):
        place = named["dataset"].place(row)
        with _collected(problems):
            findings.add(run, {}, place)
            for names, values in cells:
                if name := names[row]:
                    score = Score.of(values[row], place, reasons[row])
                    findings.add(run, {(Variant(name), representations[row]): score}, place)
        if len(problems) >= _MOST_CONFLICTS:
            break
    _refuse(path, problems)
    return findings


def _is_repeatable(name: str) -> bool:
    """A tracker's Name or Notes may stand beside a setting `name` or `notes`."""
    return is_bookkeeping(name) or name == "notes"


@contextmanager
def _collected(problems: list[str]) -> Iterator[None]:
    try:
        yield
    except StorageError as error:
        problems.append(str(error))


def _refuse(path: Path, problems: list[str]) -> None:
    if len(problems) > 1:
        lines = "".join(f"\n  - {problem}" for problem in problems[:_MOST_PROBLEMS])
        more = len(problems) - _MOST_PROBLEMS
        raise StorageError(
            f"{path} cannot be imported:{lines}" + f"\n  and {more} more." * (more > 0)
        )
    if problems:
        raise StorageError(problems[0])


def _narrow_marks(roles: Roles) -> None:
    """A list such as 32,64 or a version such as 2.1 does not show the table's decimal mark."""
    numeric = [roles.named[name] for name in ("strength", "value") if name in roles.named]
    numeric += [*roles.scores, *filter(is_known_setting, roles.settings)]
    texts = (c.cells for c in numeric if pa.types.is_string(c.cells.type) and c.name != "width")
    if marks := frozenset().union(*map(decimal_marks, texts)):
        marked = partial(replace, table_marks=marks)
        roles.named = {name: marked(column) for name, column in roles.named.items()}
        roles.settings, roles.scores = [*map(marked, roles.settings)], [*map(marked, roles.scores)]


def _score_column(column: Column, findings: Findings) -> tuple[list[str | None], list[float]]:
    name = _score_name(unescaped(column.title))
    try:
        values = _values(column, findings, "%" in column.title and bool(shipped_name(name)))
        return [name if text else None for text in column.texts()], values
    except StorageError as error:
        if shipped_name(name):
            raise
        advice = "If it is not a score, name it in --axes or --ignore."
        raise StorageError(f"{error} {advice}") from None


def _runs(roles: Roles, rows: int, findings: Findings, problems: list[str]) -> list[ImportedRun]:
    """They mean nothing if there are `problems`."""
    named = roles.named
    labels = partial(_labels, findings=findings)
    readers: dict[str, tuple[Callable[[Column], list[Any]], Any]] = {
        "dataset": (labels, ""),
        "method": (labels, ""),
        "strength": (_strengths, None),
        "seed": (_seeds, 0),
        "axes": (_axes, {}),
        "grouping_coefficient": (_optional_numbers, None),
    }
    values = {name: [default] * rows for name, (_, default) in readers.items()}
    for name in (name for name in readers if name in named):
        with _collected(problems):
            values[name] = readers[name][0](named[name])

    settings = [dict(each) for each in values["axes"]]
    columns = list(roles.settings)
    if "grouping_coefficient" in named and "axes" not in named:  # or the axes account for it
        columns.append(named["grouping_coefficient"])
    for column in columns:
        key = _setting_key(column)
        with _collected(problems):
            for of_row, value in zip(settings, read_settings(column, findings.notes), strict=True):
                if value is not None:
                    of_row[key] = value
    values["axes"] = [tuple(sorted(each.items())) for each in settings]
    runs = list(map(ImportedRun, *values.values()))
    with_strength = {run.method for run in runs if run.strength is not None}
    for method in sorted({run.method for run in runs if run.strength is None} & with_strength):
        findings.note(f"Some rows of {method} have no strength, and are runs of their own.")
    return runs


def _setting_key(column: Column) -> str:
    if column.name in ("latent_dim", "model_latent_dim"):
        return LATENT_DIM
    return _free(column.title.strip().casefold() if "." in column.title else column.name)


def _free(key: str) -> str:
    return f"table.{key}" if key in _TAKEN else key


def _axes(column: Column) -> list[dict[str, Setting]]:
    axes = []
    for row, text in enumerate(column.texts()):
        try:
            given = json.loads(text or "{}").items()
        except (ValueError, AttributeError, RecursionError):
            raise column.fault(row, 'but should be JSON such as {"model.width": 64}.') from None
        axes.append({_free(key): as_setting(value) for key, value in given if value is not None})
    return axes


def _seeds(column: Column) -> list[Setting]:
    return [as_setting(seed) for seed in column.numbers(whole=True).tolist()]


def _strengths(column: Column) -> list[float | None]:
    strengths = _optional_numbers(column)
    for row, (text, strength) in enumerate(zip(column.texts(), strengths, strict=True)):
        if strength is None and ("inf" in text.lower() or text.endswith(("!", "?"))):
            raise column.fault(row, "but should be a finite number, or empty.")
    return strengths


def _representations(column: Column | None, rows: int, findings: Findings) -> list[str]:
    if column is None:
        return ["mean"] * rows
    names = [text.casefold() for text in column.filled("mean").texts()]
    names = ["sampled" if name == "sample" else name for name in names]
    if own := sorted(set(names) - {"mean", "sampled"}):
        findings.note(f"Reports show only mean and sampled. SQL also has: {listing(own)}.")
    return names


def _labels(column: Column, findings: Findings) -> list[str]:
    texts = column.texts()
    for row in map(int, column.gaps().nonzero()[0]):
        if not texts[row] or texts[row].startswith("#"):  # a spreadsheet's error
            raise column.fault(row, "so its value is missing. Correct or remove that row.")
        findings.note(f"The {column.name} {texts[row]!r} is taken as a name, not as a gap.")
    names = {text: unescaped(text) for text in set(texts)}
    return [names[text] for text in texts]


def _score_name(title: str) -> str:
    return shipped_name(title) or title


def _optional_numbers(column: Column) -> list[float | None]:
    numbers = (column.filled("0").numbers() + 0.0).tolist()  # −0 + 0 is 0
    return [None if gap else number for number, gap in zip(numbers, column.gaps(), strict=True)]


def _values(column: Column, findings: Findings, titled_percent: bool = False) -> list[float]:
    """A spreadsheet saves 0.21 as 21% if that is how it shows the cell."""
    if (signed := matches(column.filled("").cells, _PERCENT)).any():
        column = replace(column, cells=pc.replace_substring_regex(column.cells, _PERCENT, r"\1"))
    if (in_percent := signed | titled_percent).any():
        findings.note(
            f"{column.title} has values in percent, starting at "
            f"{column.place(int(in_percent.argmax()))}. They are divided by 100."
        )
    return [
        (math.inf if "inf" in text.lower() else math.nan) if number is None else number / divisor
        for number, text, divisor in zip(
            _optional_numbers(column),
            column.texts(),
            np.where(in_percent, 100, 1).tolist(),
            strict=True,
        )
    ]
