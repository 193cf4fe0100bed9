"""What this process may use of the machine."""

import logging
import math
import os
from contextlib import suppress
from pathlib import Path


def usable_cores() -> int:
    """Honours taskset and a container's CPU quota."""
    has_affinity = hasattr(os, "sched_getaffinity")
    cores = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # no cgroup, or "max"
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        cores = min(cores, math.ceil(int(quota) / int(period)))
    return cores


def usable_gpus() -> list[str]:
    """Values for CUDA_VISIBLE_DEVICES."""
    from disbench.benchmark.training.gpus import find_gpus

    gpus, visible = find_gpus(), os.environ.get("CUDA_VISIBLE_DEVICES")
    names = visible.split(",") if visible else map(str, range(len(gpus.cards)))
    usable = [name for name, card in zip(names, gpus.cards, strict=False) if card.is_usable]
    if gpus.problem:
        instead = "the other GPUs" if usable else "the CPU"
        logging.getLogger(__name__).warning(
            "%s. Until then, runs train on %s.", gpus.problem, instead
        )
    return usable
