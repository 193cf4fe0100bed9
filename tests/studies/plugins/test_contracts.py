"""Each contract holds for the documented examples, and fails where one is broken on purpose."""

import numpy as np
import pytest
from typer.testing import CliRunner

from disbench.benchmark.errors import InputError
from disbench.benchmark.methods.base import METHODS
from disbench.benchmark.priors.base import PRIORS
from disbench.cli import app
from disbench.storage.workspace.folder import Workspace
from disbench.studies.launch import launch
from disbench.studies.plugins.contracts.suite import check_component
from disbench.studies.plugins.fingerprints import code_fingerprint
from disbench.studies.plugins.loading import PluginFile, activate
from support.plugins import EXAMPLES, place_of, using, write_example
from support.studies import Inline, rows, run_inline, tiny_plan

WEIGHT = "self.beta * (batch.step / self.warm_up).clamp(max=1)"
RETURN = "vae.losses(weight * vae.kl, weight=weight)"
LOSSES = "    def losses("
IMPORTS = {"@register": "import itertools, numpy as np, torch\n@register"}
COUNTER = """    def assemble(self, *parts):
        model = super().assemble(*parts)
        model.calls, model.beta = itertools.count(1), self.beta
        return model

"""
FORGETFUL = """    def assemble(self, *parts):
        model = super().assemble(*parts)
        model.register_buffer("shift", torch.zeros(()), persistent=False)
        model.decode = lambda latents: model.decoder(latents) + model.shift
        return model

"""
CENTRED = """    def assemble(self, *parts):
        model = super().assemble(*parts)
        model.encoder.register_forward_hook(lambda _, __, out: out - out.mean(0) / 2)
        return model

"""
DENSITY = "-(softplus(latents) + softplus(-latents)).sum(-1)"
SAMPLE = "    def sample("
KL = "    def kl(self, mean, logvar, sample):\n        return (mean**2).sum(-1)\n\n"
BEST = "[np.abs(matrix).max(axis=0).mean()]"
PIXELS = "line[row][:, :, None] | line[column][:, None, :]"

