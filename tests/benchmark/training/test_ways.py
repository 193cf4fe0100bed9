"""Every way of computing a stack gives each run the gradient that it has alone."""

import dataclasses
import functools
import os
import shutil
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import pytest
import torch
from torch import nn
from torch._subclasses.fake_tensor import FakeTensorMode

from disbench.benchmark.methods.base import METHODS
from disbench.benchmark.networks.base import ARCHITECTURES, Architecture
from disbench.benchmark.training.fit import fit
from disbench.benchmark.training.stack import Stack
from disbench.benchmark.training.ways import Batchable, default_layout, default_replay, lay_out
from support import ROOT
from support.training import DEVICES, GreyImages, Operations, small_run

NETWORKS = [name for name in ARCHITECTURES.all() if name != "identity"]
WAYS = [
    (s, layout) for s in ("batched", "sequential") for layout in ("channels_last", "channels_first")
]
LAYERS = {
    "batch": lambda: nn.BatchNorm2d(8),
    "batch without statistics": lambda: nn.BatchNorm2d(8, track_running_stats=False),
    "instance": lambda: nn.InstanceNorm2d(8, affine=True, track_running_stats=True),
    "group": lambda: nn.GroupNorm(2, 8),
    "layer": lambda: nn.LayerNorm([8, 8, 8]),
    "rms": lambda: nn.RMSNorm(8),
    "max pooling": lambda: nn.MaxPool2d(2),
    "average pooling": lambda: nn.AvgPool2d(2),
    "global pooling": lambda: nn.AdaptiveAvgPool2d(1),
    "adaptive max pooling": lambda: nn.AdaptiveMaxPool2d(3),
    "nearest": lambda: nn.Upsample(scale_factor=2),
    "bilinear": lambda: nn.Upsample(scale_factor=2, mode="bilinear"),
    "bicubic": lambda: nn.Upsample(scale_factor=2, mode="bicubic"),
    "pixel shuffle": lambda: nn.PixelShuffle(2),
    "reflection": lambda: nn.ReflectionPad2d(1),
}


@functools.cache
def with_layer(layer):
    class Own(Architecture):
        def encoder(self, shape):
            features = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1, bias=False), LAYERS[layer]())
            with Batchable():  # also where cuDNN's branch is forced
                size = features.eval()(torch.zeros(2, *shape))[0].numel()
            return nn.Sequential(features.train(), nn.Flatten(), nn.Linear(size, 20))

        def decoder(self, shape):
            return nn.Sequential(nn.Linear(10, 3 * 8 * 8), nn.Unflatten(1, shape))

    return Own()


def three_runs(method="beta_vae", architecture="mlp"):
    return [
        small_run(method, strength, seed, architecture)
        for strength, seed in ((1, 3), (4, 0), (2, 1))
    ]


def assert_each_way_gives_each_run_its_gradient(runs, shape, device, ways=WAYS):
    def outcome(stack, index):
        tensors = {name: weight.grad for name, weight in stack.weights.items()} | stack.statistics
        return {name: each[index].cpu() for name, each in (tensors | stack.terms).items()}

    def passed(runs, device, *way):
        stack = Stack(runs, GreyImages(shape, device), *way)
        stack.terms = stack.backpropagate()
        return stack

    expected = [outcome(passed([run], "cpu"), 0) for run in runs]
    for way in ways:
        stack = passed(runs, device, *way)
        for index, wanted in enumerate(expected):
            for name, found in outcome(stack, index).items():
                # Rounding alone gives 1e-6. It may also switch a ReLU, which moves one term.
                error = (found - wanted[name]).double().norm()
                assert error <= 5e-3 * wanted[name].double().norm() + 1e-6, (way, index, name)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("network", NETWORKS)
def test_each_shipped_network(network, device):
    runs = three_runs(architecture=network)
    assert_each_way_gives_each_run_its_gradient(
        runs, (3, 32, 48) if network in ("qlae", "tripod") else (3, 16, 32), device
    )


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("method", METHODS.all())
def test_each_shipped_method(method, device):
    assert_each_way_gives_each_run_its_gradient(three_runs(method), (1, 8, 8), device, WAYS[::2])


@pytest.mark.filterwarnings("error:There is a performance drop")  # vmap's loop over the runs
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("layer", LAYERS)
def test_the_layers_that_plugins_use(layer, device):
    runs = [dataclasses.replace(run, architecture=with_layer(layer)) for run in three_runs()]
    assert_each_way_gives_each_run_its_gradient(runs, (3, 8, 8), device)


@pytest.mark.skipif(not torch.backends.cudnn.is_available(), reason="needs a CUDA build of torch")
@pytest.mark.parametrize("network", [*NETWORKS, *LAYERS])
def test_the_branches_of_a_gpu_on_tensors_without_values(network):
    run, shape = small_run("beta_vae"), (3, 8, 8) if network in LAYERS else (3, 64, 64)
    architecture = with_layer(network) if network in LAYERS else ARCHITECTURES.get(network)()
    model = dataclasses.replace(run, architecture=architecture).initial_model(shape)
    lay_out(model, "channels_last")

    def reconstruct(tensors, images):
        with Batchable() if network in LAYERS else nullcontext():
            latents = torch.func.functional_call(model.encoder, tensors["encoder"], images)
        return torch.func.functional_call(model.decoder, tensors["decoder"], latents[:, :10])

    def stacked(like):
        layout = (2, *like.shape), (like.numel(), *like.stride())
        return torch.empty_strided(*layout, dtype=like.dtype, device="cuda")

    states = {name: getattr(model, name).state_dict() for name in ("encoder", "decoder")}
    with FakeTensorMode(allow_non_fake_inputs=True):
        tensors = {name: {k: stacked(v) for k, v in each.items()} for name, each in states.items()}
        images = torch.empty(2, 4, *shape, device="cuda")
        assert torch.vmap(reconstruct)(tensors, images).shape == images.shape


