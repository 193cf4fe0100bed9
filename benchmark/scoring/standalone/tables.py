"""Scores a user's table, which has no model behind it. Nothing here imports torch."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NoReturn, Protocol

import numpy as np
from numpy.typing import NDArray

from disbench.benchmark.errors import InputError
from disbench.benchmark.scoring.draws import Floats, generator
from disbench.benchmark.scoring.inputs import Kind, MetricInputs, Undefined
from disbench.benchmark.scoring.metric import METRICS, Metric, Score, TableMetric
from disbench.benchmark.scoring.representation import (
    TABLE_TEST_ROWS,
    TABLE_TRAIN_ROWS,
    Representation,
)
from disbench.benchmark.scoring.standalone.choice import Warn, warn_of_sample_size

Index = NDArray[np.intp]

PROTOCOL_ROWS = TABLE_TRAIN_ROWS + TABLE_TEST_ROWS
_MAX_UNASKED_FIT = 100_000  # training rows for a classifier, unless num_train says more
_SORTED = 5  # standard errors of the correlation between neighbouring rows
_FEWEST_ROWS_PER_VALUE = 20


@dataclass(frozen=True)
class Request:
    """What decides a metric's rows. A size is None unless the user set it."""

    holds_out: bool
    seed: int
    num_train: int | None
    num_test: int | None


def choose_rows(
    factors: NDArray[np.integer], is_train: NDArray[np.bool_] | None, request: Request, warn: Warn
) -> tuple[Index, Index]:
    """The training and the test rows, in random order, since metrics read the first few."""
    if is_train is None:
        train, test = _split(len(factors), request, warn)
    else:
        train, test = (
            _in_random_order(np.flatnonzero(mask), factors, request.seed, name, warn)
            for name, mask in (("train", is_train), ("test", ~is_train))
        )
    for key, asked, rows in (("train", request.num_train, train), ("test", request.num_test, test)):
        if asked and asked > len(rows):
            raise InputError(
                f"num_{key} is {asked:,}, but the table has {len(rows):,} {key} rows. Lower it."
            )
    if request.holds_out and not request.num_train and len(train) > _MAX_UNASKED_FIT:
        raise InputError(
            f"the table has {len(train):,} train rows, and classifiers would take very long on "
            f"over {_MAX_UNASKED_FIT:,}. Set num_train and num_test (the protocol has "
            f"{TABLE_TRAIN_ROWS} and {TABLE_TEST_ROWS}); on the command line, with --set."
        )
    return train[: request.num_train], test[: request.num_test if request.holds_out else 0]


def _split(count: int, request: Request, warn: Warn) -> tuple[Index, Index]:
    if count >= PROTOCOL_ROWS:
        num_train, num_test = TABLE_TRAIN_ROWS, TABLE_TEST_ROWS
    else:
        num_test = count // 3 if request.holds_out else 0
        num_train = count - num_test
    if not request.holds_out:
        num_train, num_test = request.num_train or num_train, 0
    elif request.num_train:
        num_train = request.num_train
        num_test = request.num_test or min(TABLE_TEST_ROWS, max(0, count - num_train))
    elif request.num_test:
        num_train, num_test = min(num_train, max(0, count - request.num_test)), request.num_test
    rows = generator(request.seed, "rows").permutation(count)
    train, test = rows[:num_train], rows[num_train : num_train + num_test]
    if request.holds_out:
        warn(
            f"There is no split, so a shuffle at seed {request.seed} picks {len(train):,} train "
            f"and {len(test):,} test rows for the metrics that need both."
        )
    elif len(train) < count:
        warn(
            f"There is no split, so a shuffle at seed {request.seed} picks {len(train):,} of the "
            f"{count:,} rows for the metrics that need no test rows."
        )
    return train, test


def _in_random_order(
    rows: Index, factors: NDArray[np.integer], seed: int, split: str, warn: Warn
) -> Index:
    """Rows that already look random keep their order, so a run's table gives the run's scores."""
    if seed == 0 and not any(_is_sorted(factor) for factor in factors[rows].T):
        return rows
    warn(f"The {split} rows are shuffled at seed {seed}, since some metrics read the first few.")
    return generator(seed, f"rows/{split}").permutation(rows)


def _is_sorted(factor: NDArray[np.integer]) -> bool:
    """Whether neighbouring rows are far more alike than chance would have them."""
    if len(factor) < 3:
        return False
    ranks = np.unique(factor, return_inverse=True)[1].astype(np.float64)
    ranks -= ranks.mean()
    limit = min(0.5, _SORTED / np.sqrt(len(ranks)))
    return bool(ranks[1:] @ ranks[:-1] > limit * (ranks @ ranks))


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


def _holds_out(metric: Metric) -> bool:
    return isinstance(metric, TableMetric) and metric.test_rows > 0


def _request(metric: Metric) -> Request:
    given = metric.model_dump(exclude_unset=True)
    num_test = given.get("num_test") if _holds_out(metric) else None
    return Request(_holds_out(metric), metric.seed, given.get("num_train"), num_test)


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
    sizes = {"num_train": int(is_train.sum())}
    if _holds_out(metric):
        sizes["num_test"] = int((~is_train).sum())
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
