"""Pair plots and latent-by-factor matrices of typical runs (Cheng et al., figures 5 to 9)."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from disbench.reports import labels
from disbench.reports.content import Block, Data, Drawing, Figure, Note, Source
from disbench.reports.figures import charts, plotting
from disbench.reports.study import Study

TITLE = "Structure of the latents"

MATRICES = {"r2": "R²", "mutual_information": "Mutual information / entropy"}
RANKINGS = ("mig", "sap_continuous")  # the metrics that store those matrices
PAPERS_DATASET = "shapes3d"
PAPERS_METHODS = ("factor_vae", "rtc_vae", "dip_vae_i", "dip_vae_ii")
MIN_VARIANCE = 0.01  # of an active latent's mean, as in the metrics
MAX_METHODS = 6
MAX_LATENTS = 10
MAX_FACTORS = 10
MAX_POINTS = 1000
MIN_WRITTEN = 0.05


@dataclass(frozen=True, eq=False)
class Example:
    run_id: str
    dataset: str
    method: str
    setting: str
    means: pd.DataFrame  # [rows, latents], with the latents' numbers as columns
    matrices: dict[str, pd.DataFrame]  # [latents, factors]

    @property
    def active(self) -> list[int]:
        """From the most varying down."""
        variances = self.means.var().sort_values(ascending=False, kind="stable")
        return list(variances.index[variances > MIN_VARIANCE])


def blocks(study: Study) -> Iterator[Block | Drawing]:
    ranking = next((name for name in RANKINGS if study.score(name).notna().any()), None)
    if ranking is None or study.results.imported:
        return
    runs = study.runs.assign(score=study.score(ranking)).dropna(subset="score")
    counts = runs.groupby("dataset")["method"].nunique()
    fullest = counts.index[counts == counts.max()]
    dataset = PAPERS_DATASET if PAPERS_DATASET in fullest else fullest[0]
    runs = runs[runs["dataset"] == dataset]
    methods = study.declarations.ordered_methods(runs["method"])
    kept = sorted(methods, key=lambda method: method not in PAPERS_METHODS)[:MAX_METHODS]
    found = {m: _typical(study, runs[runs["method"] == m]) for m in methods if m in kept}
    examples = [example for example in found.values() if example]
    if not examples:
        yield Note("Not shown: these results hold no representation tables.")
        return
    text = (
        f"Each trained method is shown by one typical run on {dataset}. That run has the median "
        f"{study.score_label(ranking)} among all the method's settings and seeds. In the plots of "
        "pairs, two latents are independent if every slice across their cell shows the same "
        "pattern. A ring or a cross means that they are uncorrelated, yet dependent. In the "
        "matrices, a factor has disintegrated if its column has high values for several "
        "independent latents."
    )
    if len(counts) > 1:
        text += " The other datasets are not shown."
    if len(methods) > MAX_METHODS:
        text += f" Only {MAX_METHODS} of {len(methods)} methods are shown."
    if lacking := [study.method_label(m) for m, example in found.items() if not example]:
        text += f" Not shown, because the run's table is not stored: {', '.join(lacking)}."
    yield Note(text, source=Source(datasets=[dataset]))
    paired = any(len(example.active) > 1 for example in examples)
    if not paired:
        yield Note("No pairs are drawn, because none of these runs has two active latents.")
    for suffix, part in labels.batches(examples if paired else [], 4):
        colours = [study.colour(example.method) for example in part]
        yield partial(_pairs_figure, part, colours, f"latent_pairs{suffix}")
    examples = [example for example in examples if example.matrices]
    for suffix, part in labels.batches(examples, 3):
        yield partial(_matrices_figure, part, f"latent_matrices{suffix}")
    if examples:
        yield Data("latent_matrices", _entries(examples), _source(examples, RANKINGS))


def _typical(study: Study, runs: pd.DataFrame) -> Example | None:
    run = runs.loc[study.middle_run(runs.sort_values("score", kind="stable").index, lower=True)]
    table = study.results.files.excerpt(run.name)
    if table is None:
        return None
    means = table.filter(regex=r"^mean_\d+$")
    means = means.rename(columns=lambda name: int(name.removeprefix("mean_"))).astype(float)
    stored = study.results.files.matrices(run.name)
    matrices = {
        name: pd.DataFrame(stored[name], columns=table.attrs["factor_names"])
        for name in MATRICES
        if name in stored
    }
    if "mutual_information" in matrices:
        entropies = np.array(table.attrs["factor_entropies"])
        matrices["mutual_information"] /= np.where(entropies > 0, entropies, np.nan)
    setting = study.describe(run, [*study.varying_axes(runs), "seed"])
    return Example(run.name, run["dataset"], run["method"], setting, means, matrices)


def _source(examples: Sequence[Example], scores: Sequence[str] = ()) -> Source:
    methods, run_ids = [each.method for each in examples], [each.run_id for each in examples]
    return Source([examples[0].dataset], scores, methods, run_ids)


def _runs_text(examples: Sequence[Example]) -> str:
    return f"Runs: {'; '.join(f'{each.run_id} ({each.setting})' for each in examples)}."


def _entries(examples: Sequence[Example]) -> pd.DataFrame:
    rows = [
        (each.dataset, each.method, each.run_id, name, latent, matrix.columns[factor], value)
        for each in examples
        for name, matrix in each.matrices.items()
        for (latent, factor), value in np.ndenumerate(matrix)
    ]
    columns = ["dataset", "method", "run_id", "matrix", "latent", "factor", "value"]
    shares = {"mutual_information": "mutual_information_over_entropy"}
    return pd.DataFrame(rows, columns=columns).replace({"matrix": shares})


def _pairs_figure(examples: Sequence[Example], colours: Sequence[str], name: str) -> Figure:
    dataset = examples[0].dataset
    title = f"Pairs of active means: {dataset}"
    figure, axes = plotting.panel_figure(title, len(examples), 2, 3.6, narrow=len(examples) == 1)
    for ax, example, colour in zip(axes, examples, colours, strict=True):
        _draw_pairs(ax, example.means[sorted(example.active[:MAX_LATENTS])], colour)
        ax.set_title(plotting.fit(example.setting, 40))
    caption = (
        f"{dataset}: each cell plots the means of two active latents, for up to {MAX_POINTS:,} "
        f"images. A latent is active if its means have a variance above {MIN_VARIANCE:g}. At most "
        f"the {MAX_LATENTS} latents that vary most are shown. Each cell spans the ranges of both "
        f"its latents. {_runs_text(examples)}"
    )
    return plotting.finish(figure, name, caption, _source(examples))


def _draw_pairs(ax: Axes, means: pd.DataFrame, colour: str) -> None:
    """All cells share one set of axes, since 45 sets would take seconds to lay out."""
    if (cells := means.shape[1] - 1) < 1:
        ax.text(0.5, 0.5, "fewer than two active latents", ha="center", color="#666666")
        ax.set_axis_off()
        return
    scaled = (means - means.min()) / (means.max() - means.min())
    points = 0.06 + 0.88 * scaled.head(MAX_POINTS).to_numpy()  # the rows are random draws
    across, down = np.triu_indices(cells + 1, 1)
    x, y = points[:, across] + across, points[:, down] + cells - down
    size = 2.6 / math.sqrt(cells)
    ax.plot(x.ravel(), y.ravel(), "o", color=colour, ms=size, mew=0, alpha=0.5, rasterized=True)
    edges = np.arange(cells + 1)
    ends = np.minimum(cells, cells + 1 - edges)
    for draw in (ax.hlines, ax.vlines):
        draw(edges, 0, ends, colors="#bbbbbb", linewidth=0.5, clip_on=False)
    names = [f"z{latent}" for latent in means]
    ax.set_xticks(edges[1:] - 0.5, names[:-1])
    ax.set_yticks(edges[1:] - 0.5, names[:0:-1])
    ax.set(xlim=(0, cells), ylim=(0, cells), aspect="equal")
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)


def _cell_text(value: float) -> str:
    return f"{value:.2f}".removeprefix("0") if value >= MIN_WRITTEN else ""


def _matrices_figure(examples: Sequence[Example], name: str) -> Figure:
    dataset = examples[0].dataset
    kinds = [kind for kind in MATRICES if any(kind in each.matrices for each in examples)]
    width = plotting.WIDTH if len(kinds) > 1 else plotting.NARROW
    figure = plotting.new_figure(f"Latents against factors: {dataset}", 2.6 * len(examples), width)
    grid = figure.subplots(len(examples), len(kinds), squeeze=False)
    for row, example in zip(grid, examples, strict=True):
        strongest = pd.concat(example.matrices.values(), axis="columns").max(axis="columns")
        latents, active = sorted(strongest.nlargest(MAX_LATENTS).index), example.active
        for ax, kind in zip(row, kinds, strict=True):
            if kind not in example.matrices:
                ax.set_axis_off()
                continue
            matrix = example.matrices[kind].iloc[latents, :MAX_FACTORS]
            charts.draw_matrix(
                ax,
                matrix.to_numpy(),
                matrix.map(_cell_text).to_numpy().tolist(),
                [f"z{latent}" if latent in active else f"(z{latent})" for latent in latents],
                [plotting.fit(factor, 14, 1) for factor in matrix],
                signed=False,
                scale_label=MATRICES[kind],
            )
            ax.set_title(plotting.fit(example.setting, 38), size=8)
    readings = {
        "r2": "SAP reads the R², which sees only linear relations.",
        "mutual_information": "MIG reads the binned mutual information, which is divided here "
        "by the factor's entropy.",
    }
    caption = (
        f"{dataset}: how much of each factor (column) is explained by the mean of each latent "
        f"(row). {' '.join(readings[kind] for kind in kinds)} Inactive latents are in brackets. "
        f"The figure shows at most the {MAX_LATENTS} latents with the largest entries, and the "
        f"first {MAX_FACTORS} factors. Values below {MIN_WRITTEN:g} are not written out. "
        f"{_runs_text(examples)}"
    )
    return plotting.finish(figure, name, caption, _source(examples, RANKINGS))
