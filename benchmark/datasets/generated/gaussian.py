"""Gaussian points whose total correlation is known: −½ log of the determinant."""

from pathlib import Path
from typing import Annotated, Self

import numpy as np
import scipy
from pydantic import Field, model_validator

from disbench.benchmark.components import Neutral
from disbench.benchmark.datasets.base import DATASETS, ImageShape
from disbench.benchmark.datasets.generated.base import Generated
from disbench.benchmark.datasets.prepared import Source
from disbench.benchmark.posterior_noise import correlate

_MAX_CORRELATION = 1 - 1e-8  # beyond it, rounding the points would change the determinant
_COLLAPSED_DEVIATION = 0.01


@DATASETS.register
class Gaussian(Generated):
    """Generated Gaussian points with unit variances and equal correlations."""

    name = "gaussian"
    in_unit_range = False
    citation = (
        "Cheng et al. (2020). Revisiting Factorizing Aggregated Posterior in Learning "
        "Disentangled Representations."
    )

    dimensions: int = Field(default=2, ge=2, le=100)
    determinant: float = Field(default=1, gt=0, le=1)  # of the covariance
    points: int = Field(default=100_000, ge=2, le=1_000_000)
    collapsed: Annotated[int, Neutral(0)] = Field(default=0, ge=0)  # the first so many hardly vary

    @model_validator(mode="after")
    def _can_be_drawn(self) -> Self:
        if self.collapsed >= self.dimensions:
            raise ValueError(
                f"collapsed is {self.collapsed}, but one of the {self.dimensions} dimensions must "
                "vary. Lower it"
            )
        if self.determinant < (least := self._determinant_at(_MAX_CORRELATION)):
            raise ValueError(
                f"determinant is {self.determinant:g}, but float32 points of {self.dimensions} "
                f"dimensions cannot show one below {least:.2g}. Raise it"
            )
        return self

    def image_shape(self, folder: Path) -> ImageShape:
        return (1, 1, self.dimensions)

    def count_images(self, folder: Path) -> int:
        return self.points

    def source(self) -> Source:
        correlation = scipy.optimize.brentq(
            lambda r: self._determinant_at(r) - self.determinant, 0, 1
        )
        random = np.random.RandomState(0)  # a frozen stream
        noise = random.standard_normal((self.points, self.dimensions + 1))
        points = correlate(noise[:, 1:], noise[:, :1], correlation)
        points[:, : self.collapsed] *= _COLLAPSED_DEVIATION
        # Rounding hides the last bit, in which maths libraries differ.
        return Source((1, 1, self.dimensions), {}, [points.round(6).astype(np.float32)[:, None]])

    def _determinant_at(self, correlation: float) -> float:
        others = self.dimensions - 1
        return (1 - correlation) ** others * (1 + others * correlation)
