"""Distributions of scores by method, and by strength."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from disbench.reports import labels
from disbench.reports.content import Block, Drawing, Figure, Note
from disbench.reports.doubts import ranks_nothing
from disbench.reports.facets import Facet
from disbench.reports.figures import charts, plotting
from disbench.reports.figures.charts import Sample
from disbench.reports.study import Study

TITLE = "Score distributions"

MAX_FULL_FACETS = 4  # with more, each gets only its leading scores
MAX_PANELS = 12
MAX_ROWS = 6
MAX_METHODS = 6  # side by side, each with its strengths
MAX_TICKS = 7  # per method
MARKS = (
    f"Each point is a run. Where there are {charts.MIN_VIOLIN_RUNS} or more runs and they "
    "differ, a violin spans their range instead. Bars mark the medians."
)


def blocks(study: Study) -> Iterator[Block | Drawing]:
    if study.scores["value"].isna().all():
        return
    if all(len(facet.runs) == 1 for facet in study.facets):
        return  # the summary has these numbers
    text = (
        "These figures show how much the scores vary from run to run. Where two distributions "
        "overlap, a lucky run of the worse setting beats an unlucky run of the better one."
    )
    if study.methods == study.encoders:
        text = "Each point is one run of an encoder."
    elif study.scored_runs["seed"].nunique(dropna=False) == 1:
        text = (
            "The study has scores from one seed. Any spread here therefore comes from the "
            "settings, not from seeds."
        )
    yield Note(text)
    brief = len(study.facets) > MAX_FULL_FACETS
    if brief and any(
        len(facet.mean.columns) > MAX_PANELS or len(facet.metrics or list(facet.mean)) > MAX_ROWS
        for facet in study.facets
    ):
        yield Note(
            f"There are {len(study.facets)} sets of runs to show. To save space, each gets at "
            f"most {MAX_PANELS} scores by method and {MAX_ROWS} by strength. The section “Summary "
            "of scores” has them all."
        )
    for facet in study.facets:
        if facet.mean.isna().all(axis=None):
            text = (
                f"{facet.title}: not shown, because no run has a score for the mean representation."
            )
            yield Note(text, source=facet.source())
            continue
        if constant := [score for score in facet.mean if ranks_nothing(facet.mean[score])]:
            names = ", ".join(map(study.score_label, constant))
            text = f"{facet.title}: these scores are constant over all runs: {names}."
            yield Note(text, source=facet.source(constant))
        strengths = facet.runs.groupby("method")["strength"].nunique(dropna=False)
        swept = strengths.max() > 1
        # A lone method has nothing to stand beside, so its strengths take the methods' place.
        by = "strength" if swept and len(facet.methods) == 1 else "method"
        for kind, suffix, scores in _panel_sets(study, facet, brief):
            name = f"scores_by_{by}-{facet.slug}{suffix}"
            yield partial(_panels, study, facet, by, kind, scores, name)
        if by == "strength" or not swept:
            continue
        trained = [method for method in facet.methods if method not in study.encoders]
        room = MAX_METHODS
        if study.is_joined:  # whose methods are many, and have long names
            trained = [method for method in trained if strengths[method] > 1]
            room = MAX_METHODS // 2
        rows = facet.metrics or list(facet.mean)
        rows = study.leading(rows, MAX_ROWS) if brief else rows
        for score_part, scores in labels.batches(rows, MAX_ROWS):
            for method_part, methods in labels.batches(trained, room):
                suffix = score_part + method_part.replace("part", "methods")
                name = f"scores_by_strength-{facet.slug}{suffix}"
                yield partial(_by_strength, study, facet, scores, methods, name)


def _panel_sets(study: Study, facet: Facet, brief: bool) -> list[tuple[str, str, Sequence[str]]]:
    """Each figure's subject, file name suffix and scores. Too many for one are split by kind."""
    if brief or len(facet.mean.columns) <= MAX_PANELS:
        return [("Scores", "", study.leading(list(facet.mean), MAX_PANELS))]
    kinds = {
        ("Disentanglement", ""): facet.metrics,
        ("Informativeness", ".informativeness"): study.of_kind("informativeness", facet.mean),
        ("Diagnostics", ".diagnostics"): study.of_kind("diagnostic", facet.mean),
    }
    return [
        (kind, mark + suffix, part)
        for (kind, mark), scores in kinds.items()
        for suffix, part in labels.batches(scores, MAX_PANELS)
    ]


