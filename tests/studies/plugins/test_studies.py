"""Plug-ins in studies: from the file to the report, and what happens when the file changes."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from typer.testing import CliRunner

from disbench import load_run
from disbench.benchmark.errors import InputError
from disbench.cli import app
from disbench.studies.dispatch.estimate import estimate
from disbench.studies.launch import launch
from disbench.studies.planning.planner import plan_study
from disbench.studies.planning.study_file import load_study
from disbench.studies.plugins.tracebacks import explaining_plugin_errors
from disbench.studies.plugins.versions import activate_stored
from support.commands import command
from support.plugins import EXAMPLES, STUDY, place_of, using, write_example
from support.studies import Inline, disbench, do_job, rows, run_inline, tiny_plan

# For each example, an edit of its code.
CHANGES = {
    "warm_up": {"weight * vae.kl": "vae.kl * weight"},
    "logistic": {
        "softplus(latents) + softplus(-latents)": "softplus(-latents) + softplus(latents)"
    },
    "tanh_mlp": {"2 * self.latent_dim": "self.latent_dim * 2"},
    "bars": {"] | line": "] & line"},
    "correlation": {"np.abs(matrix)": "abs(matrix)"},
}
VERSION_2 = {"    name =": "    version = 2\n    name ="}


def run(workspace, path, **changes):
    return run_inline(workspace, **using(path) | {"seeds": 1} | changes)


def test_the_documented_study_trains_in_a_stack_and_is_scored(tmp_path, workspace, data_folder):
    folder = tmp_path / "my plug-ins"
    folder.mkdir()
    for name in EXAMPLES:
        write_example(folder, name)
    (folder / "mine.yaml").write_text(STUDY)
    plan, target = plan_study(load_study(str(folder / "mine.yaml")), data_folder), Inline()
    status = launch(plan, workspace, target, True).run_to_end(lambda status: None)
    assert status.counts["done"] == 4 and max(len(spec.runs) for spec in target.specs) > 1

    query = "SELECT run_id, value FROM results WHERE representation = 'mean'"
    scores = rows(workspace, f"{query} AND metric = 'best_correlation'")
    assert len(scores) == 4
    for run_id, value in scores:
        table = pd.read_parquet(workspace.run(run_id) / "representation.parquet")
        pairs = table[table.split == "train"].drop(columns="split").corr().abs()
        best = pairs.filter(like="mean_", axis=0).filter(like="factor_").max()
        assert len(best) == 2 and value == pytest.approx(best.mean())


@pytest.mark.slow
def test_the_documented_study_runs_from_the_command_line_to_its_report(
    tmp_path, workspace, one_core
):
    for name in EXAMPLES:
        write_example(tmp_path, name)
    (tmp_path / "mine.yaml").write_text(STUDY)
    disbench("run", "mine.yaml", cwd=tmp_path)
    for name in EXAMPLES:
        (tmp_path / f"{name}.py").unlink()
    page = (workspace.report("mine") / "index.html").read_text()
    for name in ("warm_up_vae", "logistic", "tanh_mlp", "bars", "best_correlation"):
        assert re.search(name.replace("_", "[_ ]"), page, re.IGNORECASE), name
    (tmp_path / "warm_up.py").write_text("import absent_one")
    assert "line 1" in command("check", "warm_up.py", cwd=tmp_path, check=2).stderr


@pytest.mark.parametrize("fate", ["edited", "deleted"])
def test_a_job_runs_the_code_that_was_submitted(tmp_path, workspace, fate):
    marked = {"weight=weight": f"{fate}=weight * 0 + 7"}
    path, target = write_example(tmp_path, "warm_up", marked), Inline(hold=True)
    launch(tiny_plan(**using(path), seeds=1), workspace, target, True).advance()
    tiny_plan(**using(write_example(tmp_path, "warm_up")))  # this process now holds other code
    if fate == "deleted":
        path.unlink()
    assert {do_job(folder).outcome for folder in target.held} == {"finished"}
    curves = [pd.read_parquet(each) for each in workspace.runs.glob("*/*/curves.parquet")]
    assert len(curves) == 2 and all((each[fate] == 7).all() for each in curves)


@pytest.mark.parametrize(
    "name",
    [
        "correlation",
        *(pytest.param(n, marks=pytest.mark.slow) for n in ("logistic", "tanh_mlp", "bars")),
        "warm_up",
    ],
)
def test_changed_code_is_refused_until_its_version_is_raised(tmp_path, workspace, name):
    run(workspace, write_example(tmp_path, name))
    path = write_example(tmp_path, name, CHANGES[name])
    with pytest.raises(InputError, match="set `version = 2`"):
        run(workspace, path)
    with pytest.raises(InputError, match="has changed"):
        estimate(tiny_plan(**using(path)), workspace, Inline())

    status, specs = run(workspace, write_example(tmp_path, name, CHANGES[name] | VERSION_2))
    assert specs and status.counts["done"] == 2 and not status.unscored
    assert len(list(workspace.runs.glob("*/*"))) == (2 if name == "correlation" else 4)


def test_harmless_edits_and_the_other_ways_out_keep_the_results(tmp_path, workspace):
    run(workspace, write_example(tmp_path, "warm_up"))
    harmless = {"rising": "climbing", "# the float": "# a float"}
    harmless["weight=weight)\n"] = f"weight=weight)\n{EXAMPLES['bars']}"
    path = write_example(tmp_path, "warm_up", harmless)
    assert run(workspace, path)[1] == []

    write_example(tmp_path, "warm_up", CHANGES["warm_up"])
    with pytest.raises(InputError) as refusal:
        run(workspace, path)
    shutil.copy(Path(str(refusal.value).rpartition("kept in ")[2]), path)
    assert run(workspace, path)[1] == []

    write_example(tmp_path, "warm_up", CHANGES["warm_up"])
    words = ["check", str(path), "--workspace", str(workspace.root)]
    assert "has changed" in CliRunner().invoke(app, words).stderr
    assert "now version 1" in CliRunner().invoke(app, [*words, "--same-results"]).stderr
    assert run(workspace, path)[1] == []
    assert run(workspace, write_example(tmp_path, "warm_up"))[1] == []


def test_code_that_left_nothing_may_be_mended_and_its_old_form_never_runs(tmp_path, workspace):
    first = tiny_plan(**using(write_example(tmp_path, "warm_up")), name="first")
    waiting = launch(first, workspace, Inline(), True)
    path = write_example(tmp_path, "warm_up", CHANGES["warm_up"])
    assert run(workspace, path)[0].counts["done"] == 2

    status = waiting.run_to_end(lambda status: None)  # its second seed is not trained yet
    assert status.counts["done"] == 2 and "stood for other code" in "".join(status.failures)


def test_an_open_job_holds_the_code_in_place(tmp_path, workspace):
    target = Inline(hold=True)
    launch(
        tiny_plan(**using(write_example(tmp_path, "warm_up"))), workspace, target, True
    ).advance()
    changed = tiny_plan(**using(write_example(tmp_path, "warm_up", CHANGES["warm_up"])))
    with pytest.raises(InputError, match="has changed"):
        estimate(changed, workspace, target)


def test_a_dataset_never_gets_the_pixels_of_other_code(tmp_path):
    def lit_pixels_and_fingerprint(edits):
        plan = tiny_plan(**using(write_example(tmp_path, "bars", edits)))
        plan.prepare_data(tmp_path)
        (setting,) = plan.stacks.values()
        images = setting.dataset.open(tmp_path, torch.device("cpu")).images(torch.arange(1), None)
        return images.sum(), setting.stored["dataset"]["fingerprint"]

    assert lit_pixels_and_fingerprint({}) == (15, "plugin-bars,v1,side=8")
    assert lit_pixels_and_fingerprint(CHANGES["bars"]) == (1, "plugin-bars,v1,side=8")
    assert lit_pixels_and_fingerprint(VERSION_2) == (15, "plugin-bars,v2,side=8")


def test_an_exception_while_planning_can_be_traced_to_its_line(tmp_path):
    path = write_example(tmp_path, "tanh_mlp", {"nn.Tanh()": "nn.Than()"})
    with pytest.raises(InputError, match="AttributeError") as refusal, explaining_plugin_errors():
        tiny_plan(**using(path))
    assert place_of(path, "nn.Than") in str(refusal.value)
    with pytest.raises(KeyError), explaining_plugin_errors():
        raise KeyError("not a plug-in's fault")


@pytest.mark.slow
def test_an_installed_package_offers_its_components(tmp_path, workspace, one_core):
    site, env = tmp_path / "site", os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    (site / "mine-1.0.dist-info").mkdir(parents=True)
    (site / "mine-1.0.dist-info/METADATA").write_text(
        "Metadata-Version: 2.1\nName: mine\nVersion: 1.0\n"
    )
    (site / "mine-1.0.dist-info/entry_points.txt").write_text("[disbench.plugins]\nall = mine\n")
    source = "\n".join(EXAMPLES.values())
    (site / "mine.py").write_text(source, encoding="utf-8")
    values = np.arange(200) % 10
    pd.DataFrame({"factor_0": values, "mean_0": -2.0 * values}).to_csv(
        tmp_path / "t.csv", index=False
    )
    (tmp_path / "mine.yaml").write_text(re.sub("plugins:.*\n", "", STUDY))
    script = """
