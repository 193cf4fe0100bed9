"""A table of results, long (metric and value) or wide (a column for each score)."""

import difflib
import json
import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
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
from disbench.storage.exchange.tables.reading import read_table
from disbench.storage.exchange.tables.table import Column, Table, plain_name
from disbench.storage.index.migrations.versions.v1_first_schema import SHIPPED_SCORES

_MAIN = ("dataset", "method", "strength", "seed", "metric", "value", "representation")
_EXPORTED = ("reason", "axes", "grouping_coefficient")  # by `disbench sql`
_BOOKKEEPING = re.compile(
    r"(run|attempt|job|model)_(id|num|name)|id|run|index|unnamed_\d+|status|diverged_step|settings"
    r"|index_level_\d+|uuid|path|date|time|timestamp|elapsed_time|notes?|comments?|remarks?"
)
_SETTING = re.compile(
    r"study|prior|latent_dim|architecture|width|depth|steps|epochs|batch_size|learning_rate|lr"
    r"|alpha|beta|gamma|lambda_od|c_max"
)
_DOTTED = re.compile(r"(dataset|method|model|prior|training)\.\w+")
_SHIPPED = {name.replace("_", ""): name for name in SHIPPED_SCORES.split()}
_EXPECTED = (
    "A table needs dataset, method, strength and seed, and either metric and value or one column "
    "for each score."
)

# A report's tables have columns of these names, which an axis must not overwrite.
_TAKEN = {*_MAIN, "run_id", "status", "stack_key", "reason", "axes", "latent_dim", "runs", "n"}


def _shipped_name(title: str) -> str | None:
    """'FactorVAE score' → 'factor_vae_score'."""
    return _SHIPPED.get(plain_name(title).replace("_", ""))


@dataclass
class _Roles:
    """Which columns are settings, which are scores, and which are neither."""

    named: dict[str, Column] = field(default_factory=dict)  # those with a meaning of their own
    settings: list[Column] = field(default_factory=list)
    guessed: list[Column] = field(default_factory=list)  # the settings that nothing marks as such
    scores: list[Column] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)


def read_score_table(path: Path, axes: Sequence[str] = (), ignore: Sequence[str] = ()) -> Findings:
    table = read_table(path, wanted=bool, landmarks=_MAIN.__contains__)
    roles = _assign_roles(table, axes, ignore)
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


def _assign_roles(table: Table, axes: Sequence[str], ignore: Sequence[str]) -> _Roles:
    _check_main_columns(table)
    as_axes, left_out = _chosen(table, axes, "--axes"), _chosen(table, ignore, "--ignore")
    is_long = any(column.name == "metric" for column in table.columns)
    roles = _Roles()
    for column in table.columns:
        name = column.name
        if name in left_out or (_BOOKKEEPING.fullmatch(name) and name not in as_axes):
            roles.ignored.append(column.title)
        elif name in _MAIN or name in _EXPORTED:
            roles.named[name] = column
        elif name in as_axes or _SETTING.fullmatch(name) or _DOTTED.fullmatch(column.title):
            roles.settings.append(column)
        elif _shipped_name(name) or (not is_long and _holds_numbers(column)):
            roles.scores.append(column)
        else:
            roles.settings.append(column)
            roles.guessed.append(column)
    _check_near_misses(table, [*roles.scores, *roles.guessed])
    if not (is_long or roles.scores):
        raise StorageError(f"{table.source} has no column of scores. {_EXPECTED}")
    return roles


def _holds_numbers(column: Column) -> bool:
    """True if at least half of the filled cells are numbers. The rest may be typing errors."""
    cells = [text for text, gap in zip(column.texts(), column.gaps(), strict=True) if not gap]
    return 2 * sum(bool(re.match(r"[+−-]?[.,]?\d", text)) for text in cells) >= len(cells)


def _check_main_columns(table: Table) -> None:
    names = {column.name for column in table.columns}
    needed = ["dataset", "method", *(("metric", "value") if names & {"metric", "value"} else ())]
    if missing := [name for name in needed if name not in names]:
        titles = [*(column.title for column in table.columns), *table.others]
        raise StorageError(
            f"{table.source} has no column {' or '.join(missing)}. {_EXPECTED} "
            f"Its columns: {listing(titles):.300}."
        )


def _chosen(table: Table, titles: Sequence[str], option: str) -> set[str]:
    further = {column.name: column.title for column in table.columns if column.name not in _MAIN}
    for title in filter(str.strip, titles):
        if plain_name(title) not in further:
            raise StorageError(
                f"{option} names {title!r:.60}, which is not an extra column of {table.source}. "
                f"Choose from: {listing(further.values(), 40) or 'none'}."
            )
    return set(map(plain_name, titles))


def _check_near_misses(table: Table, columns: Sequence[Column]) -> None:
    """A misspelt seed or strength would otherwise pass for a score."""
    names = {column.name for column in table.columns}
    for lacking in (name for name in ("seed", "strength", "representation") if name not in names):
        for column in columns:
            name = column.name
            if lacking in name.split("_") or difflib.get_close_matches(name, [lacking], cutoff=0.8):
                raise StorageError(
                    f"{table.source} has no column {lacking}, but has {column.title!r}. "
                    "Rename it, or name it in --axes or --ignore."
                )


def _score_column(column: Column) -> tuple[list[str | None], list[float]]:
    name = _score_name(_unescaped(column.title))
    try:
        return [name if text else None for text in column.texts()], _values(column)
    except StorageError as error:
        if _shipped_name(name):
            raise
        advice = "If it is not a score, name it in --axes or --ignore."
        raise StorageError(f"{error} {advice}") from None


def _notes(roles: _Roles, ignored: Sequence[str]) -> list[str]:
    own = [c.title for c in roles.scores if not _shipped_name(c.title) and any(c.texts())]
    guessed = [column.title for column in roles.guessed]
    notes = {
        "There is no column strength, so the runs have none.": "strength" not in roles.named,
        "There is no column seed, so every run has the seed 0.": "seed" not in roles.named,
        f"Read as scores: {listing(own)}. If one is a setting, name it in --axes.": own,
        f"Read as settings: {listing(guessed)}. If one is not, name it in --ignore.": guessed,
        f"Columns left out: {listing(ignored)}.": ignored,
    }
    return [note for note, applies in notes.items() if applies]


def _runs(roles: _Roles) -> list[ImportedRun]:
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


def _check_guesses(roles: _Roles, runs: Sequence[ImportedRun]) -> None:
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
    return _shipped_name(title) or title


def _optional_numbers(column: Column) -> list[float | None]:
    numbers = (column.filled("0").numbers() + 0.0).tolist()  # −0 + 0 is 0
    return [None if gap else number for number, gap in zip(numbers, column.gaps(), strict=True)]


def _values(column: Column) -> list[float]:
    return [
        (math.inf if "inf" in text.lower() else math.nan) if number is None else number
        for number, text in zip(_optional_numbers(column), column.texts(), strict=True)
    ]
