"""Repeated images between training and test rows: their share, and `disjoint`."""

import numpy as np
import pytest

from disbench.benchmark.datasets.base import DATASETS
from disbench.benchmark.scoring.caveats import dataset_caveats, drawing_caveats
from disbench.benchmark.scoring.inference import Inference
from disbench.benchmark.scoring.metric import METRICS, ClassifierMetric, resolve_metrics
from disbench.studies.identity import metric_variant
from support.metrics import SMALL, FactorImages, LinearModel, metric, model_inputs, score

CLASSIFIERS = [name for name, kind in METRICS.all().items() if issubclass(kind, ClassifierMetric)]


def shares(caveats):
    """{score: percent of repeats}"""
    repeats = [(names, text) for names, text in caveats if "repeat images" in text]
    return {name: int(text.partition("%")[0]) for names, text in repeats for name in names}


def test_the_share_is_that_of_the_runs_table():
    table = Inference(LinearModel(np.eye(3)), FactorImages((30, 30, 30))).table()
    seen = set(map(tuple, table.factors[table.is_train]))
    repeated = np.mean([tuple(row) in seen for row in table.factors[~table.is_train]])
    found = shares(drawing_caveats([metric("dci"), metric("mig")], 27_000, {}))
    assert found == {"dci_informativeness": round(100 * repeated)}


def test_a_downstream_task_counts_only_the_rows_that_it_learns_from():
    found = shares(drawing_caveats([metric("downstream_trees")], 1_000, {}))
    assert "downstream_trees_10" not in found
    for size in (100, 1_000, 10_000):
        expected = 100 * (1 - 0.999**size)
        assert found[f"downstream_trees_{size}"] == pytest.approx(expected, abs=3)


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_every_classifier_warns_on_few_images_unless_it_is_disjoint(name):
    assert 100 in shares(drawing_caveats([metric(name)], 100, {})).values()
    ((_, text),) = drawing_caveats([metric(name, disjoint=True)], 100, {})
    assert text.startswith(f"Only 66 images stand behind the {metric(name).num_train:,} training")
    assert metric(name, disjoint=True).needs_model
    assert "disjoint" not in metric_variant(metric(name, disjoint=False)).settings


@pytest.mark.parametrize(
    ("name", "images"),
    [("dsprites", None), ("noisy_dsprites", None), ("shapes3d", None), ("cars3d", 17_568)],
)
def test_published_datasets_need_no_download(tmp_path, name, images):
    found = dataset_caveats(resolve_metrics(None), DATASETS.get(name)(), tmp_path)
    if images is None:
        assert found == []
    else:
        assert shares(found)["sap"] == pytest.approx(100 * -np.expm1(-10_000 / images), abs=2)


@pytest.mark.parametrize("jitter", [0, 0.001], ids=["fixed", "noisy"])
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_disjoint_tests_on_images_that_training_never_drew(monkeypatch, name, jitter):
    inputs = model_inputs(LinearModel(np.eye(3)), FactorImages((6, 6, 6), jitter))
    drawn, posteriors = {"train": set(), "test": set()}, inputs.inference.posteriors

    def recording(rows, seed, purpose):
        drawn["test" if "test" in purpose else "train"].update(rows.ravel())
        return posteriors(rows, seed, purpose)

    monkeypatch.setattr(inputs.inference, "posteriors", recording)
    inputs.kinds = ("mean",)
    sizes = SMALL | {"num_train": 60, "train_points": 50, "test_points": 50}
    assert metric(name, **sizes, disjoint=True).evaluate(inputs)[0].value is not None
    assert min(map(len, drawn.values())) > 30 and not drawn["train"] & drawn["test"]


def test_disjoint_brings_random_labels_down_to_chance():
    images = FactorImages((5, 5, 6))
    images.factors = np.random.default_rng(0).integers(3, size=(150, 2))
    inputs = model_inputs(LinearModel(np.eye(3) + 0.1), images)
    inputs.kinds = ("mean",)
    usual, apart = (
        metric("dci", num_train=800, num_test=400, disjoint=each).evaluate(inputs)[2].value
        for each in (False, True)
    )
    assert usual > 0.85 and apart == pytest.approx(1 / 3, abs=0.12)


def test_disjoint_leaves_perfect_codes_their_score():
    inputs = model_inputs(LinearModel(np.eye(3)), FactorImages((8, 8, 8)))
    assert score("factor_vae_score", inputs, **SMALL, disjoint=True).value == 1
