"""Times what follows a run's training."""

import time
from collections.abc import Sequence

from disbench.benchmark.datasets.base import ImageSet
from disbench.benchmark.run import RunSpec
from disbench.benchmark.scoring.inference import Inference
from disbench.benchmark.scoring.inputs import MetricInputs
from disbench.storage.workspace.definition import MetricVariant
from disbench.studies.dispatch.tuning.timings import ScoringTime, metrics_key
from disbench.studies.identity import restore_metric


def time_scoring(run: RunSpec, data: ImageSet, metrics: Sequence[MetricVariant]) -> ScoringTime:
    """On an untrained model. Metrics that compare seeds are left out."""
    weights = run.initial_model(data.shape).state_dict()
    kept = {name: each for name, each in weights.items() if not name.startswith("auxiliary.")}
    began = time.perf_counter()
    inference = Inference.of(run, kept, data)
    inputs = MetricInputs(inference.table(), lambda: inference)
    seconds = {True: time.perf_counter() - began, False: 0.0}  # by whether it needs the model
    for variant in (each for each in metrics if not each.needs_peers):
        began = time.perf_counter()
        restore_metric(variant).evaluate(inputs)
        seconds[variant.needs_model] += time.perf_counter() - began
    return ScoringTime(
        metrics=metrics_key(metrics),
        model_seconds=float(f"{seconds[True]:.3g}"),
        table_seconds=float(f"{seconds[False]:.3g}"),
    )
