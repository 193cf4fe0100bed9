import json
import math
import zipfile

import pandas as pd
import pytest

from disbench.storage.errors import StorageError
from disbench.storage.exchange.importers.dlib import files
from support.importing import evaluation, import_dlib, select

NO_VAE = {"vae.beta": None, "model.model": None}


def test_the_real_aggregated_file(workspace, shared):
    path = shared / "data/dlib-results/unsupervised.json"
    change = import_dlib(workspace, path)
    assert change.runs == 95
    assert change.axes == [f"{p}.num_parameters_scale" for p in ("conv_encoder", "deconv_decoder")]
    [(mean,)] = select(workspace, "avg(value)", "metric = 'mig' AND representation = 'mean'")
    assert mean == pytest.approx(0.0739, abs=5e-5)
    assert select(workspace, "DISTINCT dataset, method, strength, seed") == [
        ("dsprites", "beta_vae", strength, 0) for strength in (0.125, 1.0, 8.0)
    ]
    given = pd.read_json(path, precise_float=True)
    for key, name in [("eval_accuracy", "factor_vae_score"), ("SAP_score", "sap")]:
        stored = [value for (value,) in select(workspace, "value", f"metric = '{name}'")]
        assert sorted(stored) == sorted(given[f"evaluation_results.{key}"].dropna())


def test_the_real_single_file(workspace, shared):
    import_dlib(workspace, shared / "data/dlib-results/evaluation.json")
    assert select(workspace, "DISTINCT dataset, method, strength, latent_dim") == [
        ("dummy_data", "factor_vae", 10, 10)
    ]
    assert dict(select(workspace, "metric, value")) == pytest.approx(
        {
            "gaussian_tc": 1.11993962,
            "wasserstein_correlation": 0.000247696104,
            "mutual_information": 1.88512418,
            "kl": 0.0182831585,
            "reconstruction_loss": 2839.12646,
            "elbo": -2839.14475,
        }
    )


def protocol():
    def downstream(few, many):
        accuracies = {"100:mean_test_accuracy": few, "10000:mean_test_accuracy": many}
        return accuracies | {"100:mean_train_accuracy": 1, "100:test_accuracy_factor_0": 1}

    dci = {"disentanglement": 0.4, "completeness": 0.5, "informativeness_test": 0.6}
    rows = [
        evaluation("beta_vae_sklearn", {"eval_accuracy": 0.123456789012345, "train_accuracy": 1}),
        evaluation("factor_vae_metric", {"eval_accuracy": 0.2, "num_active_dims": 10}),
        evaluation("mig", {"discrete_mig": math.nan}),
        evaluation("mig", {"discrete_mig": 0.3}, kind="sampled"),
        evaluation("dci", dci | {"informativeness_train": 1}),
        evaluation(
            "modularity_explicitness", {"modularity_score": 1, "explicitness_score_test": 0}
        ),
        evaluation("downstream_task_boosted_trees", downstream(0.2, 0.8)),
        evaluation("downstream_task_logistic_regression", downstream(0.3, 0.6)),
        evaluation("irs", {"IRS": 0.7, "num_active_dims": -3.2}),
        evaluation("own", {"eval_accuracy": 0.9, "matrix": [[1]]}),
    ]
    return [row | {"train_results.elbo": -50.0, "train_results.loss": 9} for row in rows]


def write_folder(root, rows):
    for number, row in enumerate(rows):
        path = root / f"0/metrics/mean/m{number}/results/aggregate/evaluation.json"
        path.parent.mkdir(parents=True)
        path.write_text(json.dumps(row), encoding="utf-8-sig")
    return root


def write_form(form, folder):
    if form == "folder":
        return write_folder(folder, protocol())
    folder.mkdir()
    if form == "zips":
        for number, row in enumerate(protocol()):
            with zipfile.ZipFile(folder / f"{number}.zip", "w") as archive:
                archive.writestr("0/m/results/aggregate/evaluation.json", json.dumps(row))
                archive.writestr("0/model/tf_checkpoint/model.ckpt", b"\x80\x02")
                archive.writestr("__MACOSX/0/._evaluation.json", b"\0")
        return folder
    options = {"orient": "records", "lines": True} if form == "lines" else {"orient": form}
    pd.DataFrame(protocol()).to_json(folder / "all.json", **options)
    return folder / "all.json"


@pytest.mark.parametrize("form", ["folder", "zips", "columns", "records", "index", "lines"])
def test_every_form_gives_the_same_scores(workspace, tmp_path, form):
    change = import_dlib(workspace, write_form(form, tmp_path / "given"))
    assert dict(select(workspace, "metric, value", "representation = 'mean'")) == pytest.approx(
        {
            "beta_vae_score": 0.123456789,
            "factor_vae_score": 0.2,
            "mig": None,
            "dci_disentanglement": 0.4,
            "dci_completeness": 0.5,
            "dci_informativeness": 0.6,
            "modularity": 1,
            "explicitness": 0,
            "downstream_trees_100": 0.2,
            "downstream_trees_10000": 0.8,
            "downstream_trees_efficiency": 0.25,
            "downstream_logistic_100": 0.3,
            "downstream_logistic_10000": 0.6,
            "downstream_logistic_efficiency": 0.5,
            "irs": 0.7,
            "own.eval_accuracy": 0.9,
            "elbo": -50,
        }
    )
    assert select(workspace, "metric, value", "representation = 'sampled'") == [("mig", 0.3)]
    assert select(workspace, "metric", "reason LIKE '%NaN%'") == [("mig",)]
    assert any("left out" in note and "matrix" in note for note in change.notes)
    again = import_dlib(workspace, protocol())  # with all digits
    assert (again.runs, again.new_runs, again.new_scores) == (1, 0, 0)


