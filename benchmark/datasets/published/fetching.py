"""Download what a dataset needs, and prepare it."""

import logging
from pathlib import Path

from disbench.benchmark.datasets.catalog import find_dataset
from disbench.benchmark.datasets.importing import ImportResult, import_dataset
from disbench.benchmark.datasets.published.base import Published
from disbench.benchmark.datasets.published.downloading import (
    DownloadFailed,
    OnProgress,
    address,
    download_to,
)
from disbench.benchmark.datasets.published.overlays import Overlay
from disbench.benchmark.errors import InputError

logger = logging.getLogger(__name__)


def fetch_dataset(name: str, folder: Path, progress: OnProgress) -> list[ImportResult]:
    """What is prepared already is checked, and not downloaded again."""
    dataset = find_dataset(name, folder)
    if issubclass(dataset, Overlay):
        return [_fetch(each, folder, progress) for each in dataset.needs]
    if issubclass(dataset, Published):
        return [_fetch(dataset, folder, progress)]
    logger.info(f"{name} needs no download.")
    return []


def _fetch(published: type[Published], folder: Path, progress: OnProgress) -> ImportResult:
    name, prepared = published.name, published.prepared(folder)
    if prepared.exists():
        return ImportResult(name, prepared.path, prepared.verify(), was_present=True)
    command = f"disbench data import {published.import_format}"
    if not published.downloads:
        raise InputError(
            f"{name} has no address that a program may download it from. Get its files from the "
            f"publisher, put them into one folder, and run: {command} FOLDER"
        )

    files = folder / "downloads" / name
    for download in published.downloads:
        url = address(name, download)
        logger.info(f"Fetching {url}")
        try:
            download_to(files / download.file_name, url, download.md5, progress)
        except DownloadFailed as failure:
            addresses = "".join(f"  {each.url}\n" for each in published.downloads)
            raise DownloadFailed(
                f"cannot download {url}: {failure}.\nDownload it another way, or on another "
                f"machine:\n{addresses}If the publisher has changed a file, it needs --as NAME. "
                f"Put the files in a folder here, and run: {command} FOLDER"
            ) from None

    logger.info(f"Preparing {name}.")
    try:
        result = import_dataset(published.import_format, files, None, folder)
    except InputError:
        for download in published.downloads:
            if download.md5 is None:  # or the next fetch would take the same bad file for good
                (files / download.file_name).unlink(missing_ok=True)
        raise
    logger.info(f"The downloads in {files} are no longer needed, and can be deleted.")
    return result
