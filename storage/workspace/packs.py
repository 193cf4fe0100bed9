"""Curves, pictures and excerpts of many runs in one file each, as a bundle and an import hold them.

The rows are sorted by `run_id`, so one run's are found from the row groups' statistics.
"""

from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from disbench.storage.errors import DamagedFile
from disbench.storage.workspace.files import read_parquet, read_row_group, row_group_maxima
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.received import pack_folder, pack_keys
from disbench.storage.workspace.results import CURVES, PICTURES

EXCERPTS = "excerpts.parquet"
_TEXT = pa.string()
PACKED = {
    CURVES: pa.schema({"run_id": _TEXT, "term": _TEXT, "step": pa.int64(), "value": pa.float32()}),
    PICTURES: pa.schema(
        {
            "run_id": _TEXT,
            "name": _TEXT,
            "row_labels": pa.list_(_TEXT),
            "columns": pa.int64(),
            "png": pa.binary(),
        }
    ),
    EXCERPTS: pa.schema(
        {
            "run_id": _TEXT,
            "names": pa.list_(_TEXT),
            "columns": pa.list_(pa.list_(pa.float32())),
            "factor_names": pa.list_(_TEXT),
            "factor_entropies": pa.list_(pa.float64()),
        }
    ),
}


def by_run(table: pa.Table) -> Iterator[tuple[str, pa.Table]]:
    runs = pc.run_end_encode(table["run_id"].combine_chunks())
    ends = runs.run_ends.to_pylist()
    for run_id, start, end in zip(runs.values.to_pylist(), [0, *ends], ends, strict=False):
        yield run_id, table.slice(start, end - start)


class Packs:
    """Reads runs' rows from a workspace's imports. It is quickest in the order of their ids."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._ends: dict[Path, list[str]] = {}  # each row group's last run
        self._last: dict[Path, tuple[int, dict[str, pa.Table]]] = {}

    @cached_property
    def _folders(self) -> list[Path]:
        return [pack_folder(self._workspace, key) for key in pack_keys(self._workspace)]

    def rows(self, name: str, run_id: str) -> pa.Table | None:
        if not self._folders or (self._workspace.run(run_id) / CURVES).exists():
            return None  # it has been trained here since
        found = (self._rows_in(folder / name, run_id) for folder in self._folders)
        return next((rows for rows in found if rows is not None), None)

    def _rows_in(self, path: Path, run_id: str) -> pa.Table | None:
        with suppress(FileNotFoundError, DamagedFile):
            if path not in self._ends:
                self._ends[path] = row_group_maxima(path)
            if (number := bisect_left(self._ends[path], run_id)) < len(self._ends[path]):
                if path not in self._last or self._last[path][0] != number:
                    self._last[path] = number, dict(by_run(read_row_group(path, number)))
                return self._last[path][1].get(run_id)
        return None

    def own_or_packed(self, name: str, run_id: str) -> pa.Table | None:
        """A finished run's curves or pictures in the packed form, wherever they are stored."""
        try:
            table, _ = read_parquet(self._workspace.run(run_id) / name)
        except (FileNotFoundError, DamagedFile):
            return self.rows(name, run_id)
        if name == CURVES:
            terms = [term for term in table.column_names if term != "step"]
            columns = {
                "term": pa.array(terms, _TEXT).take(np.arange(len(terms)).repeat(len(table))),
                "step": np.tile(table["step"].to_numpy(), len(terms)),
                "value": np.ravel([table[term].to_numpy() for term in terms]),
            }
            table = pa.table(columns)
        return table.add_column(0, "run_id", pa.repeat(run_id, len(table))).cast(PACKED[name])
