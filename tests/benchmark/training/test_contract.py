"""What the engine promises of every method, architecture and prior, whoever wrote it."""

import pytest
import torch

from disbench.benchmark.errors import InputError
from disbench.benchmark.methods.base import METHODS
from disbench.benchmark.networks.base import ARCHITECTURES
from disbench.benchmark.priors.base import PRIORS
from disbench.benchmark.training.fit import fit
from disbench.benchmark.training.precision import is_native
from disbench.benchmark.training.stack import Stack
from disbench.studies.dispatch.tuning.trials import Way, run_trial
from disbench.studies.plugins.contracts.training import Rehearsal
from support.training import WEIGHTED, GreyImages, assert_same_state, needs_gpu, small_run, updated

STEPS, RATE = 5, 1e-4
STRENGTHS_AND_SEEDS = [(1, 3), (4, 0), (4, 3)]  # the last shares something with each other


def with_prior(kind):
    try:
        kind().check(4, (1, 16, 16))
    except InputError:
        return {"prior": kind(), "model": {"latent_dim": 2}}
    return {"prior": kind()}


# Name → arguments of small_run, with beta_vae where they name no method.
CASES = {
    **{name: {"method": name} for name in METHODS.all()},
    **{
        f"{name}-{estimator}": {"method": name, "settings": {"tc_estimator": estimator}}
        for name in ("beta_tc_vae", "factor_vae")
        for estimator in ("mws", "mss0", "mss1", "density_ratio")
        if estimator != METHODS.get(name)().tc_estimator
    },
    **{f"prior-{name}": with_prior(kind) for name, kind in PRIORS.all().items()},
    **{f"network-{name}": {"architecture": name} for name in ARCHITECTURES.all() if name != "mlp"},
    **{
        f"{family}-{scale}": {"model": {"likelihood": family, "likelihood_scale": scale}}
        for family in ("gaussian", "laplace")
        for scale in (0.5, "learned")
    },
    "learned-prior": {"prior": PRIORS.get("anisotropic")(learned=True)},
    "sparse-mmd": {
        "method": "alpha_beta_vae",
        "settings": {"divergence": "mmd"},
        "prior": PRIORS.get("sparse")(),
    },
    "correlated": {"model": {"noise_correlation": 0.9}},
    **{f"weighted-{name}": {"method": name} for name in ("ada_gvae", "slow_vae", "s2_beta_vae")},
    "tripod-tripod": {"method": "tripod", "architecture": "tripod"},
    "normed_gelu": {"model": {"activation": "normed_gelu"}},
    "amsgrad": {"amsgrad": True, "beta1": 0.5},
    "factor_vae-locatello": {"method": "factor_vae", "architecture": "locatello"},
    "infogan-normalised-correlated-uniform": {
        "method": "infogan",
        "architecture": "infogan",
        "settings": {"codes": "uniform"},
        "model": {"noise_correlation": 0.9},
    },
}
# A norm leaves some gradients at rounding noise, which Adam turns into whole steps. test_ways.py
# compares the gradients themselves.
INSTANCE_NORMS = ("network-qlae", "network-tripod", "tripod-tripod")
pytestmark = pytest.mark.parametrize("case", CASES)


def images(case, device="cpu"):
    shapes = {"identity": (1, 1, 4), "qlae": (1, 32, 32), "tripod": (1, 32, 32)}
    shape = shapes.get(CASES[case].get("architecture"), (1, 16, 16))
    data = GreyImages(shape, device)
    return WEIGHTED.of(data) if case.startswith("weighted") else data


def runs_of(case, size, **training):
    given = {"method": "beta_vae", "steps": STEPS, "learning_rate": RATE} | CASES[case] | training
    runs = [small_run(strength=each, seed=seed, **given) for each, seed in STRENGTHS_AND_SEEDS]
    runs[0].check(images(case).shape)
    return runs[-size:]


def tolerance(case):
    """Adam magnifies rounding where a gradient is near zero, as some of dcgan's million are."""
    return RATE if case == "network-dcgan" else RATE / 10


def rehearsal_of(case):
    return Rehearsal(runs_of(case, 3), images(case), tolerance(case))


def test_stacking_resuming_and_storing(case):
    """One test, so that the parts share their training. tests/plugins shows that each can fail."""
    rehearsal = rehearsal_of(case)
    rehearsal.stays_finite()
    rehearsal.gradients_reach_every_network()
    start = Stack(runs_of(case, 1), images(case)).run_state(0)
    end = rehearsal.trained(1)[0].run_state(0)
    assert max((end[name] - start[name]).abs().max() for name in start if "weights" in name) > RATE
    if case not in INSTANCE_NORMS:
        rehearsal.is_the_same_stacked()
    rehearsal.resumes_exactly(1)
    rehearsal.resumes_exactly(3)
    rehearsal.stores_the_trained_model(3)


@pytest.mark.slow
def test_a_replay_gives_the_same_bits(case):
    size = 1 if "network" in case else 3  # the sizes that a CPU gets
    plain, replayed = (
        updated(runs_of(case, size), STEPS, images(case), replay, stacking="batched")
        for replay in ("none", "trace")
    )
    assert_same_state(plain.run_state(-1), replayed.run_state(-1))


@pytest.mark.parametrize("size", [1, 2])
def test_a_step_reads_nothing_on_the_host(case, size):
    """The meta device has no values, and refuses tensors from another device."""
    stack = updated(runs_of(case, size), 1, images(case, "meta"))
    assert stack.step == 1 and stack.history.sums["loss"].is_meta


def test_bfloat16_stays_close_and_leaves_weights_and_losses_in_float32(case):
    size = 1 if "network" in case else 2
    exact = Stack(runs_of(case, size), images(case)).losses(0)
    stack = Stack(runs_of(case, size, precision="bfloat16"), images(case))
    terms = stack.backpropagate()
    tolerance = 0.15 if case == "tripod" else 0.03  # second differences magnify rounding
    torch.testing.assert_close(terms["loss"], exact["loss"], rtol=tolerance, atol=0.03)
    assert case == "network-identity" or any(terms[n].ne(exact[n]).any() for n in terms)
    tensors = [*terms.values(), *(weight.grad for weight in stack.weights.values())]
    assert {tensor.dtype for tensor in tensors} == {torch.float32}


@needs_gpu
@pytest.mark.parametrize("precision", ["float32", "tf32", "bfloat16"])
@pytest.mark.parametrize("replay", ["trace", "cuda_graph"])
def test_a_gpu_replays_its_plain_path(case, replay, precision):
    if not is_native(precision, torch.device("cuda")):
        pytest.skip(f"this GPU has no {precision}")
    trial = run_trial(
        runs_of(case, 3, precision=precision), images(case, "cuda"), Way(replay=replay)
    )
    assert trial.problem is None


@needs_gpu
def test_a_gpu_step_never_waits_for_the_device(case):
    stack = updated(runs_of(case, 3), 1, images(case, "cuda"))
    torch.cuda.set_sync_debug_mode("error")
    try:
        stack.update()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert stack.history.diverged_at(2) == [None] * 3


@needs_gpu
def test_a_gpu_trains_as_the_cpu_does(case):
    if case in INSTANCE_NORMS:
        pytest.skip("Adam magnifies its rounding")
    stack = Stack(runs_of(case, 3), images(case, "cuda"))
    fit(stack)
    state = {name: tensor.cpu() for name, tensor in stack.run_state(2).items()}
    on_cpu = rehearsal_of(case).trained(3)[0].run_state(2)
    assert_same_state(on_cpu, state, atol=10 * tolerance(case))
