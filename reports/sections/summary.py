"""Every score's mean and interval over seeds, by method and strength, beside the run counts."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from disbench.reports import labels
from disbench.reports.content import Block, Data, Note, Source, Table
from disbench.reports.doubts import DOUBT_MARK
from disbench.reports.facets import Facet
from disbench.reports.labels import number_format
from disbench.reports.statistics.intervals import (
    Estimate,
    mean_cells,
    mean_text,
    over_seeds_by,
    seeds_of,
)
from disbench.reports.study import Study

TITLE = "Summary of scores"

MAX_COLUMNS = 6
MAX_REASONS = 6
COUNTED = {
    "done": ("done",),
    "planned": ("planned", "queued", "running", "cancelled", "pruned"),
    "failed": ("failed",),
    "diverged": ("diverged",),
}
COUNTS_HEADER = "Done/ planned/ failed/ diverged"


def blocks(study: Study) -> Iterator[Block]:
    if study.runs.empty:
        yield Note("Not shown: the study has no runs.")
        return
    summary = _long_summary(study)
    if study.facets:
        yield Note(
            "Each cell gives the mean score. Its interval is Student's t interval over seeds, and "
            "runs that share a seed are averaged first. There is no interval if there is only one "
            "seed, or if all seeds give the same value. If some "
            "done runs lack the score, a number in brackets says how many have it. A dash means "
            "that no run has it. Runs that are queued, running or cancelled count as planned. "
            "Scores are those of the mean representation, unless they are marked as sampled."
        )
        yield from _gaps(summary)
    else:
        yield Note("No run has scores.")
    elsewhere = study.runs
    for facet in study.facets:
        runs = study.with_unscored(facet)
        elsewhere = elsewhere.drop(runs.index, errors="ignore")  # facets share encoders
        yield from _facet_tables(study, facet, runs)
    if not elsewhere.empty:
        yield _unscored_table(study, elsewhere)
    yield Data("summary", summary)


def _counts(runs: pd.DataFrame, keys: list[pd.Series]) -> pd.DataFrame:
    flags = pd.DataFrame({name: runs["status"].isin(states) for name, states in COUNTED.items()})
    return flags.groupby(keys, dropna=False).sum()


def _facet_tables(study: Study, facet: Facet, runs: pd.DataFrame) -> Iterator[Table]:
    # The CSV file has every sampled score; here, those that say something new.
    sampled = [s for s in facet.sampled if s == "gaussian_tc" or s not in facet.mean]
    metrics = [(study.heading(s, facet), facet.mean[s]) for s in facet.metrics]
    others = [
        (study.heading(s, facet), facet.mean[s]) for s in facet.mean if s not in facet.metrics
    ]
    others += [(f"{study.heading(s, facet)}, sampled", facet.sampled[s]) for s in sampled]

    run_ids, runs = runs.index, runs.reset_index(drop=True)  # numbers align faster than ids
    keys = [runs["method"].map(study.methods.index), runs["strength"]]
    counts = _counts(runs, keys)
    setting, seeds = runs.groupby(keys, dropna=False).ngroup(), seeds_of(runs)
    leading = [
        [*_setting(study, study.methods[position], strength), "/".join(map(str, numbers))]
        for (position, strength), *numbers in counts.itertuples()
    ]
    cells = {  # by identity, since two scores may share a label
        id(values): _cells(study, values.reindex(run_ids), setting, seeds, counts["done"])
        for _, values in metrics + others
    }
    kinds = {"disentanglement": metrics, "other": others, "all": metrics + others}
    is_one = bool(others) and len(metrics + others) <= MAX_COLUMNS
    for kind, columns in kinds.items():
        is_shown = (kind == "all") == is_one
        for suffix, part, shows in labels.table_parts(columns, MAX_COLUMNS, is_shown):
            own = [cells[id(values)] for _, values in part]
            forms = mean_cells(cell for column in own for cell in column)
            yield Table(
                facet.caption(f"{kind} scores by method and strength. {forms}".strip()),
                ["Method", "Strength", COUNTS_HEADER, *(name for name, _ in part)],
                [[*lead, *row] for lead, *row in zip(leading, *own, strict=True)],
                text_columns=2,
                name=f"summary-{kind}-{facet.slug}{suffix}",
                source=facet.source(str(values.name) for _, values in part),
                is_shown=shows,
            )


def _setting(study: Study, method: str, strength: float) -> list[str]:
    if method in study.encoders:
        return [study.method_label(method), labels.UNDEFINED]
    setting = f"{study.strength_name(method)} {labels.strength_text(strength)}"
    return [study.method_label(method), setting]


def _cells(
    study: Study, score: pd.Series, setting: pd.Series, seeds: pd.Series, done: Sequence[int]
) -> list[str]:
    """`setting` numbers the table's rows. It and `seeds` are in the order of `score`."""
    values = score.set_axis(setting.index)
    table = over_seeds_by(
        values, [setting], seeds, study.results.stopping, study.range(str(score.name))
    )
    spec = number_format(table["mean"].abs().max())
    present = values.notna().to_numpy()
    scored = np.bincount(setting[present], minlength=len(table)).tolist()
    doubted = present & study.doubted(str(score.name), score.index)
    marks = [DOUBT_MARK * bool(n) for n in np.bincount(setting[doubted], minlength=len(table))]
    texts = (
        mean_text(Estimate(row.mean, row.low, row.high), row.seeds, (row.least, row.most), spec)
        for row in table.itertuples()
    )
    return [
        text + mark + f" ({n})" * (n < size) if n else labels.UNDEFINED
        for text, mark, n, size in zip(texts, marks, scored, done, strict=True)
    ]


