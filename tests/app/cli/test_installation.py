"""The committed code, installed into a new environment and used outside the checkout."""

import json
import os
import re
import subprocess
import sys
import zipfile
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from support import ROOT
from support.studies import write_study

REPOSITORY = f"git+{ROOT.as_uri()}"
pytestmark = pytest.mark.slow


def call(*command, cwd, **options):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(autouse=True)
def cached_bytecode(monkeypatch):
    """Or each job would compile torch anew."""
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)


def required(package, extras, found):
    """The installed distributions that a package needs, directly or not."""
    for each in map(Requirement, package.requires or []):
        applies = not each.marker or any(each.marker.evaluate({"extra": e}) for e in ["", *extras])
        if applies and (key := (each.name, *each.extras)) not in found:
            found[key] = metadata.distribution(each.name)
            required(found[key], each.extras, found)
    return found.values()


@pytest.fixture(scope="module")
def from_wheel(tmp_path_factory):
    """The libraries that the wheel declares are linked in, as unpacking them takes minutes."""
    folder = tmp_path_factory.mktemp("wheel")
    call(sys.executable, "-m", "pip", "wheel", "--no-deps", REPOSITORY, cwd=folder)
    (wheel,) = folder.glob("disbench-*.whl")
    call(sys.executable, "-m", "venv", "--without-pip", "env", cwd=folder)
    (site,) = folder.glob("env/lib/*/site-packages")
    about = zipfile.Path(wheel, f"{wheel.name.partition('-py3')[0]}.dist-info/")
    for library in required(metadata.PathDistribution(about), [], {}):
        for name in {file.parts[0] for file in library.files} - {"..", "__pycache__"}:
            if not (site / name).exists():
                (site / name).symlink_to(library.locate_file(name))
    pip = [sys.executable, "-m", "pip", "--python", "env/bin/python"]
    call(*pip, "install", "--no-index", "--no-compile", wheel, cwd=folder)
    return folder / "env/bin/disbench"


@pytest.fixture
def tutorial(tmp_path):
    """Writes the page's files, and returns its shell blocks."""
    blocks = re.findall(
        r"```(\w+)\n(.*?)```", (ROOT / "docs/start/tutorial.md").read_text(), re.DOTALL
    )
    for language, text in blocks:
        if language != "sh":
            (tmp_path / text.split()[1]).write_text(text)
    return [text for language, text in blocks if language == "sh"]


@pytest.mark.wheel
def test_the_installed_package_holds_every_committed_file(from_wheel):
    (package,) = from_wheel.parents[1].glob("lib/*/site-packages/disbench")
    folders = ["app", "benchmark", "reports", "storage", "studies"]
    committed = call("git", "ls-tree", "-r", "--name-only", "HEAD", *folders, cwd=ROOT).splitlines()
    assert "studies/shipped/quickstart.yaml" in committed
    assert [name for name in committed if not (package / name.removeprefix("app/")).exists()] == []


@pytest.mark.wheel
def test_a_copy_from_git_runs_a_study_to_its_report(from_wheel, tmp_path, one_core):
    call(from_wheel, "init", "starter", cwd=tmp_path)
    assert "54 runs" in call(from_wheel, "plan", "quickstart", cwd=tmp_path)
    path = write_study(tmp_path, metrics=None, seeds=1)
    report = Path(call(from_wheel, "run", path, cwd=tmp_path).strip())
    assert "factor_vae_score" in report.read_text() and report.with_name("report.pdf").exists()


@pytest.mark.wheel
def test_the_tutorial_runs_from_a_wheel(from_wheel, tutorial, tmp_path, one_core):
    assert len((tmp_path / "l1_vae.py").read_text().splitlines()) < 30
    environment = os.environ | {"PATH": f"{from_wheel.parent}:{os.environ['PATH']}"}
    *_, table = (call("sh", "-ec", each, cwd=tmp_path, env=environment) for each in tutorial)
    assert all(text in table for text in (r"\toprule", r"l1\_vae", "DIP-VAE-I", r"$\pm$"))
    sent = """SELECT method, count(*) AS n FROM job_runs JOIN runs USING (run_id)
        JOIN jobs ON jobs.job_id = job_runs.job_id WHERE study = 'comparison' GROUP BY 1"""
    found = json.loads(call(from_wheel, "sql", sent, "--format", "json", cwd=tmp_path))
    assert found == [{"method": "l1_vae", "n": 12}]


@pytest.mark.wheel
@pytest.mark.slurm
def test_the_tutorials_search_runs_from_a_wheel_on_slurm(slurm, from_wheel, tutorial, tmp_path):
    (tmp_path / "cluster.yaml").write_text("{device: cpu, cpus: 1, stack_size: 12}")
    options = ["--cluster", "cluster.yaml", "--set", "training.steps=20"]
    call(from_wheel, "search", "search.yaml", *options, cwd=tmp_path)
    scored = """SELECT scheduler, count(DISTINCT run_id) AS n FROM results
        JOIN jobs USING (job_id) WHERE method = 'l1_vae' AND value >= 0 GROUP BY 1"""
    found = json.loads(call(from_wheel, "sql", scored, "--format", "json", cwd=tmp_path))
    assert found == [{"scheduler": "slurm", "n": 6 * 2 + 2}]
