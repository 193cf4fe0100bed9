"""Scores by the correlation of the posterior's noise (Yang et al., figures 1, 2 and 5)."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgb

from disbench.reports import labels
from disbench.reports.content import Block, Data, Drawing, Figure, Note, Source, Table
from disbench.reports.figures import charts, plotting
from disbench.reports.labels import number_text
from disbench.reports.statistics.contrasts import pooled_text
from disbench.reports.statistics.intervals import interval_text, over_seeds, seeds_of
from disbench.reports.study import Study

TITLE = "Correlated posterior noise"

AXIS = "model.noise_correlation"
SCORES = {
    "mig": "MIG",
    "reconstruction_loss": "Reconstruction loss (nats per image)",
    "kl_diagonal": "Diagonal KL (nats)",
    "monte_carlo_tc": "Monte Carlo TC (nats)",
}
SHOWN_AXES = (AXIS, "model.latent_dim")
MAX_ROWS = 4  # of panels in a figure


def with_rho(study: Study) -> pd.DataFrame:
    """The study's runs, with their noise correlation as `rho`."""
    return study.runs.assign(rho=pd.to_numeric(study.setting(AXIS, 0.0), errors="coerce"))


def blocks(study: Study) -> Iterator[Block | Drawing]:
    runs = with_rho(study)
    runs = runs[(runs["method"] != "infogan") & runs["rho"].notna()]
    if not (runs["rho"] > 0).any():
        return
    if runs["rho"].nunique() == 1:
        yield Note(f"Not shown: every run has the same {AXIS}, so there is nothing to compare.")
        return
    runs = runs.assign(
        latent_dim=study.setting("latent_dim").astype(float),
        **{score: study.score(score) for score in SCORES},
    )
    yield Note(
        "With correlation ρ, the noise that is added to the encoder's means has the covariance (1 "
        "− ρ)I + ρ11ᵀ. The latents of one image are then no longer independent. The diagonal KL "
        "is the term in the training loss. The true KL is larger, by a constant that depends on "
        "ρ. Monte Carlo TC is the TC of a small mixture of posteriors, so it also grows as the "
        "posteriors get sharper. It is computed with diagonal densities, so correlated noise can "
        "make it negative."
    )
    scores = [score for score in SCORES if runs[score].notna().any()]
    if missing := [score for score in SCORES if score not in scores]:
        yield Note(
            f"These scores are not shown, because no run has a defined value: {', '.join(missing)}."
        )
    slots = runs["method"].nunique() * runs["rho"].nunique()
    columns = 3 if slots <= 6 else 2 if slots <= 12 else 1
    for score in scores:
        groups = runs.groupby(["latent_dim", "dataset"], dropna=False)
        panels = [group for _, group in groups if group[score].notna().any()]
        for suffix, part in labels.batches(panels, MAX_ROWS * columns):
            name = f"correlated_noise-{score}{suffix}"
            yield partial(_figure, study, part, score, columns, name)
    if scores:
        yield from _tables(study, runs, scores)


def _source(runs: pd.DataFrame, scores: Sequence[str]) -> Source:
    return Source(sorted(runs["dataset"].unique()), scores, sorted(runs["method"].unique()))


