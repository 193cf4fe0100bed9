"""The common part of the scores that hold one factor fixed and ask a classifier which it was."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import combinations, compress
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from disbench.benchmark.draws import (
    Floats,
    draw_rows,
    generator,
    image_pools,
    sample_posteriors,
)
from disbench.benchmark.scoring.inputs import Codes, Kind, MetricInputs, Undefined
from disbench.benchmark.scoring.matrices import require_two
from disbench.benchmark.scoring.metric import ClassifierMetric, HeldOutMetric, SampleSize, Score

if TYPE_CHECKING:
    from disbench.benchmark.datasets.base import ImageSet
    from disbench.benchmark.scoring.inference import Inference

Integers = NDArray[np.int64]
FreeCodes = Callable[[str, int], Floats]  # (purpose, count) → codes drawn with no factor held

DRAWS_PER_POINT = 64
_POINTS_PER_BLOCK = 250  # bounds memory; also decides the draws, so changing it changes scores
_FEWEST_ROWS_PER_VALUE = 5  # on average; with one, a fixed factor would fix every latent
_TOLERATED_NATS = 0.02  # as between two Gaussians with a correlation of 0.2
_SHUFFLES = 30
_DEVIATIONS = 6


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


class InterventionMetric(ClassifierMetric):
    """Test accuracy on fresh draws from the dataset. Both representations see the same images."""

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
        pools = image_pools(len(inference.images), self.seed, self.disjoint)

        def represent(split: str, rows: Integers, purpose: str) -> Iterator[tuple[Kind, Floats]]:
            mean, logvar = inference.posteriors(pools[split][rows], self.seed, purpose)
            if "mean" in inputs.kinds:
                yield "mean", transform(mean)
            if "sampled" in inputs.kinds and logvar is not None:
                sample = sample_posteriors(
                    mean, logvar, inference.noise_correlation, self.seed, purpose
                )
                yield "sampled", transform(sample)

        def free(kind: Kind, purpose: str, count: int) -> Floats:
            rows = draw_rows(len(pools["train"]), self.seed, purpose, count)
            return dict(represent("train", rows, purpose))[kind]

        def groups(split: str) -> FactorGroups:
            factors, names = free_factors(inference.images)
            require_independent(factors[pools[split]], names)
            return FactorGroups(factors[pools[split]])

        @cache
        def splits() -> tuple[dict[Kind, Points], dict[Kind, Points]]:
            train = groups("train")
            test = groups("test") if self.disjoint else train
            return (
                self.points(train, partial(represent, "train"), "train", self.num_train),
                self.points(test, partial(represent, "test"), "test", self.num_test),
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


class ResampledMetric(HeldOutMetric):
    """Draws its training and test points from a table's two splits, in place of fresh images.

    A table repeats its rows, and each row has one posterior sample, so these are other numbers than
    the protocol's and have other names.
    """

    train_points: SampleSize = 10_000
    test_points: SampleSize = 5_000

    def points(self, original: InterventionMetric, codes: Codes) -> tuple[Points, Points]:
        require_two(codes.train_factors.shape[1], "factors")
        return (
            _points(original, codes.train, codes.train_factors, "train", self.train_points),
            _points(original, codes.test, codes.test_factors, "test", self.test_points),
        )


def _points(
    original: InterventionMetric,
    codes: Floats,
    factors: NDArray[np.integer],
    split: str,
    count: int,
) -> Points:
    classes = np.stack([np.unique(each, return_inverse=True)[1] for each in factors.T], axis=1)
    sizes = classes.max(axis=0) + 1
    if len(codes) < _FEWEST_ROWS_PER_VALUE * sizes.max():
        raise Undefined(
            f"factor_{sizes.argmax()} has {sizes.max()} values in {len(codes)} {split} rows, and "
            f"resampling needs {_FEWEST_ROWS_PER_VALUE} rows for each"
        )
    groups = FactorGroups(classes)
    return original.points(groups, lambda rows, _: [("mean", codes[rows])], split, count)["mean"]


def free_factors(images: "ImageSet") -> tuple[NDArray[np.integer], list[str]]:
    """Those that can be held fixed, with their names. Held-out images may all share a value."""
    if images.weights is not None:
        raise Undefined("the factors are correlated, so holding one fixed restricts another")
    varies = (images.factors != images.factors[0]).any(axis=0)
    require_two(int(varies.sum()), "factors")
    return images.factors[:, varies], list(compress(images.factor_names, varies))


def require_independent(factors: NDArray[np.integer], names: Sequence[str]) -> None:
    """Choosing images by one factor's value must be the same as intervening on that factor.

    Holding a factor must leave each other one as free as it was, so pairs are enough.
    A random sample of a grid shows some mutual information by chance. Shuffling tells how much.
    """
    columns = np.ascontiguousarray(factors.T, dtype=np.int64)
    entropies = [_entropy(column) for column in columns]
    for i, j in combinations(range(len(columns)), 2):
        first, second = columns[i] * (columns[j].max() + 1), columns[j]
        joint = _entropy(first + second)
        if entropies[i] + entropies[j] - joint <= _TOLERATED_NATS:
            continue
        for k in (i, j):
            if len(factors) < _FEWEST_ROWS_PER_VALUE * (values := len(np.unique(columns[k]))):
                raise Undefined(
                    f"the factor {names[k]!r} has {values} values in {len(factors)} images, and "
                    f"holding it fixed needs {_FEWEST_ROWS_PER_VALUE} images for each"
                )
        random = generator(0, "independence")
        by_chance = [_entropy(first + random.permutation(second)) for _ in range(_SHUFFLES)]
        excess = np.mean(by_chance) - joint
        if excess > max(_TOLERATED_NATS, _DEVIATIONS * float(np.std(by_chance))):
            raise Undefined(
                f"the factors {names[i]!r} and {names[j]!r} are dependent ({excess:.2f} nats "
                "beyond chance), so holding one fixed restricts the other"
            )


def _entropy(values: NDArray[np.int64]) -> float:
    dense = values.max() < 4 * len(values)
    counts = np.bincount(values) if dense else np.unique(values, return_counts=True)[1]
    shares = counts[counts > 0] / len(values)
    return float(-shares @ np.log(shares))
