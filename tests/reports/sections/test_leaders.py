"""The first screen and the leaderboard, against plain calculations and planted effects."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from disbench.reports.content import Table
from disbench.reports.sections.leaders import answer, tables
from disbench.reports.statistics import across_tasks
from disbench.reports.statistics.intervals import Estimate, mean_text, over_seeds
from disbench.reports.statistics.leaderboard import leaderboard
from disbench.reports.study import Study
from disbench.storage.workspace.declarations import (
    Declarations,
    MethodDeclaration,
    ScoreDeclaration,
)
from disbench.storage.workspace.definition import Compare
from support.reports import blocks, data, make_results, with_encoders, words

METHODS = ("beta_vae", "factor_vae", "beta_tc_vae")


def planted(levels, noise=0.01, seed=0, **design):
    """Each method's scores scatter about its level."""
    results = make_results(**{"methods": METHODS, "strengths": 1, "seeds": 6} | design)
    methods = results.scores["run_id"].map(results.runs.set_index("run_id")["method"])
    scatter = np.random.default_rng(seed).normal(0, noise, len(methods))
    values = methods.map(dict(zip(METHODS, levels, strict=True))) + scatter
    return replace(results, scores=results.scores.assign(value=values))


def boards(results):
    shown = tables.blocks(Study(results, encoders=True))
    return {block.name: block for block in shown if isinstance(block, Table)}


def test_a_cell_has_the_held_out_seeds_at_the_strength_that_the_others_chose():
    results = make_results(strengths=3, seeds=8)
    rows = results.scores.query("metric == 'sap' and representation == 'mean'").merge(results.runs)
    for row in data(blocks(tables, results), "leaderboard").query("metric == 'sap'").itertuples():
        own = rows[rows["method"] == row.method]
        best = own.query("seed % 2 == 1").groupby("strength")["value"].mean().idxmax()
        values = own.query(f"seed % 2 == 0 and strength == {best}")["value"]
        ends = np.clip(stats.ttest_1samp(values, 0).confidence_interval(), 0, 1)
        assert (row.seeds, row.mean, row.low, row.high) == pytest.approx((4, values.mean(), *ends))
        assert row.setting.endswith(f"= {best:g}")


@pytest.mark.parametrize(
    ("values", "text"),
    [
        ([0.54], "0.540"),
        ([0.45, 0.63], "0.540 (0.450 and 0.630)"),
        ([0.5, 0.51, 0.52], "0.510 ± 0.025"),
        ([0.9, 0.95, 1.0], "0.950 (0.826 to 1.000)"),
        ([50, 51, 52], "51.000 ± 2.484"),  # percentages, to which the range does not apply
    ],
)
def test_an_interval_respects_the_range_and_two_seeds_are_shown(values, text):
    estimate = over_seeds(values).within((0, 1))
    assert mean_text(estimate, len(values), (min(values), max(values)), ".3f") == text


def test_the_answer_says_who_leads_and_how_surely():
    sure = words(blocks(answer, planted([0.2, 0.5, 0.3])))
    assert "FactorVAE has the best mean on MIG and SAP. All these leads are beyond chance" in sure
    assert "attention" not in sure
    assert "could be chance" in words(blocks(answer, planted([0.2, 0.5, 0.499])))
    assert "No method leads" in words(blocks(answer, planted([0.2] * 3, noise=0)))


def test_among_equal_methods_a_lead_seldom_holds():
    held = 0
    for seed in range(30):
        study = Study(planted([0.5] * 3, seed=seed, scores=("mig",)))
        found = leaderboard(study)
        held += found.lead_holds(study, found.boards[0], "mig")
    assert held <= 1


def test_diverged_runs_earn_no_sure_lead():
    results = planted([0.2, 0.5, 0.3], scores=("mig",))
    lost = results.runs.query("method == 'factor_vae' and seed > 2")
    results.runs.loc[lost.index, "status"] = "diverged"
    kept = results.scores[~results.scores["run_id"].isin(lost["run_id"])]
    text = words(blocks(answer, replace(results, scores=kept)))
    assert "that lead could be chance" in text and "3 diverged" in text


