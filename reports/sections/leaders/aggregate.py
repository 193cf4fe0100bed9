"""The boards taken together: interquartile means and performance profiles."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import astuple, dataclass
from functools import cached_property, partial
from itertools import cycle

import numpy as np
import pandas as pd

from disbench.reports import labels
from disbench.reports.content import Block, Data, Drawing, Figure, Source, Table
from disbench.reports.figures import plotting
from disbench.reports.sections.leaders.dot_plot import Dot, dot_plot
from disbench.reports.statistics import across_tasks
from disbench.reports.statistics.intervals import MIN_SHOWN_SEEDS, Estimate
from disbench.reports.statistics.leaderboard import Leaderboard
from disbench.reports.study import Study

NAME = "interquartile_means"
_THRESHOLDS = 101
_TRUSTED_SEEDS = 10
_DASHES = ("-", "--", "-.", ":")


@dataclass(frozen=True)
class Aggregate:
    study: Study
    tasks: str  # such as "7 datasets"
    entries: Mapping[str, str]  # label → method
    scores: Mapping[str, Mapping[str, np.ndarray]]  # score → label → [seeds, tasks]
    source: Source
    has_gaps: bool

    @cached_property
    def means(self) -> dict[tuple[str, str], Estimate]:
        return {
            (label, score): across_tasks.interquartile_mean(matrix)
            for score, own in self.scores.items()
            for label, matrix in own.items()
        }

    def _intervals(self, marks: str) -> str:
        seeds = [len(matrix) for own in self.scores.values() for matrix in own.values()]
        text = " A method that lacks one of them is left out." * self.has_gaps
        if max(seeds) >= MIN_SHOWN_SEEDS:
            text += f" {marks} 95% intervals of a stratified bootstrap"
            is_rough = any(MIN_SHOWN_SEEDS <= each < _TRUSTED_SEEDS for each in seeds)
            text += (
                f", which are too narrow below about {_TRUSTED_SEEDS} seeds." if is_rough else "."
            )
        if min(seeds) < MIN_SHOWN_SEEDS:
            text += f" With fewer than {MIN_SHOWN_SEEDS} scored seeds, there is no interval."
        return text.strip()

    def figure(self) -> Figure:
        dots = {
            (label, score): Dot(
                mean, self.scores[score][label].ravel()[: None if mean.reason else 0]
            )
            for (label, score), mean in self.means.items()
        }
        figure = dot_plot(self.study, f"Across {self.tasks}", self.entries, list(self.scores), dots)
        caption = (
            f"Each method's interquartile mean over {self.tasks}, which is the mean of the middle "
            f"half of its scored runs. {self._intervals('Bars are')}"
        )
        if any(len(dot.values) for dot in dots.values()):
            caption += " Small circles then show the runs."
        return plotting.finish(figure, NAME, caption, self.source)

    def blocks(self) -> Iterator[Block | Drawing]:
        rows, bold = [[label] for label in self.entries], []
        for column, (score, own) in enumerate(self.scores.items(), 1):
            spec = labels.number_format(max(abs(self.means[label, score].value) for label in own))
            rivals = [label for label in own if not self.study.is_oracle(self.entries[label])]
            signed = {
                each: self.study.sign(score) * self.means[each, score].value for each in rivals
            }
            for number, row in enumerate(rows):
                mean = self.means.get((row[0], score), Estimate())
                ends = f" ({mean.low:{spec}} to {mean.high:{spec}})" * (not math.isnan(mean.low))
                row.append(labels.number_text(mean.value, spec) + ends)
                if len(set(signed.values())) > 1 and signed.get(row[0]) == max(signed.values()):
                    bold.append((number, column))
        caption = (
            f"Interquartile means over {self.tasks}, as in Agarwal et al. 2021. The best is in "
            f"bold. {self._intervals('Brackets hold')}"
        )
        header = ["Method", *map(self.study.heading, self.scores)]
        yield Table(caption, header, rows, 1, NAME, self.source, bold)
        records = [
            [score, self.entries[label], label, len(self.scores[score][label]), *astuple(mean)]
            for (label, score), mean in self.means.items()
        ]
        columns = ["metric", "method", "label", "seeds", "iqm", "low", "high", "reason"]
        yield Data(NAME, pd.DataFrame(records, columns=columns), self.source)
        yield partial(self._profiles)

    def _profiles(self) -> Figure:
        study, count = self.study, len(self.scores)
        legend = 0.2 + 0.15 * math.ceil(len(self.entries) / (1.5 if plotting.is_narrow() else 3))
        title = f"Performance profiles across {self.tasks}"
        figure, axes = plotting.panel_figure(title, count, 3, 1.7, legend, narrow=count == 1)
        colours = {label: study.colour(method) for label, method in self.entries.items()}
        if len(set(colours.values())) < len(colours):  # encoders, or one method's settings
            colours = plotting.colours_of(self.entries)
        dashes = dict(zip(self.entries, cycle(_DASHES)))
        marks = {}
        for ax, (score, own) in zip(axes, self.scores.items(), strict=True):
            sign = study.sign(score)
            values = np.concatenate([sign * matrix.ravel() for matrix in own.values()])
            margin = 0.02 * (np.ptp(values) or 1)
            thresholds = np.linspace(values.min() - margin, values.max() + margin, _THRESHOLDS)
            for label, matrix in own.items():
                share, low, high = across_tasks.profile(sign * matrix, thresholds)
                x, colour = sign * thresholds, colours[label]
                (marks[label],) = ax.plot(x, share, dashes[label], color=colour, linewidth=1.1)
                ax.fill_between(x, low, high, color=colour, alpha=0.13, linewidth=0)
            ax.set(xlabel=plotting.fit(study.heading(score), 24), ylim=(-0.03, 1.03))
            ax.locator_params(nbins=4)
            ax.grid(axis="y")
        figure.supylabel("Share of runs that score better")
        names = [plotting.fit(label, 40, lines=1) for label in marks]
        plotting.legend_below(figure, marks.values(), names, ncols=4)
        caption = (
            f"The share of each method's scored runs that beat a given score, over {self.tasks}. A "
            f"line that is higher everywhere is better by any standard. "
            + self._intervals("Bands are")
        )
        return plotting.finish(figure, "performance_profiles", caption, self.source)


def aggregate(study: Study, found: Leaderboard) -> Aggregate | None:
    """Of the scores that have one scale on all boards, as a loss has not."""
    boards = found.boards
    if len(boards) < 2:
        return None
    entries = {k: v for k, v in boards[0].entries.items() if all(k in b.entries for b in boards)}
    scores = {}
    for score in found.scores:
        columns = {k: [board.cells[k, score].values for board in boards] for k in entries}
        # Every task counts the same, so each gives as many seeds as the one with the fewest.
        fewest = {label: min(map(len, own)) for label, own in columns.items()}
        matrices = {k: np.stack([v[:n] for v in columns[k]], 1) for k, n in fewest.items() if n}
        is_share = all(np.all((each >= 0) & (each <= 1)) for each in matrices.values())
        if matrices and (is_share or study.declarations.score(score).kind == "disentanglement"):
            scores[score] = matrices
    if not scores:
        return None
    datasets = sorted({board.dataset for board in boards})
    everyone = {label for board in boards for label in board.entries}
    has_gaps = any(own.keys() != everyone for own in scores.values())
    return Aggregate(study, found.tasks, entries, scores, Source(datasets, list(scores)), has_gaps)
