"""How pixels are held, on disk and on the device alike, and how a batch is unpacked."""

import logging
import math
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from disbench.benchmark.datasets.base import ImageSet, ImageShape
from disbench.benchmark.randomness import Streams

Encoding = Literal["bits", "bytes", "floats"]
_MAX_SHARE_OF_A_GPU = 0.5  # of its free memory; the rest is for training
_log = logging.getLogger(__name__)


def row_layout(encoding: Encoding, shape: ImageShape) -> tuple[str, int]:
    """The type and the length of one image's row."""
    pixels = math.prod(shape)
    if encoding == "bits":
        return "u1", math.ceil(pixels / 8)
    return "u1" if encoding == "bytes" else "<f4", pixels


def as_bytes(rows: NDArray[np.uint8], encoding: Encoding, pixels: int) -> NDArray[np.uint8]:
    """Stored rows → [rows, pixels], with 255 for white."""
    return np.unpackbits(rows, axis=1, count=pixels) * np.uint8(255) if encoding == "bits" else rows


def encoding_of(chunks: Iterable[NDArray[Any]]) -> Encoding:
    """Bits, unless a pixel is neither black nor white."""
    for chunk in chunks:
        if chunk.dtype == np.float32:
            return "floats"
        if chunk.dtype != np.bool_ and ((chunk != 0) & (chunk != 255)).any():
            return "bytes"
    return "bits"


def as_stored(chunk: NDArray[Any], encoding: Encoding) -> NDArray[Any]:
    """[rows, pixels] → stored rows."""
    if encoding == "bits":
        chunk = np.packbits(chunk, axis=1)
    return np.ascontiguousarray(chunk * np.uint8(255) if chunk.dtype == np.bool_ else chunk)


def write_pixels(path: Path, chunks: Iterable[NDArray[Any]]) -> Encoding:
    """Write [rows, pixels] chunks: as bits, until a chunk needs more."""
    encoding: Encoding = "bits"
    with path.open("wb+") as file:
        for chunk in chunks:
            if encoding == "bits" and (encoding := encoding_of([chunk])) == "bytes":
                pixels = chunk.shape[1]
                row_bytes = math.ceil(pixels / 8)
                written = file.tell() // row_bytes
                for row in reversed(range(written)):  # backwards, so no unread row is overwritten
                    file.seek(row * row_bytes)
                    bits = np.frombuffer(file.read(row_bytes), np.uint8)[None]
                    file.seek(row * pixels)
                    file.write(as_bytes(bits, "bits", pixels).data)
                file.seek(written * pixels)
            file.write(as_stored(chunk, encoding).data)
    return encoding


class PackedImages(ImageSet):
    """On the CPU, jobs share one copy of `stored`. A GPU gets its own copy if that fits."""

    def __init__(
        self,
        stored: NDArray[Any],
        encoding: Encoding,
        shape: ImageShape,
        factors: NDArray[np.integer],
        factor_sizes: dict[str, int],
        device: torch.device,
    ) -> None:
        self.shape = shape
        self.factors = factors
        self.factor_names = tuple(factor_sizes)
        self.factor_sizes = tuple(factor_sizes.values())
        self.device = device
        self._encoding = encoding
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The given NumPy array is not writable")
            self._stored = torch.from_numpy(stored)
        if _has_room(device, stored.nbytes):
            self._stored = self._stored.to(device)

    def images(self, rows: Tensor, random: Streams) -> Tensor:
        # [..., B, a row's length]. Where the images stay on the host, this waits for the device.
        pixels = functional.embedding(rows.to(self._stored.device), self._stored).to(self.device)
        if self._encoding == "bits":
            pixels = _unpacked(pixels).float()
        elif self._encoding == "bytes":
            pixels = pixels.float().div_(255)
        return pixels[..., : math.prod(self.shape)].reshape((*rows.shape, *self.shape))


def _unpacked(packed: Tensor) -> Tensor:
    if packed.device.type == "cpu":  # several times faster
        return torch.from_numpy(np.unpackbits(packed.numpy(), axis=-1))
    return _shifted_out(packed)


def _shifted_out(packed: Tensor) -> Tensor:
    shifts = torch.arange(7, -1, -1, dtype=torch.uint8, device=packed.device)
    return ((packed[..., None] >> shifts) & 1).flatten(-2)


def _has_room(device: torch.device, size: int) -> bool:
    if device.type != "cuda":
        return True
    free, _ = torch.cuda.mem_get_info(device)
    if size <= _MAX_SHARE_OF_A_GPU * free:
        return True
    _log.warning(
        "The images take %.1f GB, and the GPU has %.1f GB free. They stay in the host's memory, "
        "and each batch is copied, which is slower.",
        size / 1e9,
        free / 1e9,
    )
    return False
