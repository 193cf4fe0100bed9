"""Times what follows a run's training."""

import time
from collections.abc import Sequence

from disbench.benchmark.datasets.base import ImageSet
from disbench.benchmark.metrics.subject import Subject
from disbench.benchmark.probe import Probe
from disbench.benchmark.run import Run
from disbench.storage.definition import MetricVariant
from disbench.studies.identity import restore_metric
from disbench.studies.tuning.timings import ScoringTime, metrics_key


def time_scoring(run: Run, data: ImageSet, metrics: Sequence[MetricVariant]) -> ScoringTime:
    """On an untrained model. Metrics that compare seeds are left out."""
    weights = run.initial_model(data.shape).state_dict()
    kept = {name: each for name, each in weights.items() if not name.startswith("auxiliary.")}
    began = time.perf_counter()
    probe = Probe.of(run, kept, data)
    subject = Subject(probe.table(), lambda: probe)
    seconds = {True: time.perf_counter() - began, False: 0.0}  # by whether it needs the model
    for variant in (each for each in metrics if not each.needs_peers):
        began = time.perf_counter()
        restore_metric(variant).evaluate(subject)
        seconds[variant.needs_model] += time.perf_counter() - began
    return ScoringTime(
        metrics=metrics_key(metrics),
        model_seconds=float(f"{seconds[True]:.3g}"),
        table_seconds=float(f"{seconds[False]:.3g}"),
    )