def test_what_was_trained_counts_and_not_a_stale_name(workspace):
    dip = {"model.name": "'dip_vae_i'", "model.model": "@dip_vae()", "dip_vae.lambda_od": "5"}
    trainings = [
        NO_VAE | dip | {"dip_vae.dip_type": "'ii'"},
        {"model.model": "@factor_vae()", "factor_vae.gamma": "10"},  # beside vae.beta = 4
    ]
    import_dlib(workspace, [evaluation(train=train) for train in trainings])
    assert select(workspace, "method, strength") == [("dip_vae_ii", 5), ("factor_vae", 10)]


def test_methods_and_strengths(workspace):
    dip = {"model.model": "@dip_vae()", "dip_vae.lambda_od": "5.0"}
    trainings = [
        {"model.name": "beta_vae", "vae.beta": 4, "model.model_dir": "'/a'"},
        {"model.name": "''", "model.model_num": "77"},  # the same run again
        NO_VAE | dip | {"model.name": "'dip_vae_i'", "dip_vae.lambda_d_factor": "10.0"},
        NO_VAE | dip | {"dip_vae.dip_type": "'ii'", "dip_vae.lambda_d_factor": "1.0"},
        NO_VAE | {"model.name": "u'annealed_vae'", "annealed_vae.c_max": "25", "annealed_vae.a": 1},
        NO_VAE | {"model.name": None, "model.model": "@Own()", "Own.gamma": "3"},
        NO_VAE | {"model.name": "'two'", "two.a": "1", "two.b": "2"},
    ]
    change = import_dlib(workspace, [evaluation(train=train) for train in trainings])
    assert select(workspace, "method, strength") == [
        ("Own", 3),
        ("annealed_vae", 25),
        ("beta_vae", 4),
        ("dip_vae_i", 5),
        ("dip_vae_ii", 5),
        ("two", None),
    ]
    assert change.axes == []


def test_a_setting_that_differs_later_becomes_an_axis(workspace):
    assert import_dlib(workspace, [evaluation(seed=0), evaluation(seed=1)]).axes == []
    import_dlib(workspace, [evaluation(train={"encoder.num_latent": "20"})])
    found = select(workspace, "latent_dim, seed, axes")
    assert [(*row[:2], json.loads(row[2])) for row in found] == [
        (size, seed, {"model.latent_dim": size}) for size, seed in [(10, 0), (10, 1), (20, 0)]
    ]


def test_unlike_evaluations_are_not_pooled(workspace):
    def mig(seed, rows):
        config = {"mig.num_train": str(rows), "evaluation.random_seed": str(seed)}
        return evaluation(results={"discrete_mig": rows / 10_000}, seed=seed, config=config)

    change = import_dlib(workspace, [mig(0, 100), mig(0, 1000), mig(1, 1000)])
    assert "mig.num_train = 100 instead of 1000" in change.notes[0]
    import_dlib(workspace, [mig(2, 100), mig(3, 100)])
    assert select(workspace, "metric, value, seed") == [
        *(("mig", 0.1, seed) for seed in (0, 1)),
        *(("mig_variant_2", 0.01, seed) for seed in (0, 2, 3)),
    ]


def test_unnamed_evaluations_are_known_by_their_function(workspace):
    def unnamed(function, results, **config):
        return evaluation("", results, config={"evaluation.evaluation_fn": function, **config})

    logistic = {"predictor.predictor_fn": "@logistic_regression_cv"}
    rows = [
        unnamed("@factor_vae_score", {"eval_accuracy": 0.1}),
        unnamed("@sap_score", {"SAP_score": 0.2}, **{"sap_score.continuous_factors": "True"}),
        unnamed("@downstream_task", {"10:mean_test_accuracy": 0.3}, **logistic),
        unnamed("@better_mig", {"discrete_mig": 0.4}),
    ]
    import_dlib(workspace, rows)
    assert dict(select(workspace, "metric, value")) == {
        "factor_vae_score": 0.1,
        "sap_continuous": 0.2,
        "downstream_logistic_10": 0.3,
        "better_mig.discrete_mig": 0.4,
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not whole JSON"),
        (json.dumps(evaluation()).encode()[:-9], "not whole JSON"),
        (b"[]", "no results"),
        (b'{"a": 1}', "not a result of disentanglement_lib"),
        (b'{"a": 1, "a": 2}', "two values"),
        (b"PK\x03\x04", "damaged or encrypted zip"),
        ([evaluation(results={"discrete_mig": "high"})], "'high', but should be a number"),
        ([evaluation(train={"dataset.name": None})], "names no dataset"),
        ([evaluation(train={"model.random_seed": "1.5"})], "seed is 1.5"),
        ([evaluation(train={"vae.beta": "'x'"})], "vae.beta is 'x'"),
        (
            [evaluation(), evaluation(results={"discrete_mig": 1})],
            r"0.25 in .*row 0.*1.0 in .*row 1",
        ),
    ],
)
def test_bad_files_are_refused(workspace, tmp_path, content, message):
    path = tmp_path / "bad.json"
    path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    with pytest.raises(StorageError, match=message):
        import_dlib(workspace, path)
    assert not workspace.exists()


def test_limits(workspace, tmp_path, monkeypatch):
    with pytest.raises(StorageError, match=r"holds no evaluation\.json"):
        import_dlib(workspace, tmp_path)
    folder = write_form("zips", tmp_path / "zips")
    monkeypatch.setattr(files, "MAX_FILES", 3)
    with pytest.raises(StorageError, match="limit of 3 result files"):
        import_dlib(workspace, folder)
    monkeypatch.setattr(files, "MAX_MEMBER_BYTES", 100)
    with pytest.raises(StorageError, match=r"evaluation\.json is over the limit"):
        import_dlib(workspace, folder / "0.zip")
