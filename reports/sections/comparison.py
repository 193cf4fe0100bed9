"""Which method is better, how surely, and how many seeds would tell."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import astuple
from itertools import combinations, product

import numpy as np
import pandas as pd

from disbench.reports import labels
from disbench.reports.content import Block, Data, Note, Source, Table
from disbench.reports.doubts import DOUBT_MARK, is_constant
from disbench.reports.facets import Facet, shared_source
from disbench.reports.labels import number_format
from disbench.reports.statistics.comparisons import (
    MAX_SEEDS,
    Entry,
    beats,
    entries,
    seeds_needed,
    with_roles,
)
from disbench.reports.statistics.intervals import (
    NO_SPREAD,
    Estimate,
    mean_cells,
    mean_text,
    seeds_of,
)
from disbench.reports.study import Study

TITLE = "Comparing methods"

MAX_MEAN_COLUMNS = 3  # to fit the width of a paper
MAX_CHANCE_COLUMNS = 7
MAX_PAIRED_METHODS = 14  # their pairs fill the rows that a table shows
DIFFERENCES = (0.01, 0.02, 0.05, 0.1)

Entries = dict[tuple[str, str, str], Entry]  # by method, score, and "all" or "best" strengths
Rows = list[list[object]]


def blocks(study: Study) -> Iterator[Block]:
    facets = [facet for facet in study.facets if _scores(study, facet)]
    if compared := [facet for facet in facets if len(facet.methods) > 1]:
        yield from _comparisons(study, compared)
    # Seeds are planned for one study's training.
    if not study.is_joined and (trained := [f for f in facets if len(study.trained(f.runs))]):
        yield from _seeds_needed(study, trained)


def _scores(study: Study, facet: Facet) -> list[str]:
    """Those of disentanglement, and the user's own of any kind."""
    return [name for name in facet.mean if name in facet.metrics or study.is_own(name)]


def _all_scores(study: Study, facets: Sequence[Facet]) -> list[str]:
    return study.declarations.ordered_scores(s for f in facets for s in _scores(study, f))


def _comparisons(study: Study, facets: Sequence[Facet]) -> Iterator[Block]:
    yield Note(
        "The best of several strengths owes part of its score to luck. So every second seed is "
        "used to choose a method's strength, and only the other seeds are scored. The choice is "
        "made for each score separately. A method with one strength is scored on all seeds."
    )
    scores = _all_scores(study, facets)
    yield Note(
        f"Scores are those of the mean representation. {study.directions(scores)} Runs "
        "without a score, such as those that diverged, are left out. The intervals are not "
        "corrected for the number of comparisons."
    )
    if others := [name for name in study.score_table("mean") if name not in scores]:
        yield Note(
            "These scores do not measure disentanglement, and are not compared here: "
            f"{', '.join(map(study.score_label, others))}. The section “Summary of scores” has "
            "their means and intervals."
        )
    runs = with_roles(study.runs)
    means: Rows = []
    chances: Rows = []
    for facet in facets:
        found = _entries(study, facet, runs.loc[facet.runs.index])
        yield from _mean_tables(study, facet, found, means)
        if len(facet.methods) <= MAX_PAIRED_METHODS:
            yield from _chance_tables(study, facet, found, chances)
        else:
            yield Note(
                f"{facet.title}: the methods are not compared in pairs, because there are more "
                f"than {MAX_PAIRED_METHODS} of them.",
                source=Source([facet.dataset]),
            )
    interval = ["low", "high", "reason"]
    columns = ["metric", "method", "strength", "seeds", "mean", *interval]
    yield _data(study, facets, "method_comparison", means, columns)
    columns = ["metric", "method", "other_method", "strengths", "probability", *interval]
    yield _data(study, facets, "probability_of_beating", chances, columns)


def _entries(study: Study, facet: Facet, runs: pd.DataFrame) -> Entries:
    found = {}
    for method, own in runs.groupby("method"):
        for score, values in facet.mean.loc[own.index, _scores(study, facet)].items():
            everything, best = entries(own, values.to_numpy(), study.sign(score))
            found[method, score, "all"], found[method, score, "best"] = everything, best
    return found


