"""Why a score may not mean what it seems to, told from the data alone."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from disbench.benchmark.scoring.metric import Metric

if TYPE_CHECKING:
    from disbench.benchmark.datasets.base import Dataset

Caveat = tuple[list[str], str]  # the names of some scores, and what to know about them


def dataset_caveats(metrics: Sequence[Metric], dataset: "Dataset", folder: Path) -> list[Caveat]:
    return []
