"""Encoders as rows of a study. The plug-in is the example of docs/guides/encoders.md."""

import re

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from disbench.api.components import Plugin
from disbench.benchmark.datasets.catalog import open_dataset
from disbench.benchmark.errors import InputError
from disbench.benchmark.randomness import Streams
from disbench.storage.workspace.job_folder import JobFolder
from disbench.storage.workspace.results import REPRESENTATION
from disbench.studies.dispatch.estimate import estimate
from disbench.studies.job.tables import read_table
from disbench.studies.launch import launch
from support import ROOT
from support.plugins import write_example
from support.slurm import ScriptedSlurm, submit
from support.studies import TINY, Inline, do_job, rows, run_inline, tiny_plan

PAGE = (ROOT / "docs/guides/encoders.md").read_text(encoding="utf-8")
(EXAMPLE,) = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
BASELINES = ["random_network", {"pixel_pca": {"pca": [2, 3]}}, "true_factors"]
VOTES = {"factor_vae_score": {"num_train": 50, "num_test": 50}}
LOADS = "        network.load_state_dict(load_file(self.weights))\n"
SETTING = '    weights: Path = "weights.safetensors"\n'
FIXED_FILE = {SETTING: "", "self.weights": '"weights.safetensors"'}


def write_weights(path, seed=0, pixels=64):
    matrix = torch.randn(6, pixels, generator=torch.Generator().manual_seed(seed))
    save_file({"1.weight": matrix, "1.bias": torch.zeros(6)}, path)
    return matrix


def write_plugin(folder, edits=None):
    source = EXAMPLE
    for old, new in (edits or {}).items():
        assert old in source
        source = source.replace(old, new)
    (folder / "mine.py").write_text(source, encoding="utf-8")
    return folder / "mine.py"


def own_study(folder, weights):
    encoders = {"my_encoder": {"weights": str(weights)}}
    return {"plugins": [str(write_plugin(folder))], "methods": [], "encoders": encoders}


def encoder_ids(**changes):
    runs = tiny_plan(encoders=BASELINES, **changes).runs
    return {run.run_id: run.method for run in runs if run.strength is None}


def test_only_a_seeded_encoder_gets_the_seeds():
    plan = tiny_plan(encoders=BASELINES, methods=[], seeds=[3, 4, 5], exclude={"seed": [0, 5]})
    assert [(run.method, run.seed, run.axes) for run in plan.runs] == [
        ("random_network", 3, {"encoder.pca": None}),
        ("random_network", 4, {"encoder.pca": None}),
        ("pixel_pca", 0, {"encoder.pca": 2}),
        ("pixel_pca", 0, {"encoder.pca": 3}),
        ("true_factors", 0, {"encoder.pca": None}),
    ]


def test_ids_hold_only_what_decides_the_codes():
    ids, model = encoder_ids(), TINY["model"]
    assert encoder_ids(training={"steps": [7, 8]}, priors=["normal", "sparse"]) == ids
    assert encoder_ids(model=model | {"likelihood": ["bernoulli", "gaussian"]}) == ids
    wider = encoder_ids(model=model | {"width": 9})
    assert {wider[each] for each in wider.keys() - ids} == {"random_network"}


def test_encoders_are_scored_on_the_rows_of_the_trained_runs(workspace):
    changes = {"encoders": BASELINES, "methods": ["beta_vae"], "seeds": 1}
    changes |= {"metrics": [VOTES, {"elbo": {"num_images": 8}}], "evaluate": {"every": 3}}
    assert estimate(tiny_plan(**changes), workspace, Inline()).missing == 5
    run_inline(workspace, **changes)
    first, *others = (read_table(path) for path in workspace.runs.glob(f"*/*/{REPRESENTATION}"))
    assert [np.array_equal(each.factors, first.factors) for each in others] == [True] * 4
    query = """SELECT latent_dim, metric, representation, value, reason IS NOT NULL FROM results
        WHERE method = 'true_factors' AND metric IN ('elbo', 'factor_vae_score') ORDER BY 2, 3"""
    assert list(map(tuple, rows(workspace, query))) == [
        (5, "elbo", "mean", None, True),
        (5, "factor_vae_score", "mean", 1.0, False),
        (5, "factor_vae_score", "sampled", None, True),
    ]
    assert not run_inline(workspace, **changes)[1]