def _mean_tables(study: Study, facet: Facet, found: Entries, record: Rows) -> Iterator[Table]:
    cells, gaps, seeds = {}, {}, {}
    for score in _scores(study, facet):
        best = [found[method, score, "best"] for method in facet.methods]
        spec = number_format(max(np.abs(entry.values).max(initial=0) for entry in best))
        doubted = set(facet.runs.loc[study.doubted(score, facet.runs.index), "method"])
        for method, entry in zip(facet.methods, best, strict=True):
            estimate = entry.estimate(study.results.stopping).within(study.range(score))
            values = entry.by_seed()
            text = mean_text(
                estimate, len(values), (min(values, default=0), max(values, default=0)), spec
            )
            if len(values):
                text += DOUBT_MARK * (method in doubted)
            if len(values) and not math.isnan(entry.strength):
                text += f" at {study.strength_name(method)} = {entry.strength:g}"
            cells[method, score], gaps[method, score] = text, estimate.reason
            seeds[method, score] = len(values)
            key = [score, method, entry.strength, len(values)]
            record.append([*facet.place, *key, *astuple(estimate)])
    for suffix, scores, is_shown in labels.table_parts(_scores(study, facet), MAX_MEAN_COLUMNS):
        keys = list(product(facet.methods, scores))
        reasons, sizes = {gaps[key] for key in keys}, {seeds[key] for key in keys}
        forms = mean_cells(cells[key] for key in keys)
        yield Table(
            facet.caption(
                "each method's mean at its best strength. Among several strengths, that was "
                f"chosen on other seeds than those scored. {forms}".strip()
                + f" {labels.scored_on(sizes)}".rstrip()
                + _gaps(reasons)
            ),
            ["Method", *(study.heading(score, facet) for score in scores)],
            [[study.method_label(m), *(cells[m, s] for s in scores)] for m in facet.methods],
            text_columns=1,
            name=f"method_comparison-{facet.slug}{suffix}",
            source=facet.source(scores, facet.methods),
            is_shown=is_shown,
        )


def _chance_tables(study: Study, facet: Facet, found: Entries, record: Rows) -> Iterator[Table]:
    tuned = facet.runs.groupby("method")["strength"].nunique(dropna=False) > 1
    overlapping = _overlapping(study, facet)
    contests = [
        (first, second, strengths)
        for first, second in combinations(facet.methods, 2)
        for strengths in ("best", "all")
    ]
    chances = {}
    for (first, second, strengths), score in product(contests, _scores(study, facet)):
        a, b = found[first, score, strengths], found[second, score, strengths]
        gap, sign = a.reason or b.reason, study.sign(score)
        if (first, second) in overlapping:
            gap = "the two share runs"
        chance = (
            Estimate(reason=gap)
            if gap
            else beats(sign * a.values, a.seeds, sign * b.values, b.seeds)
        )
        chances[(first, second, strengths), score] = chance
        record.append([*facet.place, score, first, second, strengths, *astuple(chance)])
    # Without a choice of strength, "best" and "all" say the same.
    shown = [each for each in contests if each[2] == "all" or tuned[each[0]] or tuned[each[1]]]
    for suffix, scores, is_shown in labels.table_parts(_scores(study, facet), MAX_CHANCE_COLUMNS):
        reasons = {chances[key].reason for key in product(contests, scores)}
        rows = [
            [*map(study.method_label, each[:2]), each[2]]
            + [_chance_cell(chances[each, score]) for score in scores]
            for each in shown
        ]
        yield Table(
            facet.caption(
                "the probability, in percent, that a run of the first method beats a run of the "
                "second. Its 95% interval is in brackets. A tie counts as half a win. Rows marked "
                "“best” compare the held-out seeds at each method's best strength. Rows marked "
                f"“all” compare all seeds at all strengths.{_gaps(reasons)}"
            ),
            ["Method", "Against", "Strengths", *(study.heading(score, facet) for score in scores)],
            rows,
            text_columns=3,
            name=f"probability_of_beating-{facet.slug}{suffix}",
            source=facet.source(scores, facet.methods),
            is_shown=is_shown,
        )


