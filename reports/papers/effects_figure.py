"""Every claim's effects with their intervals, in one figure."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from disbench.reports.content import Figure, Source
from disbench.reports.figures import charts, plotting
from disbench.reports.papers.judging import Judged
from disbench.reports.statistics.verdicts import Finding

MAX_ROWS = 24
MAX_TESTS = 12  # in a row
STYLES = {
    "supported": ("#0072B2", "o"),
    "contradicted": ("#D55E00", "X"),
    "inconclusive": ("#666666", "s"),
    "not tested": ("#b5a98a", "d"),
}

Row = tuple[int, Judged, list[Finding]]


def rows_of(numbered: Sequence[tuple[int, Judged]]) -> list[Row]:
    """One for each effect of a claim, since effects have their own units. Too many give a claim's
    first effect alone."""
    rows: list[Row] = []
    for number, each in numbered:
        measured = [finding for finding in each.findings if math.isfinite(finding.estimate.value)]
        for effect in dict.fromkeys(finding.effect for finding in measured):
            rows.append((number, each, [f for f in measured if f.effect == effect]))
    firsts = {row[0]: row for row in rows[::-1]}
    return rows if len(rows) <= MAX_ROWS else sorted(firsts.values(), key=lambda row: row[0])


def effects_figure(rows: Sequence[Row], source: Source) -> Figure:
    narrow = plotting.is_narrow()
    texts = [_text(row, above) for above, row in zip([None, *rows], rows, strict=False)]
    heights = [
        max(0.125 * (text.count("\n") + 1), 0.045 * min(len(tests), MAX_TESTS), 0.25)
        for text, (*_, tests) in zip(texts, rows, strict=True)
    ]
    height = 0.4 + sum(heights) + 0.3 * len(rows)
    figure = plotting.new_figure("The effects behind the claims", height * (1.2 if narrow else 1))
    grid = figure.subplots(
        len(rows), 2, squeeze=False, height_ratios=heights, width_ratios=[1.7, 1]
    )
    for (words, ax), text, (_, judged, tests) in zip(grid, texts, rows, strict=True):
        words.axis("off")
        words.text(0, 1, text, va="top", size=6 if narrow else 7, in_layout=False)
        _draw(ax, tests[:MAX_TESTS], judged.thresholds)
    present = {finding.verdict for *_, tests in rows for finding in tests[:MAX_TESTS]}
    shown = {verdict: style for verdict, style in STYLES.items() if verdict in present}
    marks = [Line2D([], [], color=colour, marker=marker, ms=4) for colour, marker in shown.values()]
    plotting.legend_below(figure, marks, shown, ncols=4)
    caption = (
        "Each mark is one test of a claim, such as on one dataset. A bar is its 95% interval. Each "
        "row has its own scale. The solid line is zero. Dotted lines are a claim's margin or "
        "threshold. The tables say why a test was not fair."
    )
    if any(len(tests) > MAX_TESTS for *_, tests in rows):
        caption += f" A row shows its first {MAX_TESTS} tests."
    return plotting.finish(figure, "claims", caption, source)


def _text(row: Row, above: Row | None) -> str:
    number, judged, tests = row
    width = 42 if plotting.is_narrow() else 78
    lines = [plotting.fit(f"Effect: {tests[0].effect}", width, 6)]
    if not above or above[0] != number:
        verdict = judged.verdict.capitalize()
        claim = f"{number}. {verdict}: {judged.claim.statement} ({judged.paper})"
        lines.insert(0, plotting.fit(claim, width, 9))
    return "\n".join(lines)


def _draw(ax: Axes, tests: Sequence[Finding], thresholds: Sequence[float]) -> None:
    ax.axvline(0, color=charts.INK, linewidth=0.6)
    for row, finding in enumerate(tests):
        (colour, marker), estimate = STYLES[finding.verdict], finding.estimate
        ax.plot(estimate.value, row, color=colour, marker=marker, markersize=3.5)
    ends = np.array([(each.estimate.low, each.estimate.high) for each in tests])
    shown = [0, *thresholds, *(each.estimate.value for each in tests), *ends[np.isfinite(ends)]]
    room = 0.06 * (np.ptp(shown) or 1)
    left, right = min(shown) - room, max(shown) + room
    colours = [STYLES[each.verdict][0] for each in tests]
    low, high = ends.clip(left, right).T
    ax.hlines(range(len(tests)), low, high, colours, linewidth=1)
    for x in thresholds:
        ax.axvline(x, color=charts.INK, linewidth=0.6, linestyle=":")
    ax.set(xlim=(left, right), ylim=(len(tests) - 0.3, -0.7), yticks=[])
    ax.spines["left"].set_visible(False)
    ax.locator_params(axis="x", nbins=3)
    ax.tick_params(labelsize=6, pad=1, length=2)
