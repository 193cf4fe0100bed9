"""Each likelihood, against torch.distributions."""

import pytest
import torch
from torch.distributions import Bernoulli, Laplace, Normal

from disbench.benchmark.errors import InputError
from disbench.benchmark.networks.likelihoods import Likelihood
from disbench.benchmark.randomness import Streams
from support.studies import TINY, tiny_plan
from support.training import GreyImages, small_run

CASES = [("bernoulli", 1.0)] + [
    (family, scale) for family in ("gaussian", "laplace") for scale in (1.0, 0.1, "learned")
]


def distribution(family, scale, output):
    if family == "bernoulli":
        return Bernoulli(logits=output, validate_args=False)  # targets may be grey
    kind = Normal if family == "gaussian" else Laplace
    return kind(output[:, :3], output[:, 3:].exp()) if scale == "learned" else kind(output, scale)


@pytest.mark.parametrize(("family", "scale"), CASES)
def test_the_loss_its_gradient_and_the_expectation(family, scale):
    likelihood, random = Likelihood(family, scale), Streams.of(0)
    targets = random.uniform("targets", (5, 3, 2, 4)).double()
    shape = (5, *likelihood.output_shape((3, 2, 4)))
    output = (2 * random.normal("output", shape)).double().requires_grad_()
    reference = distribution(family, scale, output)
    losses = likelihood.loss(output, targets), -reference.log_prob(targets)
    torch.testing.assert_close(*losses)
    torch.testing.assert_close(*(torch.autograd.grad(each.sum(), output) for each in losses))
    torch.testing.assert_close(likelihood.expectation(output), reference.mean)


@pytest.mark.parametrize("architecture", ["mlp", "locatello"])
@pytest.mark.parametrize(("family", "scale"), [("laplace", 0.1), ("gaussian", "learned")])
def test_a_model_trains_on_and_reports_its_likelihood(family, scale, architecture):
    settings = {"likelihood": family, "likelihood_scale": scale}
    run = small_run("beta_vae", architecture=architecture, model=settings)
    model, images = run.initial_model((3, 16, 16)), GreyImages((3, 16, 16)).pixels[:4]
    latents = model.sample_posterior(*model.encode(images), Streams.of(0))
    reference = distribution(family, scale, model.decoder(latents))
    expected = -reference.log_prob(images).sum((1, 2, 3))
    torch.testing.assert_close(model.reconstruction_loss(latents, images), expected.mean())
    reported = model.elbo_terms(images, Streams.of(0))["reconstruction_loss"]
    torch.testing.assert_close(reported, expected)
    torch.testing.assert_close(model.decode(latents), reference.mean)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"likelihood": "normal"}, "'bernoulli', 'gaussian' or 'laplace'"),
        ({"likelihood_scale": 0.1}, "bernoulli likelihood has no likelihood_scale"),
        ({"likelihood_scale": "learned"}, "bernoulli likelihood has no likelihood_scale"),
        *(
            ({"likelihood": "laplace", "likelihood_scale": scale}, "positive number, or learned")
            for scale in (0, -1, True, "learnt")
        ),
    ],
)
def test_the_planner_refuses(settings, message):
    with pytest.raises(InputError, match=message):
        tiny_plan(model=TINY["model"] | settings)


def test_points_in_the_plane_cannot_be_bernoulli():
    with pytest.raises(InputError, match="pinwheel has values outside"):
        tiny_plan(datasets=["pinwheel"])
