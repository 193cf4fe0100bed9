"""The terms that β-STCVAE weighs differently from the ELBO, measured on a trained model."""

import numpy as np

from disbench.benchmark.draws import generator
from disbench.benchmark.metrics.posterior.omniscient_latents import OmniscientLatents
from disbench.benchmark.scoring.inputs import Codes, Undefined
from disbench.benchmark.scoring.metric import METRICS, TableMetric
from disbench.benchmark.scoring.posteriors import Draws, Mixture, latent_kl


@METRICS.register
class GroupedTc(TableMetric):
    """The samples' total correlation between and within groups of latents, in nats.

    The densities are those of the mixture of all the table's posteriors, not of one batch.
    """

    name = "grouped_tc"
    scores = ("tc_between_groups", "tc_within_groups", "largest_group_share")
    label = {
        "tc_between_groups": "TC between groups",
        "tc_within_groups": "TC within groups",
        "largest_group_share": "Largest group's share of the KL",
    }
    kind = "diagnostic"
    range = {"largest_group_share": (0, 1)}
    place = 215
    reads_posterior = True
    reads_factors = False
    kinds = ("mean",)
    citation = OmniscientLatents.citation

    num_samples: Draws = 500

    def measure(self, codes: Codes) -> list[float | Undefined]:
        mixture, size = Mixture.of(codes), codes.group_size
        if (latents := mixture.mean.shape[1]) % size:
            raise Undefined(f"group_size is {size}, which does not divide the {latents} latents")
        _, samples = mixture.draw(generator(self.seed, self.name), self.num_samples)

        def log_product(width: int) -> float:
            """E log Π q(z_group), for adjacent groups of `width` latents."""
            return sum(
                Mixture(mixture.mean[:, g], mixture.logvar[:, g]).log_density(samples[:, g]).mean()
                for g in np.arange(latents).reshape(-1, width)
            )

        logs = {width: log_product(width) for width in {1, size, latents}}
        kl = latent_kl(mixture.mean, mixture.logvar, codes.train_prior is None)
        by_group = kl.reshape(-1, size).sum(axis=1)
        share = by_group.max() / kl.sum() if kl.sum() > 0 else Undefined("the KL is 0")
        return [logs[latents] - logs[size], logs[size] - logs[1], share]
