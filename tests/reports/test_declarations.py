"""Reports follow what a revision declares, and take no setting for another of the same name."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pypdf import PdfReader

from disbench.reports.content import RunTable
from disbench.reports.papers.chen2022 import groupings
from disbench.reports.papers.cheng2020 import tc_estimators
from disbench.reports.papers.locatello2019 import transfer
from disbench.reports.papers.mathieu2019.decomposition import prior_parts
from disbench.reports.report import write_report
from disbench.reports.sections import comparison, example_runs, overview, run_table
from disbench.reports.study import Study
from disbench.storage.workspace.declarations import (
    Declarations,
    MethodDeclaration,
    ScoreDeclaration,
)
from support.follow_ups import Files, estimator_results
from support.planted_grids import capacity_runs, capacity_study
from support.reports import blocks, data, make_results, words

MARKUP = r"<b>$x^$ & \y"


def declaring(results, **fields):
    """The results, with the score "mine" declared."""
    score = ScoreDeclaration(**{"label": "Mine", **fields})
    return replace(results, declarations=Declarations(scores={"mine": score}))


def mirrored():
    """A score that is better when higher, and its negative, which is better when lower."""
    results = make_results(strengths=3, seeds=6, scores=("mine",))
    negated = replace(results, scores=results.scores.assign(value=-results.scores["value"]))
    return declaring(results, higher_is_better=True), declaring(negated, higher_is_better=False)


def test_two_studies_label_one_name_differently():
    results = make_results(scores=("mine",))
    studies = [Study(declaring(results, label=label)) for label in ("One", "Two")]
    labels = [study.score_label("mine") for study in [*studies, Study(results)]]
    assert labels == ["One", "Two", "mine"]


@pytest.mark.parametrize("kind", ["disentanglement", "informativeness", "diagnostic"])
def test_own_scores_of_any_kind_compare_methods_and_the_others_are_named(kind):
    shown = blocks(comparison, declaring(make_results(scores=("mig", "mine", "elbo")), kind=kind))
    assert set(data(shown, "method_comparison")["metric"]) == {"mig", "mine"}
    assert "are not compared here: ELBO." in words(shown)


def test_variants_of_other_scores_do_not_count_as_disentanglement():
    names = ["mig_variant_2", "my_own", "gaussian_tc_variant_2", "downstream_trees_50", "elbo"]
    assert Study(make_results(scores=names)).metrics == names[:2]


def test_methods_are_compared_in_the_declared_direction():
    higher, lower = (blocks(comparison, results) for results in mirrored())
    ours, theirs = (data(shown, "method_comparison") for shown in (higher, lower))
    assert list(theirs["strength"]) == list(ours["strength"])
    assert list(theirs["mean"]) == pytest.approx(list(-ours["mean"]))
    pd.testing.assert_frame_equal(*(data(s, "probability_of_beating") for s in (higher, lower)))
    assert "except for Mine" in words(lower) and "except" not in words(higher)


@pytest.mark.parametrize(
    ("section", "name", "column"),
    [(transfer, "transfer", "probability"), (example_runs, "example_runs", "run_id")],
)
def test_settings_and_runs_are_ranked_in_the_declared_direction(section, name, column):
    higher, lower = (
        data(blocks(section, replace(results, files=Files())), name) for results in mirrored()
    )
    assert list(lower[column]) == list(higher[column])


def test_the_table_of_runs_knows_which_way_is_best():
    tables = [b for each in mirrored() for b in blocks(run_table, each) if isinstance(b, RunTable)]
    assert [table.columns[-1].sign for table in tables] == [1, -1]


@pytest.mark.parametrize(
    ("supervision", "label"),
    [("none", "Mine"), ("pairs", "Mine (weak sup.)"), ("labels", "Mine (supervised)")],
)
def test_supervision_is_marked(supervision, label):
    declared = Declarations(
        methods={"mine": MethodDeclaration(label="Mine", supervision=supervision)}
    )
    results = replace(make_results(methods=("mine",)), declarations=declared)
    assert Study(results).method_label("mine") == label
    assert Study(results).method_label("ada_gvae") == "Ada-GVAE (weak sup.)"
    assert ("trains on" in words(blocks(overview, results))) == (supervision != "none")


@pytest.mark.slow
def test_declared_labels_and_kinds_show_as_text(tmp_path, unrendered):
    declared = Declarations(
        scores={"mine": ScoreDeclaration(label=f"S {MARKUP}", kind="informativeness")},
        methods={"own": MethodDeclaration(label=f"M {MARKUP}")},
    )
    results = make_results(methods=("own",), strengths=1, scores=("mine",))
    page = write_report(replace(results, declarations=declared), tmp_path).read_text()
    printed = " ".join(each.extract_text() for each in PdfReader(tmp_path / "report.pdf").pages)
    for prefix in "SM":
        assert rf"{prefix} &lt;b&gt;$x^$ &amp; \y" in page
        assert f"{prefix} {MARKUP}" in printed
    assert MARKUP not in page
    assert "<td>informativeness</td>" in page


def test_a_plugins_alpha_group_size_and_noise_correlation_are_not_the_shipped_ones():
    axes = {"method.alpha": [1, 2], "method.group_size": [2, 3], "method.noise_correlation": [0, 1]}
    study = Study(make_results(methods=("mine",), seeds=1, axes=axes))
    assert prior_parts(study, []) == groupings.capacity_parts(study, []) == []
    assert set(groupings.grouped_runs(study, [])["group_size"]) == {1}
    assert set(study.setting("model.noise_correlation", 0)) == {0}


@pytest.mark.parametrize(("architecture", "capacities"), [("mlp", [3]), ("mine", [1, 1, 1])])
def test_only_a_shipped_networks_width_is_a_capacity(architecture, capacities):
    results = capacity_study(capacity_runs(widths=3, seeds=1), [0.5] * 3)
    results = replace(
        results,
        runs=results.runs.assign(stack_key="stack"),
        stack_settings={"stack": {"model": {"architecture": architecture}}},
    )
    parts = groupings.capacity_parts(Study(results), ["elbo"])
    assert [part.runs["capacity"].max() for part in parts] == capacities


def test_another_datasets_determinant_is_not_the_gaussians():
    results = estimator_results(sizes=(2,))
    results = replace(results, stack_settings={"stack": {"dataset": {"name": "mine"}}})
    shown = blocks(tc_estimators, results)
    assert np.isnan(data(shown, "tc_estimates")["determinant"]).all()
    assert list(data(shown, "tc_estimator_bias")["runs"]) == [1, 1, 1]
