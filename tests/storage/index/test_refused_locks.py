"""SQLite on a file system whose fcntl locks fail, as Lustre's do without `flock`."""

import os
import shutil
import subprocess
import sys

import pytest

from disbench.storage.index import collector
from disbench.storage.index.run_details import StoredRunFiles
from disbench.storage.workspace.lease import _try_to_take
from disbench.studies.dispatch.estimate import estimate
from support.searches import search_inline
from support.studies import Inline, rows, run_inline, tiny_plan

SHIM = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>

static int refuse(const char *name, int file, int command, void *argument) {
    if (command == F_SETLK || command == F_SETLKW || command == F_GETLK) {
        errno = REFUSAL;
        return -1;
    }
    return ((int (*)(int, int, ...)) dlsym(RTLD_NEXT, name))(file, command, argument);
}
int plain(int, int, void *) __asm__("fcntl");
int large(int, int, void *) __asm__("fcntl64");
int plain(int file, int command, void *data) { return refuse("fcntl", file, command, data); }
int large(int file, int command, void *data) { return refuse("fcntl64", file, command, data); }
"""
PRELUDE = """
import sqlite3, subprocess, sys
from disbench.storage.index.collector import open_index
from disbench.storage.workspace.lease import LeaseLost
from disbench.storage.workspace.folder import Workspace
workspace = Workspace.locate(sys.argv[1])
def add(index, prefix, count):
    names = [(f"{prefix}{number:0100}",) for number in range(count)]
    index.db.exec_driver_sql("INSERT INTO collected_records VALUES (?)", names)
"""
WRITER = """
for round in range(5):
    with open_index(workspace) as index:
        add(index, f"{sys.argv[2]}-{round}-", 20)
        index.collect()
"""
# It has changed more than SQLite's cache holds when another process takes the lease over.
PAUSED = """
try:
    with open_index(workspace) as index:
        index.db.exec_driver_sql("PRAGMA cache_size = 10")
        add(index, "lost", 5000)
        index.lease.path.write_text("released")
        subprocess.run([sys.executable, "-c", sys.argv[2], sys.argv[1], "next"], check=True)
        index.collect()
except LeaseLost:
    print("lost")
"""
KILLED = """
import os
with open_index(workspace) as index:
    index.db.exec_driver_sql("PRAGMA cache_size = 10")
    index.db.exec_driver_sql("PRAGMA cache_spill = ON")  # half written, as within a commit
    add(index, "killed", 5000)
    os._exit(0)
"""
SEARCH = """
import optuna
from disbench.storage.workspace.searches import SearchSummary
from disbench.studies.search.optuna_storage import copy_to_optuna, optuna_address
workspace.create()
with open_index(workspace):
    copy_to_optuna(workspace, "tiny", SearchSummary.model_validate_json(sys.argv[2]))
print(len(optuna.load_study(study_name="disbench/tiny", storage=optuna_address(workspace)).trials))
"""


def without_locks(folder, refusal):
    """The environment of a process whose locks all fail."""
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    command = [
        "cc",
        "-shared",
        "-fPIC",
        f"-DREFUSAL={refusal}",
        "-o",
        folder / "shim.so",
        "-xc",
        "-",
    ]
    subprocess.run(command, input=SHIM, text=True, check=True)
    environment = os.environ | {"LD_PRELOAD": str(folder / "shim.so")}
    plain = "import sqlite3; sqlite3.connect('plain', timeout=0).execute('CREATE TABLE t (x)')"
    tried = subprocess.run(
        [sys.executable, "-c", plain], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert "OperationalError" in tried.stderr
    return environment


def python(program, *arguments):
    return [sys.executable, "-c", PRELUDE + program, *arguments]


def whole_records(workspace):
    with collector.reading(workspace) as db:
        assert db.exec_driver_sql("PRAGMA integrity_check").scalar() == "ok"
    return rows(workspace, "SELECT count(*) FROM collected_records")[0][0]


@pytest.mark.slow
@pytest.mark.parametrize("refusal", ["ENOSYS", "ENOLCK"])
def test_the_lease_alone_keeps_writers_apart(tmp_path, workspace, refusal):
    environment = without_locks(tmp_path, refusal)
    workspace.create()
    writers = [
        subprocess.Popen(python(WRITER, workspace.root, name), env=environment) for name in "abc"
    ]
    assert [writer.wait() for writer in writers] == [0] * 3
    assert whole_records(workspace) == 3 * 5 * 20

    subprocess.run(python(KILLED, workspace.root), env=environment, check=True)
    assert (workspace.root / "disbench.sqlite-journal").exists()
    paused = python(PAUSED, workspace.root, PRELUDE + WRITER)
    assert subprocess.check_output(paused, env=environment, text=True) == "lost\n"
    assert whole_records(workspace) == 4 * 5 * 20


@pytest.mark.slow
def test_optunas_copy_of_a_search_needs_no_locks(tmp_path, workspace):
    summary = search_inline(workspace, trials=1).search.model_dump_json()
    command = python(SEARCH, tmp_path / "50% of {a}?", summary)
    environment = without_locks(tmp_path, "ENOSYS")
    assert subprocess.check_output(command, env=environment, text=True) == "1\n"


def test_every_reader_holds_the_lease(workspace, monkeypatch):
    run_inline(workspace, seeds=1)
    connect, lease_was_free = collector.connect, []

    def watched(*arguments, **options):
        lease_was_free.append(bool(_try_to_take(workspace.root / "lease")))
        return connect(*arguments, **options)

    monkeypatch.setattr(collector, "connect", watched)
    estimate(tiny_plan(seeds=1), workspace, Inline())
    StoredRunFiles(workspace, []).matrices("none")
    assert len(lease_was_free) >= 2 and not any(lease_was_free)
