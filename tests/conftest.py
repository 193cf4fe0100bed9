import gc
import os
import secrets
import shutil
import socket
import subprocess
import time
from pathlib import Path

import pytest

os.environ.setdefault("OMP_NUM_THREADS", "1")  # tests run side by side
SHARED = Path(__file__).resolve().parents[2] / "shared"
gc.set_threshold(50_000)  # imports make a million objects that live for ever


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="let the tests see this machine's GPU")


def pytest_configure(config):
    """Most tests expect the jobs, and the rounding, of a machine without a GPU."""
    if shutil.which("nvidia-smi") and not config.getoption("gpu"):
        os.environ["CUDA_VISIBLE_DEVICES"] = ""


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(scope="session")
def shared():
    """Real data, kept beside the checkout. In CI its absence is a failure."""
    if not (SHARED / "data").is_dir():
        problem = pytest.fail if os.environ.get("DISBENCH_REQUIRE_SERVICES") else pytest.skip
        problem("needs the real data in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def reference():
    """What disentanglement_lib itself gave."""
    return Path(__file__).with_name("reference")


@pytest.fixture(scope="session", autouse=True)
def data_folder(tmp_path_factory):
    """Keeps every test away from the user's own workspace, database and data."""
    folder = tmp_path_factory.mktemp("data")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DISBENCH_DATA", str(folder))
        patch.delenv("DISBENCH_DB", raising=False)
        patch.delenv("DISBENCH_WORKSPACE", raising=False)
        yield folder


@pytest.fixture(scope="session", autouse=True)
def no_downloads():
    """Keeps every test away from the publishers: the mirror is a port of ours that refuses all."""
    with socket.socket() as deaf, pytest.MonkeyPatch.context() as patch:
        deaf.bind(("127.0.0.1", 0))
        patch.setenv("DISBENCH_MIRROR", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        patch.setenv("no_proxy", "127.0.0.1")
        yield


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    from support.programs import chromium

    with chromium(tmp_path_factory.mktemp("profile")) as driver:
        yield driver


@pytest.fixture
def workspace(tmp_path):
    from disbench.storage.workspace.folder import Workspace

    return Workspace.locate(tmp_path / "workspace")


@pytest.fixture
def one_core():
    """Commands then send one job at a time. A tiny job's imports cost more than its work."""
    if not hasattr(os, "sched_getaffinity"):
        yield
        return
    cores = sorted(os.sched_getaffinity(0))
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:])
    os.sched_setaffinity(0, {cores[worker % len(cores)]})
    yield
    os.sched_setaffinity(0, cores)


@pytest.fixture
def inline_jobs(monkeypatch):
    """Commands in this process do their jobs in it too."""
    from support.studies import Inline

    monkeypatch.setattr("disbench.api.running.ThisMachine", Inline)


@pytest.fixture
def unrendered(monkeypatch):
    """Figures are built and laid out, which is where thin data would fail, but not rendered."""
    from support.reports import laid_out

    monkeypatch.setattr("disbench.reports.figures.plotting.finish", laid_out)


@pytest.fixture
def blank_figures(monkeypatch):
    """For tests of a report's words and tables. Figures are built, but not even laid out."""
    from support.reports import blank

    monkeypatch.setattr("disbench.reports.figures.plotting.finish", blank)


@pytest.fixture
def few_trees(monkeypatch):
    """For tests that need the scores of trees and forests, but not their exact values."""
    monkeypatch.setattr("disbench.benchmark.metrics.prediction.dci_forest._TREES", 3)
    monkeypatch.setattr("disbench.benchmark.metrics.learners.boosting._ROUNDS", 10)


def service(variable, tool):
    """In CI a missing service is a failure."""
    if not os.environ.get(variable):
        problem = pytest.fail if os.environ.get("DISBENCH_REQUIRE_SERVICES") else pytest.skip
        problem(f'needs: eval "$(tools/{tool} start DIR)"')
    return os.environ[variable]


@pytest.fixture
def postgres(monkeypatch):
    """A new database, named by DISBENCH_DB."""
    server, name = service("DISBENCH_TEST_POSTGRES", "local-postgres"), f"t{secrets.token_hex(6)}"
    import psycopg

    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    monkeypatch.setenv("DISBENCH_DB", f"{server.rpartition('/')[0]}/{name}")
    yield
    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(params=["sqlite", "postgres"])
def each_database(request):
    if request.param == "postgres":
        request.getfixturevalue("postgres")
    return request.param


@pytest.fixture
def slurm():
    """The cluster of tools/local-slurm, never the user's own. It is left empty."""
    service("DISBENCH_TEST_SLURM", "local-slurm")
    yield
    subprocess.run(["scancel", "--me"], check=True)
    subprocess.run(["scontrol", "update", "partition=gpu", "state=up"], check=True)
    while subprocess.check_output(["squeue", "--me", "--noheader"]):
        time.sleep(0.3)
