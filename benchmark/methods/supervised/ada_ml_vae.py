import math

from torch import Tensor

from disbench.benchmark.methods.base import METHODS
from disbench.benchmark.methods.supervised.ada_gvae import AdaGvae


@METHODS.register
class AdaMlVae(AdaGvae):
    """As ada_gvae, but a shared latent weighs its two posteriors by their precisions"""

    name = "ada_ml_vae"
    label = "Ada-ML-VAE"
    place = 180

    def shared_posterior(self, mean: Tensor, logvar: Tensor) -> tuple[Tensor, Tensor]:
        # The variance is 2·v₁v₂/(v₁ + v₂), as in disentanglement_lib.
        return ((-logvar).softmax(0) * mean).sum(0), math.log(2) - (-logvar).logsumexp(0)
