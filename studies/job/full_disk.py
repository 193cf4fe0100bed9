"""Recognises a full disk or quota: the workspace's, /dev/shm or the temporary folder."""

import errno
import os
import re
from pathlib import Path

DISK_IS_FULL = "a disk or quota is full"
_SIGNS = "No space left on device|[Qq]uota exceeded|No usable temporary directory"


def is_disk_full(error: BaseException) -> bool:
    """PyTorch and Arrow give the system's words, but not its number."""
    is_numbered = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
    return is_numbered or bool(re.search(_SIGNS, str(error)))


def full_disk_cause(error: BaseException) -> str:
    """It names the disk and not the file, so that all jobs which meet it have one cause."""
    if isinstance(error, OSError) and isinstance(error.filename, str):
        disk = next(filter(os.path.ismount, Path(os.path.realpath(error.filename)).parents), "/")
        return f"{DISK_IS_FULL}: {error.strerror}, on the file system {disk}"
    return f"{DISK_IS_FULL}: {error}"
