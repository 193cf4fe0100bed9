"""Everything that the index knows about one run."""

import functools
import operator
from dataclasses import asdict, dataclass, field
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection

from disbench.storage.index import schema as t
from disbench.storage.index.run_files import RunFiles, StoredRunFiles
from disbench.storage.index.run_history import run_history
from disbench.storage.index.study_view import StudyView
from disbench.storage.workspace.declarations import Declarations
from disbench.storage.workspace.folder import Workspace

_COLUMNS = ("run_id", "dataset", "method", "strength", "seed", "latent_dim", "status")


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
