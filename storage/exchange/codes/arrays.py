"""NumPy arrays, torch tensors and DataFrames as the columns of a table."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from disbench.storage.errors import StorageError
from disbench.storage.exchange.codes.columns import PANDAS_INDEXES, is_scored
from disbench.storage.exchange.tables.reading import block_columns, check_shape
from disbench.storage.exchange.tables.table import (
    Column,
    Table,
    array_column,
    check_size,
    plain_name,
)

_SOURCE = "the input"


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
        values = _as_array(title, given)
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
