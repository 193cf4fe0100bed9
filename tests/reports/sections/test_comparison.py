"""Intervals over seeds, the summary, and the comparison of methods."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from disbench.reports.content import Table
from disbench.reports.sections import comparison, summary
from disbench.reports.statistics.comparisons import beats, entries, seeds_needed, with_roles
from disbench.reports.statistics.intervals import ONE_SEED, over_seeds, over_seeds_by
from support.reports import blocks, data, make_results, words


def table(shown, name):
    (found,) = (block for block in shown if isinstance(block, Table) and block.name == name)
    return found


def flat(results):
    return results.scores.merge(results.runs).query("representation == 'mean' and metric == 'mig'")


def t_interval(values):
    return stats.ttest_1samp(values, 0).confidence_interval()


def test_grouped_intervals_average_within_a_seed_and_match_the_single_one():
    rows = pd.DataFrame(
        {
            "group": [*"aaaabbccd"],
            "seed": [0, 0, 1, 2, 0, 0, 0, 1, 0],
            "value": [1, 3, 4, 9, 1, 2, 5, 5, np.nan],
        }
    )
    found = over_seeds_by(rows["value"], [rows["group"]], rows["seed"])
    assert tuple(found.loc["a", ["low", "high"]]) == pytest.approx(t_interval([2, 4, 9]))
    for group, values in {"a": [2, 4, 9], "b": [1.5], "c": [5, 5], "d": []}.items():
        one, row = over_seeds(values), found.loc[group]
        expected = pytest.approx([one.value, one.low, one.high], nan_ok=True)
        assert (list(row[["mean", "low", "high"]]), row["reason"]) == (expected, one.reason)


def test_summary_has_intervals_counts_and_reasons():
    results = make_results(datasets=("a", "b"), scores=("mig",))
    runs, scores = results.runs, results.scores
    runs.loc[6:, "status"] = ["done", "failed", "diverged", "queued", "planned", "failed"] * 3
    scores = scores[scores["run_id"].isin(runs["run_id"][:7])].copy()
    scores.loc[[0, 6, 8, 10], ["value", "reason"]] = [np.nan, "a factor is constant"]
    shown = blocks(summary, replace(results, scores=scores))

    frame = data(shown, "summary").query("representation == 'mean'")
    values = scores.loc[[2, 4], "value"]
    low, high = np.clip(t_interval(values), 0, 1)
    first = frame.iloc[0][["runs", "mean", "std", "low", "high"]]
    assert list(first) == pytest.approx([2, values.mean(), values.std(), low, high])
    assert list(frame["reason"][:5]) == [
        "",
        "a factor is constant",
        ONE_SEED,
        "no run is done",
        "the score has not been computed",
    ]
    assert list(frame.iloc[3][["done", "planned", "failed", "diverged"]]) == [0, 2, 1, 0]
    assert table(shown, "summary-disentanglement-a").rows == [
        [
            "β-VAE",
            "beta 1",
            "3/0/0/0",
            f"{values.mean():.3f} ({values.min():.3f} and {values.max():.3f}) (2)",
        ],
        ["β-VAE", "beta 16", "3/0/0/0", "–"],
        ["FactorVAE", "gamma 10", "1/0/1/1", f"{scores.loc[12, 'value']:.3f}"],
        ["FactorVAE", "gamma 100", "0/2/1/0", "–"],
    ]
    assert [row[0] for row in table(shown, "summary-unscored").rows] == ["b"] * 4
    assert "a factor is constant (1)" in words(shown)


def test_pooled_runs_of_one_seed_give_no_interval():
    shown = blocks(summary, make_results(seeds=1, axes={"w": range(13)}))
    assert not any("±" in cell for row in shown[1].rows for cell in row)


def test_the_probability_is_mann_whitneys_u():
    random = np.random.default_rng(0)
    a, b = random.integers(1, 6, 12).astype(float), random.integers(0, 5, 9).astype(float)
    runs = (a, np.arange(12) // 2), (b, np.arange(9))
    found, opposite = beats(*runs[0], *runs[1]), beats(*runs[1], *runs[0])
    assert found.value == pytest.approx(stats.mannwhitneyu(a, b).statistic / (12 * 9))
    assert (found.low, found.high) == pytest.approx((1 - opposite.high, 1 - opposite.low))
    assert beats(a, np.zeros(12), *runs[1]).reason == ONE_SEED


@pytest.mark.parametrize("seeds", [2, 3, 4, 8])
def test_a_clean_sweep_convinces_only_when_the_exact_test_does(seeds):
    each = np.arange(seeds, dtype=float)
    found = beats(each + seeds, each, each, each)
    exact = stats.mannwhitneyu(each + seeds, each, method="exact").pvalue
    assert (found.value, found.high, found.low > 0.5) == (1, 1, exact < 0.05)


@pytest.mark.parametrize(
    ("seeds", "shift", "spread"), [(5, 0, 1), (25, 0, 1), (25, 0, 10), (10, 1, 1), (10, 3, 2)]
)
def test_the_probabilitys_interval_covers(seeds, shift, spread):
    random, each = np.random.default_rng(1), np.arange(seeds)
    truth = stats.norm.cdf(shift / math.hypot(1, spread))
    found = [
        beats(random.normal(shift, 1, seeds), each, random.normal(0, spread, seeds), each)
        for _ in range(400)
    ]
    assert np.mean([one.low <= truth <= one.high for one in found]) >= 0.93


def test_choosing_among_equal_strengths_gains_nothing():
    runs = with_roles(make_results(methods=("beta_vae",), strengths=6, seeds=10).runs)
    random = np.random.default_rng(2)
    found = [entries(runs, random.normal(size=60))[1].estimate() for _ in range(400)]
    assert abs(np.mean([one.value for one in found])) < 0.06  # the best mean's is 0.4
    assert np.mean([one.low < 0 < one.high for one in found]) >= 0.93


@pytest.mark.parametrize(("effect", "seeds"), [(0.2, 394), (0.5, 64), (0.8, 26), (2, 6), (1e9, 2)])
def test_seeds_needed_are_the_textbook_numbers(effect, seeds):
    assert seeds_needed(0.1 * effect, 0.1) == seeds


def test_seeds_needed_at_every_scale():
    needed = [seeds_needed(effect, 1) for effect in np.geomspace(0.03, 12, 150)]
    assert needed == sorted(needed, reverse=True)
    assert (needed[0], needed[-1]) == (math.inf, 2)
    assert math.isnan(seeds_needed(1, 0))


def test_the_tables_match_a_plain_calculation():
    results = make_results(strengths=6, seeds=7)
    shown, rows = blocks(comparison, results), flat(results)
    held_out = {}
    for row in data(shown, "method_comparison").query("metric == 'mig'").itertuples():
        own = rows[rows["method"] == row.method]
        best = own.query("seed % 2 == 1").groupby("strength")["value"].mean().idxmax()
        values = held_out[row.method] = own.query(f"seed % 2 == 0 and strength == {best}")["value"]
        expected = (best, 4, values.mean(), *np.clip(t_interval(values), 0, 1))
        assert (row.strength, row.seeds, row.mean, row.low, row.high) == pytest.approx(expected)
    cell = f"{row.mean:.3f} ± {row.high - row.mean:.3f} at gamma = {best:g}"
    assert table(shown, "method_comparison-sprites").rows[1][:2] == ["FactorVAE", cell]

    chances = data(shown, "probability_of_beating").query("metric == 'mig'").set_index("strengths")
    everything = dict(list(rows.groupby("method")["value"]))
    for strengths, values in (("best", held_out), ("all", everything)):
        a, b = values["beta_vae"], values["factor_vae"]
        u = stats.mannwhitneyu(a, b).statistic
        assert chances.loc[strengths, "probability"] == pytest.approx(u / (len(a) * len(b)))

    std = math.sqrt(rows.groupby(["method", "strength"])["value"].var().mean())
    assert data(shown, "seeds_needed").loc[0, "seed_std"] == pytest.approx(std)


def test_one_strength_is_scored_on_every_seed():
    shown = blocks(comparison, make_results(strengths=1, seeds=5))
    assert set(data(shown, "method_comparison")["seeds"]) == {5}
    assert [row[2] for row in table(shown, "probability_of_beating-sprites").rows] == ["all"]


@pytest.mark.parametrize("seed", [0, None])
def test_one_seed_chooses_nothing_and_says_why(seed):
    results = make_results(seeds=1)
    shown = blocks(comparison, replace(results, runs=results.runs.assign(seed=seed)))
    assert data(shown, "method_comparison")["mean"].isna().all()
    assert data(shown, "probability_of_beating")["low"].isna().all()
    assert "needs a second seed" in words(shown)
    assert "no setting has the score from two seeds" in words(shown)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("section", [summary, comparison])
def test_odd_results_and_any_row_order(section):
    results = make_results(seeds=4, axes={"reason": [1, None]})
    runs, scores = results.runs, results.scores
    for changes in (
        {"runs": runs[:0], "scores": scores[:0]},
        {"scores": scores[:0]},
        {"runs": runs[:1]},
        {"runs": runs.assign(strength=None, seed=None)},
        {"scores": scores.assign(value=0.1)},
        {"scores": scores.assign(value=np.nan)},
    ):
        for block in blocks(section, replace(results, **changes)):
            assert not any("nan" in cell for row in getattr(block, "rows", []) for cell in row)
    shuffled = replace(results, runs=runs[::-1], scores=scores.sample(frac=1, random_state=0))
    one, other = (
        [block for block in blocks(section, each) if isinstance(block, Table)]
        for each in (results, shuffled)
    )
    assert one
    assert one == other
