"""What every metric provides, and how one is found by name.

Importing a metric imports neither torch nor scikit-learn.
"""

import math
import re
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from disbench.benchmark.components import Component, Neutral, Registry, is_shipped
from disbench.benchmark.errors import InputError, unknown_name
from disbench.benchmark.scoring.inputs import (
    KINDS,
    Codes,
    Kind,
    MetricInputs,
    Undefined,
    varying_factors,
    without_constant_factors,
)
from disbench.benchmark.scoring.representation import TABLE_SEED, TABLE_TEST_ROWS, TABLE_TRAIN_ROWS

SampleSize = Annotated[int, Field(ge=2, le=1_000_000)]
ScoreKind = Literal["disentanglement", "informativeness", "diagnostic"]
Bounds = tuple[float | None, float | None]  # None where there is no bound
PROTOCOL = "protocol"  # in a list of metrics, the whole default set


@dataclass(frozen=True, eq=False)
class NamedMatrix:
    name: str
    values: NDArray[np.floating]  # [latents, factors]


@dataclass(frozen=True)
class Score:
    """`value` is finite, or it is None and `reason` says why."""

    representation: str
    name: str
    value: float | None
    reason: str | None = None
    matrix: NamedMatrix | None = field(default=None, compare=False)  # kept for the reports


def _score(kind: Kind, name: str, value: float | Undefined) -> Score:
    if isinstance(value, Undefined):
        return Score(kind, name, None, str(value))
    if not math.isfinite(value):
        return Score(kind, name, None, f"the result is not finite ({value})")
    return Score(kind, name, float(value))


def with_factor_names(score: Score, names: Sequence[str]) -> Score:
    """A metric's reason names a factor by its position, as in factor_0."""
    if score.reason is None:
        return score
    named = {f"factor_{index}": name for index, name in enumerate(names)}
    reason = re.sub(r"\bfactor_\d+\b", lambda found: named.get(found[0], found[0]), score.reason)
    return replace(score, reason=reason)


def _among_all_factors(score: Score, kept: NDArray[np.bool_]) -> Score:
    """Of a score that was measured on the `kept` factors alone."""
    if matrix := score.matrix:
        values = np.full((len(matrix.values), len(kept)), np.nan)
        values[:, kept] = matrix.values
        score = replace(score, matrix=NamedMatrix(matrix.name, values))
    return with_factor_names(score, [f"factor_{index}" for index in np.flatnonzero(kept)])


class Metric(Component):
    """Gives one or more scores of a run."""

    scores: ClassVar[tuple[str, ...]]  # the names of the scores that it gives

    # For reports: one value for all scores, or a dict by score. An older plug-in may use these
    # names for something else, so they are read only through studies/plugins/declarations.py.
    label: ClassVar[str | Mapping[str, str]]
    kind: ClassVar[ScoreKind | Mapping[str, ScoreKind]]
    higher_is_better: ClassVar[bool | Mapping[str, bool]]
    range: ClassVar[Bounds | Mapping[str, Bounds]]
    place: ClassVar[int]  # of a shipped metric in reports. Its scores follow the order of `label`

    in_protocol: ClassVar[bool] = False  # whether a study that names no metrics gets it
    needs_peers: ClassVar[bool] = False  # whether it compares the seeds of one setting
    kinds: ClassVar[tuple[Kind, ...]] = KINDS  # what describes the whole posterior is under "mean"
    # Read these on the class, since a plug-in may have a setting of the same name.
    reads_factors: ClassVar[bool] = True
    reads_posterior: ClassVar[bool] = False  # a table's logvar or prior, even to score the mean
    needs_decoder: ClassVar[bool] = False
    fits_on_training: ClassVar[bool] = False  # to score held-out data, it fits on the training data
    # Set if it takes factors as numbers, not as classes: the most classes whose order is no matter.
    numeric_factors: ClassVar[int | None] = None

    seed: Annotated[int, Field(ge=0, lt=2**32)] = TABLE_SEED

    @property
    def needs_model(self) -> bool:
        """False if a run's stored table is enough at these settings."""
        return True

    def skipped_factors(self) -> tuple[int, ...]:
        """The positions of the factors that it leaves out. Call it on the class, as above."""
        return ()

    @abstractmethod
    def evaluate(self, inputs: MetricInputs) -> list[Score]:
        """Returns each of `scores` for each representation. Called once for a finished run."""

    def record(self, kind: Kind, measure: Callable[[], Sequence[float | Undefined]]) -> list[Score]:
        """Name the values of `measure`, which follows the order of `scores` or raises Undefined."""
        try:
            values = measure()
        except Undefined as reason:
            values = [reason] * len(self.scores)
        return [_score(kind, name, value) for name, value in zip(self.scores, values, strict=True)]