def _tables(study: Study, runs: pd.DataFrame, scores: list[str]) -> Iterator[Block]:
    axes = study.varying_axes(runs, but=SHOWN_AXES)
    keys = ["dataset", "latent_dim", "method", *axes]
    records, rows = [], []
    for key, own in runs.groupby(keys, dropna=False):
        # Each is [seeds, scores].
        levels = {rho: at[scores].groupby(seeds_of(at)).mean() for rho, at in own.groupby("rho")}
        if (before := levels.pop(0, None)) is None:
            continue
        setting = study.describe(own.iloc[0], axes)
        for rho, after in levels.items():
            for score in scores:
                changes = (after[score] - before[score]).dropna()
                estimate, base = over_seeds(changes), before[score][changes.index].mean()
                measured = {"rho": rho, "metric": score, "seeds": len(changes), "at_zero": base}
                records.append(dict(zip(keys, key, strict=True)) | measured | asdict(estimate))
                words = [_title(own), setting, study.heading(score), f"{rho:g}"]
                numbers = [number_text(base), number_text(estimate.value), interval_text(estimate)]
                rows.append([*words, str(len(changes)), *numbers])
    if not rows:
        yield Note("Changes are not given: no setting has runs both at ρ = 0 and above.")
        return
    caption = (
        "How each score changes when the noise correlation rises from 0 to ρ. The change is the "
        "mean over pairs of runs that have the same seed and the same other settings."
    )
    header = ["Dataset", "Method", "Score", "ρ", "Seeds", "At ρ = 0", "Change", "95% interval"]
    source = _source(runs, scores)
    yield Table(caption, header, rows, 3, "correlated_noise", source)
    frame = pd.DataFrame(records).rename(columns={"value": "change"})
    yield Data("correlated_noise", frame, source)


def _title(runs: pd.DataFrame) -> str:
    dataset, size = runs["dataset"].iloc[0], runs["latent_dim"].iloc[0]
    return dataset if math.isnan(size) else f"{dataset}, {labels.count(int(size), 'latent')}"


def _figure(
    study: Study, panels: Sequence[pd.DataFrame], score: str, columns: int, name: str
) -> Figure:
    title, narrow = (
        f"{study.heading(score)} by noise correlation",
        len(panels) == 1 and columns > 1,
    )
    figure, axes = plotting.panel_figure(title, len(panels), columns, 1.9, extra=0.4, narrow=narrow)
    for ax, runs in zip(axes, panels, strict=True):
        _draw_panel(
            ax, study, runs, score, characters=20 if plotting.is_narrow() else 90 // columns
        )
    figure.supxlabel("Noise correlation ρ, by method")
    figure.supylabel(plotting.fit(SCORES[score], 24))
    caption = (
        f"{study.score_label(score)} of each run. Darker shades stand for more correlated noise. "
        "Bars mark the medians. Each panel has its own scale."
    )
    groups = (own for runs in panels for _, own in runs.groupby("method"))
    if pooled := sorted({pooled_text(study, own, but=SHOWN_AXES) for own in groups} - {""}):
        caption += f" Within a method, runs are {' or '.join(pooled)}."
    return plotting.finish(figure, name, caption, _source(pd.concat(panels), [score]))


def _draw_panel(ax: Axes, study: Study, runs: pd.DataFrame, score: str, characters: int) -> None:
    methods, rhos = study.declarations.ordered_methods(runs["method"]), sorted(runs["rho"].unique())
    step = len(rhos) + 0.5
    samples, names = [], []
    for (method, rho), own in runs.groupby(["method", "rho"]):
        whiteness = 0.55 * (1 - rho / rhos[-1]) if rhos[-1] else 0.55
        colour = to_hex(tuple(whiteness + (1 - whiteness) * np.array(to_rgb(study.colour(method)))))
        position = methods.index(method) * step + rhos.index(rho)
        samples.append(charts.Sample(position, colour, own[score]))
        names.append(f"{rho:g}")
    charts.draw_distributions(ax, samples, 0.85)
    ax.set_xticks([sample.position for sample in samples], names)
    width = max(6, characters // len(methods))
    ax.xaxis.remove_overlapping_locs = False
    ax.set_xticks(
        np.arange(len(methods)) * step + (len(rhos) - 1) / 2,
        [plotting.fit(study.method_label(method), width) for method in methods],
        minor=True,
    )
    ax.tick_params(axis="x", which="minor", length=0, pad=17)
    ax.set_xlim(-0.7, len(methods) * step - 0.8)
    ax.set_title(plotting.fit(_title(runs), 26))
