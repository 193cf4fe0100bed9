"""Reads many records of final scores at once. An object for each of millions of rows is too slow.

Most runs have the same kinds of scores. So a run is read as its values, and a shared list of kinds.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from disbench.storage.errors import DamagedFile
from disbench.storage.text import storable
from disbench.storage.workspace.files import read_parquet

_MOST_KINDS = 500  # each is a parameter of one SQL statement
_OWNER = ("run_id", "result_attempt_id")
_OPTIONAL = ("value", "reason", "matrix_name", "matrix", "peer_attempt_ids")
_SCHEMA = pa.schema(
    {
        **dict.fromkeys((*_OWNER, "variant", "representation", "metric"), pa.string()),
        "version": pa.int32(),
        **dict.fromkeys(("settings", "reason", "matrix_name"), pa.string()),
        "value": pa.float64(),
        "matrix": pa.list_(pa.list_(pa.float64())),
        "peer_attempt_ids": pa.list_(pa.string()),  # older records lack it
    }
)


class Kind(NamedTuple):
    """All that is stored of a score, but for its run and its value."""

    variant: str
    representation: str
    metric: str
    version: int
    settings: str  # as JSON
    reason: str | None


class RunScores(NamedTuple):
    """Of one result. A metric that compares it with its peers has one of these to itself."""

    run_id: str
    result_attempt_id: str
    peer_attempt_ids: list[str] | None
    kinds: tuple[Kind, ...]  # if two have the same key, the earlier counts
    values: list[float | None]
    matrices: list[tuple[str, str, str, str, str]]  # run, variant, representation, name, JSON


def read_scores(paths: Sequence[Path]) -> tuple[list[RunScores], list[DamagedFile]]:
    """Those of the whole files, and what is wrong with each of the others."""
    try:
        return _read(paths), []
    except DamagedFile as damage:
        if len(paths) == 1:
            return [], [damage]
    damaged = [damage for path in paths for damage in read_scores([path])[1]]
    lost = {damage.path for damage in damaged}
    return _read([path for path in paths if path not in lost]), damaged


def _read(paths: Sequence[Path]) -> list[RunScores]:
    tables = [table for path in paths if len(table := read_parquet(path)[0])]
    try:
        return list(_by_run(_joined(tables))) if tables else []
    except (pa.ArrowTypeError, pa.ArrowNotImplementedError, ValueError):
        raise DamagedFile(paths[0], "its fields are not a record's") from None


def _joined(tables: list[pa.Table]) -> pa.RecordBatch:
    # A column that holds nothing but NULL has no type of its own.
    table = pa.concat_tables([*tables, _SCHEMA.empty_table()], promote_options="permissive")
    (rows,) = table.select(_SCHEMA.names).combine_chunks().cast(_SCHEMA).to_batches()
    if any(rows[name].null_count for name in _SCHEMA.names if name not in _OPTIONAL):
        raise ValueError
    return rows


def _by_run(rows: pa.RecordBatch) -> Iterator[RunScores]:
    compares = pc.match_substring(rows["variant"], "-")  # see MetricVariant.for_group
    peers = [rows["variant"], pc.binary_join(rows["peer_attempt_ids"], " ")]
    peers = [pc.if_else(compares, each, None) for each in peers]
    owner_of, firsts = _numbered([*(rows[name] for name in _OWNER), *peers])
    owners = _tuples(rows.select([*_OWNER, "peer_attempt_ids"]).take(firsts))
    kind_of, firsts = _numbered([rows[name] for name in Kind._fields])
    kinds = [_kind(*each) for each in _tuples(rows.select(Kind._fields).take(firsts))]

    # A database inserts fastest in the order of the key. The sort is stable.
    places = {key: place for place, key in enumerate(sorted({kind[:3] for kind in kinds}))}
    order = np.lexsort((np.array([places[kind[:3]] for kind in kinds])[kind_of], owner_of))
    kind_of, values = kind_of[order], rows["value"].take(order).to_pylist()
    matrices, shared = _matrices(rows, owner_of), {}
    for owner, (first, last) in enumerate(pairwise([0, *np.bincount(owner_of).cumsum().tolist()])):
        for start in range(first, last, _MOST_KINDS):
            part = slice(start, min(start + _MOST_KINDS, last))
            if (key := kind_of[part].tobytes()) not in shared:
                shared[key] = tuple(kinds[each] for each in kind_of[part])
            yield RunScores._make(
                (*owners[owner], shared[key], values[part], matrices.pop(owner, []))
            )


def _numbered(columns: list[pa.Array]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Numbers the distinct rows as they first appear. Returns each row's, and those first rows."""
    numbers = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        codes = column.dictionary_encode(null_encoding="encode")
        if len(codes.dictionary) > 1:
            pairs = numbers * len(codes.dictionary) + codes.indices.to_numpy()
            numbers = pa.array(pairs).dictionary_encode().indices.to_numpy().astype(np.int64)
    return numbers, np.flatnonzero(np.diff(np.maximum.accumulate(numbers), prepend=-1))


def _tuples(rows: pa.RecordBatch) -> list[Any]:
    return list(zip(*(column.to_pylist() for column in rows.columns), strict=True))


def _kind(*fields: Any) -> Kind:
    kind = Kind(*fields)
    if not isinstance(json.loads(kind.settings), dict) or "\0" in "".join(kind[:3]):
        raise ValueError
    return kind._replace(reason=kind.reason and storable(kind.reason))


def _matrices(rows: pa.RecordBatch, owner_of: NDArray[np.int64]) -> dict[int, list[Any]]:
    named = rows["matrix_name"].is_valid()
    rows = rows.select(["run_id", "variant", "representation", "matrix_name", "matrix"])
    rows = rows.filter(named)
    rows = rows.set_column(4, "matrix", _as_json(rows["matrix"]))
    found = defaultdict(list)
    owners = owner_of[named.to_numpy(zero_copy_only=False)].tolist()
    for owner, row in zip(owners, _tuples(rows), strict=True):
        found[owner].append(row)
    return found


def _as_json(values: pa.Array) -> pa.Array:
    """Numbers, or lists of them to any depth. A whole number keeps its decimal point."""
    if pa.types.is_list(values.type):
        items = pa.ListArray.from_arrays(values.offsets, _as_json(values.values))
        return pc.binary_join_element_wise("[", pc.binary_join(items, ","), "]", "")
    texts = values.cast(pa.string())
    odd = pc.invert(pc.greater(values, pc.floor(values)).fill_null(False))  # whole, or not finite
    mended = pc.replace_substring_regex(texts.filter(odd), r"^-?\d+$", r"\0.0")
    mended = pc.if_else(pc.is_finite(values.filter(odd)), mended, None).fill_null("null")
    return pc.replace_with_mask(texts, odd, mended)
