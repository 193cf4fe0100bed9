from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from disbench.reports.statistics.contrasts import (
    differences,
    end_to_end,
    scored_runs,
    smallest,
    split,
)
from disbench.reports.statistics.verdicts import above, below
from disbench.reports.study import Study
from support.reports import make_results

FIXED = Study(make_results())  # it has no stopping rule


def test_the_smallest_mean_has_plain_lower_and_corrected_upper_limits():
    samples = np.random.default_rng(0).normal([[1], [2], [1.2]], [[1], [0.1], [3]], (3, 7))
    tests = [stats.ttest_1samp(sample, 0) for sample in samples]
    estimate = smallest(samples, FIXED)
    assert estimate.value == pytest.approx(samples.mean(1).min())
    assert estimate.low == pytest.approx(min(t.confidence_interval().low for t in tests))
    strict = [test.confidence_interval(1 - 0.05 / 3).high for test in tests]
    assert estimate.high == pytest.approx(min(strict))


def test_one_comparison_without_an_interval_leaves_the_smallest_without_one():
    estimate = smallest([[1, 2, 3], [5, np.nan]], FIXED)
    assert (above(estimate), estimate.reason) == ("inconclusive", "one seed gives no interval")


@pytest.mark.parametrize(
    ("means", "judge", "wrong"),
    [
        ([0], above, "supported"),
        ([0, 9, 9], above, "supported"),  # ahead of all but one
        ([0] * 5, above, "contradicted"),
        ([0] * 5, lambda estimate: above(-estimate), "supported"),  # the best of equals
        ([-1, 9, 9], lambda estimate: below(-estimate, 1), "supported"),  # a gain at its margin
    ],
)
def test_null_data_seldom_give_a_verdict(means, judge, wrong):
    trials = np.random.default_rng(0).normal(np.array(means)[:, None], 1, (100, len(means), 5))
    assert sum(judge(smallest(samples, FIXED)) == wrong for samples in trials) <= 5


def test_pairs_share_their_seed_and_settings_and_keep_gaps():
    runs = pd.DataFrame(
        {
            "seed": [0, 0, 0, 0, 0, 0, 1, 1],
            "beta": [1, 1, 2, 2, 2, 3, 1, 1],
            "alpha": [0, 8, 1, 4, 8, 8, 0, 8],
            "y": [1, 4, 10, 99, 30, 5, 2, np.nan],
        }
    )
    pairs = end_to_end(runs, "y", "alpha", ["beta"])
    assert pairs.dropna().to_dict() == {(0, 1): 3, (0, 2): 20}
    assert len(pairs) == 3
    assert differences(runs[:1], runs[6:7], "y", []).empty


@pytest.mark.parametrize("same", [[], ["width"]])
def test_a_side_that_lacks_one_of_its_settings_gives_no_difference(same):
    first = pd.DataFrame({"seed": [0, 0, 1, 1, 2, 2], "width": 64, "y": [1.0, 9.0] * 3})
    second = first.assign(y=[1, 9, 1, np.nan, 1, 9])[:-1]  # one run diverged, and one is absent
    pairs = differences(first, second, "y", same)
    assert pairs.tolist() == pytest.approx([0, np.nan, np.nan], nan_ok=True)


def test_parts_split_every_axis_that_is_not_compared():
    axes = {"model.width": [128, 64], "prior": ["a", "b"]}
    study = Study(make_results(methods=("beta_vae",), axes=axes))
    parts = list(split(study, scored_runs(study, ["mig"]), ["prior"]))
    assert [part.title for part in parts] == [f"sprites, model.width = {w}" for w in (64, 128)]
    assert [len(part.runs) for part in parts] == [12, 12]


def test_runs_without_seeds_count_as_one_seed():
    results = make_results()
    study = Study(replace(results, runs=results.runs.assign(seed=None)))
    assert scored_runs(study, [])["seed"].nunique() == 1
