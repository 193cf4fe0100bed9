import numpy as np

from disbench.benchmark.scoring.inputs import Codes, Undefined
from disbench.benchmark.scoring.matrices import require_two, varying
from disbench.benchmark.scoring.metric import METRICS, TableMetric


@METRICS.register
class HoyerSparsity(TableMetric):
    """How few latents an image's code uses: 0 if all equally, 1 if only one."""

    name = "hoyer_sparsity"
    scores = ("hoyer_sparsity",)
    label = "Hoyer sparsity"
    kind = "diagnostic"
    higher_is_better = True
    range = (0, 1)
    place = 270
    reads_factors = False
    citation = "Mathieu et al. (2019), Disentangling Disentanglement in Variational Autoencoders"

    rescale: bool = True  # each latent by its standard deviation, as in the authors' code

    def measure(self, codes: Codes) -> list[float]:
        values = codes.train.astype(np.float64)
        if self.rescale:
            values = values[:, varying(codes.train)]
            values /= values.std(axis=0, ddof=1)
        require_two(values.shape[1], "latents that vary" if self.rescale else "latents")
        values = values[values.any(axis=1)]  # a code of zeros has no direction
        if not len(values):
            raise Undefined("every code is zero")
        ratios = np.abs(values).sum(axis=1) / np.linalg.norm(values, axis=1)
        root = np.sqrt(values.shape[1])
        return [float((root - ratios.mean()) / (root - 1))]
