import json
import math
import re
import shutil

import pyarrow as pa
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from disbench.storage.errors import StorageError
from disbench.storage.index.collector import open_index, reading
from disbench.storage.index.database import connect, database_url
from disbench.storage.index.schema import VERSION_TABLE, metadata
from disbench.storage.index.sql import run_query
from disbench.storage.index.study_results import load_results
from disbench.storage.index.study_view import StudyView
from disbench.storage.workspace import records
from disbench.storage.workspace.files import read_parquet, write_parquet
from disbench.storage.workspace.folder import Workspace
from disbench.studies.launch import launch
from support.studies import TINY, Inline, rows, run_inline, tiny_plan

pytestmark = pytest.mark.usefixtures("each_database")


def everything(workspace):
    names = [*metadata.tables, "results", "results_wide", "evaluations", "matrix_entries"]
    with reading(workspace) as db:
        found = {name: db.exec_driver_sql(f"SELECT * FROM {name}").all() for name in names}
    return {name: sorted(each, key=repr) for name, each in found.items()}


@pytest.fixture
def eventful(workspace):
    """Two revisions, a second study, diverged runs, a cancellation and a retry."""
    run_inline(workspace)
    run_inline(workspace, methods={"beta_vae": {"beta": [1, 1e39]}}, metrics=["mig"])
    run_inline(workspace, name="other", seeds=1)
    with open_index(workspace) as index:
        index.decide(records.Cancellation(study="tiny"))
        index.decide(records.Retry(study="tiny"))
        index.decide(records.Cancellation(study="other"))
    return workspace


def test_migrations_make_the_declared_schema(workspace):
    workspace.create()
    with open_index(workspace) as index:
        options = {"version_table": VERSION_TABLE}
        options["include_name"] = lambda name, *_: not re.fullmatch(r"score_\d+", name or "")
        context = MigrationContext.configure(index.db, opts=options)
        assert compare_metadata(context, metadata) == []


def test_collecting_again_and_rebuilding_change_no_row(eventful):
    before = everything(eventful)
    empty = {name for name, found in before.items() if not found}
    assert empty <= {"failures", "intermediate_scores", "study_evaluations", "discarded"}
    with open_index(eventful) as index:
        assert index.collected == 0
        index.db.execute(sa.text("DROP TABLE scored_runs"))
        index.db.commit()
    with open_index(eventful, rebuild=True) as index:
        assert index.collected > 0
    assert everything(eventful) == before


def test_a_moved_workspace_works(workspace, tmp_path):
    run_inline(workspace)
    before = everything(workspace)
    moved = Workspace.locate(shutil.move(workspace.root, tmp_path / "it's moved? 100% #1"))
    assert everything(moved) == before
    assert run_inline(moved, seeds=3)[0].counts["done"] == 6


def test_a_deleted_run_keeps_its_scores_until_it_is_trained_again(workspace):
    run_inline(workspace)
    before = everything(workspace)
    shutil.rmtree(next(workspace.runs.glob("*/*")))
    assert everything(workspace) == before
    with open_index(workspace, rebuild=True) as index:
        assert index.db.scalar(sa.text("SELECT count(bytes) FROM runs")) == 3
    # Its size, its loss terms and its factors' names were only in its folder.
    lost = {"runs", "loss_terms", "run_factors", "wide_rows", "results_wide"}
    assert {name for name, found in everything(workspace).items() if found != before[name]} == lost
    run_inline(workspace, metrics=[])  # new weights, which the old scores do not describe
    for rebuild in (False, True):
        with open_index(workspace, rebuild):
            pass
        assert rows(workspace, "SELECT count(*) FROM scores") == [(6,)]


def test_runs_that_come_back_bring_their_scores(workspace, tmp_path):
    run_inline(workspace)
    before = rows(workspace, "SELECT * FROM scores ORDER BY 1, 2, 3, 4")
    shutil.move(workspace.runs, tmp_path / "away")
    launch(tiny_plan(), workspace, Inline(), retry=True)
    assert rows(workspace, "SELECT count(*) FROM results") == [(0,)]
    shutil.move(tmp_path / "away", workspace.runs)
    assert rows(workspace, "SELECT * FROM scores ORDER BY 1, 2, 3, 4") == before


def test_a_spot_check_finds_truncated_and_replaced_results(
    workspace, tmp_path, monkeypatch, caplog
):
    with monkeypatch.context() as patch:
        patch.delenv("DISBENCH_DB", raising=False)
        run_inline(other := Workspace.locate(tmp_path / "other"))
    run_inline(workspace)
    replaced, truncated, *_ = workspace.runs.glob("*/*")
    shutil.copytree(other.run(replaced.name), replaced, dirs_exist_ok=True)
    (truncated / "curves.parquet").write_bytes(b"PAR1")
    with open_index(workspace) as index:
        index.spot_check()
    assert f"damaged curves.parquet, such as {truncated}" in caplog.text
    assert rows(workspace, "SELECT DISTINCT status FROM runs") == [("done",)]
    unscored = "SELECT run_id FROM runs EXCEPT SELECT run_id FROM scores"
    assert rows(workspace, unscored) == [(replaced.name,)]


