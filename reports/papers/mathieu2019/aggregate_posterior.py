"""The density of the aggregate posterior over α and β (Mathieu et al., figure 3)."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.special import ndtr

from disbench.reports import labels
from disbench.reports.content import Block, Data, Drawing, Figure, Note, Source
from disbench.reports.figures import charts, plotting
from disbench.reports.papers.mathieu2019.decomposition import METHODS, prior_parts
from disbench.reports.statistics.contrasts import Part, numbers, source_of, stacked
from disbench.reports.study import Study

TITLE = "Aggregate posterior"

NAME = "aggregate_posterior"
CELLS = 80  # along each latent
MAX_POSTERIORS = 3000
MAX_DRAWS = 1000
MAX_LEVELS = 6  # of α, and of β
MAX_FIGURES = 7


@dataclass(frozen=True)
class _Panel:
    limits: np.ndarray  # [latent, (low, high)]
    mass: np.ndarray  # [cells of latent 1, cells of latent 2]
    prior: np.ndarray  # [draws, latent]


def blocks(study: Study) -> Iterator[Block | Drawing]:
    if not set(METHODS) & set(study.methods):
        return
    flat = study.runs.index[
        study.runs["method"].isin(METHODS) & (numbers(study, "latent_dim") == 2)
    ]
    if flat.empty:
        return
    # The density below is a product over the latents, which correlated noise would not give.
    diagonal = flat[numbers(study, "model.noise_correlation", 0)[flat] == 0]
    if len(diagonal) < len(flat):
        yield Note("Runs with correlated posterior noise are not shown.")
    parts = [
        Part(part.dataset, ", ".join(filter(None, [part.settings, f"prior {label}"])), _shown(runs))
        for part in prior_parts(study, [])
        for label, runs in part.runs[part.runs.index.isin(diagonal)].groupby("label")
        # One setting under the usual prior leaves nothing to compare.
        if label != "normal" or len(runs[["alpha", "beta"]].drop_duplicates()) > 1
    ]
    if len(parts) > MAX_FIGURES:
        yield Note(f"Only the first {MAX_FIGURES} of {len(parts):,} sets of runs are drawn.")
    drawn = []
    for number, part in enumerate(parts[:MAX_FIGURES], 1):
        panels = {
            run_id: panel
            for run_id in part.runs.index
            if (panel := _panel(study.results.files.excerpt(run_id)))
        }
        if not panels:
            text = f"{part.title}: not shown, because no run has stored means and variances."
            yield Note(text, source=source_of(study, [part], []))
            continue
        if lacking := ", ".join(part.runs.index.difference(list(panels))):
            text = f"{part.title}: these runs have no stored means and variances: {lacking}."
            yield Note(text, source=source_of(study, [part], []))
        runs = part.runs.loc[list(panels)]
        drawn.append(replace(part, runs=runs))
        grid = {(runs.at[run, "alpha"], runs.at[run, "beta"]): panels[run] for run in panels}
        source = replace(source_of(study, [part], []), run_ids=tuple(panels))
        yield partial(_figure, part.title, grid, f"{NAME}-{number}", source)
    if drawn:
        frames = [part.runs[["alpha", "beta", "seed"]].reset_index() for part in drawn]
        yield Data(f"{NAME}_runs", stacked(drawn, frames), source_of(study, drawn, []))


def _shown(runs: pd.DataFrame) -> pd.DataFrame:
    """The lowest finished seed of each setting, on a grid that fits the page."""
    for weight in ("alpha", "beta"):
        levels = np.sort(runs[weight].dropna().unique())
        picks = np.linspace(0, len(levels) - 1, min(len(levels), MAX_LEVELS)).round().astype(int)
        runs = runs[runs[weight].isin(levels[picks])]
    done = runs[runs["status"] == "done"].sort_values(["alpha", "beta", "seed"], kind="stable")
    return done.drop_duplicates(["alpha", "beta"])


def _panel(table: pd.DataFrame | None) -> _Panel | None:
    if table is None:
        return None
    mean, logvar, prior = (
        table.filter(regex=f"^{kind}_").to_numpy(float)[:MAX_POSTERIORS]
        for kind in ("mean", "logvar", "prior")
    )
    if mean.shape[1] != 2 or logvar.shape != mean.shape or not np.isfinite(mean + logvar).all():
        return None
    if not prior.size:  # draws of the standard normal are not stored
        prior = np.random.default_rng(0).normal(size=(MAX_DRAWS, 2))
    deviation = np.exp(logvar.clip(-60, 60) / 2)
    limits = _square_around(np.concatenate([mean - 2 * deviation, mean + 2 * deviation, prior]))
    return _Panel(limits, cell_masses(mean, deviation, limits), prior[:MAX_DRAWS])


def _square_around(points: np.ndarray) -> np.ndarray:
    low, high = np.quantile(points, [0.005, 0.995], axis=0)
    return np.asarray((low + high)[:, None] / 2 + 0.58 * (high - low).max() * np.array([-1, 1]))


def cell_masses(mean: np.ndarray, deviation: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """Each cell's probability under the mixture, exact even for posteriors sharper than a cell."""
    first, second = (
        np.diff(ndtr((np.linspace(low, high, CELLS + 1) - mean[:, [d]]) / deviation[:, [d]]))
        for d, (low, high) in enumerate(limits)
    )
    return np.asarray(first.T @ second / len(mean))


