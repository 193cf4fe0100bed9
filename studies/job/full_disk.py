"""Recognises a full disk or quota: the workspace's, /dev/shm or the temporary folder."""

import errno
import re

DISK_IS_FULL = "a disk or quota is full"
_SIGNS = "No space left on device|[Qq]uota exceeded|No usable temporary directory"


def is_disk_full(error: BaseException) -> bool:
    """PyTorch and Arrow give the system's words, but not its number."""
    is_numbered = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
    return is_numbered or bool(re.search(_SIGNS, str(error)))
