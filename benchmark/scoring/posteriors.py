"""The aggregate posterior and the prior, for the metrics that sample them or compare with them.

All that metrics know of the prior is draws from it, or None for the standard normal.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np
import scipy
from numpy.typing import NDArray
from pydantic import Field

from disbench.benchmark.draws import Floats
from disbench.benchmark.posterior_noise import correlate
from disbench.benchmark.scoring.inputs import Codes, Undefined
from disbench.benchmark.scoring.matrices import Matrix

_KNOTS = np.linspace(-3.5, 3.5, 29)  # standard normal values at which quantiles are matched


def sample_prior(
    draws: Floats | None, random: np.random.RandomState, count: int, latents: int
) -> Matrix:
    if draws is None:
        return random.standard_normal((count, latents))
    return draws[random.permutation(len(draws))[:count]].astype(np.float64)


def latent_kl(mean: Matrix, logvar: Matrix, standard_prior: bool) -> Matrix:
    """[latents]: the rows' mean KL, in nats, to the posterior that a collapsed latent would have.

    That is the prior if it is the standard normal. Other priors need not be Gaussian, so the
    Gaussian with the moments of the latent's aggregate posterior stands in.
    """
    if standard_prior:
        return np.asarray(0.5 * (mean**2 + np.expm1(logvar) - logvar).mean(axis=0))
    variance = mean.var(axis=0) + np.exp(logvar).mean(axis=0)
    return np.asarray(0.5 * (np.log(variance) - logvar.mean(axis=0)))


def gaussianiser(draws: Floats | None) -> Callable[[Floats], Floats]:
    """Maps codes [..., latents] by Φ⁻¹(F(z)), where F is the latent's CDF under the prior.

    The map is linear between the knots and goes on so beyond them, so no two codes merge.
    """
    if draws is None:
        return lambda codes: codes

    maps = []
    for latent in draws.T:
        quantiles, first = np.unique(
            np.quantile(latent, scipy.special.ndtr(_KNOTS)), return_index=True
        )
        maps.append(scipy.interpolate.make_interp_spline(quantiles, _KNOTS[first], k=1))
    return lambda codes: np.stack(
        [each(codes[..., j]) for j, each in enumerate(maps)], axis=-1, dtype=np.float32
    )


Draws = Annotated[int, Field(ge=2, le=100_000)]

_LOWEST_LOGVAR = -200.0  # keeps 1/σ² times any squared distance finite
_NEGLIGIBLE = -100.0  # a log ratio of densities; exp is slow where it underflows
_BLOCK = 2**15  # densities at a time, so that they stay in the processor's cache


@dataclass(frozen=True)
class Mixture:
    """Equally weighted Gaussians."""

    mean: Matrix  # [components, latents]
    logvar: Matrix
    noise_correlation: float = 0.0

    @classmethod
    def of(cls, codes: Codes) -> Self:
        """One component for each training row. `codes` is the mean representation."""
        if codes.train_logvar is None:
            raise Undefined("the table has no logvar columns to sample from")
        logvar = np.maximum(codes.train_logvar.astype(np.float64), _LOWEST_LOGVAR)
        return cls(codes.train.astype(np.float64), logvar, codes.noise_correlation)

    def __len__(self) -> int:
        return len(self.mean)

    def part(self, components: NDArray[np.intp] | NDArray[np.bool_]) -> Self:
        return replace(self, mean=self.mean[components], logvar=self.logvar[components])

    def draw(self, random: np.random.RandomState, count: int) -> tuple[NDArray[np.intp], Matrix]:
        """Components, and a sample from each. None comes up again before all have."""
        components = np.resize(random.permutation(len(self)), count)
        noise = random.standard_normal((count, self.mean.shape[1]))
        # Each latent takes its noise along when the latents are reordered or mirrored.
        extremes = np.take_along_axis(self.mean, np.abs(self.mean).argmax(axis=0)[None], axis=0)[0]
        noise = noise[:, np.abs(extremes).argsort().argsort()] * np.copysign(1, extremes)
        if self.noise_correlation:
            noise = correlate(noise, random.standard_normal((count, 1)), self.noise_correlation)
        return components, self.mean[components] + np.exp(self.logvar[components] / 2) * noise

    def covariance(self) -> Matrix:
        """[latents, latents]: that of the means, plus the components' own on average."""
        centred, deviations = self.mean - self.mean.mean(axis=0), np.exp(self.logvar / 2)
        correlation = np.where(np.eye(self.mean.shape[1]), 1, self.noise_correlation)
        total = centred.T @ centred + deviations.T @ deviations * correlation
        return np.asarray(total / len(self))

    def log_density(self, samples: Matrix) -> Matrix:
        """[samples]: log q(z), with diagonal covariances even where the noise is correlated."""
        latents = self.mean.shape[1]
        means = np.ascontiguousarray(self.mean.T)
        scales = np.ascontiguousarray(np.exp(-self.logvar.T / 2) / np.sqrt(2))
        peaks = -0.5 * (self.logvar.sum(axis=1) + latents * np.log(2 * np.pi))
        result = np.empty(len(samples))
        step = max(1, _BLOCK // len(self))
        for start in range(0, len(samples), step):
            terms = peaks  # becomes [samples of the block, components]
            for z, mean, scale in zip(samples[start : start + step].T, means, scales, strict=True):
                distances = z[:, None] - mean
                distances *= scale
                terms = np.subtract(terms, np.square(distances, out=distances), out=distances)
            largest = terms.max(axis=1)
            terms -= largest[:, None]
            np.exp(np.maximum(terms, _NEGLIGIBLE, out=terms), out=terms)
            result[start : start + step] = largest + np.log(terms.mean(axis=1))
        return result

    def log_marginals(self, samples: Matrix) -> Matrix:
        """[samples, latents]: log q(z_j)."""
        marginals = [
            Mixture(self.mean[:, [j]], self.logvar[:, [j]]).log_density(samples[:, [j]])
            for j in range(self.mean.shape[1])
        ]
        return np.stack(marginals, axis=1)
