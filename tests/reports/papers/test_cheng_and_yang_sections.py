from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from disbench.reports.content import Data, Figure, Note, Table
from disbench.reports.papers.cheng2020 import latent_structure, tc_estimators, tc_gap
from disbench.reports.papers.yang2020 import correlated_noise, infogan
from disbench.reports.study import Study
from support.follow_ups import RHO, Files, cheng_results, estimator_results, yang_results
from support.reports import data, drawn, make_results, words

pytestmark = pytest.mark.filterwarnings("error")

AWKWARD = "=<script>$_a$"


def small(section):
    """The least that each section shows in full."""
    if section is tc_estimators:
        return estimator_results(sizes=(2, 10))
    if section in (tc_gap, latent_structure):
        return replace(cheng_results(methods=("rtc_vae",), seeds=3), files=Files(4, 3))
    method = "infogan" if section is infogan else "factor_vae"
    results = yang_results(methods=(method,), sizes=(10,), seeds=3)
    return replace(results, scores=results.scores.query("metric == 'mig'"), files=Files())


def blocks(section, results):
    return list(section.blocks(Study(results)))


def figures(section, results):
    return [block for block in drawn(blocks(section, results)) if isinstance(block, Figure)]


SECTIONS = [tc_gap, tc_estimators, latent_structure, correlated_noise, infogan]
each_section = pytest.mark.parametrize("section", SECTIONS, ids=lambda section: section.TITLE)


@each_section
def test_a_study_about_something_else_gets_no_section(section):
    assert blocks(section, make_results(scores=("irs",))) == []
    assert blocks(section, make_results(seeds=0)) == []


@pytest.mark.parametrize(("section", "count"), list(zip(SECTIONS, [3, 1, 2, 1, 2], strict=True)))
def test_figures_bear_awkward_names_and_constant_scores(section, count):
    results = small(section)
    runs, scores = results.runs.assign(dataset=AWKWARD), results.scores.assign(value=1.0)
    shown = figures(section, replace(results, runs=runs, scores=scores))
    assert len({figure.name for figure in shown}) == count
    assert all(list(figure.source.datasets) == [AWKWARD] for figure in shown)


@pytest.mark.slow
@each_section
def test_imported_results_without_seeds_strengths_or_sizes_are_shown(section):
    results = small(section)
    runs = results.runs.assign(seed=None, strength=None, latent_dim=None)
    imported = replace(results, runs=runs, metrics={}, stack_settings={})
    assert any(isinstance(block, Figure | Table) for block in drawn(blocks(section, imported)))


@pytest.mark.parametrize("section", SECTIONS[:4])
def test_row_order_changes_no_table_and_nulls_draw_nothing(section):
    results = small(section)
    turned = replace(results, runs=results.runs[::-1], scores=results.scores[::-1])
    first, second = (
        [block.frame for block in blocks(section, each) if isinstance(block, Data)]
        for each in (results, turned)
    )
    assert first
    for ours, theirs in zip(first, second, strict=True):
        pd.testing.assert_frame_equal(ours, theirs)
    nulls = replace(results, scores=results.scores.assign(value=np.nan))
    assert all(isinstance(block, Note) for block in blocks(section, nulls))


def test_the_gap_has_students_interval_over_seeds():
    results = cheng_results(datasets=("a", "b"))
    table = data(blocks(tc_gap, results), "tc_gap").set_index(["dataset", "method"])
    tc = results.scores.merge(results.runs).query(
        "metric == 'gaussian_tc' and dataset == 'b' and method == 'factor_vae'"
    )
    tc = tc.pivot_table("value", "seed", "representation")
    expected = stats.ttest_rel(tc["mean"], tc["sampled"]).confidence_interval()
    assert table.loc[("b", "factor_vae"), ["low", "high"]].tolist() == pytest.approx(expected)


def test_the_bias_of_each_form_is_given_by_dimension_with_its_constants():
    shown = blocks(tc_estimators, estimator_results(mws=9, mss1=0.5))
    bias = data(shown, "tc_estimator_bias").set_index("dimensions").loc[4]
    assert bias[["tc_mws", "tc_mss1", "runs"]].tolist() == pytest.approx([27, 1.5, 3])
    assert bias["tc_mws_training"] == pytest.approx(27 - 3 * np.log(500 * 10_000))
    assert "B = 500 and N = 10,000" in words(shown)
    assert "Pooled over dataset.determinant." in words(shown)


def test_estimates_of_trained_models_get_a_warning_and_no_figure():
    shown = blocks(tc_estimators, estimator_results(architecture="mlp"))
    assert not any(map(callable, shown))
    assert any(isinstance(block, Note) and block.warning for block in shown)


def test_the_typical_run_has_the_median_mig_on_one_dataset():
    results = cheng_results(datasets=("cars3d", "shapes3d"), seeds=3, strengths=3)
    shown = blocks(latent_structure, replace(results, files=Files()))
    entries = data(shown, "latent_matrices")
    mig = results.scores.merge(results.runs).query("metric == 'mig' and dataset == 'shapes3d'")
    medians = mig[mig["value"] == mig.groupby("method")["value"].transform("median")]
    assert set(entries["run_id"]) == set(medians["run_id"])
    shares = entries.query("matrix == 'mutual_information_over_entropy' and value > 0")
    # Both factors share log 2 nats with a latent; they have 2 and 4 values.
    assert shares.groupby("factor")["value"].mean().to_dict() == pytest.approx(
        {"shape": 1, "size": 0.5}
    )
    assert "no representation tables" in words(blocks(latent_structure, results))
    assert not blocks(latent_structure, replace(results, imported=True))


@pytest.mark.slow
@pytest.mark.parametrize(("files", "count"), [(Files(1, 0), 1), (Files(20, 14, [AWKWARD] * 12), 2)])
def test_collapsed_and_very_wide_runs_are_drawn(files, count):
    assert len(figures(latent_structure, replace(small(latent_structure), files=files))) == count


def test_changes_by_rho_are_paired_and_pool_nothing():
    results = yang_results(strengths=2)
    table = data(blocks(correlated_noise, results), "correlated_noise")
    assert len(table) == 3 * 2 * 2 * 4  # methods, strengths, latent sizes, scores
    cell = "metric == 'kl_diagonal' and method == 'factor_vae' and strength == 10"
    cell += " and latent_dim == 20"
    kl = results.scores.merge(results.runs).query(cell).pivot_table("value", "seed", RHO)
    expected = [kl[0].mean(), *stats.ttest_rel(kl[0.9], kl[0]).confidence_interval()]
    assert table.query(cell)[["at_zero", "low", "high"]].iloc[0].tolist() == pytest.approx(expected)
    assert "nothing to compare" in words(blocks(correlated_noise, yang_results(rhos=(0.9,))))


def test_infogan_shows_the_lowest_seeds_that_are_done_at_every_rho():
    results = replace(small(infogan), files=Files(sheet="traversals"))
    lost = (results.runs["seed"] == 0) & (results.runs[RHO] > 0)
    runs = results.runs.assign(status=np.where(lost, "diverged", "done"))
    note, grids, _ = blocks(infogan, replace(results, runs=runs))
    (figure,) = drawn([grids])
    assert list(figure.source.run_ids) == runs.query("seed > 0")["run_id"].tolist()
    assert "percentile" in figure.caption
    assert "left to the eye" in note.text
    assert "no pictures are stored" in words(blocks(infogan, yang_results(methods=("infogan",))))
