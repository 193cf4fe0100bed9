"""Where datasets are kept, which names a study can use, and the data imported under a name."""

import functools
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import platformdirs
import torch
from numpy.typing import NDArray

from disbench.benchmark.datasets.base import DATASETS, Dataset, ImageSet, ImageShape
from disbench.benchmark.datasets.distribution import Distribution
from disbench.benchmark.datasets.prepared import Prepared
from disbench.benchmark.datasets.resizable import Resizable
from disbench.benchmark.errors import InputError, unknown_name

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")


def imported_names(folder: Path) -> list[str]:
    try:
        entries = (folder / "imported").iterdir()
        return sorted(each.name for each in entries if NAME.fullmatch(each.name) and each.is_dir())
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise InputError(
            f"cannot read {folder / 'imported'}: {error.strerror}. "
            "Set DISBENCH_DATA to a folder that you can read."
        ) from None


class Imported(Resizable):
    """Data that the user imported under a name. Its content identifies it."""

    @staticmethod
    @functools.cache  # one class per name, so that equal datasets compare equal
    def named(name: str) -> type["Imported"]:
        return type("Imported", (Imported,), {"name": name, "__module__": __name__})

    @classmethod
    def prepared(cls, folder: Path) -> Prepared:
        return Prepared(folder / "imported" / cls.name)

    def content_label(self, folder: Path) -> str:
        return f"sha256-{self.original(folder).manifest().content_hash}"

    def credit(self, folder: Path) -> str:
        manifest = self.original(folder).manifest()
        return f"Imported: {manifest.summary()}. {manifest.citation}".strip()

    def original_shape(self, folder: Path) -> ImageShape:
        return self.original(folder).manifest().shape

    def count_images(self, folder: Path) -> int:
        return self.original(folder).manifest().rows

    def known_factors(self, folder: Path) -> Mapping[str, NDArray[Any]]:
        return self.original(folder).factors()

    def original(self, folder: Path) -> Prepared:
        if not self.prepared(folder).exists():
            raise InputError(
                f"the dataset {self.name!r} is not in {folder}. "
                f"Run: disbench data import FORMAT PATH --as {self.name}"
            )
        return self.prepared(folder)


class DatasetSummary(NamedTuple):
    name: str
    description: str
    state: str


def data_folder() -> Path:
    """DISBENCH_DATA, or else the user's cache. It is not created here."""
    folder = os.environ.get("DISBENCH_DATA") or platformdirs.user_cache_dir("disbench")
    try:
        return Path(folder).expanduser().resolve()
    except RuntimeError:  # an unknown ~user, or a loop of links
        raise InputError(f"DISBENCH_DATA is {folder!r}, which leads nowhere. Correct it.") from None


def find_dataset(name: str, folder: Path) -> type[Dataset]:
    """A registered dataset, or the data imported into `folder` under this name."""
    registered, imported = DATASETS.all(), imported_names(folder)
    if name in registered and name in imported:
        if DATASETS.is_new(registered[name]):
            _warn_of_namesake(name)
            return Imported.named(name)
        path = Imported.named(name).prepared(folder).path
        raise InputError(
            f"{name!r} names both a registered dataset and imported data. Rename {path}."
        )
    if name in registered:
        return DATASETS.get(name)
    if name in imported:
        return Imported.named(name)
    raise InputError(
        f"{unknown_name('dataset', name, [*registered, *imported])} To add it to {folder}, run: "
        f"disbench data import FORMAT PATH --as {name if NAME.fullmatch(name) else 'NAME'}"
    )


@functools.cache
def _warn_of_namesake(name: str) -> None:
    DATASETS.warn_of_namesake(name, "imported data")


def source_name(dataset: Dataset, folder: Path) -> str:
    """The registered dataset that it is, or that it was imported from. Else its own name."""
    if isinstance(dataset, Imported) and (cited := dataset.original(folder).manifest().citation):
        names = [name for name, each in DATASETS.all().items() if each.citation == cited]
        return min(names, key=len, default=dataset.name)
    return dataset.name


def open_dataset(name: str, settings: Mapping[str, Any], device: torch.device) -> ImageSet:
    """As training sees it. Generates or resizes the data first, if that has not been done."""
    folder, where = data_folder(), f"dataset.{name}"
    kind = find_dataset(name, folder)
    distribution, own = Distribution.split(settings, where, kind.model_fields)
    dataset = kind.parse(own, where)
    dataset.prepare(folder)
    return distribution.of(dataset.open(folder, device), where)


def dataset_summaries(folder: Path) -> list[DatasetSummary]:
    """The registered datasets, then the imported ones."""
    summaries = [
        DatasetSummary(name, dataset.description(), dataset.state(folder))
        for name, dataset in DATASETS.all().items()
    ]
    for name in imported_names(folder):
        try:
            manifest = Imported.named(name).prepared(folder).manifest()
        except InputError as error:
            summaries.append(DatasetSummary(name, str(error), "unusable"))
        else:
            summaries.append(DatasetSummary(name, f"Imported: {manifest.summary()}.", "ready"))
    return summaries
