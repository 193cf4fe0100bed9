"""A table of results, long (metric and value) or wide (a column for each score)."""

import json
import math
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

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
)
from disbench.storage.exchange.importers.table_columns import (
    MAIN,
    Roles,
    assign_roles,
    shipped_name,
)
from disbench.storage.exchange.tables.reading import read_table
from disbench.storage.exchange.tables.table import Column

# A report's tables have columns of these names, which an axis must not overwrite.
_TAKEN = {*MAIN, "run_id", "status", "stack_key", "reason", "axes", "latent_dim", "runs", "n"}


def read_score_table(path: Path, axes: Sequence[str] = (), ignore: Sequence[str] = ()) -> Findings:
    table = read_table(path, wanted=bool, landmarks=MAIN.__contains__)
    roles = assign_roles(table, axes, ignore)
    findings = Findings(
        advice="Remove one row, or, if they are different runs, give each its own seed or name "
        "the columns that tell them apart in --axes.",
        notes=[*table.notes, *_notes(roles, [*table.others, *roles.ignored])],
    )
    named, runs = roles.named, _runs(roles)
    _check_guesses(roles, runs)
    if "strength" in named:
        _check_strengths(named["strength"], runs, findings)
    representations = _representations(named.get("representation"), len(runs), findings)
    reasons = named["reason"].texts() if "reason" in named else [""] * len(runs)

    # For each column of values: each row's score name, or None where the row has no such score.
    cells: list[tuple[Sequence[str | None], list[float]]] = []
    if "metric" in named:
        cells.append(([*map(_score_name, _labels(named["metric"]))], _values(named["value"])))
    for column in roles.scores:
        cells.append(_score_column(column))
    cells = [(names, values) for names, values in cells if any(names)]
    if not cells:
        raise StorageError(f"{path} holds no score: its columns of scores are empty.")

    for row, run in enumerate(runs):
        place = named["dataset"].place(row)
        findings.add(run, {}, place)
        for names, values in cells:
            if score_name := names[row]:
                key = (Variant(score_name), representations[row])
                findings.add(run, {key: Score.of(values[row], place, reasons[row])}, place)
    return findings


def _score_column(column: Column) -> tuple[list[str | None], list[float]]:
    name = _score_name(_unescaped(column.title))
    try:
        return [name if text else None for text in column.texts()], _values(column)
    except StorageError as error:
        if shipped_name(name):
            raise
        advice = "If it is not a score, name it in --axes or --ignore."
        raise StorageError(f"{error} {advice}") from None


def _notes(roles: Roles, ignored: Sequence[str]) -> list[str]:
    own = [c.title for c in roles.scores if not shipped_name(c.title) and any(c.texts())]
    guessed = [column.title for column in roles.guessed]
    notes = {
        "There is no column strength, so the runs have none.": "strength" not in roles.named,
        "There is no column seed, so every run has the seed 0.": "seed" not in roles.named,
        f"Read as scores: {listing(own)}. If one is a setting, name it in --axes.": own,
        f"Read as settings: {listing(guessed)}. If one is not, name it in --ignore.": guessed,
        f"Columns left out: {listing(ignored)}.": ignored,
    }
    return [note for note, applies in notes.items() if applies]


def _runs(roles: Roles) -> list[ImportedRun]:
    named = roles.named
    datasets, methods = _labels(named["dataset"]), _labels(named["method"])
    rows = len(datasets)
    strengths, groupings = (
        _optional_numbers(named[name]) if name in named else [None] * rows
        for name in ("strength", "grouping_coefficient")
    )
    seeds: list[Any] = [0] * rows
    if "seed" in named:
        seeds = [as_setting(seed) for seed in named["seed"].numbers().tolist()]

    settings: list[dict[str, Setting]] = [{} for _ in range(rows)]
    columns = list(roles.settings)
    if "axes" in named:
        settings = [_axes(named["axes"], *cell) for cell in enumerate(named["axes"].texts())]
    elif "grouping_coefficient" in named:  # otherwise the axes account for it
        columns.append(named["grouping_coefficient"])
    for column in columns:
        key = _setting_key(column)
        for of_row, value in zip(settings, _settings(column), strict=True):
            if value is not None:
                of_row[key] = value
    pairs = [tuple(sorted(each.items())) for each in settings]
    return list(map(ImportedRun, datasets, methods, strengths, seeds, pairs, groupings))


