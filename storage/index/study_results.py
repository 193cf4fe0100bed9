"""Everything that a report needs to know about one study."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd
import sqlalchemy as sa
from sqlalchemy import Connection

from disbench.storage.index import schema as t
from disbench.storage.index.run_details import RunFiles, StoredRunFiles
from disbench.storage.index.study_view import VARIANT, Query, StudyView
from disbench.storage.workspace.declarations import Declarations
from disbench.storage.workspace.definition import Claim
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.searches import SearchSummary

_ROWS_AT_ONCE = 10_000


@dataclass(frozen=True)
class StudyResults:
    """The latest revision of a study, with the scores of its chosen metric variants."""

    name: str
    description: str
    revision: int
    # Settings other than dataset, method, strength and seed that vary, such as "model.width".
    axes: tuple[str, ...]
    strength_names: dict[str, str]  # method → the setting that is its strength
    citations: dict[str, str]  # component → source
    settings: dict[str, dict[str, list[object]]]  # what they apply to → key → its values
    unscored: dict[str, int]  # metric → how many done runs lack it, if any do
    metrics: dict[str, dict[str, object]]  # metric → its version and settings
    libraries: dict[str, list[str]]  # library → the versions that jobs used
    # One row per planned run: run_id, dataset, method, strength, seed, latent_dim,
    # grouping_coefficient, status, stack_key, and one column per axis (missing if a run lacks it).
    runs: pd.DataFrame
    # One row per score: run_id, representation, metric, value (NaN if undefined), reason.
    scores: pd.DataFrame
    # Stack key → the stored settings of one of its runs; the others differ in seed and strength.
    stack_settings: dict[str, dict[str, Any]] = field(default_factory=dict)
    declarations: Declarations = field(default_factory=Declarations)
    claims: tuple[Claim, ...] = ()
    search: SearchSummary | None = None
    files: RunFiles = field(default_factory=RunFiles)
    imported: bool = False  # the results came from elsewhere


def load_results(workspace: Workspace, db: Connection, name: str) -> StudyResults:
    study = StudyView.of(db, name)
    definition = study.definition
    run, member, score = t.runs.c, t.study_runs.c, t.scores.c

    columns = (run.run_id, member.dataset, run.method, run.strength, run.seed, run.latent_dim)
    further = (run.grouping_coefficient, run.status, member.stack_key, member.axes)
    result = db.execute(study.select(*columns, *further).order_by(member.position))
    runs = pd.DataFrame(result.all(), columns=list(result.keys()))
    axes = runs.pop("axes")
    for axis in definition.axes:
        runs[axis] = pd.Series([values.get(axis) for values in axes], dtype=object).infer_objects()

    chosen = (score.run_id == run.run_id) & (score.variant == VARIANT)
    values = (score.run_id, score.representation, score.metric, score.value, score.reason)
    query = study.with_metrics(*values).join(t.scores, chosen)
    scores = _scores_frame(db, query)

    metric = t.study_metrics.c.name
    unscored = study.missing_scores(metric, sa.func.count()).group_by(metric).order_by(metric)

    libraries: dict[str, set[str]] = {}
    used = sa.select(t.attempts.c.libraries).where(study.held_by(t.attempts.c.job_id))
    for versions in db.scalars(used.distinct()):
        for library, version in versions.items():
            libraries.setdefault(library, set()).add(version)

    examples = study.select(sa.func.min(run.run_id)).group_by(member.stack_key).correlate(None)
    stacks = study.select(member.stack_key, run.settings).where(run.run_id.in_(examples))

    return StudyResults(
        name=name,
        description=definition.description,
        revision=study.revision,
        axes=tuple(definition.axes),
        strength_names=definition.strength_names,
        citations=definition.citations,
        settings=definition.settings,
        unscored=dict(db.execute(unscored).all()),
        metrics={m.name: {"version": m.version, **m.settings} for m in definition.metrics},
        libraries={library: sorted(versions) for library, versions in sorted(libraries.items())},
        runs=runs,
        scores=scores,
        stack_settings=dict(db.execute(stacks).all()),
        declarations=definition.declarations,
        claims=tuple(definition.claims),
        search=definition.search,
        files=StoredRunFiles(workspace, [each.variant for each in definition.metrics]),
        imported=definition.imported,
    )


def _scores_frame(db: Connection, query: Query) -> pd.DataFrame:
    """Read in parts: as Python's objects, millions of rows would take gigabytes."""
    result = db.execute(query.execution_options(yield_per=_ROWS_AT_ONCE))
    names, types = list(result.keys()), {"value": float, "reason": object}
    parts = [pd.DataFrame(rows, columns=names).astype(types) for rows in result.partitions()]
    return pd.concat(parts or [pd.DataFrame(columns=names).astype(types)], ignore_index=True)
