import dataclasses
import itertools
import math

import numpy as np
import pytest
import torch
from pytorch_lightning.callbacks import LambdaCallback

from disbench.benchmark.methods.base import METHODS
from disbench.benchmark.networks.mlp import Mlp
from disbench.benchmark.randomness import Streams
from disbench.benchmark.training.adam import ProtocolAdam
from disbench.benchmark.training.fit import fit
from disbench.benchmark.training.stack import Stack
from support.training import GreyImages, assert_same_state, small_run, updated


def test_a_stack_resumed_under_lightning_is_bit_identical():
    runs = [small_run("factor_vae", 2 + seed, seed, steps=8) for seed in range(2)]
    halfway, resumed = updated(runs, 3), Stack(runs, GreyImages())
    resumed.restore([halfway.run_state(index) for index in range(2)])
    fit(resumed)
    assert_same_state(updated(runs, 8).run_state(1), resumed.run_state(1))


def test_runs_can_be_regrouped():
    runs = [small_run("factor_vae", seed=seed) for seed in range(3)]
    together, regrouped = updated(runs, 5), Stack([runs[2], runs[0]], GreyImages())
    regrouped.restore([together.run_state(2), together.run_state(0)])
    fit(regrouped)
    assert_same_state(updated(runs, 20).run_state(2), regrouped.run_state(0), atol=1e-5)


def test_factor_vae_gets_every_update(monkeypatch):
    stack = Stack([small_run("factor_vae", steps=11)], GreyImages())
    encoder, changes, update = stack.weights["encoder.1.weight"], [], ProtocolAdam.update

    def watched(optimizer, *given):
        before = encoder.detach().clone()
        update(optimizer, *given)
        changes.append(not torch.equal(before, encoder))

    monkeypatch.setattr(ProtocolAdam, "update", watched)
    fit(stack)
    assert changes == [True] * 11


@pytest.mark.parametrize("method", METHODS.all())
def test_a_diverged_run_is_noted_and_harms_no_other(method):
    runs = [small_run(method, seed=seed) for seed in range(3)]
    stack = updated(runs, 6)
    with torch.no_grad():
        stack.weights["encoder.1.weight"][1, 0, 0] = float("nan")
    fit(stack)
    assert stack.history.diverged_at(stack.step) == [None, 6, None]
    assert stack.history.curves(1)["step"].tolist() == [1, 2, 3, 4, 5, 6]
    healthy = updated(runs, 20)
    for index in (0, 2):
        assert_same_state(healthy.run_state(index), stack.run_state(index))


def test_curves_are_window_means():
    stack, losses = Stack([small_run("beta_vae", steps=403)], GreyImages()), []
    for step in range(403):
        losses.append(stack.losses(step)["loss"].item())
        stack.update()
    curves = stack.history.curves(0)
    ends = [*range(1, 64), *range(64, 128, 2), *range(128, 256, 4), *range(256, 403, 8), 403]
    assert curves["step"].tolist() == ends
    expected = [np.mean(losses[start:end]) for start, end in itertools.pairwise([0, *ends])]
    np.testing.assert_allclose(curves["loss"], expected, rtol=1e-6)
    assert curves["loss"][-5:].mean() < 0.85 * curves["loss"][0]


def test_a_burst_ends_at_each_mark():
    runs, seen = [small_run("beta_vae")], []
    stack = Stack(runs, GreyImages())
    stack.marks = {1, 7, 8, 19}
    fit(stack, [LambdaCallback(on_train_batch_end=lambda *_: seen.append(stack.step))])
    assert stack.marks <= set(seen)
    assert_same_state(updated(runs, 20).run_state(0), stack.run_state(0))


def test_a_longer_run_goes_on_from_a_shorter_ones_end():
    short, long = ([small_run("factor_vae", steps=steps)] for steps in (65, 69))
    continued = Stack(long, GreyImages())
    continued.restore([updated(short, 65).run_state(0)])
    fit(continued)
    assert_same_state(updated(long, 69).run_state(0), continued.run_state(0))


