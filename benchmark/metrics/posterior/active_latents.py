from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from disbench.benchmark.scoring.inputs import Codes, Kind, MetricInputs, Undefined
from disbench.benchmark.scoring.metric import METRICS, TableMetric


class ActivityMetric(TableMetric):
    """A table metric that tells active latents from collapsed ones."""

    min_variance: Annotated[float, Field(ge=0)] = 0.01  # of the posterior mean, over the images

    def active(self, means: Codes) -> NDArray[np.bool_]:
        """[latents]. `means` is the mean representation: a collapsed latent's samples vary too."""
        return np.asarray(means.train.var(axis=0, ddof=1, dtype=np.float64) > self.min_variance)


class ActiveOnlyMetric(ActivityMetric):
    """Measures the active latents alone, which are the same for both representations."""

    def read(self, inputs: MetricInputs, kind: Kind) -> Codes:
        active = self.active(super().read(inputs, "mean"))
        if not active.any():
            raise Undefined(f"no latent's mean has a variance above {self.min_variance:g}")
        codes = super().read(inputs, kind)
        return Codes(
            codes.train[:, active], codes.train_factors, codes.test[:, active], codes.test_factors
        )


@METRICS.register
class ActiveLatents(ActivityMetric):
    """How many latents have a posterior mean that varies with the image."""

    name = "active_latents"
    scores = ("active_latents",)
    label = "Active latents"
    kind = "diagnostic"
    range = (0, None)
    place = 280
    reads_factors = False
    kinds = ("mean",)
    citation = "Burda, Grosse and Salakhutdinov (2016), Importance Weighted Autoencoders"

    def measure(self, codes: Codes) -> list[float]:
        return [float(self.active(codes).sum())]
