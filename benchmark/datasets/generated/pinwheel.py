"""Points in the plane, on curved arms."""

import math
from pathlib import Path

import numpy as np
from pydantic import Field

from disbench.benchmark.datasets.base import DATASETS, ImageShape
from disbench.benchmark.datasets.generated.base import Generated
from disbench.benchmark.datasets.prepared import Source


@DATASETS.register
class Pinwheel(Generated):
    """Generated 2-D points on four curved arms."""

    name = "pinwheel"
    in_unit_range = False
    citation = (
        "Mathieu, Rainforth, Siddharth and Teh (2019). Disentangling Disentanglement in "
        "Variational Autoencoders. ICML."
    )

    arms: int = Field(default=4, ge=2, le=40)
    points: int = Field(default=100, ge=1, le=100_000)  # per arm

    def image_shape(self, folder: Path) -> ImageShape:
        return (1, 1, 2)

    def count_images(self, folder: Path) -> int:
        return self.arms * self.points

    def source(self) -> Source:
        arm = np.repeat(np.arange(self.arms), self.points)
        noise = np.random.RandomState(0).standard_normal((len(arm), 2))  # a frozen stream
        along, across = 1 + 0.3 * noise[:, 0], 0.1 * noise[:, 1]
        angle = 2 * math.pi * arm / self.arms + 0.25 * np.exp(along)
        cosine, sine = np.cos(angle), np.sin(angle)
        points = np.stack([along * cosine + across * sine, across * cosine - along * sine], axis=1)
        # Rounding hides the last bit, in which maths libraries differ.
        return Source((1, 1, 2), {"arm": arm}, [points.round(6).astype(np.float32)[:, None]])
