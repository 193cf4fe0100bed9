from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from disbench.reports.colours import METHOD_COLOURS
from disbench.reports.facets import POOLED
from disbench.reports.study import Study
from disbench.storage.workspace.declarations import first_release
from support.reports import make_results


def test_datasets_and_axes_of_any_type_are_kept_apart():
    results = make_results(datasets=("b", "a"), axes={"width": [128, 64], "bias": [True, False]})
    facets = Study(results).facets
    assert [facet.title for facet in facets] == [
        f"{dataset}, width = {width}, bias = {bias}"
        for dataset in "ab"
        for width in (64, 128)
        for bias in ("false", "true")
    ]
    assert sorted(run for f in facets for run in f.runs.index) == list(results.runs["run_id"])
    assert not any(facet.pooling for facet in facets)


def test_runs_without_a_setting_have_their_own_facet():
    results = make_results(axes={"depth": [2, 3]})
    results.runs["depth"] = np.where(
        results.runs["method"] == "beta_vae", results.runs["depth"], np.nan
    )
    assert {facet.title: facet.methods for facet in Study(results).facets} == {
        "sprites, depth = 2": ["beta_vae"],
        "sprites, depth = 3": ["beta_vae"],
        "sprites, no depth": ["factor_vae"],
    }


def test_a_title_leaves_out_the_settings_of_other_priors():
    results = make_results(axes={"prior": ["normal", "student_t"], "prior.degrees": [3, 9]})
    results.runs["prior.degrees"] = results.runs["prior.degrees"].where(
        results.runs["prior"] != "normal"
    )
    assert [facet.title for facet in Study(results).facets] == [
        "sprites, prior = normal",
        "sprites, prior = student_t, prior.degrees = 3",
        "sprites, prior = student_t, prior.degrees = 9",
    ]


def test_an_axis_with_too_many_values_is_pooled_and_named():
    facets = Study(make_results(axes={"width": range(32), "net": ["conv", "mlp"]})).facets
    assert [f.axis_values for f in facets] == [{"width": POOLED, "net": n} for n in ("conv", "mlp")]
    assert all("Pooled over width." in facet.caption("") for facet in facets)


def test_a_methods_own_override_is_named_but_does_not_part_it_from_the_others():
    results = make_results()
    results.runs["steps"] = np.where(results.runs["method"] == "factor_vae", 150_000, 300_000)
    (facet,) = Study(replace(results, axes=("steps",))).facets
    assert facet.methods == ["beta_vae", "factor_vae"]
    assert "steps" in facet.caption("")


def test_names_that_look_alike_get_distinct_safe_file_names():
    names = ("a/b", "A/B", "a b", "../..", "猫", "x" * 300)
    slugs = [facet.slug for facet in Study(make_results(datasets=names)).facets]
    assert len(set(slugs)) == len(names)
    assert all(slug.replace("-", "").isalnum() and len(slug) < 120 for slug in slugs)


def test_a_method_keeps_its_colour_in_any_study():
    alone = Study(make_results(methods=("factor_vae",)))
    mixed = Study(make_results(methods=("mine", "yours", "beta_vae", "factor_vae")))
    assert alone.colour("factor_vae") == mixed.colour("factor_vae")
    assert len(set(map(mixed.colour, mixed.methods))) == 4
    assert set(METHOD_COLOURS) >= {each.place for each in first_release().methods.values()}
    assert len(set(METHOD_COLOURS.values())) == len(METHOD_COLOURS)


@pytest.mark.parametrize("axis", ["model.noise_correlation", "prior.name", "model.likelihood"])
@pytest.mark.parametrize("datasets", ["abcd", "abcdefg"])
def test_axes_that_change_the_model_are_split_first(axis, datasets):
    axes = {"model.latent_dim": [10, 20], axis: [0, 1]}
    facets = Study(make_results(datasets, seeds=1, axes=axes)).facets
    assert [facet.axis_values for facet in facets] == len(datasets) * [
        {"model.latent_dim": POOLED, axis: value} for value in "01"
    ]


def test_the_diagonal_kl_shows_only_where_it_differs():
    results = make_results(scores=("kl",), axes={"model.noise_correlation": [0, 0.9]})
    offset = results.runs["model.noise_correlation"]  # one score per run, in the same order
    diagonal = results.scores.assign(metric="kl_diagonal", value=results.scores["value"] - offset)
    facets = Study(replace(results, scores=pd.concat([results.scores, diagonal]))).facets
    assert [list(facet.mean) for facet in facets] == [["kl"], ["kl", "kl_diagonal"]]
