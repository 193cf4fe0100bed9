"""One number per seed from runs of several settings, and the words for what that pools."""

import math
from collections.abc import Collection

import pandas as pd

from disbench.reports import labels
from disbench.reports.statistics.intervals import Estimate, number_format, seeds_of
from disbench.reports.study import Study


def varying_axes(study: Study, runs: pd.DataFrame, but: Collection[str] = ()) -> list[str]:
    """The strength and the study's axes, where they differ among the runs."""
    names = [name for name in ("strength", *study.axes) if name not in but]
    return [name for name in names if runs[name].nunique(dropna=False) > 1]


def pooled_text(study: Study, runs: pd.DataFrame, but: Collection[str] = ()) -> str:
    axes = varying_axes(study, runs, but)
    return f"pooled over {', '.join(axes)}" if axes else ""


def lacking_text(lacks: pd.Series) -> str:
    return f"{lacks.sum():,} of {len(lacks):,} runs lack a score" if lacks.any() else ""


def setting_text(study: Study, run: pd.Series, axes: Collection[str]) -> str:
    """A run's method and its values of some axes, as in "β-VAE, beta = 4, model.width = 64"."""
    names = {axis: axis for axis in axes} | {"strength": study.strength_name(run["method"])}
    values = {axis: labels.setting_text(run[axis]) for axis in axes}
    settings = [f"{names[axis]} = {value}" for axis, value in values.items() if value]
    return ", ".join([labels.method_label(run["method"]), *settings])


def by_seed_and_setting(
    study: Study, runs: pd.DataFrame, values: pd.Series, but: Collection[str] = ()
) -> pd.DataFrame:
    """[seeds, settings] of one method's runs. Frames from subsets of them align with each other."""
    axes = [name for name in ("strength", *study.axes) if name not in but]
    settings = pd.Series("", runs.index)
    for axis in axes:
        settings += "\n" + runs[axis].map(labels.setting_text).astype(str)
    return values[runs.index].groupby([seeds_of(runs), settings]).mean().unstack()


def complete(table: pd.DataFrame) -> pd.DataFrame:
    """The settings that have a value, and the seeds that have all of those.

    A seed that lacked the strongest setting would otherwise pass that off as an effect.
    """
    table = table.dropna(axis="columns", how="all")
    return table.dropna() if len(table.columns) else table.iloc[:0]


def seed_means(study: Study, runs: pd.DataFrame, values: pd.Series) -> pd.Series:
    """Each complete seed's mean over the settings of one method's runs."""
    return complete(by_seed_and_setting(study, runs, values)).mean(axis="columns")


def number_text(value: float) -> str:
    return labels.UNDEFINED if math.isnan(value) else format(value, number_format(abs(value)))


def interval_text(estimate: Estimate) -> str:
    return estimate.reason or f"{number_text(estimate.low)} to {number_text(estimate.high)}"
