"""sweeps/<study>.json: how a study's jobs are sent, so that later commands send them alike."""

import logging
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from disbench.benchmark.errors import InputError
from disbench.storage.errors import DamagedFile
from disbench.storage.index.study_view import StudyView
from disbench.storage.workspace.files import is_there, read_json, write_json
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.job_folder import Software
from disbench.storage.workspace.records import now
from disbench.studies.dispatch.slurm.profile import Profile
from disbench.studies.dispatch.slurm.snapshot import (
    code_hash,
    has_supervisor,
    package_files,
    take_snapshot,
)
from disbench.studies.job.libraries import library_changes, library_versions

# The steward of an older sweep ends without a word if `profile` holds any key but these.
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

    def save(self, workspace: Workspace) -> None:
        """Even after `retry`, a link that was queued before it may be the next to read this."""
        content = self.model_dump(mode="json")
        profiles = {"profile": _first_keys(content["profile"]), "full_profile": content["profile"]}
        write_json(_path(workspace, self.study), content | profiles)


def _first_keys(profile: dict[str, Any]) -> dict[str, Any]:
    kept = {key: value for key, value in profile.items() if key in _FIRST_KEYS.split()}
    return kept | ({"scoring": _first_keys(profile["scoring"])} if profile.get("scoring") else {})


def _path(workspace: Workspace, study: str) -> Path:
    return workspace.root / "sweeps" / f"{study}.json"


def load_sweep(workspace: Workspace, study: str) -> Sweep | None:
    """None if the study has never been sent to a cluster."""
    with suppress(FileNotFoundError, DamagedFile, ValidationError):
        if is_there(path := _path(workspace, study)):
            content = read_json(path)
            profile = content.get("full_profile") or content.get("profile")
            return Sweep.model_validate(content | {"profile": profile})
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
    """All of a sweep's senders must agree, above all on its cluster."""
    given = profile.model_dump(mode="json", exclude_none=True, exclude={"tuned"})
    kept = _first_keys(given)
    if unknown := sorted(given.keys() - kept.keys()):
        _log.warning(
            "This sweep runs code that is older than the profile's %s, and goes on without. "
            "`disbench retry %s --cluster PROFILE` moves it to what is installed now.",
            ", ".join(unknown),
            study,
        )
    return Profile.model_validate(kept)


def _compare_with_installation(software: Software, study: str) -> None:
    way_out = f"`disbench retry {study}` goes on with what is installed now."
    if changes := library_changes(software.libraries):
        raise InputError(f"{changes}. Restore them; or {way_out}")
    if code_hash(package_files()) != software.code:
        _log.info("disbench has changed, but this sweep keeps the code it began with. %s", way_out)
