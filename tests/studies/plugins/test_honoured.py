"""Frozen weights, gradients inside a loss, and the direction of a score, from file to result."""

import numpy as np
import pytest
from typer.testing import CliRunner

from disbench.benchmark.run import RunSpec
from disbench.cli import app
from disbench.storage.index.collector import reading
from disbench.storage.index.study_results import load_results
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.last_launch import LastLaunch
from disbench.studies.launch import launch
from disbench.studies.plugins.declarations import misspelt_hooks
from disbench.studies.plugins.loading import PluginFile, activate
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
