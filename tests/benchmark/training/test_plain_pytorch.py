"""Schedules, clipping, decay and frozen weights, against a loop of PyTorch's own parts."""

import copy
import dataclasses
import math

import pytest
import torch
from torch import nn
from torch.optim import lr_scheduler

from disbench.benchmark.errors import InputError
from disbench.benchmark.methods.base import Auxiliary, Batch
from disbench.benchmark.methods.beta_vae import BetaVae
from disbench.benchmark.networks.mlp import Mlp
from disbench.benchmark.priors.base import PRIORS
from disbench.benchmark.randomness import Streams
from disbench.benchmark.run import Training
from disbench.benchmark.training.fit import fit
from disbench.benchmark.training.stack import Stack
from support.training import GreyImages, assert_same_state, small_run, updated

STEPS = 8
EVERYTHING = {"schedule": "cosine", "warmup_steps": 3, "clip_norm": 2.0, "weight_decay": 5.0}


def scheduler(optimizer, training):
    warm, rest = training.warmup_steps, training.steps - training.warmup_steps
    parts = [lr_scheduler.LinearLR(optimizer, 1 / warm, 1, warm - 1)] if warm else []
    if training.schedule == "cosine":
        parts.append(lr_scheduler.CosineAnnealingLR(optimizer, rest))
    else:
        parts.append(lr_scheduler.LinearLR(optimizer, 1, training.schedule == "constant", rest))
    return lr_scheduler.SequentialLR(optimizer, parts, [warm]) if warm else parts[0]


def plainly_trained(run):
    data, training = GreyImages(), run.training
    model = run.initial_model(data.shape)
    model.prior.adapt_to(data)
    trained = {name: w for name, w in model.named_parameters() if w.requires_grad}
    main = {name: w for name, w in trained.items() if not name.startswith("auxiliary")}
    groups = [
        {"params": [w], "weight_decay": training.weight_decay * name.endswith("weight")}
        for name, w in main.items()
    ]
    optimizers = {"loss": torch.optim.AdamW(groups, training.learning_rate)}
    for name, own in run.method.auxiliary(run.architecture, data.shape).items():
        if weights := [w for w in model.auxiliary[name].parameters() if w.requires_grad]:
            optimizers[f"{name}_loss"] = torch.optim.Adam(weights, own.learning_rate, own.betas)
    schedulers = [scheduler(each, training) for each in optimizers.values()]
    for step in range(training.steps):
        random = Streams.of(run.seed).after(step)
        images = data.pixels[random.integers("batch", (training.batch_size,), len(data))]
        terms = run.method.losses(model, Batch(images, torch.tensor(step), random, len(data)))
        for loss, optimizer in optimizers.items():
            weights = [w for group in optimizer.param_groups for w in group["params"]]
            optimizer.zero_grad()
            terms[loss].backward(inputs=weights, retain_graph=True)
            nn.utils.clip_grad_norm_(weights, training.clip_norm or math.inf)
            nn.utils.clip_grad_value_(weights, training.clip_value or math.inf)
        for optimizer, schedule in zip(optimizers.values(), schedulers, strict=True):
            for group in optimizer.param_groups:  # TensorFlow's ε
                group["eps"] = 1e-8 / math.sqrt(1 - group["betas"][1] ** (step + 1))
            optimizer.step()
            schedule.step()
    return {f"weights.{name}": tensor for name, tensor in model.state_dict().items()}


def assert_trains_as_pytorch_does(runs, stacking):
    """Returns the stack, after a check that a resumed and replayed one ends with the same bits."""
    stack = updated(runs, 3, stacking=stacking)
    resumed = Stack(runs, GreyImages(), stacking)
    resumed.restore([stack.run_state(index) for index in range(len(runs))])
    assert resumed.start_replay("trace")
    fit(resumed)
    while stack.step < STEPS:
        stack.update()
    for index, run in enumerate(runs):
        state = stack.run_state(index)
        assert_same_state(state, resumed.run_state(index))
        expected = plainly_trained(run)
        assert_same_state(expected, {name: state[name] for name in expected}, atol=1e-5)
    return stack


@pytest.mark.parametrize(
    ("method", "stacking", "training"),
    [
        ("factor_vae", "batched", EVERYTHING | {"clip_norm": 0.05}),
        ("beta_vae", "sequential", {"schedule": "linear", "clip_value": 0.01}),
        ("beta_vae", "batched", {"warmup_steps": 5, "clip_norm": 1.0, "clip_value": 0.003}),
    ],
)
def test_training_settings_act_on_each_run_as_pytorchs_do(method, stacking, training):
    runs = [small_run(method, 1 + 50 * seed, seed, steps=STEPS, **training) for seed in (0, 1)]
    assert_trains_as_pytorch_does(runs, stacking)


def test_they_read_nothing_on_the_host():
    run = small_run("beta_vae", clip_value=0.1, **EVERYTHING)
    assert updated([run, run], 1, GreyImages(device="meta")).step == 1


def test_neutral_settings_are_not_stored():
    neutral = Training(schedule="constant", warmup_steps=0, clip_norm=None, weight_decay=0)
    assert list(neutral.identity()) == ["steps", "batch_size", "learning_rate", "precision"]
    assert Training(**EVERYTHING).identity().items() >= EVERYTHING.items()


def test_a_warm_up_alone_does_not_depend_on_the_length():
    short, long = (small_run("beta_vae", steps=steps, warmup_steps=5) for steps in (3, 20))
    assert_same_state(updated([short], 3).run_state(0), updated([long], 3).run_state(0))
    assert not short.training.depends_on_length and Training(schedule="linear").depends_on_length


