"""Everything about one run: what the index knows, and the files that it has stored."""

import functools
import operator
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import sqlalchemy as sa
from numpy.typing import NDArray
from sqlalchemy import Connection

from disbench.storage.index import schema as t
from disbench.storage.index.collector import reading_as_collected
from disbench.storage.index.run_history import run_history
from disbench.storage.index.study_view import StudyView
from disbench.storage.workspace.arrays import Sheet, read_pictures
from disbench.storage.workspace.declarations import Declarations
from disbench.storage.workspace.files import read_parquet
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.results import CURVES, PICTURES, REPRESENTATION

_COLUMNS = ("run_id", "dataset", "method", "strength", "seed", "latent_dim", "status")


class RunFiles:
    """What is stored of single runs, read only when a report asks. What a run lacks is None or {}.

    This base has nothing, as with results that came from elsewhere.
    """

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


@dataclass(frozen=True)
class StoredScore:
    metric: str
    representation: str
    value: float | None
    reason: str | None
    variant: str
    version: int
    settings: dict[str, Any]


@dataclass(frozen=True)
class RunDetails:
    run_id: str
    dataset: str
    method: str
    strength: float | None
    seed: int | None
    latent_dim: int | None
    status: str
    diverged_step: int | None
    studies: list[str]  # whose latest revision holds it
    settings: dict[str, Any]
    scores: list[StoredScore]  # of every variant that was computed
    failures: list[str]  # causes, of those that have not been retried
    declarations: Declarations = field(default_factory=Declarations)  # of all its studies

    def as_json(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if key != "declarations"}


def load_run(workspace: Workspace, db: Connection, prefix: str) -> tuple[RunDetails, RunFiles]:
    history = run_history(db, prefix)
    run, score, member, head = history.run, t.scores.c, t.study_runs.c, t.study_heads.c
    latest = (head.study == member.study) & (head.revision == member.revision)
    held = sa.select(head.study).join(t.study_runs, latest).where(member.run_id == run.run_id)
    query = (
        sa.select(*(column for column in score if column.name != "run_id"))
        .where(score.run_id == run.run_id)
        .order_by(score.metric, score.representation, score.variant)
    )
    studies = sorted(db.scalars(held))
    declared = (StudyView.of(db, name).definition.declarations for name in studies)
    details = RunDetails(
        **{name: getattr(run, name) for name in (*_COLUMNS, "diverged_step", "settings")},
        studies=studies,
        declarations=functools.reduce(operator.or_, declared, Declarations()),
        scores=[StoredScore(**row) for row in db.execute(query).mappings()],
        failures=sorted({failure.cause for failure in history.failures}),
    )
    return details, StoredRunFiles(workspace, sorted({each.variant for each in details.scores}))
