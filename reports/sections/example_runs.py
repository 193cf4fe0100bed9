"""The best, the median and the worst run of each dataset."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import pandas as pd
from matplotlib.axes import Axes
from PIL import Image

from disbench.reports import labels
from disbench.reports.colours import FURTHER_COLOURS
from disbench.reports.content import Block, Data, Drawing, Figure, Note, Source
from disbench.reports.doubts import DOUBT_MARK, ranks_nothing
from disbench.reports.figures import charts, plotting
from disbench.reports.figures.plotting import fit, render_png
from disbench.reports.figures.run_figures import animation, draw_curve, draw_sheet
from disbench.reports.study import LOWER_MARK, Study
from disbench.storage.workspace.arrays import Sheet

TITLE = "Example runs"

MAX_DATASETS = 12
MAX_LATENTS = 4
LARGE_PNG_BYTES = 300_000
PREFERRED_SCORES = ("mig", "dci_disentanglement", "factor_vae_score")
ROWS = {
    "reconstructions": "Original,\nrebuilt",
    "samples": "Samples",
    "traversals": "Traversals",
}


@dataclass(frozen=True)
class _Example:
    rank: str
    run_id: str
    value: float
    setting: str
    axis_values: str
    curves: pd.DataFrame | None
    sheets: dict[str, Sheet]


def chosen(study: Study) -> Iterator[tuple[str, str, pd.Series, dict[str, str]]]:
    """For each dataset: the score that ranks its runs, their values, and each example's rank."""
    # A dataset's runs are ranked by the first of these that tells them apart.
    shipped = [name for name in study.metrics if not study.is_own(name)]
    own = filter(study.is_own, study.score_table("mean"))
    rankings = dict.fromkeys([*PREFERRED_SCORES, *shipped, "elbo", *study.metrics, *own])
    for dataset in study.datasets:
        is_here = study.runs["dataset"] == dataset
        scored = {name: study.score(name)[is_here].dropna() for name in rankings}
        if candidates := [(name, values) for name, values in scored.items() if len(values)]:
            score, values = min(candidates, key=lambda each: ranks_nothing(each[1]))
            ranked = values.sort_values(ascending=study.sign(score) < 0, kind="stable")
            middle = ranked.index.get_loc(study.middle_run(ranked.index))
            places = {middle: "Median", len(ranked) - 1: "Worst", 0: "Best"}
            yield dataset, score, ranked, {ranked.index[at]: places[at] for at in sorted(places)}


def blocks(study: Study) -> Iterator[Block | Drawing]:
    drawings: list[Drawing] = []
    rows = []
    gaps: list[Note] = []
    for dataset, score, ranked, ranks in chosen(study):
        examples = [_example(study, rank, run_id, ranked[run_id]) for run_id, rank in ranks.items()]
        if not study.results.imported:
            gaps += _gaps(dataset, examples)
        if not any(each.curves is not None or each.sheets for each in examples):
            continue
        rows += [[dataset, e.rank.lower(), e.run_id, score, e.value] for e in examples]
        if len(drawings) < MAX_DATASETS:
            drawings.append(partial(_figure, study, dataset, score, len(ranked), examples))
    if not drawings:
        yield from gaps
        return
    frame = pd.DataFrame(rows, columns=["dataset", "rank", "run_id", "metric", "value"])
    more = frame["dataset"].nunique() > MAX_DATASETS
    yield Note(
        "These are the best, the median and the worst run of each dataset, among all its methods, "
        "settings and seeds. To see more of any run, use: disbench show RUN."
        + (f" Only the first {MAX_DATASETS} datasets are drawn." if more else "")
    )
    yield from drawings
    yield from gaps
    yield Data("example_runs", frame, Source(run_ids=list(frame["run_id"])))


def _gaps(dataset: str, examples: Sequence[_Example]) -> Iterator[Note]:
    lacking = {
        "training curves": [each.run_id for each in examples if each.curves is None],
        "pictures": [each.run_id for each in examples if not each.sheets],
    }
    for part, run_ids in lacking.items():
        if run_ids:
            yield Note(
                f"{dataset}: the {part} of these runs are not in the workspace, so they are not "
                f"shown: {', '.join(run_ids)}. The scores are not affected.",
                source=Source([dataset]),
            )


