"""A study's scores as a long table and as wide ones. Millions of rows are handled as numbers."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from disbench.storage.workspace.declarations import Declarations


@dataclass(frozen=True)
class ScoreTable:
    """One representation: a row per run, and a column per score."""

    values: pd.DataFrame
    stored: pd.DataFrame  # whether the run has the score, defined or not


def long_table(scores: pd.DataFrame, run_ids: pd.Index) -> pd.DataFrame:
    """The rows of these runs, sorted. An infinite value counts as undefined.

    run_id, representation and metric are categorical. A run's code is its place in `run_ids`.
    """
    scores = scores.reindex(columns=["run_id", "representation", "metric", "value", "reason"])
    codes, distinct = pd.factorize(scores["run_id"])
    owners = run_ids.get_indexer(distinct).astype(np.int32)[codes]
    rows = np.flatnonzero(owners >= 0)
    keys = {"run_id": pd.Categorical.from_codes(owners[rows], run_ids)}
    for name in ("representation", "metric"):
        names = pd.Categorical(scores[name])[rows].remove_unused_categories()
        keys[name] = names.reorder_categories(names.categories.sort_values())
    place = np.ravel_multi_index(
        [each.codes for each in keys.values()],
        [max(1, len(each.categories)) for each in keys.values()],
    )
    order = np.argsort(place, kind="stable")
    if not np.diff(place[order]).all():
        raise ValueError("a run has two values for one score")
    values = scores["value"].to_numpy(float)[rows[order]]
    reasons = scores["reason"].to_numpy(object)[rows[order]]
    infinite = np.isinf(values)
    values[infinite], reasons[infinite] = np.nan, "the value is infinite"
    columns = {name: each[order] for name, each in keys.items()}
    columns |= {"value": values, "reason": pd.Series(reasons, dtype=object, copy=False)}
    return pd.DataFrame(columns, copy=False)


def wide_tables(
    scores: pd.DataFrame, run_ids: pd.Index, declarations: Declarations
) -> dict[str, ScoreTable]:
    """By representation, from a `long_table`."""
    metrics, tables = scores["metric"].cat.categories, {}
    for representation in scores["representation"].cat.categories:
        own = scores.loc[scores["representation"] == representation, ["run_id", "metric", "value"]]
        cells = own["metric"].cat.codes, own["run_id"].cat.codes
        values = np.full((len(metrics), len(run_ids)), np.nan)
        stored = np.zeros(values.shape, bool)
        values[cells], stored[cells] = own["value"], True
        names = pd.Index(declarations.ordered_scores(metrics[stored.any(axis=1)]), name="metric")
        kept = metrics.get_indexer(names)
        tables[representation] = ScoreTable(
            *(pd.DataFrame(each[kept].T, run_ids, names, copy=False) for each in (values, stored))
        )
    return tables
