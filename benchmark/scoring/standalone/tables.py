"""Scores a user's table, which has no model behind it. Nothing here imports torch."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NoReturn, Protocol

import numpy as np
from numpy.typing import NDArray

from disbench.benchmark.errors import InputError
from disbench.benchmark.scoring.draws import Floats
from disbench.benchmark.scoring.inputs import Kind, MetricInputs, Undefined
from disbench.benchmark.scoring.metric import METRICS, Metric, Score
from disbench.benchmark.scoring.representation import Representation
from disbench.benchmark.scoring.standalone.choice import Warn, warn_of_sample_size
from disbench.benchmark.scoring.standalone.rows import Request, choose_rows

_FEWEST_ROWS_PER_VALUE = 20


class Factor(Protocol):
    """One factor of a user's data, as a reader of tables gives it."""

    title: str  # as the user wrote it
    classes: NDArray[np.int64]  # [rows]
    values: NDArray[np.float64]  # [rows], for the metrics that take factors as numbers
    size: int  # how many distinct values
    is_text: bool
    is_continuous: bool


@dataclass(frozen=True, eq=False)
class UserTable:
    """All the rows that a user gave. Each metric gets some of them as a Representation."""

    factors: Sequence[Factor]
    mean: Floats
    logvar: Floats | None
    prior: Floats | None
    is_train: NDArray[np.bool_] | None  # None if the user gave no split
    constants: Mapping[str, Any]


def score_table(table: UserTable, metrics: Sequence[Metric], kind: Kind, warn: Warn) -> list[Score]:
    factors, mean, logvar, prior = table.factors, table.mean, table.logvar, table.prior
    if kind == "sampled" and logvar is None:
        raise InputError(
            "the sampled representation needs a logvar for each mean. Add them, or score the mean."
        )
    _require_classes(factors, len(mean), metrics)
    for metric in metrics:
        for position in type(metric).skipped_factors(metric):
            if position < len(factors):
                title = factors[position].title
                warn(f"skip_factors counts from 0, so {position} leaves out {title}.")
    classes = _stack([factor.classes for factor in factors], len(mean))
    values = _stack([factor.values for factor in factors], len(mean))

    @cache
    def inputs(request: Request, is_numeric: bool) -> MetricInputs:
        train, test = choose_rows(classes, table.is_train, request, warn)
        rows = np.concatenate([train, test])
        if len(train) > 1:
            warn_of_sample_size(len(train), len(test), warn)
            _warn_of_rare_values(factors, len(train), warn)
        chosen = Representation(
            (values if is_numeric else classes)[rows],
            mean[rows],
            None if logvar is None else logvar[rows],
            np.arange(len(rows)) < len(train),
            None if prior is None else prior[rows],
            **table.constants,
        )
        return _TableAlone(chosen, _no_model, kinds=[kind])

    # Every refusal comes before the first score is worked out.
    given = [inputs(_request(metric), _takes_numbers(type(metric))) for metric in metrics]
    return [
        score
        for metric, each in zip(metrics, given, strict=True)
        for score in _evaluate(metric, each, factors)
    ]


class _TableAlone(MetricInputs):
    """Without a model, no fresh table can be drawn. Every seed gets the same rows."""

    def _table_with(self, seed: int, num_train: int, num_test: int) -> Representation:
        if num_train > (count := int(self.table.is_train.sum())):
            raise Undefined(f"needs {num_train:,} train rows, but the table has {count:,}")
        return self.table


def _no_model() -> NoReturn:
    raise Undefined("needs the model, not only its table")


def _takes_numbers(metric: type[Metric]) -> bool:
    return metric.numeric_factors is not None


def _request(metric: Metric) -> Request:
    given = metric.model_dump(exclude_unset=True)
    holds_out = "num_test" in type(metric).model_fields
    return Request(holds_out, metric.seed, given.get("num_train"), given.get("num_test"))


def _evaluate(metric: Metric, inputs: MetricInputs, factors: Sequence[Factor]) -> list[Score]:
    def undefined(reason: str) -> list[Score]:
        return [Score(inputs.kinds[0], name, None, reason) for name in metric.scores]

    for factor in factors:
        if factor.is_text and factor.size > (type(metric).numeric_factors or factor.size):
            return undefined(
                f"it depends on the order of a factor's values, but {factor.title} has text "
                "labels, which have no order. Write them as numbers"
            )
    is_train = inputs.table.is_train
    sizes = {"num_train": int(is_train.sum()), "num_test": int((~is_train).sum())}
    sizes = {key: size for key, size in sizes.items() if key in type(metric).model_fields}
    for key, size in sizes.items():
        if size < 2:
            return undefined(f"needs at least two {key[4:]} rows, but has {size}")
    scores = metric.model_copy(update=sizes).evaluate(inputs)
    return [_with_titles(score, factors) for score in scores]


def _with_titles(score: Score, factors: Sequence[Factor]) -> Score:
    """A metric's reason names a factor by its position. The user knows it by its title."""
    if score.reason is None:
        return score
    titles = {f"factor_{index}": factor.title for index, factor in enumerate(factors)}
    reason = re.sub(r"\bfactor_\d+\b", lambda name: titles.get(name[0], name[0]), score.reason)
    return replace(score, reason=reason)


def _require_classes(factors: Sequence[Factor], rows: int, metrics: Sequence[Metric]) -> None:
    others = [metric for metric in metrics if not _takes_numbers(type(metric))]
    numeric = sorted(name for name, each in METRICS.all().items() if _takes_numbers(each))
    for factor in factors:
        if factor.is_continuous and others:
            raise InputError(
                f"{factor.title} has {factor.size:,} distinct values in {rows:,} rows, so it looks "
                f"continuous, and only {' and '.join(numeric)} accept that. Ask for those "
                "metrics alone, cut it into numbered classes (pandas.qcut), or remove it."
            )


def _warn_of_rare_values(factors: Sequence[Factor], rows: int, warn: Warn) -> None:
    largest = max(factors, key=lambda factor: factor.size, default=None)
    if largest and not largest.is_continuous and rows < _FEWEST_ROWS_PER_VALUE * largest.size:
        warn(
            f"The sample is too small for {largest.title}: its {largest.size:,} values have fewer "
            f"than {_FEWEST_ROWS_PER_VALUE} train rows each, so chance may dominate the scores."
        )


def _stack(columns: Sequence[NDArray[Any]], rows: int) -> NDArray[Any]:
    return np.stack(columns, axis=1) if columns else np.empty((rows, 0), np.int64)
