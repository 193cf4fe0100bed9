"""Studies on data that is no complete grid of binary images."""

import numpy as np
import pytest

from disbench.benchmark.datasets.catalog import Imported
from disbench.benchmark.datasets.prepared import Source
from disbench.benchmark.errors import InputError
from disbench.benchmark.scoring.metric import METRICS
from support.studies import Inline, rows, run_inline

SMALL = {"num_train": 200, "num_test": 100, "num_images": 100, "num_samples": 200}
ONE_RUN = {"methods": {"beta_vae": {"beta": 1}}, "seeds": 1, "training": {"steps": 2}}


def small(*names):
    return {
        name: {key: value for key, value in SMALL.items() if key in METRICS.get(name).model_fields}
        for name in names
    }


def results(workspace):
    query = "SELECT metric, value, reason FROM scores WHERE representation = 'mean'"
    return {metric: (value, reason) for metric, value, reason in rows(workspace, query)}


def test_unlabelled_data_gets_every_score_or_a_reason(workspace, data_folder):
    images = np.random.default_rng(0).integers(256, size=(50, 3, 9, 7), dtype=np.uint8)
    Imported.named("photos").prepared(data_folder).write(Source((3, 9, 7), {}, [images]))
    metrics = small(*METRICS.all())
    run_inline(workspace, datasets={"photos": {"resolution": 8}}, metrics=metrics, **ONE_RUN)
    found = results(workspace)
    assert found.keys() == {score for each in METRICS.all().values() for score in each.scores}
    assert all((value is None) == bool(reason) for value, reason in found.values())
    for name in ("elbo", "gaussian_tc", "mutual_information"):
        assert found[name][1] is None
    for name in ("mig", "sap", "irs", "dci_disentanglement", "beta_vae_score", "factor_vae_score"):
        assert "factors" in found[name][1]


def test_a_noisy_variant_trains_and_scores(workspace):
    grid = {"base": "sprites", "resolution": 8, "scales": 2, "orientations": 2, "positions": 4}
    metrics = small("mig", "factor_vae_score", "elbo")
    run_inline(workspace, datasets={"noisy_dsprites": grid}, metrics=metrics, **ONE_RUN)
    assert [reason for _, reason in results(workspace).values()] == [None] * 6


def test_missing_data_stops_a_study_before_anything_is_sent(workspace):
    target = Inline()
    with pytest.raises(InputError, match=r"(?s)data fetch dsprites.*data fetch cars3d"):
        run_inline(workspace, target, datasets=["color_dsprites", "cars3d"])
    assert not target.specs
    assert not workspace.runs.exists()
