"""Everything about one run: what the index knows, and the files that it has stored."""

import functools
import operator
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import sqlalchemy as sa
from numpy.typing import NDArray
from sqlalchemy import Connection

from disbench.storage.errors import DamagedFile
from disbench.storage.index import schema as t
from disbench.storage.index.collector import reading_as_collected
from disbench.storage.index.run_history import run_history
from disbench.storage.index.study_view import Row, StudyView, final_metrics
from disbench.storage.workspace.arrays import Sheet, as_sheets, read_pictures
from disbench.storage.workspace.declarations import Declarations
from disbench.storage.workspace.definition import Definition
from disbench.storage.workspace.files import read_parquet
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.packs import EXCERPTS, Packs
from disbench.storage.workspace.results import (
    CURVES,
    OPTIMIZER,
    PICTURES,
    REPRESENTATION,
    SNAPSHOTS,
    WEIGHTS,
    find_damage,
    is_encoder_run,
)
from disbench.storage.workspace.steps import read_live_curves, snapshot_steps

_COLUMNS = ("run_id", "dataset", "method", "strength", "seed", "latent_dim", "status")
EXCERPT_ROWS = 1000
PARTS = {
    WEIGHTS: "weights",
    REPRESENTATION: "representation",
    CURVES: "curves",
    PICTURES: "pictures",
    SNAPSHOTS: "snapshots",
    OPTIMIZER: "optimiser state",
}


class RunFiles:
    """What is stored of single runs, read only when a report asks. What a run lacks is None or {}.

    This base has nothing, as with results that came from elsewhere.
    """

    def curves(self, run_id: str) -> pd.DataFrame | None:
        """`step`, and a column per loss term. An unfinished run has them up to now."""
        return None

    def representation(self, run_id: str) -> pd.DataFrame | None:
        """The stored table. `attrs["factor_names"]` names its factors."""
        return None

    def excerpt(self, run_id: str) -> pd.DataFrame | None:
        """What figures draw of the table. A bundle carries it for the runs that a report shows."""
        table = self.representation(run_id)
        return None if table is None else excerpt_of(table)

    def pictures(self, run_id: str) -> dict[str, Sheet]:
        return {}

    def matrices(self, run_id: str) -> dict[str, NDArray[np.float64]]:
        """Name → [latents, factors], for the mean representation."""
        return {}


class StoredRunFiles(RunFiles):
    def __init__(self, workspace: Workspace, variants: list[str]) -> None:
        self._workspace = workspace
        self._variants = variants
        self._packs = Packs(workspace)

    def curves(self, run_id: str) -> pd.DataFrame | None:
        live = read_live_curves(self._workspace, run_id)  # first, since the run may finish now
        final = self._frame(run_id, CURVES)
        if final is None and live:
            return _as_frame(live.table, {})
        if final is None and (rows := self._packs.rows(CURVES, run_id)):
            terms = rows.to_pandas(use_threads=False)
            wide = terms.pivot(index="step", columns="term", values="value")
            return wide[terms["term"].unique()].rename_axis(columns=None).reset_index()
        return final

    def excerpt(self, run_id: str) -> pd.DataFrame | None:
        own = super().excerpt(run_id)
        if own is None and (rows := self._packs.rows(EXCERPTS, run_id)):
            row = rows.to_pylist()[0]
            own = pd.DataFrame(
                dict(zip(row["names"], row["columns"], strict=True)), dtype="float32"
            )
            own.attrs = {key: row[key] for key in ("factor_names", "factor_entropies")}
        return own

    def representation(self, run_id: str) -> pd.DataFrame | None:
        return self._frame(run_id, REPRESENTATION)

    def pictures(self, run_id: str) -> dict[str, Sheet]:
        with suppress(FileNotFoundError, DamagedFile):
            return read_pictures(self._workspace.run(run_id) / PICTURES)
        rows = self._packs.rows(PICTURES, run_id)
        return as_sheets(rows) if rows else {}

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
        with suppress(FileNotFoundError, DamagedFile):
            return _as_frame(*read_parquet(self._workspace.run(run_id) / name))
        return None


