"""Negating a score and flipping its declared direction changes no ranking."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from disbench.reports.content import Data
from disbench.reports.papers import claims
from disbench.reports.papers.locatello2019 import (
    across_datasets,
    downstream,
    metric_agreement,
    transfer,
    unsupervised_scores,
)
from disbench.reports.sections import comparison, example_runs
from disbench.reports.study import Study
from disbench.storage.workspace.declarations import Declarations, ScoreDeclaration
from disbench.storage.workspace.searches import Objective, SearchSummary
from disbench.studies.planning.claims import known_claims
from support.follow_ups import Files
from support.reports import make_results

SECTIONS = (
    *(comparison, example_runs, metric_agreement, across_datasets),
    *(transfer, unsupervised_scores, downstream, claims),
)


def rankings(results, score, sign, kind):
    """Every table of numbers, for the score times `sign`. Its own values are turned back."""
    own, place = results.scores["metric"] == score, Declarations().score(score).place
    declared = ScoreDeclaration(label=score, kind=kind, higher_is_better=sign > 0, place=place)
    study = Study(
        replace(
            results,
            scores=results.scores.assign(value=results.scores["value"] * np.where(own, sign, 1)),
            declarations=Declarations(scores={score: declared}),
        )
    )
    found = {b.name: b.frame for s in SECTIONS for b in s.blocks(study) if isinstance(b, Data)}
    for name, column in (("method_comparison", "mean"), ("example_runs", "value")):
        frame = found[name].drop(columns=["low", "high"], errors="ignore")
        found[name] = frame.assign(
            **{column: frame[column] * np.where(frame["metric"] == score, sign, 1)}
        )
    return found


@pytest.mark.parametrize(
    ("score", "others", "kind", "seed"),
    [
        ("mig", ("sap", "elbo", "downstream_trees_efficiency"), "disentanglement", 0),
        ("mine", ("yours",), "disentanglement", 1),
        ("mine", (), "diagnostic", 2),
    ],
)
def test_a_mirrored_score_ranks_alike(score, others, kind, seed):
    results = make_results(datasets=("a", "b"), strengths=3, seeds=4, scores=(score, *others))
    random, values = np.random.default_rng(seed), results.scores["value"]
    results = replace(
        results,  # with ties and gaps
        scores=results.scores.assign(value=values.round(1).mask(random.random(len(values)) < 0.1)),
        claims=tuple(c for c in known_claims().values() if c.paper == "locatello2019"),
        files=Files(),
    )
    higher, lower = (rankings(results, score, sign, kind) for sign in (1, -1))
    assert higher.keys() == lower.keys() >= {"probability_of_beating", "example_runs"}
    assert score != "mig" or len(higher) == 10
    for name in higher:
        pd.testing.assert_frame_equal(higher[name], lower[name], obj=name)


def test_a_search_gives_the_direction_that_its_score_does_not_declare():
    aim = Objective(score="mine", representation="mean", direction="minimize", uses_labels=True)
    search = SearchSummary.model_construct(objectives=[aim])
    results = replace(make_results(scores=("mine",)), search=search, files=Files())
    (table,) = (b.frame for b in example_runs.blocks(Study(results)) if isinstance(b, Data))
    least = results.scores.query("representation == 'mean'")["value"].min()
    assert list(table.iloc[0][["rank", "value"]]) == ["best", least]
