"""Datasets that are made from their settings alone, on first use."""

from abc import abstractmethod
from pathlib import Path

import torch

from disbench.benchmark.datasets.base import Dataset, ImageSet
from disbench.benchmark.datasets.prepared import Prepared, Source
from disbench.benchmark.errors import InputError


class Generated(Dataset):
    @abstractmethod
    def source(self) -> Source:
        """The same content on every machine."""

    def fingerprint(self, folder: Path) -> str:
        return self.label(self.name)

    def prepare(self, folder: Path) -> None:
        prepared = self._prepared(folder)
        if not prepared.exists():
            prepared.write(self.source())
        prepared.verify()

    def open(self, folder: Path, device: torch.device) -> ImageSet:
        prepared = self._prepared(folder)
        if not prepared.exists():
            raise InputError(
                f"{self.name} with these settings is not in {folder}. `disbench run` generates "
                "it; its jobs must see the same DISBENCH_DATA."
            )
        return prepared.open(device)

    def _prepared(self, folder: Path) -> Prepared:
        return Prepared(folder / "generated" / self.fingerprint(folder))
