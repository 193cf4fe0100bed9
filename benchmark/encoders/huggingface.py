"""Pretrained vision models in the format of Hugging Face's transformers library.

The library is handed a configuration and tensors, never a path or a name. So it reads no file
that is not in the run's id, unpickles nothing, and runs no code that came with the model.
"""

import inspect
import json
import logging
from collections.abc import Callable
from contextlib import suppress
from fnmatch import fnmatch
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from disbench.benchmark.datasets.base import ImageShape
from disbench.benchmark.encoders.base import ENCODERS, Encoder
from disbench.benchmark.errors import InputError
from disbench.lazy import lazy_import

hub = lazy_import("huggingface_hub")
safetensors = lazy_import("safetensors.torch")
transformers = lazy_import("transformers")

_CONFIG, _PREPROCESSING = "config.json", "preprocessor_config.json"
_FILES = [_CONFIG, _PREPROCESSING, "model.safetensors", "model-*-of-*.safetensors"]
_PIXELS_AT_ONCE = 32 * 224**2  # bounds the memory of one forward pass
_log = logging.getLogger(__name__)


@ENCODERS.register
class HuggingFace(Encoder):
    """A pretrained vision model from the Hugging Face Hub, or from a folder."""

    name = "huggingface"
    label = "Hugging Face"
    place = 1030

    model: Path  # a folder, or a name such as facebook/dinov2-small
    image_size: int | None = Field(None, ge=1, le=2048)  # by default, the one it was trained at
    pooling: Literal["model", "mean"] = "model"  # its own summary, or the mean of its last layer

    def own_label(self) -> str | None:
        return self.model.name[:60] or None

    def find_weights(self, given: Path, folder: Path) -> Path:
        if not find_spec("transformers"):
            raise InputError("it needs an extra. Run: pip install 'disbench[huggingface]'")
        path = folder / given.expanduser()
        path = path if path.exists() else self._from_hub(given.as_posix(), path)
        if not self._is_whole(path):
            raise InputError(
                f"{given} should be a folder with {_CONFIG} and model.safetensors, as "
                "`save_pretrained` writes it. Pickled weights, such as pytorch_model.bin, are "
                "never read."
            )
        return path

    def _from_hub(self, name: str, tried: Path) -> Path:
        """A model in the cache is not looked up again, so a new upload changes no run."""
        with suppress(OSError, ValueError):
            cached = Path(hub.snapshot_download(name, allow_patterns=_FILES, local_files_only=True))
            if self._is_whole(cached):
                return cached
        _log.info("Looking for %s on the Hugging Face Hub.", name)
        try:
            return Path(hub.snapshot_download(name, allow_patterns=_FILES))
        except Exception as error:  # the client's errors share no other base
            reason = str(error).strip().partition("\n")[0]
            raise InputError(
                f"there is no folder {tried}, and {name} cannot be downloaded ({reason:.200}). "
                "Check the name and the connection, or name a folder that holds the model."
            ) from None

    def _is_whole(self, folder: Path) -> bool:
        return (folder / _CONFIG).is_file() and bool(self._tensor_files(folder))

    def weight_files(self, folder: Path) -> list[Path]:
        return [path for path in folder.iterdir() if any(fnmatch(path.name, p) for p in _FILES)]

    def _tensor_files(self, folder: Path) -> list[Path]:
        return sorted(path for path in self.weight_files(folder) if path.suffix == ".safetensors")

    def _read(self, name: str) -> dict[str, Any]:
        path = self.model / name
        with suppress(ValueError, RecursionError):
            if isinstance(content := json.loads(path.read_bytes()) if path.exists() else {}, dict):
                return content
        raise InputError(f"{path} is damaged: it holds no JSON object. Fetch the model again.")

    def _vision_config(self) -> dict[str, Any]:
        config = self._read(_CONFIG)
        return dict(config.get("vision_config") or config)

    def expected_width(self, shape: ImageShape) -> int | None:
        config = self._vision_config()
        width: int | None = config.get("hidden_size") or config.get("hidden_sizes", [None])[-1]
        return width

    def check(self, shape: ImageShape) -> None:
        config = self._vision_config()
        if shape[1] == 1 or shape[0] not in (1, config.get("num_channels", 3)):
            raise InputError(f"it takes pictures, but the data has the shape {list(shape)}.")
        patch, size = config.get("patch_size"), self.image_size
        if size and isinstance(patch, int) and size % patch:
            raise InputError(
                f"image_size is {size}, but the model cuts images into patches of {patch} pixels "
                f"and would drop the rest. Give a multiple, such as {-(-size // patch) * patch}."
            )

    def load(self, shape: ImageShape, seed: int) -> Callable[[Tensor], Tensor]:
        network, has_pooler = self._network()
        preprocessing = self._read(_PREPROCESSING)
        size = self.image_size or _trained_size(preprocessing, self._vision_config())
        mean, deviation = [0.0], [1.0]
        if preprocessing.get("do_normalize", True):
            mean = preprocessing.get("image_mean") or mean
            deviation = preprocessing.get("image_std") or deviation
        return _Features(network, size, mean, deviation, self.pooling, has_pooler)

    def _network(self) -> tuple[Any, bool]:
        """The model, and whether its pooler is to be used. A classifier's weights may lack it."""
        values = self._read(_CONFIG)
        kind = values.get("model_type")
        if kind not in transformers.CONFIG_MAPPING or "quantization_config" in values:
            raise InputError(
                f"the model is quantised, or its type {kind!r:.60} is not built into "
                "transformers. Code that comes with a model is never run: write a plug-in instead."
            )
        tensors: dict[str, Tensor] = {}
        for path in self._tensor_files(self.model):
            tensors |= safetensors.load_file(path)
        # The configuration could name kernels that are fetched as code.
        own_code = {"attn_implementation": "eager", "experts_implementation": "eager"}
        if "mask_ratio" in values:  # a masked autoencoder would hide random patches
            values["mask_ratio"] = 0.0
        config = transformers.CONFIG_MAPPING[kind].from_dict(values | own_code)
        transformers.logging.set_verbosity_error()  # of the classifier's unused weights
        transformers.logging.disable_progress_bar()
        network, found = transformers.MODEL_MAPPING[type(config)].from_pretrained(
            None,
            config=config,
            state_dict=tensors,
            dtype=torch.float32,
            output_loading_info=True,
            **own_code,
        )
        if missing := sorted(key for key in found["missing_keys"] if "pooler" not in key):
            raise InputError(f"the model's files lack {missing[0]}, which would be left random.")
        network = getattr(network, "vision_model", network)  # CLIP also has a text model
        if "pixel_values" not in inspect.signature(network.forward).parameters:
            raise InputError(f"a {kind} model takes no images. Name a vision model.")
        return network, not found["missing_keys"]