def _setting_key(column: Column) -> str:
    if column.name in ("latent_dim", "model_latent_dim"):
        return LATENT_DIM
    return _free(column.title.strip().casefold() if "." in column.title else column.name)


def _free(key: str) -> str:
    return f"table.{key}" if key in _TAKEN else key


def _axes(column: Column, row: int, text: str) -> dict[str, Setting]:
    try:
        given = json.loads(text or "{}").items()
    except (ValueError, AttributeError, RecursionError):
        raise column.fault(row, 'but should be JSON such as {"model.width": 64}.') from None
    return {_free(key): as_setting(value) for key, value in given if value is not None}


def _settings(column: Column) -> list[Setting | None]:
    """An empty cell gives None. The word "none" is kept, since it may be a real setting."""
    texts = column.texts()
    try:  # for decimal commas
        numbers = _optional_numbers(column)
    except StorageError:
        numbers = [None] * len(texts)
    return [
        as_setting(_unescaped(text) if number is None or text.isdigit() else number)
        if text and text.lower() != "nan"
        else None
        for text, number in zip(texts, numbers, strict=True)
    ]


def _check_guesses(roles: Roles, runs: Sequence[ImportedRun]) -> None:
    """Refuses a column that only labels runs. As a setting, it would keep seeds from pooling."""
    if len({run.seed for run in runs}) < 2:
        return
    for column in roles.guessed:
        seeds_of = defaultdict(set)
        for text, run in zip(column.texts(), runs, strict=True):
            seeds_of[run.dataset, run.method, run.strength, text].add(run.seed)
        settings = {key[:3] for key in seeds_of}
        if len(seeds_of) > len(settings) and all(len(each) == 1 for each in seeds_of.values()):
            raise StorageError(
                f"{column.source}: {column.title} changes with every seed, so it may be a label "
                "and not a setting. Name it in --ignore, or else in --axes."
            )


def _check_strengths(column: Column, runs: Sequence[ImportedRun], findings: Findings) -> None:
    with_strength = {run.method for run in runs if run.strength is not None}
    for row, (text, run) in enumerate(zip(column.texts(), runs, strict=True)):
        if run.strength is None and ("inf" in text.lower() or text.endswith(("!", "?"))):
            raise column.fault(row, "but should be a finite number, or empty.")
        if run.strength is None and run.method in with_strength:
            findings.note(f"Some rows of {run.method} have no strength, and are runs of their own.")


def _representations(column: Column | None, rows: int, findings: Findings) -> list[str]:
    if column is None:
        return ["mean"] * rows
    names = [text.casefold() for text in column.filled("mean").texts()]
    names = ["sampled" if name == "sample" else name for name in names]
    if own := sorted(set(names) - {"mean", "sampled"}):
        findings.note(f"Reports show only mean and sampled. SQL also has: {listing(own)}.")
    return names


def _labels(column: Column) -> list[str]:
    labels, indices = column.labels()
    labels = [_unescaped(label) for label in labels]
    return [labels[index] for index in indices]


def _unescaped(text: str) -> str:
    """Our own CSV files put an apostrophe before what a spreadsheet would take for a formula."""
    text = unicodedata.normalize("NFC", text.strip())
    return text[1:] if text.startswith(("'=", "'+", "'-", "'@")) else text


def _score_name(title: str) -> str:
    return shipped_name(title) or title


def _optional_numbers(column: Column) -> list[float | None]:
    numbers = (column.filled("0").numbers() + 0.0).tolist()  # −0 + 0 is 0
    return [None if gap else number for number, gap in zip(numbers, column.gaps(), strict=True)]


def _values(column: Column) -> list[float]:
    return [
        (math.inf if "inf" in text.lower() else math.nan) if number is None else number
        for number, text in zip(_optional_numbers(column), column.texts(), strict=True)
    ]
