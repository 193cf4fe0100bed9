"""What the study is, how far it has come, and which scores are missing."""

from collections.abc import Iterator

import pandas as pd

from disbench.reports.content import Block, Data, Note, Source, Table
from disbench.reports.doubts import DOUBT_MARK
from disbench.reports.facets import POOLED
from disbench.reports.footnotes import grouped
from disbench.reports.labels import count
from disbench.reports.study import Study
from disbench.storage.workspace.declarations import DLIB_MATRICES

TITLE = "Overview"

PENDING = ("planned", "queued", "running")
LOST = ("failed", "diverged", "cancelled", "pruned")
STATUSES = (*PENDING, "done", *LOST)
SUPERVISION = {"pairs": "pairs of images that share some factors", "labels": "the true factors"}


def blocks(study: Study) -> Iterator[Block]:
    if study.results.search and study.results.description.strip():  # else the first section has it
        yield Note(study.results.description)
    if study.runs.empty:
        yield Note("This study has no runs.", warning=True)
        return
    yield _extent(study)
    yield from _origins(study)
    yield from _warnings(study)
    yield from _doubts(study)
    yield from _encoders(study)
    yield from _supervision(study)
    yield from _matrix_key(study)
    yield from _run_counts(study)
    yield from _undefined_scores(study)


def _extent(study: Study) -> Note:
    runs = study.runs
    numbers = {
        "dataset": runs["dataset"].nunique(),
        "method": len(study.methods) - len(study.encoders),
        "encoder": len(study.encoders),
        "seed": runs["seed"].nunique(),
    }
    sizes = ", ".join(count(number, noun) for noun, number in numbers.items() if number)
    axes = f" It also varies {', '.join(study.axes)}." if study.axes else ""
    subject = "report" if study.is_joined else "study"
    done = int((runs["status"] == "done").sum())
    return Note(
        f"This {subject} has {count(len(runs), 'run')}, of which {done:,} "
        f"{'is' if done == 1 else 'are'} done. It covers {sizes}.{axes}"
    )


def _origins(study: Study) -> Iterator[Note]:
    totals = study.stored("origin").value_counts().drop("", errors="ignore").sort_index()
    if len(totals):
        listed = "; ".join(f"{count(n, 'run')} from {origin}" for origin, n in totals.items())
        yield Note(
            f"Some results came in bundles: {listed}. The table of runs gives each run's origin, "
            "and the section “Settings and sources” describes the origins."
        )


def _encoders(study: Study) -> Iterator[Note]:
    if not study.encoders:
        return
    names = "; ".join(map(study.method_label, study.encoders))
    text = (
        f"These are encoders, which disbench did not train: {names}. They are left out of the "
        "papers' claims and of the figures about strengths."
    )
    if not all(study.declarations.method(name).seeded for name in study.encoders):
        text += " An encoder that does not depend on the seed has one run, and so no interval."
    yield Note(text)
    widths = study.stored("latent_dim")
    widths = widths[widths != ""].astype(int).groupby(study.runs["method"]).unique()
    if len({width for own in widths for width in own}) > 1:
        listed = "; ".join(
            f"{study.method_label(name)}: {', '.join(map(str, sorted(widths[name])))}"
            for name in study.methods
            if name in widths
        )
        yield Note(
            f"The codes differ in their numbers of latents ({listed}). Many scores depend on that "
            "number, so keep it in mind when you compare them."
        )


def _doubts(study: Study) -> Iterator[Block]:
    if not study.doubts:
        return
    scores = study.declarations.ordered_scores(doubt.score for doubt in study.doubts)
    yield Note(
        f"Some scores may not mean what they seem to: {', '.join(map(study.score_label, scores))}. "
        f"Figures and tables mark them with {DOUBT_MARK}.",
        warning=True,
    )
    header, rows = ["Scores", "Dataset", "Caveat"], grouped(study, study.doubts)
    yield Table("Why these scores need care.", header, rows, 3, "caveats", Source(rows=None))


def _supervision(study: Study) -> Iterator[Note]:
    for method in study.methods:
        if given := SUPERVISION.get(study.declarations.method(method).supervision or ""):
            verb = "uses" if method in study.encoders else "trains on"
            yield Note(
                f"{study.method_label(method)} {verb} {given}. The unsupervised methods get "
                "no such help, so keep that in mind when you compare them."
            )


