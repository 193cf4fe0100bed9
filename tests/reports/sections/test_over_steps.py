"""Scores along training, on planted histories."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from disbench.reports.content import Figure
from disbench.reports.sections import summary
from disbench.reports.sections.training import over_steps
from disbench.reports.statistics.early_ranking import early_ranking
from disbench.storage.workspace.definition import Caveat
from support.reports import blocks, data, drawn, make_results, words

pytestmark = pytest.mark.filterwarnings("error")

STEPS = "training.steps"


def evaluated(length=500, every=100, settled=300, metric="mig", **shape):
    """Before step `settled` the scores are noise. From then on, the runs keep their order."""
    results = make_results(**{"seeds": 5, "scores": ("mig",), **shape})
    runs = results.runs if STEPS in results.runs else results.runs.assign(**{STEPS: length})
    same = runs.groupby(["dataset", "method", "strength", "seed"]).ngroup()
    random = np.random.default_rng(0)
    quality = random.uniform(0.2, 0.6, len(runs))
    noise = random.uniform(0, 0.2, (len(runs), runs[STEPS].max() // every + 1))

    def value(own, step):
        return noise[own, step // every] if step < settled else quality[own] * step / (step + every)

    rows = [
        [run_id, step, "mean", metric, value(own, step)]
        for run_id, own, last in zip(runs["run_id"], same, runs[STEPS], strict=True)
        for step in range(every, last + 1, every)
    ]
    columns = ["run_id", "step", "representation", "metric", "value"]
    return replace(results, runs=runs, evaluations=pd.DataFrame(rows, columns=columns))


def test_a_study_without_evaluations_has_no_such_section():
    assert blocks(over_steps, make_results()) == []


def test_means_and_correlations_match_a_plain_calculation():
    results = evaluated(datasets=("a", "b"))
    shown, rows = blocks(over_steps, results), results.evaluations.merge(results.runs)
    key = ["dataset", "method", "strength", "step"]
    found = data(shown, "scores_by_step").set_index(key).sort_index()
    expected = rows.groupby(key)["value"]
    assert list(found["mean"]) == pytest.approx(list(expected.mean()))
    half = stats.t.ppf(0.975, 4) * expected.sem()
    assert list(found["high"]) == pytest.approx(list(expected.mean() + half))

    wide = rows.query("dataset == 'b'").pivot(index="run_id", columns="step", values="value")
    rho = [stats.spearmanr(wide[step], wide[500]).statistic for step in (100, 200, 300, 400)]
    found = data(shown, "early_ranking").query("dataset == 'b'")
    assert list(found["spearman"]) == pytest.approx(rho)
    assert "b: the final ranking of 20 runs by MIG can be told from step 300 of 500" in words(shown)
    assert "chance" not in words(shown)


@pytest.mark.parametrize(
    ("shape", "answer"),
    [
        ({"settled": 500}, "cannot be told at any earlier step"),
        ({"seeds": 1}, "With so few runs"),
        ({"seeds": 1, "strengths": 1}, "fewer than 3 runs"),
        ({"every": 500}, "share no earlier step"),
    ],
)
def test_the_answer_is_honest(shape, answer):
    assert answer in words(blocks(over_steps, evaluated(**shape)))


def test_an_order_that_is_lost_again_has_not_settled():
    order = np.arange(12.0)
    values = pd.DataFrame({1: order, 2: -order, 3: 0 * order, 4: order, 5: order})
    ranking = early_ranking(values, pd.Series(5, values.index))
    assert list(ranking.correlations["spearman"]) == pytest.approx([1, -1, np.nan, 1], nan_ok=True)
    assert ranking.settled_step == 4
    assert ranking.correlations.loc[4, "low"] < 1


@pytest.mark.parametrize("runs", [6, 30])
def test_the_correlations_interval_covers(runs):
    random = np.random.default_rng(1)
    truth, covered = 6 / np.pi * np.arcsin(0.8 / 2), []  # Spearman's ρ of a bivariate normal
    for _ in range(60):
        final = random.normal(size=runs)
        early = 0.8 * final + 0.6 * random.normal(size=runs)
        found = early_ranking(pd.DataFrame({1: early, 2: final}), pd.Series([2] * runs))
        covered.append(
            found.correlations.loc[1, "low"] <= truth <= found.correlations.loc[1, "high"]
        )
    assert np.mean(covered) >= 0.88


def test_an_axis_over_steps_counts_each_training_once():
    both = blocks(over_steps, evaluated(axes={STEPS: [200, 500]}))
    means = data(both, "scores_by_step")
    assert (len(means), set(means["runs"]), set(means["planned"])) == (4 * 5, {5}, {5})
    assert set(data(both, "early_ranking")["runs"]) == {20}
    assert "count as one run" in words(both)


@pytest.mark.parametrize(
    "training", [lambda _: {"schedule": "cosine"}, lambda steps: {"warmup_steps": steps // 10}]
)
def test_lengths_that_train_differently_are_kept_apart(training):
    results = evaluated(axes={STEPS: [200, 500]})
    results = replace(
        results,
        runs=results.runs.assign(stack_key=results.runs[STEPS].astype(str)),
        stack_settings={str(n): {"training": {"steps": n, **training(n)}} for n in (200, 500)},
    )
    means = data(blocks(over_steps, results), "scores_by_step")
    assert means.groupby(STEPS)["step"].max().to_dict() == {"200": 200, "500": 500}


def test_an_unfinished_study_does_not_join_means_of_different_runs(monkeypatch):
    results = evaluated(methods=("beta_vae",), strengths=1, seeds=4)
    reached = results.evaluations["run_id"].map(
        dict(zip(results.runs["run_id"], [0, 200, 400, 400], strict=True))
    )
    rows = results.evaluations[results.evaluations["step"] <= reached]
    results = replace(results, scores=results.scores[:0], evaluations=rows)
    lines, finish = [], over_steps.figures.plotting.finish

    def note_lines(figure, *about):
        lines.extend(list(line.get_xdata()) for line in figure.axes[0].lines)
        return finish(figure, *about)

    monkeypatch.setattr(over_steps.figures.plotting, "finish", note_lines)
    shown = drawn(blocks(over_steps, results))
    means = data(shown, "scores_by_step")
    assert (list(means["runs"]), set(means["planned"])) == ([3, 3, 2, 2], {4})
    assert lines == [[100, 200], [300, 400]]
    assert "lack some of the setting's runs" in words(shown)
    assert "fewer than 3 runs have both final and earlier scores" in words(shown)


def test_a_score_that_is_only_evaluated_appears_here_alone_with_its_footnotes():
    results = evaluated(metric="sap", methods=("beta_vae",))
    results.evaluations.loc[0, "value"] = 7.5
    results = replace(results, caveats=(Caveat(dataset="sprites", scores=["sap"], text="Thin."),))
    figures = [b for b in drawn(blocks(over_steps, results)) if isinstance(b, Figure)]
    assert [each.name for each in figures] == ["scores_by_step-sprites", "early_ranking-sprites"]
    assert all(
        "† SAP on sprites: Thin." in f.caption and "7.5 in run" in f.caption for f in figures
    )
    assert set(data(blocks(summary, results), "summary")["metric"]) == {"mig"}


@pytest.mark.parametrize(("factor", "expected"), [(1, {"kl"}), (2, {"kl", "kl_diagonal"})])
def test_the_diagonal_kl_is_shown_only_where_it_differs(factor, expected):
    results = evaluated(metric="kl")
    kl = results.evaluations
    both = pd.concat([kl, kl.assign(metric="kl_diagonal", value=factor * kl["value"])])
    shown = blocks(over_steps, replace(results, evaluations=both.reset_index(drop=True)))
    assert set(data(shown, "scores_by_step")["metric"]) == expected
