"""What every dataset provides: a declaration for the planner, and images for a job."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from disbench.benchmark.components import Component, Registry
from disbench.benchmark.randomness import Streams

ImageShape = tuple[int, int, int]  # channels, height, width


class ImageSet(ABC):
    """An opened dataset, or the part of it that training sees."""

    shape: ImageShape
    factors: NDArray[np.integer]  # [rows, factors], each column in range(its size); may have none
    factor_names: tuple[str, ...]
    factor_sizes: tuple[int, ...]
    device: torch.device
    deterministic: bool = True  # False if a row's image is redrawn at every access
    weights: NDArray[np.int64] | None = None  # [rows]; None if all rows are equally likely

    def __len__(self) -> int:
        return len(self.factors)

    def draw(self, random: Streams, purpose: str, shape: Sequence[int]) -> Tensor:
        """Rows by their weights, with replacement, and with no read by the host."""
        return random.integers(purpose, shape, len(self))

    @abstractmethod
    def images(self, rows: Tensor, random: Streams) -> Tensor:
        """float32 images: rows [..., B] → [..., B, C, H, W], with no read by the host.

        Values lie in [0, 1] if the dataset is `in_unit_range`.
        The leading axes of `rows` are those of `random.key`: none, or one for a stack.
        """


class Dataset(Component):
    """A dataset's settings. `folder` is the data folder (DISBENCH_DATA)."""

    in_unit_range: ClassVar[bool] = True  # whether every value lies in [0, 1]

    @classmethod
    def description(cls) -> str:
        """One line for `disbench list`."""
        return (cls.__doc__ or "").strip().partition("\n")[0]

    @classmethod
    def state(cls, folder: Path) -> str:
        """A few words on whether the data is at hand."""
        return "made on first use"

    def describe_missing(self, folder: Path) -> str | None:
        """What is lacking and the command that gets it, or None. It reads no pixels."""
        return None

    def label(self, content: str) -> str:
        """A fingerprint made of a fixed word for the content, the version and the settings."""
        settings = [f"{key}={value}" for key, value in sorted(self.identity().items())]
        return ",".join([content, f"v{self.version}", *settings])

    def count_images(self, folder: Path) -> int | None:
        """How many images it has, known without a download. None if that is unknown."""
        return None

    def known_factors(self, folder: Path) -> Mapping[str, NDArray[Any]]:
        """The scored factors of the user's own data, each [rows]. Other datasets give none."""
        return {}

    def known_sizes(self, folder: Path) -> Mapping[str, int] | None:
        """Each scored factor's number of values, known without a download. None if unknown."""
        factors = self.known_factors(folder)
        return {name: len(np.unique(values)) for name, values in factors.items()} or None

    def is_binary(self, folder: Path) -> bool:
        """Whether every pixel is black or white, before any resizing."""
        return False

    def credit(self, folder: Path) -> str:
        """What a report cites."""
        return self.citation

    @abstractmethod
    def fingerprint(self, folder: Path) -> str:
        """Stands for the content, preprocessing and version in run ids; the name does not."""

    @abstractmethod
    def image_shape(self, folder: Path) -> ImageShape: ...

    @abstractmethod
    def prepare(self, folder: Path) -> None:
        """Make `open` possible, or raise an InputError that names the command to run."""

    @abstractmethod
    def open(self, folder: Path, device: torch.device) -> ImageSet:
        """Read the prepared form. Writes nothing."""


DATASETS: Registry[Dataset] = Registry("dataset", "disbench.benchmark.datasets")
