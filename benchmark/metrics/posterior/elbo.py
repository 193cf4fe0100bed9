"""The evidence lower bound and its two terms."""

from typing import Annotated

from pydantic import Field

from disbench.benchmark.scoring.inputs import MetricInputs, Undefined
from disbench.benchmark.scoring.metric import METRICS, Metric, Score


@METRICS.register
class Elbo(Metric):
    """−(reconstruction loss + KL), in nats per image, whatever the training objective was."""

    name = "elbo"
    # kl_diagonal ignores correlated noise.
    scores = ("elbo", "reconstruction_loss", "kl", "kl_diagonal")
    label = {
        "elbo": "ELBO",
        "reconstruction_loss": "Reconstruction loss",
        "kl": "KL",
        "kl_diagonal": "KL (diagonal)",
    }
    kind = "diagnostic"
    higher_is_better = {"elbo": True, "reconstruction_loss": False}
    place = 310
    reads_factors = False
    needs_decoder = True
    in_protocol = True
    kinds = ("mean",)
    citation = "Kingma and Welling (2014), Auto-Encoding Variational Bayes"

    num_images: Annotated[int, Field(ge=1, le=10_000_000)] = 64_000

    def evaluate(self, inputs: MetricInputs) -> list[Score]:
        terms = inputs.inference.mean_elbo_terms(self.seed, self.num_images)
        if {"reconstruction_loss", "kl"} <= terms.keys():
            terms["elbo"] = -(terms["reconstruction_loss"] + terms["kl"])
        lacking = Undefined("the model has no evidence lower bound, or not this term of it")
        return self.record("mean", lambda: [terms.get(name, lacking) for name in self.scores])
