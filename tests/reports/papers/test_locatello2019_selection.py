from itertools import permutations, product

import numpy as np
import pytest

from disbench.reports.papers.locatello2019.transfer import score_grid, transfers
from disbench.reports.study import Study
from support.reports import make_results


def every_trial(grid, other_dataset, other_metric):
    """The mean success of the selected setting and of any setting, by plain loops."""
    datasets, metrics, _, seeds = map(range, grid.shape)
    trials = []
    for a, b, m, n, s, t in product(datasets, datasets, metrics, metrics, seeds, seeds):
        if s == t or (a != b) != other_dataset or (m != n) != other_metric:
            continue
        shared = [not np.isnan(grid[[a, b], :, i]).all(axis=(1, 2)).any() for i in range(5)]
        source, target = grid[a, m, shared, s], grid[b, n, shared, t]
        rivals = target[~np.isnan(target)]
        if len(rivals) < 2 or np.sum(~np.isnan(source)) < 2:
            continue
        winners = target[source == np.nanmax(source)]
        chance = np.mean(rivals[:, None] >= rivals)
        trials += [(np.mean(x >= rivals), chance, 1 / len(winners)) for x in winners if x == x]
    trials = np.array(trials)
    return np.average(trials[:, :2], axis=0, weights=trials[:, 2])


def test_rates_match_plain_loops_with_ties_and_gaps():
    random = np.random.default_rng(0)
    grid = random.integers(4, size=(3, 2, 5, 4)).astype(float)
    grid[random.random(grid.shape) < 0.25] = np.nan
    grid[0, :, 1] = np.nan
    found = transfers(grid)
    for kind, changes in {"seed": (0, 0), "dataset": (1, 0), "dataset_metric": (1, 1)}.items():
        probability, baseline = every_trial(grid, *changes)
        assert found[kind].probability.value == pytest.approx(probability)
        assert found[kind].baseline == pytest.approx(baseline)
        assert found[kind].gain.value == pytest.approx(probability - baseline)


def test_baseline_is_the_mean_over_permutations_of_the_settings():
    grid = np.random.default_rng(0).integers(3, size=(2, 1, 4, 3)).astype(float)
    shuffled = [np.stack([grid[0], grid[1][:, order]]) for order in permutations(range(4))]
    rates = [transfers(each)["dataset"].probability.value for each in shuffled]
    assert transfers(grid)["dataset"].baseline == pytest.approx(np.mean(rates))


def test_ties_at_a_ceiling_raise_the_baseline_and_not_the_gain():
    grid = np.minimum(np.random.default_rng(0).normal(size=(2, 3, 36, 20)), 0)
    for found in transfers(grid).values():
        assert found.probability.value > 0.6
        assert found.gain.low < 0 < found.gain.high


def test_a_seed_never_evaluates_its_own_selection():
    grid = np.eye(4)[None, None] + np.zeros((2, 2, 1, 1))  # each seed has its own winner
    assert [each.probability.value for each in transfers(grid).values()] == [0.75] * 3
    assert transfers(grid[..., :1]) == {}


def test_settings_match_across_datasets_by_the_axes_that_vary_within_one():
    results = make_results(datasets=("a", "b"), axes={"w": [1, 2], "steps": [1]})
    results.runs["steps"] = results.runs["dataset"].map({"a": 10, "b": 20})
    grid = score_grid(Study(results), ["mig"])
    rows = results.scores.query("metric == 'mig' and representation == 'mean'").merge(results.runs)
    expected = rows.sort_values(["dataset", "method", "strength", "w", "seed"])["value"]
    np.testing.assert_array_equal(grid, expected.to_numpy().reshape(2, 1, 8, 3))
