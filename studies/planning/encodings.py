"""An encoder on a dataset, as the planner holds it beside the settings that are trained."""

import logging
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from disbench.benchmark.components import Component
from disbench.benchmark.encoders.base import Encoder
from disbench.benchmark.encoders.baselines import RandomNetwork
from disbench.benchmark.encoders.running import check_width
from disbench.benchmark.encoders.weights import weights_hash
from disbench.benchmark.errors import InputError
from disbench.storage.workspace.declarations import Declarations
from disbench.studies.planning.data import OnData

_WIDE = 64  # latents
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Weights:
    path: Path  # on this machine
    sha256: str


@dataclass(frozen=True)
class Encoding(OnData):
    """What the seeds of one point share."""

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
        parts: dict[str, Component] = {"encoder": self.encoder}
        values = self.data.dotted()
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

    def check_data(self, folder: Path) -> None:
        """The prepared data is opened only if the encoder reads more of it than pixels."""
        if type(self.encoder).shown_images is not Encoder.shown_images:
            with self.naming_it():
                shown = self.encoder.shown_images(self.dataset.open(folder, torch.device("cpu")))
                check_width(self.encoder, math.prod(shown.shape))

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


def with_own_labels(declarations: Declarations, encodings: Iterable[Encoding]) -> Declarations:
    """An encoder whose settings all name one model is shown under that model's name."""
    labels = defaultdict(set)
    for each in encodings:
        labels[each.name].add(each.encoder.own_label())
    renamed = {
        name: declarations.method(name).model_copy(update={"label": label})
        for name, (label, *others) in labels.items()
        if label and not others
    }
    return declarations | Declarations(methods=renamed)


def warn_of_wide_codes(encodings: Iterable[Encoding]) -> None:
    for name, latents in dict.fromkeys((each.name, each.latent_dim) for each in encodings):
        warn_if_wide(name, latents or 0)


def warn_if_wide(name: str, latents: int) -> None:
    if latents > _WIDE:
        _log.warning(
            "The encoder %s gives %d latents. Scoring them takes about %d times as long as 10, and "
            "scores such as MIG and DCI depend on the number of latents. To compare at one size, "
            "set its `pca`.",
            *(name, latents, round(latents / 10)),
        )
