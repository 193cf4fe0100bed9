import numpy as np
import pytest

from support.metrics import metric, table_inputs


def bias(means, logvar, batch_size):
    inputs = table_inputs(np.zeros((len(means), 0), int), means, np.full(means.shape, logvar))
    chosen = metric("minibatch_entropy", batch_size=batch_size, num_train=len(means))
    (found,) = chosen.evaluate(inputs)
    return found.value


def test_the_bias_has_its_closed_form_on_separate_clusters():
    """Each of 500 rows shares its posterior with 9 others, and a batch of two has one other row."""
    means = np.repeat(np.arange(50.0), 10)[:, None]
    shares = 9 / 499
    expected = (1 - shares) * np.log(10) + shares * np.log(10 / 500)
    assert bias(means, -10.0, batch_size=2) == pytest.approx(expected, abs=0.08)


def test_a_batch_of_all_rows_has_no_bias():
    means = np.random.default_rng(0).normal(size=(40, 3))
    assert bias(means, -2.0, batch_size=40) == pytest.approx(0, abs=1e-9)
