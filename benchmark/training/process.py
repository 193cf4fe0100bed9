"""The processor, and process-wide settings of PyTorch and the allocator."""

import ctypes
import platform
from contextlib import suppress
from pathlib import Path

import torch
from threadpoolctl import threadpool_limits

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # glibc's malloc.h


def processor_name(device: str) -> str:
    if device == "cuda" and torch.cuda.is_available():
        return torch.cuda.get_device_name()
    with suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                name = line.partition(":")[2].strip()
                return f"{name} ({torch.backends.cpu.get_cpu_capability()})"
    return platform.processor() or platform.machine()


def tune_process(threads: int) -> None:
    """Settings for a process that only trains and scores."""
    torch.set_num_threads(threads)
    threadpool_limits(1, "blas")  # NumPy's, so that no score depends on the thread count
    # Adam's averages for dead units decay into denormal numbers, which some processors crawl on.
    torch.set_flush_denormal(True)
    # cuDNN would otherwise round float32 convolutions to TF32.
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cuda.matmul.allow_tf32 = False
    if platform.libc_ver()[0] == "glibc":
        # Keep freed activations in the heap, or every step faults their pages in again.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
        libc.mallopt(_M_MMAP_THRESHOLD, 2**25)
