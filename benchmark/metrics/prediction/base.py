from typing import Annotated

from disbench.benchmark.components import Neutral
from disbench.benchmark.scoring.inputs import MetricInputs
from disbench.benchmark.scoring.metric import HeldOutMetric, Score


class SlowClassifierMetric(HeldOutMetric):
    """Its classifiers can take longer to fit than a small model takes to train."""

    mean_only: Annotated[bool, Neutral(False)] = False  # leave out the sampled representation

    def evaluate(self, inputs: MetricInputs) -> list[Score]:
        if not self.mean_only:
            return super().evaluate(inputs)
        return self._evaluate(inputs, "mean") if "mean" in inputs.kinds else []