def test_weights_count_by_content_and_may_move(workspace, tmp_path):
    path, moved = tmp_path / "a.safetensors", tmp_path / "b.safetensors"
    matrix = write_weights(path)
    run_inline(workspace, **own_study(tmp_path, path))
    (stored,) = workspace.runs.glob(f"*/*/{REPRESENTATION}")
    table, data = (
        read_table(stored),
        open_dataset("sprites", TINY["datasets"]["sprites"], torch.device("cpu")),
    )
    row = np.flatnonzero((data.factors == table.factors[0]).all(axis=1))
    image = data.images(torch.from_numpy(row), Streams.of(0)).flatten()
    np.testing.assert_allclose(table.mean[0], matrix @ image, atol=1e-5)

    path.rename(moved)
    _, (spec,) = run_inline(workspace, **own_study(tmp_path, moved), metrics=VOTES)
    assert not spec.trains
    assert rows(workspace, "SELECT count(value) FROM results")[0][0] == 1
    write_weights(moved, seed=1)
    assert tiny_plan(**own_study(tmp_path, moved)).runs[0].run_id != stored.parent.name


def test_a_job_refuses_weights_that_changed_since_the_launch(workspace, tmp_path):
    write_weights(path := tmp_path / "a.safetensors")
    target = Inline(hold=True)
    launch(tiny_plan(**own_study(tmp_path, path)), workspace, target, True).advance()
    write_weights(path, seed=1)
    end = do_job(target.held[0])
    assert end.outcome == "refused" and "not the ones that were planned" in end.error
    assert not list(workspace.runs.glob("*/*"))


def test_a_cluster_job_needs_only_the_workspace_and_the_weights(workspace, tmp_path, monkeypatch):
    write_weights(path := tmp_path / "a.safetensors")
    slurm, study = ScriptedSlurm(monkeypatch), own_study(tmp_path, path)
    submit(workspace, study=study, device="cpu")
    slurm.forget()
    (tmp_path / "mine.py").unlink()
    ((_, (_, job_id)),) = slurm.tasks.values()
    folder = JobFolder(workspace, job_id)
    do_job(folder, folder.read_spec().model_copy(update={"software": None}))
    assert rows(workspace, "SELECT status, latent_dim FROM runs")[0] == ("done", 6)


@pytest.mark.parametrize(
    ("edits", "words"),
    [
        ({}, None),
        ({LOADS: ""}, "depend on the seed"),
        ({SETTING: SETTING + "    seeded = True\n"}, "copies of one"),
        ({"weights: Path": "weights: str"}, "Write `weights: Path`"),
        (FIXED_FILE, "no setting of type Path"),
        (FIXED_FILE | {"return network": "return lambda x: network(x)"}, "no setting of type Path"),
        ({"return network": "return lambda x: network(x - x.mean(0))"}, "two different codes"),
    ],
)
def test_check_finds_what_would_give_wrong_results(tmp_path, monkeypatch, edits, words):
    monkeypatch.chdir(tmp_path)
    write_weights(tmp_path / "weights.safetensors", pixels=3 * 64 * 64)
    ((_, contracts),) = Plugin(write_plugin(tmp_path, edits)).check()
    problems = [problem for _, problem in contracts if problem]
    assert [words in each for each in problems] == [True] * bool(words)


def test_a_method_may_have_the_name_of_a_shipped_encoder(tmp_path):
    path = write_example(tmp_path, "warm_up", {'"warm_up_vae"': '"pixel_pca"'})
    study = {"plugins": [str(path)], "methods": ["pixel_pca"]}
    assert not tiny_plan(**study).definition.declarations.method("pixel_pca").is_encoder
    with pytest.raises(InputError, match="under both"):
        tiny_plan(**study, encoders=["pixel_pca"])


@pytest.mark.parametrize(
    ("encoders", "words"),
    [
        ("pixel_pcb", "pixel_pca"),
        ({"pixel_pca": {"pca": 65}}, "only 64 latents"),
        ({"pixel_pca": {"training": {"steps": 1}}}, "unknown key 'training'"),
        ("huggingface", "model is required"),
    ],
)
def test_mistakes_are_refused_in_planning(encoders, words):
    with pytest.raises(InputError, match=words):
        tiny_plan(encoders=encoders)