def _trained_size(preprocessing: dict[str, Any], config: dict[str, Any]) -> int:
    crop = preprocessing.get("crop_size") if preprocessing.get("do_center_crop", True) else None
    size = crop or preprocessing.get("size") or config.get("image_size")
    size = size.get("height") or size.get("shortest_edge") if isinstance(size, dict) else size
    if not isinstance(size, int):
        raise InputError("the model does not say how large its images are. Set image_size.")
    return size


class _Features(nn.Module):
    """Images are resized whole. The usual centre crop would cut off objects near the border."""

    def __init__(
        self,
        network: Any,
        size: int,
        mean: list[float],
        deviation: list[float],
        pooling: str,
        has_pooler: bool,
    ) -> None:
        super().__init__()
        self.network, self.size = network, size
        self.mean = nn.Buffer(torch.tensor(mean).view(-1, 1, 1))
        self.deviation = nn.Buffer(torch.tensor(deviation).view(-1, 1, 1))
        self.channels = getattr(network.config, "num_channels", 3)
        self.uses_pooler = pooling == "model" and has_pooler
        names = (name for name, _ in network.named_parameters())
        self.uses_class_token = pooling == "model" and any("cls_token" in name for name in names)
        resizes = "interpolate_pos_encoding" in inspect.signature(network.forward).parameters
        self.options = {"interpolate_pos_encoding": True} if resizes else {}

    def forward(self, images: Tensor) -> Tensor:
        parts = images.split(max(1, _PIXELS_AT_ONCE // self.size**2))
        return torch.cat([self._features(part) for part in parts])

    def _features(self, images: Tensor) -> Tensor:
        images = nn.functional.interpolate(images, self.size, mode="bicubic", antialias=True)
        images = images.clamp(0, 1).expand(-1, self.channels, -1, -1)
        output = self.network(pixel_values=(images - self.mean) / self.deviation, **self.options)
        pooled: Tensor | None = output.get("pooler_output")
        last: Tensor = output["last_hidden_state"]  # [B, tokens, width] or [B, width, H, W]
        if self.uses_pooler and pooled is not None:
            return pooled.flatten(1)
        if last.ndim == 4:
            return last.mean(dim=(2, 3))
        return last[:, 0] if self.uses_class_token else last.mean(dim=1)
