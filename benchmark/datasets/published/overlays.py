"""Color-, Noisy- and Scream-dSprites: noise, redrawn at every access, over binary sprites."""

from abc import abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, ClassVar

import torch
from pydantic import Field
from torch import Tensor

from disbench.benchmark.components import Neutral
from disbench.benchmark.datasets.base import DATASETS, Dataset, ImageSet, ImageShape
from disbench.benchmark.datasets.catalog import find_dataset
from disbench.benchmark.datasets.published.base import Published
from disbench.benchmark.datasets.published.dsprites import DSprites
from disbench.benchmark.datasets.published.scream import Scream, crops_of_scream
from disbench.benchmark.errors import InputError
from disbench.benchmark.randomness import Streams

# (masks [..., B, 1, H, W], the step's random numbers) → images [..., B, 3, H, W]
Painter = Callable[[Tensor, Streams], Tensor]
OfTheBase = Annotated[int | None, Neutral(None)]


class PaintedImages(ImageSet):
    deterministic = False

    def __init__(self, masks: ImageSet, paint: Painter) -> None:
        self.shape = (3, *masks.shape[1:])
        self.factors = masks.factors
        self.factor_names, self.factor_sizes = masks.factor_names, masks.factor_sizes
        self.device = masks.device
        self._masks, self._paint = masks, paint

    def images(self, rows: Tensor, random: Streams) -> Tensor:
        return self._paint(self._masks.images(rows, random), random)


class Overlay(Dataset):
    """A resized mask has grey edges, where the sprite's colour and the background's are mixed."""

    content: ClassVar[str]  # the fixed word in run ids: never change it
    needs: ClassVar[tuple[type[Published], ...]] = (DSprites,)  # with the default base
    citation = (
        "Locatello, Bauer, Lucic, Rätsch, Gelly, Schölkopf and Bachem (2019). Challenging Common "
        "Assumptions in the Unsupervised Learning of Disentangled Representations. ICML."
    )

    base: Annotated[str, Neutral(DSprites.name), Field(coerce_numbers_to_str=True)] = DSprites.name
    resolution: OfTheBase = None
    shapes: OfTheBase = None
    scales: OfTheBase = None
    orientations: OfTheBase = None
    positions: OfTheBase = None

    @abstractmethod
    def painter(self, folder: Path, masks: ImageSet) -> Painter: ...

    @classmethod
    def state(cls, folder: Path) -> str:
        missing = [each.name for each in cls.needs if not each.prepared(folder).exists()]
        return f"needs {' and '.join(missing)}" if missing else "ready"

    def fingerprint(self, folder: Path) -> str:
        content, _, settings = self._base(folder).fingerprint(folder).partition(",")
        revision = f"-v{self.version}" if self.version > 1 else ""
        return f"{content}-{self.content}{revision},{settings}"

    def image_shape(self, folder: Path) -> ImageShape:
        return (3, *self._base(folder).image_shape(folder)[1:])

    def prepare(self, folder: Path) -> None:
        self._base(folder).prepare(folder)

    def open(self, folder: Path, device: torch.device) -> ImageSet:
        masks = self._base(folder).open(folder, device)
        return PaintedImages(masks, self.painter(folder, masks))

    def _base(self, folder: Path) -> Dataset:
        kind = find_dataset(self.base, folder)
        if not issubclass(kind, Overlay):
            settings = self.model_dump(exclude={"base"}, exclude_none=True)
            base = kind.parse(settings, f"datasets.{self.name} (over {self.base})")
            if base.image_shape(folder)[0] == 1 and base.is_binary(folder):
                return base
        raise InputError(
            f"datasets.{self.name}.base is {self.base!r}, but should have one channel that is "
            "black or white in every pixel. Choose dsprites, sprites or imported binary images."
        )


@DATASETS.register
class ColorDSprites(Overlay):
    """dSprites with each sprite in a random colour."""

    name = "color_dsprites"
    content = "color"

    def painter(self, folder: Path, masks: ImageSet) -> Painter:
        def paint(mask: Tensor, random: Streams) -> Tensor:
            return mask * (0.5 + random.uniform("sprite colour", (mask.shape[-4], 3, 1, 1)) / 2)

        return paint


@DATASETS.register
class NoisyDSprites(Overlay):
    """dSprites on a background of uniform noise."""

    name = "noisy_dsprites"
    content = "noisy"

    def painter(self, folder: Path, masks: ImageSet) -> Painter:
        def paint(mask: Tensor, random: Streams) -> Tensor:
            noise = random.coarse_uniform("background", (mask.shape[-4], 3, *mask.shape[-2:]))
            return noise.mul_(1 - mask).add_(mask)  # min(m + u, 1) where m is 0 or 1

        return paint


@DATASETS.register
class ScreamDSprites(Overlay):
    """dSprites on randomly tinted crops of The Scream."""

    name = "scream_dsprites"
    content = "scream"
    needs = (DSprites, Scream)

    def prepare(self, folder: Path) -> None:
        problems = []
        for part in (self._base(folder), Scream()):
            try:
                part.prepare(folder)
            except InputError as error:
                problems.append(str(error))
        if problems:
            raise InputError("\n".join(problems))

    def painter(self, folder: Path, masks: ImageSet) -> Painter:
        crops = crops_of_scream(folder, *masks.shape[1:], masks.device)

        def paint(mask: Tensor, random: Streams) -> Tensor:
            count = mask.shape[-4]
            top = random.integers("crop row", (count,), crops.shape[0])
            left = random.integers("crop column", (count,), crops.shape[1])
            tint = random.uniform("tint", (count, 3, 1, 1))
            background = crops[top, left].add_(tint).mul_(0.5)
            return background.mul_(1 - 2 * mask).add_(mask)  # 1 − b on the sprite, b elsewhere

        return paint
