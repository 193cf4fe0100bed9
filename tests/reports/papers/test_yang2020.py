"""The claims and sections of Yang et al. 2020."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from disbench.reports.papers.yang2020 import correlated_noise, infogan
from disbench.reports.papers.yang2020.claims import JUDGES, relative_change
from disbench.reports.statistics.intervals import over_seeds
from disbench.reports.statistics.verdicts import below, overall, within
from disbench.studies.planning.claims import known_claims
from support.follow_ups import RHO, Files, findings, yang_results
from support.reports import blocks, data, drawn, make_results, words

LOWERS = "correlated_noise_lowers_mig"


def test_every_claim_has_a_judge_that_needs_independent_and_correlated_noise():
    assert set(JUDGES) == {n for n, claim in known_claims().items() if claim.paper == "yang2020"}
    for results in (make_results(), make_results(seeds=0), yang_results(rhos=(0.5, 0.9))):
        assert not [each for name in JUDGES for each in findings(JUDGES, name, results)]


@pytest.mark.parametrize("name", JUDGES)
def test_planted_effects_are_supported_and_their_opposites_contradicted(name):
    found = findings(JUDGES, name, yang_results())
    assert len(found) == (3 if name == LOWERS else 2)
    assert overall(found) == "supported"
    opposite = yang_results(change=-0.2, mig_change=0.1)
    assert overall(findings(JUDGES, name, opposite)) == "contradicted"


def test_mig_is_compared_within_seeds_at_the_largest_rho_and_the_settings_with_both():
    results = yang_results(methods=("factor_vae",), rhos=(0, 0.5, 0.9), sizes=(5, 10, 20))
    mig = results.scores.query("metric == 'mig'").merge(results.runs, on="run_id")
    lost = mig["run_id"][(mig["latent_dim"] == 5) & (mig[RHO] == 0.9)]
    runs = results.runs.assign(**{RHO: results.runs[RHO].replace(0, np.nan)})  # 0 is not stored
    scores = results.scores[~results.scores["run_id"].isin(lost)]
    (finding,) = findings(JUDGES, LOWERS, replace(results, runs=runs, scores=scores))
    means = mig.query("latent_dim > 5").pivot_table("value", "seed", RHO)
    expected = stats.ttest_rel(means[0.9], means[0]).confidence_interval()
    assert (finding.estimate.low, finding.estimate.high) == pytest.approx(tuple(expected))
    assert finding.scope == (
        "FactorVAE, ρ = 0.9 against 0, pooled over model.latent_dim, 10 of 60 runs lack a score"
    )


def test_a_stronger_beta_vae_is_not_the_plain_vae():
    results = yang_results(methods=("beta_vae",))
    stronger = replace(results, runs=results.runs.assign(strength=4.0))
    assert not findings(JUDGES, "correlated_noise_keeps_kl", stronger)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_relative_change_ends_where_students_test_rejects_it(sign):
    random = np.random.default_rng(0)
    before = random.normal(sign * 10, 2, 8)
    after = before + random.normal(1, 1, 8)
    estimate = relative_change(before, after)
    assert estimate.value == pytest.approx((after.mean() - before.mean()) / abs(before.mean()))
    assert estimate.low < estimate.value < estimate.high
    for end in (estimate.low, estimate.high):
        residuals = after - before - end * sign * before
        assert stats.ttest_1samp(residuals, 0).pvalue == pytest.approx(0.05)


@pytest.mark.parametrize(
    ("before", "after", "reason"),
    [
        ([], [], "no seed"),
        ([2], [3], "one seed"),
        ([0, 0], [1, 2], "is zero"),
        ([-1, 0.5, 1], [0, 0, 2], "cannot be told from zero"),
    ],
)
def test_a_relative_change_without_an_interval_says_why(before, after, reason):
    estimate = relative_change(before, after)
    assert reason in estimate.reason
    assert within(estimate, 0.1) == "inconclusive"


def test_null_data_are_seldom_supported():
    random = np.random.default_rng(0)
    before, after = random.normal(10, 1, (400, 10)) + random.normal(0, 0.3, (2, 400, 10))
    assert np.mean([below(over_seeds(each)) == "supported" for each in after - before]) <= 0.05
    for shift in (-1, 1):  # the margin
        changes = map(relative_change, before, after + shift)
        assert np.mean([within(each, 0.1) == "supported" for each in changes]) <= 0.05


@pytest.mark.filterwarnings("error")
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


@pytest.mark.filterwarnings("error")
def test_infogan_shows_the_lowest_seeds_that_are_done_at_every_rho():
    results = yang_results(methods=("infogan",), sizes=(10,), seeds=3)
    results = replace(results, files=Files(sheet="traversals"))
    lost = (results.runs["seed"] == 0) & (results.runs[RHO] > 0)
    runs = results.runs.assign(status=np.where(lost, "diverged", "done"))
    note, grids, _ = blocks(infogan, replace(results, runs=runs))
    (figure,) = drawn([grids])
    assert list(figure.source.run_ids) == runs.query("seed > 0")["run_id"].tolist()
    assert "percentile" in figure.caption
    assert "left to the eye" in note.text
    assert "no pictures are stored" in words(blocks(infogan, yang_results(methods=("infogan",))))
