"""Datasets that are made from their settings alone, on first use: ours, and those of plug-ins."""

import functools
import hashlib
import logging
from abc import abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from disbench.benchmark.datasets.base import Dataset, ImageSet, ImageShape
from disbench.benchmark.datasets.formats.pictures import in_chunks
from disbench.benchmark.datasets.prepared import (
    Manifest,
    Prepared,
    Source,
    manifest_of,
    note_constant_factors,
)
from disbench.benchmark.errors import InputError

# A plug-in may read files, so its dataset can have several prepared copies, one for each content.
# This says which one to open: the dataset's fingerprint → the hash of that content.
CONTENT_IN_USE: dict[str, str] = {}

_log = logging.getLogger(__name__)


class Generated(Dataset):
    @abstractmethod
    def source(self) -> Source:
        """The same content on every machine."""

    def fingerprint(self, folder: Path) -> str:
        return self.label(self.name)

    def prepare(self, folder: Path) -> None:
        prepared = self._prepared(folder)
        if not prepared.exists():
            prepared.write(self.source())
        prepared.verify()

    def open(self, folder: Path, device: torch.device) -> ImageSet:
        prepared = self._prepared(folder)
        if not prepared.exists():
            raise InputError(
                f"{self.name} with these settings is not in {folder}. `disbench run` generates "
                "it; its jobs must see the same DISBENCH_DATA."
            )
        return prepared.open(device)

    def _prepared(self, folder: Path) -> Prepared:
        return Prepared(folder / "generated" / self.fingerprint(folder))


class _Content(NamedTuple):
    """What is kept of a plug-in's arrays, which may be large."""

    manifest: Manifest
    given: Mapping[str, NDArray[Any]]  # the factors, with any constant ones

    @classmethod
    def of(cls, source: Source) -> "_Content":
        return cls(manifest_of(source), source.factors)


class ArrayDataset(Generated):
    """A dataset that a plug-in gives as arrays."""

    code_fingerprint: ClassVar[str] = ""  # set when its file is loaded

    @abstractmethod
    def arrays(self) -> tuple[ArrayLike, Mapping[str, ArrayLike]]:
        """Returns the images, and a dict that gives each factor's value in every image.

        The images are [rows, C, H, W], [rows, H, W] or [rows, values], as bool, uint8 or floats.
        It is called whenever a study is planned, and must return the same arrays every time.
        """

    def fingerprint(self, folder: Path) -> str:
        return self.label(f"plugin-{self.name}")

    def image_shape(self, folder: Path) -> ImageShape:
        return self._content(folder).manifest.shape

    def count_images(self, folder: Path) -> int:
        return self._content(folder).manifest.rows

    def known_factors(self, folder: Path) -> Mapping[str, NDArray[Any]]:
        manifest, given = self._content(folder)
        return {name: given[name] for name in manifest.factor_sizes}

    def current_content(self, folder: Path) -> str:
        """The hash of the images and factors that `arrays` gives. Nothing is written."""
        return self._as_read(folder).manifest.content_hash

    def first_content(self, folder: Path) -> str | None:
        """The hash of the first copy that was prepared with this code, if there is one."""
        first = self._first_copy(folder)
        return first.manifest().content_hash if first.exists() else None

    def prepare(self, folder: Path) -> None:
        CONTENT_IN_USE[self.fingerprint(folder)] = self.current_content(folder)
        if not self._prepared(folder).exists():
            source = self.source()
            self._contents[folder] = _Content.of(source)  # its files may have changed meanwhile
            CONTENT_IN_USE[self.fingerprint(folder)] = self.current_content(folder)
            # A second time if another process has just made a first copy, of other content.
            while not (prepared := self._prepared(folder)).exists():
                prepared.write(source)
        self._prepared(folder).verify()

    def source(self) -> Source:
        given = self.arrays()
        try:
            if not (isinstance(given, tuple) and len(given) == 2 and hasattr(given[1], "items")):
                raise InputError('`arrays` should return images, {"a factor": its values, …}.')
            images = _images(np.asarray(given[0]), self.in_unit_range)
            factors = {str(k): _factor(k, np.asarray(v), len(images)) for k, v in given[1].items()}
        except InputError as error:
            raise InputError(f"the dataset {self.name}: {error}") from None
        shape = (images.shape[1], images.shape[2], images.shape[3])
        return Source(shape, factors, list(in_chunks(images)))

    @functools.cached_property
    def _contents(self) -> dict[Path, _Content]:
        """Each plan has its own instance, which reads the arrays once."""
        return {}

    def _as_read(self, folder: Path) -> _Content:
        if folder not in self._contents:
            self._contents[folder] = self._read(folder)
        return self._contents[folder]

    def _read(self, folder: Path) -> _Content:
        """Where `arrays` cannot tell whether the data has changed, its only copy stands in."""
        first = self._first_copy(folder)
        has_one_copy = list(first.path.parent.glob(f"{first.path.name}*")) == [first.path]
        try:
            content = _Content.of(self.source())
        except Exception as error:  # this machine may lack its files, libraries or variables
            if isinstance(error, InputError) or not has_one_copy:
                raise
            problem = f"cannot be read ({type(error).__name__}: {error})"
        else:
            is_new = has_one_copy and content.manifest != first.manifest()
            if not is_new or content.manifest == manifest_of(self.source()):
                note_constant_factors(self.name, content.given, content.manifest)
                return content
            problem = "gives other arrays at every call"
        _log.warning(
            f"The dataset {self.name} {problem}, so a change would go unnoticed. "
            f"Its copy in {first.path} is used."
        )
        return _Content(first.manifest(), first.factors())

    def _content(self, folder: Path) -> _Content:
        prepared = self._prepared(folder)
        if self.fingerprint(folder) in CONTENT_IN_USE and prepared.exists():
            return _Content(prepared.manifest(), prepared.factors())
        return self._as_read(folder)

    def _prepared(self, folder: Path) -> Prepared:
        first = self._first_copy(folder)
        if (content := CONTENT_IN_USE.get(self.fingerprint(folder))) is None:
            return first
        later = Prepared(first.path.with_name(f"{first.path.name}-{content[:20]}"))
        is_taken = self.first_content(folder) not in (None, content)
        return later if is_taken or later.exists() else first

    def _first_copy(self, folder: Path) -> Prepared:
        """Keyed by the code too, since workspaces share the data folder but not their versions."""
        if not vars(type(self)).get("code_fingerprint"):
            raise InputError(
                f"the dataset {self.name} was not loaded as a plug-in. List its file under "
                "`plugins:`, or install it with an entry point."
            )
        key = hashlib.sha256(f"{self.fingerprint(folder)},{self.code_fingerprint}".encode())
        return Prepared(folder / "generated" / f"plugin-{self.name}-{key.hexdigest()[:20]}")


