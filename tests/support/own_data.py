"""Imports a user's data and reads all of it back."""

from types import SimpleNamespace

import torch

from disbench.api.data import OwnOptions, import_any
from disbench.benchmark.randomness import Streams
from support.datasets import opened


def import_own(file_format, path, folder, name="mine", **options):
    """`pixels` is [rows, C, H, W] from 0 to 255."""
    notes = []
    import_any(file_format, path, name, OwnOptions(**options), folder, notes.append)
    data = opened(name, folder)
    images = data.images(torch.arange(len(data)), Streams.of(0))
    return SimpleNamespace(
        data=data,
        pixels=(images * 255).round().numpy(),
        factors=dict(zip(data.factor_names, data.factors.T.tolist(), strict=True)),
        notes="\n".join(notes),
    )
