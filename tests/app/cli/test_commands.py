"""The commands, on a workspace that a fresh process made with real submitit jobs."""

import csv
import io
import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from disbench.benchmark.methods.base import METHODS
from support.commands import command
from support.studies import DISBENCH, SIX_METHODS, disbench, write_study

COUNTS = "SELECT strength, count(*) AS n FROM results GROUP BY 1 ORDER BY 1"


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a folder with spaces")
    (folder / "torch.py").write_text(
        "raise SystemExit('a file in the current folder was imported')"
    )
    (folder / "elsewhere").mkdir()
    return folder, disbench("run", write_study(folder), cwd=folder)


def test_run_ends_with_the_reports_path(finished):
    folder, run = finished
    assert run.stdout == f"{folder / 'workspace/reports/tiny/index.html'}\n"
    assert Path(run.stdout.strip()).with_name("report.pdf").read_bytes().startswith(b"%PDF")
    assert "Nothing to submit: 4 done" in command("run", "study.yaml", cwd=folder).stderr


def test_plan_status_and_collect(finished):
    folder, _ = finished
    plan = json.loads(
        command("plan", "study.yaml", "--set", "seeds=5", "--json", cwd=folder).stdout
    )
    assert (plan["runs"], plan["done"], plan["missing"]) == (10, 4, 6)
    status = json.loads(command("status", "study.yaml", "--json", cwd=folder).stdout)
    assert (status["runs"], status["done"], status["failures"]) == (4, 4, [])
    there = {"cwd": folder / "elsewhere"}
    assert (
        "tiny: 4 runs: 4 done" in command("status", "--workspace", "../workspace", **there).stdout
    )
    assert "no workspace" in command("status", check=2, **there).stderr
    assert "Collected 0" in command("collect", cwd=folder).stderr


def test_sql_formats(finished):
    folder, _ = finished
    expected = [{"strength": 1.0, "n": 4}, {"strength": 4.0, "n": 4}]
    assert command("sql", COUNTS, cwd=folder).stdout.split()[-4:] == ["1", "4", "4", "4"]
    assert json.loads(command("sql", COUNTS, "--format", "json", cwd=folder).stdout) == expected
    text = command("sql", "SELECT '=1+1' AS a, -1.5 AS b", "--format", "csv", cwd=folder).stdout
    assert list(csv.reader(io.StringIO(text))) == [["a", "b"], ["'=1+1", "-1.5"]]
    binary = subprocess.check_output([*DISBENCH, "sql", COUNTS, "--format", "parquet"], cwd=folder)
    assert pd.read_parquet(io.BytesIO(binary)).to_dict("records") == expected
    assert "no such table" in command("sql", "SELECT * FROM nil", cwd=folder, check=2).stderr


@pytest.mark.parametrize(
    "arguments",
    [["--help"], ["status"], ["sql", COUNTS], ["report", "study.yaml", "--out", "copy"]],
)
def test_commands_that_never_import_torch(finished, arguments):
    program = """
import sys
from disbench.cli import main
try:
    main()
finally:
    assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-P", "-c", program, *arguments], cwd=finished[0], check=True)
    assert (
        "report" not in arguments or (finished[0] / "copy/tables/variance_explained.csv").exists()
    )


def test_plan_needs_no_data_and_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("DISBENCH_DATA", str(tmp_path / "data"))
    plan = json.loads(
        command("plan", "locatello2019", "--set", "seeds=2", "--json", cwd=tmp_path).stdout
    )
    assert (plan["runs"], plan["done"], plan["missing"]) == (504, 0, 504)
    assert not any(tmp_path.iterdir())


def test_init_and_list(tmp_path):
    command("init", cwd=tmp_path)
    assert "12 runs" in command("plan", "study.yaml", cwd=tmp_path).stdout
    (tmp_path / "study.yaml").write_text("mine")
    command("init", cwd=tmp_path, check=2)
    assert (tmp_path / "study.yaml").read_text() == "mine"
    listing = command("list", cwd=tmp_path).stdout
    assert all(name in listing for name in [*METHODS.all(), "quickstart", "dsprites", "mig", "mlp"])


@pytest.mark.parametrize(
    ("changes", "options", "cause"),
    [
        ({"methods": ["vae"]}, [], "unknown method 'vae'"),
        ({"sedes": 1}, [], "unknown key 'sedes'"),
        ({"datasets": ["dsprites"]}, [], "disbench data import dsprites"),
        ({}, ["--workspace", "study.yaml/below"], "cannot write to the workspace"),
    ],
)
def test_bad_input_exits_2_before_any_job(tmp_path, changes, options, cause):
    path = write_study(tmp_path, **changes)
    refusal = (disbench if "sedes" in changes else command)(
        "run", path, *options, cwd=tmp_path, check=2
    )
    assert cause in refusal.stderr and not refusal.stdout
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.slow
def test_all_methods_with_the_protocols_network_on_real_dsprites(
    shared, tmp_path, inline_jobs, unrendered
):
    npz = shared / "data/dsprites/dsprites_downsampled.npz"
    command("data", "import", "dsprites", npz, "--as", "dsprites-small", cwd=tmp_path)
    few = {"num_train": 30, "num_test": 15}
    metrics = ["mig", "sap", "modularity", "gaussian_tc", {"elbo": {"num_images": 512}}]
    metrics += [{"beta_vae_score": few}, {"factor_vae_score": few}]
    path = write_study(
        tmp_path,
        datasets={"dsprites-small": {"resolution": 32}},
        methods=SIX_METHODS,
        seeds=1,
        model={"architecture": "locatello"},
        training={"steps": 10, "learning_rate": 1e-3},
        metrics=metrics,
    )
    report = Path(command("run", path, cwd=tmp_path).stdout.strip())
    assert "dsprites-small" in report.read_text() and report.with_name("report.pdf").exists()
    query = "SELECT method, count(*) AS n FROM results GROUP BY 1"
    found = json.loads(command("sql", query, "--format", "json", cwd=tmp_path).stdout)
    assert {row["method"]: row["n"] for row in found} == dict.fromkeys(SIX_METHODS, 6 * 2 + 4)