@pytest.mark.parametrize(
    ("method", "decay", "message"),
    [("qlae", 0.1, "qlae has a weight decay of its own"), ("beta_vae", 1000, "below 1000")],
)
def test_a_second_or_an_excessive_decay_is_refused(method, decay, message):
    with pytest.raises(InputError, match=message):
        small_run(method, weight_decay=decay).check(GreyImages().shape)


class Backbone(Mlp):
    """Frozen layers: one that all runs share, one of each run's own, and one in eval mode."""

    replayable = True

    def encoder(self, shape):
        shared = nn.Linear(math.prod(shape), 6).requires_grad_(False)
        shared.weight.copy_(torch.arange(6.0 * math.prod(shape)).sin().view(6, -1) / 4)
        partly = nn.Linear(6, 2 * self.latent_dim)
        partly.weight.requires_grad_(False)
        return nn.Sequential(nn.Flatten(), shared, nn.BatchNorm1d(6).eval(), partly)


class Taught(BetaVae):
    """A wholly frozen auxiliary network, which the loss moves by hand once the bias has moved."""

    replayable = True

    def auxiliary(self, architecture, shape):
        teacher = nn.Linear(1, 6, bias=False).requires_grad_(False)
        teacher.weight.zero_()
        return {"teacher": Auxiliary(lambda: copy.deepcopy(teacher), 0.1, (0.9, 0.999))}

    def assemble(self, networks, prior, architecture):
        return super().assemble(networks, prior.requires_grad_(False), architecture)

    def losses(self, model, batch):
        average = model.auxiliary["teacher"].weight
        average.detach()[:, 0].add_(model.encoder[2].bias.detach())
        vae = model.autoencode(batch)
        return vae.losses(vae.kl * self.beta * (1 + average.sum()))


@pytest.mark.parametrize("stacking", ["batched", "sequential"])
def test_frozen_weights_stay_fixed_and_equal_ones_are_held_once(stacking):
    parts = {"method": Taught(), "architecture": Backbone(latent_dim=4, width=8)}
    prior = PRIORS.get("anisotropic").parse({"learned": True}, "")
    runs = [small_run("beta_vae", seed=s, prior=prior, steps=STEPS, **EVERYTHING) for s in (0, 1)]
    runs = [dataclasses.replace(run, **parts) for run in runs]
    stack = assert_trains_as_pytorch_does(runs, stacking)
    assert [name for name in stack.shared if "prior" not in name] == ["encoder.1.weight"]
    first, second = (stack.final_weights(index) for index in (0, 1))
    assert first["encoder.1.weight"].data_ptr() == second["encoder.1.weight"].data_ptr()
    initial = Stack(runs[1:], GreyImages()).final_weights(0)
    moved = {name for name in second if not torch.equal(second[name], initial[name])}
    assert {name for name in moved if not name.startswith("decoder")} == {
        "encoder.2.weight",
        "encoder.2.bias",
        "encoder.3.bias",
    }


def test_what_a_modules_own_train_freezes_stays_fixed():
    class FixedNorm(nn.Sequential):
        def train(self, mode=True):
            super().train(mode)
            self[1].eval()

    class Normed(Mlp):
        def encoder(self, shape):
            return FixedNorm(super().encoder(shape), nn.BatchNorm1d(8), nn.BatchNorm1d(8))

    run = dataclasses.replace(small_run("beta_vae"), architecture=Normed(latent_dim=4, width=8))
    weights = updated([run], 2).final_weights(0)
    assert [int(weights[f"encoder.{layer}.num_batches_tracked"]) for layer in (1, 2)] == [0, 2]
    assert run.has_frozen_weights((1, 16, 16))


def test_a_frozen_weight_that_only_a_later_step_changes_is_each_runs_own():
    class Late(Taught):
        def losses(self, model, batch):
            return (Taught if batch.step > 0 else BetaVae).losses(self, model, batch)

    parts = {"method": Late(), "architecture": Backbone(latent_dim=4, width=8)}
    runs = [dataclasses.replace(small_run("beta_vae", seed=s, steps=3), **parts) for s in (0, 1)]
    state, expected = updated(runs, 3, stacking="sequential").run_state(1), plainly_trained(runs[1])
    assert_same_state(expected, {name: state[name] for name in expected}, atol=1e-5)


def test_tied_weights_and_a_layer_used_twice_stay_one():
    class Tied(Mlp):
        def encoder(self, shape):
            twice, tied = nn.Linear(8, 8), nn.Linear(8, 8)
            tied.weight = twice.weight
            return nn.Sequential(super().encoder(shape), twice, nn.Tanh(), twice, tied)

    runs = [small_run("beta_vae", seed=seed, steps=3) for seed in (0, 1)]
    runs = [dataclasses.replace(run, architecture=Tied(latent_dim=4, width=8)) for run in runs]
    weights = {f"weights.{name}": w for name, w in updated(runs, 3).final_weights(1).items()}
    assert_same_state(plainly_trained(runs[1]), weights, atol=1e-5)


def test_a_wholly_frozen_model_is_left_as_it_is():
    class Untrained(BetaVae):
        def assemble(self, *parts):
            return super().assemble(*parts).requires_grad_(False)

    runs = [dataclasses.replace(small_run("beta_vae", seed=s), method=Untrained()) for s in (0, 1)]
    fit(stack := Stack(runs, GreyImages(), "sequential"))
    assert_same_state(runs[1].initial_model((1, 16, 16)).state_dict(), stack.final_weights(1))
