"""Data that comes from files, and its copies at other resolutions."""

from abc import abstractmethod
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from pydantic import Field

from disbench.benchmark.components import Neutral
from disbench.benchmark.datasets.base import Dataset, ImageSet, ImageShape
from disbench.benchmark.datasets.prepared import Prepared, Source, size_problem
from disbench.benchmark.errors import InputError


def resize(images: NDArray[np.uint8], height: int, width: int) -> NDArray[np.uint8]:
    """[..., H, W] → [..., height, width], by Pillow's antialiased bilinear filter.

    Rows, then columns: each pass rounds, and Pillow's own order of the two is not fixed.
    """
    for length in (width, height):
        lines = np.ascontiguousarray(images).reshape(-1, images.shape[-1])
        sheet = Image.fromarray(lines).resize((length, len(lines)), Image.Resampling.BILINEAR)
        images = np.asarray(sheet).reshape(*images.shape[:-1], length).swapaxes(-1, -2)
    return images


class Resizable(Dataset):
    resolution: Annotated[int | None, Neutral(None), Field(ge=4, le=512)] = None  # None: as it is

    @abstractmethod
    def original(self, folder: Path) -> Prepared:
        """The data at its own size, or an InputError that names the command to run."""

    @abstractmethod
    def original_shape(self, folder: Path) -> ImageShape: ...

    @abstractmethod
    def content_label(self, folder: Path) -> str: ...

    def describe_missing(self, folder: Path) -> str | None:
        try:
            self.original(folder)
        except InputError as error:
            return str(error)
        return None

    def fingerprint(self, folder: Path) -> str:
        plain = self if self._resizes(folder) else self.model_copy(update={"resolution": None})
        return plain.label(self.content_label(folder))

    def image_shape(self, folder: Path) -> ImageShape:
        channels, height, width = self.original_shape(folder)
        return channels, self.resolution or height, self.resolution or width

    def is_binary(self, folder: Path) -> bool:
        return self.original(folder).manifest().encoding == "bits"

    def prepare(self, folder: Path) -> None:
        prepared = self._in_use(folder)
        if not prepared.exists():
            prepared.write(self._resized(folder))
        prepared.verify()

    def open(self, folder: Path, device: torch.device) -> ImageSet:
        prepared = self._in_use(folder)
        if not prepared.exists():
            raise InputError(
                f"{self.name} at resolution {self.resolution} is not in {folder}. `disbench run` "
                "makes it; its jobs must see the same DISBENCH_DATA."
            )
        return prepared.open(device)

    def _resizes(self, folder: Path) -> bool:
        return self.image_shape(folder) != self.original_shape(folder)

    def _in_use(self, folder: Path) -> Prepared:
        original = self.original(folder)
        if not self._resizes(folder):
            return original
        # Named by content, so that other data imported under the same name gets its own copy.
        content = original.manifest().content_hash[:32]
        return Prepared(folder / "resized" / f"{content}-bilinear-{self.resolution}")

    def _resized(self, folder: Path) -> Source:
        original, shape = self.original(folder), self.image_shape(folder)
        if problem := size_problem(original.manifest().rows, shape):
            raise InputError(f"{self.name}: {problem}. Lower its resolution.")
        source = original.source(max(shape[1:]))
        chunks = (resize(chunk, *shape[1:]) for chunk in source.chunks)
        return Source(shape, source.factors, chunks, source.nuisances)
