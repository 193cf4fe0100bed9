"""A small finished workspace to tidy, and ways to look at it."""

import functools
import shutil
import tempfile
from pathlib import Path

import pytest

from disbench.storage.index import schema as t
from disbench.storage.index.collector import open_index
from disbench.storage.workspace.folder import Workspace
from support.studies import run_inline

COMMON = {
    "metrics": {"gaussian_tc": {"num_train": 100}, "udr": {"num_train": 100, "min_kl": 0}},
    "evaluate": {"at": [3], "metrics": {"gaussian_tc": {"num_train": 100}}},
    "keep": ["snapshots", "optimizer"],
    "methods": {"beta_vae": {"beta": 1}},
}
A = COMMON | {"name": "a", "seeds": 3}
B = COMMON | {"name": "b", "seeds": 2}  # two of a's three runs


@functools.cache
def _trained():
    folder = tempfile.TemporaryDirectory()
    workspace = Workspace.locate(Path(folder.name, "workspace"))
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("DISBENCH_DB", raising=False)
        for study in (A, B):
            run_inline(workspace, **study)
    return folder, workspace


def two_studies(workspace):
    shutil.copytree(_trained()[1].root, workspace.root)
    return workspace


def tables(workspace, rebuild=False):
    """All rows, less those that name the record files."""
    with open_index(workspace, rebuild) as index:
        return {
            table.name: sorted(map(repr, index.db.execute(table.select())))
            for table in t.metadata.tables.values()
            if table is not t.collected_records
        }


def assert_a_rebuild_agrees(workspace):
    before = tables(workspace)
    assert tables(workspace, rebuild=True) == before


def file_names(workspace):
    """Less the lease, and the decisions' random names."""
    paths = (path.relative_to(workspace.root) for path in workspace.root.rglob("*"))
    return {
        str(path)
        for path in paths
        if (workspace.root / path).is_file() and not {"lease", "decisions"} & set(path.parts)
    }
