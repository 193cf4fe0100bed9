"""Every run with its settings, status, scores and curves, for the page's explorer."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from PIL import Image

from disbench.reports import labels, run_facts
from disbench.reports.content import Block, Column, Curves, Data, Note, RunTable, Source
from disbench.reports.figures.plotting import DPI, render_png
from disbench.reports.figures.run_figures import mosaic
from disbench.reports.sections import example_runs
from disbench.reports.statistics.intervals import seeds_of
from disbench.reports.study import Study, without_repeated_kl

TITLE = "Explore the runs"

MAX_CELLS = 8_000_000  # each takes 5.3 bytes of the page
MAX_RUNS_WITH_CURVES = 13_000  # each is a file to read
SAMPLE_WITH_CURVES = 2000  # in a larger study
MAX_CURVE_POINTS = 300_000  # of one loss term, in all runs together
MAX_PICTURED_RUNS = 200  # a larger study has the traversals of its example runs alone
MAX_PICTURE_BYTES = 4_000_000


def blocks(study: Study) -> Iterator[Block]:
    if study.runs.empty:
        return
    runs = _in_order(study)
    yield from _explorer(study, runs, with_pictures=True)
    mean, sampled = (study.score_table(each).reindex(runs.index) for each in ("mean", "sampled"))
    further = {name: study.stored(name)[runs.index] for name in ("study", "origin")}
    further = {name: values for name, values in further.items() if values.ne("").any()}
    parts = [_run_ids(study, runs).rename("run_id"), runs, mean, sampled.add_suffix("_sampled")]
    everything = pd.concat([*parts, pd.DataFrame(further, runs.index)], axis="columns")
    yield Data("runs", everything.reset_index(drop=True))


def live_explorer(study: Study) -> Iterator[Note | RunTable]:
    return _explorer(study, _in_order(study), with_pictures=False)


def _explorer(study: Study, runs: pd.DataFrame, with_pictures: bool) -> Iterator[Note | RunTable]:
    columns = [*_settings(study, runs), *_scores(study, runs)]
    if len(runs) > (limit := MAX_CELLS // len(columns)):
        yield Note(
            f"The page holds only the first {limit:,} of {len(runs):,} runs. It may therefore miss "
            "the best run. All runs are in the report's tables/runs.csv.",
            warning=True,
        )
        runs = runs.iloc[:limit]
    begun = runs[runs["status"] != "planned"]
    # A planned run has curves if it was interrupted.
    traced = runs if len(runs) <= MAX_RUNS_WITH_CURVES else begun
    traced = traced if len(traced) <= MAX_RUNS_WITH_CURVES else _first_seeds(begun)
    curves = [*_losses(study, runs, traced), *_evaluations(study, runs, traced)]
    if curves and len(traced) < len(begun):
        yield Note(f"The page holds the curves of the first seeds only: {len(traced):,} runs.")
    stacks, keys = pd.factorize(study.stored("stack_key")[runs.index])
    yield RunTable(
        [replace(column, values=column.values.iloc[:limit]) for column in columns],
        Source(study.datasets, list(dict.fromkeys(c.score for c in columns if c.score))),
        curves,
        stacks.tolist(),
        [_shared_settings(study, key) for key in keys],
        _traversals(study, runs) if with_pictures else {},
    )


def _in_order(study: Study) -> pd.DataFrame:
    runs = study.runs[["dataset", "method", "strength", *study.axes, "seed", "status"]]
    orders = {"dataset": study.datasets, "method": study.methods}
    orders |= {axis: sorted(runs[axis].unique(), key=labels.setting_order) for axis in study.axes}

    def places(column: pd.Series) -> pd.Series:
        order = orders.get(str(column.name))
        return column if order is None else pd.Series(pd.Index(order).get_indexer(column))

    return runs.sort_values(list(runs.columns[:-1]), kind="stable", key=places)


def _first_seeds(runs: pd.DataFrame) -> pd.DataFrame:
    return runs.loc[seeds_of(runs).sort_values(kind="stable").index[:SAMPLE_WITH_CURVES]]


def _run_ids(study: Study, runs: pd.DataFrame) -> pd.Series:
    return study.stored("stored_run_id")[runs.index] if study.is_joined else runs.index.to_series()


def _settings(study: Study, runs: pd.DataFrame) -> Iterator[Column]:
    def texts(name: str) -> pd.Series:
        return pd.Series(labels.setting_texts(runs[name]), dtype=object)

    names = {method: study.method_label(method) for method in study.methods}
    colours = {label: study.colour(method) for method, label in names.items()}
    yield Column("run", "Run", "id", _run_ids(study, runs))
    yield Column("dataset", "Dataset", "setting", runs["dataset"].map(study.dataset_label))
    yield Column("method", "Method", "setting", runs["method"].map(names), colours=colours)
    yield Column("strength", "Strength", "setting", texts("strength"))
    yield from (Column(f"axis:{axis}", axis, "setting", runs[axis]) for axis in study.axes)
    yield Column("seed", "Seed", "setting", texts("seed"))
    yield Column("status", "Status", "setting", runs["status"])
    if (origins := study.stored("origin")[runs.index]).ne("").any():
        yield Column("origin", "Origin", "setting", origins.replace("", labels.OWN_ORIGIN))


def _scores(study: Study, runs: pd.DataFrame) -> Iterator[Column]:
    rows = study.runs.index.get_indexer(runs.index)
    names = list(without_repeated_kl(study.score_table("mean")))
    with np.errstate(over="ignore"):  # the page holds float32, and so needs half the memory here
        mean, sampled = (
            study.score_table(each).astype("float32").reset_index(drop=True).take(rows)
            for each in ("mean", "sampled")
        )
    for name in names:
        yield Column(
            f"mean:{name}", study.heading(name), "score", mean[name], name, study.sign(name)
        )
    for name in sampled:
        label, is_new = f"{study.heading(name)}, sampled", name == "gaussian_tc" or name not in mean
        yield Column(
            f"sampled:{name}", label, "score", sampled[name], name, study.sign(name), is_new
        )


def _shared_settings(study: Study, stack: str) -> list[list[str]]:
    """The runs of a stack differ in their seed and strength, which have columns."""
    settings = study.results.stack_settings.get(stack, {})
    strength = study.strength_name(settings.get("method", {}).get("name", ""))
    own = ("seed", f"method.{strength}")
    return [row for row in run_facts.setting_rows(settings) if row[0] not in own]


def _losses(study: Study, runs: pd.DataFrame, traced: pd.DataFrame) -> Iterator[Curves]:
    """Thinned to evenly spaced points, the first and the last among them."""
    most = min(100, MAX_CURVE_POINTS // max(1, len(traced)))
    found: dict[str, dict[tuple[int, ...], dict[int, np.ndarray]]] = defaultdict(dict)
    run_ids = traced.index.sort_values()  # bundles are read fastest in this order
    for row, run_id in zip(runs.index.get_indexer(run_ids), run_ids, strict=True):
        if (curves := study.results.files.curves(run_id)) is not None and len(curves):
            kept = np.linspace(0, len(curves) - 1, min(len(curves), most)).round().astype(int)
            terms = dict(zip(curves.columns, curves.to_numpy(float)[kept].T, strict=True))
            steps = tuple(terms.pop("step").astype(int).tolist())
            for term, values in terms.items():
                found[term].setdefault(steps, {})[row] = values
    for term in sorted(found, key=lambda term: (term != "loss", term)):
        frames = [
            pd.DataFrame(np.stack(list(rows.values())), list(rows), list(steps))
            for steps, rows in found[term].items()
        ]
        yield Curves(f"loss:{term}", f"{study.score_label(term)} (training)", frames)


def _evaluations(study: Study, runs: pd.DataFrame, traced: pd.DataFrame) -> Iterator[Curves]:
    rows = study.results.evaluations
    rows = rows[rows["run_id"].isin(traced.index)]
    rows = rows.assign(row=runs.index.get_indexer(rows["run_id"]))
    groups = dict(list(rows.groupby(["representation", "metric"])))
    for kind in ("mean", "sampled"):
        for name in study.declarations.ordered_scores(n for k, n in groups if k == kind):
            own = groups[kind, name].drop_duplicates(["row", "step"], keep="last")
            frame = own.pivot(index="row", columns="step", values="value")
            label = study.heading(name) + ", sampled" * (kind == "sampled")
            yield Curves(f"step:{kind}:{name}", label, [frame])


def _traversals(study: Study, runs: pd.DataFrame) -> dict[int, bytes]:
    wanted = [
        run_id for _, _, _, ranks in example_runs.chosen(study.without_encoders) for run_id in ranks
    ]
    if len(runs) <= MAX_PICTURED_RUNS:
        wanted += list(runs.index[runs["status"] == "done"])
    found, room = {}, MAX_PICTURE_BYTES
    for run_id in (each for each in dict.fromkeys(wanted) if each in runs.index):
        if room > 0 and (sheet := study.results.files.pictures(run_id).get("traversals")):
            png = render_png(Image.fromarray(mosaic(sheet.tiles)), DPI, lossless=False)
            found[runs.index.get_loc(run_id)], room = png, room - len(png)
    return found
