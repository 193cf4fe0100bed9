"""The (α, β) objective, against its formulas written out with torch.distributions in float64."""

import copy
import itertools
import math

import pytest
import torch
from torch.distributions import Normal, kl_divergence

from disbench.benchmark.errors import InputError
from disbench.benchmark.metrics.posterior.mmd import squared_mmd
from disbench.benchmark.priors.base import PRIORS
from disbench.benchmark.randomness import Streams
from disbench.benchmark.training.stack import Stack
from disbench.storage.workspace.arrays import read_tensors
from disbench.storage.workspace.results import WEIGHTS
from support.studies import rows, run_inline, tiny_plan
from support.training import GreyImages, small_run, updated

BATCH, LATENTS = 8, 4
DIVERGENCES = [
    {"divergence": "inclusive_kl"},
    {"divergence": "mmd"},
    {"divergence": "mmd", "per_latent": False},
]
LEARNED = PRIORS.get("anisotropic")(learned=True)
SPARSE = PRIORS.get("sparse")(gamma=0.6, scale=0.3)


def plain_mmd(first, second):
    def kernel(x, y):
        widths = torch.tensor([0.2, 0.4, 1, 2, 4, 10], dtype=torch.float64) * len(x)
        return (widths / (widths + ((x - y) ** 2).sum())).sum()

    pairs = list(itertools.combinations(range(BATCH), 2))
    within = sum(kernel(each[i], each[j]) for each in (first, second) for i, j in pairs)
    value = within / len(pairs) - 2 * sum(kernel(x, y) for x in first for y in second) / BATCH**2
    metric = squared_mmd(first.detach().numpy(), second.detach().numpy())
    assert value.item() == pytest.approx(metric)
    return value


def plain_losses(run, model):
    """(the loss, the divergence)"""
    method, random = run.method, Streams.of(run.seed)
    images = GreyImages().pixels[random.integers("batch", (BATCH,), 40)].double()
    mean, logvar = model.encoder(images).split(LATENTS, dim=1)
    posterior = Normal(mean, logvar.exp().sqrt())
    z = mean + posterior.scale * random.normal("posterior", (BATCH, LATENTS))
    p = model.decoder(z).sigmoid()
    error = -(images * p.log() + (1 - images) * (1 - p).log()).sum() / BATCH

    if run.prior == LEARNED:
        prior = Normal(0, (LATENTS * model.prior.logits.softmax(0)).sqrt())
        log_prior, kl = prior.log_prob, kl_divergence(posterior, prior)
        draws = prior.scale * random.normal("prior", (BATCH, LATENTS))
    else:

        def log_prior(x):
            return (
                0.4 * Normal(0, 1).log_prob(x).exp() + 0.6 * Normal(0, 0.3).log_prob(x).exp()
            ).log()

        kl = -posterior.entropy() - log_prior(z)
        draws = model.prior.sample(BATCH, random).double()

    if method.divergence == "inclusive_kl":
        aggregate = [posterior.log_prob(x).exp().prod(1).mean() for x in draws]
        divergence = (log_prior(draws).sum(1) - torch.stack(aggregate).log()).mean()
    elif method.per_latent:
        divergence = sum(plain_mmd(z[:, [d]], draws[:, [d]]) for d in range(LATENTS))
    else:
        divergence = plain_mmd(z, draws)
    return error + method.beta * kl.sum(1).mean() + method.alpha * divergence, divergence


@pytest.mark.parametrize("prior", [LEARNED, SPARSE], ids=lambda prior: prior.name)
@pytest.mark.parametrize("divergence", DIVERGENCES, ids=str)
def test_the_loss_and_its_gradients(divergence, prior):
    settings, model = divergence | {"beta": 0.7}, {"latent_dim": LATENTS}
    runs = [
        small_run("alpha_beta_vae", alpha, seed, settings=settings, model=model, prior=prior)
        for alpha, seed in [(2, 0), (30, 1)]
    ]
    stack = Stack(runs, GreyImages())
    terms = stack.backpropagate()
    trained = runs[1].trained_model((1, 16, 16), stack.final_weights(1))
    plain = copy.deepcopy(trained).double().requires_grad_()
    loss, value = plain_losses(runs[1], plain)
    loss.backward()
    assert terms["loss"][1].item() == pytest.approx(loss.item(), rel=1e-5)
    assert terms["divergence"][1].item() == pytest.approx(value.item(), abs=1e-5)
    assert ("prior.logits" in stack.weights) == (prior == LEARNED)
    for name, weight in plain.named_parameters():
        found = stack.weights[name].grad[1].double()
        torch.testing.assert_close(found, weight.grad, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("prior", [PRIORS.get("normal")(), LEARNED], ids=lambda prior: prior.name)
@pytest.mark.parametrize("divergence", DIVERGENCES, ids=str)
def test_no_alpha_is_the_beta_vae(divergence, prior):
    run = small_run("alpha_beta_vae", 0, settings=divergence | {"beta": 3}, prior=prior)
    found = updated([run], 5).final_weights(0)
    expected = updated([small_run("beta_vae", 3, prior=prior)], 5).final_weights(0)
    torch.testing.assert_close(found, expected, rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    ("settings", "prior", "message"),
    [
        ({"alpha": -1}, "normal", "alpha_beta_vae.alpha is -1"),
        ({"divergence": "kl"}, "normal", "'inclusive_kl' or 'mmd'"),
        ({"per_latent": False}, "normal", "per_latent is a setting of divergence: mmd"),
        ({}, "student_t", "cannot use the prior student_t with degrees 2"),
    ],
)
def test_the_planner_refuses(settings, prior, message):
    priors = {prior: {"degrees": 2} if prior == "student_t" else {}}
    with pytest.raises(InputError, match=message):
        tiny_plan(methods={"alpha_beta_vae": settings}, priors=priors)
    assert tiny_plan(methods={"alpha_beta_vae": {"divergence": "mmd"}}, priors=priors).runs


def test_a_batch_of_one_is_refused():
    with pytest.raises(InputError, match="batch_size is 1, but alpha_beta_vae"):
        tiny_plan(methods={"alpha_beta_vae": {"divergence": "mmd"}}, training={"batch_size": 1})


def test_a_pinwheel_study_reaches_its_scores(workspace):
    model = {"architecture": "mlp", "width": 16, "depth": 1, "latent_dim": 2}
    run_inline(
        workspace,
        datasets=["pinwheel"],
        methods={"alpha_beta_vae": {"alpha": [0, 2]}},
        priors={"mixture": {}, "anisotropic": {"learned": True}},
        seeds=1,
        model=model | {"likelihood": "gaussian", "likelihood_scale": "learned"},
        training={"steps": 30, "batch_size": 32, "learning_rate": 1e-2, "amsgrad": True},
        metrics={"elbo": {"num_images": 4000}},
    )
    assert rows(workspace, "SELECT status, count(*) FROM runs GROUP BY status") == [("done", 4)]
    scores = {}
    for run_id, metric, value in rows(workspace, "SELECT run_id, metric, value FROM scores"):
        scores.setdefault(run_id, {})[metric] = value
    assert len(scores) == 4
    learned = []
    for run_id, score in scores.items():
        assert math.isfinite(score["elbo"]) and score["kl"] > 0
        assert score["elbo"] == pytest.approx(-score["reconstruction_loss"] - score["kl"])
        weights = read_tensors(workspace.runs / run_id[:2] / run_id / WEIGHTS)[0]
        learned += [tuple(weights["prior.logits"])] if "prior.logits" in weights else []
    assert len(set(learned)) == 2  # from one start
