"""MPI3D: one grid of factors, rendered simply, rendered realistically, and photographed."""

import math
from pathlib import Path
from typing import ClassVar

from disbench.benchmark.datasets.base import DATASETS
from disbench.benchmark.datasets.formats.arrays import NpzArray
from disbench.benchmark.datasets.formats.files import located
from disbench.benchmark.datasets.formats.pictures import colour_source, count_images, grid_factors
from disbench.benchmark.datasets.prepared import Source
from disbench.benchmark.datasets.published.base import Download, Published
from disbench.benchmark.errors import InputError

# The publisher moved here under the title "Corrected corrupted mpi3d_real.npz", with no checksums.
ADDRESS = "https://huggingface.co/datasets/waleedgondal/mpi3d/resolve/main"
EARLIER_SIZES = {"color": 4, "shape": 4}  # the 460,800-row releases
_COMPLEX_FILE = "real3d_complicated_shapes_ordered.npz"


class Mpi3D(Published):
    shape = (3, 64, 64)
    factor_sizes: ClassVar = {
        "color": 6,
        "shape": 6,
        "size": 2,
        "camera_height": 3,
        "background": 3,
        "horizontal": 40,
        "vertical": 40,
    }
    citation = (
        "Gondal, Wüthrich, Miladinović, Locatello, Breidt, Volchkov, Akpo, Bachem, Schölkopf and "
        "Bauer (2019). On the Transfer of Inductive Bias from Simulation to the Real World: a New "
        "Disentanglement Dataset. NeurIPS."
    )

    @classmethod
    def read(cls, path: Path) -> Source:
        """The file has no labels: a row's number gives them, so only a whole grid can be read."""
        images = NpzArray(located(path, f"{cls.name}.npz"), "images")
        rows = count_images(images, channels=3)
        releases = (cls.factor_sizes, cls.factor_sizes | EARLIER_SIZES)
        grids = {math.prod(sizes.values()): sizes for sizes in releases}
        if rows not in grids:
            raise InputError(
                f"{images} has {rows:,} images, but MPI3D's labels follow from the row numbers of "
                f"{' or '.join(f'{count:,}' for count in grids)}. Use the publisher's whole file."
            )
        return colour_source(images, grid_factors(grids[rows]))


@DATASETS.register
class Mpi3DToy(Mpi3D):
    """1,036,800 simple renderings of an object on a robot's arm."""

    name = "mpi3d_toy"
    content = "mpi3d-toy-1036800-64x64"
    downloads = (Download(f"{ADDRESS}/{name}.npz", None, "55889cb7c7dfc655d6e0277beee88868"),)


@DATASETS.register
class Mpi3DRealistic(Mpi3D):
    """1,036,800 realistic renderings of an object on a robot's arm."""

    name = "mpi3d_realistic"
    content = "mpi3d-realistic-1036800-64x64"
    downloads = (Download(f"{ADDRESS}/{name}.npz", None, "59a6225b88b635365f70c91b3e52f70f"),)


@DATASETS.register
class Mpi3DReal(Mpi3D):
    """1,036,800 photographs of an object on a robot's arm."""

    name = "mpi3d_real"
    content = "mpi3d-real-1036800-64x64"
    downloads = (Download(f"{ADDRESS}/{name}.npz", None, "0f33f609918fb5c97996692f91129802"),)


@DATASETS.register
class Mpi3DComplex(Mpi3D):
    """460,800 photographs of everyday objects on a robot's arm: the MPI3D of QLAE and Tripod."""

    name = "mpi3d_complex"
    content = "mpi3d-complex-460800-64x64"
    factor_sizes: ClassVar = Mpi3D.factor_sizes | EARLIER_SIZES
    source = f"the publisher's {_COMPLEX_FILE}"

    @classmethod
    def read(cls, path: Path) -> Source:
        return super().read(located(path, _COMPLEX_FILE))

    @classmethod
    def difference(cls, path: Path, source: Source) -> str | None:
        """MPI3D's earlier releases have the same grid, and no checksum is known."""
        if not path.is_dir() and path.name != _COMPLEX_FILE:
            return f"only the name {_COMPLEX_FILE} tells it from MPI3D's earlier releases"
        return super().difference(path, source)