def test_unlike_runs_do_not_stack():
    with pytest.raises(ValueError, match="only in seed and strength"):
        Stack([small_run("beta_vae"), small_run("beta_vae", learning_rate=0.1)], GreyImages())


@pytest.mark.parametrize("amsgrad", [False, True])
def test_beta1_and_amsgrad_follow_the_formula(amsgrad):
    """One large gradient and then small ones: the largest mean square stays above the latest."""
    stack = Stack([small_run("beta_vae", beta1=0.5, amsgrad=amsgrad)], GreyImages())
    bias, (m, v, largest, expected) = stack.weights["encoder.1.bias"], (0, 0, 0, 0)
    for t, gradient in enumerate([10.0] + [1e-3, -2e-3, 0.2] * 100, start=1):
        bias.grad = torch.full_like(bias, gradient)
        stack.configure_optimizers().update(t)
        m, v = 0.5 * m + 0.5 * gradient, 0.999 * v + 0.001 * gradient**2
        largest = max(largest, v)
        root = math.sqrt(largest if amsgrad else v)
        expected -= 1e-3 * math.sqrt(1 - 0.999**t) / (1 - 0.5**t) * m / (root + 1e-8)
    assert v < 0.8 * largest
    np.testing.assert_allclose(bias.detach(), expected, rtol=1e-4)


def normalised_run(seed=0, **training):
    return small_run("beta_vae", seed=seed, architecture="infogan", **training)


@pytest.mark.parametrize("size", [1, 2])
def test_running_statistics_are_those_of_each_runs_own_batches(size):
    runs, data = [normalised_run(seed) for seed in range(size)], GreyImages()
    stack = updated(runs, 1)
    for index, run in enumerate(runs):
        batch = data.pixels[Streams.of(run.seed).integers("batch", (8,), 40)]
        features = run.initial_model(data.shape).encoder[:3](batch).detach()
        kept, axes = stack.final_weights(index), (0, 2, 3)
        torch.testing.assert_close(kept["encoder.3.running_mean"], 0.1 * features.mean(axes))
        torch.testing.assert_close(kept["encoder.3.running_var"], 0.9 + 0.1 * features.var(axes))


@pytest.mark.parametrize(
    "view", [lambda full: full[:, :2], lambda full: full[::2], lambda full: full[0].expand(3, 6)]
)
def test_a_buffer_that_is_a_slice_or_a_broadcast_stays_its_runs_own(view):
    class WithBuffer(Mlp):
        def encoder(self, shape):
            network = super().encoder(shape)
            network.register_buffer("basis", view(torch.randn(6, 6)))
            return network

    runs = [small_run("beta_vae", seed=seed) for seed in range(3)]
    runs = [dataclasses.replace(run, architecture=WithBuffer(width=4)) for run in runs]
    stack = Stack(runs, GreyImages())
    for index, run in enumerate(runs):
        own = run.initial_model(GreyImages().shape).encoder.basis
        assert torch.equal(stack.final_weights(index)["encoder.basis"], own)


def test_a_trained_model_normalises_by_its_running_statistics():
    run, data = normalised_run(), GreyImages()
    weights = updated([run], 3).final_weights(0)
    encoder = run.trained_model(data.shape, weights).encoder
    mean, variance, scale, shift = (
        weights[f"encoder.3.{name}"][:, None, None]
        for name in ("running_mean", "running_var", "weight", "bias")
    )
    expected = (encoder[:3](data.pixels) - mean) / (variance + 1e-5).sqrt() * scale + shift
    torch.testing.assert_close(encoder[:4](data.pixels), expected)


@pytest.mark.parametrize("size", [1, 2])
def test_batches_of_one_image_still_train_a_normalised_network(size):
    stack = updated([normalised_run(seed, batch_size=1) for seed in range(size)], 2)
    stack.backpropagate()
    assert stack.history.diverged_at(2) == [None] * size
    assert all(weight.grad[0].abs().max() > 1e-4 for weight in stack.weights.values())
