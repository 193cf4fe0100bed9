"""The peak signal-to-noise ratio of reconstructions."""

from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from disbench.benchmark.scoring.inputs import MetricInputs, Undefined
from disbench.benchmark.scoring.metric import METRICS, Metric, Score

if TYPE_CHECKING:
    from torch import Tensor

    from disbench.benchmark.randomness import Streams

_MOST_DECIBELS = 100  # of an exact reconstruction


@METRICS.register
class Psnr(Metric):
    """The mean over images of −10·log10 of the mean squared error, in decibels."""

    name = "psnr"
    scores = ("psnr",)
    label = "PSNR"
    kind = "diagnostic"
    higher_is_better = True
    range = (None, _MOST_DECIBELS)
    place = 315
    reads_factors = False
    needs_decoder = True
    kinds = ("mean",)

    num_images: Annotated[int, Field(ge=1, le=10_000_000)] = 10_000

    def evaluate(self, inputs: MetricInputs) -> list[Score]:
        return self.record("mean", lambda: [self._measure(inputs)])

    def _measure(self, inputs: MetricInputs) -> float:
        reconstruct = getattr(inputs.inference.model, "reconstruct", None)
        if reconstruct is None:
            raise Undefined("the model has no decoder")

        def terms(images: "Tensor", _: "Streams") -> dict[str, "Tensor"]:
            error = (reconstruct(images) - images).square().flatten(1).mean(1)
            is_outside = ((images < 0) | (images > 1)).flatten(1).any(1)
            return {"psnr": (-10 * error.log10()).clamp(max=_MOST_DECIBELS), "outside": is_outside}

        means = inputs.inference.means(terms, self.seed, self.num_images)
        if means["outside"]:
            raise Undefined("the data has values outside [0, 1], so it has no peak")
        return means["psnr"]
