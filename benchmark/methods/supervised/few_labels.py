"""The semi-supervised VAEs: an unsupervised loss, and a term on a few labelled images."""

from typing import Annotated, Literal
from weakref import WeakKeyDictionary

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from disbench.benchmark.components import NoEffect
from disbench.benchmark.datasets.base import ImageSet
from disbench.benchmark.draws import draw_rows, generator
from disbench.benchmark.errors import InputError
from disbench.benchmark.methods.base import METHODS, Batch, Method, Model
from disbench.benchmark.methods.beta_vae import BetaVae
from disbench.benchmark.methods.dip_vae import DipVaeI, DipVaeII
from disbench.benchmark.methods.total_correlation.beta_tc_vae import BetaTcVae
from disbench.benchmark.methods.total_correlation.factor_vae import FactorVae
from disbench.benchmark.randomness import Streams, stable_hash

_BINS = 5
_NOISE = 0.1  # the chance that a label is replaced
_CONSTANT = NoEffect(
    "while label_schedule is constant", lambda own: own.label_schedule == "constant"
)
_samples: WeakKeyDictionary[ImageSet, dict[object, tuple[Tensor, Tensor]]] = WeakKeyDictionary()


class FewLabels(Method):
    """Adds label_weight·Σ BCE(μk, indexk/nk), over a labelled batch and the first K latents."""

    citation = (
        "Locatello et al. 2020, Disentangling Factors of Variation Using Few Labels (arXiv "
        "1905.01258). Not unsupervised: it trains on some labelled images"
    )

    num_labelled: int = Field(100, ge=1, le=10**6)
    labels: Literal["exact", "binned", "noisy", "permuted"] = "exact"
    label_seed: int = Field(0, ge=0, lt=2**31)  # all seeds of a setting get the same sample
    label_weight: float = Field(1, ge=0)
    label_schedule: Literal["constant", "linear", "switch"] = "constant"
    label_steps: Annotated[int, _CONSTANT] = Field(100_000, ge=1, le=10**9)

    def check_data(self, data: ImageSet) -> None:
        if not data.factor_names:
            raise InputError("the data has no labels. Use other data, or an unsupervised method.")

    def fewest_latents(self, data: ImageSet) -> int:
        return len(data.factor_names)

    def observe(self, data: ImageSet, rows: Tensor, random: Streams) -> dict[str, Tensor]:
        known, key = (
            _samples.setdefault(data, {}),
            (self.num_labelled, self.labels, self.label_seed),
        )
        if key not in known:
            known[key] = self.labelled_sample(data)
        labelled, targets = known[key]
        chosen = random.integers("labelled batch", rows.shape[-1:], self.num_labelled)
        images = data.images(labelled[chosen], Streams(random.key + stable_hash("labelled")))
        return {"labelled": images, "targets": targets[chosen]}

    def labelled_sample(self, data: ImageSet) -> tuple[Tensor, Tensor]:
        """Rows of the training distribution, and their targets [rows, factors]."""
        rows = draw_rows(len(data), self.label_seed, "labelled", self.num_labelled, data.weights)
        labels, sizes = data.factors[rows].astype(np.int64), np.array(data.factor_sizes)
        random = generator(self.label_seed, "labels")
        if self.labels == "binned":
            labels, sizes = labels * sizes.clip(max=_BINS) // sizes, sizes.clip(max=_BINS)
        elif self.labels == "noisy":
            is_replaced = random.random_sample(labels.shape) < _NOISE
            labels = np.where(is_replaced, random.randint(sizes, size=labels.shape), labels)
        elif self.labels == "permuted":
            columns = zip(sizes, labels.T, strict=True)
            labels = np.stack([random.permutation(size)[each] for size, each in columns], axis=1)
        targets = torch.tensor(labels / sizes, dtype=torch.float32, device=data.device)
        return torch.tensor(rows, device=data.device), targets

    def losses(self, model: Model, batch: Batch) -> dict[str, Tensor]:
        terms = super().losses(model, batch)  # type: ignore[safe-super]
        targets = batch.observed["targets"]
        logits = model.encode(batch.observed["labelled"])[0][:, : targets.shape[-1]]
        supervised = (functional.softplus(logits) - logits * targets).sum()
        share = (batch.step / self.label_steps).clamp(max=1)
        if self.label_schedule != "linear":
            share = batch.step > (self.label_steps if self.label_schedule == "switch" else -1)
        loss = terms["loss"] + self.label_weight * share * supervised
        return terms | {"loss": loss, "supervised_loss": supervised}


@METHODS.register
class S2BetaVae(FewLabels, BetaVae):
    """Semi-supervised: beta_vae, and a loss on a few labelled images"""

    name, label, place = "s2_beta_vae", "S²-β-VAE", 200
    supervision = "labels"  # type: ignore[assignment]


@METHODS.register
class S2FactorVae(FewLabels, FactorVae):
    """Semi-supervised: factor_vae, and a loss on a few labelled images"""

    name, label, place = "s2_factor_vae", "S²-FactorVAE", 210
    supervision = "labels"  # type: ignore[assignment]


@METHODS.register
class S2BetaTcVae(FewLabels, BetaTcVae):
    """Semi-supervised: beta_tc_vae, and a loss on a few labelled images"""

    name, label, place = "s2_beta_tc_vae", "S²-β-TCVAE", 220
    supervision = "labels"  # type: ignore[assignment]


@METHODS.register
class S2DipVaeI(FewLabels, DipVaeI):
    """Semi-supervised: dip_vae_i, and a loss on a few labelled images"""

    name, label, place = "s2_dip_vae_i", "S²-DIP-VAE-I", 230
    supervision = "labels"  # type: ignore[assignment]


@METHODS.register
class S2DipVaeII(FewLabels, DipVaeII):
    """Semi-supervised: dip_vae_ii, and a loss on a few labelled images"""

    name, label, place = "s2_dip_vae_ii", "S²-DIP-VAE-II", 240
    supervision = "labels"  # type: ignore[assignment]
