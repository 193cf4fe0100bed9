import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold

from disbench.benchmark.metrics.learners import boosting
from disbench.benchmark.metrics.learners.logistic import cross_validated_logits
from disbench.benchmark.metrics.prediction import downstream
from support.metrics import FactorImages, LinearModel, metric, model_inputs, table_inputs

both_tasks = pytest.mark.parametrize("task", ["downstream_trees", "downstream_logistic"])


def sample(sizes, rows, noise=0.7, seed=0):
    random = np.random.default_rng(seed)
    factors = random.integers(sizes, size=(rows, len(sizes)))
    return factors, (factors + random.normal(0, noise, factors.shape)).astype(np.float32)


def scores(task, factors, mean, num_test):
    inputs = table_inputs(factors, mean, num_test=num_test)
    found = metric(task, num_train=len(mean) - num_test, num_test=num_test).evaluate(inputs)
    return {s.name.removeprefix(f"{task}_"): s for s in found if s.representation == "mean"}


def binary_logits(train, member, c, test):
    if member.all() or not member.any():
        return np.full(len(test), np.inf if member[0] else -np.inf)
    model = LogisticRegression(C=c, solver="newton-cholesky", tol=1e-11)
    return model.fit(train, member).decision_function(test)


def searched_logits(train, member, test):
    def accuracy(c):
        return sum(
            np.mean((binary_logits(train[kept], member[kept], c, train[held]) > 0) == member[held])
            for kept, held in KFold(5).split(train)
        )

    return binary_logits(train, member, max(np.logspace(-4, 4, 10), key=accuracy), test)


@pytest.mark.parametrize(("rows", "noise"), [(10, 0.7), (103, 0.7), (103, 0.05), (1000, 0.4)])
def test_logits_equal_a_search_over_scikit_learns_binary_fits(rows, noise):
    factors, mean = sample((4, 3, 2), rows + 50, noise)
    train, test = np.split(mean * [1, 10, 0.1] + [5, 0, -3], [rows])
    members = np.unique(factors[:rows, 0])[:, None] == factors[:rows, 0]
    expected = [searched_logits(train, member, test) for member in members]
    np.testing.assert_allclose(cross_validated_logits(train, members, test), expected, atol=2e-3)


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.integers(-12, 18), st.integers(10, 80), st.sampled_from([0, 0.01, 1]), st.integers(0, 99))
def test_fits_are_stationary_with_collinear_latents_of_any_scale(power, rows, noise, seed):
    factors, mean = sample((3, 2), rows, noise, seed)
    train = np.hstack([mean, mean, np.ones((rows, 1))]) * 10.0**power
    members = np.unique(factors[:, 0])[:, None] == factors[:, 0]
    chances = (1 + np.tanh(cross_validated_logits(train, members, train) / 2)) / 2
    # With a free intercept, the probabilities sum to the class's size.
    np.testing.assert_allclose(chances.sum(axis=1), members.sum(axis=1), atol=0.01)


def by_trees(train, factor, test):
    return GradientBoostingClassifier(random_state=0).fit(train, factor).predict(test)


def by_logistic(train, factor, test):
    return (searched_logits(train, factor == 1, test) > 0).astype(int)


@pytest.mark.parametrize(
    ("task", "classify"), [("downstream_trees", by_trees), ("downstream_logistic", by_logistic)]
)
def test_each_size_trains_on_the_first_rows_and_larger_sizes_are_null(task, classify):
    factors, mean = sample((2, 2), 650)
    mean = mean.sum(axis=1, keepdims=True, dtype=np.float64)  # one latent, so none tie
    found = scores(task, factors, mean, num_test=500)
    for size in (10, 100):
        right = [classify(mean[:size], f[:size], mean[150:]) == f[150:] for f in factors.T]
        assert found[str(size)].value == pytest.approx(np.mean(right))
    assert [(found[key].value, found[key].reason) for key in ("1000", "10000", "efficiency")] == [
        (None, f"needs {size} training rows, but has 150") for size in ("1,000", "10,000", "10,000")
    ]


@both_tasks
def test_efficiency_is_the_accuracy_at_100_over_that_at_10000(task):
    factor = np.arange(10_100)[:, None] % 2
    factor[:100] = 0  # one class, which is then the only answer
    found = scores(task, factor, factor, num_test=100)
    assert [score.value for score in found.values()] == [0.5, 0.5, 1, 1, 0.5]


@both_tasks
def test_test_rows_of_unseen_classes_are_errors_and_may_leave_no_efficiency(task):
    factor = np.concatenate([np.arange(10_000) % 2, [5, 6]])[:, None]
    found = scores(task, factor, factor, num_test=2)
    assert [score.value for score in found.values()] == [0, 0, 0, 0, None]
    assert "is 0" in found["efficiency"].reason


@both_tasks
def test_constant_latents_give_the_most_frequent_class(task):
    factor = np.array([4, 7, 7, 7, 9] * 22)[:, None]
    found = scores(task, factor, np.ones((110, 2)), num_test=10)
    assert [found["10"].value, found["100"].value] == [0.6, 0.6]


@both_tasks
def test_only_constant_factors_give_a_reason(task):
    found = scores(task, *sample((1, 1), 30), num_test=10).values()
    assert {(s.value, s.reason) for s in found} == {(None, "there are no factors")}


@both_tasks
def test_183_classes_of_which_training_sees_a_few(task):
    factor = np.tile(np.arange(183), 2)[:, None]
    angle = 2 * np.pi * factor / 183
    found = scores(task, factor, np.hstack([np.sin(angle), np.cos(angle)]), num_test=183)
    # Trees learn every row they see. Single rows leave the search its smallest C, at which the
    # logits are nearly linear in the class's code, and the two ends of a short arc always win.
    right = 10 if task == "downstream_trees" else 2
    assert found["10"].value == pytest.approx(right / 183)
    assert 0 < found["100"].value <= 100 / 183


def test_the_logistic_task_states_its_limit():
    factors, _ = sample((2,), 20)
    found = scores("downstream_logistic", factors, np.ones((20, 257)), num_test=10)
    assert found["10"].reason == "takes at most 256 latents, but has 257"


def test_the_largest_fit_is_dcis(monkeypatch):
    sizes, boost = [], boosting.boost

    def counted(train, factor, test):
        sizes.append(len(train))
        return boost(train, factor, test)

    for module in (boosting, downstream):
        monkeypatch.setattr(module, "boost", counted)
    inputs = table_inputs(*sample((3, 2), 150), num_test=50)
    found = {
        score.name: score.value
        for name in ("dci", "downstream_trees")
        for score in metric(name, num_train=100, num_test=50).evaluate(inputs)
        if score.representation == "mean"
    }
    assert sizes == [100, 100, 10, 10]
    assert found["downstream_trees_100"] == found["dci_informativeness"]


def test_mean_only_leaves_out_the_samples_and_changes_no_value():
    inputs = model_inputs(LinearModel(np.eye(3)), FactorImages())
    rows = {"num_train": 10, "num_test": 20}
    both = metric("downstream_logistic", **rows).evaluate(inputs)
    means = metric("downstream_logistic", mean_only=True, **rows).evaluate(inputs)
    assert means == [score for score in both if score.representation == "mean"] != both
