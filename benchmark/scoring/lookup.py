"""Finds the metrics that a user names."""

from collections.abc import Mapping, Sequence
from typing import Any

from disbench.benchmark.errors import InputError, unknown_name
from disbench.benchmark.scoring.metric import METRICS, Metric

PROTOCOL = "protocol"  # in a list of metrics, the whole default set


def find_metric(name: str) -> type[Metric]:
    """A metric may be asked for by the name of any of its scores."""
    available = METRICS.all()
    by_name = {score: each for each in available.values() for score in each.scores} | available
    if name not in by_name:
        raise InputError(unknown_name("metric", name, [*by_name, PROTOCOL]))
    return by_name[name]


def resolve_metrics(entries: Sequence[tuple[str, Mapping[str, Any]]] | None) -> list[Metric]:
    """From (name, settings) pairs, in order of name. None stands for the protocol's set."""
    entries = [(PROTOCOL, {})] if entries is None else entries
    metrics: dict[str, Metric] = {}
    for name, values in entries:
        if name == PROTOCOL:
            if values:
                raise InputError(f"metrics.{PROTOCOL} takes no settings. List a metric beside it.")
            continue
        metric = find_metric(name).parse(values, f"metrics.{name}")
        if metrics.setdefault(metric.name, metric) != metric:
            raise InputError(
                f"metrics lists {metric.name} twice with different settings. Keep one variant; "
                "for the other, fork a study with --set name=…, or score again."
            )
    if any(name == PROTOCOL for name, _ in entries):
        metrics = {
            name: each() for name, each in METRICS.all().items() if each.in_protocol
        } | metrics
    return [metrics[name] for name in sorted(metrics)]
