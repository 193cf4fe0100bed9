"""Reading a run while it trains, at an earlier step, and after it has lost files."""

import json
import shutil

import pandas as pd
import pytest
import torch
from typer.testing import CliRunner

import disbench
from disbench.benchmark.training.stack import Stack
from disbench.cli import app
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.results import CURVES, PICTURES, SNAPSHOTS, WEIGHTS
from disbench.studies.launch import launch
from support.studies import TINY, Inline, Killed, do_job, rows, run_inline, tiny_plan, write_study

STUDY = {"methods": "beta_vae", "seeds": 1, "evaluate": {"every": 2}, "keep": ["snapshots"]}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """One run of six steps, and the same run trained for only four."""
    workspace = Workspace.locate(tmp_path_factory.mktemp("over-time") / "workspace")
    run_inline(workspace, **STUDY)
    short = TINY["training"] | {"steps": 4}
    run_inline(workspace, name="short", methods="beta_vae", seeds=1, training=short)
    return workspace


def load(workspace, steps=6, **options):
    ((run_id,),) = rows(workspace, f"SELECT run_id FROM runs WHERE steps = {steps}")
    return disbench.load_run(run_id, workspace=workspace.root, **options)


@pytest.fixture
def show(monkeypatch):
    """The command's text. Drawing its page is tested elsewhere."""
    monkeypatch.setattr("disbench.reports.run_page.write_run_page", lambda *_: None)

    def text(workspace, *options):
        command = ["show", load(workspace).run_id, *options, "--workspace", str(workspace.root)]
        return CliRunner().invoke(app, command, catch_exceptions=False).stdout

    return text


def assert_same_model(one, other):
    images = torch.linspace(0, 1, 128).reshape(2, 1, 8, 8)
    mean = one.encoder(images)[0]
    assert torch.equal(mean, other.encoder(images)[0])
    assert torch.equal(one.decoder(mean), other.decoder(mean))


def test_a_snapshot_is_the_shorter_run(finished):
    snapshot, short = load(finished, step=4), load(finished, steps=4)
    assert_same_model(snapshot, short)
    pd.testing.assert_frame_equal(snapshot.scores, short.scores)
    assert_same_model(load(finished, step=6), load(finished))
    with pytest.raises(disbench.StorageError, match="a snapshot holds only weights"):
        snapshot.score("mig")


def test_another_step_is_refused_with_those_that_are_kept(finished):
    with pytest.raises(disbench.StorageError, match=r"step 3\. The steps that are kept: 2, 4, 6\."):
        load(finished, step=3)
    with pytest.raises(disbench.InputError, match="whole number"):
        load(finished, step="2")


def test_an_unfinished_run_has_its_beginning(finished, workspace, tmp_path, monkeypatch, show):
    study = disbench.load_study(write_study(tmp_path, **STUDY), workspace=workspace.root)
    assert list(study.curves()) == [*study.runs, "step"] and study.curves().empty
    target, update = Inline(hold=True), Stack.update
    launch(tiny_plan(**STUDY), workspace, target, retry=True).advance()

    def update_until_killed(stack):
        if stack.step == 5:
            raise Killed
        return update(stack)

    monkeypatch.setattr(Stack, "update", update_until_killed)
    monkeypatch.setattr("disbench.studies.job.training._FIRST_CURVES_SECONDS", 0)
    with pytest.raises(Killed):
        do_job(target.held[0])

    run, whole = load(workspace), load(finished).curves()
    assert run.status == "running" and 1 <= len(run.curves()) <= 5
    pd.testing.assert_frame_equal(run.curves(), whole[: len(run.curves())])
    pd.testing.assert_frame_equal(study.curves()[list(whole)], run.curves())
    assert set(study.curves()["run_id"]) == {run.run_id}
    assert_same_model(load(workspace, step=4), load(finished, steps=4))
    text = show(workspace)
    assert " of 6. It gets its final scores" in text and "Loss terms so far" in text


def test_show_gives_the_scores_along_training(finished, show):
    query = "SELECT value FROM evaluations WHERE study = 'tiny' AND representation = 'mean'"
    values = [value for (value,) in rows(finished, f"{query} ORDER BY step")]
    lines = [line.split() for line in show(finished).splitlines()]
    assert ["step", "2", "4", "6"] in lines
    assert ["gaussian_tc", *(f"{value:.5g}" for value in values)] in lines
    listed = json.loads(show(finished, "--json"))["evaluations"]
    assert [each["value"] for each in listed if each["representation"] == "mean"] == values


def test_a_run_keeps_all_but_the_files_that_were_deleted(finished, workspace, tmp_path, show):
    shutil.copytree(finished.root, workspace.root)
    whole = load(finished)
    folder = workspace.run(whole.run_id)
    (folder / WEIGHTS).unlink()
    (folder / PICTURES).write_bytes(b"half")
    run = load(workspace)
    assert run.scores.equals(whole.scores) and run.curves().equals(whole.curves())
    assert run.score("gaussian_tc") == whole.score("gaussian_tc")
    assert_same_model(load(workspace, step=4), load(finished, steps=4))
    with pytest.raises(disbench.StorageError, match="has lost its weights"):
        run.encoder  # noqa: B018
    text = show(workspace)
    assert f"{WEIGHTS} (its weights), {PICTURES} (its pictures)" in text and "gaussian_tc" in text

    (folder / SNAPSHOTS).unlink()
    (folder / CURVES).unlink()
    with pytest.raises(disbench.StorageError, match=f"{SNAPSHOTS} is missing"):
        load(workspace, step=4)
    with pytest.raises(disbench.StorageError, match="has lost its curves"):
        run.curves()
    study = disbench.load_study(write_study(tmp_path, **STUDY), workspace=workspace.root)
    with pytest.warns(UserWarning, match="curves of 1 finished run are lost"):
        assert study.curves().empty

    shutil.rmtree(folder)
    shown = json.loads(show(workspace, "--json"))
    assert WEIGHTS in shown["lost"] and len(shown["scores"]) == len(whole.scores) > 0
