"""Sorts errors into faults of the machine, which are worth another try, and errors of the code."""

import re
from collections.abc import Mapping
from typing import Any

import torch

from disbench.benchmark.datasets.base import DATASETS
from disbench.benchmark.errors import InputError
from disbench.benchmark.run import Precision
from disbench.benchmark.training.hardware import find_gpus
from disbench.benchmark.training.precision import is_native
from disbench.storage.errors import DamagedFile
from disbench.studies.job.full_disk import is_disk_full

# cuDNN passes over each algorithm that it has no room for, and then says that it found none.
_SIGNS_OF_NO_MEMORY = (
    "can't allocate memory|out of memory|ALLOC_FAILED|ALLOCATION_FAILED"
    "|unable to find an engine|Unable to find a valid cuDNN algorithm"
)
_SIGNS_OF_A_BAD_NODE = (
    "CUDA (unknown |driver )?error|CUDA driver|NVIDIA driver|No CUDA GPUs|cudaGetDeviceCount"
    "|CU(BLAS|DNN|SOLVER|SPARSE)_STATUS|NVML_|cuDNN version incompatibility|cuDNN error"
    "|libcu(dnn|blas)"
)


class NodeFault(RuntimeError):
    """This node cannot do the job; another may."""


def check_precision_exists(device: str, precision: Precision) -> None:
    """Refuse tf32 on a CPU, which would compute in float32 although the run's id says tf32."""
    if precision == "tf32" and device == "cpu":
        raise InputError(
            "training.precision is tf32, which only GPUs have, but the jobs would train on a CPU. "
            "Choose float32 or bfloat16, or a profile with device: cuda."
        )


def check_device(device: str, precision: Precision) -> None:
    check_precision_exists(device, precision)
    if device != "cuda":
        return
    gpus = find_gpus()
    if not (gpus.cards and gpus.cards[0].is_usable):
        raise NodeFault(
            gpus.problem
            or "the job asks for device cuda, but PyTorch sees no GPU on its node. "
            "Check the profile with `disbench doctor --cluster`"
        )
    if not is_native(precision, torch.device(device)):
        raise NodeFault(
            f"the node's {torch.cuda.get_device_name()} has no {precision}. "
            "Give the profile a constraint for Ampere or newer GPUs"
        )


def refuse_superseded_dataset(settings: Mapping[str, Any]) -> None:
    """A dataset's code is the same on every node, so no other node would do better."""
    name, planned = settings["dataset"]["name"], settings["dataset"].get("version")
    if name in DATASETS.all() and DATASETS.get(name).version != planned:  # `get` may refuse too
        raise InputError(
            f"the dataset {name} was planned at version {planned}, but the code here has version "
            f"{DATASETS.get(name).version}. Run the study again to plan for this code."
        )


def _says(error: BaseException, pattern: str) -> bool:
    """PyTorch's CPU allocator, cuBLAS and cuDNN raise a plain RuntimeError."""
    kinds = (RuntimeError, torch.cuda.DeferredCudaCallError)
    return isinstance(error, kinds) and bool(re.search(pattern, str(error)))


def is_out_of_memory(error: BaseException) -> bool:
    is_named = isinstance(error, MemoryError | torch.OutOfMemoryError)
    return is_named or (_says(error, _SIGNS_OF_NO_MEMORY) and not is_disk_full(error))


def is_unsupported(error: BaseException) -> bool:
    """A library has no kernel for these shapes or layouts. Another way may do without."""
    return _says(error, "STATUS_(NOT_SUPPORTED|BAD_PARAM)")


def is_fault(error: BaseException) -> bool:
    if isinstance(error, OSError | DamagedFile | NodeFault | torch.AcceleratorError):
        return True
    return is_out_of_memory(error) or is_disk_full(error) or _says(error, _SIGNS_OF_A_BAD_NODE)
