"""Each prior's density, sampler and KL, against SciPy and quadrature."""

import numpy as np
import pytest
import torch
from scipy import integrate, special, stats

from disbench.benchmark.errors import InputError
from disbench.benchmark.priors.anisotropic import SAMPLE_SIZE, principal_variances
from disbench.benchmark.priors.base import PRIORS
from disbench.benchmark.randomness import Streams
from disbench.benchmark.training.stack import Stack
from support.studies import tiny_plan
from support.training import GreyImages, small_run, updated

CIRCLE = [(1, 0), (0, 1), (-1, 0), (0, -1)]
CORNERS = [(0, 0), (0, 1), (1, 0), (1, 1)]
TRIANGLE = [(1, 0), (-0.5, 0.75**0.5), (-0.5, -(0.75**0.5))]


def gaussians(centres, variance):
    return [(1 / len(centres), *(stats.norm(at, variance**0.5) for at in c)) for c in centres]


def spike_and_slab(gamma, scale):
    parts = [(1 - gamma, stats.norm()), (gamma, stats.norm(0, scale))]
    return [(a * b, first, second) for a, first in parts for b, second in parts]


# (name, settings, the same in two latents as a list of (weight, first latent, second latent))
CASES = [
    ("normal", {}, gaussians([(0, 0)], 1)),
    ("anisotropic", {}, [(1, stats.norm(0, 1.6**0.5), stats.norm(0, 0.4**0.5))]),
    ("student_t", {}, [(1, stats.t(9), stats.t(9))]),
    *(("student_t", {"degrees": nu}, [(1, stats.t(nu), stats.t(nu))]) for nu in (0.7, 2, 1e6)),
    ("mixture", {}, gaussians(CIRCLE, 0.03)),
    ("mixture", {"layout": "corners"}, gaussians(CORNERS, 0.03)),
    ("mixture", {"components": 3, "variance": 0.2}, gaussians(TRIANGLE, 0.2)),
    ("sparse", {}, spike_and_slab(0.9, 0.05)),
    ("sparse", {"gamma": 0.3, "scale": 0.2}, spike_and_slab(0.3, 0.2)),
    ("sparse", {"gamma": 1}, spike_and_slab(1, 0.05)),
]
each_case = pytest.mark.parametrize(
    ("name", "settings", "parts"), CASES, ids=[f"{name}{settings}" for name, settings, _ in CASES]
)


def plane_density(name, settings):
    density = PRIORS.get(name)(**settings).density(2)
    if name == "anisotropic":
        density.logits.copy_(torch.tensor([4.0, 1.0]).log() + 3)
    return density


def reference_log_density(parts, points):
    logs = [first.logpdf(points[:, 0]) + second.logpdf(points[:, 1]) for _, first, second in parts]
    return special.logsumexp(logs, axis=0, b=np.array([[weight] for weight, *_ in parts]))


def test_every_prior_has_a_case():
    assert {name for name, *_ in CASES} == set(PRIORS.all())


@each_case
def test_the_density_is_scipys(name, settings, parts):
    points = (np.random.default_rng(0).normal(size=(90, 2)).T * np.logspace(-2, 1, 90)).T
    found = plane_density(name, settings).log_density(torch.tensor(points, dtype=torch.float32))
    np.testing.assert_allclose(found, reference_log_density(parts, points), rtol=1e-5, atol=1e-5)


@each_case
def test_the_density_integrates_to_one(name, settings, parts):
    steps = torch.linspace(-18, 18, 601, dtype=torch.float64)
    axis, widths = 0.1 * steps.sinh(), 0.1 * steps.cosh() * 0.06  # fine at 0, and far-reaching
    heights = plane_density(name, settings).log_density(torch.cartesian_prod(axis, axis)).exp()
    assert (heights * widths.outer(widths).flatten()).sum().item() == pytest.approx(1, abs=2e-4)


