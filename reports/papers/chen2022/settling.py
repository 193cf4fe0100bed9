"""The best grouping along training, and whether it has stopped moving."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import pandas as pd
from matplotlib.axes import Axes
from scipy import stats

from disbench.reports import labels
from disbench.reports.content import Block, Data, Drawing, Figure, Note, Source
from disbench.reports.figures import charts, plotting
from disbench.reports.papers.chen2022 import gains, groupings
from disbench.reports.papers.chen2022.groupings import GROUPED, UNGROUPED
from disbench.reports.statistics.contrasts import MAX_PARTS, Part, left_out, stacked, summarise
from disbench.reports.statistics.intervals import LEVEL
from disbench.reports.study import Study

NAME = "best_grouping_along_training"
MAX_MOVE = 0.15  # of the mean coefficient: just under one step between the groupings of 12 latents
MAX_COLUMNS = 8


@dataclass(frozen=True)
class Move:
    """A change in the mean best coefficient that is both large and shared by the seeds."""

    width: float | None  # None for the mean over all widths
    size: float
    since: int  # the step


def runs_by_step(study: Study, runs: pd.DataFrame) -> dict[int, pd.DataFrame]:
    """The runs with the `elbo` that they had at each step at which it was scored."""
    rows = study.results.evaluations
    rows = rows[rows["metric"] == "elbo"]
    rows = rows[(runs.index.get_indexer(rows["run_id"]) >= 0) & (rows["representation"] == "mean")]
    return {
        int(step): runs.assign(elbo=own.set_index("run_id")["value"].reindex(runs.index))
        for step, own in rows.groupby("step")
    }


def moves(by_step: dict[int, pd.DataFrame]) -> list[Move] | None:
    """Over about the second half of training. None unless two seeds were scored near its middle.

    Each seed's winner flips by chance for as long as training lasts, so only their mean is judged.
    """
    last = max(by_step, default=0)
    middle = min(by_step, key=lambda step: abs(step - last / 2), default=0)
    if not last or middle > 0.75 * last:
        return None
    before, after = (groupings.winners(by_step[step]) for step in (middle, last))
    widths = after["capacity"].map(by_step[last].groupby("capacity")["width"].first())
    change = after["coefficient"] - before["coefficient"]
    if after["seed"][change.notna()].nunique() < 2:
        return None
    table = change.groupby([after["seed"], widths]).mean().unstack()  # [seeds, widths]
    samples = {None: table.mean(axis="columns"), **(dict(table) if table.shape[1] > 1 else {})}
    tail = (1 - LEVEL) / 2 / len(samples)  # Bonferroni's
    return [
        Move(width, each.mean(), middle)
        for width, each in samples.items()
        if each.count() > 1
        and abs(each.mean()) > max(MAX_MOVE, stats.t.isf(tail, each.count() - 1) * each.sem())
    ]


def blocks(study: Study, parts: Sequence[Part]) -> Iterator[Block | Drawing]:
    """Each of `parts` has one β."""
    watched = [(part, runs_by_step(study, part.runs)) for part in parts]
    watched = [(part, by_step) for part, by_step in watched if len(by_step) > 1]
    if not watched:
        yield Note(
            "Nothing shows whether the best grouping has settled, because the ELBO was not scored "
            "along training. To see that, add evaluate: {every: N, metrics: [elbo]} to the study."
        )
        return
    paths = [_paths(by_step) for _, by_step in watched]
    yield Data(NAME, stacked([part for part, _ in watched], paths), _source(watched))
    yield from left_out(len(watched), NAME)
    for number, (each, path) in enumerate(list(zip(watched, paths, strict=True))[:MAX_PARTS], 1):
        for suffix, widths in labels.batches(list(path["width"].unique()), MAX_COLUMNS):
            shown = path[path["width"].isin(widths)]
            yield partial(_figure, study, *each, shown, f"{NAME}-{number}{suffix}")


def _source(watched: Sequence[tuple[Part, object]]) -> Source:
    datasets = sorted({part.dataset for part, _ in watched})
    return Source(datasets, ["elbo"], rows="evaluations")


def _paths(by_step: dict[int, pd.DataFrame]) -> pd.DataFrame:
    """A row per step and width, with the mean best coefficient."""
    frames = {}
    for step, runs in by_step.items():
        won = groupings.winners(runs)
        won["width"] = won["capacity"].map(runs.groupby("capacity")["width"].first())
        frames[step] = groupings.balanced_means(
            won, "coefficient", ["width"], ["latent_dim"], (0, 1)
        )
    return pd.concat(frames, names=["step"]).reset_index("step")


def _figure(
    study: Study, part: Part, by_step: dict[int, pd.DataFrame], path: pd.DataFrame, name: str
) -> Figure:
    columns = dict(iter(path.groupby("width")))
    inches = plotting.WIDTH if len(columns) > 2 else plotting.NARROW
    is_narrow = plotting.is_narrow()
    height = 0.9 + 1.2 * len(columns) if is_narrow else 3.5
    figure = plotting.new_figure(f"Best grouping by step: {part.title}", height, inches)
    shape = (len(columns), 2) if is_narrow else (2, len(columns))
    grid = figure.subplots(*shape, squeeze=False, sharex=True)
    grid = grid.T if is_narrow else grid  # [coefficient and gain, widths]
    shown = {step: gains.of_one_latent_size(runs) for step, runs in by_step.items()}
    pairs = pd.concat(
        groupings.gains_over_single(runs, "elbo").assign(step=step) for step, runs in shown.items()
    )
    means = summarise(pairs, "gain", ["width", "group_size", "step"])
    _, chance = groupings.reference_levels(part.runs)
    for (top, bottom), (width, points) in zip(grid.T, columns.items(), strict=True):
        charts.draw_means(top, points["step"], points, color=study.colour(GROUPED))
        top.axhline(chance, color="#555555", ls=":", lw=0.8, label="random winners")
        top.set_title(f"Width {width:g}", size=8)
        top.set(ylim=(0, 1.06), yticks=[0, 0.5, 1])
        top.tick_params(labelleft=is_narrow or top is grid[0, 0])
        _draw_gains(study, bottom, means[means["width"] == width], means["group_size"].unique())
        charts.step_axis(bottom, points["step"])
        bottom.locator_params(axis="x", nbins=2 if len(columns) > 4 else 4)
    grid[0, 0].set_ylabel("Best grouping\ncoefficient")
    grid[1, 0].set_ylabel("ELBO gain over\nβ-TCVAE (nats)")
    marks = plotting.labelled_marks(figure)
    plotting.legend_below(figure, marks.values(), marks, ncols=min(6, 1 + len(columns) * 2))
    first, second = ("Left", "Right") if is_narrow else ("Above", "Below")
    caption = (
        f"{part.title}. {first}: the mean over seeds of the grouping coefficient with the best "
        f"ELBO, at each evaluation. {charts.INTERVALS} {second}: the mean gain of each "
        "grouping of "
        f"{shown[max(shown)]['latent_dim'].iloc[0]:g} latents. Each of these panels has its own "
        f"scale. {_verdict(moves(by_step))}"
    )
    return plotting.finish(figure, name, caption, _source([(part, None)]))


def _draw_gains(study: Study, ax: Axes, means: pd.DataFrame, sizes: Sequence[float]) -> None:
    ax.axhline(0, color=study.colour(UNGROUPED), ls="--", lw=0.8)
    colours = charts.colours_of(f"{size:g}" for size in sizes)
    for size, line in means.groupby("group_size"):
        colour, label = colours[f"{size:g}"], f"groups of {size:g}"
        ax.plot(line["step"], line["mean"], "o-", ms=2, lw=1, color=colour, label=label)
    ax.locator_params(axis="y", nbins=4)


def _verdict(found: list[Move] | None) -> str:
    if found is None:
        return "Too few runs were scored near the middle of training to say if the winner settled."
    if found:
        return f"The winner has not settled: {describe(found[0])}."
    return (
        f"The mean winner makes no clear move of more than {MAX_MOVE:g} in the second half of "
        "training, so it counts as settled."
    )


def describe(move: Move) -> str:
    where = "" if move.width is None else f" at width {move.width:g}"
    way = "rose" if move.size > 0 else "fell"
    size = abs(move.size)
    return f"the best coefficient{where} still {way} by {size:.2f} after step {move.since:,}"
