"""Comparing workspaces, and tampering with a bundle."""

import json
import shutil

import pyarrow as pa
import pyarrow.parquet as pq

from disbench.storage.index.sql import run_query
from disbench.storage.workspace.files import digest
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.results import StoredFile
from support.studies import rows

HALF = {
    "metrics": {"mig": {"num_train": 200}},
    "encoders": ["true_factors", "random_network"],
    "evaluate": {"at": [3], "metrics": {"gaussian_tc": {"num_train": 100}}},
}
VIEWS = ("results", "results_wide", "evaluations", "matrix_entries")


def copy_of(workspace, folder):
    return Workspace.locate(shutil.copytree(workspace.root, folder))


def sql_rows(workspace, but=("origin", "job_id")):
    """Every row of the views, less the columns that say where a run was trained."""
    found = {}
    for view in VIEWS:
        answer = run_query(workspace, f"SELECT * FROM {view}")
        kept = [place for place, name in enumerate(answer.columns) if name not in but]
        found[view] = sorted(repr([_plain(row[place]) for place in kept]) for row in answer.rows)
    return found


def _plain(cell):
    is_json = isinstance(cell, dict) or (isinstance(cell, str) and cell.startswith("{"))
    content = json.loads(cell) if is_json and isinstance(cell, str) else cell
    return json.dumps(content, sort_keys=True) if is_json else cell


def origins(workspace):
    return dict(rows(workspace, "SELECT run_id, origin FROM runs"))


def edit_manifest(bundle, change):
    """As someone would who also mends the checksums."""
    manifest = json.loads((bundle / "manifest.json").read_text())
    manifest["files"] = {name: dict(StoredFile.of(bundle / name)) for name in manifest["files"]}
    change(manifest)
    manifest["definition_checksum"] = digest(manifest["definition"])
    (bundle / "manifest.json").write_text(json.dumps(manifest))


def edit_cell(bundle, name, column, value, row=0):
    table = pq.read_table(bundle / name)
    cells = table.to_pylist()
    cells[row][column] = value(cells[row][column]) if callable(value) else value
    pq.write_table(pa.Table.from_pylist(cells, table.schema), bundle / name)
    edit_manifest(bundle, lambda manifest: None)
