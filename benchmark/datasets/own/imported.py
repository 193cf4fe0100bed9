"""Data that the user imported under a name, identified by its content."""

import functools
import re
from pathlib import Path

from disbench.benchmark.datasets.base import ImageShape
from disbench.benchmark.datasets.prepared import Prepared
from disbench.benchmark.datasets.resizable import Resizable
from disbench.benchmark.errors import InputError

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")


def imported_names(folder: Path) -> list[str]:
    try:
        entries = (folder / "imported").iterdir()
        return sorted(each.name for each in entries if NAME.fullmatch(each.name) and each.is_dir())
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise InputError(
            f"cannot read {folder / 'imported'}: {error.strerror}. "
            "Set DISBENCH_DATA to a folder that you can read."
        ) from None


class Imported(Resizable):
    """Imported data."""

    @staticmethod
    @functools.cache  # one class per name, so that equal datasets compare equal
    def named(name: str) -> type["Imported"]:
        return type("Imported", (Imported,), {"name": name, "__module__": __name__})

    @classmethod
    def prepared(cls, folder: Path) -> Prepared:
        return Prepared(folder / "imported" / cls.name)

    def content_label(self, folder: Path) -> str:
        return f"sha256-{self.original(folder).manifest().content_hash}"

    def credit(self, folder: Path) -> str:
        manifest = self.original(folder).manifest()
        return f"Imported: {manifest.summary()}. {manifest.citation}".strip()

    def original_shape(self, folder: Path) -> ImageShape:
        return self.original(folder).manifest().shape

    def original(self, folder: Path) -> Prepared:
        if not self.prepared(folder).exists():
            raise InputError(
                f"the dataset {self.name!r} is not in {folder}. "
                f"Run: disbench data import FORMAT PATH --as {self.name}"
            )
        return self.prepared(folder)
