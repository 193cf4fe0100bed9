"""Scores a table with no model behind it. Nothing here imports torch."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from disbench.benchmark.errors import InputError
from disbench.benchmark.scoring.draws import Floats
from disbench.benchmark.scoring.inputs import Kind, MetricInputs, Undefined
from disbench.benchmark.scoring.matrices import BINS
from disbench.benchmark.scoring.metric import Metric, Score
from disbench.benchmark.scoring.representation import (
    Representation,
    first_non_finite,
    read_constants,
)
from disbench.scoring.choice import warn_of_sample_size
from disbench.scoring.columns import Columns, Warn
from disbench.scoring.factors import Factor, read_factor
from disbench.scoring.rows import Request, choose_rows
from disbench.storage.exchange.tables.table import Column

# The metrics that take factors as numbers, each with the most classes whose order cannot matter.
_NUMERIC_METRICS = {"irs": BINS, "sap_continuous": 2}
_FEWEST_ROWS_PER_VALUE = 20


def score_table(columns: Columns, metrics: Sequence[Metric], kind: Kind, warn: Warn) -> list[Score]:
    if kind == "sampled" and not columns.logvars:
        raise InputError(
            "the sampled representation needs a logvar for each mean. Add them, or score the mean."
        )
    mean, logvar = _posteriors(columns)
    prior = _prior_draws(columns.priors) if columns.priors else None
    constants = read_constants({column.name: column.numbers() for column in columns.constants})
    is_train = _training_rows(columns.split)
    factors = [read_factor(column, warn) for column in columns.factors]
    _require_classes(factors, len(mean), metrics)
    for metric in metrics:
        for position in map(int, getattr(metric, "skip_factors", "").split()):
            if position < len(factors):
                title = factors[position].title
                warn(f"skip_factors counts from 0, so {position} leaves out {title}.")
    classes = _stack([factor.classes for factor in factors], len(mean))
    values = _stack([factor.values for factor in factors], len(mean))

    @cache
    def inputs(request: Request, is_numeric: bool) -> MetricInputs:
        train, test = choose_rows(classes, is_train, request, warn)
        rows = np.concatenate([train, test])
        if len(train) > 1:
            warn_of_sample_size(len(train), len(test), warn)
            _warn_of_rare_values(factors, len(train), warn)
        table = Representation(
            (values if is_numeric else classes)[rows],
            mean[rows],
            None if logvar is None else logvar[rows],
            np.arange(len(rows)) < len(train),
            None if prior is None else prior[rows],
            **constants,
        )
        return _TableAlone(table, _no_model, kinds=[kind])

    # Every refusal comes before the first score is worked out.
    given = [inputs(_request(metric), metric.name in _NUMERIC_METRICS) for metric in metrics]
    return [
        score
        for metric, each in zip(metrics, given, strict=True)
        for score in _evaluate(metric, each, factors)
    ]


class _TableAlone(MetricInputs):
    """Has no other rows to offer, whatever the seed."""

    def _table_with(self, seed: int, num_train: int, num_test: int) -> Representation:
        if num_train > (count := int(self.table.is_train.sum())):
            raise Undefined(f"needs {num_train:,} train rows, but the table has {count:,}")
        return self.table


def _no_model() -> NoReturn:
    raise Undefined("needs the model, not only its table")


def _request(metric: Metric) -> Request:
    given = metric.model_dump(exclude_unset=True)
    holds_out = "num_test" in type(metric).model_fields
    return Request(holds_out, metric.seed, given.get("num_train"), given.get("num_test"))


def _evaluate(metric: Metric, inputs: MetricInputs, factors: Sequence[Factor]) -> list[Score]:
    def undefined(reason: str) -> list[Score]:
        return [Score(inputs.kinds[0], name, None, reason) for name in metric.scores]

    for factor in factors:
        if factor.is_text and factor.size > _NUMERIC_METRICS.get(metric.name, factor.size):
            return undefined(
                f"it depends on the order of a factor's values, and {factor.title} has text "
                "labels, which have none: write them as numbers"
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
    """Metrics know a factor by its position."""
    if score.reason is None:
        return score
    titles = {f"factor_{index}": factor.title for index, factor in enumerate(factors)}
    reason = re.sub(r"\bfactor_\d+\b", lambda name: titles.get(name[0], name[0]), score.reason)
    return replace(score, reason=reason)


def _block(family: Sequence[Column]) -> Floats:
    with np.errstate(over="ignore"):  # the caller refuses that
        return np.stack([column.numbers().astype(np.float32) for column in family], axis=1)


def _prior_draws(family: Sequence[Column]) -> Floats:
    draws = _block(family)
    if (faults := np.argwhere(np.isinf(draws))).size:
        row, latent = faults[0]
        raise family[latent].fault(row, "but that overflows float32. Mend or remove that row.")
    return draws


def _posteriors(columns: Columns) -> tuple[Floats, Floats | None]:
    mean, logvar = _block(columns.means), _block(columns.logvars) if columns.logvars else None
    if fault := first_non_finite(mean, logvar):
        prefix, latent = fault[1].split("_")
        raise (columns.means if prefix == "mean" else columns.logvars)[int(latent)].fault(
            fault[0], "but its square or variance overflows float32. Mend or remove that row."
        )
    return mean, logvar


def _training_rows(split: Column | None) -> NDArray[np.bool_] | None:
    if split is None:
        return None
    labels, index = split.labels()
    words = np.array([label.casefold() for label in labels], dtype=object)
    is_train, is_test = (words == "train")[index], (words == "test")[index]
    if (unknown := np.flatnonzero(~is_train & ~is_test)).size:
        raise split.fault(int(unknown[0]), "but should be 'train' or 'test'.")
    if not is_train.any():
        raise InputError(
            f"{split.source}: {split.title} is 'test' in every row, but all metrics read train "
            "rows. Mark some, or leave the split out."
        )
    return np.asarray(is_train)


def _require_classes(factors: Sequence[Factor], rows: int, metrics: Sequence[Metric]) -> None:
    others = [metric.name for metric in metrics if metric.name not in _NUMERIC_METRICS]
    for factor in factors:
        if factor.is_continuous and others:
            raise InputError(
                f"{factor.title} has {factor.size:,} distinct values in {rows:,} rows, so it looks "
                f"continuous, and only {' and '.join(_NUMERIC_METRICS)} accept that. Ask for those "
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
