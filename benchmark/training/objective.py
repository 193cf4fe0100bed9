"""One run's losses, as a function of its tensors and of what is drawn for a step."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn

from disbench.benchmark.methods.base import Batch, Method, Model
from disbench.benchmark.randomness import Streams
from disbench.benchmark.training.tensors import first_names

AUXILIARY = "auxiliary."


class Draw(NamedTuple):
    """All that changes from one step to the next, but for the model."""

    step: Tensor
    key: Tensor  # [runs]
    images: Tensor  # [runs, B, C, H, W]
    observed: dict[str, Tensor]

    def of_run(self, index: int) -> "Draw":
        observed = {name: tensor[index] for name, tensor in self.observed.items()}
        return Draw(self.step, self.key[index], self.images[index], observed)


class Objective(nn.Module):
    """A module, so that functional_call can swap its weights. It empties the model of its own."""

    def __init__(self, model: Model, method: Method, dataset_size: int) -> None:
        super().__init__()
        names, modules = first_names(model), dict(model.named_modules())
        # Each place that holds a tensor → the tensor's name. A layer used twice is one place.
        self._places = {
            f"model.{name}": first
            for name, first in names.items()
            if name.rpartition(".")[0] in modules
        }
        # The same for the entries of a finished run's weights.
        self.kept = {n: names[n] for n in model.state_dict() if not n.startswith(AUXILIARY)}
        self.model = model.to("meta")
        self.method = method
        self.dataset_size = dataset_size

    def terms(
        self, tensors: Mapping[str, Tensor], strength: Tensor, draw: Draw
    ) -> dict[str, Tensor]:
        """All arguments are one run's."""
        batch = Batch(draw.images, draw.step, Streams(draw.key), self.dataset_size, draw.observed)
        lent = {place: tensors[name] for place, name in self._places.items()}
        terms: dict[str, Tensor] = torch.func.functional_call(
            self, lent, (strength, batch), tie_weights=False
        )
        return terms

    def forward(self, strength: Tensor, batch: Batch) -> dict[str, Tensor]:
        method = self.method.model_copy(update={self.method.strength: strength})
        return method.losses(self.model, batch)