def _matrix_key(study: Study) -> Iterator[Note]:
    prefixes = {name.partition(".")[0] for name in study.scores["metric"].unique() if "." in name}
    if keys := [f"{short} for {name}" for name, short in DLIB_MATRICES.items() if name in prefixes]:
        yield Note(
            "Some scores come from disentanglement_lib, and summarise a matrix of latents against "
            f"factors. Their labels name the matrix in brackets: {', '.join(keys)}."
        )


def _warnings(study: Study) -> Iterator[Note]:
    runs = study.runs
    totals = runs["status"].value_counts()
    if study.results.search:  # pruning is no mishap there
        totals = totals.drop("pruned", errors="ignore")
    pending, lost = (
        ", ".join(f"{totals[status]:,} {status}" for status in statuses if status in totals)
        for statuses in (PENDING, LOST)
    )
    if pending:
        yield Note(
            f"This study is unfinished ({pending}). Every figure and table may still change.",
            warning=True,
        )
    if lost:
        yield Note(
            f"Some runs did not complete ({lost}). The results cover only the runs that have "
            "scores. A method can look better than it is if its worst runs are missing.",
            warning=True,
        )
    if study.scores.empty:
        yield Note("No run has scores yet.", warning=True)
        return
    if unscored := study.results.unscored:
        gaps = ", ".join(f"{name} for {count(n, 'done run')}" for name, n in unscored.items())
        yield Note(f"Scores are missing: {gaps}.", warning=True)
    if study.results.search:  # whose report compares no facets
        return
    pooled = {a for f in study.facets for a, value in f.axis_values.items() if value == POOLED}
    if versions := sorted(axis for axis in pooled if axis.startswith("dataset.")):
        yield Note(
            "Some figures and tables mix different versions of a dataset "
            f"({', '.join(versions)}). Where one does, its caption says so.",
            warning=True,
        )
    settings = study.scored_runs.groupby(
        ["dataset", "method", "strength", *study.axes], dropna=False
    )
    seeded = any(study.declarations.method(name).seeded for name in study.methods)
    if seeded and settings.size().max() < 2:
        yield Note(
            "Each setting has scores from only one seed. This report therefore cannot tell the "
            "effect of a setting from chance.",
            warning=True,
        )


def _run_counts(study: Study) -> Iterator[Block]:
    counts = (
        study.runs.groupby(["dataset", "method", *study.axes, "status"])
        .size()
        .unstack("status", fill_value=0)
        .reindex(columns=STATUSES, fill_value=0)
    )
    totals = counts.groupby(["dataset", "method"]).sum()

    def place(key: tuple[str, str]) -> tuple[int, int]:
        return study.datasets.index(key[0]), study.methods.index(key[1])

    rows = [
        [
            study.dataset_label(dataset),
            study.method_label(method),
            *(f"{n:,}" for n in totals.loc[dataset, method]),
        ]
        for dataset, method in sorted(totals.index, key=place)
    ]
    summed = f" The counts are summed over {', '.join(study.axes)}." if study.axes else ""
    header = ["Dataset", "Method", *STATUSES]
    caption = f"The number of runs with each status.{summed}"
    yield Table(caption, header, rows, 2, "run_counts", Source(rows="runs"))
    yield Data("run_counts", counts.reset_index(allow_duplicates=True))


def _undefined_scores(study: Study) -> Iterator[Block]:
    undefined = study.scores[study.scores["value"].isna()].astype(object).set_index("run_id")
    if undefined.empty:
        return
    reasons = undefined["reason"].where(undefined["reason"].notna(), "no reason was stored")
    undefined = undefined[["representation", "metric"]].assign(reason=reasons)
    runs = study.runs.loc[undefined.index, ["dataset", *study.axes, "method", "strength", "seed"]]
    totals = undefined.groupby([runs["dataset"].to_numpy(), "metric", "representation", "reason"])
    source = Source(sorted(runs["dataset"].unique()), sorted(undefined["metric"].unique()))
    yield Table(
        "Scores that are undefined for some runs, and why. An undefined score is left out of "
        "every statistic. It never counts as zero.",
        ["Dataset", "Score", "Representation", "Reason", "Runs"],
        [
            [dataset, study.score_label(metric), representation, reason, f"{runs:,}"]
            for (dataset, metric, representation, reason), runs in totals.size().items()
        ],
        text_columns=4,
        name="undefined_scores",
        source=source,
    )
    yield Data(
        "undefined_scores",
        pd.concat([runs.reset_index(), undefined.reset_index(drop=True)], axis="columns"),
        source,
    )
