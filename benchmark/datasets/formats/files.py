"""Finding and opening a publisher's files, with errors that name the file."""

import hashlib
import lzma
import struct
import tarfile
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath
from typing import Any, BinaryIO

from disbench.benchmark.errors import InputError

# What the archive, image and array libraries raise on damaged input.
_DAMAGE = (
    lzma.LZMAError,
    struct.error,
    tarfile.TarError,
    tokenize.TokenError,
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    KeyError,
    OSError,
    OverflowError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
)


def located(path: Path, *names: str) -> Path:
    """`path` itself or, if it is a folder, the first of `names` that it holds."""
    if not path.is_dir():
        return path
    for name in names:
        if (path / name).exists():
            return path / name
    raise InputError(
        f"the folder {path} holds no {' or '.join(names)}. "
        "Give the folder with the publisher's files, under their own names."
    )


@contextmanager
def reading(path: Path, kind: str) -> Iterator[BinaryIO]:
    """The open file. A failure to decode it within the block becomes an InputError."""
    try:
        file = path.open("rb")
    except OSError as error:
        raise InputError(
            f"cannot read {path}: {error.strerror}. Give the path of {kind}."
        ) from None
    try:
        with file:
            yield file
    except InputError:
        raise
    except _DAMAGE as error:
        raise damaged(path, kind, error) from None


def damaged(what: object, kind: str, reason: object) -> InputError:
    return InputError(
        f"{what} is truncated, damaged or not {kind} ({reason!s:.200}). "
        "Check the path, or download or copy the file again."
    )


def md5(stream: Any) -> str:
    return hashlib.file_digest(stream, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def require_inside(entry: str, container: Path) -> None:
    """Refuse an entry of an archive or a list whose name leads out of its folder."""
    name = PureWindowsPath(entry)  # splits at both kinds of slash
    if name.anchor or ".." in name.parts:
        raise InputError(
            f"{container} has the entry {entry!r:.200}, which leads outside it. The publisher's "
            "file has no such entry: download it again."
        )