def excerpt_of(table: pd.DataFrame) -> pd.DataFrame:
    """The first training rows, to three digits, and without the factors.

    Its `attrs` has `factor_names` and `factor_entropies`, which are those of all training rows.
    """
    train = table[table["split"] == "train"] if "split" in table else table
    factors = train.filter(regex=r"^factor_\d+$")
    shares = (factors[name].value_counts(normalize=True).sort_index() for name in factors)
    codes = train.drop(columns=[*factors, "split"], errors="ignore").head(EXCERPT_ROWS)
    largest = float(np.finfo(np.float16).max)
    excerpt = codes.clip(-largest, largest).astype(np.float16).astype(np.float32)
    excerpt.attrs = {
        "factor_names": list(table.attrs.get("factor_names") or factors.columns),
        "factor_entropies": [float(-(each * np.log(each)).sum()) for each in shares],
    }
    return excerpt.reset_index(drop=True)


def _as_frame(table: pa.Table, header: dict[str, Any]) -> pd.DataFrame:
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

    @property
    def data(self) -> str:
        return str(self.settings.get("evaluate.data", "full"))


@dataclass(frozen=True)
class Evaluation(StoredScore):
    step: int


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
    steps: int | None = None  # its length; None if it was imported
    step: int | None = None  # how far an unfinished run has got, if it has started
    evaluations: list[Evaluation] = field(default_factory=list)  # by step, up to the last
    snapshots: list[int] = field(default_factory=list)  # the steps before the last
    lost: list[str] = field(default_factory=list)  # the result's missing or damaged files
    origin: str | None = None  # if it came in a bundle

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
    definitions = [StudyView.of(db, name).definition for name in studies]
    declared = (each.declarations for each in definitions)
    scores = [StoredScore(**row) for row in db.execute(query).mappings()]
    live = None if run.attempt_id else read_live_curves(workspace, run.run_id)
    details = RunDetails(
        **{name: getattr(run, name) for name in (*_COLUMNS, "settings", "steps", "origin")},
        diverged_step=live.diverged_step if live else run.diverged_step,
        studies=studies,
        declarations=functools.reduce(operator.or_, declared, Declarations()),
        scores=scores,
        failures=sorted({failure.cause for failure in history.failures}),
        step=live.step if live else None,
        evaluations=_evaluations(db, run, definitions, scores),
        snapshots=snapshot_steps(workspace, run.run_id),
        lost=_lost(workspace, run) if run.attempt_id and not run.origin else [],
    )
    return details, StoredRunFiles(workspace, sorted({each.variant for each in details.scores}))


def _lost(workspace: Workspace, run: Row) -> list[str]:
    result, damage = find_damage(workspace, run.run_id)
    names = [each.path.name for each in damage]
    if result is None and run.status == "done":  # nothing lists its files, but these it had
        folder = workspace.run(run.run_id)
        had = (WEIGHTS, REPRESENTATION, *(() if is_encoder_run(run.settings) else (CURVES,)))
        names += [each for each in had if not (folder / each).exists()]
    return names


def _evaluations(
    db: Connection, run: Row, definitions: list[Definition], final: list[StoredScore]
) -> list[Evaluation]:
    """Of the metrics that the run's studies ask for, and that have a score before the last step."""
    metrics = {each.variant: each for study in definitions for each in final_metrics(study)}
    early = t.intermediate_scores.c
    query = (
        sa.select(*(column for column in early if column.name != "run_id"))
        .where(early.run_id == run.run_id, early.variant.in_(metrics))
        .order_by(early.step, early.metric, early.representation, early.variant)
    )
    found = [
        Evaluation(**row, version=metric.version, settings=metric.row_settings())
        for row in db.execute(query).mappings()
        if row["step"] < run.steps and (metric := metrics[row["variant"]])
    ]
    variants = {each.variant for each in found}
    last = (each for each in final if each.variant in variants)
    return found + [Evaluation(**asdict(each), step=run.steps) for each in last]
