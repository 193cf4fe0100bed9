import runpy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from disbench.reports.statistics.contrasts import (
    by_seed,
    mean_difference,
    shared_seeds,
    stopping_may_affect,
)
from disbench.reports.statistics.intervals import over_seeds
from disbench.reports.statistics.sequential import spent_error
from disbench.reports.study import Study
from disbench.storage.workspace.stopping import Stopping
from support import ROOT
from support.reports import make_results

RULE = Stopping(min=5, max=50)
TOOL = runpy.run_path(str(ROOT / "tools" / "simulate_stopping.py"))


@pytest.mark.parametrize(("least", "most"), [(2, 3), (3, 8), (5, 50), (49, 50), (2, 1000)])
def test_the_looks_spend_five_percent_and_fewer_seeds_spend_less(least, most):
    rule = Stopping(min=least, max=most)
    assert (rule.looks[0], rule.looks[-1]) == (least, most)
    assert sum(spent_error(rule, look) for look in rule.looks) == pytest.approx(0.05)
    later = [spent_error(rule, look - least, set_aside=least) for look in rule.looks[1:]]
    assert sum(later) == pytest.approx(0.05)
    assert np.all(np.diff([spent_error(rule, n) for n in range(2, min(most, 60) + 2)]) >= 0)


@pytest.mark.parametrize(
    ("shape", "rival"),
    [
        ("normal", "alike"),
        ("lognormal, σ = 1", "alike"),
        ("two peaks, 20% in one", "normal"),
        ("exponential", "constant"),
        ("lognormal, σ = 1", "constant"),
        ("two peaks, 30% in one", "constant"),
    ],
)
def test_at_most_five_percent_of_decisions_are_false(shape, rival):
    noise = TOOL["differences"](shape, rival, 4000, RULE.max)
    assert np.mean(TOOL["follow_rule"](noise, RULE)[0] != 0) <= 0.05


@pytest.mark.parametrize(
    ("shape", "effect"), [("normal", 1), ("two peaks, 30% in one", 1), ("lognormal, σ = 1", 1.5)]
)
def test_a_large_effect_saves_two_fifths_of_the_runs(shape, effect):
    noise = TOOL["differences"](shape, "alike", 2000, RULE.max)
    fixed = TOOL["fixed_seeds_of_equal_power"](noise, RULE)
    assert TOOL["follow_rule"](noise + effect, RULE)[1].mean() <= 0.6 * fixed


def test_the_reports_interval_is_the_one_that_was_simulated():
    study = Study(replace(make_results(), stopping=RULE))
    samples = TOOL["differences"]("exponential", "constant", 60, 20) + 0.6
    estimates = [mean_difference(study, [*sample, np.nan]) for sample in samples]
    found = [each.low > 0 for each in estimates]
    assert found == list(TOOL["decisions"](samples, RULE) > 0) and 0 < sum(found) < len(found)


def test_symmetric_values_get_students_interval_at_the_looks_level():
    values = np.linspace(-1, 3, 20)
    shares = stats.norm.sf(1.959964 * np.sqrt(50 / np.array([5, 8, 13, 20, 32, 50])))
    test = stats.ttest_1samp(values, 0)
    estimate = mean_difference(Study(replace(make_results(), stopping=RULE)), values)
    expected = test.confidence_interval(1 - 0.05 * shares[3] / shares.sum())
    assert (estimate.low, estimate.high) == pytest.approx(expected)
    assert over_seeds(values, RULE).high == pytest.approx(test.confidence_interval(1 - 0.05 / 6)[1])


def test_seeds_that_only_some_settings_have_are_left_out():
    results = make_results(seeds=8)
    runs = results.runs.query("seed < 5 or method == 'beta_vae' and strength == 1")
    study = Study(replace(results, runs=runs, stopping=RULE))
    ours = study.runs[study.runs["method"] == "beta_vae"]
    assert set(shared_seeds(study, ours)["seed"]) == set(range(5))
    assert list(by_seed(pd.Series(1.0, pd.MultiIndex.from_frame(ours))).index) == list(range(5))
    assert stopping_may_affect(study, shared_seeds(study, ours))
    assert not stopping_may_affect(study, study.runs.drop(ours.index))
