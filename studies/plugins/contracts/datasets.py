"""Contracts on a dataset."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch

from disbench.benchmark.datasets.base import Dataset, ImageSet
from disbench.studies.plugins.contracts.forward import require_shape
from disbench.studies.plugins.contracts.samples import first_images
from disbench.studies.plugins.tracebacks import Broken

_ROWS = 256


@contextmanager
def _opened(dataset: Dataset) -> Iterator[tuple[ImageSet, Path]]:
    """Made anew, in a folder of its own."""
    with tempfile.TemporaryDirectory() as name:
        dataset.prepare(Path(name))
        yield dataset.open(Path(name), torch.device("cpu")), Path(name)


def gives_images_and_factors(dataset: Dataset) -> None:
    """Preparing it checks every value's type and range, and the factors' lengths."""
    with _opened(dataset) as (data, folder):
        images = first_images(data, _ROWS)
        require_shape("It", images, (_ROWS, *dataset.image_shape(folder)), None)


def is_always_the_same(dataset: Dataset) -> None:
    def content() -> list[bytes]:
        with _opened(dataset) as (_, folder):  # a manifest holds the hash of pixels and factors
            return [path.read_bytes() for path in sorted(folder.rglob("manifest.json"))]

    if content() != content():
        raise Broken(
            "Two calls give different images or factors, yet runs on them would share their ids. "
            "Draw from np.random.RandomState(0), and sort the names of any files."
        )
