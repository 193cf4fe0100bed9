import numpy as np

from disbench.benchmark.draws import generator
from disbench.benchmark.scoring.inputs import Codes, Undefined
from disbench.benchmark.scoring.metric import METRICS, TableMetric
from disbench.benchmark.scoring.posteriors import Draws, Mixture


@METRICS.register
class OmniscientLatents(TableMetric):
    """How many latents have a sampled marginal with a differential entropy near 0 or below."""

    name = "omniscient_latents"
    scores = ("omniscient_latents",)
    label = "Omniscient latents"
    kind = "diagnostic"
    range = (0, None)
    place = 290
    reads_posterior = True
    reads_factors = False
    kinds = ("mean",)
    citation = "Chen, Wang and Zou (2022), Break The Spell of Total Correlation in β-TCVAE"

    num_samples: Draws = 2_000
    max_entropy: float = 0.001  # nats; a collapsed latent has the prior's 1.42

    def measure(self, codes: Codes) -> list[float]:
        if codes.train_prior is not None:  # under a narrow prior, collapsed latents would count
            raise Undefined("the threshold on entropy holds only for the standard normal prior")
        mixture = Mixture.of(codes)
        _, samples = mixture.draw(generator(self.seed, self.name), self.num_samples)
        entropies = -mixture.log_marginals(samples).mean(axis=0)
        return [float(np.sum(entropies < self.max_entropy))]
