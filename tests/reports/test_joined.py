"""A report of several studies pools nothing of one with another's."""

from dataclasses import replace
from datetime import UTC, datetime

import pandas as pd
import pytest

from disbench.reports.content import Table
from disbench.reports.joined import joined
from disbench.reports.sections import (
    comparison,
    differences,
    overview,
    provenance,
    run_table,
    summary,
)
from disbench.reports.study import Study
from disbench.storage.errors import StorageError
from disbench.storage.workspace.definition import Caveat
from disbench.storage.workspace.received import Provenance
from support.reports import data, make_results, words

pytestmark = pytest.mark.filterwarnings("error")


def made(name, dataset=None, shift=0.0, **arguments):
    """A study with runs of its own. `dataset` is what they store of their data."""
    results = make_results(name=name, **arguments)
    runs, scores = results.runs, results.scores
    return replace(
        results,
        runs=runs.assign(run_id=name + runs["run_id"], stack_key=name),
        scores=scores.assign(run_id=name + scores["run_id"], value=scores["value"] * (1 - shift)),
        stack_settings={name: {"dataset": dataset or {"fingerprint": "same"}}},
    )


def part(results, name, runs):
    runs = results.runs.query(runs)
    scores = results.scores[results.scores["run_id"].isin(runs["run_id"])]
    return replace(results, name=name, runs=runs, scores=scores)


def compared(*studies):
    study = Study(joined(studies), encoders=True)
    return study, list(differences.blocks(study, studies))


def table(blocks, name):
    (found,) = (block for block in blocks if isinstance(block, Table) and block.name == name)
    return found


A, B = made("a"), made("b", shift=0.5)


def test_each_method_has_the_numbers_of_its_own_study_s_report():
    study, shown = compared(A, B)
    (facet,) = study.facets
    assert facet.methods == ["beta_vae (a)", "beta_vae (b)", "factor_vae (a)", "factor_vae (b)"]
    together = data(summary.blocks(study), "summary")
    for each in (A, B):
        own = together[together["method"].str.endswith(f"({each.name})")].reset_index(drop=True)
        alone = data(summary.blocks(Study(each)), "summary")
        pd.testing.assert_frame_equal(own.drop(columns="method"), alone.drop(columns="method"))
    assert "have the same metric settings" in words(shown)
    assert not study.doubts


def test_other_metric_settings_are_listed_and_marked_wherever_the_score_is_shown():
    metrics = {"mig": {"version": 2, "train_size": 10000, "bins": 5}, "sap": B.metrics["sap"]}
    renamed = {"information": metrics["mig"], "sap": metrics["sap"]}
    other = replace(B, metrics=renamed, metric_of={"mig": "information"})
    study, shown = compared(A, other, made("c", scores=("sap",)))
    assert table(shown, "metric_differences").rows == [
        ["mig", "(computed)", "yes", "yes", "no"],
        ["mig", "bins", "not set", "5", "–"],
        ["mig", "version", "1", "2", "–"],
    ]
    assert [study.heading(name) for name in ("mig", "sap")] == ["MIG †", "SAP"]


def test_other_training_is_listed_and_a_caveat_names_its_study():
    caveat = Caveat(dataset="sprites", scores=["sap"], text="Rows repeat.")
    other = replace(B, settings={"all runs": {"training.steps": [9]}}, caveats=(caveat,))
    study, shown = compared(A, other)
    assert table(shown, "setting_differences").rows == [["training.steps", "3000", "9"]]
    assert [doubt.text for doubt in study.doubts] == ["In b: Rows repeat."]


@pytest.mark.parametrize(
    ("stored", "titles"),
    [
        ({"fingerprint": "other"}, ["sprites (a)", "sprites (b)"]),
        ({"fingerprint": "other", "size": 32}, ["sprites (size = 32)", "sprites (size not set)"]),
    ],
)
def test_one_name_for_two_contents_gives_two_datasets(stored, titles):
    study, shown = compared(A, made("b", stored))
    assert [facet.title for facet in study.facets] == titles
    assert "data of different content" in words(shown)
    assert "no dataset in common" in words(shown)