class TableMetric(Metric):
    """A function of the table's training rows, on each representation in `kinds`."""

    num_train: SampleSize = 10_000

    @property
    def test_rows(self) -> int:
        return 0

    @property
    def needs_model(self) -> bool:
        return (
            self.seed != TABLE_SEED
            or self.num_train > TABLE_TRAIN_ROWS
            or self.test_rows > TABLE_TEST_ROWS
        )

    @abstractmethod
    def measure(self, codes: Codes) -> Sequence[float | Undefined]:
        """Scores one representation of a finished run. It is called once for each.

        Returns a number or an Undefined for each name in `scores`, in that order. Raise Undefined
        if none of them has a value. Other metrics read the same `codes`, so leave them unchanged.
        """

    def matrix(self, codes: Codes) -> NamedMatrix | None:
        """The latent × factor matrix behind the scores, if it is worth storing."""
        return None

    def evaluate(self, inputs: MetricInputs) -> list[Score]:
        kinds = [kind for kind in inputs.kinds if kind in self.kinds]
        return [score for kind in kinds for score in self._evaluate(inputs, kind)]

    def read(self, inputs: MetricInputs, kind: Kind) -> Codes:
        return inputs.codes(kind, self.seed, self.num_train, self.test_rows)

    def _evaluate(self, inputs: MetricInputs, kind: Kind) -> list[Score]:
        try:
            codes = self.read(inputs, kind)
        except Undefined as reason:
            return [_score(kind, name, reason) for name in self.scores]
        kept = codes.shared(varying_factors)
        # Plug-ins and `skip_factors` may count on the factors' positions.
        if kept.all() or not is_shipped(self) or self.skipped_factors():
            return self._measured(codes, kind)
        scores = self._measured(codes.shared(without_constant_factors), kind)
        return [_among_all_factors(score, kept) for score in scores]

    def _measured(self, codes: Codes, kind: Kind) -> list[Score]:
        first, *others = self.record(kind, lambda: self.measure(codes))
        with suppress(Undefined):
            first = replace(first, matrix=self.matrix(codes))
        return [first, *others]


class ClassifierMetric(Metric):
    """Trains a classifier on some rows, and tests it on others."""

    num_train: SampleSize = 10_000
    num_test: SampleSize = 5_000
    disjoint: Annotated[bool, Neutral(False)] = False  # keep the test images out of training

    def tested_scores(self) -> dict[str, int]:
        """The scores that read test rows, each with how many training rows its classifier sees."""
        return dict.fromkeys(self.scores, self.num_train)


class HeldOutMetric(TableMetric, ClassifierMetric):
    """A table metric that also reads test rows."""

    @property
    def test_rows(self) -> int:
        return self.num_test

    @property
    def needs_model(self) -> bool:
        return self.disjoint or super().needs_model

    def read(self, inputs: MetricInputs, kind: Kind) -> Codes:
        return inputs.codes(kind, self.seed, self.num_train, self.num_test, self.disjoint)


@dataclass(frozen=True)
class OnOtherData:
    """Stands in for a metric that scores the training distribution, or the held-out images."""

    metric: Metric
    data: str

    def __getattr__(self, name: str) -> Any:
        return getattr(self.metric, name)

    @property
    def needs_model(self) -> bool:
        return not self.metric.needs_peers

    def evaluate(self, inputs: MetricInputs) -> list[Score]:
        try:
            if self.metric.needs_peers:
                raise Undefined("it compares the stored tables, which are of the full data")
            chosen = inputs.on(self.data)
        except Undefined as reason:
            return [_score(k, name, reason) for k in self.metric.kinds for name in self.scores]
        return self.metric.evaluate(chosen)


METRICS: Registry[Metric] = Registry("metric", "disbench.benchmark.metrics")


def find_metric(name: str) -> type[Metric]:
    """A metric may be asked for by the name of any of its scores."""
    available = sorted(METRICS.all().values(), key=is_shipped, reverse=True)  # a plug-in wins
    by_name = {word: each for each in available for word in (*each.scores, each.name)}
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
                f"metrics lists {metric.name} twice with different settings. Keep one of them. "
                "To score with the other too, run the study again with --set name=NEW."
            )
    if any(name == PROTOCOL for name, _ in entries):
        protocol = {name: each() for name, each in METRICS.all().items() if each.in_protocol}
        metrics = protocol | metrics
    for first, second in combinations(metrics.values(), 2):
        for score in sorted(set(first.scores).intersection(second.scores)):
            raise InputError(
                f"the metrics {first.name} and {second.name} both give a score named {score}. "
                "Keep one of them, or rename your plug-in's score."
            )
    return [metrics[name] for name in sorted(metrics)]
