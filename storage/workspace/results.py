"""A run's files: its checkpoints while it trains, and then its result.

A checkpoint is checkpoints/<run id>/<step>-<attempt id>.parquet. A result is a folder under runs/.
It is written privately, published by one rename, and then changes only
if files are dropped on purpose.
"""

import errno
import hashlib
import os
import re
import shutil
from collections.abc import Callable, Collection, Container, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from disbench.storage.errors import DamagedFile
from disbench.storage.workspace.files import (
    digest,
    is_there,
    read_json,
    token,
    visible_names,
    write_json,
)
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.summaries import read_factor_names, read_loss_terms

WEIGHTS = "checkpoint.parquet"
REPRESENTATION = "representation.parquet"
CURVES = "curves.parquet"
PICTURES = "pictures.parquet"
SNAPSHOTS = "snapshots.parquet"
OPTIMIZER = "optimizer.parquet"
MANIFEST = "run.json"
DISTRIBUTION = ",distribution-"  # with a hash, it ends the fingerprint of data that is not uniform


@dataclass(frozen=True, order=True)
class Checkpoint:
    step: int
    attempt_id: str
    path: Path


def checkpoint_path(workspace: Workspace, run_id: str, step: int, attempt_id: str) -> Path:
    return workspace.checkpoints(run_id) / f"{step:010d}-{attempt_id}.parquet"


def checkpointed_ids(workspace: Workspace) -> list[str]:
    return visible_names(workspace.checkpoints(""))


def list_checkpoints(workspace: Workspace, run_id: str) -> list[Checkpoint]:
    """Oldest first."""
    folder = workspace.checkpoints(run_id)
    parts = {name: name.removesuffix(".parquet").partition("-") for name in visible_names(folder)}
    return sorted(
        Checkpoint(int(step), attempt_id, folder / name)
        for name, (step, _, attempt_id) in parts.items()
        if step.isdigit()
    )


def drop_checkpoints_before(workspace: Workspace, run_id: str, step: int) -> None:
    for checkpoint in list_checkpoints(workspace, run_id):
        if checkpoint.step < step:
            checkpoint.path.unlink(missing_ok=True)


def drop_checkpoints(workspace: Workspace, run_id: str) -> None:
    shutil.rmtree(workspace.checkpoints(run_id), ignore_errors=True)


class RunRow(BaseModel):
    """What the `runs` table says of a run before it starts."""

    run_id: str
    dataset: str
    method: str
    strength: float | None
    seed: int
    latent_dim: int | None  # an imported run may not say
    prior: str | None = None
    grouping_coefficient: float | None = None
    settings: dict[str, Any]


def is_encoder_run(settings: Mapping[str, Any]) -> bool:
    """Whether the run loads an encoder, and so trains nothing."""
    return "encoder" in settings and "training" not in settings


def run_id_of(settings: Mapping[str, Any]) -> str:
    """A dataset and a file of weights count by their content: a name only helps to find them."""
    hashed = {**settings, "dataset": settings["dataset"]["fingerprint"]}
    if files := settings.get("weights"):
        hashed["encoder"] = {k: v for k, v in settings["encoder"].items() if k not in files}
    return digest(hashed)


def content_of(fingerprint: str) -> str:
    """The fingerprint of the same images, if training saw them all equally often."""
    return re.sub(f"{DISTRIBUTION}[0-9a-f]+$", "", fingerprint)


def length_of(settings: Mapping[str, Any]) -> int:
    return 0 if is_encoder_run(settings) else int(settings["training"]["steps"])


def depends_on_length(settings: Mapping[str, Any]) -> bool:
    return bool(settings.get("training", {}).get("schedule", "constant") != "constant")


def lineage_of(settings: Mapping[str, Any]) -> str | None:
    """Equal for runs that are beginnings of each other. None if training depends on the length."""
    if is_encoder_run(settings) or depends_on_length(settings):
        return None
    training, fingerprint = settings["training"], settings["dataset"]["fingerprint"]
    return digest({**settings, "dataset": fingerprint, "training": training | {"steps": None}})


class StoredFile(BaseModel):
    size: int
    sha256: str

    @classmethod
    def of(cls, path: Path) -> "StoredFile":
        return cls(size=path.stat().st_size, sha256=_digest(path))


