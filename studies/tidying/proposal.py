"""What a tidying command would do, as the user is shown it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from disbench.storage.index.study_view import StudyView
from disbench.storage.workspace.files import size_of
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.pending import is_within
from disbench.storage.workspace.records import Removal, Rename


def some(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


@dataclass
class Proposal:
    workspace: Workspace
    record: Removal | Rename
    studies: dict[str, datetime] = field(default_factory=dict)  # their latest revisions' times
    is_search: bool = False  # so Optuna has a copy of its trials
    items: list[tuple[str, int]] = field(default_factory=list)  # what goes, and its bytes
    notes: list[str] = field(default_factory=list)  # what stays, and why

    @classmethod
    def about(
        cls, workspace: Workspace, record: Removal | Rename, studies: Iterable[StudyView]
    ) -> "Proposal":
        return cls(workspace, record, {each.name: each.created_at for each in studies})

    @property
    def size(self) -> int:
        return sum(size for _, size in self.items)

    def add(self, what: str, paths: Iterable[Path]) -> None:
        """Lists those of the paths that exist. What lies behind a link is left where it is."""
        assert isinstance(self.record, Removal)
        found = [path for path in dict.fromkeys(paths) if path.is_symlink() or path.exists()]
        inside = [path for path in found if is_within(self.workspace, path.parent)]
        if inside:
            self.record.paths += [str(path.relative_to(self.workspace.root)) for path in inside]
            self.items.append((what, sum(map(size_of, inside))))
        if outside := set(found).difference(inside):
            self.notes.append(f"What lies behind a link stays, such as {min(outside)}.")

    def covers(self, other: "Proposal") -> bool:
        """Whether someone who agreed to this has agreed to the other."""
        return other.studies == self.studies and other._effects() <= self._effects()

    def _effects(self) -> set[str | tuple[str, str]]:
        if isinstance(record := self.record, Rename):
            return set()
        dropped = {(run_id, name) for run_id, names in record.dropped.items() for name in names}
        return {*record.run_ids, *record.paths, *dropped}
