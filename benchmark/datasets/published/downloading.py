"""One file from its publisher or a mirror. It appears under its name only once it is checked."""

import logging
import os
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

from disbench.benchmark.datasets.published.base import Download
from disbench.benchmark.errors import InputError
from disbench.lazy import lazy_import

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
