"""disbench.load_run, against the stored files and a plain forward pass."""

import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch

import disbench
from disbench.benchmark.datasets.catalog import data_folder
from disbench.benchmark.methods.base import METHODS
from disbench.storage.workspace.arrays import read_tensors
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.results import WEIGHTS
from disbench.studies.launch import launch
from disbench.studies.plugins.loading import PluginFile, activate
from disbench.studies.trained import load_networks
from support.importing import import_table
from support.studies import TINY, Inline, run_inline, tiny_plan

PLUGIN = """
from disbench.plugin import Method, Model, register

class Shifted(Model):
    def encode(self, images):
        mean, logvar = super().encode(images)
        return mean + {shift}, logvar

@register
class Mine(Method):
    name = "mine"
    strength = "beta"
    beta: float = 1

    def assemble(self, networks, prior, architecture):
        return Shifted(networks, prior, architecture)

    def losses(self, model, batch):
        vae = model.autoencode(batch)
        return vae.losses(self.beta * vae.kl)
"""


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """One run is done, and one has diverged."""
    workspace = Workspace.locate(tmp_path_factory.mktemp("api") / "workspace")
    methods = {"beta_vae": {"beta": [1, 1e39]}}
    run_inline(workspace, methods=methods, seeds=1, metrics=["mig", "gaussian_tc"])
    return workspace


def load(workspace, status="done"):
    found = disbench.query(f"SELECT run_id FROM runs WHERE status = '{status}'", workspace.root)
    return disbench.load_run(found["run_id"][0][:10], workspace=workspace.root)


def stored(run, representation="mean"):
    scores = run.scores[run.scores["representation"] == representation]
    return dict(zip(scores["metric"], scores["value"], strict=True))


@pytest.mark.parametrize("representation", ["mean", "sampled"])
def test_the_table_and_the_encoder_give_the_stored_scores(trained, representation):
    run = load(trained)
    expected = stored(run, representation)
    assert expected["mig"] > 0
    asked = {"metrics": ["mig", "gaussian_tc"], "representation": representation}
    assert run.score(**asked) == pytest.approx(expected, rel=1e-9)
    assert disbench.score_encoder(run.encoder, run.dataset, **asked) == pytest.approx(expected)


def test_the_table_is_scored_with_the_runs_correlated_noise(workspace):
    model = TINY["model"] | {"noise_correlation": 0.5}
    run_inline(workspace, methods="beta_vae", seeds=1, model=model, metrics="gaussian_tc")
    run = load(workspace)
    expected = stored(run, "sampled")
    assert run.score("gaussian_tc", representation="sampled") == pytest.approx(expected)


def test_a_model_without_posterior_noise_has_no_logvar(workspace):
    run_inline(workspace, methods="qlae", seeds=1, metrics="mig")
    run = load(workspace)
    assert run.encoder(torch.zeros(2, 1, 8, 8))[1] is None
    scores = disbench.score_encoder(run.encoder, run.dataset, metrics="mig")
    assert scores == pytest.approx(stored(run)) and run.score("mig") == pytest.approx(stored(run))


def test_the_networks_are_the_stored_weights_and_need_no_data(trained, tmp_path, monkeypatch):
    monkeypatch.setenv("DISBENCH_DATA", str(tmp_path / "none"))
    run, random_state = load(trained), torch.get_rng_state()
    weights = read_tensors(trained.run(run.run_id) / WEIGHTS)[0]

    def forward(network, values):
        b1, w1, b2, w2 = (weights[name] for name in sorted(weights) if name.startswith(network))
        return np.maximum(values @ w1 + b1, 0) @ w2 + b2

    images = torch.linspace(0, 1, 3 * 64).reshape(3, 1, 8, 8)
    mean, logvar = run.encoder(images)
    expected = forward("encoder", images.flatten(1).numpy())
    np.testing.assert_allclose(torch.cat([mean, logvar], 1), expected, atol=1e-5)
    pixels = 1 / (1 + np.exp(-forward("decoder", mean.numpy())))
    np.testing.assert_allclose(run.decoder(mean), pixels.reshape(3, 1, 8, 8), atol=1e-5)
    assert not any(each.training for each in (*run.encoder.modules(), *run.decoder.modules()))
    assert torch.equal(random_state, torch.get_rng_state()) and not (tmp_path / "none").exists()


