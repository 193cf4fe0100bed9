import pytest
import torch
from scipy import stats
from torch.distributions import Categorical, MultivariateNormal

from disbench.benchmark.errors import InputError
from disbench.benchmark.priors.base import PRIORS
from disbench.benchmark.randomness import Streams
from support.training import GreyImages, small_run, updated

SHAPE, BATCH, CODES, CATEGORIES, NOISE = (1, 16, 16), 8, 4, 3, 5


def network(weights, prefix, inputs):
    own = [weight for name, weight in weights.items() if name.startswith(prefix)]
    for weight, bias in zip(own[:-2:2], own[1:-2:2], strict=True):
        inputs = (inputs @ weight + bias).relu()
    return inputs @ own[-2] + own[-1]


def plain_terms(run, weights, step):
    """The paper's formulas in float64, with a dense covariance matrix."""
    random, rho = Streams.of(run.seed).after(step), run.architecture.noise_correlation
    real = GreyImages().pixels[random.integers("batch", (BATCH,), 40)].flatten(1).double()
    codes = random.normal("prior", (BATCH, CODES)).double()
    category = random.integers("category", (BATCH,), CATEGORIES)
    inputs = [codes, torch.eye(CATEGORIES)[category], random.normal("noise", (BATCH, NOISE))]
    fake = network(weights, "decoder", torch.cat(inputs, dim=1)).sigmoid()
    p_real, p_fake = (network(weights, "auxiliary", each)[:, 0].sigmoid() for each in (real, fake))

    mean, logvar, logits, _ = network(weights, "encoder", fake).split([4, 4, 3, 1], dim=1)
    scale = torch.diag_embed(logvar.exp().sqrt())
    covariance = scale @ ((1 - rho) * torch.eye(CODES).double() + rho) @ scale
    continuous = -MultivariateNormal(mean, covariance).log_prob(codes).mean()
    discrete = -Categorical(logits=logits).log_prob(category).mean()
    return {
        "loss": -p_fake.log().mean() + run.method.info_weight * continuous + 0.7 * discrete,
        "generator_loss": -p_fake.log().mean(),
        "discriminator_loss": -p_real.log().mean() - (1 - p_fake).log().mean(),
        "information_loss": continuous + discrete,
        "category_loss": discrete,
    }


@pytest.mark.parametrize("correlation", [0, 0.9])
@pytest.mark.parametrize("size", [1, 2])
def test_losses_and_gradients(correlation, size):
    given = {"settings": {"category_weight": 0.7}, "model": {"noise_correlation": correlation}}
    runs = [small_run("infogan", 0.1 + seed, seed, **given) for seed in range(size)]
    stack = updated(runs, 3)
    terms = stack.backpropagate()
    for index, run in enumerate(runs):
        weights = {k: w[index].detach().double().requires_grad_() for k, w in stack.weights.items()}
        expected = plain_terms(run, weights, 3)
        assert terms.keys() == expected.keys()
        for name, term in expected.items():
            assert terms[name][index].item() == pytest.approx(term.item(), rel=2e-5), name
        for name, weight in weights.items():
            loss = expected["discriminator_loss" if "auxiliary" in name else "loss"]
            (gradient,) = torch.autograd.grad(loss, weight, retain_graph=True)
            error = (stack.weights[name].grad[index] - gradient).abs().max()
            assert error < 1e-4 * gradient.abs().max(), name


def model_of(**given):
    return small_run("infogan", **given).initial_model(SHAPE).eval().requires_grad_(False)


@pytest.mark.parametrize(
    ("kind", "law"), [("normal", stats.norm()), ("uniform", stats.uniform(-1, 2))]
)
def test_inputs_have_the_stated_distributions(kind, law):
    codes, one_hot, noise = model_of(settings={"codes": kind}).draw_inputs(3000, Streams.of(0))
    assert stats.kstest(codes.flatten(), law.cdf).pvalue > 0.001
    assert stats.kstest(noise.flatten(), stats.norm.cdf).pvalue > 0.001
    assert (one_hot.sum(1) == 1).all() and stats.chisquare(one_hot.sum(0)).pvalue > 0.001
    inputs = torch.cat([codes, one_hot[:, :1], noise], dim=1)
    assert (inputs.T.corrcoef() - torch.eye(10)).abs().max() < 0.08


def test_a_traversal_varies_only_the_continuous_codes():
    model, codes = model_of(), torch.tensor([[0.0, 0, 0, 0], [2, 0, 0, 0], [0, 0, 0, 0]])
    first, moved, again = model.decode(codes)
    torch.testing.assert_close(first, again)
    torch.testing.assert_close(moved, model.decode(codes[1:2])[0])
    assert (first - moved).abs().max() > 0.01
    assert (first - model.decode(codes, category=2)[0]).abs().max() > 0.01


def test_there_is_no_elbo():
    assert model_of().elbo_terms(GreyImages().pixels, Streams.of(0)) == {}


def test_the_gaussian_likelihood_leaves_the_output_unbounded():
    squashed = model_of().generate(4, Streams.of(0))
    free = model_of(model={"likelihood": "gaussian"}).generate(4, Streams.of(0))
    torch.testing.assert_close(free.sigmoid(), squashed)


def test_one_category_and_no_noise_leave_the_continuous_codes():
    run = small_run("infogan", settings={"categories": 1, "noise_dim": 0})
    curves = updated([run, run], 2).history.curves(0)
    assert curves["category_loss"].tolist() == [0, 0] and (curves["information_loss"] > 0).all()


@pytest.mark.parametrize(
    ("given", "named"),
    [
        ({"prior": PRIORS.get("student_t")()}, "student_t prior"),
        ({"architecture": "identity"}, "identity architecture"),
        ({"model": {"likelihood": "laplace"}}, "laplace likelihood"),
        ({"model": {"likelihood": "gaussian", "likelihood_scale": "learned"}}, "scale learned"),
    ],
)
def test_what_it_cannot_use_is_refused_by_name(given, named):
    with pytest.raises(InputError, match=f"infogan cannot use .*{named}"):
        small_run("infogan", **given).check((1, 1, 4))
