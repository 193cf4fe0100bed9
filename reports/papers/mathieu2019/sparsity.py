"""Sparsity, reconstruction and divergence against α (Mathieu et al., figure 4)."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import cycle
from typing import Any

import pandas as pd
from matplotlib.lines import Line2D

from disbench.reports import labels
from disbench.reports.content import Block, Data, Drawing, Figure, Note, Source
from disbench.reports.figures import charts, plotting
from disbench.reports.papers.mathieu2019.decomposition import LOSS, prior_parts
from disbench.reports.statistics.contrasts import MAX_PARTS, left_out, source_of, stacked, summarise
from disbench.reports.study import Study

TITLE = "Sparsity"

NAME = "sparsity"
SCORES = {
    "hoyer_sparsity": "Hoyer sparsity",
    LOSS: "Reconstruction loss (nats)",
    "mmd": "Squared MMD to the prior",
}
MAX_ROWS = 3


def blocks(study: Study) -> Iterator[Block | Drawing]:
    if "alpha_beta_vae" not in study.methods:
        return
    scored = prior_parts(study, list(SCORES))
    parts = [part for part in scored if part.runs["alpha"].nunique() > 1]
    if not parts:
        if scored:
            yield Note("Not shown: the study has only one value of α.")
        return
    yield Note(
        "Hoyer sparsity is 0 if all latents of a code are equally large, and 1 if only one latent "
        "is not zero. The MMD measures the distance to a run's own prior. So compare MMDs only "
        "between lines of the same colour."
    )
    frames = [_means(study, part.runs) for part in parts]
    yield from left_out(len(parts), NAME)
    colours = charts.colours_of(prior for frame in frames for prior in frame["prior"])
    shown = list(zip(parts, frames, strict=True))[:MAX_PARTS]
    for suffix, batch in labels.batches(shown, MAX_ROWS):
        source = source_of(study, [part for part, _ in batch], list(SCORES))
        rows = [(part.title, frame) for part, frame in batch]
        yield partial(_figure, rows, colours, NAME + suffix, source)
    yield Data(NAME, stacked(parts, frames), source_of(study, parts, list(SCORES)))


def _means(study: Study, runs: pd.DataFrame) -> pd.DataFrame:
    keys = ["label", "beta", "alpha"]
    frames = {score: summarise(runs, score, keys, study.range(score)) for score in SCORES}
    means = pd.concat(frames, names=["metric"]).reset_index("metric")
    return means.rename(columns={"label": "prior"})


def _figure(
    rows: Sequence[tuple[str, pd.DataFrame]], colours: Mapping[str, str], name: str, source: Source
) -> Figure:
    betas = sorted({beta for _, means in rows for beta in means["beta"]})
    marks = zip(cycle(charts.MARKERS), cycle(["-", "--", ":", "-."]))
    styles: dict[float, dict[str, Any]] = {
        b: {"marker": m, "linestyle": s} for b, (m, s) in zip(betas, marks, strict=False)
    }
    legend = {prior: Line2D([], [], color=ink, linewidth=3) for prior, ink in colours.items()}
    for beta, style in styles.items():
        legend[f"β = {beta:g}"] = Line2D([], [], color=charts.INK, markersize=3.5, **style)
    figure = plotting.new_figure(
        "Sparsity, reconstruction and divergence against α",
        height=2.0 * len(rows) + 0.17 * math.ceil(len(legend) / 3),
    )
    axes = iter(plotting.panels(figure, 3 * len(rows), 3))
    for title, means in rows:
        alphas = sorted(means["alpha"].dropna().unique())
        ranks = {alpha: rank for rank, alpha in enumerate(alphas)}
        for (score, label), ax in zip(SCORES.items(), axes, strict=False):
            own = means[means["metric"] == score]
            for (prior, beta), line in own.groupby(["prior", "beta"]):
                x = line["alpha"].map(ranks)
                charts.draw_means(ax, x, line, color=colours[prior], **styles[beta])
            if own["mean"].isna().all():
                charts.mark_empty(ax)
            ticks = range(0, len(alphas), math.ceil(len(alphas) / 5))
            ax.set_xticks(ticks, [labels.strength_text(alphas[tick]) for tick in ticks])
            ax.set(xlabel="α", ylabel=label, xlim=(-0.3, len(alphas) - 0.7))
            ax.set_title(plotting.fit(title, 26), size=8)
    names = [plotting.fit(label, 30, 1) for label in legend]
    plotting.legend_below(figure, legend.values(), names, ncols=3, handlelength=3)
    caption = (
        "Each point is a mean over seeds. Each prior has its own colour, and each β its own line "
        f"style. The values of α are spaced evenly. {charts.INTERVALS}"
    )
    return plotting.finish(figure, name, caption, source)
