"""Where datasets are kept, and which names a study can use."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import platformdirs
import torch

from disbench.benchmark.datasets.base import DATASETS, Dataset, ImageSet
from disbench.benchmark.datasets.own.imported import NAME, Imported, imported_names
from disbench.benchmark.errors import InputError, unknown_name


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


def open_dataset(name: str, settings: Mapping[str, Any], device: torch.device) -> ImageSet:
    """Generates or resizes the data first, if that has not been done."""
    folder = data_folder()
    dataset = find_dataset(name, folder).parse(settings, f"dataset.{name}")
    dataset.prepare(folder)
    return dataset.open(folder, device)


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