def _overlapping(study: Study, facet: Facet) -> set[tuple[str, str]]:
    """The pairs of methods that share a run, as those of two studies may."""
    if not study.is_joined:
        return set()
    runs = facet.runs[["method"]].assign(run=study.stored("stored_run_id"))
    pairs = runs.merge(runs, on="run")
    return set(zip(pairs["method_x"], pairs["method_y"], strict=True))


def _chance_cell(chance: Estimate) -> str:
    if math.isnan(chance.value):
        return labels.UNDEFINED
    if math.isnan(chance.low):
        return f"{100 * chance.value:.0f}"
    # Rounded outwards, so that an interval never seems to leave out 50 when it does not.
    ends = f"{math.floor(100 * chance.low)}–{math.ceil(100 * chance.high)}"
    return f"{100 * chance.value:.0f} ({ends})"


def _seeds_needed(study: Study, facets: Sequence[Facet]) -> Iterator[Block]:
    rows, reasons = [], set()
    record: Rows = []
    for facet in facets:
        for score, (std, reason) in _seed_deviations(study, facet).items():
            needed = [seeds_needed(difference, std) for difference in DIFFERENCES]
            for difference, seeds in zip(DIFFERENCES, needed, strict=True):
                finite = seeds if seeds < math.inf else math.nan
                why = f"more than {MAX_SEEDS:,} seeds" if math.isinf(seeds) else reason
                record.append([*facet.place, score, std, difference, finite, why])
            if reason:
                reasons.add(reason)
            else:
                cells = [f"> {MAX_SEEDS:,}" if math.isinf(n) else f"{n:,.0f}" for n in needed]
                rows.append([facet.title, study.heading(score, facet), f"{std:.3g}", *cells])
    columns = ["metric", "seed_std", "difference", "seeds", "reason"]
    data = _data(study, facets, "seeds_needed", record, columns)
    if rows:
        pooling = " ".join(sorted({facet.pooling for facet in facets}))
        yield Table(
            "How many scored seeds each of two methods needs to reveal a true difference of the "
            "given size. With that many, a two-sided t test at the 5% level finds the difference "
            "in 80% of studies. The seed deviation is the standard deviation between seeds, "
            f"pooled over all settings. With few seeds it is itself uncertain.{_gaps(reasons)} "
            f"{pooling}".strip(),
            ["Dataset", "Score", "Seed deviation", *(f"Difference {d:g}" for d in DIFFERENCES)],
            rows,
            text_columns=2,
            name="seeds_needed",
            source=data.source,
        )
    else:
        yield Note(
            "The report cannot say how many seeds are needed to reveal a difference: "
            f"{'; '.join(sorted(reasons))}."
        )
    yield data


def _seed_deviations(study: Study, facet: Facet) -> dict[str, tuple[float, str]]:
    """Each score's pooled standard deviation between the seeds of a setting, or why it has none."""
    runs = study.trained(facet.runs)
    setting = runs.groupby(["method", "strength", *study.axes], dropna=False).ngroup()
    scores = facet.mean.loc[runs.index, _scores(study, facet)]
    per_seed = scores.groupby([setting, seeds_of(runs)]).mean()
    by_setting = per_seed.groupby(level=0)
    residuals = per_seed - by_setting.transform("mean")
    freedom = (by_setting.count() - 1).clip(lower=0).sum()
    deviations = {}
    for score in per_seed:
        if freedom[score] == 0:
            deviations[score] = math.nan, "no setting has the score from two seeds"
        elif is_constant(residuals[score] + per_seed[score].abs().max()):
            deviations[score] = math.nan, NO_SPREAD
        else:
            deviations[score] = math.sqrt((residuals[score] ** 2).sum() / freedom[score]), ""
    return deviations


def _gaps(reasons: set[str]) -> str:
    listed = "; ".join(sorted(reasons - {""}))
    return f" Some values or intervals are missing: {listed}." if listed else ""


def _data(study: Study, facets: Sequence[Facet], name: str, rows: Rows, columns: list[str]) -> Data:
    return Data(name, study.frame(rows, columns), shared_source(facets, _all_scores(study, facets)))
