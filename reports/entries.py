"""The entries that a report sets side by side: methods, encoders, and versions of either.

Sections tell entries apart by the column `method` of the runs. So where one name stands for unlike
things, each gets a longer name here. The column `stored_method` keeps the name that SQL knows.
"""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from disbench.reports.labels import setting_texts
from disbench.storage.index.study_results import StudyResults
from disbench.storage.workspace.declarations import Declarations


def labelled(results: StudyResults) -> StudyResults:
    """With the labels that the study gives its methods and scores."""
    declared, given = results.declarations, results.report.labels.items()
    names = set(results.runs["method"].unique())
    methods = {
        n: declared.method(n).model_copy(update={"label": v}) for n, v in given if n in names
    }
    scores = {
        n: declared.score(n).model_copy(update={"label": v}) for n, v in given if n not in names
    }
    return replace(results, declarations=declared | Declarations(methods=methods, scores=scores))


def is_encoder(results: StudyResults) -> pd.Series:
    """Marks the rows of `results.runs` that are an encoder's."""
    names = [name for name, each in results.declarations.methods.items() if each.is_encoder]
    return results.runs["method"].isin(names)


def without_encoders(results: StudyResults) -> StudyResults:
    """The trained runs alone, and their axes."""
    encoders = is_encoder(results)
    if not encoders.any():
        return results
    runs = results.runs[~encoders]
    axes = tuple(axis for axis in results.axes if runs[axis].notna().any())
    stacks = set(runs.get("stack_key", ()))
    settings = {key: each for key, each in results.stack_settings.items() if key in stacks}
    return replace(results, runs=runs, axes=axes, stack_settings=settings)


def with_named_encoders(results: StudyResults) -> StudyResults:
    """An encoder is one entry for each value of the axes that no trained method has."""
    shared = without_encoders(results).axes
    own = [axis for axis in results.axes if axis not in shared and not axis.startswith("dataset.")]
    details = varied_settings(results.runs, own)
    return renamed(results, details)


def varied_settings(runs: pd.DataFrame, axes: Sequence[str], within: str = "method") -> pd.Series:
    """For each run, its values of those axes that vary `within` its group, as in "pca = 10"."""
    details = pd.Series("", runs.index, dtype=object)
    short = [axis.rpartition(".")[2] for axis in axes]
    for axis, name in zip(axes, short if len(set(short)) == len(axes) else axes, strict=True):
        values = pd.Series(setting_texts(runs[axis]), runs.index, dtype=object)
        varies = values.groupby(runs[within]).transform("nunique") > 1
        texts = (f", {name} = " + values).where(values != "", f", {name} not set")
        details += texts.where(varies, "")
    return details.str.removeprefix(", ")


def renamed(results: StudyResults, details: pd.Series) -> StudyResults:
    """With each run's detail in brackets after its method, unless it is empty."""
    runs, declarations = results.runs, results.declarations
    methods, strength_names = dict(declarations.methods), dict(results.strength_names)
    pairs = list(zip(runs["method"], details, strict=True))
    names = {(method, detail): f"{method} ({detail})" for method, detail in set(pairs) if detail}
    for (method, detail), name in names.items():
        declared = declarations.method(method)
        methods[name] = declared.model_copy(update={"label": f"{declared.label} ({detail})"})
        strength_names[name] = strength_names.get(method, "")
    return replace(
        results,
        runs=runs.assign(
            method=[names.get(pair, pair[0]) for pair in pairs],
            stored_method=runs.get("stored_method", runs["method"]),
        ),
        declarations=declarations.model_copy(update={"methods": methods}),
        strength_names=strength_names,
    )
