"""A sweep: a study on a cluster, with the profile and the frozen code that it began with.

sweeps/<study>.json says how its jobs are sent, so that later commands send them alike.
code/<hash>/disbench/ is the copy of the package that its jobs import.
"""

import hashlib
import importlib.util
import logging
import shutil
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from disbench.benchmark.errors import InputError
from disbench.storage.errors import DamagedFile
from disbench.storage.index.study_view import StudyView
from disbench.storage.workspace.files import is_there, read_json, token, write_json, writing
from disbench.storage.workspace.folder import DRIVER_JOB_FILE, Workspace
from disbench.storage.workspace.job_folder import Software, library_changes, library_versions
from disbench.storage.workspace.records import now
from disbench.studies.dispatch.slurm.profile import Profile

SUPERVISOR = "disbench/studies/job/supervisor.py"
# Every copy offers the driver job under the first release's name. So a command can queue one for
# an older copy, and after `retry` an older driver job can queue one for a newer copy.
DRIVER_JOB = "disbench.steward:steward_link"
_DRIVER_JOB_SOURCE = b"from disbench.api.driver_job import run_driver_job as steward_link\n"
# In a checkout these lie in separate folders.
_PACKAGES = ("", ".benchmark", ".reports", ".storage", ".studies")
# An older sweep's driver job ends without a word if `profile` holds any key but these.
_FIRST_KEYS = """partition account qos constraint gpus cpus memory_gb time_minutes device stack_size
    max_array_size max_queued checkpoint_seconds setup sbatch replay"""
_log = logging.getLogger(__name__)


class Sweep(BaseModel):
    study: str
    revision: int
    profile: Profile
    software: Software
    data_folder: str
    working_folder: str
    began_at: datetime
    detached: bool = False
    renamed: bool = Field(False, exclude=True)  # since it was last saved

    def save(self, workspace: Workspace) -> None:
        """Older code must be able to read it: an older driver job may run even after `retry`."""
        content = self.model_dump(mode="json")
        profiles = {"profile": _first_keys(content["profile"]), "full_profile": content["profile"]}
        write_json(sweep_path(workspace, self.study), content | profiles)


def _first_keys(profile: dict[str, Any]) -> dict[str, Any]:
    kept = {key: value for key, value in profile.items() if key in _FIRST_KEYS.split()}
    return kept | ({"scoring": _first_keys(profile["scoring"])} if profile.get("scoring") else {})


def sweep_path(workspace: Workspace, study: str) -> Path:
    return workspace.root / "sweeps" / f"{study}.json"


def load_sweep(workspace: Workspace, study: str) -> Sweep | None:
    """None if the study has never been sent to a cluster."""
    with suppress(FileNotFoundError, DamagedFile, ValidationError):
        if is_there(path := sweep_path(workspace, study)):
            content = read_json(path)
            profile = content.get("full_profile") or content.get("profile")
            name = {"study": study, "renamed": content.get("study") != study}
            return Sweep.model_validate(content | name | {"profile": profile})
    return None


def pin_sweep(
    workspace: Workspace, study: StudyView, profile: Profile, data_folder: Path, renew: bool
) -> Sweep:
    """A revision keeps the code that it began with, unless `renew`. Call it under the lease."""
    sweep = load_sweep(workspace, study.name)
    detached = bool(sweep and sweep.detached)
    usable = (
        sweep and sweep.revision == study.revision and workspace.code(sweep.software.code).exists()
    )
    if sweep and sweep.renamed:  # the first release's code would not find the study
        renew |= not has_supervisor(workspace, sweep.software.code)
    if sweep and usable and not renew:
        software, began_at = sweep.software, sweep.began_at
        if not has_supervisor(workspace, software.code):
            profile = _for_older_code(profile, study.name)
        if study.unfinished():
            _compare_with_installation(software, study.name)
    else:
        software = Software(code=take_snapshot(workspace), libraries=library_versions())
        began_at = now()
    sweep = Sweep(
        study=study.name,
        revision=study.revision,
        profile=profile,
        software=software,
        data_folder=str(data_folder),
        working_folder=str(Path.cwd()),
        began_at=began_at,
        detached=detached,
    )
    sweep.save(workspace)
    return sweep


def _for_older_code(profile: Profile, study: str) -> Profile:
    """Drop the keys that the sweep's own code ignores, so that all its jobs are sent alike."""
    given = profile.model_dump(mode="json", exclude_none=True, exclude={"tuned"})
    kept = _first_keys(given)
    if unknown := sorted(given.keys() - kept.keys()):
        _log.warning(
            "This sweep runs older code, which ignores these keys of the profile: %s. "
            "`disbench retry %s --cluster PROFILE` moves it to what is installed now.",
            ", ".join(unknown),
            study,
        )
    return Profile.model_validate(kept)


def _compare_with_installation(software: Software, study: str) -> None:
    way_out = f"`disbench retry {study}` goes on with what is installed now."
    if changes := library_changes(software.libraries):
        raise InputError(f"{changes}. Restore those versions. Otherwise, {way_out}")
    if code_hash(package_files()) != software.code:
        _log.info("disbench has changed, but this sweep keeps the code it began with. %s", way_out)


def package_files() -> dict[str, bytes]:
    """The files of a frozen copy, by their path: those of a wheel, and the driver job's module."""
    files = {DRIVER_JOB_FILE: _DRIVER_JOB_SOURCE}
    for package in (f"disbench{suffix}" for suffix in _PACKAGES):
        spec = importlib.util.find_spec(package)
        assert spec and spec.origin
        folder = Path(spec.origin).parent
        for path in folder.rglob("*"):
            parts = path.relative_to(folder).parts
            if path.is_file() and not any(part.startswith((".", "__pycache__")) for part in parts):
                files["/".join([*package.split("."), *parts])] = path.read_bytes()
    return dict(sorted(files.items()))


def code_hash(files: dict[str, bytes]) -> str:
    digest = hashlib.sha256()
    for name, content in files.items():
        digest.update(f"{name}\0{len(content)}\0".encode() + content)
    return digest.hexdigest()[:12]


def has_supervisor(workspace: Workspace, code: str) -> bool:
    """The first release has none, so its copy runs one job in each allocation, on one GPU."""
    return is_there(workspace.code(code) / SUPERVISOR)


def take_snapshot(workspace: Workspace) -> str:
    """Freeze the installed code, and return the hash of the copy. Call it under the lease."""
    files = package_files()
    target = workspace.code(code_hash(files))
    if not is_there(target):
        draft = target.with_name(f".{token()}")
        try:
            for name, content in files.items():
                with writing(draft / name) as file:
                    file.write(content)
            draft.rename(target)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
    return target.name