def _figure(
    title: str, grid: dict[tuple[float, float], _Panel], name: str, source: Source
) -> Figure:
    alphas, betas = (sorted(set(values)) for values in zip(*grid, strict=True))
    columns = len(betas) + 1
    side = min(1.7, 6.5 / columns, 8 / len(alphas))
    figure = plotting.new_figure(
        f"Aggregate posterior: {title}", 0.4 + side * len(alphas), max(5.5, 0.5 + side * columns)
    )
    axes = figure.subplots(len(alphas), columns, squeeze=False)
    for row, alpha in zip(axes, alphas, strict=True):
        panels = [grid.get((alpha, beta)) for beta in betas]
        for ax, panel in zip(row, panels, strict=False):
            if panel is None:
                ax.text(0.5, 0.5, "no run", ha="center", color="#666666")
                ax.set(xticks=[], yticks=[], frame_on=False)
                continue
            extent = tuple(panel.limits.ravel())
            shade = np.sqrt(panel.mass.T)
            ax.imshow(shade, "Blues", vmin=0, origin="lower", extent=extent, interpolation="none")
            _frame(ax, panel.limits)
        prior = next(panel for panel in panels if panel).prior
        row[-1].scatter(*prior.T, s=1, color=charts.INK, linewidths=0, alpha=0.5, rasterized=True)
        _frame(row[-1], _square_around(prior))
        row[0].set_ylabel(f"α = {labels.strength_text(alpha)}")
    headings = [*(f"β = {labels.strength_text(beta)}" for beta in betas), "prior"]
    for ax, heading in zip(axes[0], headings, strict=True):
        ax.set_title(heading, size=8)
    figure.supxlabel("Latent 1")
    figure.supylabel("Latent 2")
    caption = (
        f"{title}: the aggregate posterior, which is the mixture of the posteriors of up to "
        f"{MAX_POSTERIORS:,} images. Each panel shows the lowest finished seed of one setting, "
        "and has its own scales. The shade grows with the square root of the density. The last "
        f"column shows draws from the prior of the first run in its row. At most {MAX_LEVELS} "
        f"values of α and {MAX_LEVELS} of β are shown."
    )
    return plotting.finish(figure, name, caption, source)


def _frame(ax: Axes, limits: np.ndarray) -> None:
    ax.set(xlim=limits[0], ylim=limits[1], aspect="equal")
    ax.locator_params(nbins=3)
    ax.tick_params(labelsize=6, length=2, pad=1)
