"""Total correlation of the posteriors' mixture, by sampling it and by the minibatch estimators."""

from typing import TYPE_CHECKING, Annotated

import numpy as np
from pydantic import Field

from disbench.benchmark.draws import generator
from disbench.benchmark.metrics.dependence.gaussian_tc import correlation_tc
from disbench.benchmark.metrics.posterior.factor_disintegration import FactorDisintegration
from disbench.benchmark.scoring.inputs import Codes, Undefined
from disbench.benchmark.scoring.matrices import Matrix
from disbench.benchmark.scoring.metric import METRICS, TableMetric
from disbench.benchmark.scoring.posteriors import Mixture
from disbench.lazy import lazy_import

if TYPE_CHECKING:
    import torch

    from disbench.benchmark.methods.total_correlation import estimators
else:
    torch = lazy_import("torch")
    estimators = lazy_import("disbench.benchmark.methods.total_correlation.estimators")

_MAX_DENSITIES = 2**26  # in one batch: half a GiB for each working array


@METRICS.register
class MonteCarloTc(TableMetric):
    """The total correlation of a mixture of a few posteriors, in nats, by sampling it.

    As in its source, the densities are diagonal even where the samples' noise is correlated.
    """

    name = "monte_carlo_tc"
    scores = ("monte_carlo_tc",)
    label = "Monte Carlo TC"
    kind = "diagnostic"
    higher_is_better = False
    place = 200
    reads_posterior = True
    reads_factors = False
    kinds = ("mean",)
    citation = (
        "Yang et al. (2020), Towards Better Understanding of Disentangled Representations via"
        " Mutual Information"
    )

    num_posteriors: Annotated[int, Field(ge=2, le=10_000)] = 64
    num_draws: Annotated[int, Field(ge=1, le=1_000)] = 30  # from each posterior

    def measure(self, codes: Codes) -> list[float]:
        mixture = Mixture.of(codes)
        if len(mixture) < self.num_posteriors:  # fewer would give a smaller number, not a noisier
            raise Undefined(
                f"num_posteriors is {self.num_posteriors}, but there are {len(mixture)} rows"
            )
        random = generator(self.seed, self.name)
        mixture = mixture.part(random.permutation(len(mixture))[: self.num_posteriors])
        ratios = []
        for _ in range(self.num_draws):
            _, samples = mixture.draw(random, len(mixture))
            ratios.append(
                np.mean(mixture.log_density(samples) - mixture.log_marginals(samples).sum(axis=1))
            )
        return [float(np.mean(ratios))]


@METRICS.register
class TcEstimates(TableMetric):
    """What the estimators used in training make of the samples' total correlation, in nats."""

    name = "tc_estimates"
    scores = ("tc_mws", "tc_mws_unscaled", "tc_mss0", "tc_mss1", "tc_closed_form")
    label = {
        "tc_closed_form": "TC (closed form)",
        "tc_mws": "TC (MWS)",
        "tc_mws_unscaled": "TC (MWS, unscaled)",
        "tc_mss0": "TC (MSS0)",
        "tc_mss1": "TC (MSS1)",
    }
    kind = "diagnostic"
    range = {"tc_closed_form": (0, None)}
    place = 220
    reads_posterior = True
    reads_factors = False
    kinds = ("mean",)
    citation = FactorDisintegration.citation

    batch_size: Annotated[int, Field(ge=2, le=4_096)] = 500
    num_batches: Annotated[int, Field(ge=1, le=1_000)] = 20

    def measure(self, codes: Codes) -> list[float | Undefined]:
        mixture = Mixture.of(codes)
        rows, latents = mixture.mean.shape
        if rows < self.batch_size:  # the bias depends on the size, so no other will do
            raise Undefined(f"batch_size is {self.batch_size}, but there are {rows} rows")
        if self.batch_size**2 * latents > _MAX_DENSITIES:
            raise Undefined(f"batch_size² × latents is over {_MAX_DENSITIES:,}: lower batch_size")
        random = generator(self.seed, self.name)
        batches = []
        for _ in range(self.num_batches):
            chosen, samples = mixture.draw(random, self.batch_size)
            batches.append(_estimates(mixture.part(chosen), samples, rows))
        return [*np.mean(batches, axis=0), _closed_form(mixture.covariance())]


def _estimates(batch: Mixture, samples: Matrix, rows: int) -> list[float]:
    sample, mean, logvar = map(torch.from_numpy, (samples, batch.mean, batch.logvar))
    mws, mss0, mss1 = (
        float(estimators.minibatch_tc(estimator, sample, mean, logvar, rows))
        for estimator in ("mws", "mss0", "mss1")
    )
    # Weights of 1/(BN) for 1/B lower the joint's log density and each marginal's by log N.
    return [mws, mws - (samples.shape[1] - 1) * float(np.log(rows)), mss0, mss1]


def _closed_form(covariance: Matrix) -> float | Undefined:
    deviations = np.sqrt(np.diag(covariance))
    try:
        return correlation_tc(covariance / np.outer(deviations, deviations))
    except Undefined as reason:
        return reason