@each_case
def test_the_sampler_follows_the_density(name, settings, parts):
    draws = plane_density(name, settings).sample(20_000, Streams.of(0)).double().numpy()
    for latent in (0, 1):

        def cdf(values, latent=latent):
            return sum(weight * marginals[latent].cdf(values) for weight, *marginals in parts)

        assert stats.kstest(draws[:, latent], cdf).pvalue > 1e-3
    # The joint distribution too: a shared radius or switch would leave the marginals right.
    edges = np.array([-np.inf, -1.5, -0.5, -0.1, 0.1, 0.5, 1.5, np.inf])
    counts = np.histogram2d(*draws.T, bins=edges)[0]
    cells = sum(w * np.outer(np.diff(a.cdf(edges)), np.diff(b.cdf(edges))) for w, a, b in parts)
    expected = cells * len(draws)
    assert (abs(counts - expected) < 4 * np.sqrt(expected) + 1).all()


@each_case
def test_the_kl_agrees_with_quadrature(name, settings, parts):
    """Where KL is sampled, its expectation under the posterior is compared."""
    mean, scale = np.array([0.6, -0.1]), np.array([0.3, 0.08])
    axis = np.linspace(-7, 7, 141)
    noise = np.stack(np.meshgrid(axis, axis), -1).reshape(-1, 2)
    points, log_q = mean + scale * noise, stats.norm.logpdf(noise).sum(1) - np.log(scale).sum()

    def expectation(values):
        weighted = (values * stats.norm.pdf(noise).prod(1)).reshape(141, 141)
        return integrate.trapezoid(integrate.trapezoid(weighted, axis), axis)

    arguments = np.broadcast_arrays(mean, 2 * np.log(scale), points)
    found = plane_density(name, settings).kl(*map(torch.tensor, arguments)).numpy()
    exact = expectation(log_q - reference_log_density(parts, points))
    assert expectation(found) == pytest.approx(exact, abs=1e-5)
    assert (np.ptp(found) < 1e-12) == (name in ("normal", "anisotropic"))


@each_case
def test_a_stack_draws_what_its_runs_would(name, settings, parts):
    density = plane_density(name, settings)
    stacked = torch.vmap(lambda key: density.sample(9, Streams(key)))(Streams.of([4, 5]).key)
    torch.testing.assert_close(stacked[1], density.sample(9, Streams.of(5)))


def test_the_sparse_prior_with_nothing_off_is_the_normal():
    sparse, normal = plane_density("sparse", {"gamma": 0}), plane_density("normal", {})
    points = torch.tensor([[0.0, 0.01], [-3.0, 40.0]], requires_grad=True)
    torch.testing.assert_close(sparse.log_density(points), normal.log_density(points))
    (gradient,) = torch.autograd.grad(sparse.log_density(points).sum(), points)
    torch.testing.assert_close(gradient, -points)
    assert torch.equal(sparse.sample(50, Streams.of(0)), normal.sample(50, Streams.of(0)))


def test_the_heaviest_tails_stay_finite():
    draws = plane_density("student_t", {"degrees": 0.05}).sample(10_000, Streams.of(0))
    assert draws.square().isfinite().all() and draws.abs().max() > 1e15


@pytest.mark.parametrize(
    ("settings", "centres"),
    [
        ({}, [(*centre, 0, 0) for centre in CIRCLE]),
        ({"layout": "corners", "components": 8}, [(k, *c, 0) for k in (0, 1) for c in CORNERS]),
    ],
)
def test_a_mixture_is_centred_in_its_further_latents(settings, centres):
    points = np.random.default_rng(0).normal(size=(20, 4)) / 2
    logs = [stats.multivariate_normal(centre, 0.03).logpdf(points) for centre in centres]
    found = PRIORS.get("mixture")(**settings).density(4).log_density(torch.tensor(points))
    np.testing.assert_allclose(found, special.logsumexp(logs, 0, b=1 / len(centres)), atol=1e-5)


class Planted(GreyImages):
    """Redrawn at every access, with variances 4, 1 and ¼ in three pixels and none elsewhere."""

    deterministic = False
    drawn = 0

    def images(self, rows, random):
        self.drawn += rows.numel()
        values = random.normal("planted", (rows.shape[-1], 3)) * torch.tensor([1, 2, 0.5]) + 7
        return torch.nn.functional.pad(values, (0, 1)).unflatten(-1, (1, 2, 2))


