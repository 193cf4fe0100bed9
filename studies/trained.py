"""A run's encoder and decoder, as torch modules."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from torch import Tensor, nn

from disbench.benchmark.components import Component, is_shipped
from disbench.benchmark.datasets.base import ImageShape
from disbench.benchmark.datasets.catalog import data_folder
from disbench.benchmark.errors import InputError
from disbench.benchmark.methods.base import Model
from disbench.benchmark.registries import registry_of
from disbench.storage.workspace.arrays import Arrays
from disbench.storage.workspace.definition import PluginUse
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.received import lacks_code
from disbench.studies.identity import restore_dataset, restore_run
from disbench.studies.plugins.loading import installed_components, registered_components
from disbench.studies.plugins.versions import NAME_KEYS, activate_stored, recorded


class Encoder(nn.Module):
    def __init__(self, model: Model, shape: ImageShape) -> None:
        super().__init__()
        self._model, self._shape = model, shape

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor | None]:
        _require_batch("images", images, self._shape)
        return self._model.encode(images)


class Decoder(nn.Module):
    def __init__(self, model: Model, latent_dim: int) -> None:
        super().__init__()
        self._model, self._shape = model, (latent_dim,)

    def forward(self, latents: Tensor) -> Tensor:
        _require_batch("latents", latents, self._shape)
        return self._model.decode(latents)


def _require_batch(name: str, given: Any, shape: tuple[int, ...]) -> None:
    """A dense network would take images with their channels last, and give wrong codes."""
    if not isinstance(given, Tensor):
        found = f"a {type(given).__name__}"
    elif given.shape[1:] != shape or not given.is_floating_point():
        found = f"{given.dtype} {list(given.shape)}"
    else:
        return
    wanted = ", ".join(map(str, shape))
    raise InputError(f"{name} is {found}, but should be a float32 tensor [B, {wanted}].")


def load_networks(
    workspace: Workspace, settings: Mapping[str, Any], weights: Arrays
) -> tuple[Encoder, Decoder]:
    """Needs the data folder only for the image shape of an imported dataset."""
    folder = data_folder()
    with _registered(workspace, list(_plugins_of(workspace, settings))):
        run, shape = restore_run(settings), restore_dataset(settings, folder).image_shape(folder)
        model = run.trained_model(shape, weights)
    return Encoder(model, shape).eval(), Decoder(model, run.architecture.latent_dim).eval()


def _plugins_of(workspace: Workspace, settings: Mapping[str, Any]) -> Iterator[PluginUse]:
    for kind, (section, key) in NAME_KEYS.items():
        part = settings.get(section)
        if part and (use := recorded(workspace, kind, part[key], part["version"])):
            if lacks_code(workspace, use):
                raise InputError(
                    f"the {kind} {use.name} is a plug-in, whose code no bundle holds. Ask the "
                    "sender for its file, and run a study that names it."
                )
            yield use


@contextmanager
def _registered(workspace: Workspace, uses: list[PluginUse]) -> Iterator[None]:
    """Registers the run's stored plug-ins for a while, then restores the caller's own."""
    if not uses:
        yield
        return
    own = _remove_additions()
    try:
        activate_stored(workspace, uses)
        yield
    finally:
        _remove_additions()
        for component in own:
            registry_of(component).register(component)


def _remove_additions() -> list[type[Component]]:
    """Unregisters the components that are neither shipped nor installed, and returns them."""
    installed = installed_components()
    plugins = [each for each in registered_components() if not is_shipped(each)]
    additions = [each for each in plugins if each not in installed]
    for component in additions:
        registry_of(component).remove(component)
    return additions