import sys
from disbench.cli import app
score = "score t.csv --metrics correlation --json"
for command in (score, "list", "data show bars", "check site/mine.py"):
    assert not app(command.split(), standalone_mode=False)
from disbench.benchmark.datasets.catalog import data_folder
from disbench.storage.workspace.folder import Workspace
from disbench.studies.dispatch.local.target import ThisMachine
from disbench.studies.launch import launch
from disbench.studies.planning.planner import plan_study
from disbench.studies.planning.study_file import load_study
plan = plan_study(load_study("mine.yaml"), data_folder())
launch(plan, Workspace.locate(), ThisMachine(), True).run_to_end(lambda status: None)
"""
    done = subprocess.run(
        [sys.executable, "-P", "-c", script], cwd=tmp_path, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout.splitlines()[0]) == {"best_correlation": pytest.approx(1)}
    assert "with β rising from zero" in done.stdout and (tmp_path / "bars.png").is_file()
    assert rows(workspace, "SELECT count(value) FROM results")[0][0] == 8

    (site / "mine.py").write_text(source.replace("max=1", "max=1.5"), encoding="utf-8")
    assert "has changed" in disbench("plan", "mine.yaml", cwd=tmp_path, env=env, check=2).stderr


def test_a_node_that_lacks_the_package_says_so(tmp_path, workspace):
    (use,) = tiny_plan(**using(write_example(tmp_path, "warm_up"))).definition.plugins
    with pytest.raises(InputError, match="installed method warm_up_vae is missing here"):
        activate_stored(workspace, [use.model_copy(update={"installed": True})])


def test_without_installed_plugins_scoring_imports_no_torch():
    code = (
        "import sys; from disbench.studies.plugins import tracebacks, installed; "
        "installed.load_installed(); assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-P", "-c", code], check=True)


def test_an_old_run_loads_after_one_of_its_files_two_components_changed(tmp_path, workspace):
    method, network = (write_example(tmp_path, name) for name in ("warm_up", "tanh_mlp"))
    both = tmp_path / "both.py"
    both.write_text(method.read_text() + network.read_text())
    study = using(method) | using(network) | {"plugins": [both], "seeds": 1}
    run_inline(workspace, **study)
    (old, *_), *_ = rows(workspace, "SELECT run_id FROM runs")
    both.write_text(both.read_text().replace("    name =", "    version = 2\n    name =", 1))
    run_inline(workspace, **study)
    mean, _ = load_run(old, workspace=workspace.root).encoder(torch.zeros(3, 1, 8, 8))
    assert mean.shape[0] == 3
