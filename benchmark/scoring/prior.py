"""All that metrics know of the prior: draws from it, or None for the standard normal."""

from collections.abc import Callable

import numpy as np

from disbench.benchmark.scoring.draws import Floats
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
    from scipy.interpolate import make_interp_spline
    from scipy.special import ndtr

    maps = []
    for latent in draws.T:
        quantiles, first = np.unique(np.quantile(latent, ndtr(_KNOTS)), return_index=True)
        maps.append(make_interp_spline(quantiles, _KNOTS[first], k=1))
    return lambda codes: np.stack(
        [each(codes[..., j]) for j, each in enumerate(maps)], axis=-1, dtype=np.float32
    )
