import os
import subprocess
import sys

import pytest

from disbench.storage.workspace.lease import EXPIRY_SECONDS, LeaseLost, _try_to_take, lease

PRELUDE = """
import os, sys
from disbench.storage.workspace.lease import lease
from disbench.storage.workspace.folder import Workspace
workspace = Workspace.locate(sys.argv[1])
"""
COUNTER = """
for _ in range(60):
    with lease(workspace):
        path = workspace.root / "count"
        path.write_text(str(int(path.read_text()) + 1))
"""


def start(workspace, program):
    return subprocess.Popen([sys.executable, "-c", PRELUDE + program, workspace.root])


def age(path, seconds):
    then = path.stat().st_mtime - seconds
    os.utime(path, (then, then))


def test_one_holder_at_a_time(workspace):
    workspace.create()
    (workspace.root / "count").write_text("0")
    assert [each.wait() for each in [start(workspace, COUNTER) for _ in range(4)]] == [0] * 4
    assert (workspace.root / "count").read_text() == "240"
    assert len(list((workspace.root / "lease").iterdir())) <= 5


def test_a_killed_holder_on_this_host_is_replaced_at_once(workspace):
    workspace.create()
    assert start(workspace, "with lease(workspace): os.kill(os.getpid(), 9)").wait() == -9
    assert _try_to_take(workspace.root / "lease")


def test_a_holder_on_another_host_is_replaced_only_once_silent(workspace):
    workspace.create()
    with lease(workspace) as held:
        held.path.write_text("elsewhere 1@1\n")
        age(held.path, EXPIRY_SECONDS - 20)
        assert _try_to_take(held.path.parent) is None
        held.check()
        age(held.path, EXPIRY_SECONDS + 1)
        assert _try_to_take(held.path.parent)
        with pytest.raises(LeaseLost):
            held.check()
    assert _try_to_take(held.path.parent) is None  # the old holder's release frees nothing
