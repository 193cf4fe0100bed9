"""What was released keeps working. The files beside this one are only ever added to."""

import json
import tarfile

import alembic.command
import numpy as np
import pytest
import sqlalchemy as sa
import torch

import disbench
from disbench.benchmark.training.stack import Stack
from disbench.storage.index import database
from disbench.storage.index.collector import open_index
from disbench.storage.index.database import connect, database_url
from disbench.storage.index.schema import VERSION_TABLE
from disbench.storage.workspace.files import FORMAT_VERSION, read_header, read_parquet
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


def move_to_postgres(old, monkeypatch):
    """The first release's tables and rows, with a view and a grant of the user's own."""
    file = sa.URL.create("sqlite", database=str(old.root / "disbench.sqlite"))
    with connect(file) as source, connect(database_url(old)) as db:
        with monkeypatch.context() as patch:
            upgrade = alembic.command.upgrade
            patch.setattr(alembic.command, "upgrade", lambda config, _: upgrade(config, "1"))
            patch.setattr(database, "create_views", lambda _: None)
            database.migrate(db)
        stored, made = sa.MetaData(), sa.MetaData()
        stored.reflect(source)
        made.reflect(db)
        for name in set(stored.tables) - {VERSION_TABLE}:
            for row in source.execute(stored.tables[name].select()).mappings():
                db.execute(made.tables[name].insert().values(**row))
        db.exec_driver_sql("CREATE VIEW mine AS SELECT mig FROM results_wide, results")
        db.exec_driver_sql("GRANT SELECT ON results_wide TO PUBLIC")
        db.commit()


def test_a_migrated_database_equals_a_rebuilt_one(old, each_database, monkeypatch):
    if each_database == "postgres":
        move_to_postgres(old, monkeypatch)
    relations = ("runs", "evaluations", "results_wide", "matrix_entries", "loss_terms")
    queries = [f"SELECT * FROM {name}" for name in relations]
    migrated = [sorted(rows(old, query), key=repr) for query in queries]
    assert all(migrated) and stored_scores(old) == expected(old)
    assert rows(old, "SELECT DISTINCT steps FROM runs") == [(6,)]

    (folder,) = old.runs.glob("*/*")
    last = read_parquet(folder / "curves.parquet")[0].to_pylist()[-1]
    scores = {row[2]: row[4] for row in expected(old) if row[3] == "mig"}
    assert sorted(rows(old, "SELECT representation, mig, train_kl FROM results_wide")) == [
        (kind, scores[kind], last["kl"]) for kind in ("mean", "sampled")
    ]
    names = read_header(folder / "representation.parquet")["factor_names"]
    factors = "SELECT DISTINCT factor_index, factor FROM matrix_entries ORDER BY 1"
    assert rows(old, factors) == list(enumerate(names))
    size = sum(path.stat().st_size for path in folder.glob("*.parquet"))
    assert rows(old, "SELECT sum(bytes) FROM runs") == [(size,)]
    if each_database == "postgres":
        granted = "has_table_privilege('public', 'results_wide', 'SELECT')"
        assert rows(old, f"SELECT count(mig) > 0, {granted} FROM mine") == [(True, True)]

    with open_index(old, rebuild=True):
        pass
    assert [sorted(rows(old, query), key=repr) for query in queries] == migrated
