"""Contracts on a prior's mathematics, by integrating it on a grid in one or two dimensions."""

import math

import numpy as np
import torch

from disbench.benchmark.datasets.base import ImageSet
from disbench.benchmark.priors.base import Density, Prior
from disbench.benchmark.randomness import Streams
from disbench.studies.plugins.tracebacks import Broken

_DRAWS = 20_000  # their distribution function is then within 0.015 of the truth
_TOLERANCE = 0.025


class Integral:
    """`mass` is the probability of each cell, and `share` the part of the draws that fell in it."""

    def __init__(self, prior: Prior, latent_dim: int, data: ImageSet) -> None:
        self.prior, self.latent_dim = prior, latent_dim
        with torch.no_grad(), torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            self.density = prior.density(latent_dim)
            self.density.adapt_to(data)
            draws = self.density.sample(_DRAWS, Streams.of(0)).double().numpy()
            if not np.isfinite(draws).all():
                raise Broken("`sample` gives NaN or infinity.", self.density.sample)
            # Fine where the draws are, and reaching far beyond them.
            wide = 0.01 * np.sinh(np.linspace(-20, 20, 401))
            edges = [np.union1d(np.quantile(z, np.linspace(0, 1, 201)), wide) for z in draws.T]
            centres = np.meshgrid(*[(e[1:] + e[:-1]) / 2 for e in edges], indexing="ij")
            points = torch.from_numpy(np.stack(centres, -1).reshape(-1, latent_dim)).float()
            logs = torch.cat([self.density.log_density(part) for part in points.split(2**14)])
        volume = np.prod(np.meshgrid(*map(np.diff, edges), indexing="ij"), axis=0)
        self.mass = logs.double().exp().numpy().reshape(volume.shape) * volume
        self.share = np.histogramdd(draws, edges)[0] / _DRAWS

    def is_one(self) -> None:
        if not abs((total := self.mass.sum()) - 1) < _TOLERANCE:
            raise Broken(
                f"In {self.latent_dim} dimensions the density integrates to {total:.3g}, so KL and "
                "the ELBO would be off. Include the normalising constant of every latent.",
                self.density.log_density,
            )

    def agrees_with_the_sampler(self) -> None:
        difference = self.mass / self.mass.sum() - self.share
        for axis in range(self.latent_dim):
            difference = difference.cumsum(axis)
        if not (gap := np.abs(difference).max()) < _TOLERANCE:
            raise Broken(
                "`sample` and `log_density` describe different distributions: their distribution "
                f"functions differ by {gap:.2f}. Compare their scales. Draws for one purpose are "
                "equal, so give each its own.",
                self.density.sample,
            )

    def is_factorised_if_it_says_so(self) -> None:
        if self.latent_dim == 2 and self.prior.factorised:
            mass = self.mass / self.mass.sum()
            if np.abs(mass - np.outer(mass.sum(1), mass.sum(0))).sum() > _TOLERANCE:
                raise Broken("Its latents are dependent. Set `factorised = False` in its class.")

    @torch.no_grad()
    def agrees_with_its_kl(self) -> None:
        shape = (_DRAWS, self.latent_dim)
        mean, logvar = torch.full(shape, 0.3), torch.full(shape, -1.0)
        sample = mean + math.exp(-0.5) * Streams.of(0).normal("posterior", shape)
        own = self.density.kl(mean, logvar, sample).double()
        plain = Density.kl(self.density, mean, logvar, sample).double()
        if not (own - plain).mean().abs() <= 5 * (own - plain).std() / _DRAWS**0.5 + 1e-3:
            raise Broken(
                f"`kl` averages {own.mean():.3f}, but `log_density` implies {plain.mean():.3f}. "
                "Mend it, or remove it to get the estimate from `log_density`.",
                self.density.kl,
            )
