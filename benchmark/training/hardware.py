"""This machine's processor and GPUs, and the settings of a process that uses them.

For a GPU that the installed torch cannot use, it says which build of torch could.
"""

import csv
import ctypes
import os
import platform
import subprocess
import warnings
from contextlib import suppress
from pathlib import Path

import torch
from pydantic import BaseModel
from threadpoolctl import threadpool_limits

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # glibc's malloc.h

Capability = tuple[int, int]
# PyTorch's builds for x86: the capabilities that each has code for, and the driver that it needs.
_BUILDS = {"cu130": ((7, 5), (12, 9), 580), "cu126": ((5, 0), (9, 0), 525)}
_SMI_SECONDS = 60


class Card(BaseModel):
    name: str
    capability: Capability | None  # drivers before 510 do not say
    is_usable: bool

    def __str__(self) -> str:
        capability = ".".join(map(str, self.capability or ["unknown"]))
        return f"{self.name} (capability {capability})"


class Gpus(BaseModel):
    cards: list[Card]
    driver: str | None
    torch_cuda: str | None  # None for a CPU build
    reason: str = ""  # PyTorch's own, if CUDA did not start

    @property
    def problem(self) -> str | None:
        """Why torch cannot use one of the cards, and what to do."""
        card = next((card for card in self.cards if not card.is_usable), None)
        if card is None:
            return None
        driver = int(self.driver.partition(".")[0]) if self.driver else None
        build = f"is built for CUDA {self.torch_cuda}" if self.torch_cuda else "is a CPU build"
        facts = f"torch {build}, and cannot use the {card} with driver {self.driver or 'unknown'}"
        return f"{facts}. {self._remedy(card.capability or (7, 0), driver)}"

    def _remedy(self, capability: Capability, driver: int | None) -> str:
        fitting = {name: b[2] for name, b in _BUILDS.items() if b[0] <= capability <= b[1]}
        if not fitting:
            return "disbench knows no build of torch for this card: see PyTorch's installation page"
        possible = [name for name, needed in fitting.items() if driver is None or driver >= needed]
        if not possible:
            name = min(fitting, key=fitting.__getitem__)
            return f"It needs driver {fitting[name]} or newer, and the {name} build of torch"
        if f"cu{(self.torch_cuda or '').replace('.', '')}" in possible:
            said = f" PyTorch says: {self.reason}" if self.reason else ""
            return f"The build fits, so the driver or the node is at fault.{said}"
        return (
            f"Install the {possible[0]} build of torch; PyTorch's installation page has the command"
        )


def find_gpus() -> Gpus:
    """It starts nothing on a card. An empty CUDA_VISIBLE_DEVICES hides them all."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        count = torch.cuda.device_count() if torch.cuda.is_available() else 0
        cards = [_seen_by_torch(index) for index in range(count)]
    listed = [] if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") else _listed_by_the_driver()
    return Gpus(
        cards=cards or [card for card, _ in listed],
        driver=listed[0][1] if listed else None,
        torch_cuda=torch.version.cuda,
        reason=" ".join(str(caught[0].message).split())[:300] if caught else "",
    )


def _seen_by_torch(index: int) -> Card:
    capability = torch.cuda.get_device_capability(index)
    is_usable = not torch.version.cuda or _has_code(torch.cuda.get_arch_list(), capability)
    return Card(name=torch.cuda.get_device_name(index), capability=capability, is_usable=is_usable)


def _has_code(built_for: list[str], capability: Capability) -> bool:
    """sm_86 runs on 8.6 and on later cards of the same major number; compute_86 on any later."""
    for entry in built_for:
        kind, _, number = entry.partition("_")
        oldest = divmod(int(number.rstrip("af")), 10)
        if oldest <= capability and (kind == "compute" or oldest[0] == capability[0]):
            return True
    return not built_for


def _listed_by_the_driver() -> list[tuple[Card, str]]:
    """Each card with the driver's version. Empty on a machine without NVIDIA's driver."""
    for fields in ("name,driver_version,compute_cap", "name,driver_version"):
        with suppress(OSError, subprocess.SubprocessError, ValueError):
            command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
            answer = subprocess.run(
                command, capture_output=True, text=True, check=True, timeout=_SMI_SECONDS
            )
            rows = csv.reader(answer.stdout.strip().splitlines(), skipinitialspace=True)
            return [
                (Card(name=name, capability=_capability(*rest), is_usable=False), driver)
                for name, driver, *rest in rows
            ]
    return []


def _capability(text: str | None = None) -> Capability | None:
    return None if text is None else divmod(round(10 * float(text)), 10)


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
