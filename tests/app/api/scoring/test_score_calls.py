"""disbench.score and disbench.score_encoder, and their agreement with a run."""

import json
import re
import shlex

import numpy as np
import pytest
import torch

import disbench
from disbench.storage.workspace.arrays import read_tensors
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.results import REPRESENTATION, WEIGHTS
from disbench.studies.identity import restore_run
from support import ROOT
from support.commands import command
from support.scoring import CHEAP, sample_table, score_file, score_frame
from support.studies import TINY, rows, run_inline

pytestmark = pytest.mark.filterwarnings(
    "ignore:The sample is", "ignore:There is no split", "ignore:About"
)

TABLE = sample_table()
CODES, FACTORS = TABLE.filter(like="mean"), TABLE.filter(like="factor")
SPRITES = TINY["datasets"]
TABLE_METRICS = ["mig", "sap", "irs", "gaussian_tc"]
FEW = {"num_train": 300, "num_test": 200}


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame,
        lambda frame: frame.rename(columns=lambda name: f"z{-int(name[-1])}"),
        lambda frame: frame.convert_dtypes(),
        lambda frame: frame.to_numpy(),
        lambda frame: frame.to_numpy().tolist(),
        lambda frame: torch.tensor(frame.to_numpy(), dtype=torch.float32, requires_grad=True),
    ],
)
def test_arrays_give_the_files_scores(tmp_path, convert):
    metrics = CHEAP.split(",")
    scores = disbench.score(convert(CODES), convert(FACTORS), split=TABLE.split, metrics=metrics)
    assert scores == score_frame(tmp_path, TABLE).scores
    assert {type(value) for value in scores.values()} == {float}


def test_warnings_give_sizes_and_reasons_at_the_callers_line():
    with pytest.warns(UserWarning) as caught:
        assert disbench.score(CODES.mean_0, FACTORS, metrics="mig") == {"mig": None}
    first, second = (str(each.message) for each in caught)
    assert "small: 240 train rows" in first and "needs at least two latents" in second
    assert {each.filename for each in caught} == {__file__}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (
            {"codes": np.where(CODES.mean_2[9] == CODES, np.nan, CODES)},
            "row 9 .*codes.:, 2. is nan",
        ),
        ({"factors": FACTORS.mask(FACTORS == 3)}, r"factors\['factor_1'\] is nan"),
        ({"codes": CODES.to_numpy().T}, r"should be \[rows, columns\]"),
        ({"codes": np.zeros((240, 0))}, "no columns"),
        ({"codes": np.zeros((0, 2)), "factors": None}, "no rows"),
        ({"codes": [[1, 2], [3]]}, "not an array"),
        ({"codes": CODES.to_numpy() * 1j}, "complex"),
        ({"codes": TABLE}, "'factor_0', which belongs to another argument"),
        ({"codes": CODES[::-1]}, "different pandas indexes"),
        ({"logvar": np.zeros((240, 2))}, "one logvar for each mean"),
        ({"split": TABLE.split == "train"}, "should be 'train' or 'test'"),
        ({"representation": "median"}, "'mean' or 'sampled'"),
        ({"metrics": [3]}, "unknown metric '3'"),
    ],
)
def test_bad_arrays_are_refused(change, cause):
    with pytest.raises(disbench.InputError, match=cause):
        disbench.score(**{"codes": CODES, "factors": FACTORS, "metrics": "mig"} | change)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A run's folder, its model and its stored scores by representation."""
    workspace = Workspace.locate(tmp_path_factory.mktemp("run") / "workspace")
    metrics = [*TABLE_METRICS, {"beta_vae_score": FEW}, {"factor_vae_score": FEW}]
    training = TINY["training"] | {"steps": 60}
    run_inline(workspace, methods=["beta_vae"], seeds=1, training=training, metrics=metrics)
    ((run_id, settings),) = rows(workspace, "SELECT run_id, settings FROM runs")
    weights, _ = read_tensors(workspace.run(run_id) / WEIGHTS)
    model = restore_run(json.loads(settings)).trained_model((1, 8, 8), weights)
    stored = {"mean": {}, "sampled": {}}
    for kind, name, value in rows(workspace, "SELECT representation, metric, value FROM results"):
        stored[kind][name] = value
    return workspace.run(run_id), model, stored, metrics


