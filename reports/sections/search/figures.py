"""The figures of a search."""

import math
from collections.abc import Sequence
from itertools import combinations
from typing import Any

import matplotlib.figure
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import MaxNLocator

from disbench.reports import labels
from disbench.reports.content import Figure, Source
from disbench.reports.figures import charts, plotting
from disbench.reports.figures.charts import INK
from disbench.reports.figures.plotting import fit
from disbench.reports.sections.search.trials import Trials

MAX_PAIRS = 6
_BLUE, _GREY, _RED, _GREEN = "#0072B2", "#888888", "#D55E00", "#009E73"
_MARKS: dict[str, dict[str, Any]] = {
    "Complete": {"marker": "o", "color": _BLUE, "markersize": 3.5},
    "Pruned (last value)": {"marker": "x", "color": _GREY, "markersize": 4},
    "Failed": {"marker": "v", "color": INK, "markersize": 4},
    "On the front": {"marker": "o", "color": _RED, "markersize": 5},
    "Winner": {"marker": "*", "color": _RED, "markersize": 9},
    "Fresh seeds": {"marker": "D", "color": _GREEN, "markersize": 4},
}
_NO_QUERY = Source(rows=None)


def history(trials: Trials, source: Source) -> Figure:
    objectives, numbers = trials.search.objectives, trials.numbers
    figure, axes = plotting.panel_figure(
        "History of the search", len(objectives), 1, 1.8, extra=0.6
    )
    best, winners = trials.best_so_far(), list(trials.fresh)
    for index, ax in enumerate(axes):
        _mark_trials(ax, trials, index, numbers)
        if np.isfinite(best[:, index]).any():
            ax.step(numbers, best[:, index], INK, where="post", linewidth=0.8, label="Best so far")
        if len(winners) == 1:  # without its interval, which for few seeds would flatten the rest
            fresh, place = trials.fresh[winners[0]][index].estimate, numbers[winners[0]]
            _mark(ax, "Fresh seeds", [place], [fresh.value])
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        ax.set(xlabel="Trial", ylabel=_axis_label(trials, index))
    caption = (
        "Each trial's value. The line follows the best value among the trials that were complete "
        "by then."
    )
    return _finish(figure, "search_history", caption + _partial_trials(trials, 0), source)


def intermediate_values(trials: Trials) -> Figure:
    figure, (ax,) = plotting.panel_figure("Trials during training", 1, 1, 2.7)
    kinds = {"Complete": _BLUE, "Pruned": _GREY, "Failed": INK, "Running": _GREEN, "Winner": _RED}
    for kind, colour in kinds.items():
        curves = [
            np.array(sorted(trial.intermediate.items()))
            for row, trial in enumerate(trials.rows)
            if trial.intermediate
            and kind == ("Winner" if row in trials.fresh else trial.state.capitalize())
        ]
        if curves:
            width = 1.5 if kind == "Winner" else 0.6
            ax.add_collection(LineCollection(curves, colors=colour, linewidths=width))
            ends = np.array([curve[-1] for curve in curves]).T
            marker = {"Pruned": "x", "Failed": "v"}.get(kind, "o")
            ax.plot(*ends, marker, color=colour, markersize=3.5, label=kind)
    ax.set(xlabel="Step", ylabel=_axis_label(trials, 0))
    caption = (
        "Each trial's value during training, which decided whether it was pruned. A mark shows "
        "where each trial's line ends."
    )
    source = Source(scores=[trials.search.objectives[0].score], rows=None)
    return _finish(figure, "search_intermediate", caption, source)


def against_settings(
    trials: Trials, index: int, keys: Sequence[str], name: str, source: Source
) -> Figure:
    label = trials.label(trials.search.objectives[index])
    figure, axes = plotting.panel_figure(
        f"{label} against each setting", len(keys), 3, 1.9, extra=0.4
    )
    for number, ax in enumerate(axes):
        _mark_trials(ax, trials, index, _setting_axis(ax, trials, keys[number], min(3, len(keys))))
        if plotting.is_leftmost(ax):
            ax.set_ylabel(_axis_label(trials, index))
    caption = (
        f"{label} of each trial, against one setting at a time. A trend here need not be that "
        "setting's own effect. The other settings vary too, and the sampler favours values that "
        "did well."
    )
    return _finish(figure, name, caption + _partial_trials(trials, index), source)


def importances(trials: Trials) -> Figure:
    shares = {score: own for score, own in sorted(trials.search.importances.items()) if own}
    keys = sorted({key for own in shares.values() for key in own})
    keys.sort(key=lambda key: -sum(own.get(key, 0) for own in shares.values()))
    height = (0.8 + 0.24 * len(keys)) * math.ceil(len(shares) / 3)
    figure = plotting.new_figure("Importance of the settings", height)
    for number, (score, own) in enumerate(shares.items()):
        ax = figure.add_subplot(math.ceil(len(shares) / 3), min(3, len(shares)), number + 1)
        bars = ax.barh(range(len(keys)), [own.get(key, 0) for key in keys], 0.6, color=_BLUE)
        texts = [f"{own[key]:.2f}" if key in own else labels.UNDEFINED for key in keys]
        ax.bar_label(bars, texts, padding=2, size=7)
        ax.set_yticks(
            range(len(keys)), [fit(key, 30, 1) * plotting.is_leftmost(ax) for key in keys]
        )
        ax.set(xlim=(0, 1.15), xticks=[0, 0.5, 1], xlabel="Share", ylim=(len(keys) - 0.5, -0.5))
        ax.set_title(fit(trials.declarations.score(score).label, 26))
    complete = labels.count(int(trials.in_state("complete").sum()), "complete trial")
    caption = (
        f"Optuna's estimate of how much each setting matters, from {complete}. The estimate holds "
        "only within the searched ranges. It has no interval, and it is rough when there are few "
        "trials."
    )
    return plotting.finish(figure, "search_importances", caption, _NO_QUERY)


