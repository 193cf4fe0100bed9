import errno
import os

import duckdb
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from disbench.storage.errors import DamagedFile, StorageError
from disbench.storage.workspace.arrays import read_tensors, write_tensors
from disbench.storage.workspace.files import read_json, write_json
from disbench.storage.workspace.folder import Workspace

ARRAYS = arrays.arrays(
    st.sampled_from(["<f4", ">f4", "<f8", "<i8", "bool"]),
    arrays.array_shapes(min_dims=0, min_side=0),
)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.dictionaries(st.text("ab.", min_size=1), ARRAYS, max_size=3))
def test_tensors_come_back_exactly(tmp_path_factory, tensors):
    path = tmp_path_factory.getbasetemp() / "tensors.parquet"
    write_tensors(path, {name: array.T for name, array in tensors.items()}, {"step": 3})
    found, header = read_tensors(path)
    assert header == {"step": 3} and found.keys() == tensors.keys()
    for name, array in tensors.items():
        assert found[name].dtype.name == array.dtype.name and found[name].shape == array.T.shape
        np.testing.assert_array_equal(found[name], array.T)


def test_duckdb_reads_a_checkpoint(tmp_path):
    write_tensors(tmp_path / "c.parquet", {"w": np.float32([[1, 2]])})
    ((name, dtype, shape, data),) = duckdb.read_parquet(str(tmp_path / "c.parquet")).fetchall()
    assert (name, dtype, shape, data) == ("w", "float32", [1, 2], b"\0\0\x80?\0\0\0@")


@pytest.mark.parametrize(
    "damage", [lambda b: b[:-9], lambda b: b"", lambda b: b[:2000] + b"x" + b[2001:]]
)
def test_damage_is_found_and_named(tmp_path, damage):
    path = tmp_path / "c.parquet"
    write_tensors(path, {"w": np.zeros(1000)})
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(DamagedFile, match=r"c\.parquet is damaged"):
        read_tensors(path)


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    path = tmp_path / "file.json"
    write_json(path, {"old": True})
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space left on device.*file\.json"):
        write_json(path, {"old": False})
    assert read_json(path) == {"old": True} and list(tmp_path.iterdir()) == [path]


def test_a_newer_workspace_is_refused(tmp_path):
    (tmp_path / "disbench.json").write_text('{"format_version": 2, "id": "x"}')
    with pytest.raises(StorageError, match=r"format version 2.*Upgrade disbench"):
        Workspace.locate(tmp_path)


def test_creating_a_workspace_again_keeps_its_id(workspace):
    workspace.create()
    first = workspace.id()
    workspace.create()
    assert workspace.id() == first
    assert [path.name for path in workspace.root.iterdir()] == ["disbench.json"]
