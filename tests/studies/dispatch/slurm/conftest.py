import os
import subprocess

import pytest

from support.slurm import ScriptedSlurm, queue, wait_until


@pytest.fixture
def cluster(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    scripted = ScriptedSlurm(monkeypatch)
    yield scripted
    scripted.forget()


@pytest.fixture
def site_with_accounting(monkeypatch):
    """The clusters home and away of tools/local-slurm, seen from home. They are left empty."""
    if not (configuration := os.environ.get("DISBENCH_TEST_SLURM_ACCOUNTING")):
        problem = pytest.fail if os.environ.get("DISBENCH_REQUIRE_SERVICES") else pytest.skip
        problem('needs: eval "$(ACCOUNTING=1 tools/local-slurm start DIR)"')
    monkeypatch.setenv("SLURM_CONF", configuration)
    yield
    subprocess.run(["scancel", "--me", "--clusters=home,away"], check=True)
    wait_until(lambda: not queue("%i", "--clusters=home,away"))
