"""SmallNORB: both halves pooled, through the first camera."""

from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from disbench.benchmark.datasets.base import DATASETS
from disbench.benchmark.datasets.formats.arrays import NorbMatrix
from disbench.benchmark.datasets.formats.files import located
from disbench.benchmark.datasets.formats.pictures import SIDE, in_chunks, shrunk
from disbench.benchmark.datasets.prepared import Source
from disbench.benchmark.datasets.published.base import Download, Published
from disbench.benchmark.errors import InputError

HALF_ROWS = 24_300
HALVES = (
    "smallnorb-5x46789x9x18x6x2x96x96-training",
    "smallnorb-5x01235x9x18x6x2x96x96-testing",
)
MD5S = {
    f"{HALVES[0]}-dat": "66054832f9accfe74a0f4c36a75bc0a2",
    f"{HALVES[0]}-cat": "23c8b86101fbf0904a000b43d3ed2fd9",
    f"{HALVES[0]}-info": "51dee1210a742582ff607dfd94e332e3",
    f"{HALVES[1]}-dat": "e4ad715691ed5a3a5f138751a4ceb071",
    f"{HALVES[1]}-cat": "5aa791cd7e6016cf957ce9bdb93b8603",
    f"{HALVES[1]}-info": "a9454f3864d7fd4bb3ea7fc3eb84924e",
}
# What the cat file and the info file's four columns may hold. Azimuths are in tens of degrees.
STORED = {
    "category": range(5),
    "instance": range(10),
    "elevation": range(9),
    "azimuth": range(0, 36, 2),
    "lighting": range(6),
}


@DATASETS.register
class SmallNorb(Published):
    """Grey photographs of 50 toys from many angles, under six lightings."""

    name = "smallnorb"
    content = "smallnorb-camera0-64x64-lanczos"
    shape = (1, SIDE, SIDE)
    factor_sizes: ClassVar = {"category": 5, "elevation": 9, "azimuth": 18, "lighting": 6}
    nuisance_sizes: ClassVar = {"instance": 10}  # which toy of its category
    downloads = tuple(
        Download(f"https://cs.nyu.edu/~ylclab/data/norb-v1.0-small/{file}.mat.gz", md5)
        for file, md5 in MD5S.items()
    )
    citation = (
        "LeCun, Huang and Bottou (2004). Learning Methods for Generic Object Recognition with "
        "Invariance to Pose and Lighting. CVPR."
    )

    @classmethod
    def read(cls, path: Path) -> Source:
        """The files' rows are shuffled. These are sorted by their labels, the instance fastest."""
        if not path.is_dir():
            raise InputError(f"{path} is not a folder. Give the one with SmallNORB's six files.")
        present = [half for half in HALVES if any(path.glob(f"{half}-*"))]
        halves = [_half(path, half) for half in present or HALVES]
        labels = {name: np.concatenate([part[name] for _, part in halves]) for name in STORED}
        order = np.lexsort([labels[name] for name in [*cls.factor_sizes, "instance"][::-1]])

        images = np.empty((len(order), *cls.shape), np.uint8)
        places = iter(np.argsort(order))
        for pairs, _ in halves:
            for chunk in pairs.chunks(100):
                for pair in chunk:
                    images[next(places)] = shrunk(Image.fromarray(pair[0]))
        return Source(
            cls.shape,
            {name: labels[name][order] for name in cls.factor_sizes},
            in_chunks(images),
            {"instance": labels["instance"][order]},
        )


def _half(folder: Path, half: str) -> tuple[NorbMatrix, dict[str, NDArray[Any]]]:
    pairs, categories, info = (
        NorbMatrix(located(folder, f"{half}-{part}.mat.gz", f"{half}-{part}.mat"))
        for part in ("dat", "cat", "info")
    )
    rows = pairs.shape[0]
    if pairs.dtype != np.uint8 or pairs.shape[1:] != (2, 96, 96) or not 0 < rows <= HALF_ROWS:
        raise InputError(
            f"{pairs}, but should hold uint8 of the shape (1 to {HALF_ROWS}, 2, 96, 96). "
            "Check that it is SmallNORB's dat file."
        )
    for matrix, shape in ((categories, (rows,)), (info, (rows, 4))):
        if matrix.shape != shape:
            raise InputError(
                f"{matrix}, but the {rows:,} images call for {shape}. "
                "Check that the files belong together."
            )
    labels = {}
    for name, column in zip(STORED, [categories.whole(), *info.whole().T], strict=True):
        other = ~np.isin(column, STORED[name])
        if other.any():
            raise InputError(
                f"the labels of {folder / half} have the {name} {column[other][0]}, but "
                f"SmallNORB's are {list(STORED[name])}. Download the files again."
            )
        labels[name] = column.astype(np.int64) // STORED[name].step
    return pairs, labels
