"""Falcor3D and Isaac3D: a folder of numbered pictures, and an array of labels."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray
from PIL import Image

from disbench.benchmark.datasets.base import DATASETS
from disbench.benchmark.datasets.formats.arrays import npy_header
from disbench.benchmark.datasets.formats.files import located, reading
from disbench.benchmark.datasets.formats.pictures import SIDE
from disbench.benchmark.datasets.prepared import Source
from disbench.benchmark.datasets.published.base import Published
from disbench.benchmark.errors import InputError

_CHUNK = 256
_MAX_ROWS = 1_000_000
_CITATION = (
    "Nie, Karras, Garg, Debnath, Patney, Patel and Anandkumar (2020). Semi-Supervised StyleGAN for "
    "Disentanglement Learning. ICML. {}, CC BY 4.0."
)


class Rendered(Published):
    shape = (3, SIDE, SIDE)
    folder_name: ClassVar[str]
    label_file: ClassVar[str]

    @classmethod
    def read(cls, path: Path) -> Source:
        if not path.is_dir():
            raise InputError(f"{path} is no folder. Unpack the download, and give {cls.source}.")
        file = located(path, cls.label_file, f"{cls.folder_name}/{cls.label_file}")
        labels = cls._labels(file)

        def chunks() -> Iterator[NDArray[np.uint8]]:
            for start in range(0, len(labels), _CHUNK):
                rows = range(start, min(start + _CHUNK, len(labels)))
                yield np.stack([_picture(file.parent / "images" / f"{i:06d}.png") for i in rows])

        return Source(cls.shape, dict(zip(cls.factor_sizes, labels.T, strict=True)), chunks())

    @classmethod
    def _labels(cls, file: Path) -> NDArray[Any]:
        """[rows, factors]. A class is the rank among a column's distinct values."""
        with reading(file, "a NumPy file") as stream:
            shape, _, dtype = npy_header(stream)
            if shape[1:] == (len(cls.factor_sizes),) and 0 < shape[0] <= _MAX_ROWS:
                stream.seek(0)
                if dtype.kind in "iuf" and np.isfinite(labels := npy.read_array(stream)).all():
                    return labels
        raise InputError(
            f"{file} holds {dtype} of the shape {shape}, but should hold {len(cls.factor_sizes)} "
            f"finite numbers for each image. Use the publisher's file of {cls.name}."
        )


def _picture(file: Path) -> NDArray[np.uint8]:
    """[3, 64, 64], by antialiased bicubic resampling, as in Tripod."""
    with reading(file, "a PNG file") as stream, Image.open(stream, formats=["PNG"]) as picture:
        small = picture.convert("RGB").resize((SIDE, SIDE), Image.Resampling.BICUBIC)
    return np.asarray(small).transpose(2, 0, 1)


@DATASETS.register
class Falcor3D(Rendered):
    """233,280 renderings of a living room, with a moving light and camera."""

    name = "falcor3d"
    content = "falcor3d-233280-64x64-bicubic"
    citation = _CITATION.format("Falcor3D")
    folder_name, label_file = "Falcor3D_down128", "train-rec.labels"
    source = f"the folder {folder_name}"
    factor_sizes: ClassVar = {
        "light_intensity": 5,
        **{f"{thing}_{axis}": 6 for thing in ("light", "camera") for axis in "xyz"},
    }


@DATASETS.register
class Isaac3D(Rendered):
    """737,280 renderings of a robot's arm that holds an object in a kitchen."""

    name = "isaac3d"
    content = "isaac3d-737280-64x64-bicubic"
    citation = _CITATION.format("Isaac3D")
    folder_name, label_file = "Isaac3D_down128", "labels.npy"
    source = f"the folder {folder_name}"
    # The order of the publisher's script. That of its README contradicts the rows.
    factor_sizes: ClassVar = {
        "shape": 3,
        "robot_x": 8,
        "robot_y": 5,
        "camera_height": 4,
        "scale": 4,
        "light_intensity": 4,
        "light_y": 6,
        "object_color": 4,
        "wall_color": 4,
    }
