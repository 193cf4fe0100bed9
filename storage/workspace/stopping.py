"""The rule by which a study adds seeds, and what it has decided, as a revision stores them."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, Field

from disbench.storage.text import FreeText

MAX_SEEDS = 1000
_GROWTH = 1.6  # the most by which a wave multiplies the seeds, before rounding
State = Literal["decided", "open", "out of seeds", "held by failures", "not tested"]


@dataclass(frozen=True)
class Judgement:
    """What the report's tests say of one contrast: a test of a claim, or a comparison."""

    key: str  # the same after each wave
    name: str
    state: Literal["decided", "open", "not tested"]
    outcome: str  # the verdict, or why there is none
    runs: Collection[str]  # that it rests on
    unscored: Collection[str]  # those of them that lack its scores


class Contrast(BaseModel):
    """A contrast as it stood after the latest wave that was judged."""

    key: str
    name: FreeText
    state: State
    outcome: FreeText
    seeds: int  # that all its settings had when it came to this outcome
    wave: int  # after which it did


class Stopping(BaseModel):
    min: int = Field(ge=2, le=MAX_SEEDS)
    max: int = Field(ge=2, le=MAX_SEEDS)
    basis: str = ""  # the digest of the first wave. Revisions that share it are one sweep
    excluded: dict[str, list[int]] = {}  # by the id of a setting's seed 0: seeds that it never gets
    most_runs: int = 0  # if every setting gets `max` seeds
    waves: list[int] = []  # how many runs the study had in each
    contrasts: list[Contrast] = []
    is_open: bool = True  # the latest wave is still to be judged
    earlier: list[FreeText] = []  # the values of `seeds` that the study had before

    @property
    def looks(self) -> list[int]:
        """The numbers of seeds at which a contrast is judged: 5, 8, 13, 20, 32, 50 for 5 to 50."""
        ratio = self.max / self.min
        steps = max(1, math.ceil(math.log(ratio, _GROWTH)))
        return sorted({round(self.min * ratio ** (step / steps)) for step in range(steps + 1)})

    @property
    def rule(self) -> str:
        return f"{self.min} to {self.max} seeds"

    def describe(self) -> str:
        """Such as "wave 2 (3 of 4 contrasts decided)"."""
        total, waves = len(self.contrasts), len(self.waves)
        decided = sum(each.state == "decided" for each in self.contrasts)
        stage = f"wave {waves}" if self.is_open else f"ended after wave {waves}"
        if not total:
            return stage if self.is_open else f"{stage}, with no contrast to decide"
        return f"{stage} ({decided:,} of {total:,} contrast{'s' * (total > 1)} decided)"