def _panels(
    study: Study, facet: Facet, by: str, kind: str, scores: Sequence[str], name: str
) -> Figure:
    """A panel for each score, with the runs grouped by "method" or, of one method, "strength"."""
    if by == "method":
        groups = [
            (study.method_label(m), m, facet.mean[facet.runs["method"] == m]) for m in facet.methods
        ]
        step, axis_label, scope = 1, "", "over all runs of each method"
    else:
        (method,) = facet.methods
        by_strength = facet.mean.groupby(facet.runs["strength"], dropna=False)
        groups = [(labels.strength_text(value), method, runs) for value, runs in by_strength]
        step = math.ceil(len(groups) / MAX_TICKS)
        axis_label = plotting.fit(
            f"{study.method_label(method)}: {study.strength_name(method)}", 60
        )
        scope = f"at each strength of {study.method_label(method)}"
    columns = 3 if len(groups) <= 8 and len(scores) != 4 else 2 if len(groups) <= 20 else 1
    columns = plotting.columns_that_fit(columns, 1.35 if len(groups) <= 8 else 2.7)
    title, narrow = f"{kind} by {by}: {facet.title}", len(scores) == 1 and len(groups) <= 8
    names = _distinct([label for label, _, _ in groups[::step]])
    extra = 0.8 + 0.05 * max(0, max(map(len, names)) - 18)
    figure, axes = plotting.panel_figure(title, len(scores), columns, 1.35, extra, narrow)
    crowded = len(names) * max(map(len, names)) > 20
    for index, ax in enumerate(axes):
        samples = [
            Sample(position, study.colour(method), runs[scores[index]])
            for position, (_, method, runs) in enumerate(groups)
        ]
        charts.draw_distributions(ax, samples, width=0.8)
        ax.set_title(plotting.fit(study.heading(scores[index], facet), 22))
        ax.set_xlim(-0.6, len(groups) - 0.4)
        ax.set_xticks(range(0, len(groups), step), names, rotation=90 if crowded else 0)
        ax.tick_params(labelbottom=index + columns >= len(scores))  # the lowest of its column
        if index >= len(scores) - columns and index // columns < (len(scores) - 1) // columns:
            ax.xaxis.set_in_layout(False)  # its names hang into the empty cell below
    if axis_label:
        figure.supxlabel(axis_label)
    caption = f"{kind.lower()} of the mean representation, {scope}. {MARKS}"
    return plotting.finish(figure, name, facet.caption(caption), facet.source(scores))


def _distinct(names: Sequence[str]) -> list[str]:
    """Shortened, but not so far that two look the same."""
    for width in (32, 48, 100):
        short = [plotting.fit(name, width, lines=1) for name in names]
        if len(set(short)) == len(set(names)):
            break
    return short


def _by_strength(
    study: Study, facet: Facet, scores: Sequence[str], methods: Sequence[str], name: str
) -> Figure:
    # Method i owns the stretch from i to i + 1 of the x axis, and spreads its strengths over it.
    cells = []
    ticks: dict[float, str] = {}
    step, is_tight = 0.3, plotting.is_narrow() and len(methods) > 3
    for index, method in enumerate(methods):
        runs = facet.runs[facet.runs["method"] == method]
        groups = list(runs.groupby("strength", dropna=False))
        own_step = 0.9 / len(groups)
        step = min(step, own_step)
        for rank, (strength, group) in enumerate(groups):
            position = index + 0.05 + own_step * (rank + 0.5)
            cells.append((position, study.colour(method), facet.mean.loc[group.index]))
            if rank % math.ceil(len(groups) / (3 if is_tight else MAX_TICKS)) == 0:
                ticks[position] = labels.strength_text(strength)

    title = f"Scores by strength: {facet.title}"
    figure, axes = plotting.panel_figure(title, len(scores), 1, 1.1, extra=1.0)
    for ax, score in zip(axes, scores, strict=True):
        samples = [Sample(position, colour, values[score]) for position, colour, values in cells]
        charts.draw_distributions(ax, samples, width=0.85 * step)
        ax.set_ylabel(plotting.fit(study.heading(score, facet), 16))
        ax.set_xlim(0, len(methods))
        ax.set_xticks([])
        for boundary in range(1, len(methods)):
            ax.axvline(boundary, color="#bbbbbb", linewidth=0.5)

    centres = np.arange(len(methods)) + 0.5
    room = (48 if plotting.is_narrow() else 78) // len(methods)  # characters
    top = axes[0].secondary_xaxis("top")
    names = [plotting.fit(study.method_label(m), 14 if is_tight else room - 1, 3) for m in methods]
    top.set_xticks(centres, names, rotation=90 if is_tight else 0)
    top.tick_params(length=0, labelsize="medium")
    crowded = max(map(len, ticks.values())) > step * room * 1.2
    axes[-1].set_xticks(list(ticks), list(ticks.values()), rotation=90 if crowded else 0)
    drop = 14 + (4.5 * max(map(len, ticks.values())) if crowded else 6)  # points
    for centre, method in zip(centres, methods, strict=True):
        axes[-1].annotate(
            plotting.fit(labels.symbol(study.strength_name(method)), room + 1),
            (centre / len(methods), 0),
            (0, -drop - 7 * (is_tight and int(centre) % 2)),
            xycoords="axes fraction",
            textcoords="offset points",
            ha="center",
            va="top",
            size=6 if is_tight else None,
        )
    figure.align_ylabels()
    caption = f"scores of the mean representation at each strength of each method. {MARKS}"
    return plotting.finish(figure, name, facet.caption(caption), facet.source(scores, methods))
