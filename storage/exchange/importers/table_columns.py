"""Which columns of a table of results are settings, which are scores, and which are neither."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from disbench.storage.errors import StorageError
from disbench.storage.exchange.importers.findings import listing
from disbench.storage.exchange.tables.table import Column, Table, plain_name
from disbench.storage.index.migrations.versions.v1_first_schema import SHIPPED_SCORES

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


def assign_roles(table: Table, axes: Sequence[str], ignore: Sequence[str]) -> Roles:
    _check_main_columns(table)
    as_axes, left_out = _chosen(table, axes, "--axes"), _chosen(table, ignore, "--ignore")
    is_long = any(column.name == "metric" for column in table.columns)
    roles = Roles()
    for column in table.columns:
        name = column.name
        if name in left_out or (_BOOKKEEPING.fullmatch(name) and name not in as_axes):
            roles.ignored.append(column.title)
        elif name in MAIN or name in _EXPORTED:
            roles.named[name] = column
        elif name in as_axes or _SETTING.fullmatch(name) or _DOTTED.fullmatch(column.title):
            roles.settings.append(column)
        elif shipped_name(name) or (not is_long and holds_numbers(column)):
            roles.scores.append(column)
        else:
            roles.settings.append(column)
            roles.guessed.append(column)
    _check_near_misses(table, [*roles.scores, *roles.guessed])
    if not (is_long or roles.scores):
        raise StorageError(f"{table.source} has no column of scores. {_EXPECTED}")
    return roles


def holds_numbers(column: Column) -> bool:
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
    further = {column.name: column.title for column in table.columns if column.name not in MAIN}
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
