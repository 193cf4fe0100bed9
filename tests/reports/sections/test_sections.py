import statistics
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.collections import PathCollection, PolyCollection
from matplotlib.colors import to_hex
from scipy.stats import gaussian_kde, spearmanr

from disbench.reports.content import EVERYTHING, Figure, Table
from disbench.reports.figures import plotting
from disbench.reports.papers.locatello2019 import (
    metric_agreement,
    total_correlation,
    unsupervised_scores,
    variance_explained,
)
from disbench.reports.render.csv_file import render_csv
from disbench.reports.sections import distributions, overview, run_table, summary
from disbench.reports.study import Study
from disbench.storage.workspace.declarations import Declarations, first_release
from support.reports import data, drawn, make_results, words


@pytest.fixture(autouse=True)
def figures(monkeypatch):
    """The matplotlib figures by name, kept for inspection instead of being rendered."""
    figures = {}

    def keep(figure, name, caption, source=EVERYTHING):
        figures[name] = figure
        return Figure(name, caption, b"", b"", (1, 1), source)

    monkeypatch.setattr(plotting, "finish", keep)
    return figures


def blocks(section, results):
    return drawn(section.blocks(Study(results)))


def select(results, **conditions):
    rows = results.scores.merge(results.runs, on="run_id")
    for column, value in conditions.items():
        rows = rows[rows[column] == value]
    return rows


def test_variance_table_matches_least_squares_in_each_facet():
    results = make_results(datasets=("a", "b"), scores=("mig", "mine", "elbo"), axes={"w": [1, 2]})
    table = data(blocks(variance_explained, results), "variance_explained")
    assert list(table)[:6] == ["dataset", "w", "metric", "predictors", "r2", "r2_adjusted"]
    assert len(table) == 2 * 2 * 2 * 2
    for dataset, w, metric, predictors, r2, *_ in table.itertuples(index=False):
        rows = select(results, dataset=dataset, w=int(w), metric=metric, representation="mean")
        groups = rows["method"]
        if predictors == "method_strength":
            groups = groups + rows["strength"].astype(str)
        design = pd.get_dummies(groups).to_numpy(float)
        fitted = design @ np.linalg.lstsq(design, rows["value"])[0]
        assert r2 == pytest.approx(fitted.var() / rows["value"].var(ddof=0))


def test_one_seed_leaves_variance_by_strength_empty_and_says_why():
    shown = blocks(variance_explained, make_results(seeds=1))
    lines = render_csv(data(shown, "variance_explained")).decode().splitlines()
    assert lines[0].startswith("dataset,metric,predictors,r2,r2_adjusted")
    assert lines[2].startswith("sprites,mig,method_strength,,")
    assert "each group has one run" in words(shown)


def test_pooling_is_named_in_every_caption():
    results = make_results(seeds=1, scores=("mig", "sap", "gaussian_tc"), axes={"w": range(13)})
    for section in (
        total_correlation,
        metric_agreement,
        variance_explained,
        distributions,
        summary,
    ):
        captioned = [b for b in blocks(section, results) if isinstance(b, Figure | Table)]
        assert captioned
        assert all("Pooled over w." in block.caption for block in captioned)


def test_rank_correlation_uses_the_mean_representation_of_one_dataset():
    results = make_results(datasets=("a", "b"), scores=("mig", "sap", "kl"))
    table = data(blocks(metric_agreement, results), "rank_correlation")
    assert list(table["dataset"]) == ["a", "b"]
    for row in table.itertuples():
        mig, sap = (
            select(results, dataset=row.dataset, representation="mean", metric=metric)["value"]
            for metric in ("mig", "sap")
        )
        assert row.spearman == pytest.approx(spearmanr(mig, sap).statistic)


def test_summary_leaves_out_undefined_scores_and_counts_the_rest():
    results = make_results(scores=("mine",))
    results.scores.loc[0, "value"] = np.nan
    shown = blocks(summary, results)
    table = data(shown, "summary")
    assert len(table) == 2 * 2 * 2
    for row in table.itertuples():
        values = select(
            results, method=row.method, strength=row.strength, representation=row.representation
        )["value"].dropna()
        expected = (len(values), statistics.mean(values), statistics.stdev(values))
        assert (row.runs, row.mean, row.std) == pytest.approx(expected)