def pareto_front(trials: Trials, source: Source) -> Figure:
    pairs = list(combinations(range(len(trials.search.objectives)), 2))
    shown, front = pairs[:MAX_PAIRS], trials.front()
    height = 3.4 if len(shown) == 1 else 0.4 + 2.2 * math.ceil(len(shown) / 3)
    figure = plotting.new_figure("The Pareto front", height)
    for ax, (x, y) in zip(plotting.panels(figure, len(shown), 3), shown, strict=True):
        _mark(ax, "Complete", *np.delete(trials.values, front, axis=0)[:, [x, y]].T)
        _mark(ax, "On the front", *trials.values[front][:, [x, y]].T)
        for row, fresh in trials.fresh.items():
            place = fresh[x].estimate.value, fresh[y].estimate.value
            ax.plot(*np.array([trials.values[row, [x, y]], place]).T, color=_GREEN, linewidth=0.5)
            _mark(ax, "Fresh seeds", [place[0]], [place[1]])
        for row in front if len(pairs) == 1 and len(front) <= 12 else ():
            number, point = str(trials.numbers[row]), tuple(trials.values[row])
            ax.annotate(number, point, (4, 4), textcoords="offset points", size=7)
        ax.set(xlabel=_axis_label(trials, x), ylabel=_axis_label(trials, y))
    caption = (
        "The complete trials. A trial is on the front unless another trial is at least as good in "
        "every objective and better in one."
    )
    if trials.fresh:
        caption += " A line leads from a winner to its value on fresh seeds."
    if len(pairs) > MAX_PAIRS:
        caption += f" Only {MAX_PAIRS} of the {len(pairs)} pairs of objectives are drawn."
    return _finish(figure, "search_front", caption, source)


def _mark_trials(ax: Axes, trials: Trials, index: int, places: np.ndarray) -> None:
    winners = list(trials.fresh)
    _mark(ax, "Complete", places, trials.values[:, index])
    if index == 0:
        pruned = trials.in_state("pruned")
        _mark(ax, "Pruned (last value)", places[pruned], trials.last_intermediate().value[pruned])
    if not ax.lines:
        charts.mark_empty(ax)
    _mark(ax, "Winner", places[winners], trials.values[winners, index])
    failed = places[trials.in_state("failed")]
    edge = {"transform": ax.get_xaxis_transform(), "clip_on": False}
    _mark(ax, "Failed", failed, np.zeros(len(failed)), **edge)
    ax.margins(y=0.1)
    ax.grid(axis="y")


def _mark(ax: Axes, kind: str, x: Any, y: Any, **options: Any) -> None:
    if np.isfinite(np.add(x, y)).any():
        ax.plot(x, y, linestyle="", label=kind, zorder=3, **_MARKS[kind], **options)


def _setting_axis(ax: Axes, trials: Trials, key: str, columns: int) -> np.ndarray:
    """Lays out the searched range, and returns each trial's place in it."""
    space, given = trials.search.space[key], [trial.settings.get(key) for trial in trials.rows]
    ax.set_xlabel(fit(key, 90 // columns))
    if space.kind == "categorical":
        texts = [labels.setting_text(value) for value in given]
        names = list(dict.fromkeys(map(labels.setting_text, space.choices)))
        slanted = len(names) * max(map(len, names), default=0) > 84 // columns
        style: dict[str, Any] = {"rotation": 45, "ha": "right"} if slanted else {}
        ax.set_xticks(range(len(names)), [fit(name, 18, 1) for name in names], **style)
        ax.set_xlim(-0.5, len(names) - 0.5)
        spread = np.linspace(-0.2, 0.2, len(texts) + 2)[1:-1]
        places = np.array([names.index(text) if text in names else np.nan for text in texts])
        return np.asarray(places + spread)
    if space.log:
        ax.set_xscale("log")
        ax.xaxis.set_major_formatter("{x:g}")
        ax.minorticks_off()
        if space.low and space.high and space.high < 100 * space.low:  # too few powers of ten
            ax.set_xticks([float(f"{x:.2g}") for x in np.geomspace(space.low, space.high, 3)])
    else:
        ax.xaxis.set_major_locator(MaxNLocator(4, integer=space.kind == "integer"))
    if space.low is not None and space.high is not None:
        ax.update_datalim([(space.low, 0), (space.high, 0)], updatey=False)
    return np.array(given, dtype=float)


def _axis_label(trials: Trials, index: int) -> str:
    better = "higher" if trials.signs[index] > 0 else "lower"
    return f"{fit(trials.heading(trials.search.objectives[index]), 24)}\n({better} is better)"


def _partial_trials(trials: Trials, index: int) -> str:
    text = ""
    if index == 0 and trials.in_state("pruned").any():
        text += (
            " A pruned trial's value comes from an earlier training step than a complete trial's."
        )
    if trials.in_state("failed").any():
        text += " Failed trials have no value, so they are marked on the axis."
    return text


def _finish(figure: matplotlib.figure.Figure, name: str, caption: str, source: Source) -> Figure:
    if marks := plotting.labelled_marks(figure):
        plotting.legend_below(
            figure, marks.values(), marks, ncols=len(marks), columnspacing=1.2, fontsize=7
        )
    return plotting.finish(figure, name, caption, source)
