"""Which runs differ only in dataset and seed: those of one setting."""

import pandas as pd

from disbench.reports import labels
from disbench.reports.study import Study


def varied_axes(study: Study) -> list[str]:
    """The axes that vary within a dataset. The others are part of what the dataset is."""
    by_dataset = study.runs.groupby("dataset")
    return [axis for axis in study.axes if (by_dataset[axis].nunique() > 1).any()]


def setting_numbers(study: Study) -> pd.Series:
    """Every run's setting (method, strength and varied axes) as an integer from 0."""
    return study.runs.groupby(["method", "strength", *varied_axes(study)], dropna=False).ngroup()


def setting_words(study: Study) -> str:
    """A sentence for captions."""
    *first, last = ["method", "strength", *varied_axes(study)]
    return f"A setting is a choice of {', '.join(first)} and {last}."


def study_metrics(study: Study) -> list[str]:
    """The disentanglement metrics of any facet."""
    names = (name for facet in study.facets for name in facet.metrics)
    return labels.in_order(names, labels.SCORES)