def test_a_published_datasets_model_loads_without_its_files(workspace):
    plan = tiny_plan(datasets={"cars3d": {"resolution": 8}}, methods="beta_vae", seeds=1)
    (setting,) = plan.stacks.values()
    weights = setting.run.initial_model(setting.shape).state_dict()
    arrays = {name: each.numpy() for name, each in weights.items()}
    assert not (data_folder() / "published" / "cars3d").exists()
    _, decoder = load_networks(workspace, plan.runs[0].settings, arrays)
    assert decoder(torch.zeros(1, 2)).shape == (1, 3, 8, 8)


@pytest.mark.parametrize(
    "images",
    [torch.zeros(2, 8, 8, 1), torch.zeros(1, 8, 8), torch.zeros(2, 1, 8, 8).byte(), np.zeros(3)],
)
def test_images_of_another_form_are_refused(trained, images):
    with pytest.raises(disbench.InputError, match=r"float32 tensor \[B, 1, 8, 8\]"):
        load(trained).encoder(images)


def test_reading_a_run_needs_no_torch(trained):
    code = (
        "import sys, disbench\n"
        "run = disbench.load_run(disbench.query(sys.argv[2], sys.argv[1]).run_id[0], "
        "workspace=sys.argv[1])\n"
        "print(len(run.representation()), run.curves().step.max(), *run.score('gaussian_tc'))\n"
        "assert 'torch' not in sys.modules"
    )
    command = [sys.executable, "-P", "-c", code, trained.root, "SELECT run_id FROM scores"]
    rows, _, name = subprocess.check_output(command, text=True).split()
    assert (rows, name) == ("15000", "gaussian_tc")


def test_a_run_says_why_it_lacks_a_part(trained, workspace):
    launch(tiny_plan(), workspace, Inline(), retry=False)
    import_table(workspace, "dataset,method,strength,seed,mig\nsprites,beta_vae,1,0,0.25\n")
    runs = {
        "diverged at step 0": load(trained, "diverged"),
        "its status is planned": load(workspace, "planned"),
        "imported": load(workspace),
    }
    for reason, run in runs.items():
        for part in (run.representation, run.score, lambda run=run: run.decoder):
            with pytest.raises(disbench.StorageError, match=reason):
                part()
    assert "step" in runs["diverged at step 0"].curves() and runs["diverged at step 0"].scores.empty
    assert stored(runs["imported"]) == {"mig": 0.25}
    with pytest.raises(disbench.StorageError, match="has no curves"):
        runs["imported"].curves()


def test_changed_weights_are_refused(trained, workspace):
    shutil.copytree(trained.root, workspace.root)
    run = load(workspace)
    path = workspace.run(run.run_id) / WEIGHTS
    content = bytearray(path.read_bytes())
    content[1000] ^= 1
    path.write_bytes(content)
    with pytest.raises(disbench.StorageError, match="checksum has changed"):
        run.encoder  # noqa: B018


@pytest.mark.parametrize("run_id", ["", None, 12, "xyz"])
def test_a_bad_id_is_refused(trained, run_id):
    with pytest.raises((disbench.InputError, disbench.StorageError), match=repr(run_id)):
        disbench.load_run(run_id, workspace=trained.root)


def test_a_plugins_run_loads_the_stored_code_and_leaves_the_callers(workspace, tmp_path):
    path = tmp_path / "mine.py"
    path.write_text(PLUGIN.format(shift=100))
    try:
        run_inline(workspace, plugins=[path], methods="mine", seeds=1)
        path.write_text(PLUGIN.format(shift=-100))
        (edited,) = activate([PluginFile.read(path)])
        encoder = load(workspace).encoder
        assert METHODS.get("mine") is edited
    finally:
        activate([])
    assert (encoder(torch.zeros(1, 1, 8, 8))[0] > 90).all()


def test_a_table_past_the_limits_is_bad_input(trained, monkeypatch):
    monkeypatch.setattr("disbench.storage.exchange.codes.columns.MAX_LATENTS", 1)
    with pytest.raises(disbench.InputError, match="latents"):
        load(trained).score("mig")
