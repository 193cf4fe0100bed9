"""What a metric scores: a representation table, and the model behind it if that is needed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from disbench.benchmark.draws import Floats, sample_posteriors
from disbench.benchmark.scoring.representation import TABLE_SEED, Representation

if TYPE_CHECKING:
    from disbench.benchmark.scoring.inference import Inference

Kind = Literal["mean", "sampled"]
KINDS: tuple[Kind, ...] = ("mean", "sampled")
T = TypeVar("T")


class Undefined(Exception):
    """A score has no value for this input. The message is stored as the reason."""


@dataclass(frozen=True, eq=False)
class Codes:
    """One representation of exactly the rows that a metric asked for."""

    train: Floats  # [train rows, latents]
    train_factors: NDArray[np.integer]  # [train rows, factors]
    test: Floats
    test_factors: NDArray[np.integer]
    train_logvar: Floats | None = None  # of the rows' posteriors, if the table has them
    # These four are as in the table.
    train_prior: Floats | None = None
    noise_correlation: float = 0.0
    group_size: int = 1
    discrete_latents: bool = False
    _shared: dict[object, Any] = field(default_factory=dict, init=False, repr=False)

    def shared(self, compute: Callable[["Codes"], T]) -> T:
        """compute(self), worked out once for all metrics that ask. Do not modify the result."""
        if compute not in self._shared:
            self._shared[compute] = compute(self)
        return cast(T, self._shared[compute])


def varying_factors(codes: Codes) -> NDArray[np.bool_]:
    """[factors]: which have more than one value in the training rows."""
    return np.asarray((codes.train_factors != codes.train_factors[:1]).any(axis=0))


def without_constant_factors(codes: Codes) -> Codes:
    kept = codes.shared(varying_factors)
    return replace(
        codes, train_factors=codes.train_factors[:, kept], test_factors=codes.test_factors[:, kept]
    )


class MetricInputs:
    """`inference` is called at most once, and only when a metric needs the model.

    `peers` gives the tables of the setting's other seeds, which encode the same images.
    """

    def __init__(
        self,
        table: Representation,
        inference: Callable[[], "Inference"],
        peers: Callable[[], Sequence[Representation]] = tuple,
        kinds: Sequence[Kind] = KINDS,
    ) -> None:
        self.table = table
        self.peers = peers
        self.kinds = kinds  # the representations to score
        self._open_inference = inference
        self._fresh_tables: dict[tuple[int, int, int, bool], Representation] = {}
        self._codes: dict[tuple[Kind, int, int, int, bool], Codes] = {}
        self._others: dict[str, MetricInputs] = {}
        self.training = self  # on other data: the inputs on the training distribution
        self.factor_sizes: tuple[int, ...] | None = None  # on other data, which may lack values

    @cached_property
    def inference(self) -> "Inference":
        return self._open_inference()

    def on(self, data: str) -> "MetricInputs":
        """On "train" or "held_out", in place of the full data. It may raise Undefined."""
        if data not in self._others:
            full = self.inference
            if (inference := full.on_training() if data == "train" else full.on_held_out()) is None:
                raise Undefined("the run's dataset holds nothing out")
            if inference is full:
                return self
            other = MetricInputs(inference.table(), lambda: inference, kinds=self.kinds)
            self._others[data] = other
            other.factor_sizes = inference.images.factor_sizes
            other.training = self.on("train")
        return self._others[data]

    def codes(
        self, kind: Kind, seed: int, num_train: int, num_test: int, disjoint: bool = False
    ) -> Codes:
        """The first rows of each split: of the table if it has them, else of a fresh one."""
        key = (kind, seed, num_train, num_test, disjoint)
        if key not in self._codes:
            table = self._table_with(seed, num_train, num_test, disjoint)
            train = np.flatnonzero(table.is_train)[:num_train]
            test = np.flatnonzero(~table.is_train)[:num_test]
            self._codes[key] = Codes(
                train=_represent(table, train, kind, seed, "table/train"),
                train_factors=table.factors[train],
                test=_represent(table, test, kind, seed, "table/test"),
                test_factors=table.factors[test],
                train_logvar=None if table.logvar is None else table.logvar[train],
                train_prior=None if table.prior is None else table.prior[train],
                noise_correlation=table.noise_correlation,
                group_size=table.group_size,
                discrete_latents=table.discrete_latents and kind == "mean",
            )
        return self._codes[key]

    def _table_with(
        self, seed: int, num_train: int, num_test: int, disjoint: bool
    ) -> Representation:
        is_train = self.table.is_train
        has_enough = num_train <= is_train.sum() and num_test <= (~is_train).sum()
        if seed == TABLE_SEED and has_enough and not disjoint:
            return self.table
        key = (seed, num_train, num_test, disjoint)
        if key not in self._fresh_tables:
            self._fresh_tables[key] = self.inference.table(*key)
        return self._fresh_tables[key]


def _represent(
    table: Representation, rows: NDArray[np.intp], kind: Kind, seed: int, purpose: str
) -> Floats:
    if kind == "mean":
        return table.mean[rows]
    if table.logvar is None:
        raise Undefined("the table has no logvar columns to sample from")
    return sample_posteriors(
        table.mean[rows], table.logvar[rows], table.noise_correlation, seed, purpose
    )
