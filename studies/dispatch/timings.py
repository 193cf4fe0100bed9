"""What `disbench tune` leaves in a profile, and the hours that follow from it. Imports no torch."""

import hashlib
import math
from collections.abc import Iterable, Sequence
from typing import Literal

from pydantic import Field

from disbench.benchmark.components import Settings
from disbench.storage.workspace.definition import MetricVariant
from disbench.storage.workspace.job_folder import Layout, Replay, Stacking

_MAX_WEIGHT_RATIO = 2


class Workload(Settings):
    """What decides the cost of a run's update."""

    method: str
    choices: str  # the prior's name, then the method's settings that are not numbers
    architecture: str
    precision: Literal["float32", "tf32", "bfloat16"]
    batch_size: int
    pixels: int  # of all channels
    weights: int = Field(ge=0)  # auxiliary networks included

    def distance(self, other: "Workload") -> float:
        """Infinite unless a timing of one may stand for the other."""
        same = (getattr(self, key) == getattr(other, key) for key in _EQUAL_KEYS)
        ratio = abs(math.log((self.weights + 1) / (other.weights + 1)))
        return ratio if all(same) and ratio <= math.log(_MAX_WEIGHT_RATIO) else math.inf


_EQUAL_KEYS = Workload.model_fields.keys() - {"weights"}


class Timing(Workload):
    ms: float = Field(gt=0)  # per run and update


class ScoringTime(Settings):
    """For one run of the study's costliest method."""

    metrics: str  # from metrics_key
    model_seconds: float = Field(ge=0)  # encoding its table, and the metrics that need the model
    table_seconds: float = Field(ge=0)  # the other metrics, on one core


def metrics_key(metrics: Iterable[MetricVariant]) -> str:
    variants = " ".join(sorted(metric.variant for metric in metrics))
    return f"m{hashlib.sha256(variants.encode()).hexdigest():.10}"


class Tuned(Settings):
    """The timings hold while the profile's keys of the same names are unchanged."""

    processor: str
    device: Literal["cpu", "cuda"]
    cpus: int
    stack_size: int
    stacking: Stacking | None = None
    layout: Layout | None = None
    replay: Replay
    scoring: ScoringTime | None = None
    timings: tuple[Timing, ...]


def training_hours(
    timings: Sequence[Timing], updates: Iterable[tuple[Workload, int]]
) -> float | None:
    """Summed over jobs. None unless every workload has a timing."""
    milliseconds = 0.0
    for workload, count in updates:
        nearest = min(timings, key=workload.distance, default=None)
        if nearest is None or workload.distance(nearest) == math.inf:
            return None
        milliseconds += count * nearest.ms
    return milliseconds / 3_600_000
