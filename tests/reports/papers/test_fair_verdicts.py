"""A verdict must not rest on the tests, or the runs, that are left over."""

from dataclasses import replace

import pandas as pd
import pytest

from disbench.reports.papers.paper import ClaimTest, Need
from disbench.reports.statistics.intervals import Estimate
from disbench.reports.statistics.verdicts import Finding, overall
from disbench.reports.study import Study
from support.follow_ups import RHO, yang_results
from support.planted_grids import (
    MIXTURE,
    SPARSE,
    capacity_runs,
    capacity_study,
    findings,
    grid,
    noise,
    results_of,
    trained,
    weights_study,
)
from support.reports import make_results

LOWERS = "correlated_noise_lowers_mig"


def on_b(study, runs):
    return "too narrow" if set(runs["dataset"]) == {"b"} else None


@pytest.mark.parametrize(
    ("needs", "verdict"),
    [
        ([Need("", on_b)], "supported"),
        ([Need("", on_b, ["contradicted"])], "inconclusive"),
        ([Need("", on_b, ["contradicted"], is_exception=True)], "supported"),
        ([Need("", on_b, ["contradicted"]), Need("", on_b)], "supported"),
    ],
)
def test_a_test_that_only_its_outcome_made_unfair_counts_as_open(needs, verdict):
    outcomes = {"a": "supported", "b": "contradicted"}
    found = [Finding(name, "", "", Estimate(), each, []) for name, each in outcomes.items()]
    found = list(ClaimTest(lambda *_: found, needs)(Study(make_results(datasets="ab")), None))
    assert [overall(found), overall(found[1:])] == [verdict, "not tested"]


def unmet(results, name):
    (finding,) = findings(results, name)
    assert finding.verdict == "not tested"
    return finding.unmet


def test_the_survivors_of_a_setting_do_not_speak_for_it():
    results = yang_results(methods=["beta_vae"])
    runs = results.runs
    lost = (runs[RHO] > 0) & (runs["latent_dim"] == 20) & (runs["seed"] < 4)
    results = replace(
        results,
        runs=runs.assign(status=runs["status"].mask(lost, "diverged")),
        scores=results.scores[~results.scores["run_id"].isin(runs["run_id"][lost])],
    )
    assert unmet(results, LOWERS).startswith("40% of one setting's runs diverged")


def test_collapse_on_one_side_is_not_an_effect():
    results = yang_results(methods=["beta_vae"], sizes=[10])
    lost = results.runs.query(f"`{RHO}` > 0 and seed < 4")["run_id"]
    scores = results.scores
    values = scores["value"].mask(scores["run_id"].isin(lost), 0)
    assert "4 of 10 runs collapsed" in unmet(
        replace(results, scores=scores.assign(value=values)), LOWERS
    )


def test_each_size_of_image_has_its_own_test():
    results = yang_results(methods=["beta_vae"])
    runs = results.runs.assign(
        **{"dataset.resolution": results.runs["latent_dim"].map({10: 16, 20: 64})}
    )
    small, large = findings(replace(results, runs=runs), "correlated_noise_keeps_kl")
    assert (small.verdict, large.verdict) == ("not tested", "supported")
    assert "64 pixels a side" in large.scope


def test_yangs_estimator_of_tc_supports_nothing_alone():
    found = findings(yang_results(methods=["beta_vae"]), "correlated_noise_keeps_tc")
    assert [found[0].verdict, overall(found)] == ["supported", "inconclusive"]


def test_the_entropy_is_judged_where_the_stored_rows_can_show_its_error():
    runs = grid([{"method": "beta_vae", "strength": beta} for beta in (1, 2, 4)], 6)
    bias = 2 * (runs["strength"] == 2) + noise(runs, 0.01)
    results = results_of(runs, minibatch_entropy_bias=bias, kl=12 / runs["strength"])
    (finding,) = findings(results, "minibatch_entropy_is_biased")
    assert finding.verdict == "supported" and "β = 2" in finding.scope


def test_mathieu_is_not_contradicted_by_small_weights_or_small_images():
    runs = grid(
        [{"method": "beta_vae", "strength": beta} | MIXTURE[0] for beta in (0.01, 0.1)], seeds=6
    )
    results = results_of(runs, mmd=noise(runs, 1e-3) - runs["strength"], kl=1 / runs["strength"])
    assert "the largest β is 0.1" in unmet(results, "large_beta_mismatches_prior")
    results, working = (weights_study(SPARSE, sign) for sign in (-1, 1))
    is_loss = results.scores["metric"] == "reconstruction_loss"
    results = replace(
        results, scores=pd.concat([results.scores[is_loss], working.scores[~is_loss]])
    )
    assert "16 pixels" in unmet(trained(results, resolution=16), "sparsity_is_cheap")


def test_chens_mig_is_not_judged_on_mnist():
    results = capacity_study(capacity_runs(widths=2, betas=[2], datasets=["mnist"]), [1, 1])
    assert "measures no MIG" in unmet(results, "grouped_mig_grows_faster")
