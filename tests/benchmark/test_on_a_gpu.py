"""A GPU gives the CPU's images, codes and scores, and its graphs train as the plain steps do."""

import numpy as np
import pytest
import torch

from disbench.benchmark.priors.base import PRIORS
from disbench.benchmark.randomness import Streams
from disbench.benchmark.scoring.inference import Inference
from disbench.benchmark.training.hardware import tune_process
from disbench.benchmark.training.stack import Stack
from disbench.studies.identity import restore_dataset
from support.studies import tiny_plan
from support.training import GreyImages, assert_same_state, needs_gpu, small_run, updated

pytestmark = needs_gpu
GRID = {"resolution": 16, "scales": 2, "orientations": 2, "positions": 4}


@pytest.mark.parametrize("name", ["sprites", "color_dsprites", "noisy_dsprites", "pinwheel"])
def test_a_gpu_draws_the_cpus_images(name, data_folder):
    settings = {"sprites": GRID, "pinwheel": {}}.get(name, GRID | {"base": "sprites"})
    model = {"architecture": "mlp", "likelihood": "gaussian"}
    plan = tiny_plan(datasets={name: settings}, model=model)
    plan.prepare_data(data_folder)
    dataset = restore_dataset(plan.runs[0].settings, data_folder)

    def batch(device):
        data, random = dataset.open(data_folder, torch.device(device)), Streams.of([0, 5], device)
        random = random.after(299_999)
        return data.images(random.integers("batch", (64,), len(data)), random).cpu()

    torch.testing.assert_close(batch("cuda"), batch("cpu"), rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    "given",
    [
        *({"architecture": name} for name in ("mlp", "locatello", "dcgan")),
        *({"prior": PRIORS.get(name)()} for name in ("student_t", "sparse", "anisotropic")),
        {"model": {"noise_correlation": 0.9}},
        {"method": "qlae"},
    ],
    ids=str,
)
def test_a_gpu_encodes_as_the_cpu_does(given):
    tune_process(1)  # as a job does. TF32 would move the codes by 1e-3
    torch.set_flush_denormal(False)
    run = small_run(**{"method": "beta_vae"} | given)
    weights = updated([run], 5).final_weights(0)
    ours, theirs = (Inference.of(run, weights, GreyImages(device=d)) for d in ("cuda", "cpu"))
    found, expected = (each.table(0, 600, 10).to_columns() for each in (ours, theirs))
    for name in expected.keys() - {"split"}:
        np.testing.assert_allclose(found[name], expected[name], rtol=1e-4, atol=2e-5, err_msg=name)
    assert ours.mean_elbo_terms(0, 600) == pytest.approx(theirs.mean_elbo_terms(0, 600), rel=1e-4)
    alone = Inference.of(run, weights, ours.images).encode_afresh(np.array([7]), 0, "")
    assert np.array_equal(alone[0, 0], ours.posteriors(np.array([7]), 0, "")[0][0])


@pytest.mark.parametrize("stacking", ["batched", "sequential"])
@pytest.mark.parametrize("method", ["annealed_vae", "factor_vae", "ada_gvae", "hfs", "tripod"])
def test_a_gpu_gives_the_same_bits_replayed_and_resumed(method, stacking):
    """More runs than a graph has lanes. A race between lanes would show here."""
    runs = [small_run(method, 1 + seed, seed, steps=40) for seed in range(11)]
    data = GreyImages(device="cuda")
    plain = updated(runs, 40, data, stacking=stacking)
    first = updated(runs, 15, data, "cuda_graph", stacking=stacking)
    resumed = Stack(runs, data, stacking)
    resumed.restore([first.run_state(index) for index in range(11)])
    assert resumed.start_replay("cuda_graph")
    for _ in range(25):
        resumed.update()
    for index in range(11):
        assert_same_state(plain.run_state(index), resumed.run_state(index))


@pytest.mark.parametrize("stacking", ["batched", "sequential"])
def test_a_gpu_repeats_a_convolutional_stack(stacking):
    runs = [small_run("beta_vae", 4, seed, "locatello", batch_size=64) for seed in range(3)]
    data = GreyImages((1, 64, 64), "cuda")
    first, second = (updated(runs, 10, data, "cuda_graph", stacking=stacking) for _ in range(2))
    assert_same_state(first.run_state(2), second.run_state(2))