def _example(study: Study, rank: str, run_id: str, value: float) -> _Example:
    run, files = study.runs.loc[run_id], study.results.files
    strength = f"{study.strength_name(run['method'])} {labels.strength_text(run['strength'])}"
    setting = f"{study.method_label(run['method'])}, {strength}"
    peers = study.runs[study.runs["method"] == run["method"]]
    fixed = [axis for axis in study.axes if peers[axis].nunique() == 1]
    details = [f"seed {labels.setting_text(run['seed']) or 'unknown'}"]
    details += [f"{axis} = {run[axis]}" for axis in study.axes if run[axis] and axis not in fixed]
    sheets = {
        name: Sheet(sheet.tiles[:MAX_LATENTS], sheet.row_labels[:MAX_LATENTS])
        for name, sheet in files.pictures(run_id).items()
        if name in ROWS
    }
    return _Example(rank, run_id, value, setting, ", ".join(details), files.curves(run_id), sheets)


def _figure(
    study: Study, dataset: str, score: str, total: int, examples: Sequence[_Example]
) -> Figure:
    if plotting.is_narrow():  # a column has room for one run
        examples = [each for each in examples if each.rank == "Median"] or examples[:1]
    label, arrow = study.score_label(score), f" {LOWER_MARK}" * (study.sign(score) < 0)
    doubted = study.doubted(score, pd.Index([each.run_id for each in examples]))
    shapes = {name: sheet.tiles.shape for each in examples for name, sheet in each.sheets.items()}
    shown = [name for name in ROWS if name in shapes]
    # Inches, in a column that is about two wide.
    heights = [1.0, *(2.0 * shapes[name][0] / shapes[name][1] for name in shown)]
    width = max(3.6, plotting.WIDTH * len(examples) / 3)
    figure = plotting.new_figure(f"{dataset}: runs by {label}{arrow}", sum(heights) + 1.5, width)
    grid = figure.subplots(len(heights), len(examples), squeeze=False, height_ratios=heights)
    _draw_curves(grid[0], examples)
    for column, each in enumerate(examples):
        mark = DOUBT_MARK * bool(doubted[column])
        lines = [f"{each.rank}: {label} {each.value:.4g}{mark}", each.setting]
        grid[0, column].set_title("\n".join(fit(line, 34, lines=1) for line in lines), size=8)
        for ax, name in zip(grid[1:, column], shown, strict=True):
            if sheet := each.sheets.get(name):
                draw_sheet(ax, sheet)
                if name != "traversals":
                    ax.set_yticks([])
            else:
                _mark_not_stored(ax)
            if column == 0:
                ax.set_ylabel(ROWS[name], size=7)

    caption = f"{dataset}: examples from {labels.count(total, 'run')}, ranked by {label}. "
    caption += " ".join(f"{each.rank}: {each.run_id} ({each.axis_values})." for each in examples)
    moving = {e.rank: e.sheets["traversals"] for e in examples if "traversals" in e.sheets}
    if moving:
        caption += (
            f" The traversals move the latents whose means vary most, up to {MAX_LATENTS} of them."
        )
    source = Source([dataset], [score], run_ids=[each.run_id for each in examples])
    drawn = plotting.finish(figure, f"example_runs-{dataset}", caption, source)
    gif = animation(moving, and_back=False) if moving else None
    return replace(drawn, png=_smaller(drawn.png), gif=gif)


def _mark_not_stored(ax: Axes) -> None:
    ax.set(xticks=[], yticks=[])
    ax.spines[:].set_visible(False)
    ax.text(0.5, 0.5, "not stored", transform=ax.transAxes, ha="center")


def _smaller(png: bytes) -> bytes:
    """The HTML page embeds every figure, and photographs compress badly. The PDF stays exact."""
    if len(png) <= LARGE_PNG_BYTES:
        return png
    return render_png(Image.open(io.BytesIO(png)), plotting.DPI, lossless=False)


def _draw_curves(axes: Sequence[Axes], examples: Sequence[_Example]) -> None:
    colours: dict[str, str] = {}
    for ax, each in zip(axes, examples, strict=True):
        if each.curves is None:
            _mark_not_stored(ax)
            continue
        terms = [name for name in each.curves if name != "step"]
        terms = [name for name in ("reconstruction_loss", "kl") if name in terms] or terms[:2]
        for term in terms:
            colours.setdefault(term, FURTHER_COLOURS[(1 + len(colours)) % len(FURTHER_COLOURS)])
            draw_curve(ax, each.curves, term, colours[term])
        charts.step_axis(ax, each.curves["step"])
        values = each.curves[terms].to_numpy()
        if values.size and 0 < 30 * values.min() < values.max():
            ax.set_yscale("log")
            ax.yaxis.set_major_formatter("{x:g}")
            ax.minorticks_off()
        else:
            ax.locator_params(axis="y", nbins=4)
        if terms:
            names = [fit(term, 20, lines=1) for term in terms]
            ax.legend(ax.lines, names, fontsize=6, frameon=False)
    axes[0].set_ylabel("Loss term")
