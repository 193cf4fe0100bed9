"""Download what a dataset needs, and prepare it."""

import logging
import os
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

from disbench.benchmark.datasets.catalog import find_dataset
from disbench.benchmark.datasets.importing import ImportResult, import_dataset
from disbench.benchmark.datasets.published.base import Download, Published
from disbench.benchmark.datasets.published.overlays import Overlay
from disbench.benchmark.errors import InputError
from disbench.lazy import lazy_import

# One file from its publisher or a mirror. It appears under its name only once it is checked.

# Every job imports this module, with the datasets.
pooch, requests = lazy_import("pooch"), lazy_import("requests")

OnProgress = Callable[[str, int, int], None]  # file name, bytes so far, bytes in all (0: unknown)

RETRIES = 2
TIMEOUT = 30.0  # seconds of silence
_BLOCK = 2**18


class DownloadFailed(Exception):
    """A file did not arrive whole, in any attempt."""


def address(dataset: str, download: Download) -> str:
    """A mirror is laid out like the data folder's downloads/: DATASET/FILE."""
    mirror = os.environ.get("DISBENCH_MIRROR")
    if not mirror:
        return download.url
    if not mirror.startswith(("http://", "https://")):
        raise InputError(
            f"DISBENCH_MIRROR is {mirror!r}, but should start with http:// or https://. "
            "For files on a disk, use `disbench data import`."
        )
    return f"{mirror.rstrip('/')}/{dataset}/{download.file_name}"


def download_to(target: Path, url: str, md5: str | None, progress: OnProgress) -> None:
    """Does nothing if `target` is there with the right checksum."""
    name = target.name
    # Without "identity", a server may label a .gz file as compressed, and it arrives unpacked.
    headers = {"Accept-Encoding": "identity", "User-Agent": f"disbench/{version('disbench')}"}
    http = pooch.HTTPDownloader(_Bar(name, progress), _BLOCK, timeout=TIMEOUT, headers=headers)
    files = pooch.Pooch(
        target.parent, "", {name: md5 and f"md5:{md5}"}, {name: url}, retry_if_failed=RETRIES
    )
    pooch.get_logger().setLevel(logging.WARNING)
    try:
        files.fetch(name, downloader=http)
    except (requests.RequestException, ValueError) as error:  # ValueError: a wrong checksum
        raise DownloadFailed(f"{error!s:.400}".rstrip(".")) from None
    except OSError as error:
        raise InputError(
            f"cannot write {target}: {error.strerror or 'Permission denied'}. "
            "Set DISBENCH_DATA to a writable folder with free space."
        ) from None


class _Bar:
    """The four members that pooch asks of a progress bar."""

    def __init__(self, name: str, progress: OnProgress) -> None:
        self._name, self._progress, self._done = name, progress, 0
        self.total = 0

    def update(self, size: int) -> None:
        self._done += size  # pooch counts the last block as a whole one
        self._progress(self._name, min(self._done, self.total or self._done), self.total)

    def reset(self) -> None:
        self._done = 0

    def close(self) -> None:
        pass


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
