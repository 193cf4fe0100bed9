"""The common part of the scores that hold one factor fixed and ask a classifier which it was."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from disbench.benchmark.metrics.interventions.independence import require_independent
from disbench.benchmark.scoring.draws import Floats, generator, sample_posteriors
from disbench.benchmark.scoring.inputs import Kind, MetricInputs, Undefined
from disbench.benchmark.scoring.matrices import require_two
from disbench.benchmark.scoring.metric import Metric, SampleSize, Score

if TYPE_CHECKING:
    from disbench.benchmark.scoring.inference import Inference

Integers = NDArray[np.int64]
FreeCodes = Callable[[str, int], Floats]  # (purpose, count) → codes drawn with no factor held

DRAWS_PER_POINT = 64
_POINTS_PER_BLOCK = 250  # bounds memory; also decides the draws, so changing it changes scores


class FactorGroups:
    """Draws rows that agree with a given row in one factor."""

    def __init__(self, factors: NDArray[np.integer]) -> None:
        self.num_rows, self.num_factors = factors.shape
        self._values = np.ascontiguousarray(factors.T)
        self._rows = np.argsort(self._values, axis=1, kind="stable").ravel()
        groups = int(factors.max()) + 1
        self._sizes = np.array([np.bincount(each, minlength=groups) for each in self._values])
        self._starts = np.cumsum(self._sizes).reshape(self._sizes.shape) - self._sizes

    def sharing(
        self, fixed: Integers, anchors: Integers, random: np.random.RandomState
    ) -> Integers:
        """[draws, points]: each is uniform among the rows with its anchor's value of `fixed`.

        `fixed` is [points], and `anchors` is [points] or [draws, points].
        """
        group = fixed * self._sizes.shape[1] + self._values.take(fixed * self.num_rows + anchors)
        offsets = random.random_sample((DRAWS_PER_POINT, len(fixed))) * self._sizes.take(group)
        return np.asarray(self._rows.take(self._starts.take(group) + offsets.astype(np.int64)))


@dataclass(frozen=True)
class Points:
    """A classifier's examples."""

    features: NDArray[np.float64]  # [points, latents]
    fixed: Integers  # [points]: which factor was held fixed


class InterventionMetric(Metric):
    """Test accuracy on fresh draws from the dataset. Both representations see the same images."""

    num_train: SampleSize = 10_000
    num_test: SampleSize = 5_000

    @abstractmethod
    def draw(
        self, groups: FactorGroups, fixed: Integers, random: np.random.RandomState
    ) -> Integers:
        """[..., points]: the dataset's rows behind each point."""

    @abstractmethod
    def features(self, codes: Floats) -> NDArray[np.floating[Any]]:
        """[..., points, latents] → [points, latents]."""

    @abstractmethod
    def accuracy(self, train: Points, test: Points, free: FreeCodes) -> float:
        """The score, or raise Undefined."""

    def transform(self, inference: "Inference") -> Callable[[Floats], Floats]:
        """What is done to all codes first."""
        return lambda codes: codes

    def evaluate(self, inputs: MetricInputs) -> list[Score]:
        inference = inputs.inference
        transform = self.transform(inference)

        def represent(rows: Integers, purpose: str) -> Iterator[tuple[Kind, Floats]]:
            mean, logvar = inference.posteriors(rows, self.seed, purpose)
            if "mean" in inputs.kinds:
                yield "mean", transform(mean)
            if "sampled" in inputs.kinds and logvar is not None:
                sample = sample_posteriors(
                    mean, logvar, inference.noise_correlation, self.seed, purpose
                )
                yield "sampled", transform(sample)

        def free(kind: Kind, purpose: str, count: int) -> Floats:
            return dict(represent(inference.draw_rows(self.seed, purpose, count), purpose))[kind]

        @cache
        def splits() -> tuple[dict[Kind, Points], dict[Kind, Points]]:
            require_two(inference.images.factors.shape[1], "factors")
            require_independent(inference.images.factors, inference.images.factor_names)
            groups = FactorGroups(inference.images.factors)
            return (
                self.points(groups, represent, "train", self.num_train),
                self.points(groups, represent, "test", self.num_test),
            )

        def measure(kind: Kind) -> list[float]:
            train, test = splits()
            if kind not in train:
                raise Undefined("the encoder gives no logvar to sample from")
            return [self.accuracy(train[kind], test[kind], partial(free, kind))]

        return [
            score for kind in inputs.kinds for score in self.record(kind, partial(measure, kind))
        ]

    def points(
        self,
        groups: FactorGroups,
        represent: Callable[[Integers, str], Iterable[tuple[Kind, Floats]]],
        split: str,
        count: int,
    ) -> dict[Kind, Points]:
        """`represent(rows, purpose)` gives the codes of those rows, for each representation."""
        random = generator(self.seed, f"{self.name}/{split}")
        fixed = random.randint(groups.num_factors, size=count, dtype=np.int64)
        blocks = defaultdict(list)
        for start in range(0, count, _POINTS_PER_BLOCK):
            rows = self.draw(groups, fixed[start : start + _POINTS_PER_BLOCK], random)
            for kind, codes in represent(rows, f"{self.name}/{split}/{start}"):
                blocks[kind].append(self.features(codes))
        return {
            kind: Points(np.concatenate(features, dtype=np.float64), fixed)
            for kind, features in blocks.items()
        }
