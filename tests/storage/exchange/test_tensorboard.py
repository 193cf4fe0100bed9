"""`disbench export --format tensorboard`, read back by TensorBoard itself."""

import sys

import pytest
from tensorboard.backend.event_processing.event_multiplexer import EventMultiplexer
from typer.testing import CliRunner

import disbench
from disbench.cli import app
from support.importing import import_table
from support.studies import rows, run_inline


def export(workspace, study, out):
    options = ["--format", "tensorboard", "--out", str(out), "--workspace", str(workspace.root)]
    return CliRunner().invoke(app, ["export", study, *options], catch_exceptions=False)


def read(out, reader=None):
    reader = (reader or EventMultiplexer()).AddRunsFromDirectory(str(out)).Reload()
    return {
        run: {tag: [(e.step, e.value) for e in reader.Scalars(run, tag)] for tag in tags["scalars"]}
        for run, tags in reader.Runs().items()
    }


def test_tensorboard_reads_each_point_once(workspace, tmp_path):
    out, running = tmp_path / "events", EventMultiplexer()
    run_inline(workspace, methods={"beta_vae": {"beta": 4}}, seeds=1, evaluate={"every": 2})
    export(workspace, "tiny", out)
    first = read(out, running)
    ((run_id,),) = rows(workspace, "SELECT run_id FROM runs")
    found = first[f"tiny,sprites,beta_vae,beta=4,seed=0,{run_id}"]
    curves = disbench.load_run(run_id, workspace=workspace.root).curves().set_index("step")
    expected = {f"train/{term}": list(curves[term].items()) for term in curves}
    for group, kind in (("scores", "mean"), ("scores_sampled", "sampled")):
        query = f"SELECT step, value FROM evaluations WHERE representation = '{kind}' ORDER BY step"
        expected[f"{group}/gaussian_tc"] = rows(workspace, query)
    assert found == {
        tag: [pytest.approx(point, rel=1e-6) for point in points]
        for tag, points in expected.items()
    }
    assert [step for step, _ in found["scores/gaussian_tc"]] == [2, 4, 6]
    export(workspace, "tiny", out)
    assert read(out) == read(out, running) == first

    (out / "notes.txt").touch()
    run_inline(workspace, methods={"beta_vae": {"beta": 2}}, seeds=1)
    export(workspace, "tiny", out)
    assert [name.split(",")[3] for name in read(out)] == ["beta=2"]
    assert len(list(out.iterdir())) == 2


def test_any_names_give_folders_inside_the_one_that_was_asked_for(workspace, tmp_path):
    table = f"dataset,method,mig\n../..,a/b: c,0.25\n{'é' * 60},{'ü' * 60},0.5\n"
    for study in ("one", "two"):
        import_table(workspace, table, study=study)
        export(workspace, study, tmp_path / "events")
    found = read(tmp_path / "events")
    assert sorted(each["scores/mig"] for each in found.values()) == 2 * [[(0, 0.25)]] + 2 * [
        [(0, 0.5)]
    ]
    assert min(found).startswith("one,.._..,a_b_c,seed=0,") and "/" not in "".join(found)


def test_the_missing_extra_is_named(workspace, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboard", None)
    with pytest.raises(disbench.StorageError, match="pip install tensorboard"):
        export(workspace, "tiny", tmp_path / "events")
