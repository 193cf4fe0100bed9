"""Which columns of a user's table are factors, means, log variances, and what else is read.

The table is a file, or is made of NumPy arrays, torch tensors and DataFrames.
`constants` are the names of the columns that describe the whole model, such as noise_correlation.
"""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from disbench.storage.errors import StorageError
from disbench.storage.exchange.tables.names import is_file_column
from disbench.storage.exchange.tables.reading import (
    block_columns,
    check_shape,
    read_table,
    without_tokens,
)
from disbench.storage.exchange.tables.table import (
    Column,
    Table,
    array_column,
    check_size,
    plain_name,
)
from disbench.suggestions import closest

_SOURCE = "the input"

Warn = Callable[[str], None]

MAX_FACTORS = 100
MAX_LATENTS = 1_024

_PREFIXES = ("factor", "mean", "logvar", "prior")
_NAME = re.compile(r"(factor|mean|logvar|prior)(?:_(.+)|(\d+))")
BLOCKS = {"factors": "factor", "codes": "mean"} | {name: name for name in _PREFIXES[1:]}
PANDAS_INDEXES = ("unnamed_0", "index_level_0", "index")
_EXPECTED = "factor_0, factor_1, …, mean_0, mean_1, … and optionally logvar_0, … and split"


@dataclass(frozen=True)
class Columns:
    """In the order of their suffixes, so the order in the file changes nothing."""

    factors: Sequence[Column]
    means: Sequence[Column]
    logvars: Sequence[Column]
    split: Column | None
    priors: Sequence[Column]
    constants: Sequence[Column]

    def training_rows(self) -> NDArray[np.bool_] | None:
        """Which rows are marked as train rows. None if the table has no split."""
        split = self.split
        if split is None:
            return None
        labels, index = split.labels()
        words = np.array([label.casefold() for label in labels], dtype=object)
        is_train, is_test = (words == "train")[index], (words == "test")[index]
        if (unknown := np.flatnonzero(~is_train & ~is_test)).size:
            raise split.fault(int(unknown[0]), "but should be 'train' or 'test'.")
        if not is_train.any():
            raise StorageError(
                f"{split.source}: {split.title} is 'test' in every row, but all metrics read train "
                "rows. Mark some, or leave the split out."
            )
        return np.asarray(is_train)


def stacked(family: Sequence[Column]) -> NDArray[np.float32]:
    """[rows, columns]. A number that is too large for float32 becomes infinite."""
    with np.errstate(over="ignore"):
        return np.stack([column.numbers().astype(np.float32) for column in family], axis=1)


def is_scored(name: str, constants: Collection[str]) -> bool:
    return name in ("split", *constants) or bool(_NAME.fullmatch(name))


def is_factor(name: str) -> bool:
    return name.startswith("factor") and bool(_NAME.fullmatch(name))


def read_columns(path: Path, constants: Collection[str], warn: Warn) -> Columns:
    table = read_table(path, lambda name: is_scored(name, constants), BLOCKS)
    for note in table.notes:
        warn(note)
    return sort_columns(table, constants, warn)


def sort_columns(table: Table, constants: Collection[str], warn: Warn) -> Columns:
    means, logvars, priors = (_family(table, prefix, warn) for prefix in _PREFIXES[1:])
    if not means:
        titles = [*(column.title for column in table.columns), *table.others]
        raise StorageError(
            f"{table.source} has no mean_* columns, only {titles!r:.200}. The columns should be "
            f"named {_EXPECTED}; an npz file may hold the arrays factors, mean and logvar instead."
        )
    _account_for_others(table, constants, warn)
    _check_limit(table, means, MAX_LATENTS, "latents")
    named = [column for suffix, column in means.items() if not suffix.isdecimal()]
    if 0 < len(named) < len(means):
        raise StorageError(
            f"{table.source} has numbered mean_* columns and also {named[0].title!r}. "
            "Number it if it is a latent, and otherwise give it a name without 'mean'."
        )
    for prefix, family in (("logvar", logvars), ("prior", priors)):
        if family and (unpaired := sorted(means.keys() ^ family.keys())):
            present, absent = (means, prefix) if unpaired[0] in means else (family, "mean")
            raise StorageError(
                f"{table.source} has {present[unpaired[0]].title} but no {absent}_{unpaired[0]}. "
                f"Give one {prefix} for each mean, or none."
            )
    split = next((column for column in table.columns if column.name == "split"), None)
    return Columns(
        factors=factor_columns(table, warn),
        means=[*means.values()],
        logvars=[*logvars.values()],
        split=split,
        priors=[*priors.values()],
        constants=[column for column in table.columns if column.name in constants],
    )