def test_an_imported_table_joins_a_dataset_by_name_with_a_warning():
    metrics = {name: {"version": 0} for name in B.metrics}
    imported = replace(B, imported=True, stack_settings={}, metrics=metrics)
    study, shown = compared(made("a", {"fingerprint": "f", "size": 32}), imported)
    assert [facet.title for facet in study.facets] == ["sprites"]
    assert "Nothing shows that the images were the same" in words(shown)
    assert ["mig, sap", "version", "1", "not recorded"] in table(shown, "metric_differences").rows


def test_shared_runs_are_shown_once_or_else_never_tested_against_themselves():
    second = part(A, "b", "method == 'beta_vae' or seed < 2")
    study, shown = compared(A, second)
    sizes = study.runs["method"].value_counts().to_dict()
    assert sizes == {"beta_vae (a, b)": 6, "factor_vae (a)": 6, "factor_vae (b)": 4}
    assert "a and b share 10 runs" in words(shown)
    chances = data(comparison.blocks(study), "probability_of_beating")
    assert chances["probability"].isna().equals(chances["method"].eq("factor_vae (a)"))
    runs = data(run_table.blocks(study), "runs")
    assert set(runs["run_id"]) == set(A.runs["run_id"])
    mig = A.scores.query("metric == 'mig' and representation == 'mean'").set_index("run_id")
    assert runs["mig"].tolist() == mig.loc[runs["run_id"], "value"].tolist()


def test_the_same_runs_scored_in_two_ways_keep_both_values():
    halved = A.scores.assign(value=A.scores["value"] / 2)
    study, _ = compared(A, replace(A, name="b", scores=halved, metrics={"mig": {"version": 2}}))
    means = study.score("mig").groupby(study.runs["method"]).mean()
    assert means["beta_vae (b)"] == pytest.approx(means["beta_vae (a)"] / 2)


def test_an_axis_of_all_studies_splits_facets_and_one_of_some_splits_methods():
    depths = {"model.depth": [1, 2]}
    first = made("a", methods=("beta_vae",), axes=depths | {"model.width": [8, 16]})
    study, _ = compared(first, made("b", methods=("beta_vae",), axes=depths))
    assert [facet.axis_values for facet in study.facets] == [{"model.depth": v} for v in "12"]
    names = [f"beta_vae ({each})" for each in ("a, width = 8", "a, width = 16", "b")]
    assert all(facet.methods == names and not facet.pooling for facet in study.facets)


def test_origins_are_all_that_tells_two_workspaces_apart():
    provenance_ = Provenance(
        exported_at=datetime(2026, 1, 2, tzinfo=UTC),
        disbench="1.0",
        libraries={"torch": ["2.9"]},
        hardware=["H100"],
        commands=[],
    )

    def received(seeds):
        origin = A.runs["seed"].isin(seeds).map({True: "lab", False: None})
        runs = A.runs.assign(origin=origin).sample(frac=1, random_state=len(seeds))
        return Study(replace(A, runs=runs, origins={"lab": provenance_}))

    here, there = received([0]), received([1, 2])
    assert "4 runs from lab" in words(overview.blocks(here))
    assert table(provenance.blocks(here), "origins").rows == [
        ["this workspace", "–", "8"],
        [
            "lab",
            "Exported: 2026-01-02, by disbench 1.0. Hardware: H100. Libraries: torch 2.9.",
            "4",
        ],
    ]
    ours, theirs = (data(run_table.blocks(each), "runs") for each in (here, there))
    assert ours.pop("origin").eq("lab").equals(ours["seed"].eq(0))
    pd.testing.assert_frame_equal(ours, theirs.drop(columns="origin"))


def test_scores_on_different_data_never_stand_together():
    first, second = (replace(made(name), data="held_out") for name in "ab")
    assert joined([first, second]).data == "held_out"
    with pytest.raises(StorageError, match="a on held_out and c on full"):
        joined([first, made("c")])
