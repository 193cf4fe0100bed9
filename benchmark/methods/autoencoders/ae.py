from pydantic import Field
from torch import Tensor

from disbench.benchmark.methods.autoencoders.base import Autoencoder, penalised
from disbench.benchmark.methods.base import METHODS, Batch, Model


@METHODS.register
class Ae(Autoencoder):
    """A plain autoencoder: R per pixel, under weight decay"""

    name = "ae"
    label = "Autoencoder"
    place = 140
    citation = "As in Hsu et al. 2023, Disentanglement via Latent Quantization (arXiv 2305.18378)"
    strength = "decay"

    decay: float = Field(0, ge=0)

    def weight_decay(self) -> float:
        return self.decay

    def losses(self, model: Model, batch: Batch) -> dict[str, Tensor]:
        return penalised(model, batch, model.encode(batch.images)[0], 0.0)