def test_text_that_a_database_cannot_hold_is_mended(workspace):
    run_inline(workspace, description="a\0b\ud800c")
    with open_index(workspace) as index:
        assert load_results(workspace, index.db, "tiny").description == "a?b?c"


def test_a_truncated_score_file_is_named_and_its_scores_are_redone(workspace, caplog):
    run_inline(workspace)
    (path,) = records.work_folder(workspace).glob("*.scores.parquet")
    path.write_bytes(path.read_bytes()[:50])
    with open_index(workspace, rebuild=True):
        assert f"{path} is damaged" in caplog.text
    (order,) = run_inline(workspace)[1]
    assert not order.trains and rows(workspace, "SELECT count(*) FROM scores") == [(8,)]


def test_late_scores_arrive_exactly_and_complete_their_runs(workspace):
    run_inline(workspace)
    (path,) = records.work_folder(workspace).glob("*.scores.parquet")
    table, header = read_parquet(path)
    path.unlink()
    values = [0.1 + 0.2, 5e-324, math.inf, None]
    odd = {"reason": 'a "b" \\ %s ρ', "matrix_name": "m", "matrix": [[1e-7, None], [0.0, 2.5]]}
    stored = [
        records.ScoreRow(
            **row | odd | {"settings": {"text": odd["reason"]}, "value": values[i % 4]}
        )
        for i, row in enumerate(table.to_pylist())
    ]
    with open_index(workspace, rebuild=True) as index:
        assert StudyView.of(index.db, "tiny").unscored() == 4
        for part, unscored in ((stored[:2], 3), (stored, 0)):
            records.write_work(workspace, records.Scores(**header, rows=part))
            index.collect()
            assert StudyView.of(index.db, "tiny").unscored() == unscored
            assert index.db.scalar(sa.text("SELECT count(*) FROM scored_runs")) == 4 - unscored
    query = "SELECT value, reason, settings ->> 'text', entries FROM scores JOIN matrices"
    found = rows(workspace, f"{query} USING (run_id, variant, representation)")
    assert len(found) == 8 and {row[0] for row in found} == set(values)
    assert {row[1:3] for row in found} == {(odd["reason"], odd["reason"])}
    assert all(json.loads(row[3]) == odd["matrix"] for row in found)

    unreadable = table.drop_columns("settings").append_column("settings", pa.array(["{"] * 8))
    write_parquet(path, unreadable, header)
    assert rows(workspace, "SELECT count(*) FROM scores") == [(8,)] and path.exists()
    run_inline(workspace)
    assert not path.exists()


def test_a_newer_database_is_refused(workspace):
    run_inline(workspace)
    with connect(database_url(workspace)) as db:
        db.execute(sa.text(f"UPDATE {VERSION_TABLE} SET version_num = '99'"))
        db.commit()
    for rebuild in (False, True):
        with pytest.raises(StorageError, match="format version 99"), open_index(workspace, rebuild):
            pass


def test_a_database_serves_one_workspace(workspace, tmp_path, monkeypatch):
    run_inline(workspace)
    monkeypatch.setenv("DISBENCH_DB", database_url(workspace).render_as_string(False))
    other = Workspace.locate(tmp_path / "other")
    assert rows(other, "SELECT count(*) FROM runs") == [(4,)]  # reading needs no workspace
    with pytest.raises(StorageError, match="indexes another workspace"):
        run_inline(other)


def test_results_for_a_report(workspace):
    run_inline(workspace, model=TINY["model"] | {"width": [4, 8]})
    with open_index(workspace) as index:
        results = load_results(workspace, index.db, "tiny")
        with pytest.raises(StorageError, match=r"no study 'tinny'\. Did you mean 'tiny'"):
            load_results(workspace, index.db, "tinny")
    assert results.axes == ("model.width",) and results.strength_names == {"beta_vae": "beta"}
    assert sorted(results.runs["model.width"]) == [4] * 4 + [8] * 4
    assert sorted(results.scores["value"]) == sorted(
        v for (v,) in rows(workspace, "SELECT value FROM results")
    )
    assert "torch" in results.libraries


def test_sql_only_reads(workspace, tmp_path):
    run_inline(workspace)
    before, leak = everything(workspace), tmp_path / "leak"
    for query in [
        "DELETE FROM runs",
        "DROP TABLE scores",
        "CREATE TEMP TABLE t AS SELECT 1",
        "SELECT 1; DELETE FROM runs",
        "SELECT 1; COMMIT; DELETE FROM runs; COMMIT",
        "WITH gone AS (DELETE FROM runs RETURNING *) SELECT * FROM gone",
        "SELECT * INTO copied FROM runs",
        "PRAGMA user_version = 5",
        f"VACUUM INTO '{leak}'",
        f"ATTACH '{leak}' AS other",
        f"COPY runs TO '{leak}'",
        "",
    ]:
        with pytest.raises(StorageError, match="read-only"):
            run_query(workspace, query)
    with pytest.raises(StorageError, match=r"nothing_here.* columns of a view"):
        run_query(workspace, "SELECT nothing_here FROM runs")
    assert everything(workspace) == before and not leak.exists()
    assert rows(workspace, "SELECT ':name', count(*) FROM runs WHERE method LIKE 'beta%';") == [
        (":name", 4)
    ]
