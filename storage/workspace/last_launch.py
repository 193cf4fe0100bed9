"""What the latest launch of a study knew beyond its revision. A released workspace has none."""

from pathlib import Path

from pydantic import BaseModel, ValidationError

from disbench.storage.errors import DamagedFile
from disbench.storage.workspace.definition import Caveat, Presentation
from disbench.storage.workspace.files import read_json, write_json
from disbench.storage.workspace.folder import Workspace


class LastLaunch(BaseModel):
    """It may change while the revision stays, so each launch writes it again."""

    file: dict[str, str]  # a digest of what the study file says under each top-level key
    caveats: list[Caveat]  # newer than the revision's, if disbench was upgraded in between
    report: Presentation = Presentation()

    def write(self, workspace: Workspace, study: str) -> None:
        if self != self.read(workspace, study):
            write_json(last_launch_path(workspace, study), self.model_dump(mode="json"))

    @classmethod
    def read(cls, workspace: Workspace, study: str) -> "LastLaunch | None":
        try:
            return cls.model_validate(read_json(last_launch_path(workspace, study)))
        except (FileNotFoundError, DamagedFile, ValidationError):
            return None


def last_launch_path(workspace: Workspace, study: str) -> Path:
    return workspace.root / "launches" / f"{study}.json"
