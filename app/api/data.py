"""Lists, imports and draws datasets. Importing joins the readers of images and of tables."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch

from disbench.benchmark.datasets.catalog import (
    DatasetSummary,
    data_folder,
    dataset_summaries,
    open_dataset,
)
from disbench.benchmark.datasets.distribution import whole_of
from disbench.benchmark.datasets.importing import (
    ImportResult,
    import_dataset,
    place_for,
    store,
)
from disbench.benchmark.datasets.own.arrays import ArrayFile, read_image_array
from disbench.benchmark.datasets.own.folder import image_files, read_images
from disbench.benchmark.datasets.own.pixels import Warn, with_brightness_checked
from disbench.benchmark.datasets.prepared import Source
from disbench.benchmark.datasets.published.base import published_formats
from disbench.benchmark.datasets.traversals import choose_points, choose_strips, joint_tables
from disbench.benchmark.errors import InputError, unknown_name
from disbench.reports.figures.dataset_picture import draw_points, draw_strips, with_joint_tables
from disbench.storage.exchange.importers.labels import factors_from_array, factors_from_table
from disbench.studies.planning.study_file import apply_override
from disbench.studies.plugins.installed import load_installed
from disbench.studies.plugins.tracebacks import explaining_plugin_errors

_OPTIONS_OF_FORMAT = {
    "npz": ("resolution", "channels", "bins"),
    "hdf5": ("resolution", "channels", "bins"),
    "folder": ("resolution", "factors", "background", "bins"),
}


@dataclass(frozen=True)
class OwnOptions:
    factors: Path | None = None
    resolution: int | None = None
    background: str | None = None
    channels: str | None = None
    bins: int | None = None


def list_datasets() -> list[DatasetSummary]:
    load_installed()
    return dataset_summaries(data_folder())


def draw_dataset(name: str, settings: Sequence[str], out: Path) -> None:
    """Writes a PNG file. `settings` are KEY=VALUE, as after `--set`."""
    values: dict[str, Any] = {}
    for setting in settings:
        values = apply_override(values, setting)
    load_installed()
    with explaining_plugin_errors():
        training = open_dataset(name, values, torch.device("cpu"))
    data = whole_of(training)
    if data.shape == (1, 1, 2):
        picture = draw_points(*choose_points(data))
    else:
        strips = enumerate(choose_strips(data))
        picture = draw_strips([(s.title, s.tiles(data, seed), s.captions) for seed, s in strips])
    if tables := joint_tables(training):
        picture = with_joint_tables(picture, tables)
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        picture.save(out, "PNG")
    except OSError as error:
        raise InputError(f"cannot write {out}: {error.strerror}. Choose another --out.") from None


def import_any(
    file_format: str, path: Path, name: str | None, options: OwnOptions, folder: Path, warn: Warn
) -> ImportResult:
    load_installed()  # imported data may not take an installed dataset's name
    formats = [*_OPTIONS_OF_FORMAT, *published_formats()]
    if file_format not in formats:
        raise InputError(unknown_name("format", file_format, formats))
    for option, value in asdict(options).items():
        fitting = [each for each, allowed in _OPTIONS_OF_FORMAT.items() if option in allowed]
        if value is not None and file_format not in fitting:
            raise InputError(
                f"--{option} does not apply to the format {file_format}, only to "
                f"{', '.join(fitting)}. Leave it out."
            )
    if file_format not in _OPTIONS_OF_FORMAT:
        return import_dataset(file_format, path, name, folder)
    if name is None:
        raise InputError("your own data needs a name for studies to use: add --as NAME.")
    prepared = place_for(name, folder)
    if file_format == "folder":
        source = _read_folder(path, options, warn)
    else:
        source = _read_arrays(path, file_format == "npz", options, warn)
    return store(name, prepared, with_brightness_checked(path, source, warn))


def _read_folder(path: Path, options: OwnOptions, warn: Warn) -> Source:
    files = image_files(path, warn)
    factors = {}
    if options.factors:
        factors = factors_from_table(options.factors, path, files, options.bins, warn)
    elif options.bins:
        raise InputError("--bins cuts factors into classes. Give the factors with --factors FILE.")
    elif table := min(path.glob("[!.]*.csv"), default=None):
        warn(f"{table} is not read. If it holds the factors, give it with --factors.")
    source = read_images(path, files, options.resolution, options.background, warn)
    return replace(source, factors=factors)


def _read_arrays(path: Path, is_npz: bool, options: OwnOptions, warn: Warn) -> Source:
    file = ArrayFile(path, is_npz, warn)
    images = file.images()
    source = read_image_array(images, options.channels, options.resolution, warn)
    factors = factors_from_array(path, *file.factors(images.shape[0]), options.bins, warn)
    return replace(source, factors=factors)
