import math

import numpy as np
import pytest
import torch

from disbench.benchmark.errors import InputError
from disbench.benchmark.methods.total_correlation.factor_vae import FactorVae
from disbench.benchmark.networks.base import ARCHITECTURES
from disbench.benchmark.networks.identity import Identity
from disbench.benchmark.networks.layers import doubling_conv
from disbench.benchmark.networks.locatello import Locatello
from disbench.benchmark.networks.mlp import Mlp
from disbench.benchmark.run import RunSpec, Training

CONVOLUTIONAL = ["locatello", "cheng", "mathieu", "dcgan", "infogan"]


def protocol_model(channels=1, seed=0):
    return RunSpec(FactorVae(), Locatello(), Training(), seed).initial_model((channels, 64, 64))


def size(network):
    return sum(weight.numel() for weight in network.parameters())


def test_parameter_counts_are_the_protocols():
    model = protocol_model()
    assert size(model.encoder) == 309_204
    assert size(model.decoder) == 381_313
    assert size(model.auxiliary["discriminator"]) == 5_018_002


def test_mlp_parameter_counts():
    mlp = Mlp(width=128, depth=2)
    assert size(mlp.encoder((1, 16, 16))) == 257 * 128 + 129 * 128 + 129 * 20
    assert size(mlp.decoder((1, 16, 16))) == 11 * 128 + 129 * 128 + 129 * 256


def conv(inputs, outputs, kernel=4):
    return (inputs * kernel**2 + 1) * outputs


def dense(inputs, outputs):
    return (inputs + 1) * outputs


# Read off the papers' tables. Batch normalisation has two weights per channel and replaces the
# bias, so each normalised channel adds one.
@pytest.mark.parametrize(
    ("name", "settings", "shape", "encoder", "decoder"),
    [
        (
            "cheng", {}, (3, 64, 64),
            [conv(3, 32), conv(32, 64), 2 * conv(64, 64), conv(64, 512), conv(512, 20, 1)],
            [conv(10, 512, 1), conv(512, 64), conv(64, 64), conv(64, 32), conv(32, 32),
             conv(32, 3)],
        ),
        (
            "mathieu", {}, (1, 64, 64),
            [conv(1, 32), conv(32, 32), conv(32, 64), conv(64, 64), dense(1024, 128),
             dense(128, 20)],
            [dense(10, 128), dense(128, 1024), 2 * conv(64, 64), conv(64, 32), conv(32, 1)],
        ),
        (
            "dcgan", {"latent_dim": 50}, (3, 64, 64),
            [conv(3, 32), conv(32, 64), conv(64, 128), conv(128, 256), 2 * conv(256, 50), 480],
            [conv(50, 256), conv(256, 128), conv(128, 64), conv(64, 32), conv(32, 3), 480],
        ),
        (
            "infogan", {"latent_dim": 74}, (1, 28, 28),
            [conv(1, 64), conv(64, 128), dense(6272, 1024), dense(1024, 148), 128 + 1024],
            [dense(74, 1024), dense(1024, 6272), conv(128, 64), conv(64, 1), 1024 + 6272 + 64],
        ),
        (
            "locatello", {"width": 50}, (1, 64, 64),
            [conv(1, 32), conv(32, 32), conv(32, 64, 2), conv(64, 64, 2), dense(1024, 50),
             dense(50, 20)],
            [dense(10, 50), dense(50, 1024), conv(64, 64), conv(64, 32), conv(32, 32), conv(32, 1)],
        ),
        ("identity", {}, (1, 1, 10), [], [dense(10, 10)]),
    ],
)  # fmt: skip
def test_parameter_counts_are_the_papers(name, settings, shape, encoder, decoder):
    architecture = ARCHITECTURES.get(name)(**settings)
    assert size(architecture.encoder(shape)) == sum(encoder)
    assert size(architecture.decoder(shape)) == sum(decoder)


@pytest.mark.parametrize("name", CONVOLUTIONAL)
@pytest.mark.parametrize("shape", [(3, 64, 64), (2, 16, 32)])
def test_convolutional_networks_fit_the_image_and_end_without_activation(name, shape):
    architecture = ARCHITECTURES.get(name)(**{"width": 8} if name == "infogan" else {})
    architecture.check(shape)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        codes = architecture.encoder(shape)(torch.rand(2, *shape))
        output = architecture.decoder(shape)(torch.randn(2, 10))
    assert codes.shape == (2, 20) and output.shape == (2, *shape)
    assert codes.min() < 0 and output.min() < 0


@pytest.mark.parametrize("name", CONVOLUTIONAL)
def test_other_sides_are_refused_by_name(name):
    with pytest.raises(InputError, match=f"the {name} architecture .* not 32×30"):
        ARCHITECTURES.get(name)().check((1, 32, 30))


def test_locatellos_usual_width_stays_out_of_run_ids():
    assert Locatello().identity() == {"latent_dim": 10}
    assert Locatello(width=50).identity() == {"latent_dim": 10, "width": 50}


