"""An encoder on a dataset, as the planner holds it beside the settings that are trained."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from disbench.benchmark.components import Component
from disbench.benchmark.datasets.base import Dataset, ImageShape
from disbench.benchmark.encoders.base import Encoder
from disbench.benchmark.encoders.baselines import RandomNetwork
from disbench.benchmark.encoders.running import check_width
from disbench.benchmark.encoders.weights import weights_hash
from disbench.benchmark.errors import InputError


@dataclass(frozen=True)
class Weights:
    path: Path  # on this machine
    sha256: str


@dataclass(frozen=True)
class Encoding:
    """What the seeds of one point share."""

    dataset: Dataset
    shape: ImageShape
    encoder: Encoder  # as the study gives it
    weights: dict[str, Weights]  # by the setting that names them
    stored: dict[str, Any]
    strength = None

    @property
    def name(self) -> str:
        return self.encoder.name

    @property
    def located(self) -> Encoder:
        """The encoder with the paths at which its weights were found."""
        return self.encoder.model_copy(update={k: each.path for k, each in self.weights.items()})

    @property
    def parts(self) -> tuple[Component, ...]:
        encoder = self.encoder
        return (encoder, encoder.architecture) if isinstance(encoder, RandomNetwork) else (encoder,)

    @property
    def latent_dim(self) -> int | None:
        """None if only loading it can tell."""
        return self.encoder.pca or self.located.expected_width(self.shape)

    def dotted(self) -> dict[str, Any]:
        """Every setting that decides its codes, by the key that ties and exclusions use."""
        parts: dict[str, Component] = {"dataset": self.dataset, "encoder": self.encoder}
        values = {}
        if isinstance(self.encoder, RandomNetwork):
            parts["model"] = self.encoder.architecture
            values["model.architecture"] = self.encoder.architecture.name
        return values | {
            f"{prefix}.{key}": value
            for prefix, part in parts.items()
            for key, value in part.model_dump(mode="json").items()
            if prefix != "model" or key not in RandomNetwork.UNUSED
        }

    def check(self) -> None:
        with self.naming_it():
            self.located.check(self.shape)
            if width := self.located.expected_width(self.shape):
                check_width(self.encoder, width)

    @contextmanager
    def naming_it(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"the encoder {self.name} on {self.dataset.name}: {error}") from None


def find_weights(encoder: Encoder, folder: Path) -> dict[str, Weights]:
    """It may download them. `folder` is the study file's."""
    found = {}
    for key, given in encoder.weight_paths().items():
        try:
            path = encoder.find_weights(given, folder).absolute()
            found[key] = Weights(path, weights_hash(encoder, path))
        except (InputError, OSError, ValueError) as error:
            raise InputError(f"encoders.{encoder.name}.{key}: {error}") from None
    return found
