from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr

from disbench.reports.content import Data, Table
from disbench.reports.papers.locatello2019 import (
    across_datasets,
    downstream,
    transfer,
    unsupervised_scores,
    variance_explained,
)
from disbench.reports.papers.locatello2019 import published as locatello2019
from disbench.reports.study import Study
from support.reports import data, drawn, make_results, words

SECTIONS = (variance_explained, unsupervised_scores, across_datasets, transfer, downstream)
SCORES = ("mig", "sap", "gaussian_tc", "kl", "downstream_trees_100", "downstream_trees_efficiency")


def blocks(section, results):
    return list(section.blocks(Study(results)))


def values(results, dataset, metric, representation="mean"):
    rows = results.scores.merge(results.runs)
    chosen = rows[["dataset", "metric", "representation"]] == [dataset, metric, representation]
    return rows[chosen.all(axis=1)].set_index(["method", "strength", "seed"])["value"]


def test_published_tables_average_to_37_and_59_percent():
    datasets = ["cars3d", "smallnorb", "shapes3d"]
    datasets += [f"{kind}dsprites" for kind in ("", "color_", "noisy_", "scream_")]
    method, both = (
        np.array(
            [locatello2019.published_r2(d, m, p) for d in datasets for m in locatello2019.METRICS]
        )
        for p in variance_explained.PREDICTORS
    )
    assert (method.mean(), both.mean()) == pytest.approx((0.37, 0.59), abs=0.005)
    assert (method < both).all()


def test_published_values_stand_beside_matching_datasets_only():
    results = make_results(("cars3d", "mine"), scores=("dci_disentanglement", "irs"))
    shown = blocks(variance_explained, results)
    published = data(shown, "variance_explained").dropna(subset="r2_published")
    assert published[["dataset", "metric", "predictors", "r2_published"]].values.tolist() == [
        ["cars3d", "dci_disentanglement", "method", 0.36],
        ["cars3d", "dci_disentanglement", "method_strength", 0.69],
    ]
    table = next(block for block in shown if isinstance(block, Table))
    assert [row[table.header.index("Published")] for row in table.rows] == ["36%", "–", "–", "–"]
    assert "Published" not in words(blocks(variance_explained, make_results()))


@pytest.mark.parametrize("seeds", [1, 2])
def test_variance_explained_has_an_interval_from_two_seeds(seeds):
    table = data(blocks(variance_explained, make_results(seeds=seeds)), "variance_explained")
    by_method = table[table["predictors"] == "method"]
    assert by_method[["r2", "p_value"]].notna().all(axis=None)
    assert list(by_method["r2_high"].notna()) == [seeds > 1] * 2


@pytest.mark.parametrize(
    ("section", "name"), [(unsupervised_scores, "unsupervised_scores"), (downstream, "downstream")]
)
def test_correlations_with_metrics_match_scipy(section, name):
    results = make_results(("a", "b"), scores=SCORES)
    table = data(blocks(section, results), name)
    assert len(table) == 8
    for row in table.itertuples():
        kind = "sampled" if row.score == "gaussian_tc" else "mean"
        pair = (
            values(results, row.dataset, row.score, kind),
            values(results, row.dataset, row.metric),
        )
        assert (row.spearman, row.runs) == (pytest.approx(spearmanr(*pair).statistic), 12)


def test_datasets_are_correlated_over_the_means_of_shared_settings():
    results = make_results(("a", "b", "c"), strengths=4)
    results = replace(results, runs=results.runs.iloc[4:])  # one setting, and a run of the next
    table = data(blocks(across_datasets, results), "across_datasets")
    assert list(table["settings"]) == [7, 7, 8] * 2
    for row in table.itertuples():
        means = [
            values(results, name, row.metric).groupby(level=[0, 1]).mean() for name in row[1:3]
        ]
        assert row.spearman == pytest.approx(spearmanr(pd.concat(means, axis=1).dropna()).statistic)


def test_transfer_gives_baselines_published_rates_and_reasons():
    table = data(blocks(transfer, make_results(("a", "b"))), "transfer")
    assert list(table["probability_published"]) == [0.807, 0.593, 0.549]
    assert list(table["baseline"]) == pytest.approx([(4 + 1) / (2 * 4)] * 3)
    assert "takes two datasets" in words(blocks(transfer, make_results()))
    assert "takes 3 seeds" in words(blocks(transfer, make_results(seeds=2)))
    assert "Not shown" in words(blocks(transfer, make_results(seeds=1)))


def test_sections_about_what_a_study_lacks_are_left_out():
    results = make_results(methods=("beta_vae",), strengths=1)
    assert [blocks(section, results) for section in SECTIONS[1:]] == [[]] * 4


def test_row_order_changes_no_table():
    results = make_results(("a", "b"), scores=SCORES)
    shuffled = replace(results, runs=results.runs[::-1], scores=results.scores[::-1])
    for section in SECTIONS:
        first, second = (
            [block.frame.to_csv() for block in blocks(section, each) if isinstance(block, Data)]
            for each in (results, shuffled)
        )
        assert first == second != []


@pytest.mark.parametrize("fault", ["empty", "one run", "constant", "undefined", "imported"])
def test_thin_results_give_no_figure(fault):
    results = make_results(("a", "b"), methods=("beta_vae",), scores=SCORES)
    if fault in ("empty", "one run"):
        results = replace(results, runs=results.runs[: int(fault == "one run")])
    elif fault == "imported":
        results = replace(results, runs=results.runs[::3].assign(seed=None, strength=None))
    else:
        results.scores["value"] = 0.1 if fault == "constant" else np.nan
    assert not any(callable(block) for section in SECTIONS for block in blocks(section, results))


def test_figures_are_drawn_with_odd_names_and_gaps():
    results = make_results(("<script>$a_b", "=c"), ("$m_", "beta_vae"), scores=("$x_", *SCORES))
    results.scores.loc[results.scores["metric"] == "sap", "value"] = np.nan
    results = replace(results, scores=results.scores.sample(frac=0.9, random_state=0))
    for section in (unsupervised_scores, across_datasets, downstream):
        (figure,) = drawn([block for block in blocks(section, results) if callable(block)][:1])
        assert figure.png.startswith(b"\x89PNG")
        assert "A dash is undefined" in figure.caption
        assert "$x_" in figure.source.scores
