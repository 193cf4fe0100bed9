"""Which metrics apply outside a study, and what the user should know of their scores."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from disbench.benchmark.errors import InputError
from disbench.benchmark.scoring.inputs import Kind
from disbench.benchmark.scoring.lookup import PROTOCOL, find_metric, resolve_metrics
from disbench.benchmark.scoring.metric import METRICS, Metric, Score
from disbench.benchmark.scoring.representation import TABLE_TEST_ROWS, TABLE_TRAIN_ROWS
from disbench.scoring.columns import Warn

Entries = Sequence[tuple[str, Mapping[str, Any]]]

_NEEDS_DECODER = "elbo"


def choose_metrics(entries: Entries | None, kind: Kind, has_encoder: bool) -> list[Metric]:
    """Those that are named, or else all of the protocol's that apply."""
    if entries is not None and not entries:
        raise InputError("metrics is empty. Name at least one, or leave it out for the usual set.")
    named = {find_metric(name) for name, _ in entries or () if name != PROTOCOL}
    metrics = []
    for metric in resolve_metrics(entries):
        if (obstacle := _obstacle(type(metric), kind, has_encoder)) is None:
            metrics.append(metric)
        elif type(metric) in named:
            raise InputError(f"{metric.name} {obstacle}")
    return metrics


def _obstacle(metric: type[Metric], kind: Kind, has_encoder: bool) -> str | None:
    in_study = "Train with `disbench run`, and list it in the study's metrics."
    if metric.needs_peers:
        return f"compares the seeds of one setting. {in_study}"
    if metric.name == _NEEDS_DECODER:
        return f"needs the whole model, with its decoder. {in_study}"
    if not has_encoder and metric.model_construct().needs_model:
        substitute = f"{metric.name}_table"
        return "needs the model, not only its table. Pass the encoder to disbench.score_encoder" + (
            f", or ask for {substitute}, which resamples the table's rows."
            if substitute in METRICS.all()
            else "."
        )
    if kind not in metric.kinds:
        return f"has no value for the {kind} representation. Score the mean."
    return None


def warn_of_sample_size(num_train: int, num_test: int, warn: Warn) -> None:
    """`num_test` is 0 for a metric that reads no test rows."""
    for split, count, usual in (
        ("train", num_train, TABLE_TRAIN_ROWS),
        ("test", num_test, TABLE_TEST_ROWS),
    ):
        if count and count != usual:
            warn(
                f"The sample is {'small' if count < usual else 'large'}: {count:,} {split} rows, "
                f"where the protocol has {usual:,}. Compare scores only at equal sizes."
            )


def values_by_name(scores: Sequence[Score], warn: Warn) -> dict[str, float | None]:
    """Warns once for each reason why scores are undefined."""
    undefined = defaultdict(list)
    for score in scores:
        if score.value is None:
            undefined[score.reason].append(score.name)
    for reason, names in undefined.items():
        warn(f"No value for {', '.join(names)}: {reason}.")
    return {score.name: score.value for score in scores}
