"""What every encoder provides."""

from abc import abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field
from torch import Tensor

from disbench.benchmark.components import Component, Neutral, Registry
from disbench.benchmark.datasets.base import ImageSet, ImageShape
from disbench.benchmark.errors import InputError
from disbench.benchmark.scoring.functions import MAX_LATENTS


class Encoder(Component):
    """A function of images that is loaded, and then scored like a trained run.

    Each setting of type `Path` names weights, in a file or a folder. It counts in a run's id by
    its content.
    """

    # For reports, as for a method.
    label: ClassVar[str]
    supervision: ClassVar[Literal["none", "pairs", "labels"]]
    place: ClassVar[int]

    # Whether the codes depend on the seed. If not, a study makes one run of each setting.
    seeded: ClassVar[bool] = False

    # Keep this many principal components of the codes.
    pca: Annotated[int | None, Neutral(None)] = Field(None, ge=1, le=MAX_LATENTS)

    @abstractmethod
    def load(self, shape: ImageShape, seed: int) -> Callable[[Tensor], Any]:
        """Returns a module or function that maps images [B, *shape] to codes [B, latents].

        It may also give (means, logvars). A module is put in evaluation mode and moved to the
        job's device, while any other function gets its images on the CPU. Each job that needs the
        codes of new images calls `load`, with PyTorch's generator seeded for the run.
        """

    def check(self, shape: ImageShape) -> None:
        """Raises an InputError if it cannot take images of this shape, which is (C, H, W).

        It is called for each dataset while a study is planned.
        """

    def expected_width(self, shape: ImageShape) -> int | None:
        """How many latents it gives before any PCA, if that is known without loading it."""
        return None

    def shown_images(self, data: ImageSet) -> ImageSet:
        """What it is given of a dataset, row for row."""
        return data

    def own_label(self) -> str | None:
        """A label that says more than the class's, for a study that has only these settings."""
        return None

    def find_weights(self, given: Path, folder: Path) -> Path:
        """Where the weights that a setting names lie. `folder` is the study file's."""
        path = folder / given.expanduser()
        if not path.exists():
            raise InputError(
                f"there is no file or folder {path}. Relative paths start from the study's folder."
            )
        return path

    def weight_files(self, folder: Path) -> list[Path]:
        """The files of a folder of weights that decide the codes."""
        paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
        return [folder / path for path in paths if not any(p.startswith(".") for p in path.parts)]

    def weight_paths(self) -> dict[str, Path]:
        """The settings that name weights."""
        return {key: value for key, value in self if isinstance(value, Path)}


ENCODERS: Registry[Encoder] = Registry("encoder", "disbench.benchmark.encoders")
