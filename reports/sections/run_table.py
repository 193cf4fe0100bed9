"""Every run with its settings, status and scores."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from disbench.reports import labels
from disbench.reports.content import Block, Column, Data, Note, RunTable, Source
from disbench.reports.study import Study, without_repeated_kl

TITLE = "Runs"

# Either limit keeps the table's part of the page under about 15 MB.
MAX_RUNS = 100_000
MAX_CELLS = 2_400_000


def blocks(study: Study) -> Iterator[Block]:
    if study.runs.empty:
        return
    settings = ["dataset", "method", "strength", *study.axes, "seed"]
    runs = study.runs[[*settings, "status"]].sort_values(settings, kind="stable")
    mean, sampled = (study.score_table(each).reindex(runs.index) for each in ("mean", "sampled"))

    run_ids = (
        study.stored("stored_run_id")[runs.index] if study.is_joined else runs.index.to_series()
    )
    further = {name: study.stored(name)[runs.index] for name in ("study", "origin")}
    further = {name: values for name, values in further.items() if values.ne("").any()}

    origins = []
    if "origin" in further:
        origins = [Column("Origin", "setting", further["origin"].replace("", labels.OWN_ORIGIN))]

    texts = {name: runs[name].map(labels.setting_text) for name in ("strength", "seed")}
    columns = [
        Column("Run", "id", run_ids),
        Column("Dataset", "dataset", runs["dataset"]),
        Column("Method", "setting", runs["method"].map(study.method_label)),
        Column("Strength", "setting", texts["strength"]),
        *(Column(axis, "setting", runs[axis]) for axis in study.axes),
        Column("Seed", "setting", texts["seed"]),
        Column("Status", "setting", runs["status"]),
        *origins,
        *(
            Column(study.heading(s), "score", mean[s], s, study.sign(s))
            for s in without_repeated_kl(mean)
        ),
        *(
            Column(f"{study.heading(s)}, sampled", "score", sampled[s], s, study.sign(s))
            for s in sampled
            if s == "gaussian_tc" or s not in mean
        ),
    ]
    limit = min(MAX_RUNS, MAX_CELLS // len(columns))
    if len(runs) > limit:
        yield Note(
            f"The table on the page holds only the first {limit:,} of {len(runs):,} runs. Sorting "
            "it may therefore miss the best run. All runs are in tables/runs.csv.",
            warning=True,
        )
    yield RunTable(
        [replace(column, values=column.values.iloc[:limit]) for column in columns],
        Source(sorted(runs["dataset"].unique()), [c.key for c in columns if c.role == "score"]),
    )
    parts = [run_ids.rename("run_id"), runs, mean, sampled.add_suffix("_sampled")]
    everything = pd.concat([*parts, pd.DataFrame(further, runs.index)], axis="columns")
    yield Data("runs", everything.reset_index(drop=True))
