"""The claims and sections of Chen, Wang and Zou 2022."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from disbench.reports.papers.chen2022 import capacity, groupings
from disbench.reports.papers.chen2022.claims import JUDGES
from disbench.reports.statistics.intervals import over_seeds
from disbench.reports.statistics.verdicts import above
from disbench.reports.study import Study
from disbench.studies.planning.claims import known_claims
from support.planted_grids import (
    PAPER_GROUPINGS,
    capacity_runs,
    capacity_study,
    findings,
    methods_study,
    noise,
    results_of,
    verdicts,
    with_scores,
)
from support.reports import data, make_results

V = [0.9, 0.5, 0.2, 0.5, 0.9]


COEFFICIENTS = np.array([1, 2, 3, 4, 6]) / 6


STEPS = np.arange(8)


NULLS = {
    "flat": np.full(8, 0.5),
    "falling": 0.9 - 0.1 * STEPS,
    "rising": 0.2 + 0.1 * STEPS,
    "decay": 0.3 + 0.7 * np.exp(-STEPS),
    "plateau": np.maximum(0.9 - 0.3 * STEPS, 0.4),
}


WIDE_V = 0.2 + 0.2 * abs(STEPS - 3)


def runs_of(results):
    (part,) = groupings.capacity_parts(Study(results), ["elbo", "mig"])
    return part.runs


def simulated_winners(random, peaks, seeds, series):
    elbo = -5 * abs(COEFFICIENTS - peaks[:, None]) + random.normal(size=(seeds, series, 8, 5))
    return COEFFICIENTS[elbo.argmax(-1)]


@pytest.mark.parametrize(("seeds", "series"), [(6, 2), (20, 32)])
@pytest.mark.parametrize("shape", [*NULLS, "shuffled"])
def test_other_shapes_are_seldom_called_a_v(shape, seeds, series):
    random = np.random.default_rng(0)
    supported = 0
    for _ in range(100):
        best = simulated_winners(random, NULLS.get(shape, WIDE_V), seeds, series)
        best = random.permuted(best, axis=-1) if shape == "shuffled" else best
        best[random.random(best.shape) < 0.05] = np.nan
        supported += above(groupings.v_depth(best)[0]) == "supported"
    assert supported <= 5


def test_the_depth_is_measured_on_other_seeds_than_locate_it():
    best = simulated_winners(np.random.default_rng(0), WIDE_V, 12, 8)
    assert above(groupings.v_depth(best)[0]) == "supported"
    best[1::2, :, 5] = 0
    estimate, lowest = groupings.v_depth(best)
    tested = best[::2].mean(1)
    tests = [stats.ttest_rel(tested[:, end], tested[:, 5]) for end in (0, -1)]
    assert lowest == 5
    assert estimate.low == pytest.approx(min(test.confidence_interval().low for test in tests))


@pytest.mark.parametrize(
    ("name", "best", "sign", "verdict"),
    [
        ("best_grouping_is_v_shaped", V, 1, "supported"),
        ("best_grouping_is_v_shaped", [0.1, 0.7, 0.9, 0.7, 0.1], 1, "contradicted"),
        ("grouping_beats_tc_vae", V, 1, "supported"),
        ("grouping_beats_tc_vae", [0] * 5, 1, "contradicted"),
        ("best_grouping_rises_with_strength", V, 1, "supported"),
        ("best_grouping_rises_with_strength", V, -1, "contradicted"),
        ("grouped_mig_grows_faster", V, 1, "supported"),
        ("grouped_mig_grows_faster", V, -1, "contradicted"),
    ],
)
def test_planted_effects_are_found(name, best, sign, verdict):
    results = capacity_study(capacity_runs(betas=(1, 6)), best, sign)
    assert set(verdicts(results, name)) == {verdict}


@pytest.mark.parametrize(
    ("lead", "verdict"), [(0.05, "supported"), (0, "inconclusive"), (-0.05, "contradicted")]
)
def test_the_mig_must_beat_the_best_baseline(lead, verdict):
    assert verdicts(methods_study(lead), "grouped_mig_beats_baselines") == [verdict] * 2


@pytest.mark.slow
def test_the_best_of_equal_groupings_seldom_beats_tc_vae():
    runs = capacity_runs(widths=2, betas=(2,))
    runs, random = runs_of(results_of(runs, elbo=0.0)), np.random.default_rng(0)
    pairs = groupings.gains_over_single(runs, "elbo")
    contest = pairs.groupby(["seed", "capacity"]).ngroup()
    supported = 0
    for _ in range(100):
        pairs["gain"] = random.normal(size=len(pairs)) - random.normal(size=16)[contest]
        supported += above(over_seeds(groupings.held_out_gains(pairs))) == "supported"
    assert supported <= 5


def test_the_mig_slope_matches_a_regression_without_coefficient_one():
    runs = capacity_runs(betas=(2,))
    runs["y"] = noise(runs, 0.01) + np.log2(runs["model.width"]) * 0.01
    mig = runs.pop("y")
    (finding,) = findings(results_of(runs, mig=mig), "grouped_mig_grows_faster")
    cube = mig.to_numpy().reshape(5, 5, 8)  # group size, capacity, seed
    leads = np.polyfit(np.arange(5), cube[1:4].mean(0) - cube[0], 1)[0]
    assert finding.estimate.value == pytest.approx(leads.mean())
    assert finding.estimate.low == pytest.approx(
        stats.ttest_1samp(leads, 0).confidence_interval()[0]
    )
    assert finding.verdict == "inconclusive"


def test_the_papers_groupings_give_its_reference_levels():
    runs = capacity_runs(PAPER_GROUPINGS, widths=1, betas=(2,), seeds=1)
    assert len(runs) == 31
    single, chance = groupings.reference_levels(runs_of(results_of(runs, elbo=0.0)))
    assert (round(single, 4), round(chance, 2)) == (0.1786, 0.52)


def test_diverged_runs_lose_missing_ones_void_the_contest_and_ties_share_it():
    runs = capacity_runs(widths=1, betas=(2,), seeds=5)
    size, seed = runs["method.group_size"], runs["seed"]
    runs.loc[(seed == 1) & (size == 6) | (seed == 4), "status"] = "diverged"
    runs.loc[(seed == 2) & (size == 1), "status"] = "queued"
    elbo = size.mask((seed == 3) & (size == 3), 6).astype(float)
    won = groupings.winners(runs_of(results_of(runs, elbo=elbo)))
    assert won["coefficient"].tolist() == pytest.approx(
        [1, 4 / 6, np.nan, 0.75, np.nan], nan_ok=True
    )


def test_groupings_that_are_absent_at_one_width_make_no_v():
    runs = capacity_runs(seeds=12)
    runs = runs[(runs["model.width"] != 100) | (runs["method.group_size"] <= 3)]
    results = results_of(runs, elbo=runs["method.group_size"] + noise(runs, 1))
    won = groupings.winners(runs_of(results))
    assert won["coefficient"].isna().equals(won["capacity"] == 3)
    assert verdicts(results, "best_grouping_is_v_shaped") == ["inconclusive"]


def test_gaps_do_not_move_a_balanced_mean():
    values = np.random.default_rng(0).normal([[0], [100]], 1, (3, 2, 6))  # point, size, seed
    values[1, 1, :3] = values[2, 0] = np.nan
    index = pd.MultiIndex.from_product(map(range, values.shape), names=["point", "size", "seed"])
    frame = pd.DataFrame({"y": values.ravel()}, index).reset_index()
    whole, gappy, lacking = groupings.balanced_means(frame, "y", ["point"], ["size"]).itertuples()
    interval = stats.ttest_1samp(values[0].mean(0), 0).confidence_interval()
    assert (whole.low, whole.high) == pytest.approx(interval)
    assert gappy.mean == pytest.approx(np.nanmean(values[1], axis=1).mean())
    assert gappy.high - gappy.low < 5
    assert np.isnan(lacking.mean)


def test_every_claim_has_a_judge_that_ignores_other_studies():
    claims = [claim for claim in known_claims().values() if claim.paper == "chen2022"]
    assert {claim.name for claim in claims} == set(JUDGES)
    study = Study(make_results(methods=("beta_tc_vae", "beta_vae"), scores=("mig", "elbo")))
    assert not [finding for claim in claims for finding in JUDGES[claim.name](study, claim)]


def test_the_trajectory_its_fit_and_the_region_match_a_plain_calculation():
    results = capacity_study(capacity_runs(seeds=4, betas=(2,)), [0.9, 0.5, 0.2, 0.5, 0.9])
    blocks, runs = list(capacity.blocks(Study(results))), with_scores(results)
    best = runs.loc[runs.groupby(["model.width", "seed"])["elbo"].idxmax()]
    expected = best.groupby("model.width")["method.group_size"].mean().to_numpy() / 6
    assert data(blocks, "best_grouping")["mean"].tolist() == pytest.approx(expected)
    (a, b, _), *_ = np.linalg.lstsq(np.vander(np.arange(1, 6), 3), expected)
    assert data(blocks, "best_grouping_fit")["vertex_capacity"][0] == pytest.approx(-b / (2 * a))
    region = data(blocks, "omniscient_region").query("omniscient")
    assert region[["width", "group_size"]].to_numpy().tolist() == [[400, 4], [400, 6]]
    grouped = runs[runs["method.group_size"].isin([2, 3, 4])].groupby("model.width")["mig"].mean()
    line = data(blocks, "mig_by_capacity").query("metric == 'mig' and method == 'beta_stcvae'")
    assert line["mean"].tolist() == pytest.approx(grouped.tolist())
