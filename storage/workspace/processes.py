"""Names for processes of this host that stay true after their ids are reused."""

import os
import socket
from contextlib import suppress
from pathlib import Path

import psutil


def node_name() -> str:
    return os.environ.get("SLURMD_NODENAME") or socket.gethostname()


def process_scope() -> str:
    """Equal for two processes only if each can see the other: one host, user and container."""
    namespace = 0
    with suppress(OSError):
        namespace = Path("/proc/self/ns/pid").stat().st_ino
    return f"{socket.gethostname()}/{os.getuid()}/{namespace}"


def process_tag(pid: int) -> str:
    return f"{pid}@{_birth(psutil.Process(pid))}"


def find_process(tag: str) -> psutil.Process | None:
    """The process, unless it has ended."""
    pid, _, birth = tag.partition("@")
    try:
        process = psutil.Process(int(pid))
        same = abs(_birth(process) - int(birth)) <= 1
        return process if same and process.status() != psutil.STATUS_ZOMBIE else None
    except (psutil.Error, ValueError):
        return None


def kill_with_children(process: psutil.Process) -> None:
    with suppress(psutil.Error):
        process.suspend()  # so that it starts no more of them
        for child in process.children(recursive=True):
            with suppress(psutil.Error):
                child.kill()
        process.kill()


def _birth(process: psutil.Process) -> int:
    """Seconds after boot, which setting the clock does not change."""
    return round(float(process.create_time() - psutil.boot_time()))
