"""Encoders stand beside the methods, and the papers never see them."""

from dataclasses import replace

import pandas as pd
import pytest

from disbench.reports import report
from disbench.reports.content import Data, Table
from disbench.reports.sections import comparison, distributions, overview, summary
from disbench.reports.study import Study
from support.reports import data, make_results, with_encoders, words

pytestmark = pytest.mark.filterwarnings("error")

WIDTH = "model.width"
TRAINED = make_results(axes={WIDTH: [64, 128]})
ENCODERS = [
    ("pca", 0, {"encoder.size": 5}, 0.11),
    ("pca", 0, {"encoder.size": 20}, 0.12),
    ("truth", 0, {}, 0.99),
    *(("random", seed, {WIDTH: w}, w / 1000 + seed / 100) for w in (64, 128) for seed in (0, 1)),
]
BOTH = with_encoders(TRAINED, ENCODERS)
NAMES = ["pca (size = 5)", "pca (size = 20)", "random", "truth"]


def test_an_encoder_is_in_every_facet_whose_axes_it_lacks_and_never_pooled():
    study = Study(BOTH).with_encoders
    assert [facet.title for facet in study.facets] == [f"sprites, {WIDTH} = {w}" for w in (64, 128)]
    assert all(facet.methods == ["beta_vae", "factor_vae", *NAMES] for facet in study.facets)
    assert not any(facet.pooling for facet in study.facets)
    means = data(comparison.blocks(study), "method_comparison").query("metric == 'mig'")
    found = means.pivot(index=WIDTH, columns="method", values="mean")[NAMES]
    assert found.loc["64"].tolist() == pytest.approx([0.11, 0.12, 0.069, 0.99])
    assert found.loc["128"].tolist() == pytest.approx([0.11, 0.12, 0.133, 0.99])
    assert means.query("method == 'truth'")["low"].isna().all()


def test_the_summary_shows_an_encoder_in_each_facet_and_counts_it_once():
    study = Study(BOTH).with_encoders
    shown = list(summary.blocks(study))
    tables = [block for block in shown if isinstance(block, Table) and block.is_shown]
    assert [table.rows[-1] for table in tables] == [["truth", "–", "1/0/0/0", "0.990", "0.990"]] * 2
    assert data(shown, "summary").query("metric == 'sap'")["runs"].sum() == 2 * len(BOTH.runs)
    assert "2 methods, 4 encoders" in words(overview.blocks(study))


def test_encoders_change_nothing_in_the_sections_about_training():
    def frames(results):
        study = Study(results)
        modules = [each for each in report.SECTIONS if each not in report.COMPARISON_SECTIONS]
        found = [block for module in modules for block in module.blocks(study)]
        found += [b for b in comparison.blocks(study.with_encoders) if "seeds_needed" in str(b)]
        return {block.name: block.frame for block in found if isinstance(block, Data)}

    without, beside = frames(TRAINED), frames(BOTH)
    assert without.keys() == beside.keys() >= {"rank_correlation", "seeds_needed"}
    for name, frame in without.items():
        pd.testing.assert_frame_equal(beside[name][frame.columns], frame)


def test_figures_by_strength_leave_encoders_out():
    drawings = [each for each in distributions.blocks(Study(BOTH).with_encoders) if callable(each)]
    by_strength = [each for each in drawings if each.args[-1].startswith("scores_by_strength")]
    assert [each.args[-2] for each in by_strength] == [["beta_vae", "factor_vae"]] * 2


def test_encoders_have_a_facet_before_any_method_has_scores():
    scored = BOTH.scores[~BOTH.scores["run_id"].isin(TRAINED.runs["run_id"])]
    study = Study(replace(BOTH, scores=scored))
    assert not study.facets
    shown = {name for facet in study.with_encoders.facets for name in facet.methods}
    assert shown == set(NAMES)


def test_a_study_of_encoders_alone_gets_a_report(tmp_path, unrendered):
    page = report.write_report(with_encoders(make_results(seeds=0), ENCODERS[:3]), tmp_path)
    assert sorted(path.name for path in tmp_path.glob("figures/*.png")) == [
        "leaderboard-sprites.png",
        "scores_by_method-sprites.png",
    ]
    assert "Not shown" not in page.read_text() and "only one seed." not in page.read_text()
    assert pd.read_csv(tmp_path / "tables/runs.csv")["mig"].tolist() == [0.11, 0.12, 0.99]
    assert "method IN ('pca', 'truth')" in (tmp_path / "queries.sql").read_text()
