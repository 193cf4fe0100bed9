"""The `search:` block of a study file."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from disbench.benchmark.components import Settings
from disbench.benchmark.errors import InputError
from disbench.storage.workspace.searches import Range

MAX_TRIALS = 500  # each revision of a search lists all its runs
MAX_SEEDS = 50
_MAX_CHOICES = 100
_MAX_END = 1e15
_SECTIONS = ("method", "model", "training", "prior")
_RANGE_FORMS = "Give `{low: 1, high: 8}`, with `log: true` or `integer: true`, or a list of choices"


class Pruning(Settings):
    at: Sequence[Annotated[float, Field(gt=0, lt=1)]] = Field((0.25, 0.5), max_length=10)

    @field_validator("at", mode="before")
    @classmethod
    def _one_or_several(cls, shares: Any) -> Any:
        return shares if isinstance(shares, list | tuple) else [shares]


class SearchFile(Settings):
    trials: int = Field(20, ge=1, le=MAX_TRIALS)
    space: dict[str, Any]
    objective: Any
    representation: Literal["mean", "sampled"] = "mean"
    parallel: int = Field(4, ge=1, le=MAX_TRIALS)
    prune: Any = None  # None: wherever it is possible
    fresh_seeds: int | None = Field(None, ge=0, le=MAX_SEEDS)
    sampler: Literal["tpe", "random"] = "tpe"
    seed: int = Field(0, ge=0, lt=2**32)

    def ranges(self) -> dict[str, Range]:
        if not self.space:
            raise InputError("search.space is empty. Add a key, such as method.beta: [1, 2, 4].")
        for key in self.space:
            section, _, name = key.partition(".")
            if section not in _SECTIONS or not name or "." in name:
                raise InputError(
                    f"search.space: {key!r} cannot be searched. A key must begin with method., "
                    "model., training. or prior., as method.beta does."
                )
        return {key: _range(self.space[key], f"search.space.{key}") for key in sorted(self.space)}

    def pruning_shares(self) -> Sequence[float]:
        if self.prune is False:
            return ()
        if not isinstance(self.prune, dict | bool | None):
            raise InputError(
                f"search.prune is {self.prune!r}, but should be false or say when to prune. For "
                "example, {at: [0.25, 0.5]} prunes after a quarter and after half of the steps."
            )
        return Pruning.parse(self.prune if isinstance(self.prune, dict) else {}, "search.prune").at


class _Interval(Settings):
    low: float = Field(ge=-_MAX_END, le=_MAX_END)
    high: float = Field(ge=-_MAX_END, le=_MAX_END)
    log: bool = False
    integer: bool = False


def _range(given: Any, where: str) -> Range:
    if isinstance(given, list):
        return _choices(given, where)
    if not isinstance(given, dict):
        raise InputError(f"{where} is {given!r}, which is no range. {_RANGE_FORMS}.")
    ends = _Interval.parse(given, where)
    if ends.low >= ends.high:
        raise InputError(
            f"{where} is an empty range: low ({ends.low:g}) should be below high ({ends.high:g})."
        )
    if ends.log and ends.low <= 0:
        raise InputError(f"{where}: low is {ends.low:g}, but a log range should start above 0.")
    if ends.integer and not (ends.low.is_integer() and ends.high.is_integer()):
        raise InputError(f"{where}: an integer range needs whole numbers for low and high.")
    kind: Literal["integer", "float"] = "integer" if ends.integer else "float"
    return Range(kind=kind, low=ends.low, high=ends.high, log=ends.log)


def _choices(given: list[Any], where: str) -> Range:
    if not given:
        raise InputError(f"{where} is an empty range. {_RANGE_FORMS}.")
    if len(given) > _MAX_CHOICES or not all(isinstance(each, str | int | float) for each in given):
        raise InputError(f"{where} should list up to {_MAX_CHOICES} numbers, names or booleans.")
    return Range(kind="categorical", choices=list(dict.fromkeys(given)))
