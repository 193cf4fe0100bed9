"""InfoGAN's code grids and loss curves by noise correlation (Yang et al., figures 3 and 4)."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd

from disbench.reports.content import Block, Drawing, Figure, Note, Source
from disbench.reports.figures import charts, plotting
from disbench.reports.figures.run_figures import draw_sheet
from disbench.reports.papers.yang2020.correlated_noise import AXIS, with_rho
from disbench.reports.statistics.intervals import seeds_of
from disbench.reports.study import Study
from disbench.storage.workspace.arrays import Sheet

TITLE = "InfoGAN"

MAX_SETTINGS = 3
MAX_RHOS = 3
MAX_SEEDS = 2
CURVES: dict[str, dict[str, Any]] = {
    "discriminator_loss": {"color": "#332288", "linestyle": "-"},
    "generator_loss": {"color": "#CC6677", "linestyle": "--"},
    "information_loss": {"color": "#117733", "linestyle": ":"},
}


@dataclass(frozen=True, eq=False)
class Example:
    run_id: str
    title: str
    sheets: dict[str, Sheet]
    curves: pd.DataFrame | None


def blocks(study: Study) -> Iterator[Block | Drawing]:
    runs = with_rho(study)
    runs = runs[runs["method"] == "infogan"]
    if runs.empty:
        return
    axes = study.varying_axes(runs, but=[AXIS])
    done = runs[runs["status"] == "done"]
    if done.empty:
        yield Note("Not shown: no InfoGAN run is done.")
        return
    yield Note(
        "Yang et al. claim that with independent noise (ρ = 0), each of InfoGAN's continuous "
        "codes changes one property of the image. They claim that with correlated noise, neither "
        "code does. This claim is qualitative, so it gets no verdict and is left to the eye. No "
        "score was used to choose these runs. They have the lowest seeds, among the seeds that "
        "are done at the most values of ρ."
    )
    groups = [group for _, group in done.groupby(["dataset", *axes], dropna=False)]
    for number, group in enumerate(groups[:MAX_SETTINGS], 1):
        dataset = group["dataset"].iloc[0]
        title = f"{dataset}, {study.describe(group.iloc[0], axes)}"
        chosen = _chosen(group)
        examples = [_example(study, run) for _, run in chosen.iterrows()]
        source = Source([dataset], methods=["infogan"], run_ids=list(chosen.index))
        columns = max(2, chosen["rho"].nunique())
        pictured = [each for each in examples if each.sheets.keys() & {"plane", "traversals"}]
        curved = [each for each in examples if each.curves is not None]
        for kind, shown, draw in (("codes", pictured, _grids), ("curves", curved, _curves)):
            if shown:
                yield partial(draw, shown, columns, title, f"infogan_{kind}-{number}", source)
            if lacking := ", ".join(each.run_id for each in examples if each not in shown):
                missing = "pictures" if kind == "codes" else kind
                yield Note(f"{title}: no {missing} are stored for {lacking}.", source=source)
        if (count := group["rho"].nunique()) > MAX_RHOS:
            yield Note(f"{title}: only {MAX_RHOS} of {count} values of ρ are shown.", source=source)
    if len(groups) > MAX_SETTINGS:
        yield Note(f"Only {MAX_SETTINGS} of {len(groups)} datasets and settings are shown.")


def _chosen(runs: pd.DataFrame) -> pd.DataFrame:
    """By seed, then by ρ. Of many values of ρ, the lowest, the middle and the highest."""
    rhos = sorted(runs["rho"].dropna().unique()) or [math.nan]
    runs = runs[runs["rho"].isin([rhos[0], rhos[len(rhos) // 2], rhos[-1]])]
    runs = runs.sort_values(["seed", "rho"], kind="stable").drop_duplicates(["seed", "rho"])
    counts = seeds_of(runs).value_counts(sort=False)
    return runs[seeds_of(runs).isin(counts.index[counts == counts.max()][:MAX_SEEDS])]


def _example(study: Study, run: pd.Series) -> Example:
    files = study.results.files
    title = f"ρ = {run['rho']:g}" + ("" if pd.isna(run["seed"]) else f", seed {run['seed']}")
    return Example(run.name, title, files.pictures(run.name), files.curves(run.name))


def _grids(
    examples: Sequence[Example], columns: int, title: str, name: str, source: Source
) -> Figure:
    kind = "plane" if all("plane" in each.sheets for each in examples) else "traversals"
    rows, frames = examples[0].sheets[kind].tiles.shape[:2]
    height = 0.5 + 6 / columns * min(1.0, rows / frames)
    figure, axes = plotting.panel_figure(
        f"Generated images: {title}", len(examples), columns, height
    )
    for ax, example in zip(axes, examples, strict=True):
        draw_sheet(ax, example.sheets[kind])
        ax.set_title(example.title)
        if kind == "plane":
            ax.set(xlabel="First code, from −2 to 2", ylabel="Second code")
        else:
            ax.set_xlabel("The row's code, rising")
    moved = (
        "both codes run over [−2, 2]"
        if kind == "plane"
        else "each row moves one code from the 1st to the 99th percentile of its means"
    )
    caption = f"{title}: {moved}. The category and the generator's noise are held fixed."
    return plotting.finish(figure, name, caption, source)


def _curves(
    examples: Sequence[Example], columns: int, title: str, name: str, source: Source
) -> Figure:
    figure, axes = plotting.panel_figure(
        f"Training losses: {title}", len(examples), columns, 1.9, extra=0.4
    )
    for ax, example in zip(axes, examples, strict=True):
        assert example.curves is not None
        curves = example.curves.reindex(columns=["step", *CURVES])
        for curve, style in CURVES.items():
            ax.plot(curves["step"], curves[curve], label=curve.replace("_", " "), lw=1.1, **style)
        if ax is not axes[0]:
            ax.sharey(axes[0])
        ax.set(title=example.title, ylabel="Loss (nats)")
        charts.step_axis(ax, curves["step"])
        ax.locator_params(axis="y", nbins=4)
        ax.grid(axis="y")
    axes[0].autoscale(axis="y")
    plotting.legend_below(figure, *axes[0].get_legend_handles_labels(), ncols=3)
    caption = (
        f"{title}: the losses during training. A discriminator that guesses at random has a loss "
        "of 2·log 2 = 1.39. If its loss is near zero, the generator has lost. The information "
        "loss covers the codes and the category, and is shown without its weight."
    )
    return plotting.finish(figure, name, caption, source)
