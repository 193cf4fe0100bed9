"""Brings data into the data folder: a published dataset from its publisher, a mirror or files.

Data can also be stored under a name of the user's own.
"""

import logging
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

from disbench.benchmark.datasets.base import DATASETS
from disbench.benchmark.datasets.catalog import NAME, Imported, find_dataset
from disbench.benchmark.datasets.prepared import Manifest, Prepared, Source, note_constant_factors
from disbench.benchmark.datasets.published.base import Download, Published, published_formats
from disbench.benchmark.datasets.published.overlays import Overlay
from disbench.benchmark.errors import InputError, unknown_name
from disbench.lazy import lazy_import

# These are lazy because the registry of datasets imports this module in every job.
pooch, requests = lazy_import("pooch"), lazy_import("requests")

OnProgress = Callable[[str, int, int], None]  # file name, bytes so far, bytes in all (0: unknown)

RETRIES = 2
TIMEOUT = 30.0  # seconds of silence
_BLOCK = 2**18

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ImportResult:
    name: str
    path: Path
    manifest: Manifest
    was_present: bool


def import_dataset(file_format: str, path: Path, name: str | None, folder: Path) -> ImportResult:
    """Without a name, the files must be the whole published dataset."""
    formats = published_formats()
    if file_format not in formats:
        raise InputError(unknown_name("format", file_format, formats))
    published = formats[file_format]
    if name is not None:
        prepared = place_for(name, folder)
        return store(name, prepared, replace(published.read(path), citation=published.citation))
    source = published.read(path)
    if difference := published.difference(path, source):
        raise InputError(
            f"{path} is not the published {published.name}: {difference}. If it should be, "
            "download it again. To import it under a name of its own, add --as NAME."
        )
    return store(published.name, published.prepared(folder), source)


def place_for(name: str, folder: Path) -> Prepared:
    if not NAME.fullmatch(name):
        raise InputError(
            f"{name!r:.80} cannot name a dataset. Use up to 64 ASCII letters, digits, '-', '_' "
            "and '.', starting with a letter or a digit, as in --as dsprites-small."
        )
    if name.lower() in DATASETS.all():
        raise InputError(
            f"the name {name!r} belongs to a registered dataset. Choose another, such as "
            f"--as my-{name}, or leave out --as if this is the whole published file."
        )
    return Imported.named(name).prepared(folder)


def store(name: str, prepared: Prepared, source: Source) -> ImportResult:
    """Writes the prepared form. If the name is taken, its content must be the same."""
    was_present = prepared.exists()
    manifest = prepared.write(source)
    if prepared.verify().content_hash != manifest.content_hash:
        raise InputError(
            f"the name {name!r} already stands for other content, from an earlier import. Choose "
            f"another with --as NAME, or delete {prepared.path} first."
        )
    note_constant_factors(name, source.factors, manifest)
    return ImportResult(name, prepared.path, manifest, was_present)


class DownloadFailed(Exception):
    """A file did not arrive whole, in any attempt."""


def fetch_dataset(name: str, folder: Path, progress: OnProgress) -> list[ImportResult]:
    """A dataset that is prepared already is checked, and not downloaded again."""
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
    command = f"disbench data import {name}"
    if not published.downloads:
        raise InputError(
            f"{name} has no address that a program may download it from. Get its files from the "
            f"publisher, put them into one folder, and run: {command} FOLDER"
        )

    files = folder / "downloads" / name
    for download in published.downloads:
        url = _address(name, download)
        logger.info(f"Fetching {url}")
        try:
            _download(files / download.file_name, url, download.md5, progress)
        except DownloadFailed as failure:
            addresses = "".join(f"  {each.url}\n" for each in published.downloads)
            raise DownloadFailed(
                f"cannot download {url}: {failure}.\nDownload it another way, or on another "
                f"machine:\n{addresses}If the publisher has changed a file, it needs --as NAME. "
                f"Put the files in a folder here, and run: {command} FOLDER"
            ) from None

    logger.info(f"Preparing {name}.")
    try:
        result = import_dataset(name, files, None, folder)
    except InputError:
        for download in published.downloads:
            if download.md5 is None:  # otherwise the next fetch would reuse the bad file
                (files / download.file_name).unlink(missing_ok=True)
        raise
    logger.info(f"The downloads in {files} are no longer needed, and can be deleted.")
    return result


def _address(dataset: str, download: Download) -> str:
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


def _download(target: Path, url: str, md5: str | None, progress: OnProgress) -> None:
    """pooch checks the file before it gives it its name, and keeps one that is right already."""
    name = target.name
    # Without "identity", a server may label a .gz file as compressed, and it arrives unpacked.
    headers = {"Accept-Encoding": "identity", "User-Agent": f"disbench/{version('disbench')}"}

    def attempt(*arguments: object) -> None:
        bar = _Bar(name, progress)  # each attempt starts from the first byte
        pooch.HTTPDownloader(bar, _BLOCK, timeout=TIMEOUT, headers=headers)(*arguments)

    files = pooch.Pooch(
        target.parent, "", {name: md5 and f"md5:{md5}"}, {name: url}, retry_if_failed=RETRIES
    )
    pooch.get_logger().setLevel(logging.WARNING)
    try:
        files.fetch(name, downloader=attempt)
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
