from pydantic import Field
from torch import Tensor

from disbench.benchmark.methods.autoencoders.base import Autoencoder, penalised
from disbench.benchmark.methods.base import METHODS, Batch, Model


@METHODS.register
class BioAe(Autoencoder):
    """R per pixel + λneg·mean max(−z, 0) + λact·mean z², under weight decay"""

    name = "bio_ae"
    label = "BioAE"
    place = 150
    citation = (
        "Whittington et al. 2023, Disentanglement with Biological Constraints (arXiv 2210.01768), "
        "in the version of Hsu et al. 2023"
    )
    strength = "activity_weight"

    activity_weight: float = Field(0.1, ge=0)
    negativity_weight: float = Field(1, ge=0)
    decay: float = Field(1e-4, ge=0)

    def weight_decay(self) -> float:
        return self.decay

    def losses(self, model: Model, batch: Batch) -> dict[str, Tensor]:
        code = model.encode(batch.images)[0]
        negativity, activity = (-code).relu().mean(), code.square().mean()
        penalty = self.negativity_weight * negativity + self.activity_weight * activity
        return penalised(model, batch, code, penalty, negativity=negativity, activity=activity)
