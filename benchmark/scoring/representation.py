"""The representation table: the factors of some images, and an encoder's posteriors for them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from disbench.benchmark.draws import Floats
from disbench.benchmark.errors import InputError

# The stored table of a run. Changing any of these changes every table metric.
TABLE_SEED = 0
TABLE_TRAIN_ROWS = 10_000
TABLE_TEST_ROWS = 5_000

# Stored as constant columns, and only where they differ from these values.
CONSTANTS = {"noise_correlation": 0.0, "group_size": 1, "discrete_latents": False}

_LARGEST = float(np.finfo(np.float32).max)


def first_non_finite(mean: Floats, logvar: Floats | None) -> tuple[int, str, float] | None:
    """(row, column, value) of an entry that is not finite, or whose μ² or σ² overflows float32."""
    faults = [("mean", mean, ~(np.abs(mean) <= np.sqrt(_LARGEST)))]
    if logvar is not None:
        faults.append(("logvar", logvar, ~np.isfinite(logvar) | (logvar > np.log(_LARGEST))))
    for prefix, values, faulty in faults:
        if faulty.any():
            row, latent = np.argwhere(faulty)[0]
            return int(row), f"{prefix}_{latent}", float(values[row, latent])
    return None


@dataclass(frozen=True, eq=False)
class Representation:
    factors: NDArray[np.integer]  # [rows, factors]
    mean: Floats  # [rows, latents]
    logvar: Floats | None  # [rows, latents]
    is_train: NDArray[np.bool_]  # [rows]; the others are test rows
    prior: Floats | None = None  # [rows, latents]: draws, unless it is the standard normal
    noise_correlation: float = 0.0  # between any two latents of one posterior
    group_size: int = 1  # how many adjacent latents the method treats as a unit
    discrete_latents: bool = False  # whether the model gives each latent only a few values

    def __post_init__(self) -> None:
        if fault := first_non_finite(self.mean, self.logvar):
            row, column, value = fault
            raise InputError(
                f"{column} is {value:g} in row {row} (counting from 0), but codes, their squares"
                " and their variances must be finite in float32: mend or remove that row."
            )
        if self.prior is not None and not np.isfinite(self.prior).all():
            row, latent = np.argwhere(~np.isfinite(self.prior))[0]
            raise InputError(
                f"prior_{latent} is not finite in row {row} (counting from 0): mend or remove it."
            )

    def to_columns(self) -> dict[str, NDArray[Any]]:
        """The stored form. Factors get the smallest signed type that holds them all."""
        largest = max(int(self.factors.max(initial=0)), -int(self.factors.min(initial=0)))
        blocks = {
            "factor": self.factors.astype(np.min_scalar_type(-largest - 1)),
            "mean": self.mean,
            "logvar": self.logvar,
            "prior": self.prior,
        }
        columns: dict[str, NDArray[Any]] = {
            f"{prefix}_{index}": np.ascontiguousarray(column)
            for prefix, block in blocks.items()
            if block is not None
            for index, column in enumerate(block.T)
        }
        for name, usual in CONSTANTS.items():
            if (value := getattr(self, name)) != usual:
                columns[name] = np.full(len(self.mean), value + 0)  # True is stored as 1
        return columns | {"split": np.where(self.is_train, "train", "test")}

    @classmethod
    def from_columns(cls, columns: Mapping[str, ArrayLike]) -> Self:
        """Read the stored form. Other columns are ignored; without `split`, all rows train."""
        factors = _numbered(columns, "factor", "iu", "integers")
        mean = _numbered(columns, "mean", "iuf", "numbers")
        logvar = _numbered(columns, "logvar", "iuf", "numbers")
        prior = _numbered(columns, "prior", "iuf", "numbers")
        if not mean:
            raise InputError("the table has no codes: name their columns mean_0, mean_1, …")
        for prefix, block in (("logvar", logvar), ("prior", prior)):
            if block and len(block) != len(mean):
                raise InputError(
                    f"the table has {len(mean)} mean_* columns but {len(block)} {prefix}_* columns:"
                    f" give one {prefix} for each mean, or none."
                )
        rows = len(mean[0])
        split = np.asarray(columns["split"] if "split" in columns else ["train"] * rows, dtype=str)
        lengths = sorted({len(column) for column in (*factors, *mean, *logvar, *prior, split)})
        if len(lengths) > 1:
            raise InputError(f"the table's columns have lengths {lengths}: make them equal.")
        if (unknown := np.flatnonzero(~np.isin(split, ["train", "test"]))).size:
            raise InputError(
                f"split is {str(split[unknown[0]])!r} in row {unknown[0]} (counting from 0):"
                " write 'train' or 'test'."
            )
        no_factors = np.empty((rows, 0), np.int64)
        with np.errstate(over="ignore"):  # what overflows is refused, with its row and column
            return cls(
                factors=np.stack(factors, 1, dtype=np.int64) if factors else no_factors,
                mean=np.stack(mean, 1, dtype=np.float32),
                logvar=np.stack(logvar, 1, dtype=np.float32) if logvar else None,
                is_train=split == "train",
                prior=np.stack(prior, 1, dtype=np.float32) if prior else None,
                **read_constants(columns),
            )


def read_constants(columns: Mapping[str, ArrayLike]) -> dict[str, Any]:
    """The value of each of CONSTANTS, from its column if there is one."""
    values = dict(CONSTANTS)
    for name in (name for name in CONSTANTS if name in columns):
        distinct = np.unique(np.asarray(columns[name], dtype=np.float64))
        if len(distinct) != 1:
            raise InputError(
                f"{name} has {len(distinct):,} different values, but describes the whole model: "
                "give it the same in every row."
            )
        values[name] = float(distinct[0])
    correlation, size = values["noise_correlation"], values["group_size"]
    if not 0 <= correlation < 1:
        raise InputError(f"noise_correlation is {correlation:g}: make it at least 0 and below 1.")
    if not (size >= 1 and float(size).is_integer()):
        raise InputError(f"group_size is {size:g}: make it a whole number of latents, from 1.")
    if (discrete := values["discrete_latents"]) not in (0, 1):
        raise InputError(f"discrete_latents is {discrete:g}: make it 0 or 1.")
    return {
        "noise_correlation": correlation,
        "group_size": int(size),
        "discrete_latents": bool(discrete),
    }


def _numbered(
    columns: Mapping[str, ArrayLike], prefix: str, kinds: str, content: str
) -> list[NDArray[Any]]:
    """The columns prefix_0, prefix_1, … in numeric order."""
    found = [name for name in columns if re.fullmatch(rf"{prefix}_\d+", str(name))]
    arrays = []
    for name in (f"{prefix}_{index}" for index in range(len(found))):
        if name not in found:
            raise InputError(
                f"the table has no column {name}: number {prefix}_* from 0, with no gap."
            )
        array = np.asarray(columns[name])
        if array.ndim != 1 or array.dtype.kind not in kinds:
            raise InputError(
                f"{name} holds {array.dtype} of shape {array.shape}: make it a column of {content}."
            )
        arrays.append(array)
    return arrays
