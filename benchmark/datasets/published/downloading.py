"""One file from its publisher or a mirror. It appears under its name only once it is checked."""

import logging
import os
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from urllib.parse import urlsplit

from disbench.benchmark.datasets.published.base import Download
from disbench.benchmark.errors import InputError

OnProgress = Callable[[str, int, int], None]  # file name, bytes so far, bytes in all (0: unknown)

PAUSES = (1.0, 4.0)  # seconds before each further attempt
TIMEOUT = 30.0  # seconds of silence
_BLOCK = 2**18
_WORTH_RETRYING = (408, 429, 500, 502, 503, 504)

logger = logging.getLogger(__name__)


class DownloadFailed(Exception):
    def __init__(self, reason: str, may_pass: bool = False) -> None:
        super().__init__(reason)
        self.may_pass = may_pass


def file_name(download: Download) -> str:
    return urlsplit(download.url).path.rpartition("/")[2]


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
    return f"{mirror.rstrip('/')}/{dataset}/{file_name(download)}"


def download_to(target: Path, url: str, md5: str | None, progress: OnProgress) -> None:
    """Does nothing if `target` is there with the right checksum."""
    for pause in PAUSES:
        try:
            return _attempt(target, url, md5, progress)
        except DownloadFailed as failure:
            if not failure.may_pass:
                raise
            logger.warning(f"{target.name}: {failure}. Trying again.")
            time.sleep(pause)
    return _attempt(target, url, md5, progress)


def _attempt(target: Path, url: str, md5: str | None, progress: OnProgress) -> None:
    import pooch  # here, since every job imports this package
    from requests import exceptions

    # Otherwise a server may label a .gz file as compressed in transit, and it arrives unpacked.
    http = pooch.HTTPDownloader(
        _Bar(target.name, progress),
        _BLOCK,
        timeout=TIMEOUT,
        headers={"Accept-Encoding": "identity", "User-Agent": f"disbench/{version('disbench')}"},
    )

    def checked(url: str, partial: str, _: object) -> None:
        http(url, partial, None)
        with Path(partial).open("rb") as file:
            opening = file.read(512)
        if not opening:
            raise DownloadFailed("the server sent an empty file", may_pass=True)
        if opening.lstrip(b"\xef\xbb\xbf \t\r\n").lower().startswith((b"<!", b"<h", b"<?xml")):
            raise DownloadFailed("the server sent a web page, such as a login, instead of the file")
        if md5 and (found := pooch.file_hash(partial, "md5")) != md5:
            reason = f"its MD5 checksum is {found} instead of {md5}"
            advice = "a file that has changed can be imported with --as NAME"
            raise DownloadFailed(f"{reason} ({advice})", may_pass=True)

    pooch.get_logger().setLevel(logging.WARNING)
    try:
        pooch.retrieve(url, md5 and f"md5:{md5}", target.name, target.parent, downloader=checked)
    except exceptions.HTTPError as error:
        assert error.response is not None
        status = error.response.status_code
        raise DownloadFailed(
            f"the server answered {status} {error.response.reason}", status in _WORTH_RETRYING
        ) from None
    except exceptions.ChunkedEncodingError:
        raise DownloadFailed("the transfer broke off", may_pass=True) from None
    except exceptions.SSLError as error:
        raise DownloadFailed(f"no secure connection could be made ({error})") from None
    except (exceptions.ConnectionError, exceptions.Timeout):
        raise DownloadFailed("the server is out of reach or silent", may_pass=True) from None
    except (exceptions.RequestException, ValueError) as error:
        raise DownloadFailed(f"{error!s:.200}".rstrip(".")) from None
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