@pytest.mark.parametrize("kind", ["mean", "sampled"])
def test_a_runs_table_and_encoder_give_its_stored_scores(run, kind):
    folder, model, stored, metrics = run
    scores = disbench.score_encoder(model.encode, SPRITES, metrics=metrics, representation=kind)
    assert scores == stored[kind] and None not in scores.values()
    names = ",".join(TABLE_METRICS)
    outcome = score_file(folder / REPRESENTATION, "--representation", kind, metrics=names)
    assert outcome.scores == {name: value for name, value in scores.items() if "vae" not in name}
    warnings = [line for line in outcome.messages.splitlines() if "Warning" in line]
    assert "Only 192 images" in warnings[0] and "100% of the test rows" in outcome.messages
    assert all(line.startswith("Warning: About ") for line in warnings)


def test_an_encoder_may_give_only_means_as_numpy_in_a_reused_buffer(run):
    _, model, stored, _ = run
    buffer = np.empty((512, 2), np.float32)

    def encoder(images):
        buffer[:] = model.encode(images)[0].numpy()
        return buffer

    metrics = ["mig", {"beta_vae_score": FEW}, {"mmd": {"seed": 1}}]
    with pytest.warns(UserWarning, match="No value for mmd: .* no logvar"):
        scores = disbench.score_encoder(encoder, SPRITES, metrics=metrics)
    assert scores == {name: stored["mean"].get(name) for name in scores}


def pixels(images):
    return images.flatten(1)[:, 26:30]


@pytest.mark.slow
def test_an_encoders_default_set_is_the_protocols_without_the_elbo(few_trees):
    scores = disbench.score_encoder(pixels, SPRITES)
    assert {"beta_vae_score", "factor_vae_score", "dci_completeness"} <= set(scores)
    assert "elbo" not in scores and None not in scores.values()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"encoder": lambda x: torch.nn.BatchNorm1d(4)(pixels(x))}, r"Call .eval\(\)"),
        ({"encoder": lambda x: pixels(x) + torch.randn(512, 4)}, "not samples"),
        ({"encoder": lambda x: x}, r"Return \[images, latents\]"),
        ({"encoder": lambda x: (pixels(x),) * 3}, r"means or \(means, logvars\)"),
        ({"encoder": lambda x: pixels(x).log()}, "mean_. = -inf for image"),
        ({"encoder": "model.pt"}, "should be a function"),
        ({"representation": "sampled"}, "returns logvars"),
        ({"metrics": "elbo"}, "decoder"),
        ({"dataset": "sprite"}, "Did you mean 'sprites'"),
        ({"dataset": {"sprites": {"resolution": [8, 16]}}}, "dataset.sprites.resolution"),
        ({"dataset": ["sprites", "dsprites"]}, "Give one name"),
        ({"device": "abacus"}, "device 'abacus'"),
    ],
)
def test_a_bad_encoder_call_is_refused(change, cause):
    with pytest.raises(disbench.InputError, match=cause):
        disbench.score_encoder(**{"encoder": pixels, "dataset": SPRITES, "metrics": "mig"} | change)


def test_the_documented_examples(tmp_path, monkeypatch):
    page = (ROOT / "docs/guides/scoring.md").read_text()
    blocks = dict(re.findall(r"```(python|sh)\n(.*?)```", page, re.DOTALL))
    monkeypatch.chdir(tmp_path)
    exec(blocks["python"], names := {})
    assert set(names["scores"]) == {"mig", "factor_vae_score"}
    first, second = (
        command(*shlex.split(line)[1:], cwd=tmp_path).stdout for line in blocks["sh"].splitlines()
    )
    assert json.loads(first)["mig"] > 0.95
    assert second.split() == ["factor_vae_score_table", "1"]
