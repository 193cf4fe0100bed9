"""Which metrics apply outside a study, and what the user should know of their scores."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from disbench.benchmark.errors import InputError, unknown_name
from disbench.benchmark.scoring.caveats import Caveat
from disbench.benchmark.scoring.inputs import Kind
from disbench.benchmark.scoring.metric import (
    METRICS,
    PROTOCOL,
    Metric,
    Score,
    find_metric,
    resolve_metrics,
)
from disbench.benchmark.scoring.representation import TABLE_TEST_ROWS, TABLE_TRAIN_ROWS

Entries = Sequence[tuple[str, Mapping[str, Any]]]
Warn = Callable[[str], None]


def choose_metrics(entries: Entries | None, kind: Kind, has_encoder: bool) -> list[Metric]:
    """The metrics that are named. If `entries` is None, those of the protocol that apply."""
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
    if metric.needs_decoder:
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


def with_settings(metrics: Sequence[Metric], settings: Sequence[tuple[str, Any]]) -> list[Metric]:
    """Applies (path, value) pairs. The path `irs.quantile` is for one metric, `seed` for all."""
    given: dict[str, dict[str, Any]] = {metric.name: {} for metric in metrics}
    # One metric's own setting beats the setting for all.
    for path, value in sorted(settings, key=lambda setting: "." in setting[0]):
        name, _, key = path.strip().removeprefix("metrics.").rpartition(".")
        owners = [each for each in metrics if not name or type(each) is find_metric(name)]
        if not owners:
            raise InputError(f"--set {path}: {name} is not being scored. Add it to --metrics.")
        keys = {each for owner in owners for each in type(owner).model_fields}
        if key not in keys:
            raise InputError(f"--set {path}: {unknown_name('setting', key, keys)}")
        for owner in owners:
            if key in type(owner).model_fields:
                given[owner.name][key] = value
    return [metric.parse(given[metric.name], metric.name) for metric in metrics]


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


def warn_of_caveats(caveats: Sequence[Caveat], warn: Warn) -> None:
    for names, text in caveats:
        warn(f"About {', '.join(names)}: {text}")


def values_by_name(scores: Sequence[Score], warn: Warn) -> dict[str, float | None]:
    """Warns once for each reason why scores are undefined."""
    undefined = defaultdict(list)
    for score in scores:
        if score.value is None:
            undefined[score.reason].append(score.name)
    for reason, names in undefined.items():
        warn(f"No value for {', '.join(names)}: {reason}.")
    return {score.name: score.value for score in scores}
