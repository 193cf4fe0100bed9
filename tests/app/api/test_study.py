"""disbench.load_study."""

import re
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import disbench
from disbench.api import running
from disbench.api import study as study_handle
from disbench.api.sweeps import cancel
from disbench.benchmark.methods.beta_vae import BetaVae
from support import ROOT
from support.studies import Inline, rows, write_study


@pytest.fixture
def load(tmp_path, workspace, monkeypatch):
    monkeypatch.setattr(running, "ThisMachine", Inline)
    path = write_study(tmp_path)
    return lambda changes=None: disbench.load_study(path, set=changes, workspace=workspace.root)


def test_every_public_name_resolves():
    assert [getattr(disbench, name).__name__ for name in disbench.__all__] == disbench.__all__


def test_loading_plans_and_writes_nothing(load, workspace):
    study = load(
        {
            "name": "2024",
            "seeds": range(3, 5),
            "methods.beta_vae.beta": np.array([1e-5, 2]),
            "model.width": (np.int64(4), 8),
        }
    )
    assert study.name == "2024" and not workspace.root.exists()
    assert set(study.runs[["strength", "model.width", "seed"]].itertuples(index=False)) == {
        (beta, width, seed) for beta in (1e-5, 2) for width in (4, 8) for seed in (3, 4)
    }
    with pytest.raises(disbench.StorageError, match="no workspace"):
        study.results()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"training.stpes": 1}, "Did you mean 'steps'"),
        ({"seeds": object()}, "Give text"),
        ({"training.learning_rate": float("nan")}, "finite number"),
        (["seeds=1"], "should be like"),
        ({"search": {"objective": "mig", "space": {"method.beta": [1, 2]}}}, "disbench search"),
    ],
)
def test_bad_changes_are_refused(load, changes, cause):
    with pytest.raises(disbench.InputError, match=cause):
        load(changes)


def test_results_are_the_views_and_a_thread_can_run(load, workspace):
    study = load()
    with ThreadPoolExecutor() as pool:
        pool.submit(study.run).result()
    for kind in ("mean", "sampled"):
        table = study.results(kind)
        query = f"SELECT run_id, value FROM results WHERE representation = '{kind}'"
        assert table.set_index("run_id")["gaussian_tc"].to_dict() == dict(rows(workspace, query))
        assert list(table) == [*study.runs, "status", "gaussian_tc"] and len(table) == 4
    with pytest.raises(disbench.InputError, match="Did you mean 'sampled'"):
        study.results("sample")

    for changes, what in (({"training.steps": 7}, "runs"), ({"metrics": "mig"}, "metrics")):
        for read in (load(changes).results, load(changes).report):
            with pytest.raises(disbench.StorageError, match=f"has other {what}"):
                read()


def test_a_failure_raises_and_a_second_call_retries(load, monkeypatch):
    def broken(self, model, batch):
        raise ZeroDivisionError("a bug in the loss")

    study = load({"seeds": 1})
    with monkeypatch.context() as patch:
        patch.setattr(BetaVae, "losses", broken)
        with pytest.raises(disbench.IncompleteStudy, match=r"2 runs failed.*a bug in the loss"):
            study.run()
    with pytest.warns(UserWarning, match="2 failed"):
        assert list(study.results()["status"]) == ["failed"] * 2
    study.run()
    assert study.results()["gaussian_tc"].notna().all()


def test_a_diverged_run_warns_and_keeps_its_row(load):
    study = load({"seeds": 1, "methods.beta_vae.beta": [1, 1e39]})
    with pytest.warns(UserWarning, match="1 run of tiny diverged"):
        study.run()
    with pytest.warns(UserWarning, match="1 diverged"):
        assert list(study.results()["gaussian_tc"].isna()) == [False, True]


def test_a_cancelled_study_raises(load, workspace, monkeypatch):
    launch = study_handle.launch

    def launch_then_cancel(*arguments, **options):
        driver = launch(*arguments, **options)
        cancel(workspace, "tiny")
        return driver

    monkeypatch.setattr(study_handle, "launch", launch_then_cancel)
    with pytest.raises(disbench.IncompleteStudy, match="cancelled"):
        load().run()


@pytest.mark.slow
def test_an_interrupt_saves_the_work_and_reaches_the_caller(tmp_path, workspace, monkeypatch):
    monkeypatch.setenv("DISBENCH_CHECKPOINT_SECONDS", "0.2")
    write_study(tmp_path, methods="beta_vae", seeds=1, training={"steps": 10**5, "batch_size": 8})
    code = (
        "import disbench, signal\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "try: disbench.load_study('study.yaml').run()\n"
        "except KeyboardInterrupt: print('caught')"
    )
    command = [sys.executable, "-P", "-c", code]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as script:
        while not any(workspace.root.glob("checkpoints/*/*.parquet")):
            assert script.poll() is None
            time.sleep(0.05)
        script.send_signal(signal.SIGINT)
        assert script.communicate(timeout=120)[0] == "caught\n"
    assert rows(workspace, "SELECT outcome FROM attempts") == [("stopped",)]


@pytest.mark.slow
def test_the_documented_examples(tmp_path, monkeypatch, blank_figures):
    monkeypatch.setattr(running, "ThisMachine", Inline)
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs/guides/python.md").read_text()
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names := {})
    best = names["results"]["mig"].max()
    assert names["from_table"]["mig"] == pytest.approx(best)
    assert names["from_encoder"]["mig"] == pytest.approx(best)
    assert names["images"].shape == (1, 1, 16, 16) and names["logvar"].shape == (1, 10)
    assert (tmp_path / "workspace/reports/first-look/index.html").is_file()