# Example, edits, the failed contract, words of its explanation, and the line that it points to.
BROKEN = {
    "required": ("warm_up", {"int = 10": "int"}, "small size", "warm_up has none", "class Warm"),
    "no loss": ("warm_up", {RETURN: "vae.kl"}, "scalars", "['loss']", LOSSES),
    "vector": ("warm_up", {"* vae.kl": "* vae.mean"}, "scalars", "shape [8, 4]", LOSSES),
    "raises": ("warm_up", {"vae.kl": "vae.kld"}, "scalars", "AttributeError", "vae.kld"),
    "nan": ("warm_up", {WEIGHT: "self.beta * (-vae.kl).log()"}, "finite", "'weight'", LOSSES),
    "torch draw": ("warm_up", {WEIGHT: "torch.rand(())"}, "randomness", "batch.random", "rand("),
    "numpy draw": ("warm_up", {WEIGHT: "self.beta * np.random.rand()"}, "random", "NumPy", LOSSES),
    "unseeded": (
        "warm_up",
        {WEIGHT: "self.beta * np.random.default_rng().random()"},
        "randomness",
        "one seed",
        LOSSES,
    ),
    "no gradient": ("warm_up", {RETURN: '{"loss": weight * vae.kl}'}, "reach", "decoder", LOSSES),
    "unused strength": ("warm_up", {"self.beta *": ""}, "strength", "Use self.beta", LOSSES),
    "branch": ("warm_up", {WEIGHT: "self.beta if self.beta else 0"}, "stack", "where", " if "),
    "item": ("warm_up", {"self.beta *": "self.beta.item() *"}, "stack", ".item()", "item()"),
    "shared strength": (
        "warm_up",
        {LOSSES: COUNTER + LOSSES, "self.beta *": "model.beta *"},
        "stack",
        "use `beta` only in",
        LOSSES,
    ),
    "hidden state": (
        "warm_up",
        {LOSSES: COUNTER + LOSSES, "self.warm_up": "99 * next(model.calls)"},
        "resumes",
        "batch.step",
        LOSSES,
    ),
    "unstored": (
        "warm_up",
        {LOSSES: FORGETFUL + LOSSES, "vae = ": "model.shift.add_(1)\n        vae = "},
        "stored",
        "persistent buffers",
        LOSSES,
    ),
    "stale replay": (
        "warm_up",
        {
            LOSSES: "    replayable = True\n" + COUNTER + LOSSES,
            "self.warm_up": "99 * next(model.calls)",
        },
        "replayed",
        "remove `replayable = True`",
        LOSSES,
    ),
    "assigned buffer": (
        "warm_up",
        {LOSSES: FORGETFUL + LOSSES, "vae = ": "model.shift = model.shift + 1\n        vae = "},
        "ignores",
        "new tensor to shift",
        LOSSES,
    ),
    "backward": (
        "warm_up",
        {"weight = ": "vae.kl.backward(retain_graph=True)\n        weight = "},
        "ignores",
        "calls backward()",
        LOSSES,
    ),
    "gradient hook": (
        "warm_up",
        {"vae = ": "next(model.parameters()).register_hook(torch.neg)\n        vae = "},
        "ignores",
        "gradient hook",
        LOSSES,
    ),
    "late freezing": (
        "warm_up",
        {"vae = ": "model.decoder.requires_grad_(False)\n        vae = "},
        "randomness",
        "when its network is built",
        "requires_grad_",
    ),
    "percent": ("correlation", {BEST: f"[100 * {BEST}[0]]"}, "range", "0 to 1", "def measure"),
    "batch-mates": ("warm_up", {LOSSES: CENTRED + LOSSES}, "stored", "other images", LOSSES),
    "host": (
        "warm_up",
        {WEIGHT: "self.beta * (vae.mean * torch.ones(4)).mean()"},
        "device",
        "device=",
        "ones(4)",
    ),
    "density's shape": ("logistic", {".sum(-1)": ""}, "shapes", "shape [7, 4]", "def log_density"),
    "unnormalised": ("logistic", {".sum(-1)": ".sum(-1) + 0.1"}, "one", "to 1.1", "def log_dens"),
    "other sampler": ("logistic", {".logit()": ".logit() * 1.3"}, "sampler", "differ", SAMPLE),
    "wrong kl": ("logistic", {SAMPLE: KL + SAMPLE}, "KL", "implies", "def kl"),
    "dependent": (
        "logistic",
        {DENSITY: f"{DENSITY} + (1 + latents.tanh().prod(-1) / 2).log()"},
        "factorised",
        "factorised = False",
        "def density",
    ),
    "no variances": ("tanh_mlp", {"2 * self": "self"}, "shapes", "shape [7, 20]", "def encoder"),
    "fixed latents": ("tanh_mlp", {"2 * self.latent_dim": "20"}, "shapes", "[7, 22]", "def enc"),
    "one channel": (
        "tanh_mlp",
        {"        layers =": "        shape = (1, *shape[1:])\n        layers ="},
        "shapes",
        "shape [7, 2, 16, 16]",
        "def decoder",
    ),
    "dropout": ("tanh_mlp", {"nn.Tanh()": "nn.Dropout()"}, "randomness", "dropout", "def encoder"),
    "range": ("bars", {PIXELS: f"({PIXELS}) * 255.0"}, "images", "0 to 255", "def arrays"),
    "mask": ("bars", {"dtype=bool": "dtype='u1'"}, "images", "255 for white", "def arrays"),
    "channels last": ("bars", {PIXELS: f"({PIXELS})[..., None]"}, "images", "last", "def arrays"),
    "short factor": ("bars", {'"row": row': '"row": row[1:]'}, "images", "[63]", "def arrays"),
    "changing": ("bars", {PIXELS: "np.random.rand(64, 4, 4)"}, "same", "RandomState", "def arr"),
    "bare value": ("correlation", {BEST: "1.0"}, "each score", "a list", "def measure"),
    "two values": ("correlation", {BEST: "[1, 2]"}, "each score", "one number", "def measure"),
    "random": ("correlation", {BEST: "[np.random.rand()]"}, "again", "self.seed", "def measure"),
    "in place": (
        "correlation",
        {"        factors =": "        codes.train[:] -= 1\n        factors ="},
        "each score",
        "a copy",
        "def measure",
    ),
    "collapse": ("correlation", {"latents.size and ": ""}, "constant", "Undefined", "np.abs"),
}


def check(path):
    return CliRunner().invoke(app, ["check", str(path), "--workspace", str(path.parent / "w")])


def write_broken(folder, case):
    name, edits = BROKEN[case][:2]
    return write_example(folder, name, edits | IMPORTS)


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_documented_examples_pass(tmp_path, name):
    result = check(write_example(tmp_path, name))
    assert result.exit_code == 0 and result.stdout.count("  ok  ") >= 2, result.output
    assert not (tmp_path / "w").exists()


