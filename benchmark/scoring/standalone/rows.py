"""Which rows of a user's table a metric trains on, and which it is tested on."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from disbench.benchmark.draws import Floats, generator
from disbench.benchmark.errors import InputError
from disbench.benchmark.scoring.representation import TABLE_TEST_ROWS, TABLE_TRAIN_ROWS
from disbench.benchmark.scoring.standalone.choice import Warn

Index = NDArray[np.intp]

PROTOCOL_ROWS = TABLE_TRAIN_ROWS + TABLE_TEST_ROWS
_MAX_UNASKED_FIT = 100_000  # training rows for a classifier, unless num_train says more
_SORTED = 5  # standard errors of the correlation between neighbouring rows


@dataclass(frozen=True)
class Request:
    """What decides a metric's rows. A size is None unless the user set it."""

    holds_out: bool
    seed: int
    num_train: int | None
    num_test: int | None
    disjoint: bool = False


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


def image_numbers(mean: Floats, factors: NDArray[np.integer]) -> Index:
    """[rows]. A table names no images, so rows with equal codes and factors count as one image."""
    rows = np.ascontiguousarray(np.hstack([mean, factors]))
    as_bytes = rows.view(f"V{rows.itemsize * rows.shape[1]}").ravel()  # much faster than axis=0
    return np.unique(as_bytes, return_inverse=True)[1]


def without_repeats(images: Index, is_train: NDArray[np.bool_] | None, warn: Warn) -> Index:
    """The rows that `disjoint` keeps. `images` holds the number of each row's image."""
    if is_train is None:
        rows = np.sort(np.unique(images, return_index=True)[1])
        which = "rows that repeat an earlier row"
    else:
        rows = np.flatnonzero(is_train | ~np.isin(images, images[is_train]))
        which = "test rows that repeat a train row"
    if repeats := len(images) - len(rows):
        warn(f"disjoint leaves out the {repeats:,} {which}.")
        if is_train is not None and is_train[rows].all():
            warn("No test rows are left. Remove the split, and disbench divides the images anew.")
    else:
        warn(
            "disjoint finds no repeated row. If images recur with fresh noise, a table cannot "
            "show it: use disbench.score_encoder, or a study."
        )
    return rows
