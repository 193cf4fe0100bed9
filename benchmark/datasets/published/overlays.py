"""Color-, Noisy- and Scream-dSprites: noise, redrawn at every access, over binary sprites."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, ClassVar

import numpy as np
import torch
from PIL import Image
from pydantic import Field
from torch import Tensor

from disbench.benchmark.components import Neutral
from disbench.benchmark.datasets.base import DATASETS, Dataset, ImageSet, ImageShape
from disbench.benchmark.datasets.catalog import find_dataset
from disbench.benchmark.datasets.prepared import Source
from disbench.benchmark.datasets.published.base import Download, Published
from disbench.benchmark.datasets.published.dsprites import DSprites
from disbench.benchmark.datasets.resizable import resize
from disbench.benchmark.errors import InputError
from disbench.benchmark.randomness import Streams

_SCREAM_FILE = "The_Scream.jpg"
_CROP = 64  # the protocol's, in pixels of the shrunken painting

# (masks [..., B, 1, H, W], the step's random numbers) → images [..., B, 3, H, W]
Painter = Callable[[Tensor, Streams], Tensor]
OfTheBase = Annotated[int | None, Neutral(None)]


@DATASETS.register
class Scream(Published):
    """The Scream, a single image: the background of scream_dsprites."""

    name = "scream"
    content = "scream-350x274-bicubic"
    shape = (3, 274, 350)  # the box that it is shrunk to fit
    factor_sizes: ClassVar = {}
    downloads = (
        Download(f"https://upload.wikimedia.org/wikipedia/commons/f/f4/{_SCREAM_FILE}", None),
    )
    citation = "Edvard Munch, The Scream, from Wikimedia Commons."

    @classmethod
    def read(cls, path: Path) -> Source:
        file = path / _SCREAM_FILE if path.is_dir() else path
        try:
            with Image.open(file, formats=["JPEG"]) as image:
                image.thumbnail(cls.shape[:0:-1], Image.Resampling.BICUBIC)
                pixels = np.asarray(image.convert("RGB"))
        except (OSError, ValueError, Image.DecompressionBombError) as error:
            raise InputError(
                f"{file} is missing, damaged or not a JPEG file ({error!s:.200}). "
                f"Download {cls.downloads[0].url} again."
            ) from None
        height, width, _ = pixels.shape
        if min(height, width) <= _CROP:
            raise InputError(
                f"{file} has {height}×{width} pixels once shrunk, too few for crops of {_CROP}. "
                f"Download {cls.downloads[0].url} in full size."
            )
        if width >= height:
            raise InputError(
                f"{file} is not the painting, which is taller than wide. "
                f"Download {cls.downloads[0].url}."
            )
        return Source((3, height, width), {}, [pixels.transpose(2, 0, 1)[None]])

    def fingerprint(self, folder: Path) -> str:
        raise InputError("scream is one image, which cannot be trained on. Use scream_dsprites.")


def _crops_of_scream(folder: Path, height: int, width: int, device: torch.device) -> Tensor:
    """[tops, lefts, 3, height, width], as a view. Crops show as much at every resolution."""
    ((painting,),) = Scream().original(folder).source(_CROP).chunks
    scale = max(height, width) / _CROP
    rows, columns = (max(round(n * scale), max(height, width) + 1) for n in painting.shape[1:])
    pixels = torch.tensor(resize(painting, rows, columns), device=device).contiguous() / 255
    # The protocol never draws the last row or column.
    return pixels.unfold(1, height, 1).unfold(2, width, 1).permute(1, 2, 0, 3, 4)[:-1, :-1]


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

    def describe_missing(self, folder: Path) -> str | None:
        problems = (part.describe_missing(folder) for part in self._parts(folder))
        return "\n".join(filter(None, problems)) or None

    def fingerprint(self, folder: Path) -> str:
        content, _, settings = self._base(folder).fingerprint(folder).partition(",")
        revision = f"-v{self.version}" if self.version > 1 else ""
        return f"{content}-{self.content}{revision},{settings}"

    def image_shape(self, folder: Path) -> ImageShape:
        return (3, *self._base(folder).image_shape(folder)[1:])

    def count_images(self, folder: Path) -> int | None:
        return self._base(folder).count_images(folder)

    def known_sizes(self, folder: Path) -> Mapping[str, int] | None:
        return self._base(folder).known_sizes(folder)

    def prepare(self, folder: Path) -> None:
        if missing := self.describe_missing(folder):
            raise InputError(missing)
        for part in self._parts(folder):
            part.prepare(folder)

    def open(self, folder: Path, device: torch.device) -> ImageSet:
        masks = self._base(folder).open(folder, device)
        return PaintedImages(masks, self.painter(folder, masks))

    def _parts(self, folder: Path) -> list[Dataset]:
        return [self._base(folder), *(kind() for kind in self.needs[1:])]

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

    def painter(self, folder: Path, masks: ImageSet) -> Painter:
        crops = _crops_of_scream(folder, *masks.shape[1:], masks.device)

        def paint(mask: Tensor, random: Streams) -> Tensor:
            count = mask.shape[-4]
            top = random.integers("crop row", (count,), crops.shape[0])
            left = random.integers("crop column", (count,), crops.shape[1])
            tint = random.uniform("tint", (count, 3, 1, 1))
            background = crops[top, left].add_(tint).mul_(0.5)
            return background.mul_(1 - 2 * mask).add_(mask)  # 1 − b on the sprite, b elsewhere

        return paint
