"""MNIST and Fashion-MNIST, which share their format and their files' names."""

import math
from itertools import chain
from pathlib import Path
from typing import ClassVar

import numpy as np

from disbench.benchmark.datasets.base import DATASETS
from disbench.benchmark.datasets.formats.arrays import IdxMatrix
from disbench.benchmark.datasets.formats.files import located, md5
from disbench.benchmark.datasets.formats.pictures import MAX_SIDE
from disbench.benchmark.datasets.prepared import CHUNK_PIXELS, Source, size_problem
from disbench.benchmark.datasets.published.base import Download, Published
from disbench.benchmark.errors import InputError

IMAGES, LABELS = "-images-idx3-ubyte", "-labels-idx1-ubyte"
PARTS = ("train", "t10k")
FILES = [part + kind for part in PARTS for kind in (IMAGES, LABELS)]


def _downloads(folder: str, *md5s: str) -> tuple[Download, ...]:
    return tuple(map(Download, (f"{folder}/{name}.gz" for name in FILES), md5s))


class IdxImages(Published):
    """The training images, then the test images."""

    shape = (1, 28, 28)
    unpacked_md5s: ClassVar[tuple[str, ...]]  # of FILES; unlike a download's, these survive gzip

    @classmethod
    def read(cls, path: Path) -> Source:
        """A folder gives every part that it holds; a file of images gives that part alone."""
        parts = _parts(path)
        size = parts[0][0].shape[1:]
        for images, labels in parts:
            _check(images, labels, size)
        shape = (1, size[0], size[1])
        if problem := size_problem(sum(images.shape[0] for images, _ in parts), shape):
            raise InputError(f"{path}: {problem}. Import a subset.")
        (factor,) = cls.factor_sizes
        classes = np.concatenate([labels.whole() for _, labels in parts])
        chunks = (images.chunks(CHUNK_PIXELS // math.prod(size)) for images, _ in parts)
        return Source(shape, {factor: classes}, chain.from_iterable(chunks))

    @classmethod
    def difference(cls, path: Path, source: Source) -> str | None:
        """Several datasets have these names, shapes and counts, so the bytes must decide."""
        files = list(chain.from_iterable(_parts(path)))
        if len(files) < len(FILES):
            return "it has only one of the two parts, train and t10k"
        for file, expected in zip(files, cls.unpacked_md5s, strict=True):
            with file.stream() as stream:
                found = md5(stream)
            if found != expected:
                return f"{file.path.name}, unpacked, has the MD5 {found} instead of {expected}"
        return None

    def count_images(self, folder: Path) -> int:
        return 70_000


@DATASETS.register
class Mnist(IdxImages):
    """70,000 grey images of handwritten digits."""

    name = "mnist"
    content = "mnist-70000-28x28"
    factor_sizes: ClassVar = {"digit": 10}
    downloads = _downloads(
        "https://ossci-datasets.s3.amazonaws.com/mnist",
        "f68b3c2dcbeaaa9fbdd348bbdeb94873",
        "d53e105ee54ea40749a09fcbcd1e9432",
        "9fb629c4189551a2d022fa330f9573f3",
        "ec29112dd5afa0611ce80d1b7f02629c",
    )
    unpacked_md5s = (
        "6bbc9ace898e44ae57da46a324031adb",
        "a25bea736e30d166cdddb491f175f624",
        "2646ac647ad5339dbf082846283269ea",
        "27ae3e4e09519cfbb04c329615203637",
    )
    citation = (
        "LeCun, Bottou, Bengio and Haffner (1998). Gradient-Based Learning Applied to Document "
        "Recognition. Proceedings of the IEEE."
    )


@DATASETS.register
class FashionMnist(IdxImages):
    """70,000 grey images of clothes, shoes and bags."""

    name = "fashion_mnist"
    content = "fashion-mnist-70000-28x28"
    factor_sizes: ClassVar = {"category": 10}
    downloads = _downloads(
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com",
        "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
        "25c81989df183df01b3e8a0aad5dffbe",
        "bef4ecab320f06d8554ea6380940ec79",
        "bb300cfdad3c16e7a12a480ee83cd310",
    )
    unpacked_md5s = (
        "f4a8712d7a061bf5bd6d2ca38dc4d50a",
        "9018921c3c673c538a1fc5bad174d6f9",
        "8181f5470baa50b63fa0f6fddb340f0a",
        "15d484375f8d13e6eb1aabb0c3f46965",
    )
    citation = (
        "Xiao, Rasul and Vollgraf (2017). Fashion-MNIST: a Novel Image Dataset for Benchmarking "
        "Machine Learning Algorithms."
    )


def _parts(path: Path) -> list[tuple[IdxMatrix, IdxMatrix]]:
    if path.is_dir():
        folder, parts = path, [part for part in PARTS if any(path.glob(f"{part}-*-ubyte*"))]
    elif path.is_file() and IMAGES in path.name:
        labels = path.name.removesuffix(".gz").replace(IMAGES, LABELS)
        return [(IdxMatrix(path), _matrix(path.parent, labels))]
    else:
        raise InputError(
            f"{path} is neither a folder nor a file named like t10k{IMAGES}.gz. "
            "Give the folder with the publisher's files, under their own names."
        )
    return [(_matrix(folder, p + IMAGES), _matrix(folder, p + LABELS)) for p in parts or PARTS]


def _matrix(folder: Path, name: str) -> IdxMatrix:
    return IdxMatrix(located(folder, f"{name}.gz", name))


def _check(images: IdxMatrix, labels: IdxMatrix, size: tuple[int, ...]) -> None:
    if len(images.shape) != 3 or min(images.shape) < 1 or max(images.shape[1:]) > MAX_SIDE:
        raise InputError(
            f"{images}, but should hold (images, height, width), with at least one image and "
            f"sides of at most {MAX_SIDE} pixels."
        )
    if images.shape[1:] != size:
        raise InputError(
            f"{images}, but the training images are {size[0]}×{size[1]}. Import each on its own."
        )
    if labels.shape != images.shape[:1]:
        raise InputError(
            f"{labels}, but should have a label for each of the {images.shape[0]:,} images. "
            "Check that the two files belong together."
        )
