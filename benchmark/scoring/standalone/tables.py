"""Scores a user's table, which has no model behind it. Nothing here imports torch."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from disbench.benchmark.draws import Floats
from disbench.benchmark.errors import InputError
from disbench.benchmark.scoring.caveats import (
    Caveat,
    by_text,
    constant_factors,
    repeated_rows,
    too_few_images,
)
from disbench.benchmark.scoring.inputs import Kind, MetricInputs, Undefined
from disbench.benchmark.scoring.metric import (
    ClassifierMetric,
    Metric,
    Score,
    TableMetric,
    with_factor_names,
)
from disbench.benchmark.scoring.representation import Representation
from disbench.benchmark.scoring.standalone.choice import Warn, warn_of_caveats, warn_of_sample_size
from disbench.benchmark.scoring.standalone.factors import (
    Factor,
    fit_together,
    lacking_order,
    side_by_side,
    takes_numbers,
)
from disbench.benchmark.scoring.standalone.rows import (
    Index,
    Request,
    choose_rows,
    image_numbers,
    without_repeats,
)

_FEWEST_ROWS_PER_VALUE = 20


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
    mean, logvar, prior, is_train = table.mean, table.logvar, table.prior, table.is_train
    if kind == "sampled" and logvar is None:
        raise InputError(
            "the sampled representation needs a logvar for each mean. Add them, or score the mean."
        )
    factors, metrics = fit_together(table.factors, metrics, is_train, warn)
    classes = side_by_side([factor.classes for factor in factors], len(mean))
    values = side_by_side([factor.values for factor in factors], len(mean))

    @cache
    def rows_of(request: Request) -> tuple[Index, Index]:
        usable = np.arange(len(mean))
        if request.disjoint:
            usable = without_repeats(image_numbers(mean, classes), is_train, warn)
        split = None if is_train is None else is_train[usable]
        train, test = choose_rows(classes[usable], split, request, warn)
        if len(train) > 1:
            warn_of_sample_size(len(train), len(test), warn)
            if any(type(metric).reads_factors for metric in metrics):
                _warn_of_rare_values(factors, len(train), warn)
        return usable[train], usable[test]

    @cache
    def images_of(request: Request) -> list[Index]:
        train, test = rows_of(request)
        rows = np.concatenate([train, test])
        return np.split(image_numbers(mean[rows], classes[rows]), [len(train)])

    @cache
    def inputs(request: Request, is_numeric: bool) -> MetricInputs:
        train, test = rows_of(request)
        rows = np.concatenate([train, test])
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
    given = [inputs(_request(metric), takes_numbers(type(metric))) for metric in metrics]
    scores: list[Score] = []
    caveats: list[Caveat] = []
    by_title = {factor.title: factor.classes for factor in factors}
    for metric, each in zip(metrics, given, strict=True):
        train, test = images_of(_request(metric))
        sizes = {"num_train": len(train)} | ({"num_test": len(test)} if _holds_out(metric) else {})
        sized = metric.model_copy(update=sizes)
        scores += _evaluate(sized, sizes, each, factors)
        caveats += _caveats(sized, train, test)
        caveats += constant_factors(metric, by_title, rows_of(_request(metric))[0])
    warn_of_caveats(by_text(caveats), warn)
    return scores


class _TableAlone(MetricInputs):
    """Without a model, no fresh table can be drawn. Every seed gets the same rows."""

    def _table_with(
        self, seed: int, num_train: int, num_test: int, disjoint: bool
    ) -> Representation:
        if num_train > (count := int(self.table.is_train.sum())):
            raise Undefined(f"needs {num_train:,} train rows, but the table has {count:,}")
        return self.table


def _no_model() -> NoReturn:
    raise Undefined("needs the model, not only its table")


def _holds_out(metric: Metric) -> bool:
    return isinstance(metric, TableMetric) and metric.test_rows > 0


def _request(metric: Metric) -> Request:
    given = metric.model_dump(exclude_unset=True)
    num_test = given.get("num_test") if _holds_out(metric) else None
    disjoint = isinstance(metric, ClassifierMetric) and metric.disjoint
    return Request(_holds_out(metric), metric.seed, given.get("num_train"), num_test, disjoint)


def _evaluate(
    metric: Metric, sizes: dict[str, int], inputs: MetricInputs, factors: Sequence[Factor]
) -> list[Score]:
    reason = lacking_order(metric, factors)
    for key, size in sizes.items():
        if size < 2:
            reason = reason or f"needs at least two {key[4:]} rows, but has {size}"
    if reason:
        return [Score(inputs.kinds[0], name, None, reason) for name in metric.scores]
    titles = [factor.title for factor in factors]
    return [with_factor_names(score, titles) for score in metric.evaluate(inputs)]


def _caveats(metric: Metric, train: Index, test: Index) -> Iterator[Caveat]:
    if 2 * (distinct := len(np.unique(train))) < len(train):
        yield from too_few_images(metric, distinct, len(train))
    yield from repeated_rows(metric, train, test)


def _warn_of_rare_values(factors: Sequence[Factor], rows: int, warn: Warn) -> None:
    largest = max(factors, key=lambda factor: factor.size, default=None)
    if largest and not largest.is_continuous and rows < _FEWEST_ROWS_PER_VALUE * largest.size:
        warn(
            f"The sample is too small for {largest.title}: its {largest.size:,} values have fewer "
            f"than {_FEWEST_ROWS_PER_VALUE} train rows each, so chance may dominate the scores."
        )
