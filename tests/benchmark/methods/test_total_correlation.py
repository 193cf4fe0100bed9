"""The minibatch estimators with their constants, and how studies of TC methods are planned."""

import math
import statistics

import pytest
import torch
from torch.distributions import Normal

from disbench.benchmark.errors import InputError
from disbench.benchmark.methods.total_correlation.estimators import minibatch_tc
from disbench.studies.identity import restore_run
from support.studies import TINY, tiny_plan
from support.total_correlation import plain_tc, plain_weights

MINIBATCH = ["mws", "mss0", "mss1"]
TC_METHODS = ["beta_stcvae", "beta_tc_vae", "factor_vae", "hfvae", "rtc_vae"]


def posteriors(batch):
    """(sample, mean, logvar) of six latents"""
    generator = torch.Generator().manual_seed(0)
    return torch.randn(3, batch, 6, generator=generator, dtype=torch.float64).requires_grad_()


def plan(methods, latent_dim=4, **changes):
    model = TINY["model"] | {"latent_dim": latent_dim}
    return tiny_plan(methods=methods, model=model, seeds=1, **changes)


def ids(methods):
    return {run.run_id for run in plan(methods).runs}


@pytest.mark.parametrize("estimator", MINIBATCH)
@pytest.mark.parametrize("group_size", [1, 2, 3])
@pytest.mark.parametrize(("batch", "population"), [(2, 50), (7, 50), (7, 7)])
def test_estimate_and_gradient(estimator, group_size, batch, population):
    inputs = sample, mean, logvar = posteriors(batch)
    weights = plain_weights(estimator, batch, population)
    expected = plain_tc(weights, Normal(mean, logvar.exp().sqrt()), sample, group_size)
    actual = minibatch_tc(estimator, *inputs, population, group_size)
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(*(torch.autograd.grad(tc, inputs) for tc in (actual, expected)))


@pytest.mark.parametrize("group_size", [1, 2])
def test_wide_posteriors_give_a_gaussians_closed_form(group_size):
    """MWS is too high by (groups − 1)·log N."""
    batch, population = 1000, 10**6
    noise = torch.randn(2, batch, 4, generator=torch.Generator().manual_seed(0))
    between = 3.6 + 0.4 * torch.eye(4)
    mean = noise[0] @ torch.linalg.cholesky(between).T
    inputs = (mean + noise[1], mean, torch.zeros_like(mean), population, group_size)
    covariance, groups = between + torch.eye(4), 4 // group_size
    exact = (groups * covariance[:group_size, :group_size].logdet() - covariance.logdet()) / 2
    excess = {"mws": (groups - 1) * math.log(population), "mss0": 0, "mss1": 0}
    for estimator in MINIBATCH:
        estimate = minibatch_tc(estimator, *inputs) - excess[estimator]
        assert estimate.item() == pytest.approx(exact.item(), abs=0.1)


@pytest.mark.parametrize("estimator", ["mss0", "mss1"])
@pytest.mark.parametrize("population", [1, 3, 6])
def test_a_dataset_smaller_than_the_batch_counts_as_one_batch(estimator, population):
    sample, mean, logvar = posteriors(7)
    expected = plain_tc(
        plain_weights(estimator, 7, 7), Normal(mean, logvar.exp().sqrt()), sample, 1
    )
    torch.testing.assert_close(minibatch_tc(estimator, sample, mean, logvar, population), expected)


@pytest.mark.parametrize("estimator", MINIBATCH)
def test_one_posterior_shows_no_dependence(estimator):
    constant = 5 * math.log(50) if estimator == "mws" else 0
    assert minibatch_tc(estimator, *posteriors(1), 50).item() == pytest.approx(constant)


def test_the_31_groupings_and_their_coefficients():
    pairs = [(d, size) for d in range(6, 21, 2) for size in range(1, d) if d % size == 0]
    latent_dims, sizes = map(list, zip(*pairs, strict=True))
    tie = [["model.latent_dim", "method.group_size"]]
    for method in ("beta_stcvae", "hfvae"):
        runs = plan({method: {"group_size": sizes}}, latent_dims, tie=tie).runs
        assert len(runs) == 31
        twelve = [run.grouping_coefficient for run in runs if run.latent_dim == 12]
        assert twelve == pytest.approx([1 / 6, 2 / 6, 3 / 6, 4 / 6, 1])
    runs = plan({"beta_tc_vae": {}}, latent_dims).runs
    mean = statistics.mean(run.grouping_coefficient for run in runs)
    assert mean == pytest.approx(0.1786, abs=5e-5)


@pytest.mark.parametrize(("latent_dim", "coefficient"), [(1, None), (7, 1), (9, 1 / 3)])
def test_coefficient_of_odd_latent_sizes(latent_dim, coefficient):
    (run,) = plan({"beta_tc_vae": {}}, latent_dim).runs
    assert run.grouping_coefficient == coefficient


@pytest.mark.parametrize("method", ["beta_stcvae", "hfvae"])
@pytest.mark.parametrize("group_size", [4, 6, 12])
def test_a_group_size_must_be_a_proper_divisor(method, group_size):
    with pytest.raises(InputError, match=f"{method}.group_size is {group_size},.* from: 1, 2, 3,"):
        plan({method: {"group_size": group_size}}, 6)


def test_one_latent_cannot_be_grouped():
    with pytest.raises(InputError, match=r"beta_stcvae .*latent_dim is 1"):
        plan({"beta_stcvae": {"group_size": 1}}, 1)


@pytest.mark.parametrize("method", TC_METHODS)
def test_tc_methods_need_a_factorised_prior(method):
    assert plan({method: {}}, priors=["student_t"]).runs
    with pytest.raises(InputError, match=f"{method} .*prior mixture are dependent"):
        plan({method: {}}, priors=["mixture"])


@pytest.mark.parametrize("method", ["dip_vae_i", "dip_vae_ii"])
def test_dip_vae_needs_the_standard_normal(method):
    with pytest.raises(InputError, match=f"{method} .*prior student_t"):
        plan({method: {}}, priors=["student_t"])


def test_an_unknown_estimator_is_refused_with_the_choices():
    with pytest.raises(InputError, match=r"tc_estimator is 'mss'.*'mss1' or 'density_ratio'"):
        plan({"rtc_vae": {"tc_estimator": "mss"}})


def test_default_estimators_add_nothing_to_the_older_methods_ids():
    factor, beta_tc = (run.settings["method"] for run in plan(["factor_vae", "beta_tc_vae"]).runs)
    assert beta_tc == {"name": "beta_tc_vae", "version": 1, "beta": 6}
    assert factor == {
        "name": "factor_vae",
        "version": 1,
        "gamma": 30,
        "discriminator_width": 1000,
        "discriminator_depth": 6,
        "discriminator_learning_rate": 1e-4,
    }


@pytest.mark.parametrize("method", TC_METHODS)
def test_discriminator_settings_count_only_with_a_discriminator(method):
    crossed = {"tc_estimator": [*MINIBATCH, "density_ratio"], "discriminator_width": 64}
    study = plan({method: crossed})
    assert study.definition.axes == ["method.tc_estimator"]
    restored = [restore_run(run.settings).method for run in study.runs]
    assert [each.tc_estimator for each in restored] == crossed["tc_estimator"]
    assert restored[-1].discriminator_width == 64

    widths = {"discriminator_width": [8, 16]}
    assert len(ids({method: crossed | widths})) == 5
    idle = {method: {"tc_estimator": "mss1"} | widths}
    assert ids(idle) == ids({method: {"tc_estimator": "mss1"}})
    assert plan(idle).definition.axes == []