FORCED = """
import dataclasses, pytest, torch
from disbench.benchmark.training.stack import Stack
from support.training import GreyImages
from test_ways import three_runs, with_layer

with pytest.raises(RuntimeError, match="(?i)cudnn"):  # the branch is indeed forced
    torch.nn.BatchNorm2d(1)(torch.ones(2, 1, 2, 2))
for network in ("dcgan", "infogan"):
    for stacking in ("batched", "sequential"):
        Stack(three_runs(architecture=network), GreyImages(), stacking).update()
own = [dataclasses.replace(run, architecture=with_layer("batch")) for run in three_runs()]
Stack(own, GreyImages((3, 8, 8)), "batched", "channels_last").update()
"""


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_batch_normalisation_where_pytorch_would_choose_cudnn(tmp_path):
    here, library = Path(__file__).parent, tmp_path / "force_cudnn.so"
    subprocess.run(["cc", "-shared", "-fPIC", here / "force_cudnn.c", "-o", library], check=True)
    path = os.pathsep.join([str(here), str(ROOT / "tests"), os.environ.get("PYTHONPATH", "")])
    settings = {"LD_PRELOAD": str(library), "PYTHONPATH": path}
    subprocess.run([sys.executable, "-P", "-c", FORCED], env=os.environ | settings, check=True)


def convolutions(stack):
    """(groups, whether the result's channels come last) of each one in a forward pass."""
    seen = set()

    class Watch(Operations):
        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            result = operation(*args, **(kwargs or {}))
            if operation is torch.ops.aten.convolution.default and min(result.shape[1:]) > 4:
                seen.add((args[-1], result.stride(1) == 1))
            return result

    with Watch(), torch.no_grad():
        stack.losses(0)
    return seen


def test_the_ways_really_differ():
    runs, data = three_runs(architecture="locatello"), GreyImages()
    assert convolutions(Stack(runs, data)) == {(1, True)}
    assert convolutions(Stack(runs, data, "sequential", "channels_first")) == {(1, False)}
    assert {groups for groups, _ in convolutions(Stack(runs, data, "batched"))} == {3}
    assert Stack(three_runs(), data).stacking == "batched"


def test_the_defaults_on_a_gpu():
    cuda, run = torch.device("cuda"), small_run("beta_vae", architecture="locatello")
    assert default_replay("cuda") == "cuda_graph"
    assert default_layout(run, cuda) == "channels_first"
    assert default_layout(small_run("beta_vae", precision="tf32"), cuda) is None
    assert default_layout(dataclasses.replace(run, architecture=with_layer("batch")), cuda) is None


def test_cudnn_times_its_algorithms_while_runs_train_and_not_while_they_are_scored():
    seen = set()

    class Watch(Operations):
        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            if "convolution" in operation.name():
                seen.add(torch.backends.cudnn.benchmark)
            return operation(*args, **(kwargs or {}))

    stack = Stack(three_runs(architecture="locatello"), GreyImages())
    with Watch():
        stack.update()
    assert seen == {True} and not torch.backends.cudnn.benchmark


@pytest.mark.parametrize("device", DEVICES)
def test_training_leaves_the_stack_where_it_is(device, monkeypatch):
    stack = Stack(three_runs(), GreyImages(device=device))
    monkeypatch.setattr(Stack, "cpu", lambda _: pytest.fail("it was copied to the host"))
    fit(stack)
    assert {each.device.type for each in stack._tensors().values()} == {device}


def swap_relus(network):
    for place, layer in enumerate(network):
        if isinstance(layer, nn.ReLU):
            network[place] = nn.Tanh()


CHANGES = {
    "hook": lambda network: network.register_forward_hook(lambda _, __, output: output / 2),
    "inner hook": lambda network: network[-2].register_forward_hook(lambda _, __, out: out - 2),
    "appended": lambda network: network.append(nn.Hardtanh(-0.01, 0.01)),
    "activations": swap_relus,
}


@pytest.mark.parametrize("architecture", ["mlp", "locatello"])
@pytest.mark.parametrize("change", CHANGES)
def test_a_plugin_may_change_a_shipped_networks_layers(architecture, change):
    class Own(METHODS.get("beta_vae")):
        def networks(self, architecture, shape):
            def decoder():
                CHANGES[change](network := architecture.decoder(shape))
                return network

            return {**super().networks(architecture, shape), "decoder": decoder}

        def losses(self, model, batch):
            latents = model.encode(batch.images)[0]
            logits = latents
            for layer in model.decoder:
                logits = layer(logits)
            logits = logits / 2 if change == "hook" else logits
            expected = nn.functional.binary_cross_entropy_with_logits(
                logits, batch.images, reduction="sum"
            )
            first = model.encoder[: 2 if architecture == "mlp" else 1](batch.images)
            loss = model.reconstruction_loss(latents, batch.images)
            return {"loss": loss, "expected": expected / len(latents), "lowest": first.min()}

    run = dataclasses.replace(small_run("beta_vae", architecture=architecture), method=Own())
    terms = Stack([run], GreyImages((1, 32, 32))).backpropagate()
    torch.testing.assert_close(terms["loss"], terms["expected"])
    assert terms["lowest"] < 0  # the first layer does not apply the ReLU after it


@pytest.mark.parametrize(
    ("architecture", "fused"), [("mlp", "DenseDecoder"), ("locatello", "=True")]
)
def test_shipped_code_trains_with_fused_layers(architecture, fused):
    stack = Stack([small_run("beta_vae", architecture=architecture)], GreyImages((1, 32, 32)))
    assert fused in repr(stack._objectives[0]).replace("inplace=True", "")