def adapted_variances(data, latent_dim, **settings):
    density = PRIORS.get("anisotropic")(**settings).density(latent_dim)
    density.adapt_to(data)
    return latent_dim * density.logits.detach().softmax(0).numpy()


@pytest.mark.parametrize("shape", [(1, 4, 4), (3, 32, 32)])
@pytest.mark.parametrize(("centred", "skip"), [(True, 0), (False, 0), (False, 10)])
def test_pca_variances_are_squared_singular_values(shape, centred, skip):
    data = GreyImages(shape)
    pixels = data.pixels.flatten(1).double().numpy()
    singular = np.linalg.svd(pixels - centred * pixels.mean(0), compute_uv=False)[skip : skip + 5]
    found = adapted_variances(data, 5, centred=centred, skip=skip)
    np.testing.assert_allclose(found, singular**2 / np.mean(singular**2), rtol=1e-5)


def test_pca_of_redrawn_images_is_fixed_and_made_once():
    data, prior = Planted((1, 2, 2)), PRIORS.get("anisotropic")()
    runs = [small_run("beta_vae", seed=s, model={"latent_dim": 3}, prior=prior) for s in (0, 1)]
    logits = [Stack(runs, data).statistics["prior.logits"] for _ in range(2)]
    assert data.drawn == SAMPLE_SIZE
    assert torch.equal(logits[0][0], logits[1][1])
    variances = principal_variances(Planted((1, 2, 2)), centred=True)
    np.testing.assert_array_equal(variances, principal_variances(data, centred=True))
    np.testing.assert_allclose(variances, [4, 1, 0.25], rtol=0.1)
    np.testing.assert_allclose(logits[0][0].softmax(0), variances / variances.sum(), rtol=1e-5)


def test_too_few_principal_components_are_refused():
    with pytest.raises(InputError, match="components 2 to 4, but the images have only 3"):
        adapted_variances(Planted((1, 2, 2)), 3, skip=1)
    constant = GreyImages()
    constant.pixels.fill_(0.3)
    with pytest.raises(InputError, match="only 0"):
        adapted_variances(constant, 1)
    np.testing.assert_array_equal(adapted_variances(constant, 2, start="isotropic"), [1, 1])


@pytest.mark.parametrize("learned", [False, True])
def test_only_a_learned_prior_moves(learned):
    run = small_run("beta_vae", prior=PRIORS.get("anisotropic")(learned=learned))
    start, end = (updated([run], steps).final_weights(0) for steps in (0, 3))
    assert start["prior.logits"].std() > 0.01
    assert torch.equal(start["prior.logits"], end["prior.logits"]) != learned
    assert torch.equal(run.trained_model((1, 16, 16), end).prior.logits, end["prior.logits"])
    assert updated([run], 1, GreyImages(device="meta")).step == 1


@pytest.mark.parametrize(
    ("prior", "latent_dim", "message"),
    [
        ({"studentt": {}}, 2, "Did you mean 'student_t'"),
        ({"student_t": {"degrees": 0}}, 2, "priors.student_t.degrees is 0"),
        ({"sparse": {"gamma": 1.5}}, 2, "priors.sparse.gamma is 1.5"),
        ({"sparse": {"scale": 0}}, 2, "priors.sparse.scale is 0"),
        ({"mixture": {"components": 1}}, 2, "priors.mixture.components is 1"),
        ({"mixture": {"variance": 0}}, 2, "priors.mixture.variance is 0"),
        ({"mixture": {}}, 1, "circle layout of 4 components needs 2 latents"),
        ({"mixture": {"layout": "corners", "components": 6}}, 4, "power of two"),
        ({"mixture": {"layout": "corners", "components": 8}}, 2, "needs 3 latents"),
        ({"anisotropic": {"start": "isotropic", "skip": 3}}, 2, "settings of start: pca"),
        ({"anisotropic": {"start": "isotropic", "centred": False}}, 2, "settings of start: pca"),
        ({"anisotropic": {"skip": 2046}}, 2, "at most 2045"),
    ],
)
def test_the_planner_refuses(prior, latent_dim, message):
    with pytest.raises(InputError, match=message):
        tiny_plan(priors=prior, model={"architecture": "mlp", "latent_dim": latent_dim})
