"""Shapes3D, from its public HDF5 file, whole or thinned."""

from pathlib import Path
from typing import ClassVar

import numpy as np

from disbench.benchmark.datasets.base import DATASETS
from disbench.benchmark.datasets.formats.arrays import Hdf5Array
from disbench.benchmark.datasets.formats.files import located
from disbench.benchmark.datasets.formats.pictures import colour_source, count_images
from disbench.benchmark.datasets.prepared import Source
from disbench.benchmark.datasets.published.base import Download, Published
from disbench.benchmark.errors import InputError

FILE = "3dshapes.h5"


@DATASETS.register
class Shapes3D(Published):
    """480,000 renderings of a coloured object in a coloured room."""

    name = "shapes3d"
    content = "shapes3d-64x64"
    shape = (3, 64, 64)
    factor_sizes: ClassVar = {
        "floor_hue": 10,
        "wall_hue": 10,
        "object_hue": 10,
        "scale": 8,
        "shape": 4,
        "orientation": 15,
    }
    downloads = (
        Download(
            f"https://storage.googleapis.com/3d-shapes/{FILE}", "099a2078d58cec4daad0702c55d06868"
        ),
    )
    citation = "Burgess and Kim (2018). 3D Shapes Dataset."

    @classmethod
    def read(cls, path: Path) -> Source:
        """The labels are physical values. Their ranks are the grid's indices, in any subset too."""
        path = located(path, FILE)
        images, labels = Hdf5Array(path, "images"), Hdf5Array(path, "labels")
        rows = count_images(images, channels=3)
        if labels.shape != (rows, len(cls.factor_sizes)):
            raise InputError(
                f"{labels} has the shape {labels.shape}, but should have a row for each of the "
                f"{rows:,} images, and the columns {', '.join(cls.factor_sizes)}."
            )
        factors = {}
        for (name, size), column in zip(cls.factor_sizes.items(), labels.whole().T, strict=True):
            values, factors[name] = np.unique(column, return_inverse=True)
            if len(values) > size or not np.isfinite(values).all():
                raise InputError(
                    f"{labels} has {len(values):,} values of {name}, from {values[0]} to "
                    f"{values[-1]}, but should have at most {size}, all finite. "
                    f"Check that it comes from {FILE}."
                )
        return colour_source(images, factors)