def test_bold_follows_the_direction_and_marks_follow_the_tests():
    results = replace(
        planted([0.2, 0.5, 0.3], scores=("mig", "error")),
        compare=Compare(reference="beta_tc_vae", scores=["mig", "error"]),
        declarations=Declarations(
            scores={"error": ScoreDeclaration(label="Error", higher_is_better=False)},
            methods={"factor_vae": MethodDeclaration(label="F", supervision="pairs", place=20)},
        ),
    )
    table = boards(results)["leaderboard-sprites"]
    assert [row[0] for row in table.rows] == ["β-VAE", "F (weak sup.)", "β-TCVAE"]
    assert table.bold == [(1, 1), (0, 2)]
    marks = [[cell[-1].strip("0123456789") for cell in row[1:]] for row in table.rows]
    assert marks == [["*", "‡"], ["‡", "*"], ["", ""]]
    assert "β-TCVAE wins 2 and loses 2." in words(blocks(answer, results))


def test_the_true_factors_do_not_compete():
    results = with_encoders(planted([0.2, 0.5, 0.3]), [("truth", 0, {}, 0.99)])
    oracle = MethodDeclaration(label="Truth", supervision="labels", is_encoder=True, seeded=False)
    table = boards(replace(results, declarations=Declarations(methods={"truth": oracle})))
    assert table["leaderboard-sprites"].rows[-1] == ["Truth (supervised)", "0.990", "0.990"]
    assert table["leaderboard-sprites"].bold == [(1, 1), (1, 2)]


def test_a_shared_axis_splits_the_boards_and_a_methods_own_is_tuned():
    axes = {"model.width": [128, 64], "method.gamma": [1, 2]}
    found = boards(make_results(datasets=("set10", "Set2"), axes=axes))
    assert list(found) == [
        "interquartile_means",
        *(f"leaderboard-set{n}-model-width-{width}" for n in (2, 10) for width in (64, 128)),
    ]
    assert {len(table.rows) for table in found.values()} == {2}


def test_a_lone_method_has_a_row_for_each_setting_and_says_what_it_pools():
    results = make_results(methods=METHODS[:1], seeds=1, axes={"model.width": range(1, 33)})
    (table,) = boards(results).values()
    assert "Pooled over model.width" in table.caption
    rows = results.scores.query("metric == 'mig' and representation == 'mean'").merge(results.runs)
    means = rows.groupby("strength")["value"].mean().items()
    assert [row[:2] for row in table.rows] == [
        [f"β-VAE (beta = {b:g})", f"{m:.3f}"] for b, m in means
    ]


def test_the_interquartile_mean_and_the_profile_match_their_definitions():
    scores = np.random.default_rng(0).random((8, 5)).round(1)
    assert across_tasks.interquartile_mean(scores).value == pytest.approx(
        np.sort(scores, axis=None)[10:30].mean()
    )
    thresholds = np.array([-1, 0.3, 0.5, 1])
    share, low, high = across_tasks.profile(scores, thresholds)
    assert share == pytest.approx([(scores > each).mean() for each in thresholds])
    assert np.all((low <= share) & (share <= high))
    assert across_tasks.interquartile_mean(scores[:2]).reason == across_tasks.FEW_SEEDS


def test_the_bootstrap_keeps_tasks_apart_and_covers_the_true_mean():
    fixed = np.tile([0.1, 0.4, 0.6, 0.9], (5, 1))
    assert across_tasks.interquartile_mean(fixed) == Estimate(0.5, 0.5, 0.5)
    random = np.random.default_rng(0)
    samples = (random.normal([0.4, 0.5, 0.6], 0.1, (20, 3)) for _ in range(100))
    covered = sum(e.low < 0.5 < e.high for e in map(across_tasks.interquartile_mean, samples))
    assert 88 <= covered <= 99