def _unscored_table(study: Study, runs: pd.DataFrame) -> Table:
    counts = _counts(runs, [runs["dataset"], runs["method"], runs["strength"]])
    summed = f" The counts are summed over {', '.join(study.axes)}." if study.axes else ""
    return Table(
        f"Runs in parts of the study that have no scores at all.{summed}",
        ["Dataset", "Method", "Strength", COUNTS_HEADER],
        [
            [dataset, *_setting(study, method, strength), "/".join(map(str, numbers))]
            for (dataset, method, strength), *numbers in counts.itertuples()
        ],
        text_columns=3,
        name="summary-unscored",
        source=Source(sorted(set(runs["dataset"]))),
    )


def _gaps(summary: pd.DataFrame) -> Iterator[Note]:
    summary = summary.loc[:, ~summary.columns.duplicated(keep="last")]  # an axis has any name
    gaps = summary.loc[summary["runs"] == 0, "reason"].value_counts().sort_index()
    if len(gaps):
        commonest = gaps.sort_values(ascending=False, kind="stable").head(MAX_REASONS)
        reasons = "; ".join(f"{reason} ({n:,})" for reason, n in commonest.items())
        yield Note(
            "Some settings lack a score. These are the commonest reasons, with the number of "
            f"cases: {reasons}. The file summary.csv gives the reason for each case."
        )


def _long_summary(study: Study) -> pd.DataFrame:
    """One row per setting and score, whether the setting has it or not. No axis is pooled."""
    runs = study.runs.reset_index(drop=True)  # numbers align faster than ids
    names = ["dataset", *study.axes, "method", "strength"]
    setting = runs.groupby(names, dropna=False).ngroup()
    settings = runs[names].set_axis(setting).groupby(level=0).head(1).sort_index()
    counts, seeds = _counts(runs, [setting]), seeds_of(runs)
    absent = np.where(counts["done"] > 0, "the score has not been computed", "no run is done")
    undefined = study.scores[study.scores["value"].isna()]
    undefined = undefined.assign(setting=setting.to_numpy()[undefined["run_id"].cat.codes])

    kinds = [(kind, name) for kind, table in study.tables.items() for name in sorted(table.values)]
    parts = []
    for representation, metric in kinds or [("", "")]:
        values = study.score(metric, representation).set_axis(runs.index)
        own = undefined[
            (undefined["representation"] == representation) & (undefined["metric"] == metric)
        ]
        table = over_seeds_by(values, [setting], seeds, study.results.stopping, study.range(metric))
        table = table.drop(columns=["least", "most"])
        table.insert(0, "runs", values.groupby(setting).count())
        stored = own["reason"].groupby(own["setting"]).first().reindex(table.index)
        gap = np.where(table.index.isin(own["setting"]), "the score is undefined", absent)
        gap = stored.where(stored.notna(), gap)
        table["reason"] = table["reason"].astype(object).where(table["runs"] > 0, gap)
        table.insert(0, "representation", representation or None)
        table.insert(1, "metric", metric or None)
        parts.append(table)
    table = pd.concat(parts).sort_index(kind="stable")
    columns = (settings.loc[table.index], table, counts.loc[table.index])
    return pd.concat([each.reset_index(drop=True) for each in columns], axis="columns")
