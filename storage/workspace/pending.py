"""records/pending/: a removal or a rename that is decided, and not yet carried out.

Writing the record commits it. Whoever next holds the lease does the work, each step of which may be
repeated, and then moves the record among the decisions. So no index meets what was half removed.
"""

import json
import logging
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from disbench.lazy import lazy_import
from disbench.storage.errors import DamagedFile
from disbench.storage.workspace import records
from disbench.storage.workspace.files import (
    read_json,
    read_parquet,
    token,
    visible_names,
    write_parquet,
)
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.results import drop_files

if TYPE_CHECKING:
    import pyarrow as pa
else:
    pa = lazy_import("pyarrow")

_log = logging.getLogger(__name__)


def pending_records(
    workspace: Workspace,
) -> Iterator[tuple[Path, records.Removal | records.Rename]]:
    folder = records.pending_folder(workspace)
    for name in sorted(filter(records.is_record, visible_names(folder))):
        try:
            record = records.read_record(folder / name)
        except FileNotFoundError:  # another command has finished it
            continue
        except DamagedFile as damage:
            _log.warning("%s. It is left out.", damage)
            continue
        assert isinstance(record, records.Removal | records.Rename)
        yield folder / name, record


def finish_pending(workspace: Workspace) -> None:
    """Call it under the lease, before anything is collected."""
    for path, record in pending_records(workspace):
        for step in _steps(workspace, record):
            path.stat()  # fails if this process was paused, and another has done the rest
            step()
        records.decisions_folder(workspace).mkdir(exist_ok=True)
        path.rename(records.decisions_folder(workspace) / path.name)


def _steps(
    workspace: Workspace, record: records.Removal | records.Rename
) -> Iterator[Callable[[], None]]:
    """Those that free space come before those that need some."""
    root = workspace.root
    if isinstance(record, records.Rename):
        for old, new in record.moves.items():
            yield partial(_move, workspace, root / old, root / new)
        return
    for run_id in record.run_ids:
        yield partial(remove, workspace, workspace.run(run_id), PermissionError)
    for path in record.paths:
        yield partial(remove, workspace, root / path)
    for run_id, names in record.dropped.items():
        yield partial(_drop, workspace, run_id, names)
    runs, jobs, work = set(record.run_ids), set(record.job_ids), records.work_folder(workspace)
    for name in filter(records.is_record, visible_names(work)) if runs else ():
        yield partial(_purge, work / name, runs, jobs)


def is_within(workspace: Workspace, folder: Path) -> bool:
    """Whether the folder is in the workspace, and no link lies on the way to it."""
    return folder.is_relative_to(workspace.root) and folder.resolve() == folder


def remove(workspace: Workspace, path: Path, tolerated: type[OSError] = OSError) -> None:
    """A file, folder or link, and the folders that this leaves empty. No link is followed."""
    if path.name == ".." or not is_within(workspace, path.parent):
        return
    try:
        if path.is_symlink() or not path.is_dir():
            path.unlink(missing_ok=True)
        elif path.parent == workspace.code(""):  # jobs would be sent with half a copy
            shutil.rmtree(path.rename(path.with_name(f".{token()}")))
        else:
            shutil.rmtree(path)
    except tolerated as error:  # else one file of another user's would stop every later command
        _log.warning("%s could not be removed (%s).", path, error.strerror)
    with suppress(OSError):
        for folder in path.relative_to(workspace.root).parents[:-2]:
            (workspace.root / folder).rmdir()


def _move(workspace: Workspace, old: Path, new: Path) -> None:
    if os.path.lexists(old) and all(is_within(workspace, each.parent) for each in (old, new)):
        try:
            old.replace(new)
        except OSError as error:
            _log.warning("%s could not be moved to %s (%s).", old, new, error.strerror)


def _drop(workspace: Workspace, run_id: str, names: list[str]) -> None:
    if is_within(workspace, workspace.run(run_id)):
        try:
            drop_files(workspace, run_id, names)
        except (PermissionError, DamagedFile) as error:
            _log.warning("Run %s keeps its files: %s.", run_id, error)


def _purge(path: Path, run_ids: set[str], job_ids: set[str]) -> None:
    """Take these runs and jobs out of a work record, or a rebuild would bring their scores back."""
    with suppress(DamagedFile):
        if path.suffix == ".json":
            content = read_json(path)
            if content.get("start", content).get("job_id") in job_ids:
                path.unlink()
            return
        table, header = read_parquet(path)
        stays = [each not in run_ids for each in _column(table, "run_id")]
        for place, variant in enumerate(_column(table, "variant")):
            if stays[place] and "-" in variant:  # it compares seeds: see MetricVariant.for_group
                peers = json.loads(table["settings"][place].as_py()).get("peers", [])
                stays[place] = run_ids.isdisjoint(peers)
        if all(stays):
            return
        if any(stays):
            write_parquet(path, table.filter(pa.array(stays)), header)
        else:
            path.unlink()


def _column(table: "pa.Table", name: str) -> list[str]:
    return table[name].to_pylist() if table.num_rows else []
