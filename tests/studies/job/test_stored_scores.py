"""Matrices, and scores that compare the seeds of a setting."""

import json

import numpy as np
import pandas as pd
import pytest

from disbench.benchmark.scoring.inputs import MetricInputs
from disbench.benchmark.scoring.metric import METRICS
from disbench.benchmark.scoring.representation import Representation
from disbench.storage.index.collector import reading
from disbench.storage.index.study_results import load_results
from disbench.studies.dispatch.estimate import estimate
from disbench.studies.job import training
from support.studies import Inline, rows, run_inline, tiny_plan

UDR = "SELECT run_id, strength, value FROM results WHERE metric = 'udr' AND representation = 'mean'"
TRAINING = {"steps": 60, "batch_size": 16, "learning_rate": 1e-2}


def table(workspace, run_id):
    return pd.read_parquet(workspace.run(run_id) / "representation.parquet")


def test_the_stored_r2_matrix_is_the_tables(workspace, each_database):
    run_inline(workspace, metrics=["sap_continuous", "mig"], seeds=1)
    names = rows(workspace, "SELECT name, count(*) FROM matrices GROUP BY 1 ORDER BY 1")
    assert names == [("mutual_information", 4), ("r2", 4)]
    query = "SELECT run_id, entries FROM matrices WHERE name = 'r2' AND representation = 'mean'"
    for run_id, entries in rows(workspace, query):
        train = table(workspace, run_id).query("split == 'train'").drop(columns="split")
        expected = train.corr().filter(like="mean_", axis=0).filter(like="factor_") ** 2
        np.testing.assert_allclose(json.loads(entries), expected, atol=1e-6)


def test_udr_compares_exactly_the_seeds_of_each_setting(workspace, each_database):
    methods = {"beta_vae": {"beta": [0.1, 0.2]}}
    study = {"metrics": ["udr", "mig"], "training": TRAINING, "methods": methods}
    for seeds in (2, 3):
        status, specs = run_inline(workspace, seeds=seeds, **study)
        assert [spec.trains for spec in specs] == [True, False] and not status.unscored
        found = rows(workspace, UDR)
        assert len(found) == 2 * seeds
        tables = {
            key: Representation.from_columns(dict(table(workspace, key))) for key, *_ in found
        }
        for run_id, strength, value in found:
            peers = [tables[key] for key, other, _ in found if other == strength and key != run_id]
            inputs = MetricInputs(tables[run_id], inference=None, peers=peers.copy)
            assert value > 0 and value == pytest.approx(
                METRICS.get("udr")().evaluate(inputs)[0].value
            )
    with reading(workspace) as db:
        scores = load_results(workspace, db, "tiny").scores
    assert sorted(scores.query("metric == 'udr' and representation == 'mean'").value) == sorted(
        value for *_, value in found
    )
    stored = rows(workspace, "SELECT settings FROM scores WHERE metric = 'udr'")
    assert {len(json.loads(settings)["peers"]) for (settings,) in stored} == {1, 2}
    assert estimate(tiny_plan(seeds=4, **study), workspace, Inline()).unscored == 6
    assert run_inline(workspace, seeds=2, **study)[1] == []


def test_a_failed_seed_holds_udr_back_without_stalling_the_study(workspace, monkeypatch):
    study = {"metrics": ["udr"], "methods": ["beta_vae"]}
    run_inline(workspace, seeds=2, **study)
    with monkeypatch.context() as patch:
        patch.setattr(training, "train", lambda *_: 1 / 0)
        status, specs = run_inline(workspace, seeds=3, **study)
    assert (len(specs), status.counts["failed"], status.unscored) == (1, 1, 2)
    assert rows(workspace, UDR) == []
    run_inline(workspace, seeds=3, **study)
    assert len(rows(workspace, UDR)) == 3
