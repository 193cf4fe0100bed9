"""The prepared form: a folder that is written once and that jobs memory-map.

manifest.json  format version, image shape, encoding, factor names and sizes, hash of the content
images.bin     a row per image, in the order channel, height, width: a bit per pixel (the first
               pixel highest, rows padded to whole bytes), a byte, or a little-endian float32
factors.bin    little-endian int64 [rows, factors and then nuisance factors]
"""

import hashlib
import json
import logging
import math
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import BaseModel, PositiveInt

from disbench.benchmark.datasets.base import ImageSet, ImageShape
from disbench.benchmark.datasets.packed import (
    Encoding,
    PackedImages,
    as_bytes,
    as_stored,
    encoding_of,
    row_layout,
    write_pixels,
)
from disbench.benchmark.errors import InputError

FORMAT_VERSION = 1
MAX_IMAGES = 4_000_000
MAX_PIXELS = 2**34  # in all images together: 2 GiB of bits, or 16 GiB of bytes
CHUNK_PIXELS = 2**21  # how many pixels a source should hand over at a time

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Source:
    """Images on their way to the prepared form.

    Each chunk is [some rows, channels, height, width], in the factors' order; a single channel
    needs no axis. Its type is bool, uint8 (255 is white), or float32 for points that are no images.
    """

    shape: ImageShape
    factors: dict[str, NDArray[Any]]  # [rows] each, or {}; only the order of the values matters
    chunks: Iterable[NDArray[Any]]
    nuisances: dict[str, NDArray[Any]] = field(default_factory=dict)  # labelled, but never scored
    citation: str = ""


class Manifest(BaseModel):
    format_version: int
    rows: PositiveInt
    shape: tuple[PositiveInt, PositiveInt, PositiveInt]
    factor_sizes: dict[str, PositiveInt]
    nuisance_sizes: dict[str, PositiveInt] = {}
    encoding: Encoding = "bits"
    citation: str = ""  # of the published dataset that this is a part of
    content_hash: str  # of the decoded pixels and factors

    def summary(self) -> str:
        channels, height, width = self.shape
        kind = f"{'colour ' if channels == 3 else ''}image{'s' if self.rows > 1 else ''}"
        factors = [f"{name} {size}" for name, size in self.factor_sizes.items()] or ["no factors"]
        factors += [f"{name} {size} (not scored)" for name, size in self.nuisance_sizes.items()]
        return f"{self.rows:,} {kind} of {height}×{width} pixels; {', '.join(factors)}"


