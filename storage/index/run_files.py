"""What is stored of single runs, read only when a report asks. What a run lacks is None or {}."""

import numpy as np
import pandas as pd
import sqlalchemy as sa
from numpy.typing import NDArray

from disbench.storage.index import schema as t
from disbench.storage.index.collector import reading_as_collected
from disbench.storage.workspace.files import read_parquet
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.pictures import Sheet, read_pictures
from disbench.storage.workspace.results import CURVES, PICTURES, REPRESENTATION


class RunFiles:
    """This base has nothing, as with results that came from elsewhere."""

    def curves(self, run_id: str) -> pd.DataFrame | None:
        """`step`, and a column per loss term."""
        return None

    def representation(self, run_id: str) -> pd.DataFrame | None:
        """The stored table. `attrs["factor_names"]` names its factors."""
        return None

    def pictures(self, run_id: str) -> dict[str, Sheet]:
        return {}

    def matrices(self, run_id: str) -> dict[str, NDArray[np.float64]]:
        """Name → [latents, factors], for the mean representation."""
        return {}


class StoredRunFiles(RunFiles):
    def __init__(self, workspace: Workspace, variants: list[str]) -> None:
        self._workspace = workspace
        self._variants = variants

    def curves(self, run_id: str) -> pd.DataFrame | None:
        return self._frame(run_id, CURVES)

    def representation(self, run_id: str) -> pd.DataFrame | None:
        return self._frame(run_id, REPRESENTATION)

    def pictures(self, run_id: str) -> dict[str, Sheet]:
        path = self._workspace.run(run_id) / PICTURES
        return read_pictures(path) if path.exists() else {}

    def matrices(self, run_id: str) -> dict[str, NDArray[np.float64]]:
        matrix = t.matrices.c
        query = sa.select(matrix.name, matrix.entries).where(
            matrix.run_id == run_id,
            matrix.representation == "mean",
            matrix.variant.in_(self._variants),
        )
        query = query.order_by(matrix.name, matrix.variant)
        with reading_as_collected(self._workspace) as db:
            return {name: np.array(entries, dtype=float) for name, entries in db.execute(query)}

    def _frame(self, run_id: str, name: str) -> pd.DataFrame | None:
        path = self._workspace.run(run_id) / name
        if not path.exists():
            return None
        table, header = read_parquet(path)
        frame = table.to_pandas(use_threads=False)
        frame.attrs = header
        return frame
