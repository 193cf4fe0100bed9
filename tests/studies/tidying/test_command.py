"""Kills and full disks."""

import errno
import io
import os
import shutil
import threading

import pytest

from disbench.api.tidying import cleaning, deletion, finish_interrupted, renaming
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.pending import pending_records
from support.tidying import assert_a_rebuild_agrees, file_names, tables

COMMANDS = {
    "delete": lambda workspace: deletion(workspace, "a"),
    "rename": lambda workspace: renaming(workspace, "a", "c"),
    "clean": lambda workspace: cleaning(workspace, "a", ["weights,snapshots"]),
}


def state(workspace):
    found = tables(workspace)
    names = {name for name in file_names(workspace) if "/." not in f"/{name}"}
    return found, names


@pytest.mark.parametrize("command", COMMANDS)
def test_a_kill_at_any_point_leaves_all_or_nothing(both, tmp_path, command):
    """Before each change to a file, the workspace is copied as a kill would leave it."""
    before, tidying, copies, seen = state(both), COMMANDS[command](both), [], set()

    def copying(real):
        def call(*arguments, **options):
            if threading.current_thread() is not threading.main_thread():
                return real(*arguments, **options)  # renews the lease; a copy would race the work
            files = frozenset((p, p.stat().st_size) for p in both.root.rglob("*") if is_kept(p))
            if files not in seen:
                seen.add(files)
                copies.append(Workspace(tmp_path / str(len(copies))))
                shutil.copytree(both.root, copies[-1].root, ignore=shutil.ignore_patterns("lease"))
            return real(*arguments, **options)

        return call

    def is_kept(path):
        """States that differ only in other files are alike, so one of them is tried."""
        is_alike = path.name.startswith((".", "curves", "pictures", "optimizer", "snapshots"))
        return path.parent.name != "lease" and path.is_file() and not is_alike

    with pytest.MonkeyPatch.context() as patch:
        for name in ("unlink", "rename", "replace", "rmdir", "utime"):
            patch.setattr(os, name, copying(getattr(os, name)))
        tidying.carry_out()
    after = state(both)
    assert after != before
    assert sum(any(pending_records(each)) for each in copies) >= 2
    outcomes = [[before, after].index(state(each)) for each in copies]
    assert outcomes == sorted(outcomes)
    assert set(outcomes) == {0, 1}
    assert_a_rebuild_agrees(copies[outcomes.index(1)])


def test_repeating_a_killed_deletion_finishes_it(both, monkeypatch):
    tidying = deletion(both, "a")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(shutil, "rmtree", lambda path: 1 / 0)
        tidying.carry_out()
    assert not finish_interrupted(both, "a", "c")
    assert finish_interrupted(both, "a")
    assert len(list(both.runs.glob("*/*"))) == 2


@pytest.mark.parametrize("command", ["delete", "clean"])
def test_a_full_disk_is_freed(both, monkeypatch, command):
    real, full = io.open, len(list(both.runs.rglob("*")))

    def opening(path, mode="r", *arguments, **options):
        is_new = set(mode) & set("wx") and str(path).startswith(str(both.root))
        if is_new and len(list(both.runs.rglob("*"))) == full:
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(path, mode, *arguments, **options)

    monkeypatch.setattr(io, "open", opening)
    assert not both.writable()
    COMMANDS[command](both).carry_out()
    assert len(list(both.runs.glob("*/*/checkpoint.parquet"))) == 2
    assert len(list(both.root.glob("records/decisions/*.removal.json"))) == 1
    assert_a_rebuild_agrees(both)
