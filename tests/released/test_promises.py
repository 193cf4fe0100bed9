"""What was released keeps working. The files beside this one are only ever added to."""

import json
import tarfile

import numpy as np
import pytest
import torch

import disbench
from disbench.benchmark.training.stack import Stack
from disbench.storage.index.collector import open_index
from disbench.storage.workspace.files import FORMAT_VERSION
from disbench.storage.workspace.folder import Workspace
from disbench.studies.dispatch.estimate import estimate
from disbench.studies.dispatch.losses import read_losses
from support.released import INTERFACE, RELEASED, SAVED_STEPS, STUDY, interface, stored_scores
from support.studies import TINY, Inline, all_files, rows, run_inline, tiny_plan


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def old(request, tmp_path):
    with tarfile.open(RELEASED / f"workspace-{request.param}.tar.xz") as archive:
        archive.extractall(tmp_path / "old", filter="data")
    return Workspace.locate(tmp_path / "old" / "workspace")


def expected(workspace):
    return json.loads((workspace.root / "expected.json").read_text())


def test_every_released_name_is_still_offered(old):
    assert set(INTERFACE.read_text().splitlines()) - interface(old) == set()


def test_an_old_database_and_the_old_files_give_the_old_scores(old):
    assert stored_scores(old) == expected(old) != []
    with open_index(old, rebuild=True):
        pass
    assert stored_scores(old) == expected(old)


def test_an_old_workspace_opens_without_permission_to_write(old, monkeypatch):
    monkeypatch.setattr(Workspace, "writable", lambda _: False)
    before = (old.root / "disbench.sqlite").read_bytes()
    assert stored_scores(old) == expected(old)
    assert len(disbench.query("SELECT * FROM evaluations", old.root)) > 0
    assert read_losses(old, expected(old)[0][0])[1] == []  # as `status` does
    assert (old.root / "disbench.sqlite").read_bytes() == before


def test_plan_reads_an_old_workspace_and_leaves_it_as_it_is(old):
    before = all_files(old)
    needs = estimate(tiny_plan(**STUDY), old, Inline())
    assert (needs.done, needs.unscored, needs.steps) == (1, 0, 6 - SAVED_STEPS)
    longer = tiny_plan(**STUDY, training=TINY["training"] | {"steps": 8})
    assert estimate(longer, old, Inline()).continued == 0
    assert all_files(old) == before


def test_old_weights_and_tables_give_the_old_scores(old):
    ((run_id, stored),) = [(r[1], r[4]) for r in expected(old) if r[2:4] == ["mean", "gaussian_tc"]]
    run = disbench.load_run(run_id, workspace=old.root)
    from_encoder = disbench.score_encoder(run.encoder, run.dataset, metrics="gaussian_tc")
    for scores in (run.score("gaussian_tc"), from_encoder):
        assert scores["gaussian_tc"] == pytest.approx(stored, rel=1e-3)
    assert run.decoder(torch.zeros(1, 2)).shape == (1, 1, 8, 8)


def test_an_old_study_keeps_its_runs_and_resumes_its_checkpoint(old, workspace, monkeypatch):
    run_inline(workspace, **STUDY)
    steps, update = [], Stack.update
    monkeypatch.setattr(Stack, "update", lambda self: (steps.append(self.step), update(self))[1])
    status, orders = run_inline(old, **STUDY)
    assert status.counts["done"] == 2 and [len(order.runs) for order in orders] == [1]
    assert steps == list(range(SAVED_STEPS, 6))
    resumed, fresh = (
        disbench.load_run(orders[0].runs[0].run_id, workspace=w.root) for w in (old, workspace)
    )
    np.testing.assert_allclose(
        resumed.representation()["mean_0"], fresh.representation()["mean_0"], atol=1e-4
    )


def test_a_migrated_database_equals_a_rebuilt_one(old):
    queries = ("SELECT run_id, steps, lineage FROM runs ORDER BY 1", "SELECT * FROM evaluations")
    migrated = [sorted(rows(old, query), key=repr) for query in queries]
    assert {steps for _, steps, _ in migrated[0]} == {6} and migrated[1]
    with open_index(old, rebuild=True):
        pass
    assert [sorted(rows(old, query), key=repr) for query in queries] == migrated
