"""Minibatch estimators of total correlation against the closed form (Cheng et al., figure 2)."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike
from scipy import stats

from disbench.reports import labels
from disbench.reports.content import Block, Data, Drawing, Figure, Note, Source, Table
from disbench.reports.figures import charts, plotting
from disbench.reports.labels import number_text
from disbench.reports.statistics.contrasts import numbers
from disbench.reports.statistics.intervals import LEVEL, Estimate
from disbench.reports.study import Study

TITLE = "Estimators of total correlation"

TRUTH = "tc_closed_form"
STORED = ("tc_mws", "tc_mws_unscaled", "tc_mss0", "tc_mss1")
TRAINING_FORM = "tc_mws_training"
GRID_AXES = ("dataset.determinant", "dataset.dimensions", "model.latent_dim")
MAX_SETTINGS = 3
MAX_DIMENSIONS = 6  # in a figure
LINES: dict[str, dict[str, Any]] = {
    "tc_mws": {"label": "MWS", "color": "#332288", "marker": "o"},
    "tc_mws_unscaled": {"label": "MWS, unscaled", "color": "#88CCEE", "marker": "s"},
    TRAINING_FORM: {"label": "MWS, training", "color": "#117733", "marker": "D"},
    "tc_mss0": {"label": "MSS0", "color": "#CC6677", "marker": "^"},
    "tc_mss1": {"label": "MSS1", "color": "#999933", "marker": "v"},
    TRUTH: {"label": "closed form", "color": charts.INK, "linestyle": "--"},
}
FORMS = [name for name in LINES if name != TRUTH]


def _metric_setting(study: Study, name: str) -> float:
    """NaN where it is not stored, as for imported results."""
    value = study.results.metrics.get("tc_estimates", {}).get(name)
    return float(value) if isinstance(value, int | float) else math.nan


def is_exact(study: Study) -> pd.Series:
    """Marks the runs whose samples are Gaussian, so that the closed form is their true TC."""
    is_gaussian = study.setting("dataset.name").eq("gaussian")
    return is_gaussian & study.setting("model.architecture").eq("identity")


def estimates(study: Study) -> pd.DataFrame:
    """The runs that have the closed form and an estimate, with a column for each."""
    scores = pd.DataFrame({name: study.score(name) for name in (TRUTH, *STORED)})
    scored = scores[TRUTH].notna() & scores[list(STORED)].notna().any(axis="columns")
    if not scored.any():
        return scores.iloc[:0]
    not_gaussian = study.uses_other("dataset.name", ["gaussian"])
    runs = study.runs.join(scores).assign(
        dimensions=study.setting("latent_dim").astype(float),
        determinant=numbers(study, "dataset.determinant").mask(not_gaussian),
        collapsed=numbers(study, "dataset.collapsed", 0).mask(not_gaussian, 0),
        exact=is_exact(study),
    )
    dropped = (runs["dimensions"] - 1) * np.log(_metric_setting(study, "batch_size"))
    runs[TRAINING_FORM] = runs["tc_mws_unscaled"] - dropped
    return runs[scored]


def error_bound(dimensions: ArrayLike, draws: float, rows: float) -> np.ndarray:
    """A generous standard error of an estimate less the closed form.

    For a Gaussian, log q(z) − Σ log q(z_d) has the variance Σ_{i<j} r_ij², which is below D².
    Chance enters twice: in the table's rows, and in the draws from them.
    """
    return np.asarray(np.multiply(dimensions, math.sqrt(1 / draws + 1 / rows)))


def over_grid(values: ArrayLike, errors: ArrayLike) -> Estimate:
    """The mean over a fixed set of Gaussians, with an interval for its Monte Carlo error.

    They share their random numbers, so they are no repeats and their errors need not cancel:
    the standard error of the mean is at most the mean of their standard errors.
    """
    values, errors = np.asarray(values, dtype=float), np.asarray(errors, dtype=float)
    present = np.isfinite(values)
    if not present.any():
        return Estimate(reason="no Gaussian has the scores")
    mean = float(values[present].mean())
    half = float(stats.norm.ppf((1 + LEVEL) / 2) * errors[present].mean())
    if math.isnan(half):
        return Estimate(mean, reason="the estimators' sample sizes are not stored")
    return Estimate(mean, mean - half, mean + half)


def errors_of(study: Study, runs: pd.DataFrame) -> np.ndarray:
    draws = _metric_setting(study, "batch_size") * _metric_setting(study, "num_batches")
    return error_bound(runs["dimensions"], draws, _metric_setting(study, "num_train"))


def blocks(study: Study) -> Iterator[Block | Drawing]:
    runs = estimates(study)
    if runs.empty:
        if study.scores["metric"].isin([TRUTH, *STORED]).any():
            yield Note(f"Not shown: no run has both a defined {TRUTH} and an estimate.")
        return
    runs = runs[runs["collapsed"] == 0]  # the others have their own section
    if runs.empty:
        return
    source = _source(runs)
    yield Note(_constants(study), source=source)
    if not runs["exact"].all():
        yield Note(
            "The closed form is the true TC only if the samples are Gaussian. They are with the "
            "dataset gaussian and the architecture identity. Other runs appear in the table, but "
            "not in the figures. Their distance from the closed form mixes two things: the "
            "estimator's bias, and how far their samples are from a Gaussian.",
            warning=True,
            source=source,
        )
    exact = runs[runs["exact"]]
    axes = study.varying_axes(exact, but=GRID_AXES)
    groups = [group for _, group in exact.groupby(["dataset", "method", *axes], dropna=False)]
    for number, group in enumerate(groups[:MAX_SETTINGS], 1):
        title = group["dataset"].iloc[0]
        if len(groups) > 1:
            title += f", {study.describe(group.iloc[0], axes)}"
        for suffix, sizes in labels.batches(sorted(group["dimensions"].unique()), MAX_DIMENSIONS):
            part = group[group["dimensions"].isin(sizes)]
            yield partial(_figure, part, title, f"tc_estimators-{number}{suffix}")
    if len(groups) > MAX_SETTINGS:
        yield Note(f"Only {MAX_SETTINGS} of {len(groups)} settings are drawn.", source=source)
    yield from _tables(study, runs, source)


def _source(runs: pd.DataFrame) -> Source:
    return Source(datasets=sorted(runs["dataset"].unique()), scores=(*STORED, TRUTH))


def _constants(study: Study) -> str:
    size, rows = _metric_setting(study, "batch_size"), _metric_setting(study, "num_train")
    sizes = f"Here B = {size:,.0f} and N = {rows:,.0f}."
    if math.isnan(size + rows):
        sizes = "B and N are not stored with these results, so the training form is left out."
    return (
        "Each estimator approximates q(z) by a weighted sum of the B posteriors in a batch, out "
        "of N in all. Whether minibatch weighted sampling (MWS) comes out too high or too low "
        "depends on its constants, so three forms are shown. The full form has the weights "
        "1/(BN), as in equation 7 of Cheng et al. The "
        "unscaled form has the weights 1/B, and is lower by (D − 1)·log N in D dimensions. The "
        "form in the training loss has weights of 1, and is lower by a further (D − 1)·log B. All "
        "three forms have the same gradient. MSS0 is minibatch stratified sampling, as in the "
        f"code of β-TCVAE. MSS1 is the correction of MSS0 by Cheng et al. {sizes}"
    )


def _tables(study: Study, runs: pd.DataFrame, source: Source) -> Iterator[Block]:
    others = study.runs.loc[runs.index][study.uses_other("dataset.name", ["gaussian"])[runs.index]]
    # Another dataset's setting of the same name is no part of the grid of Gaussians.
    namesakes = [a for a in study.axes if a.startswith("dataset.") and others[a].ne("").any()]
    axes = study.varying_axes(runs, but=set(GRID_AXES) - set(namesakes))
    keys = ["dataset", "method", *axes, "dimensions"]
    groups = runs[FORMS].sub(runs[TRUTH], axis="index").join(runs[keys]).groupby(keys, dropna=False)
    bias = groups.mean().assign(runs=groups.size()).reset_index()
    named = len(bias[keys[1:-1]].drop_duplicates()) > 1 or not runs["exact"].all()
    rows = [
        [
            f"{row['dataset']}, {study.describe(row, axes)}" if named else row["dataset"],
            labels.setting_text(row["dimensions"]) or labels.UNDEFINED,
            str(row["runs"]),
            *(number_text(row[form]) for form in FORMS),
        ]
        for _, row in bias.iterrows()
    ]
    caption = (
        "Each estimate minus the closed form, in nats. A cell is the mean over the runs of its row."
    )
    by_row = runs.groupby(keys, dropna=False)
    if pooled := [a for a in GRID_AXES if a in runs and by_row[a].nunique().max() > 1]:
        caption += f" Pooled over {', '.join(pooled)}."
    header = ["Dataset", "Latents", "Runs", *(LINES[form]["label"] for form in FORMS)]
    yield Table(caption, header, rows, 1, "tc_estimator_bias", source)
    yield Data("tc_estimator_bias", bias, source)
    columns = [*keys, "determinant", "seed", *LINES]
    yield Data("tc_estimates", runs[columns].reset_index(), source)


def _figure(runs: pd.DataFrame, title: str, name: str) -> Figure:
    count = runs["dimensions"].nunique()
    figure = plotting.new_figure(f"Estimates of total correlation: {title}", height=4.2)
    grid = figure.subplots(2, count, squeeze=False, sharex=True)
    for (upper, lower), (dimensions, own) in zip(grid.T, runs.groupby("dimensions"), strict=True):
        means = own.groupby("determinant")[list(LINES)].mean()
        for ax, forms in ((upper, FORMS[:3]), (lower, FORMS[3:])):
            for form in (*forms, TRUTH):
                ax.plot(means.index, means[form], linewidth=1.1, markersize=3, **LINES[form])
            ax.locator_params(axis="y", nbins=4)
            ax.grid(axis="y")
        upper.set_title(f"D = {dimensions:g}")
        lower.set_xticks([0, 0.5, 1], ["0", "0.5", "1"])
        lower.set_xlim(-0.06, 1.06)
    grid[0, 0].set_ylabel("TC, weighted (nats)")
    grid[1, 0].set_ylabel("TC, stratified (nats)")
    for ax in grid[1]:
        ax.set_xlabel("Determinant")
    marks = [Line2D([], [], linewidth=1.1, markersize=4, **line) for line in LINES.values()]
    names = [line["label"] for line in LINES.values()]
    plotting.legend_below(
        figure, marks, names, ncols=len(LINES), columnspacing=1.2, handletextpad=0.4
    )
    caption = (
        f"{title}: estimates of TC for Gaussians in D dimensions. The horizontal axis is the "
        "determinant of the means' correlation matrix, which is 1 if they are independent. An "
        "estimator's bias is its distance from the dashed line. Each panel has its own scale."
    )
    return plotting.finish(figure, name, caption, _source(runs))
