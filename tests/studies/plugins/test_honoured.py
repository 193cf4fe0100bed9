"""Frozen weights, gradients inside a loss, and the direction of a score, from file to result."""

from contextlib import nullcontext

import numpy as np
import pytest
from torch.nn.utils.parametrizations import spectral_norm
from typer.testing import CliRunner

from disbench.benchmark.methods.beta_vae import BetaVae
from disbench.benchmark.run import RunSpec
from disbench.cli import app
from disbench.storage.index.collector import reading
from disbench.storage.index.study_results import load_results
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.last_launch import LastLaunch
from disbench.studies.launch import launch
from disbench.studies.plugins.contracts.declared import nothing_is_ignored
from disbench.studies.plugins.contracts.forward import NoiseImages, small_runs, stacking_of
from disbench.studies.plugins.declarations import misspelt_hooks
from disbench.studies.plugins.loading import PluginFile, activate
from disbench.studies.plugins.tracebacks import Broken
from support.plugins import using, write_example
from support.studies import Inline, all_weights, rows, run_inline, tiny_plan

FROZEN = {"nn.Linear(inputs, self.units)": "nn.Linear(inputs, self.units).requires_grad_(False)"}
PENALTY = "vae.losses(weight * vae.kl, weight=weight)"
GRADIENTS = {
    "autograd": "torch.autograd.grad(model.decode(z), z, batch.images, create_graph=True)",
    "func": "torch.func.vjp(model.decode, z)[1](batch.images)",
}


def check(path):
    result = CliRunner().invoke(app, ["check", str(path), "--workspace", str(path.parent / "w")])
    assert result.exit_code == 0, result.output
    return result.output


def test_check_verifies_frozen_weights(tmp_path):
    assert "frozen weights stay fixed" in check(write_example(tmp_path, "tanh_mlp", FROZEN))


def with_layer(tmp_path, built, forward):
    """The example's run, with a layer that does these things."""
    layer = f"""import torch
class Own(nn.Linear):
    def __init__(self):
        super().__init__(32, 32)
        self.register_buffer("kept", torch.ones(32, 32).tril())
        {built}
    def forward(self, x):
        {forward}
        return super().forward(x) * self.kept[-1]
@register"""
    path = write_example(tmp_path, "tanh_mlp", {"nn.Tanh()": "Own()", "@register": layer})
    (architecture,) = activate([PluginFile.read(path)])
    run, shape = next(small_runs(architecture()))
    return run, NoiseImages(shape)


@pytest.mark.parametrize(
    ("built", "forward", "refusal"),
    [
        ("", "self.weight.data = self.weight.data * self.kept", None),
        ("", "self.kept = torch.ones(32, 32)", None),
        ("self.weight.register_hook(lambda gradient: None)", "", None),
        ("", "self.training and super().forward(x.detach()).sum().backward()", None),
        ("", "self.weight.data = self.weight.data.clamp(-0.1, 0.1)", "assigns a new tensor"),
        ("self.register_buffer('n', torch.zeros(()))", "self.n = self.n + 1", "assigns a new"),
        ("", "if self.training: self.kept = x.detach().mean(0).expand(32, 32)", "assigns a new"),
        ("self.weight.register_hook(lambda g: g.clamp(-10, 10))", "", "gradient hook"),
    ],
)
def test_what_training_ignores_is_refused_only_if_it_matters(tmp_path, built, forward, refusal):
    given = with_layer(tmp_path, built, forward)
    with pytest.raises(Broken, match=refusal) if refusal else nullcontext():
        nothing_is_ignored(*given)


def test_a_method_with_spectral_normalisation_trains_run_by_run():
    class Spectral(BetaVae):
        def assemble(self, networks, *rest):
            spectral_norm(networks["encoder"][1])
            return super().assemble(networks, *rest)

    run, shape = next(small_runs(Spectral()))
    assert stacking_of(run, NoiseImages(shape)) == "sequential"


def test_a_gradient_penalty_is_not_taken_for_frozen_weights(tmp_path, workspace, monkeypatch):
    edits = {
        "@register": "def unused(z):\n    z.requires_grad_(True)  # requires_grad=False\n@register"
    }
    monkeypatch.setattr(LastLaunch, "write", lambda *_: None)
    run_inline(workspace, **using(write_example(tmp_path, "tanh_mlp", edits)))
    with reading(workspace) as db:
        assert not any(
            "freeze" in each.text for each in load_results(workspace, db, "tiny").caveats
        )


def test_results_with_trained_frozen_weights_are_flagged_and_not_reused(
    tmp_path, workspace, caplog, monkeypatch
):
    def caveats():
        with reading(workspace) as db:
            return "".join(each.text for each in load_results(workspace, db, "tiny").caveats)

    study = using(write_example(tmp_path, "tanh_mlp", FROZEN))
    with monkeypatch.context() as earlier:
        earlier.setattr(RunSpec, "has_frozen_weights", lambda *_: False)
        earlier.setattr(LastLaunch, "write", lambda *_: None)
        run_inline(workspace, **study)
    assert "tanh_mlp seems to freeze weights" in caveats()
    assert [len(spec.runs) for spec in run_inline(workspace, **study)[1]] == [4]
    assert "trained the frozen weights in 4 of these runs" in caplog.text
    assert len(all_weights(workspace)) == 8 and "freeze" not in caveats()


def test_a_plugin_without_frozen_weights_keeps_its_settings(tmp_path):
    plan = tiny_plan(**using(write_example(tmp_path, "tanh_mlp")))
    assert plan.runs[0].settings.keys() == tiny_plan().runs[0].settings.keys()


def test_autograd_in_a_loss_trains_run_by_run_as_torch_func_does_stacked(tmp_path, caplog):
    scores = []
    for name, call in GRADIENTS.items():
        caplog.clear()
        edits = {
            "@register": "import torch\n@register",
            "weight = ": f"z = vae.sample\n        (g,) = {call}\n        weight = ",
            PENALTY: "vae.losses(weight * g.square().sum())",
        }
        path, workspace = write_example(tmp_path, "warm_up", edits), tmp_path / name
        said = check(path) + caplog.text
        assert ("torch.autograd.grad" in said and "torch.func.vjp" in said) == (name == "autograd")
        assert run_inline(Workspace.locate(workspace), **using(path))[0].counts["done"] == 4
        query = "SELECT value FROM results ORDER BY run_id, representation"
        scores.append(rows(Workspace.locate(workspace), query))
    np.testing.assert_allclose(*scores, rtol=1e-3)


@pytest.mark.parametrize("used", ["", " + self.weight_decays()"])
def test_a_misspelt_hook_gets_a_warning_unless_the_plugin_calls_it(tmp_path, used):
    hook = "    def weight_decays(self):\n        return 0.1\n\n    def losses("
    edits = {"    def losses(": hook, "weight * vae.kl": f"weight * vae.kl{used}"}
    (method,) = activate([PluginFile.read(write_example(tmp_path, "warm_up", edits))])
    assert ("the hook `weight_decay`?" in "".join(misspelt_hooks(method))) == (not used)


@pytest.mark.parametrize("declared", ["False", "None"])
def test_check_and_run_warn_of_a_score_without_a_direction(tmp_path, workspace, caplog, declared):
    path = write_example(tmp_path, "correlation", {"better = True": f"better = {declared}"})
    warning = "best_correlation declares no direction"
    assert (warning in check(path) + caplog.text) == (declared == "None")
    caplog.clear()
    launch(tiny_plan(**using(path)), workspace, Inline(), retry=True)
    assert (warning in caplog.text) == (declared == "None")