def size_problem(rows: int, shape: ImageShape) -> str | None:
    """Why this many images cannot be prepared, if they cannot."""
    limit = min(MAX_IMAGES, MAX_PIXELS // math.prod(shape))
    if rows <= limit:
        return None
    return f"{rows:,} images of {shape[1]}×{shape[2]} pixels are over the limit of {limit:,}"


def _content_hash(manifest: Manifest, pixels: Iterable[NDArray[Any]], labels: NDArray[Any]) -> str:
    """Run ids depend on this recipe: it must outlive any change to the files' format."""
    header = [manifest.rows, list(manifest.shape), list(manifest.factor_sizes)]
    if manifest.encoding != "bits" or manifest.nuisance_sizes:
        header += [manifest.encoding, list(manifest.nuisance_sizes)]
    digest = hashlib.sha256(json.dumps(header).encode())
    digest.update(labels.ravel().data)
    for part in pixels:
        digest.update(part.data)
    return digest.hexdigest()


def manifest_of(source: Source) -> Manifest:
    """Writes nothing. All its chunks are held at once, so they should be views of one array."""
    chunks = [chunk.reshape(len(chunk), -1) for chunk in source.chunks]
    encoding = encoding_of(chunks)
    pixels = (as_stored(chunk, encoding) for chunk in chunks)
    return _describe(source, sum(map(len, chunks)), encoding, pixels)[0]


def _ranked(factors: dict[str, NDArray[Any]], rows: int) -> dict[str, NDArray[np.intp]]:
    """A factor with one value is left out, as MIG would be 0/0 for it."""
    for name, column in factors.items():
        if len(column) != rows:
            raise InputError(
                f"there are {rows:,} images, but {len(column):,} values of the factor {name!r}. "
                "Give one for each image."
            )
    ranks = {name: np.unique(column, return_inverse=True)[1] for name, column in factors.items()}
    return {name: column for name, column in ranks.items() if column.any()}


def note_constant_factors(name: str, factors: Iterable[str], manifest: Manifest) -> None:
    for factor in (each for each in factors if each not in manifest.factor_sizes):
        _log.warning(f"{factor} is the same for every image of {name}, so it is left out.")


def _describe(
    source: Source, rows: int, encoding: Encoding, pixels: Iterable[NDArray[Any]]
) -> tuple[Manifest, NDArray[Any]]:
    """The manifest and the labels. `pixels` are as they are stored."""
    factors, nuisances = _ranked(source.factors, rows), _ranked(source.nuisances, rows)
    labels = np.empty((rows, len(factors) + len(nuisances)), "<i8")
    for index, column in enumerate([*factors.values(), *nuisances.values()]):
        labels[:, index] = column
    manifest = Manifest(
        format_version=FORMAT_VERSION,
        rows=rows,
        shape=source.shape,
        factor_sizes={name: int(column.max()) + 1 for name, column in factors.items()},
        nuisance_sizes={name: int(column.max()) + 1 for name, column in nuisances.items()},
        encoding=encoding,
        citation=source.citation,
        content_hash="",
    )
    manifest.content_hash = _content_hash(manifest, pixels, labels)
    return manifest, labels


def _write_files(folder: Path, source: Source) -> Manifest:
    rows = 0

    def flat_chunks() -> Iterator[NDArray[Any]]:
        nonlocal rows
        shapes = [source.shape, source.shape[1:]] if source.shape[0] == 1 else [source.shape]
        for chunk in source.chunks:
            if chunk.shape[1:] not in shapes or chunk.dtype not in (bool, np.uint8, np.float32):
                raise ValueError(f"a source of {source.shape} gave {chunk.dtype} {chunk.shape}")
            rows += len(chunk)
            if problem := size_problem(rows, source.shape):
                raise InputError(f"{problem}. Import a subset, or smaller images.")
            if len(chunk):
                yield chunk.reshape(len(chunk), -1)

    encoding = write_pixels(folder / "images.bin", flat_chunks())
    if not rows:
        raise InputError("there are no images to prepare. Check the path.")
    pixels = np.memmap(folder / "images.bin", mode="r")
    manifest, labels = _describe(source, rows, encoding, [pixels])
    (folder / "factors.bin").write_bytes(labels.ravel().data)
    (folder / "manifest.json").write_text(manifest.model_dump_json(indent=2), encoding="utf-8")
    for path in folder.iterdir():
        with path.open("rb+") as written:
            os.fsync(written.fileno())
    return manifest


@dataclass(frozen=True)
class Prepared:
    """One prepared dataset, which may not exist yet."""

    path: Path

    def exists(self) -> bool:
        return os.path.lexists(self.path)

    def write(self, source: Source) -> Manifest:
        """Publishes `source` by one rename, unless the folder exists. Returns its manifest."""
        private = self.path.with_name(f".partial-{uuid.uuid4().hex}")
        try:
            private.mkdir(parents=True)
            manifest = _write_files(private, source)
            try:
                private.rename(self.path)
            except OSError:
                if not self.exists():
                    raise
        except OSError as error:
            raise InputError(
                f"cannot write {self.path}: {error.strerror}. "
                "Set DISBENCH_DATA to a writable folder with free space."
            ) from None
        finally:
            shutil.rmtree(private, ignore_errors=True)
        return manifest

    def manifest(self) -> Manifest:
        try:
            values = json.loads((self.path / "manifest.json").read_bytes())
            version = values["format_version"]
            if version == FORMAT_VERSION:
                return Manifest.model_validate(values)
        except OSError as error:
            raise self._unusable(f"cannot read manifest.json ({error.strerror})") from None
        except (ValueError, KeyError, TypeError):
            raise self._unusable("manifest.json is damaged") from None
        raise InputError(
            f"the dataset in {self.path} has format {version!r}, but this version of disbench "
            f"reads format {FORMAT_VERSION}. Upgrade disbench, or set DISBENCH_DATA to another "
            "folder."
        )

    def verify(self) -> Manifest:
        """Read every byte and compare with the manifest's hash."""
        manifest = self.manifest()
        pixels, labels = self._arrays(manifest)
        sizes = [*manifest.factor_sizes.values(), *manifest.nuisance_sizes.values()]
        found = _content_hash(manifest, [pixels], labels)
        if found != manifest.content_hash or (labels.max(axis=0) + 1).tolist() != sizes:
            raise self._unusable("its content has changed since it was written")
        return manifest

    def open(self, device: torch.device) -> ImageSet:
        manifest = self.manifest()
        pixels, labels = self._arrays(manifest)
        sizes = manifest.factor_sizes
        factors = labels[:, : len(sizes)]
        return PackedImages(pixels, manifest.encoding, manifest.shape, factors, sizes, device)

    def factors(self) -> dict[str, NDArray[np.int64]]:
        manifest = self.manifest()
        return dict(zip(manifest.factor_sizes, self._arrays(manifest)[1].T, strict=False))

    def source(self, side: int) -> Source:
        """The verified images as uint8, in chunks that stay small when resized to `side`."""
        manifest = self.verify()
        pixels, labels = self._arrays(manifest)
        shape, scored = manifest.shape, len(manifest.factor_sizes)
        step = max(1, CHUNK_PIXELS // (shape[0] * max(side, *shape[1:]) ** 2))
        blocks = (pixels[start : start + step] for start in range(0, manifest.rows, step))
        return Source(
            shape,
            dict(zip(manifest.factor_sizes, labels.T[:scored], strict=True)),
            (as_bytes(b, manifest.encoding, math.prod(shape)).reshape(-1, *shape) for b in blocks),
            dict(zip(manifest.nuisance_sizes, labels.T[scored:], strict=True)),
        )

    def _arrays(self, manifest: Manifest) -> tuple[NDArray[Any], NDArray[np.int64]]:
        dtype, length = row_layout(manifest.encoding, manifest.shape)
        columns = len(manifest.factor_sizes) + len(manifest.nuisance_sizes)
        # The images are read-only: a copy-on-write map would count as the process' own memory.
        return (
            self._map("images.bin", dtype, (manifest.rows, length), "r"),
            self._map("factors.bin", "<i8", (manifest.rows, columns), "c"),
        )

    def _map(
        self, name: str, dtype: str, shape: tuple[int, int], mode: Literal["r", "c"]
    ) -> NDArray[Any]:
        expected = math.prod(shape) * np.dtype(dtype).itemsize
        try:
            found = (self.path / name).stat().st_size
            if found != expected:
                raise self._unusable(f"{name} has {found:,} bytes instead of {expected:,}")
            if not expected:  # an empty file cannot be mapped
                return np.empty(shape, dtype)
            return np.asarray(np.memmap(self.path / name, dtype=dtype, mode=mode, shape=shape))
        except OSError as error:
            raise self._unusable(f"cannot read {name} ({error.strerror})") from None

    def _unusable(self, reason: str) -> InputError:
        return InputError(
            f"the dataset in {self.path} is unusable: {reason}. Delete that folder, then import "
            "the data again; generated and resized data come back with the next `disbench run`."
        )
