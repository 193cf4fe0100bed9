import numpy as np
import pytest
import torch

from disbench.benchmark.training.history import History

CPU = torch.device("cpu")


def recorded(history, start, stop):
    """Each step's loss is its number, so a window's mean is its middle."""
    for step in range(start, stop):
        history.record(step, {"loss": torch.full((len(history.finite_steps),), float(step))})
    return history


def assert_middles(curves):
    ends = curves["step"]
    np.testing.assert_array_equal(curves["loss"], (np.r_[0, ends[:-1]] + ends - 1) / 2)


@pytest.mark.parametrize("step", [1, 64, 65, 128, 299, 304])
def test_curves_in_mid_training_are_those_of_a_run_of_that_length(step):
    curves = recorded(History(1, 300_000, CPU), 0, step).curves(0)
    assert curves["step"][-1] == step
    assert_middles(curves)
    np.testing.assert_equal(curves, recorded(History(1, step, CPU), 0, step).curves(0))


def test_a_term_that_a_checkpoint_lacks_gets_no_curve():
    history = History(1, 5, CPU)
    history.restore(2, [recorded(History(1, 5, CPU), 0, 2).run_state(0)])
    history.record(2, {"loss": torch.tensor([2.0]), "capacity": torch.ones(1)})
    np.testing.assert_equal(history.curves(0), {"step": [1, 2, 3], "loss": [0, 1, 2]})


def test_a_long_run_has_a_few_hundred_windows():
    assert recorded(History(1, 300_000, CPU), 0, 1).sums["loss"].shape == (1, 453)


@pytest.mark.parametrize("step", [300, 302, 1000])
def test_a_checkpoint_with_200_equal_windows_resumes_beside_a_newer_one(step):
    losses = torch.arange(1000.0) * (torch.arange(1000) < step)
    released = {"finite_steps": torch.tensor(step), "curves.loss": losses.view(200, 5).sum(1)}
    history, whole = History(2, 1000, CPU), recorded(History(1, 1000, CPU), 0, step)
    history.restore(step, [released, whole.run_state(0)])
    again = History(1, 1000, CPU)
    again.restore(1000, [recorded(history, step, 1000).run_state(0)])
    assert again.curves(0)["step"][[0, 59, -1]].tolist() == [5, 300, 1000]
    assert_middles(again.curves(0))
    np.testing.assert_equal(history.curves(1), recorded(whole, step, 1000).curves(0))