def test_a_score_of_the_sampled_representation_alone_is_shown():
    results = make_results(scores=("mine",))
    results = replace(results, scores=results.scores.query("representation == 'sampled'"))
    assert blocks(summary, results)[1].header[-1] == "mine, sampled"


def test_overview_counts_runs_and_explains_gaps():
    results = make_results()
    results.runs.loc[8:, "status"] = ["queued", "queued", "diverged", "done"]
    scores = results.scores[results.scores["run_id"].isin(results.runs["run_id"][:8])].copy()
    scores.loc[0, ["value", "reason"]] = [np.nan, "a factor is constant"]
    scores.loc[1, "value"] = np.inf
    shown = blocks(overview, replace(results, scores=scores, unscored={"mig": 1}))

    counts, undefined = (block for block in shown if isinstance(block, Table))
    assert counts.rows[1] == ["sprites", "FactorVAE", "0", "2", "0", "3", "0", "1", "0", "0"]
    assert [row[3] for row in undefined.rows] == ["a factor is constant", "the value is infinite"]
    for warning in ("unfinished (2 queued)", "(1 diverged)", "mig for 1 done run."):
        assert warning in words(shown)


def test_a_finished_study_has_no_warning():
    assert not any(getattr(block, "warning", False) for block in blocks(overview, make_results()))


def test_total_correlation_lines_are_the_means_at_their_labelled_strengths(figures):
    results = make_results(strengths=3, scores=("gaussian_tc",))
    blocks(total_correlation, results)
    ax = figures["total_correlation-sprites"].axes[1]
    assert (ax.get_title(), ax.get_xlabel()) == ("FactorVAE", "γ")
    assert [label.get_text() for label in ax.get_xticklabels()] == ["10", "30", "100"]
    lines = {line.get_linestyle(): line for line in ax.lines}
    for style, representation in (("-", "mean"), ("--", "sampled")):
        rows = select(results, method="factor_vae", representation=representation)
        assert lines[style].get_xdata() == pytest.approx(ax.get_xticks())
        assert lines[style].get_ydata() == pytest.approx(rows.groupby("strength")["value"].mean())


def test_many_runs_make_violins_and_few_stay_points(figures):
    results = make_results(seeds=5, scores=("mig",))
    blocks(distributions, results)
    study = Study(results)

    marks = figures["scores_by_method-sprites"].axes[0].collections
    (violins,) = (mark for mark in marks if isinstance(mark, PolyCollection))
    for position, method in enumerate(("beta_vae", "factor_vae")):
        values = select(results, method=method, representation="mean")["value"]
        sides, heights = violins.get_paths()[position].vertices.T
        assert (heights.min(), heights.max()) == pytest.approx((values.min(), values.max()))
        density = gaussian_kde(values)(heights)
        assert abs(sides - position) == pytest.approx(0.4 * density / density.max())
        assert to_hex(violins.get_facecolor()[position]) == study.colour(method).lower()

    ax = figures["scores_by_strength-sprites"].axes[0]
    (points,) = (mark.get_offsets() for mark in ax.collections if isinstance(mark, PathCollection))
    nearest = np.abs(points[:, :1] - ax.get_xticks()).argmin(axis=1)
    for index, label in enumerate(ax.get_xticklabels()):
        rows = select(results, strength=float(label.get_text()), representation="mean")
        assert sorted(points[nearest == index, 1]) == sorted(rows["value"])


def test_a_lone_method_is_drawn_by_strength_and_lone_runs_not_at_all(figures):
    results = make_results(methods=("beta_vae",), scores=("mig", "elbo"))
    blocks(distributions, results)
    assert list(figures) == ["scores_by_strength-sprites"]
    ax = figures["scores_by_strength-sprites"].axes[1]
    (points,) = (mark.get_offsets() for mark in ax.collections if isinstance(mark, PathCollection))
    for index, label in enumerate(ax.get_xticklabels()):
        rows = select(results, strength=float(label.get_text()), metric="elbo")
        assert sorted(points[points[:, 0].round() == index, 1]) == sorted(rows["value"])
    lone = make_results(methods=("beta_vae",), strengths=1, seeds=1, axes={"dataset.n": [1, 2]})
    assert blocks(distributions, lone) == []


@pytest.mark.parametrize(
    ("design", "title"),
    [({"methods": ("beta_vae",)}, "By method × strength"), ({"strengths": 1}, "By method")],
)
def test_variance_has_no_empty_or_repeated_panel(design, title, figures):
    shown = blocks(variance_explained, make_results(**design))
    assert [ax.get_title() for ax in figures["variance_explained"].axes] == [title, ""]  # a scale
    assert sum(isinstance(block, Table) for block in shown) == 1