def test_identity_passes_vectors_through():
    identity, vectors = Identity(latent_dim=3, noise=0.2), torch.arange(6.0).view(2, 1, 1, 3)
    mean, logvar = identity.encoder((1, 1, 3))(vectors).chunk(2, dim=1)
    assert mean.tolist() == [[0, 1, 2], [3, 4, 5]]
    np.testing.assert_allclose(logvar.exp(), 0.04, rtol=1e-6)
    with pytest.raises(InputError, match=r"identity .*latent_dim to 5"):
        identity.check((1, 1, 5))
    with pytest.raises(InputError, match=r"identity .* not 1×3×3\. Use mlp"):
        identity.check((1, 3, 3))


def test_weights_are_glorot_uniform_and_biases_zero():
    for name, weight in protocol_model().named_parameters():
        if name.endswith("bias"):
            assert not weight.any()
            continue
        fans = (weight.shape[0] + weight.shape[1]) * weight[0, 0].numel()
        if weight.shape == (256, 20):  # two heads of ten
            fans = 256 + 10
        limit = math.sqrt(6 / fans)
        assert 0.98 * limit < weight.abs().max() <= limit, name
        assert weight.std().item() == pytest.approx(limit / math.sqrt(3), rel=0.08), name


def same_convolution(image, kernel):
    """TensorFlow's stride-2 "same" convolution. image [H, W, C]; kernel [out, C, k, k]."""
    k, side = kernel.shape[-1], len(image) // 2
    total = max((side - 1) * 2 + k - len(image), 0)
    padded = np.pad(image, [(total // 2, total - total // 2)] * 2 + [(0, 0)])
    out = np.zeros((side, side, len(kernel)))
    for y, x in np.ndindex(side, side):
        out[y, x] = np.einsum("hwc,ochw->o", padded[2 * y : 2 * y + k, 2 * x : 2 * x + k], kernel)
    return out


def same_transposed_convolution(image, kernel):
    """The adjoint of the above for k = 4. kernel [C, out, 4, 4]."""
    out = np.zeros((2 * len(image) + 2, 2 * len(image) + 2, kernel.shape[1]))
    for y, x in np.ndindex(image.shape[:2]):
        out[2 * y : 2 * y + 4, 2 * x : 2 * x + 4] += np.einsum("c,cohw->hwo", image[y, x], kernel)
    return out[1:-1, 1:-1]


def layers(network):
    generator = torch.Generator().manual_seed(1)
    weights = [weight.detach() for weight in network.parameters()]
    for bias in weights[1::2]:
        bias.normal_(0, 0.1, generator=generator)
    return [(w.numpy(), b.numpy()) for w, b in zip(weights[::2], weights[1::2], strict=True)]


def test_locatello_computes_what_the_protocol_describes():
    model = protocol_model(channels=3)
    image = np.random.default_rng(0).random((64, 64, 3), dtype=np.float32)

    *convolutions, hidden, heads = layers(model.encoder)
    assert [kernel.shape[-1] for kernel, _ in convolutions] == [4, 4, 2, 2]
    features = image
    for kernel, bias in convolutions:
        features = np.maximum(same_convolution(features, kernel) + bias, 0)
    code = np.maximum(features.ravel() @ hidden[0] + hidden[1], 0) @ heads[0] + heads[1]
    mean, logvar = model.encode(torch.from_numpy(image).permute(2, 0, 1)[None])
    np.testing.assert_allclose(torch.cat([mean, logvar], 1)[0].detach(), code, atol=1e-5)

    first, second, *convolutions = layers(model.decoder)
    features = np.maximum(code[:10] @ first[0] + first[1], 0) @ second[0] + second[1]
    features = features.reshape(4, 4, 64)
    for kernel, bias in convolutions:
        features = same_transposed_convolution(np.maximum(features, 0), kernel) + bias
    np.testing.assert_allclose(
        model.decoder(mean)[0].detach().permute(1, 2, 0), features, atol=1e-5
    )


def test_weights_depend_on_the_seed_alone():
    torch.manual_seed(123)
    before = torch.get_rng_state()
    first, other = protocol_model().state_dict(), protocol_model(seed=1).state_dict()
    assert torch.equal(before, torch.get_rng_state())
    torch.manual_seed(456)
    again = protocol_model().state_dict()
    assert all(torch.equal(first[name], again[name]) for name in first)
    assert not any(torch.equal(first[name], other[name]) for name in first if "weight" in name)


@pytest.mark.parametrize("outputs", [1, 2, 3, 4])
@pytest.mark.parametrize("grid", [(1, 1), (3, 5)])
def test_doubling_is_the_transposed_convolution(outputs, grid):
    torch.manual_seed(0)
    layer = doubling_conv(6, outputs).double()
    reference = torch.nn.ConvTranspose2d(6, outputs, 4, stride=2, padding=1).double()
    layer.load_state_dict(reference.state_dict())
    inputs = torch.randn(2, 6, *grid, dtype=torch.float64, requires_grad=True)

    def output_and_gradients(module):
        output = module(inputs)
        return output, *torch.autograd.grad(output.sin().sum(), [inputs, *module.parameters()])

    torch.testing.assert_close(output_and_gradients(layer), output_and_gradients(reference))
