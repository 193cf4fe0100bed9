"""The first screen and the leaderboard, against plain calculations and planted effects."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from disbench.reports.content import Table
from disbench.reports.sections.leaders import answer, tables
from disbench.reports.statistics.across_tasks import FEW_SEEDS, Tasks
from disbench.reports.statistics.intervals import mean_text, over_seeds
from disbench.reports.statistics.leaderboard import leaderboard
from disbench.reports.study import Study
from disbench.storage.workspace.declarations import (
    Declarations,
    MethodDeclaration,
    ScoreDeclaration,
)
from disbench.storage.workspace.definition import Compare
from disbench.storage.workspace.stopping import Stopping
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
        held += len(leaderboard(study).boards[0].sure_leads)
    assert held <= 1


def test_diverged_runs_earn_no_sure_lead():
    results = planted([0.2, 0.5, 0.3], scores=("mig",))
    lost = results.runs.query("method == 'factor_vae' and seed > 2")
    results.runs.loc[lost.index, "status"] = "diverged"
    kept = results.scores[~results.scores["run_id"].isin(lost["run_id"])]
    text = words(blocks(answer, replace(results, scores=kept)))
    assert "that lead could be chance" in text and "3 diverged" in text
    assert (
        "left out: 3 of FactorVAE"
        in boards(replace(results, scores=kept))["leaderboard-sprites"].caption
    )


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
    assert "gamma = " in found["chosen_settings-set2-model-width-64"].rows[0][1]
    assert [name for name in found if "chosen" not in name] == [
        "interquartile_means",
        *(f"leaderboard-set{n}-model-width-{width}" for n in (2, 10) for width in (64, 128)),
    ]
    assert {len(table.rows) for table in found.values()} == {2}


def test_a_lone_method_has_a_row_for_each_setting_and_says_what_it_pools():
    results = make_results(methods=METHODS[:1], seeds=1, axes={"model.width": range(1, 33)})
    (table,) = boards(results).values()
    assert "Pooled over the values of model.width" in table.caption
    rows = results.scores.query("metric == 'mig' and representation == 'mean'").merge(results.runs)
    means = rows.groupby("strength")["value"].mean().items()
    assert [row[:2] for row in table.rows] == [
        [f"β-VAE (beta = {b:g})", f"{m:.3f}"] for b, m in means
    ]


def without(results, query):
    return replace(results, runs=results.runs.drop(results.runs.query(query).index))


def test_methods_are_pooled_over_the_values_that_all_have():
    results = planted([0.3, 0.35, 0.1], datasets="abcdefg", axes={"width": [64, 128]})
    is_wide = results.scores["run_id"].isin(results.runs.query("width == 128")["run_id"])
    results.scores.loc[is_wide, "value"] += 0.3
    results = without(results, "method == 'factor_vae' and width == 128")
    table = boards(replace(results, compare=Compare(reference="beta_vae", scores=["mig"])))
    cells = [row[1] for row in table["leaderboard-a"].rows]
    assert [float(cell[:5]) for cell in cells] == pytest.approx([0.3, 0.35, 0.1], abs=0.015)
    assert [cell.endswith("?") for cell in cells] == [False, True, True]
    assert table["leaderboard-a"].bold == [(1, 1)]


def test_a_seed_that_lacks_a_pooled_run_has_no_value():
    results = planted([0.3, 0.35, 0.1], datasets="abcdefg", axes={"width": [64, 128]})
    waiting = results.runs.query("method == 'beta_vae' and width == 128 and seed > 3")["run_id"]
    results = replace(results, scores=results.scores[~results.scores["run_id"].isin(waiting)])
    frame = data(blocks(tables, results), "leaderboard")
    assert frame.groupby("method")["seeds"].max()[["beta_vae", "factor_vae"]].tolist() == [4, 6]


def test_no_lead_holds_while_a_rival_has_no_score():
    results = planted([0.2, 0.5, 0.3], scores=("mig",))
    waiting = results.runs.query("method == 'factor_vae'")["run_id"]
    results = replace(results, scores=results.scores[~results.scores["run_id"].isin(waiting)])
    text = words(blocks(answer, results))
    assert "lack FactorVAE" in text and "beyond chance" not in text


def test_a_method_that_no_later_wave_reached_is_still_ranked():
    results = planted([0.2, 0.5, 0.3], strengths=2)
    results = replace(results, stopping=Stopping(min=6, max=20, most_runs=120))
    assert "FactorVAE has the best mean" in words(blocks(answer, results))


def test_an_ablation_of_one_method_hides_no_other():
    results = planted([0.2, 0.5, 0.3], axes={"width": [64, 128]})
    found = boards(without(results, "method != 'beta_tc_vae' and width == 128"))
    assert list(found) == ["leaderboard-sprites-width-64", "leaderboard-sprites-width-128"]


def test_the_interquartile_mean_and_the_profile_match_their_definitions():
    scores = np.random.default_rng(0).random((8, 5)).round(1)
    tasks = Tasks([pd.DataFrame(column) for column in scores.T])
    assert tasks.interquartile_mean.value == pytest.approx(stats.trim_mean(scores.ravel(), 0.25))
    thresholds = np.array([-1, 0.3, 0.5, 1])
    assert tasks.profile(thresholds)[0] == pytest.approx([(scores > t).mean() for t in thresholds])
    assert tasks.profile(thresholds, -1)[0] == pytest.approx(
        [(scores < t).mean() for t in thresholds]
    )
    uneven = Tasks([pd.DataFrame([0.2] * 9), pd.DataFrame([0.6])]).interquartile_mean
    assert (uneven.value, uneven.reason) == (pytest.approx(0.4), FEW_SEEDS)


@pytest.mark.parametrize("share_seeds", [False, True])
def test_the_bootstrap_covers_the_true_mean(share_seeds):
    random, covered = np.random.default_rng(0), 0
    for _ in range(100):
        scores = np.array([0.4, 0.5, 0.6]) + random.normal(0, 0.1, (20, 1 if share_seeds else 3))
        tables = [scores] if share_seeds else scores.T
        found = Tasks(list(map(pd.DataFrame, tables))).interquartile_mean
        covered += found.low < 0.5 < found.high
    assert 88 <= covered <= 99