class Result(BaseModel):
    run: RunRow
    status: Literal["done", "diverged"]
    diverged_step: int | None = None
    attempt_id: str  # scores name it, so that they never outlive the weights they describe
    files: dict[str, StoredFile] = {}
    # The first release stored neither. They are then read from the Parquet files.
    loss_terms: dict[str, float] | None = None  # at the end of training
    factor_names: list[str] | None = None
    dropped: list[str] = []  # the files that `clean` removed


def publish(workspace: Workspace, result: Result, write_files: Callable[[Path], None]) -> bool:
    """Returns False if another attempt published the run first. That result is then kept."""
    run_id = result.run.run_id
    # Beside the run's checkpoints, so that a killed attempt's draft is removed with them.
    draft = workspace.checkpoints(run_id) / f".result-{token()}"
    try:
        draft.mkdir(parents=True)
        write_files(draft)
        summary = {
            "files": {path.name: StoredFile.of(path) for path in sorted(draft.iterdir())},
            "loss_terms": read_loss_terms(draft / CURVES),
            "factor_names": read_factor_names(draft / REPRESENTATION),
        }
        write_json(draft / MANIFEST, result.model_copy(update=summary).model_dump())
        target = workspace.run(run_id)
        target.parent.mkdir(parents=True, exist_ok=True)
        draft.rename(target)  # fails on a folder that is not empty
        _sync_folder(target.parent)  # before the checkpoints are dropped
    except OSError as error:
        lost_race = error.errno in (errno.ENOTEMPTY, errno.EEXIST, errno.ENOENT)
        if not (lost_race and is_published(workspace, run_id)):
            raise
        return False
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return True


def drop_files(workspace: Workspace, run_id: str, names: Collection[str]) -> None:
    """Remove these files of a result on purpose, so that they do not count as damage."""
    folder = workspace.run(run_id)
    result = _read_manifest(folder / MANIFEST, run_id)
    for name in names:  # first, since the manifest needs room
        (folder / name).unlink(missing_ok=True)
    if gone := sorted(result.files.keys() & set(names)):
        files = {name: each for name, each in result.files.items() if name not in gone}
        changed = result.model_copy(update={"files": files, "dropped": [*result.dropped, *gone]})
        write_json(folder / MANIFEST, changed.model_dump())


def is_published(workspace: Workspace, run_id: str) -> bool:
    return is_there(workspace.run(run_id) / MANIFEST)


def published_ids(workspace: Workspace) -> set[str]:
    return {
        run_id
        for prefix in visible_names(workspace.runs)
        for run_id in visible_names(workspace.runs / prefix)
        if run_id[:2] == prefix
    }


def read_result(
    workspace: Workspace, run_id: str, checksums: bool = False, only: Container[str] | None = None
) -> Result:
    """The manifest, once every file that it lists, or `only` those, is found whole."""
    result, damage = find_damage(workspace, run_id, checksums, only)
    if result is None or damage:
        raise damage[0]
    return result


def find_damage(
    workspace: Workspace, run_id: str, checksums: bool = False, only: Container[str] | None = None
) -> tuple[Result | None, list[DamagedFile]]:
    """The manifest if it can be read, and each file that is missing or not as it was published."""
    folder = workspace.run(run_id)
    try:
        result = _read_manifest(folder / MANIFEST, run_id)
    except DamagedFile as damage:
        return None, [damage]
    problems = {
        name: _problem(f"{folder}/{name}", expected, checksums)
        for name, expected in result.files.items()
        if only is None or name in only
    }
    return result, [DamagedFile(folder / name, each) for name, each in problems.items() if each]


def _read_manifest(path: Path, run_id: str) -> Result:
    try:
        result = Result.model_validate(read_json(path))
    except (FileNotFoundError, NotADirectoryError):
        if is_there(path) and path.exists():  # another host has only just written it
            return _read_manifest(path, run_id)
        raise DamagedFile(path, "it is missing") from None
    except ValidationError:
        raise DamagedFile(path, "its fields are not a result's") from None
    if result.run.run_id != run_id:
        raise DamagedFile(path, f"it belongs to run {result.run.run_id}")
    return result


def _problem(path: str, expected: StoredFile, checksums: bool) -> str | None:
    """A report asks this of every file of every run, for which pathlib is too slow."""
    try:
        if (size := os.stat(path).st_size) != expected.size:  # noqa: PTH116
            return f"{size:,} bytes instead of {expected.size:,}"
        if checksums and _digest(Path(path)) != expected.sha256:
            return "its checksum has changed"
    except FileNotFoundError:
        return "it is missing"
    return None


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # some network file systems cannot sync a folder
            raise
    finally:
        os.close(descriptor)
