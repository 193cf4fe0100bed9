"""The claims of Chen, Wang and Zou 2022, on planted results."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from disbench.reports.judgements import judge_contrasts
from disbench.reports.papers.chen2022 import groupings, v_shape
from disbench.reports.papers.chen2022.claims import JUDGES
from disbench.reports.statistics.intervals import over_seeds
from disbench.reports.statistics.verdicts import above
from disbench.reports.study import Study
from disbench.storage.workspace.stopping import Stopping
from disbench.studies.planning.claims import known_claims
from support.planted_grids import (
    PAPER_GROUPINGS,
    capacity_runs,
    capacity_study,
    findings,
    methods_study,
    noise,
    results_of,
    trained,
    verdicts,
    watched,
)
from support.reports import make_results

SHAPE, BEATS = "best_grouping_is_v_shaped", "grouping_beats_tc_vae"
RISES, GROWS = "best_grouping_rises_with_strength", "grouped_mig_grows_faster"
LEADS = "grouped_mig_beats_baselines"
# The best coefficient at the widths 25 to 800.
V, FLAT = [1, 0.5, 0.2, 0.2, 0.5, 1], [0.5] * 6
FALLING, FINEST = [1, 1, 1, 1, 1, 0.1], [0] * 6
RUNS = capacity_runs(widths=6, betas=(1, 6), seeds=9, datasets=("cars3d",))
NARROW = RUNS[RUNS["model.width"] != 400].assign(
    **{"model.width": lambda runs: runs["model.width"].clip(upper=400)}
)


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


@pytest.mark.parametrize("shape", [*NULLS, "shuffled"])
def test_other_shapes_are_seldom_called_a_v(shape):
    random = np.random.default_rng(0)
    supported = 0
    for seeds, series in [(6, 2), (20, 32)] * 60:
        best = simulated_winners(random, NULLS.get(shape, WIDE_V), seeds, series)
        best = random.permuted(best, axis=-1) if shape == "shuffled" else best
        best[random.random(best.shape) < 0.05] = np.nan
        supported += above(v_shape.v_depth(best, np.arange(seeds) % 3 == 1)[0]) == "supported"
    assert supported <= 0.05 * 120


def test_the_depth_is_measured_on_other_seeds_than_locate_it():
    best = simulated_winners(np.random.default_rng(0), WIDE_V, 12, 8)
    choosing = np.arange(12) % 3 == 1
    assert above(v_shape.v_depth(best, choosing)[0]) == "supported"
    best[choosing, :, 5] = 0
    estimate, lowest = v_shape.v_depth(best, choosing)
    tested = best[~choosing].mean(1)
    tests = [stats.ttest_rel(tested[:, end], tested[:, 5]) for end in (0, -1)]
    assert lowest == 5
    assert estimate.low == pytest.approx(min(test.confidence_interval().low for test in tests))


def test_a_v_is_not_contradicted_because_the_choosing_seeds_missed_its_minimum():
    peaks = np.array([0.5, 0.2, 0.2, 0.5, 1, 1, 1, 1])
    best = simulated_winners(np.random.default_rng(0), peaks, 12, 8)
    choosing = np.arange(12) == 1
    best[choosing, :, 5] = 0
    estimate, lowest = v_shape.v_depth(best, choosing)
    assert lowest == 5 and estimate.value < -0.2
    assert above(estimate) == "inconclusive"


@pytest.mark.parametrize(
    ("name", "best", "sign", "verdict"),
    [
        (SHAPE, V, 1, "supported"),
        (SHAPE, [0.1, 0.7, 0.9, 0.9, 0.7, 0.1], 1, "contradicted"),
        (SHAPE, FALLING, 1, "contradicted"),
        (SHAPE, FLAT, 1, "inconclusive"),
        (BEATS, V, 1, "supported"),
        (BEATS, FINEST, 1, "contradicted"),
        (BEATS, [0.25] * 6, 0, "inconclusive"),
        (RISES, FLAT, 1, "supported"),
        (RISES, FLAT, -1, "contradicted"),
        (RISES, FLAT, 0, "inconclusive"),
        (GROWS, V, 1, "supported"),
        (GROWS, V, -1, "contradicted"),
        (GROWS, V, 0, "inconclusive"),
    ],
)
def test_planted_effects_are_found(name, best, sign, verdict):
    assert set(verdicts(capacity_study(RUNS, best, sign), name)) == {verdict}


@pytest.mark.parametrize(
    ("lead", "verdict"), [(0.05, "supported"), (0, "inconclusive"), (-0.05, "contradicted")]
)
def test_the_mig_by_group_must_beat_the_best_baseline(lead, verdict):
    assert verdicts(methods_study(lead), LEADS) == [verdict]


def without(results, score):
    return replace(results, scores=results.scores[results.scores["metric"] != score])


def noisy_ends():
    """β-TCVAE is best at every width, but at the ends noise hides that."""
    is_end = RUNS["model.width"].isin([25, 800])
    elbo = -RUNS["method.group_size"] + noise(RUNS, 1) * is_end.map({True: 100, False: 0.5})
    return capacity_study(RUNS, V, elbo=elbo)


SIZE = RUNS["method.group_size"]
V_IN_EQUATION_7 = -100 * abs(SIZE / 6 - RUNS["model.width"].isin([25, 800]))
UNFAIR = {
    "small images": (BEATS, lambda: trained(capacity_study(RUNS, V), resolution=32), "32 pixels"),
    "a collapsed width": (
        SHAPE,
        lambda: capacity_study(RUNS, V, kl=10.0 * (RUNS["model.width"] > 25)),
        "at width 25: 90 of 90 runs collapsed",
    ),
    "no evaluations": (SHAPE, lambda: trained(capacity_study(RUNS, V), 2000), "add evaluate"),
    "a loss without evaluations": (
        BEATS,
        lambda: trained(capacity_study(RUNS, FINEST), 2000),
        "add evaluate",
    ),
    "a moving winner": (
        SHAPE,
        lambda: watched(capacity_study(RUNS, V), capacity_study(RUNS, [*V[:5], 0.2])),
        "at width 800 still rose",
    ),
    "a loss on dSprites": (
        BEATS,
        lambda: capacity_study(RUNS.assign(dataset="dsprites"), FINEST),
        "figure 2",
    ),
    "noise at the ends": (SHAPE, noisy_ends, "may be noise"),
    "only a left arm": (SHAPE, lambda: capacity_study(NARROW, FALLING[1:]), "other arm"),
    "a V in equation 7": (
        SHAPE,
        lambda: capacity_study(RUNS, FALLING, tc_within_groups=V_IN_EQUATION_7),
        "may be its equation 7",
    ),
    "no equation 7": (
        SHAPE,
        lambda: without(capacity_study(RUNS, FALLING), "tc_within_groups"),
        "add the metric grouped_tc",
    ),
    "a penalty that fails": (
        RISES,
        lambda: capacity_study(RUNS, FLAT, tc_between_groups=RUNS["strength"]),
        "penalises the TC between groups",
    ),
    "one group holds all": (
        GROWS,
        lambda: capacity_study(RUNS, V, largest_group_share=0.95),
        "inflates the MIG",
    ),
    "a fall at small widths": (GROWS, lambda: capacity_study(NARROW, V, -1), "widths end at 400"),
    "a loss at small widths": (LEADS, lambda: methods_study(-0.05, widths=[64]), "end at 64"),
    "a weak baseline": (LEADS, lambda: methods_study(0.05, gaussian_tc=3.0), "discriminator"),
}


@pytest.mark.parametrize("case", UNFAIR)
def test_an_unfair_test_gives_no_verdict_and_says_why(case):
    name, make, reason = UNFAIR[case]
    found = findings(make(), name)
    assert {finding.verdict for finding in found} == {"not tested"}
    assert all(reason in finding.unmet and "; " not in finding.unmet for finding in found)


@pytest.mark.parametrize(
    ("name", "make"),
    [
        (BEATS, lambda: trained(capacity_study(RUNS.assign(dataset="dsprites"), V), 2000)),
        (BEATS, lambda: trained(capacity_study(RUNS.assign(dataset="mnist"), V), resolution=28)),
        (SHAPE, lambda: watched(capacity_study(RUNS, V), capacity_study(RUNS[::-1], V))),
        (LEADS, lambda: methods_study(0.05, widths=[64])),
    ],
)
def test_a_small_study_can_still_support_a_claim(name, make):
    assert set(verdicts(make(), name)) == {"supported"}


def test_arms_are_tested_apart_and_each_test_names_its_runs():
    arm = (RUNS["strength"] == 1) & (RUNS["model.width"] == 100)
    runs = RUNS[arm | (RUNS["strength"] == 6)]
    gain = runs["method.group_size"] * np.where(runs["strength"] == 1, -2, 2)
    results = capacity_study(runs, V, elbo=gain + noise(runs, 1))
    weak, strong = findings(results, BEATS)
    assert (weak.scope, weak.verdict) == ("12 latents, β = 1, width 100", "contradicted")
    assert (strong.scope, strong.verdict) == ("12 latents, β = 6, width 25 to 800", "supported")
    for name, used in [(SHAPE, runs["strength"] == 6), (RISES, runs["model.width"] == 100)]:
        assert set(findings(results, name)[0].runs) == set(runs["run_id"][used])


def test_no_need_denies_more_seeds_to_a_clean_first_wave():
    results = capacity_study(RUNS[RUNS["seed"] < 5], V)
    claims = tuple(known_claims()[name] for name in (SHAPE, BEATS, RISES, GROWS))
    in_waves = replace(watched(results, results), stopping=Stopping(min=5, max=50), claims=claims)
    states = [each.state for each in judge_contrasts(in_waves)]
    assert len(states) == 5 and "open" in states and "not tested" not in states


def test_only_the_first_wave_of_seeds_chooses():
    results, seeds = make_results(), pd.Series(range(12))
    in_waves = replace(results, stopping=Stopping(min=5, max=50))
    assert groupings.choosing_seeds(Study(results), seeds).tolist() == [1, 4, 7, 10]
    assert groupings.choosing_seeds(Study(in_waves), seeds).tolist() == [1, 4]


@pytest.mark.slow
def test_the_best_of_equal_groupings_seldom_beats_tc_vae():
    runs = capacity_runs(widths=2, betas=(2,))
    runs, random = runs_of(results_of(runs, elbo=0.0)), np.random.default_rng(0)
    pairs = groupings.gains_over_single(runs, "elbo")
    contest = pairs.groupby(["seed", "capacity"]).ngroup()
    choosing, supported = pairs["seed"] % 3 == 1, 0
    for _ in range(100):
        pairs["gain"] = random.normal(size=len(pairs)) - random.normal(size=16)[contest]
        gains = groupings.chosen_gains(pairs[choosing], pairs[~choosing])
        supported += above(over_seeds(gains)) == "supported"
    assert supported <= 5


def test_the_mig_slope_matches_a_regression_without_coefficient_one():
    runs = capacity_runs(betas=(2,))
    runs["y"] = noise(runs, 0.01) + np.log2(runs["model.width"]) * 0.01
    mig = runs.pop("y")
    (finding,) = findings(results_of(runs, mig_groups=mig, kl=10.0), GROWS)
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
    results = capacity_study(runs, V, elbo=runs["method.group_size"] + noise(runs, 1))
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
