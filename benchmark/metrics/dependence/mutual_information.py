"""Mean mutual information between latents."""

from disbench.benchmark.metrics.dependence.gaussian_tc import GaussianTc
from disbench.benchmark.scoring.inputs import Codes
from disbench.benchmark.scoring.matrices import latent_information, require_two
from disbench.benchmark.scoring.metric import METRICS, TableMetric


@METRICS.register
class MutualInformation(TableMetric):
    """Dependence of any shape between two binned latents, in nats, averaged over the pairs."""

    name = "mutual_information"
    scores = ("mutual_information",)
    label = "Mutual information"
    kind = "diagnostic"
    higher_is_better = False
    range = (0, None)
    place = 240
    reads_factors = False
    in_protocol = True
    citation = GaussianTc.citation

    def measure(self, codes: Codes) -> list[float]:
        latents = codes.train.shape[1]
        require_two(latents, "latents")
        return [float(codes.shared(latent_information).sum()) / (latents * (latents - 1))]
