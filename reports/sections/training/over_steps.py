"""Scores against steps, and how early the final ranking of the runs can be told."""

import math
from collections.abc import Iterator, Mapping
from functools import partial

import pandas as pd

from disbench.reports import labels
from disbench.reports.content import Block, Data, Drawing, Note, Source
from disbench.reports.facets import Facet
from disbench.reports.footnotes import with_footnotes
from disbench.reports.sections.training import figures
from disbench.reports.sections.training.histories import Histories, mean_curves
from disbench.reports.statistics.early_ranking import SETTLED, EarlyRanking, early_ranking
from disbench.reports.study import Study, without_repeated_kl

TITLE = "Scores along training"

MAX_ROWS = 5
MAX_METHODS = 3
MAX_PANELS = 9
FEW_RUNS = 10
CURVE_COLUMNS = ["method", "strength", "step", "runs", "planned", "seeds", "mean", "low", "high"]
RANKING_COLUMNS = ["metric", "step", "spearman", "low", "high", "runs"]

Rows = list[list[object]]


def blocks(study: Study) -> Iterator[Block | Drawing]:
    """With their footnotes, since these scores are not those of the other sections."""
    if not study.results.evaluations.empty:
        histories = Histories(study)
        yield from with_footnotes(histories, _blocks(histories))


def _blocks(study: Histories) -> Iterator[Block | Drawing]:
    yield Note(
        "These scores were computed while the runs trained. They also show how early the final "
        "ranking of the runs can be told. For that, the scores at each step are compared with the "
        "final ones by their rank correlation ρ. The answer is the step from which ρ stays at "
        f"{SETTLED} or more. Much of that agreement can come from differences between settings, "
        "so it need not hold among the seeds of one setting."
    )
    if study.merged:
        yield Note(
            "Runs that differ only in training.steps are the same training, stopped at different "
            "steps. They count as one run here, whose final score is that of the longest."
        )
    tables = {score: study.by_step(score) for score in study.names()}
    both = pd.DataFrame({s: tables[s].stack() for s in ("kl", "kl_diagonal") if s in tables})
    for repeated in set(both) - set(without_repeated_kl(both)):
        del tables[repeated]
    means: Rows = []
    correlations: Rows = []
    for facet in study.facets:
        planned = study.with_unscored(facet)
        values = {score: table.loc[planned.index] for score, table in tables.items()}
        values = {score: own for score, own in values.items() if own.notna().any(axis=None)}
        if not values:
            yield Note(f"{facet.title}: no run has a defined score yet.", source=facet.source())
        curves = {
            score: mean_curves(planned, own, study.results.stopping, study.range(score))
            for score, own in values.items()
        }
        yield from _curve_figures(study, facet, curves)
        lengths = study.lengths.loc[planned.index]
        rankings = {score: early_ranking(own, lengths) for score, own in values.items()}
        yield from _rankings(study, facet, rankings, len(planned))
        for score, ranking in rankings.items():
            points = curves[score][CURVE_COLUMNS].itertuples(index=False)
            means += [[*facet.place, score, study.representation(score), *p] for p in points]
            steps = ranking.correlations.itertuples()
            correlations += [[*facet.place, score, *step, ranking.runs] for step in steps]
    source = Source(scores=list(tables), rows="evaluations", data=[study.results.data])
    frame = study.frame(means, ["metric", "representation", *CURVE_COLUMNS])
    yield Data("scores_by_step", frame, source)
    yield Data("early_ranking", study.frame(correlations, RANKING_COLUMNS), source)


def _curve_figures(
    study: Histories, facet: Facet, curves: Mapping[str, pd.DataFrame]
) -> Iterator[Drawing]:
    for score_part, scores in labels.batches(list(curves), MAX_ROWS):
        own = {score: curves[score] for score in scores}
        for method_part, methods in labels.batches(facet.methods, MAX_METHODS):
            name = (
                f"scores_by_step-{facet.slug}{score_part}{method_part.replace('part', 'methods')}"
            )
            yield partial(figures.against_steps, study, facet, own, methods, name)


def _rankings(
    study: Histories, facet: Facet, rankings: Mapping[str, EarlyRanking], planned: int
) -> Iterator[Block | Drawing]:
    gaps: dict[str, list[str]] = {}
    for score, ranking in rankings.items():
        if ranking.reason:
            gaps.setdefault(ranking.reason, []).append(score)
        else:
            answer = _answer(study.heading(score, facet), ranking, planned)
            yield Note(facet.caption(answer), source=facet.source([score]))
    for reason, scores in gaps.items():
        yield Note(
            f"{facet.title}: the report cannot say how early the final ranking by "
            f"{', '.join(map(study.score_label, scores))} can be told, because {reason}.",
            source=facet.source(scores),
        )
    drawn = [score for score, each in rankings.items() if each.correlations["spearman"].count()]
    for suffix, part in labels.batches(drawn, MAX_PANELS):
        own = {score: rankings[score] for score in part}
        yield partial(
            figures.early_rankings, study, facet, own, f"early_ranking-{facet.slug}{suffix}"
        )


def _answer(label: str, ranking: EarlyRanking, planned: int) -> str:
    settled = ranking.settled_step
    step = ranking.correlations.index[-1] if settled is None else settled
    rho, low, high = ranking.correlations.loc[step]
    evidence = "all runs have the same score" if math.isnan(rho) else f"ρ = {rho:z.2f}"
    if not math.isnan(low):
        evidence += f", with a 95% interval of {low:z.2f} to {high:z.2f}"
    text = f"the final ranking of {ranking.runs:,} runs by {label}"
    when = f"step {step:,} of {ranking.length:,}"
    if settled is None:
        text += f" cannot be told at any earlier step that was scored. At {when}, {evidence}."
    else:
        text += f" can be told from {when}. At that step, {evidence}."
        if step == ranking.correlations.index[0]:
            text += " No earlier step could be compared."
    if ranking.runs < FEW_RUNS:
        text += " With so few runs, this answer may well be chance."
    elif low < SETTLED < high:
        text += f" That interval includes {SETTLED}, so more runs could change the answer."
    if ranking.runs < planned:
        text += (
            f" This leaves out {labels.count(planned - ranking.runs, 'run')} with missing "
            "scores, such as unfinished ones."
        )
    return text
