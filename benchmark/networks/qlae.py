import torch
from torch import Tensor, nn
from torch.nn import functional

from disbench.benchmark.datasets.base import ImageShape
from disbench.benchmark.networks.base import ARCHITECTURES
from disbench.benchmark.networks.styled import InstanceNorm, Styled, StyledDecoder

_KERNELS = ((3, 1), (3, 1), (4, 2))  # the sizes and strides of a stage
_SLOPE, _EPSILON = 0.2, 1e-6


@ARCHITECTURES.register
class Qlae(Styled):
    """The network of QLAE, with instance norms. It is meant for a GPU."""

    name = "qlae"
    citation = "Hsu et al. 2023, Disentanglement via Latent Quantization (arXiv 2305.18378)"

    def encoder(self, shape: ImageShape) -> nn.Module:
        layers, inputs = list[nn.Module](), shape[0]
        for width in self.widths():
            for size, stride in _KERNELS:
                layers.append(nn.Conv2d(inputs, inputs := width, size, stride, 1, bias=False))
                layers += [InstanceNorm(width, _EPSILON), nn.LeakyReLU(_SLOPE)]
        layers += [nn.Flatten(), *self._dense(self.features(shape, inputs))]
        return nn.Sequential(*layers, nn.Linear(self.width, 2 * self.latent_dim))

    def decoder(self, shape: ImageShape) -> nn.Module:
        inputs = self.widths()[-1]
        start, stages = torch.full((inputs, *self.grid(shape)), 0.1), list[list[nn.Module]]()
        for width in reversed(self.widths()):
            stages.append([])
            for size, stride in _KERNELS:
                conv = nn.ConvTranspose2d(inputs, inputs := width, size, stride, 1)
                stages[-1].append(_Layer(conv, self.width))
        stages.append([_Logits(inputs, shape[0])])
        return StyledDecoder(nn.Sequential(*self._dense(self.latent_dim)), start, stages)

    def _dense(self, inputs: int) -> list[nn.Module]:
        width = self.width
        return [nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()]


class _Layer(nn.Module):
    def __init__(self, conv: nn.ConvTranspose2d, style: int) -> None:
        super().__init__()
        self.conv, self.norm = conv, InstanceNorm(0, _EPSILON)
        self.style = nn.Linear(style, 2 * conv.out_channels)

    def forward(self, inputs: Tensor, style: Tensor) -> Tensor:
        scale, shift = self.style(style).relu()[..., None, None].chunk(2, dim=1)
        hidden = self.norm(functional.leaky_relu(self.conv(inputs), _SLOPE))
        return torch.addcmul(shift, hidden, scale)


class _Logits(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)

    def forward(self, inputs: Tensor, style: Tensor) -> Tensor:
        logits: Tensor = self.conv(inputs)
        return logits
