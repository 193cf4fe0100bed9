"""The aggregate posterior as a mixture of the table's Gaussians, for the metrics that sample it."""

from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from disbench.benchmark.posterior_noise import correlate
from disbench.benchmark.scoring.inputs import Codes, Undefined
from disbench.benchmark.scoring.matrices import Matrix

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
