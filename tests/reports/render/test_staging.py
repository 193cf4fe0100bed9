"""A report that is stopped at any point leaves whole files."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest

from disbench.reports.render import staging
from disbench.reports.render.folder import MANIFEST, write_files

OLD = {"figures/a.png": b"old a", "tables/b.csv": b"old b", "index.html": b"old page"}
NEW = {"figures/a.png": b"new a", "figures/c.png": b"new c", "index.html": b"new page"}

# Writes NEW into each folder. In folder n, the signal comes before the n-th change to a file.
SCRIPT = f"""
import itertools, os, signal, sys
from pathlib import Path
from disbench.reports.render.folder import write_files

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background process ignores it
for folder in Path(sys.argv[1]).iterdir():
    if not os.fork():
        calls, number = itertools.count(), int(folder.name)
        def stop(frame, event, call):
            names = ("open", "BufferedWriter.write", "link", "replace", "unlink")
            if event == "c_call" and call.__qualname__ in names and next(calls) == number:
                os.kill(os.getpid(), int(sys.argv[2]))
        sys.setprofile(stop)
        try:
            write_files(folder, {NEW!r})
        finally:
            os._exit(0)
    os.wait()
"""


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != MANIFEST)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def stopped_reports(parent, signal):
    folders = [parent / str(number) for number in range(40)]
    for folder in folders:
        write_files(folder, OLD)
    subprocess.run([sys.executable, "-c", SCRIPT, parent, str(signal)], check=True, timeout=120)
    assert (contents(folders[0]), contents(folders[-1])) == (OLD, NEW)
    return folders


def test_ctrl_c_leaves_the_old_report_or_all_of_the_new(tmp_path):
    for folder in stopped_reports(tmp_path, 2):
        assert contents(folder) in (OLD, OLD | NEW, NEW)


def test_a_kill_leaves_no_partial_file_and_the_next_report_tidies_up(tmp_path):
    nameless = staging._open_nameless(tmp_path)
    for folder in stopped_reports(tmp_path, 9):
        for name, content in contents(folder).items():
            if not name.endswith(".part"):
                assert content in (OLD.get(name), NEW.get(name))
            elif nameless is not None:  # between its link and its rename
                assert content in NEW.values() or content.count(b"\n") in (3, 6)  # or a manifest
        assert (
            contents(folder)["index.html"] == b"old page" or NEW.items() <= contents(folder).items()
        )
        write_files(folder, NEW)
        assert contents(folder) == NEW
    if nameless is not None:
        os.close(nameless)


@pytest.mark.parametrize("nameless", [0, 800])
def test_a_full_disk_changes_nothing(tmp_path, monkeypatch, nameless):
    monkeypatch.setattr(staging, "MAX_NAMELESS", nameless)
    write_files(tmp_path, OLD)
    write, manifest = Path.write_bytes, (tmp_path / MANIFEST).read_bytes()

    def fill(path, content):
        write(path, content[:3] if content == b"new page" else content)
        if content == b"new page":
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill)
    with pytest.raises(OSError, match=r"No space left.*index\.html"):
        write_files(tmp_path, NEW)
    assert (contents(tmp_path), (tmp_path / MANIFEST).read_bytes()) == (OLD, manifest)
