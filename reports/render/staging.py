"""Writes several files so that a kill or a full disk leaves the old ones, and no partial file.

Where Linux and the file system allow it, a new file has no name until it is whole, so that it
vanishes with a killed process. Elsewhere it has a hidden name, which the next report removes.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from disbench.storage.workspace.files import token

MAX_NAMELESS = 800  # each stays open, and a process may usually open 1,024 files


def write_together(files: Mapping[Path, bytes]) -> None:
    """No file is replaced before all are written. From then on, Ctrl-C waits for the rest."""
    with ExitStack() as stack:
        pending = [
            stack.enter_context(_staged(path, content, nameless=number < MAX_NAMELESS))
            for number, (path, content) in enumerate(files.items())
        ]
        try:
            for publish in pending:
                publish()
        except (KeyboardInterrupt, SystemExit):
            for publish in pending:
                publish()
            raise


def remove_leftovers(folders: Iterable[Path]) -> None:
    for folder in folders:
        for path in folder.glob(f".{'[0-9a-f]' * 8}.part"):
            path.unlink(missing_ok=True)


@contextmanager
def _staged(path: Path, content: bytes, nameless: bool) -> Iterator[Callable[[], None]]:
    """Gives a function that puts the file in its place, and may be called again."""
    hidden = path.with_name(f".{token()}.part")

    def publish() -> None:
        # Either it is in place already, or a later report has taken over the folder.
        with suppress(FileNotFoundError):
            if handle is not None and not os.fstat(handle).st_nlink:
                # With a `src_dir_fd`, Python follows the link.
                os.link(f"/proc/self/fd/{handle}", hidden, src_dir_fd=handle)
            hidden.replace(path)

    with ExitStack() as stack:
        stack.callback(hidden.unlink, missing_ok=True)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            handle = _open_nameless(path.parent) if nameless else None
            if handle is None:
                hidden.write_bytes(content)
            else:
                stack.callback(os.close, handle)
                Path(f"/proc/self/fd/{handle}").write_bytes(content)
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(path)) from error
        yield publish


def _open_nameless(folder: Path) -> int | None:
    if hasattr(os, "O_TMPFILE") and Path("/proc/self/fd").is_dir():
        with suppress(OSError):  # as on NFS
            return os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666)
    return None