def test_the_spread_of_one_seed_is_not_put_down_to_seeds():
    for seeds in (1, 2):
        study = Study(make_results(seeds=seeds))
        for section in (distributions, variance_explained):
            assert ("not from seeds" in words(section.blocks(study))) == (seeds == 1)


def test_with_one_metric_the_facets_share_a_figure_of_unsupervised_scores(figures):
    results = make_results(datasets=("a", "b"), scores=("mig", "kl", "elbo"))
    blocks(unsupervised_scores, results)
    ax = figures["unsupervised_scores"].axes[0]
    assert [label.get_text() for label in ax.get_xticklabels()] == ["KL", "ELBO"]
    mig, kl = (select(results, dataset="b", representation="mean", metric=m) for m in ("mig", "kl"))
    assert ax.texts[2].get_text() == f"{spearmanr(mig['value'], kl['value']).statistic:z.2f}"


def test_unified_scores_get_short_names_and_a_key():
    name = "importance_gbt_matrix.dci_completeness"
    assert Declarations().score(name).label == "Completeness (GBT)"
    assert "GBT for importance_gbt_matrix" in words(blocks(overview, make_results(scores=(name,))))


def test_only_disentanglement_scores_are_correlated_and_explained():
    others = ("dci_informativeness", "explicitness", "downstream_trees_10", "udr", "mmd")
    results = make_results(scores=("irs", "dci_completeness", "my_own", *others))
    pairs = data(blocks(metric_agreement, results), "rank_correlation")
    explained = data(blocks(variance_explained, results), "variance_explained")
    expected = {"irs", "dci_completeness", "my_own"}
    assert {*pairs["metric_a"], *pairs["metric_b"]} == set(explained["metric"]) == expected


def test_many_scores_are_drawn_by_kind_and_none_is_lost(figures):
    blocks(distributions, make_results(strengths=1, seeds=2, scores=tuple(first_release().scores)))
    titles = {
        name: [ax.get_title().replace("\n", " ") for ax in figure.axes]
        for name, figure in figures.items()
    }
    assert [title.removesuffix(" ↓") for each in titles.values() for title in each] == [
        each.label for each in first_release().scores.values()
    ]
    assert max(map(len, titles.values())) <= distributions.MAX_PANELS
    assert titles["scores_by_method-sprites.informativeness.part1"][0] == "DCI informativeness"


def test_many_facets_get_only_their_leading_scores_and_say_so():
    results = make_results(tuple("abcde"), seeds=1, scores=(*first_release().scores, "mine"))
    shown = list(distributions.blocks(Study(results)))
    drawings = [block for block in shown if callable(block)]
    assert len(drawings) == 2 * 5
    assert "“Summary of scores” has them all." in words(shown)
    by_method, by_strength = (figure.source for figure in drawn(drawings[-2:]))
    assert by_method.datasets == ["e"]
    assert (len(by_method.scores), len(by_strength.scores)) == (12, 6)
    assert {"mine", "mig", "dci_disentanglement"} < set(by_strength.scores) < set(by_method.scores)


def test_sections_without_their_scores_yield_nothing():
    results = make_results(scores=("mig",))
    assert blocks(total_correlation, results) == blocks(metric_agreement, results) == []


def test_mixing_versions_of_a_dataset_is_a_warning():
    assert "mix" not in words(blocks(overview, make_results(axes={"dataset.size": range(2)})))
    shown = blocks(overview, make_results(axes={"dataset.size": range(25)}))
    assert "mix different versions of a dataset (dataset.size)" in words(shown)


def test_a_run_table_past_its_limit_says_so_and_the_file_has_all(monkeypatch):
    monkeypatch.setattr(run_table, "MAX_CELLS", 50)
    results = make_results()
    warning, table, _ = shown = blocks(run_table, results)
    assert "first 5 of 12 runs" in warning.text
    assert {len(column.values) for column in table.columns} == {5}
    written = data(shown, "runs").set_index("run_id")
    assert len(written) == 12
    for run_id, representation, metric, value, _ in results.scores.itertuples(index=False):
        assert written.loc[run_id, metric + "_sampled" * (representation == "sampled")] == value