def factor_columns(table: Table, warn: Warn) -> list[Column]:
    factors = _family(table, "factor", warn)
    _check_limit(table, factors, MAX_FACTORS, "factors")
    return [*factors.values()]


def _check_limit(table: Table, family: Collection[str], limit: int, what: str) -> None:
    if len(family) > limit:
        rows = len(table.columns[0])
        hint = f" It has only {rows:,} rows, and each should be one image: is it transposed?"
        raise StorageError(
            f"{table.source} has {len(family):,} {what}, over the limit of {limit:,}. "
            f"Score fewer of them.{hint if rows < min(len(family), limit) else ''}"
        )


def natural_order(text: str) -> tuple[list[str], str]:
    """A sorting key by which x2 comes before x10."""
    return [part.rjust(20) if part.isdecimal() else part for part in re.split(r"(\d+)", text)], text


def _family(table: Table, prefix: str, warn: Warn) -> dict[str, Column]:
    """The columns with this prefix, by their suffixes."""
    family: dict[str, Column] = {}
    for column in table.columns:
        if (match := _NAME.fullmatch(column.name)) and match[1] == prefix:
            suffix = re.sub(r"^0+(?=\d+$)", "", match[2] or match[3])
            if (twin := family.setdefault(suffix, column)) is not column:
                raise StorageError(
                    f"{table.source} has the column {prefix}_{suffix} twice, as {twin.title!r} "
                    f"and {column.title!r}. Remove or rename one."
                )
    if family and prefix in ("factor", "mean") and all(suffix.isdecimal() for suffix in family):
        expected = range(start := int("0" not in family), start + len(family))
        if gaps := [number for number in expected if str(number) not in family]:
            warn(f"{table.source} has no {prefix}_{gaps[0]}, though it has higher numbers.")
    return {suffix: family[suffix] for suffix in sorted(family, key=natural_order)}


def _account_for_others(table: Table, constants: Collection[str], warn: Warn) -> None:
    """A misspelled column would otherwise drop out of the scores unseen."""
    for title in table.others:
        if meant := _misspelling(plain_name(title), table, constants):
            raise StorageError(
                f"{table.source} has {title!r}, which looks like a misspelled {meant} column. "
                f"Name the columns {_EXPECTED}, and anything else quite differently."
            )
    ignored = [title for title in table.others if plain_name(title) not in PANDAS_INDEXES]
    if ignored:
        warn(f"These columns of {table.source} are ignored: {ignored!r:.200}.")


def _misspelling(name: str, table: Table, constants: Collection[str]) -> str | None:
    """The kind of column that `name` resembles, if the table has room for another such."""
    absent = set(constants) - {column.name for column in table.columns}
    if (constant := closest(name, absent)) and abs(len(constant) - len(name)) <= 1:
        return constant
    if is_scored(name, constants) or is_file_column(name):
        return None
    stems = {re.split(r"[_\d]", name)[0], re.sub(r"[_\d]", "", name)}
    for word in (*_PREFIXES, "split"):
        if not closest(word, stems):
            continue
        if word == "prior" and not name[-1].isdecimal():  # such as priority, or the prior's name
            continue
        kin = [column.name for column in table.columns if column.name.startswith(word)]
        if word == "split":
            return None if kin else word
        has_named_kin = any(not each[-1].isdecimal() for each in kin)
        if not kin or name[-1].isdecimal() or (has_named_kin and "_" in name):
            return f"{word}_*"
    return None


