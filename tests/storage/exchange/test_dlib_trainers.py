"""Results of disentanglement_lib's other trainers, and of steps under other names."""

import json

import pytest

from disbench.storage.exchange.importers.dlib.results import read_dlib
from disbench.storage.index.collector import open_index
from disbench.storage.index.study_view import StudyView
from support.importing import evaluation, import_dlib

NO_VAE = dict.fromkeys(("model.name", "vae.beta", "model.model_num"))


def renamed(row, **steps):
    for old, new in steps.items():
        row = {new + k.removeprefix(old) if k.startswith(old) else k: v for k, v in row.items()}
    return row


def read(folder, rows):
    (path := folder / "results.json").write_text(json.dumps(rows))
    return read_dlib(path).runs


def semi_supervised(model_seed, data_seed):
    train = NO_VAE | {"model.model": "@s2_vae", "s2_vae.beta": "2", "s2_vae.gamma_sup": "8"}
    train |= {"model.random_seed": None, "model.model_seed": str(model_seed)}
    train |= {"model.unsupervised_data_seed": "7", "model.supervised_data_seed": str(data_seed)}
    return evaluation(train=train)


@pytest.mark.parametrize(
    "steps",
    [{"train": "train_final"}, {"train": "fit", "postprocess": "pp", "evaluation": "score"}],
)
def test_steps_may_have_any_name(tmp_path, steps):
    row = evaluation(kind="sampled", seed=3) | {"train_results.elbo": -40.0}
    ((run, scores),) = read(tmp_path, [renamed(row, **steps)]).items()
    assert run[:4] == ("dsprites", "beta_vae", 4, 3)
    values = {(variant.name, kind): score.value for (variant, kind), score in scores.items()}
    assert values == {("mig", "sampled"): 0.25, ("elbo", "mean"): -40}


def test_one_aggregate_may_mix_the_names(tmp_path):
    rows = [evaluation(seed=0), renamed(evaluation(seed=1), train="train_final")]
    keys = {key for row in rows for key in row}
    runs = read(tmp_path, [dict.fromkeys(keys) | row for row in rows])
    assert [run[1:4] for run in runs] == [("beta_vae", 4, 0), ("beta_vae", 4, 1)]


def test_a_second_training_step_tells_runs_apart(tmp_path):
    tuned = {"tune_config.model.model": "@vae()"}
    runs = read(tmp_path, [evaluation() | tuned | {"tune_config.vae.beta": b} for b in "12"])
    assert [dict(run.settings)["tune/vae.beta"] for run in runs] == [1, 2]


def test_the_semi_supervised_trainers_seeds_pool(tmp_path, workspace):
    rows = [semi_supervised(seed, seed + 10) for seed in (1, 2)]
    settings = (("method.gamma_sup", 8), ("model.latent_dim", 10))
    assert [run[1:5] for run in read(tmp_path, rows)] == [
        ("s2_vae", 2, s, settings) for s in (1, 2)
    ]
    change = import_dlib(workspace, [*rows, semi_supervised(1, 99)])
    assert (change.runs, change.axes) == (3, ["model.supervised_data_seed"])
    with open_index(workspace) as index:
        declarations = StudyView.of(index.db, "old").definition.declarations
    assert declarations.method("s2_vae").supervision == "labels"


@pytest.mark.parametrize("key", ["group_vae_argmax.beta", "group_vae.beta"])
def test_the_weak_trainer(tmp_path, key):
    train = NO_VAE | {"model.model": "@group_vae_argmax()", key: "6", "dynamics.k": "1"}
    (run,) = read(tmp_path, [evaluation(seed=2, train=train)])
    assert run[1:5] == ("group_vae_argmax", 6, 2, (("dynamics.k", 1), ("model.latent_dim", 10)))


def test_a_validation_is_found_in_a_folder_and_is_not_the_evaluation(tmp_path):
    config = {"evaluation.name": None, "validation.name": "'mig'"}
    config |= {"validation.validation_fn": "@mig_validation"}
    row = renamed(evaluation(config=config), evaluation="validation")
    (folder := tmp_path / "mig/results/aggregate").mkdir(parents=True)
    (folder / "validation.json").write_text(json.dumps(row))
    (folder / "train_final.json").write_text(json.dumps({"train_final_config.model.name": "'x'"}))
    (scores,) = read_dlib(tmp_path).runs.values()
    assert [variant.name for variant, _ in scores] == ["mig_validation.discrete_mig"]
