"""Published datasets: declared in full, so that a study can be planned without their files."""

from pathlib import Path
from typing import Any, ClassVar, NamedTuple
from urllib.parse import urlsplit

from disbench.benchmark.datasets.base import ImageShape
from disbench.benchmark.datasets.prepared import Prepared, Source
from disbench.benchmark.datasets.resizable import Resizable
from disbench.benchmark.errors import InputError


class Download(NamedTuple):
    url: str
    md5: str | None  # None where no checksum is known
    former_md5: str | None = None  # at an earlier host, whose file this may no longer be

    @property
    def file_name(self) -> str:
        return urlsplit(self.url).path.rpartition("/")[2]


class Published(Resizable):
    content: ClassVar[str]  # the fixed label in run ids: never change it
    shape: ClassVar[ImageShape]
    factor_sizes: ClassVar[dict[str, int]]  # the scored factors; {} for unlabelled data
    nuisance_sizes: ClassVar[dict[str, int]] = {}
    downloads: ClassVar[tuple[Download, ...]] = ()  # none: the files must be imported
    import_format: ClassVar[str]  # for `disbench data import`
    binary: ClassVar[bool] = False
    source: ClassVar[str] = "the publisher's files"

    @classmethod
    def read(cls, path: Path) -> Source:
        """`path` is the file, or the folder that holds the downloads under their own names."""
        raise NotImplementedError(f"{cls.__name__} has no reader")

    @classmethod
    def prepared(cls, folder: Path) -> Prepared:
        return Prepared(folder / "published" / cls.name)

    @classmethod
    def state(cls, folder: Path) -> str:
        return "ready" if cls.prepared(folder).exists() else "not imported"

    def identity(self) -> dict[str, Any]:
        settings = super().identity()
        if (self.resolution, self.resolution) == self.shape[1:]:
            del settings["resolution"]
        return settings

    def content_label(self, folder: Path) -> str:
        return self.content

    def original_shape(self, folder: Path) -> ImageShape:
        return self.shape

    def is_binary(self, folder: Path) -> bool:
        return self.binary

    def original(self, folder: Path) -> Prepared:
        if not self.prepared(folder).exists():
            fetch = f"Run: disbench data fetch {self.name}\nWithout internet, copy"
            raise InputError(
                f"the dataset {self.name!r} is not in {folder}. "
                f"{fetch if self.downloads else 'Get'} {self.source} and run: "
                f"disbench data import {self.import_format} PATH"
            )
        return self.prepared(folder)
