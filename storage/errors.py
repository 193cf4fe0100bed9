"""Errors of the workspace and its database."""

from pathlib import Path


class StorageError(Exception):
    """A problem that the user can fix. The message gives the cause and the next step."""


class DatabaseUnavailable(StorageError):
    """The database did not answer. Nothing is lost, and trying again later may work."""


class DamagedFile(Exception):
    def __init__(self, path: Path, problem: object) -> None:
        super().__init__(f"{path} is damaged ({problem})")
        self.path = path
