"""The hash that stands for an encoder's weights in run ids. It is the same wherever they lie."""

import hashlib
from pathlib import Path

from disbench.benchmark.encoders.base import Encoder
from disbench.benchmark.errors import InputError

_MAX_FILES = 10_000


def weights_hash(encoder: Encoder, path: Path) -> str:
    """A file's SHA-256. For a folder, that of a list of its files' hashes and names."""
    if path.is_file():
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    files = {each.relative_to(path).as_posix(): each for each in encoder.weight_files(path)}
    if not 0 < len(files) <= _MAX_FILES:
        raise InputError(
            f"{path} holds {len(files):,} files. Name a file of weights, or a folder with 1 to "
            f"{_MAX_FILES:,} files."
        )
    lines = "".join(f"{weights_hash(encoder, files[name])}  {name}\n" for name in sorted(files))
    return hashlib.sha256(lines.encode(errors="surrogateescape")).hexdigest()
