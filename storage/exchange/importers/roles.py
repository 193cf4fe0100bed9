"""Which columns of a table of results are settings, which are scores, and which are neither."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from disbench.storage.exchange.importers.findings import listing
from disbench.storage.exchange.importers.trackers import bare_title, is_bookkeeping, read_export
from disbench.storage.exchange.tables.table import Column, Table, plain_name
from disbench.storage.index.migrations.versions.v1_first_schema import SHIPPED_SCORES
from disbench.suggestions import closest

MAIN = ("dataset", "method", "strength", "seed", "metric", "value", "representation")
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
_LIKE_NUMBER = re.compile(r"[+−-]?[.,]?\d")
_TIME_OR_HASH = re.compile(r"\d+([-/.])\d\d?\1\d.*|\d+(:\d\d| days).*|(?=.*[a-df])[\da-f-]{5,}")
_NEARLY_ALL = 0.8  # some runs of a grid crash
_SPLIT = re.compile(r"(?i)(eval|evaluation|val|valid|validation|test|final|scores?)[/.]")


def shipped_name(title: str) -> str | None:
    """'FactorVAE score' → 'factor_vae_score'."""
    return _SHIPPED.get(plain_name(title).replace("_", ""))


@dataclass
class Roles:
    named: dict[str, Column] = field(default_factory=dict)  # those with a meaning of their own
    settings: list[Column] = field(default_factory=list)
    guessed: list[Column] = field(default_factory=list)  # the settings that nothing marks as such
    scores: list[Column] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def is_known_setting(column: Column) -> bool:
    return bool(_SETTING.fullmatch(column.name))


def assign_roles(
    table: Table, axes: Sequence[str], ignore: Sequence[str], problems: list[str]
) -> Roles:
    as_axes, left_out = (
        {plain_name(form) for title in titles for form in (title, bare_title(title))}
        for titles in (axes, ignore)
    )
    export = read_export(table, as_axes, left_out)
    names = {column.name for column in export.columns}
    is_long = "metric" in names and ("value" in names or not export.is_tracked)
    roles = Roles(ignored=[*table.others, *export.bookkeeping], notes=export.notes)
    roles.named = {c.name: c for c in export.columns if c.name in (*MAIN, *_EXPORTED)}
    if export.is_tracked and not is_long:
        roles.named.pop("value", None)  # Optuna's objective
        roles.named.pop("metric", None)  # a setting
    for column in export.columns:
        name = column.name
        if name in left_out or (_BOOKKEEPING.fullmatch(name) and name not in as_axes):
            roles.ignored.append(column.title)
            if name not in MAIN:
                roles.named.pop(name, None)
        elif name in roles.named:
            continue
        elif name in export.scores and name not in as_axes and _holds_numbers(column):
            roles.scores.append(column)
        elif name in as_axes or is_known_setting(column) or _DOTTED.fullmatch(column.title):
            roles.settings.append(column)
        elif shipped_name(name) or (
            not is_long
            and name not in export.settings
            and _holds_numbers(column)
            and not (export.is_tracked and _is_shared_by_seeds(column, roles))
        ):
            roles.scores.append(column)
        elif _changes_with_every_seed(column, roles) and (
            is_bookkeeping(name) or (export.is_tracked and not _holds_numbers(column))
        ):
            roles.ignored.append(column.title)
        else:
            roles.settings.append(column)
            roles.guessed.append(column)
    if export.is_tracked:
        roles.scores = _without_splits(roles.scores)

    problems += _missing_columns(table, roles)
    for option, titles in (("--axes", axes), ("--ignore", ignore)):
        problems += _unknown_titles(table, export.columns, titles, option)
    problems += _near_misses(table, roles)
    problems += [
        f"{table.source}: {column.title} changes with every seed, so it may be a label and not a "
        "setting. Name it in --ignore, or else in --axes."
        for column in roles.guessed
        if _changes_with_every_seed(column, roles)
    ]
    roles.notes += _notes(roles)
    return roles


def _holds_numbers(column: Column) -> bool:
    """True if at least half of the filled cells are numbers. The rest may be typing errors."""
    cells = [text for text, gap in zip(column.texts(), column.gaps(), strict=True) if not gap]
    numbers = [text for text in cells if _LIKE_NUMBER.match(text)]
    return 2 * sum(not _TIME_OR_HASH.fullmatch(text) for text in numbers) >= len(cells)


def _seeds_by_value(column: Column, roles: Roles) -> dict[tuple[str, ...], dict[str, set[str]]]:
    """Dataset, method and strength → the column's text → the seeds that have it."""
    seeds: dict[tuple[str, ...], dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    if "seed" in roles.named:
        keys = [roles.named[name].texts() for name in MAIN[:3] if name in roles.named]
        for text, seed, *key in zip(
            column.texts(), roles.named["seed"].texts(), *keys, strict=True
        ):
            seeds[tuple(key)][text].add(seed)
    return seeds


def _changes_with_every_seed(column: Column, roles: Roles) -> bool:
    """Such a column only labels runs. As a setting, it would keep seeds from pooling."""
    groups = _seeds_by_value(column, roles).values()
    seeds = [each for group in groups for each in group.values()]
    has_several = len(set().union(*seeds)) > 1 and len(seeds) > len(groups)
    return has_several and all(len(each) == 1 for each in seeds)


def _is_shared_by_seeds(column: Column, roles: Roles) -> bool:
    """Some trackers do not mark settings. Unlike a score's, their values have nearly all seeds."""
    groups = [list(group.values()) for group in _seeds_by_value(column, roles).values()]
    groups = [group for group in groups if len(set().union(*group)) > 1]
    groups = [group for group in groups if len(group) > 1] or groups
    found = sum(len(seeds) for group in groups for seeds in group)
    possible = sum(len(group) * len(set().union(*group)) for group in groups)
    return any(column.texts()) and found > _NEARLY_ALL * possible


def _without_splits(scores: list[Column]) -> list[Column]:
    """eval/mig is mig, unless another column could be that too."""
    meant = [shipped_name(_SPLIT.sub("", column.title, count=1)) for column in scores]
    return [
        replace(column, title=name) if name and meant.count(name) == 1 else column
        for column, name in zip(scores, meant, strict=True)
    ]


def _missing_columns(table: Table, roles: Roles) -> Iterator[str]:
    is_long = roles.named.keys() & {"metric", "value"}
    needed = ["dataset", "method", *(("metric", "value") if is_long else ())]
    if missing := [name for name in needed if name not in roles.named]:
        titles = [*(column.title for column in table.columns), *table.others]
        yield (
            f"{table.source} has no column {' or '.join(missing)}. {_EXPECTED} "
            f"Its columns: {listing(titles, 40):.600}."
        )
    elif not (is_long or roles.scores):
        yield f"{table.source} has no column of scores. {_EXPECTED}"


def _unknown_titles(
    table: Table, bare: Sequence[Column], titles: Sequence[str], option: str
) -> Iterator[str]:
    further = {c.name: c.title for c in (*bare, *table.columns) if c.name not in MAIN}
    for title in filter(str.strip, titles):
        if plain_name(title) not in further:
            yield (
                f"{option} names {title!r:.60}, which is not an extra column of {table.source}. "
                f"Choose from: {listing(further.values(), 40) or 'none'}."
            )


def _near_misses(table: Table, roles: Roles) -> Iterator[str]:
    """A misspelt seed or strength would otherwise pass for a score."""
    for lacking in (n for n in ("seed", "strength", "representation") if n not in roles.named):
        for column in (*roles.scores, *roles.guessed):
            name = column.name
            if lacking in name.split("_") or closest(name, [lacking]):
                yield (
                    f"{table.source} has no column {lacking}, but has {column.title!r}. "
                    "Rename it, or name it in --axes or --ignore."
                )


def _notes(roles: Roles) -> list[str]:
    own = [c.title for c in roles.scores if not shipped_name(c.title) and any(c.texts())]
    guessed = [column.title for column in roles.guessed]
    notes = {
        "There is no column strength, so the runs have none.": "strength" not in roles.named,
        "There is no column seed, so every run has the seed 0.": "seed" not in roles.named,
        f"Read as scores: {listing(own)}. If one is a setting, name it in --axes.": own,
        f"Read as settings: {listing(guessed)}. If one is not, name it in --ignore.": guessed,
        f"Columns left out: {listing(roles.ignored, 40)}.": roles.ignored,
    }
    return [note for note, applies in notes.items() if applies]
