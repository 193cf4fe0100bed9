"""The contracts of an encoder, tried on a few images."""

import inspect
import os
from pathlib import Path

import torch
from torch import Tensor, nn

from disbench.benchmark.datasets.base import ImageSet
from disbench.benchmark.encoders.base import Encoder
from disbench.benchmark.encoders.running import LoadedEncoder
from disbench.studies.plugins.contracts.forward import SHAPES, NoiseImages, first_images
from disbench.studies.plugins.tracebacks import Broken

_IMAGES = 6
SIDES = (64, 32, 28, 16, 8, 128, 224)  # the likeliest first
_ADD_ONE = (
    "so other weights would get the same run id. Add one, as in `weights: Path`, and load them "
    "from it."
)


def codes_of(encoder: Encoder, data: ImageSet, seed: int = 0) -> Tensor:
    """Encoding checks their shape, and that an image's code depends on that image alone."""
    loaded = LoadedEncoder(encoder, seed, data)
    with torch.inference_mode():
        codes = loaded.encode(first_images(loaded.images, _IMAGES).contiguous())[0]
    if not codes.isfinite().all():
        raise Broken("It gives codes that are NaN or infinite.")
    return codes


def images_it_takes(encoder: Encoder) -> ImageSet:
    """Pretrained weights fit one shape of image."""
    errors = []
    pictures = [(channels, side, side) for side in SIDES for channels in (1, 3)]
    for shape in dict.fromkeys([*pictures, *SHAPES]):
        try:
            encoder.check(shape)
            codes_of(encoder, data := NoiseImages(shape))
        except Exception as error:
            errors.append(error)
        else:
            return data
    raise next((error for error in errors if not isinstance(error, RuntimeError)), errors[0])


def uses_the_seed_as_declared(encoder: Encoder, data: ImageSet) -> None:
    first, again, other = (codes_of(encoder, data, seed) for seed in (0, 0, 1))
    if not _are_alike(first, again):
        raise Broken(
            "Loading it twice gives different codes. Draw random numbers from PyTorch's generator, "
            "or from one that starts at `seed`."
        )
    if encoder.seeded and _are_alike(first, other):
        raise Broken(
            "Two seeds give the same codes, so its runs would be copies of one. Remove "
            "`seeded = True`."
        )
    if not encoder.seeded and not _are_alike(first, other):
        raise Broken(
            "Its codes depend on the seed, so some of its weights are random. Load them all, or "
            "write `seeded = True` if that is meant."
        )


def _are_alike(first: Tensor, second: Tensor) -> bool:
    return torch.allclose(first, second, rtol=0, atol=1e-4 * float(first.abs().max()))


def names_its_weights(encoder: Encoder, data: ImageSet) -> None:
    for key, value in encoder:
        if isinstance(value, str) and _is_file(value):
            raise Broken(
                f"`{key}` names a file, but is text, so other weights in that file would get the "
                f"same run id. Write `{key}: Path`."
            )
    if encoder.weight_paths():
        return
    load = inspect.unwrap(type(encoder).load)
    for file in filter(_is_file, [*load.__code__.co_consts, *_used_by(load)]):
        raise Broken(f"`load` reads {file}, but no setting of type Path names it, {_ADD_ONE}")
    if encoder.seeded:
        return
    function = LoadedEncoder(encoder, 0, data).function
    owner = getattr(function, "__self__", None)  # as in `return network.encode`
    held = [function, owner, *_used_by(function)]
    if any(isinstance(each, nn.Module) and list(each.parameters()) for each in held):
        raise Broken(
            f"It has weights, but no setting of type Path names their file, {_ADD_ONE} If a "
            "library downloads them, save them to a file first. If your code fixes them, keep "
            "them in buffers."
        )


def _is_file(value: object) -> bool:
    return isinstance(value, str | Path) and os.path.isfile(value)  # noqa: PTH113  (any text)


def _used_by(function: object) -> list[object]:
    if not inspect.isfunction(function):
        return []
    used = inspect.getclosurevars(function)
    return [*used.nonlocals.values(), *used.globals.values()]


TESTS = {
    "uses the seed only if it says so": uses_the_seed_as_declared,
    "names the file of its weights": names_its_weights,
}
