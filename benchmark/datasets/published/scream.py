"""The painting behind Scream-dSprites: a published file that holds one image."""

from pathlib import Path
from typing import ClassVar

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from disbench.benchmark.datasets.base import DATASETS
from disbench.benchmark.datasets.prepared import Source
from disbench.benchmark.datasets.published.base import Download, Published
from disbench.benchmark.datasets.resizable import resize
from disbench.benchmark.errors import InputError

_FILE = "The_Scream.jpg"
_CROP = 64  # the protocol's, in pixels of the shrunken painting


@DATASETS.register
class Scream(Published):
    """The Scream, a single image: the background of scream_dsprites."""

    name = "scream"
    content = "scream-350x274-bicubic"
    shape = (3, 274, 350)  # the box that it is shrunk to fit
    factor_sizes: ClassVar = {}
    downloads = (Download(f"https://upload.wikimedia.org/wikipedia/commons/f/f4/{_FILE}", None),)
    import_format = "scream"
    citation = "Edvard Munch, The Scream, from Wikimedia Commons."

    @classmethod
    def read(cls, path: Path) -> Source:
        file = path / _FILE if path.is_dir() else path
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


def crops_of_scream(folder: Path, height: int, width: int, device: torch.device) -> Tensor:
    """[tops, lefts, 3, height, width], as a view. Crops show as much at every resolution."""
    ((painting,),) = Scream().original(folder).source(_CROP).chunks
    scale = max(height, width) / _CROP
    rows, columns = (max(round(n * scale), max(height, width) + 1) for n in painting.shape[1:])
    pixels = torch.tensor(resize(painting, rows, columns), device=device).contiguous() / 255
    # The protocol never draws the last row or column.
    return pixels.unfold(1, height, 1).unfold(2, width, 1).permute(1, 2, 0, 3, 4)[:-1, :-1]