def _images(images: NDArray[Any], in_unit_range: bool) -> NDArray[Any]:
    """[rows, C, H, W], as bool, uint8 or float32."""
    if images.ndim not in (2, 3, 4) or not images.size:
        raise InputError(
            f"its images have the shape {list(images.shape)}. Give [rows, channels, height, "
            "width], [rows, height, width], or [rows, values] for vectors."
        )
    if images.ndim == 4 and images.shape[3] in (1, 3) and images.shape[1] not in (1, 3):
        raise InputError(
            f"its images have the shape {list(images.shape)}, which looks like channels last. "
            "Return images.transpose(0, 3, 1, 2)."
        )
    if images.dtype.kind == "f":
        images = images.astype(np.float32, copy=False)
        low, high = images.min(), images.max()
        if not np.isfinite([low, high]).all():
            raise InputError("its images hold NaN or infinity. Replace those values.")
        if in_unit_range and (low < 0 or high > 1):
            raise InputError(
                f"its values run from {low:g} to {high:g}. Scale them to [0, 1], or set "
                "`in_unit_range = False` and train with the gaussian likelihood."
            )
    elif images.dtype not in (bool, np.uint8) or (images.dtype != bool and images.max() == 1):
        raise InputError(
            f"its images hold {images.dtype} that cannot be read as brightness. Give bool, "
            "floats in [0, 1], or uint8 with 255 for white."
        )
    return images.reshape(len(images), *[1] * (4 - images.ndim), *images.shape[1:])


def _factor(name: object, values: NDArray[Any], rows: int) -> NDArray[Any]:
    if values.shape != (rows,):
        raise InputError(
            f"the factor {name!r} has the shape {list(values.shape)}. Give one value for each of "
            f"the {rows:,} images."
        )
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        raise InputError(f"the factor {name!r} holds NaN or infinity. Leave those images out.")
    if values.dtype.kind == "f" and len(np.unique(values)) > max(rows // 2, 100):
        raise InputError(
            f"the factor {name!r} has {len(np.unique(values)):,} different values in {rows:,} "
            "images, but metrics need classes. Bin it, with np.digitize for instance."
        )
    return values