def test_declaring_replayable_adds_a_contract_and_changes_no_fingerprint(tmp_path):
    path = write_example(tmp_path, "warm_up")
    before = code_fingerprint(path.read_bytes(), "WarmUpVae")
    assert "replayed" not in check(path).stdout
    write_example(tmp_path, "warm_up", {LOSSES: "    replayable = True\n" + LOSSES})
    result = check(path)
    assert result.exit_code == 0 and "is the same when replayed" in result.stdout
    assert code_fingerprint(path.read_bytes(), "WarmUpVae") == before


def test_a_network_that_vmap_refuses_is_trained_run_by_run(tmp_path, workspace, caplog):
    reader = "class Own(nn.Module):\n    def forward(self, x): return x if x.any() else -x\n"
    edits = {"nn.Tanh()": "Own()", "@register": f"{reader}@register"}
    study = using(write_example(tmp_path, "tanh_mlp", edits))
    status, specs = run_inline(workspace, **study)
    assert status.counts["done"] == 4 and [len(spec.runs) for spec in specs] == [4]
    assert (
        "tanh_mlp cannot be stacked" in caplog.text and "one at a time, from step 0" in caplog.text
    )

    alone, target = Workspace.locate(tmp_path / "alone"), Inline()
    target._stack_limit = 1
    run_inline(alone, target, **study)
    query = "SELECT value FROM results ORDER BY run_id, representation"
    np.testing.assert_allclose(rows(alone, query), rows(workspace, query), rtol=1e-3)


def test_a_failed_contract_gives_status_1_and_the_line(tmp_path):
    path = write_broken(tmp_path, "raises")
    result = check(path)
    assert result.exit_code == 1 and place_of(path, "vae.kld") in result.stdout


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("case", BROKEN)
def test_a_broken_component_fails_its_contract(tmp_path, case):
    path, (title, words, line) = write_broken(tmp_path, case), BROKEN[case][2:]
    (component,) = activate([PluginFile.read(path)])
    results = check_component(component)
    problem = next((text for name, text in results if text and title in name), "")
    assert words in problem and problem.startswith(place_of(path, line)), problem


@pytest.mark.parametrize(
    "case",
    [
        *("vector", "raises", "torch draw", "branch", "shared strength", "density's shape"),
        *("no variances", "dropout", "two values", "in place", "backward"),
    ],
)
def test_a_broken_component_is_refused_before_anything_is_stored(tmp_path, workspace, case):
    path = write_broken(tmp_path, case)
    with pytest.raises(InputError, match="nothing was queued") as refusal:
        launch(tiny_plan(**using(path)), workspace, Inline(), retry=True)
    assert place_of(path, BROKEN[case][4]) in str(refusal.value)
    assert not workspace.root.exists()


def test_the_trial_uses_the_study_s_own_settings_and_runs_once(tmp_path, workspace, capsys):
    edits = {
        RETURN: f'print("tried") or {RETURN}',
        "vae.kl": "(vae.mean @ vae.mean.new_ones(2)).sum()",
    }
    study = using(write_example(tmp_path, "warm_up", edits))
    for expected in (True, False):
        launch(tiny_plan(**study), workspace, Inline(), retry=True)
        assert ("tried" in capsys.readouterr().out) == expected
    wider = tiny_plan(**study, model={"architecture": "mlp", "latent_dim": [2, 3]})
    with pytest.raises(InputError, match="RuntimeError"):
        launch(wider, workspace, Inline(), retry=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    "kind",
    [*PRIORS.all().values(), *(METHODS.get(n) for n in ("factor_vae", "ada_gvae", "qlae"))],
    ids=lambda kind: kind.name,
)
def test_shipped_components_pass_too(kind):
    assert [problem for _, problem in check_component(kind) if problem] == []


NETWORKS = {
    "a bias before batch norm": ("nn.BatchNorm1d(self.units)", False),
    "a cumulative batch norm": ("nn.BatchNorm1d(self.units, momentum=None)", True),
    "an LSTM": ("Recurrent(self.units, self.units)", True),
}
RECURRENT = """class Recurrent(nn.LSTM):
    def forward(self, x): return super().forward(x[None])[0][0]
"""


@pytest.mark.parametrize("case", NETWORKS)
def test_check_passes_a_network_that_run_can_train(tmp_path, caplog, case):
    (layer, alone), name = NETWORKS[case], f"net_{list(NETWORKS).index(case)}"
    edits = {"nn.Tanh()": layer, "@register": f"{RECURRENT}@register", '"tanh_mlp"': repr(name)}
    result = check(write_example(tmp_path, "tanh_mlp", edits))
    said = result.output + caplog.text
    assert result.exit_code == 0, said
    assert ("trained one at a time" in said) == alone and "`losses`" not in said
