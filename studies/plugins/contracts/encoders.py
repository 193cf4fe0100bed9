"""The contracts of an encoder, tried on a few images."""

import inspect
import os

import torch
from torch import Tensor, nn

from disbench.benchmark.datasets.base import ImageSet
from disbench.benchmark.encoders.base import Encoder
from disbench.benchmark.encoders.running import LoadedEncoder
from disbench.studies.plugins.contracts.forward import SHAPES, NoiseImages, first_images
from disbench.studies.plugins.tracebacks import Broken

_IMAGES = 6


def codes_of(encoder: Encoder, data: ImageSet, seed: int = 0) -> Tensor:
    """Encoding checks their shape, and that an image's code depends on that image alone."""
    loaded = LoadedEncoder(encoder, seed, data)
    with torch.inference_mode():
        codes = loaded.encode(first_images(loaded.images, _IMAGES).contiguous())[0]
    if not codes.isfinite().all():
        raise Broken("It gives codes that are NaN or infinite.")
    return codes


def images_it_takes(encoder: Encoder) -> ImageSet:
    """Pretrained weights fit one shape of image, which is most often 64×64."""
    errors = []
    for shape in sorted(SHAPES, key=lambda shape: shape[1] != 64):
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
        if isinstance(value, str) and os.path.isfile(value):  # noqa: PTH113  (any text will do)
            raise Broken(
                f"`{key}` names a file, but is text, so other weights in that file would get the "
                f"same run id. Write `{key}: Path`."
            )
    if encoder.seeded or encoder.weight_paths():
        return
    function = LoadedEncoder(encoder, 0, data).function
    held = [function, getattr(function, "__self__", None)]  # as in `return network.encode`
    if inspect.isfunction(function):
        used = inspect.getclosurevars(function)
        held += [*used.nonlocals.values(), *used.globals.values()]
    if any(isinstance(each, nn.Module) and list(each.parameters()) for each in held):
        raise Broken(
            "It has weights, but no setting of type Path names their file, so other weights would "
            "get the same run id. Add one, as in `weights: Path`, and load them from it."
        )


TESTS = {
    "uses the seed only if it says so": uses_the_seed_as_declared,
    "names the file of its weights": names_its_weights,
}
