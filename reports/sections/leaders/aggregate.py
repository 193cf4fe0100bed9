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
from disbench.reports.figures import charts, plotting
from disbench.reports.sections.leaders.dot_plot import Dot, dot_plot
from disbench.reports.statistics.across_tasks import Tasks
from disbench.reports.statistics.intervals import MIN_SHOWN_SEEDS, Estimate
from disbench.reports.statistics.leaderboard import Leaderboard, left_out, tasks_of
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
    scores: Mapping[str, Mapping[str, Tasks]]  # by score and label
    source: Source
    gaps: str  # sentences on what is left out

    @cached_property
    def means(self) -> dict[tuple[str, str], Estimate]:
        return {
            (label, score): tasks.interquartile_mean
            for score, own in self.scores.items()
            for label, tasks in own.items()
        }

    def _intervals(self, marks: str) -> str:
        seeds = [tasks.fewest_seeds for own in self.scores.values() for tasks in own.values()]
        text = self.gaps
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
                mean, self.scores[score][label].values[: None if mean.reason else 0]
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
            [
                score,
                self.entries[label],
                label,
                self.scores[score][label].fewest_seeds,
                *astuple(mean),
            ]
            for (label, score), mean in self.means.items()
        ]
        columns = ["metric", "method", "label", "fewest_seeds", "iqm", "low", "high", "reason"]
        yield Data(NAME, pd.DataFrame(records, columns=columns), self.source)
        yield partial(self._profiles)

    def _profiles(self) -> Figure:
        study, count = self.study, len(self.scores)
        legend = 0.2 + 0.15 * math.ceil(len(self.entries) / (1.5 if plotting.is_narrow() else 3))
        title = f"Performance profiles across {self.tasks}"
        figure, axes = plotting.panel_figure(title, count, 3, 1.7, legend, narrow=count == 1)
        colours = {label: study.colour(method) for label, method in self.entries.items()}
        if len(set(colours.values())) < len(colours):  # encoders, or one method's settings
            colours = charts.colours_of(self.entries)
        dashes = dict(zip(self.entries, cycle(_DASHES)))
        marks = {}
        for ax, (score, own) in zip(axes, self.scores.items(), strict=True):
            sign = study.sign(score)
            values = np.concatenate([tasks.values for tasks in own.values()])
            margin = 0.02 * (np.ptp(values) or 1)
            thresholds = np.linspace(values.min() - margin, values.max() + margin, _THRESHOLDS)
            for label, tasks in own.items():
                share, low, high = tasks.profile(thresholds, sign)
                colour = colours[label]
                (marks[label],) = ax.plot(
                    thresholds, share, dashes[label], color=colour, linewidth=1.1
                )
                ax.fill_between(thresholds, low, high, color=colour, alpha=0.13, linewidth=0)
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
    """Of the entries that are on every board with a contest. None if that leaves no contest."""
    boards = found.contested
    everyone = {label: method for board in boards for label, method in board.entries.items()}
    entries = {k: v for k, v in everyone.items() if all(k in each.entries for each in boards)}
    scores = {}
    for score in found.scores if len(boards) > 1 else ():
        whole = [k for k in entries if all(len(each.cells[k, score].values) for each in boards)]
        own = {label: found.tasks(label, score) for label in whole}
        if len(own) >= min(2, len(everyone)) and _has_one_scale(study, score, own):
            scores[score] = own
    if not scores:
        return None
    has_gaps = any(own.keys() != everyone.keys() for own in scores.values())
    gaps = "A method that lacks one of them is left out. " * has_gaps + left_out(boards)
    source = Source(sorted({board.dataset for board in boards}), list(scores))
    return Aggregate(study, tasks_of(boards), entries, scores, source, gaps.strip())


def _has_one_scale(study: Study, score: str, own: Mapping[str, Tasks]) -> bool:
    """A loss has not. A user's score that declares no range must lie between 0 and 1."""
    declared = study.declarations.score(score)
    if None not in declared.range:
        return True
    if study.is_own(score):
        return all(0 <= each.values.min() <= each.values.max() <= 1 for each in own.values())
    return declared.kind == "disentanglement"