def as_table(
    codes: Any, factors: Any, logvar: Any, split: Any, constants: Collection[str]
) -> Table:
    """Rows and columns are matched by their positions, whatever their labels."""
    _require_same_index({"codes": codes, "factors": factors, "logvar": logvar, "split": split})
    columns = _columns("codes", "mean", codes, constants)
    if not columns:
        raise StorageError("codes has no columns. Make it [rows, latents].")
    if factors is not None:
        columns += _columns("factors", "factor", factors, constants)
    if logvar is not None:
        columns += _columns("logvar", "logvar", logvar, constants)
        _require_same_latents(codes, logvar)
    if split is not None:
        words = _as_array("split", split)
        check_shape(_SOURCE, "split", words.shape, dimensions=1)
        columns.append(array_column(_SOURCE, "split", "split", words))
    return Table(_SOURCE, columns)


def _columns(title: str, prefix: str, given: Any, constants: Collection[str]) -> list[Column]:
    if not (hasattr(given, "columns") and hasattr(given, "iloc")):
        values = without_tokens(_SOURCE, title, prefix, _as_array(title, given))
        check_shape(_SOURCE, title, values.shape, dimensions=2)
        check_size(title, len(values), values[:1].size)
        return block_columns(_SOURCE, title, prefix, values)
    check_size(title, *given.shape)
    names = [plain_name(str(label)) for label in given.columns]
    has_family = any(name.startswith(f"{prefix}_") for name in names)
    for label, name in zip(given.columns, names, strict=True):
        if name in PANDAS_INDEXES or (has_family and not is_scored(name, constants)):
            raise StorageError(
                f"{title} has the column {label!r}, which looks like an index or a stray. Drop "
                "it, or pass .to_numpy() to score every column."
            )
    columns = []
    for index, label in enumerate(given.columns):  # one by one, since their types may differ
        if is_scored(name := plain_name(str(label)), constants) and not name.startswith(prefix):
            raise StorageError(
                f"{title} has the column {label!r}, which belongs to another argument. "
                f"Pass only the right columns, as in table.filter(like='{prefix}_')."
            )
        column = array_column(_SOURCE, "", f"{prefix}_{index}", np.asarray(given.iloc[:, index]))
        columns.append(replace(column, title=f"{title}[{label!r}]"))
    return columns


def _as_array(title: str, given: Any) -> NDArray[Any]:
    if hasattr(given, "detach"):  # a tensor, told without importing torch
        given = given.detach().cpu()
        return np.asarray(given.double() if given.is_floating_point() else given)
    if np.ma.is_masked(given):
        raise StorageError(f"{title} has masked entries. Fill them, or remove their rows.")
    try:
        return np.asarray(given)
    except (ValueError, TypeError, RuntimeError) as error:
        raise StorageError(f"{title} is not an array ({error!s:.120}). Stack its rows.") from None


def _require_same_latents(codes: Any, logvar: Any) -> None:
    means, logvars = (
        [plain_name(str(label)).removeprefix(prefix) for label in getattr(given, "columns", ())]
        for given, prefix in ((codes, "mean_"), (logvar, "logvar_"))
    )
    if means != logvars and sorted(means) == sorted(logvars):
        raise StorageError(
            "codes and logvar name their latents in different orders. Sort them alike."
        )


def _require_same_index(arguments: dict[str, Any]) -> None:
    indexed = [(title, given.index) for title, given in arguments.items() if hasattr(given, "iloc")]
    for title, index in indexed[1:]:
        if len(index) == len(indexed[0][1]) and not index.equals(indexed[0][1]):
            raise StorageError(
                f"{indexed[0][0]} and {title} have different pandas indexes, so their rows may "
                "not match. Align them, or pass .to_numpy() to match rows by position."
            )
