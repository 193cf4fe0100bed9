"""Draws what reports show of a trained model."""

import numpy as np
import torch
from torch import Tensor

from disbench.benchmark.datasets.base import ImageSet
from disbench.benchmark.methods.model import Model
from disbench.benchmark.randomness import Streams, stable_hash
from disbench.benchmark.scoring.representation import Representation
from disbench.storage.workspace.pictures import Sheet

_COLUMNS = 8
_FRAMES = 9
_MAX_LATENTS = 10
_MAX_SIDE = 64  # larger images are shrunk, to bound a run's size on disk


@torch.inference_mode()
def draw_pictures(model: Model, data: ImageSet, table: Representation) -> dict[str, Sheet]:
    """Every run on a dataset is shown the same images. Vectors have no pictures."""
    channels, height, _ = data.shape
    if height == 1 or channels not in (1, 3):
        return {}
    random = Streams.of(stable_hash("pictures"), data.device)
    images = data.images(random.integers("rows", (_COLUMNS,), len(data)), random).contiguous()
    codes = model.encode(images)[0]
    sheets = {
        "reconstructions": _sheet(
            torch.cat([images, model.reconstruct(images)]), ["image", "reconstruction"]
        ),
        "samples": _sheet(model.generate(2 * _COLUMNS, random), ["", ""]),
        "traversals": _traversals(model, codes[0], table),
    }
    if codes.shape[1] == 2 and not model.discrete_latents:  # ±2 would miss most of a codebook
        steps = torch.linspace(-2, 2, _FRAMES, device=data.device)
        plane = torch.cartesian_prod(steps, steps).flip(1)  # the first latent runs rightwards
        sheets["plane"] = _sheet(model.decode(plane), [f"{step:g}" for step in steps.tolist()])
    return sheets


def _traversals(model: Model, code: Tensor, table: Representation) -> Sheet:
    """The latents whose means vary most, each from its 1st to its 99th percentile."""
    latents = np.argsort(-table.mean.var(axis=0), kind="stable")[:_MAX_LATENTS]
    codes = code.repeat(len(latents), _FRAMES, 1)
    for row, latent in enumerate(latents):
        low, high = np.quantile(table.mean[:, latent], [0.01, 0.99])
        codes[row, :, latent] = torch.linspace(low, high, _FRAMES, device=code.device)
    return _sheet(model.decode(codes.flatten(0, 1)), [f"z{latent}" for latent in latents])


def _sheet(images: Tensor, row_labels: list[str]) -> Sheet:
    shrink = -(-max(images.shape[2:]) // _MAX_SIDE)
    images = torch.nn.functional.avg_pool2d(images.float(), shrink, ceil_mode=True)
    pixels = (images.nan_to_num().clamp(0, 1) * 255).round().to(torch.uint8).permute(0, 2, 3, 1)
    return Sheet(pixels.unflatten(0, (len(row_labels), -1)).cpu().numpy(), row_labels)
