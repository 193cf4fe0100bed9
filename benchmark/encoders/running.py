"""Loads an encoder for one run, and fits what it takes from the data: a PCA, or a scale."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from disbench.benchmark.datasets.base import ImageSet
from disbench.benchmark.datasets.distribution import shown_as
from disbench.benchmark.draws import Floats
from disbench.benchmark.encoders.base import Encoder
from disbench.benchmark.encoders.baselines import RandomNetwork
from disbench.benchmark.errors import InputError
from disbench.benchmark.run import seeded_build
from disbench.benchmark.scoring.functions import MAX_LATENTS, CheckedFunction, encoder_token_axes
from disbench.benchmark.scoring.inference import Inference
from disbench.benchmark.scoring.representation import TABLE_SEED, TABLE_TRAIN_ROWS
from disbench.lazy import lazy_import

decomposition = lazy_import("sklearn.decomposition")

MAX_PCA_INPUTS = 65_536  # the table's training rows then take 2.6 GB
_MAX_COVARIANCE_SIDE = 2_048
_NO_VARIANCE = 1e-9  # of the first component's. Below it, a component is rounding

# "centre" [width] and "axes" [width, latents], for codes ↦ (codes − centre) · axes; or nothing.
Projection = Mapping[str, NDArray[Any]]


def check_width(encoder: Encoder, width: int) -> None:
    """`width` is the number of latents before any PCA."""
    if encoder.pca is None and width > MAX_LATENTS:
        raise InputError(
            f"it gives {width:,} latents, over the limit of {MAX_LATENTS:,}. Reduce them, as with "
            "`pca: 10`."
        )
    if width > MAX_PCA_INPUTS:
        raise InputError(
            f"it gives {width:,} numbers for an image, but PCA takes at most {MAX_PCA_INPUTS:,}. "
            "Use smaller images, or pool the codes."
        )
    if encoder.pca and encoder.pca > width:
        raise InputError(f"pca is {encoder.pca}, but there are only {width} latents. Lower it.")


class LoadedEncoder:
    """Makes an encoder look like a trained model. `before_batch` may raise, to stop a job."""

    def __init__(
        self,
        encoder: Encoder,
        seed: int,
        data: ImageSet,
        before_batch: Callable[[], None] = lambda: None,
    ) -> None:
        self.encoder, self._before_batch = encoder, before_batch
        self.images = shown_as(data, encoder.shown_images)
        self.function = seeded_build(seed, "encoder", lambda: encoder.load(data.shape, seed))
        if not callable(self.function):
            raise InputError(
                f"`load` returns {type(self.function).__name__}, but should return a module or a "
                "function of images."
            )
        if isinstance(self.function, nn.Module):
            self.function.to(data.device).eval()
        self._checked = CheckedFunction(self._call)
        self._projection: tuple[Tensor, Tensor] | None = None
        self.elbo_terms = self._checked.elbo_terms

    def _call(self, images: Tensor) -> Any:
        self._before_batch()
        return self.function(images if isinstance(self.function, nn.Module) else images.cpu())

    def encode(self, images: Tensor) -> tuple[Tensor, Tensor | None]:
        mean, logvar = self._checked.encode(images)
        if not self._checked.tokens:
            check_width(self.encoder, mean.shape[1])
        return (mean, logvar) if self._projection is None else (self._project(mean), None)

    def _project(self, codes: Tensor) -> Tensor:
        """In float64, so that the size of a batch does not show in the float32 result."""
        assert self._projection is not None
        centre, axes = (each.to(codes.device) for each in self._projection)
        return ((codes.double() - centre) @ axes).float()

    def inference(self, projection: Projection) -> Inference:
        """A stored projection is used again, since another machine's PCA might turn its axes."""
        if projection:
            centre, axes = (torch.tensor(projection[key]).double() for key in ("centre", "axes"))
            self._projection = centre, axes
        return Inference(self, self.images)

    def fit(self) -> tuple[Projection, Inference]:
        """Fits to the distinct images of a table's training rows, on the training distribution."""
        standardises = isinstance(self.encoder, RandomNetwork)
        plain = self.inference({}).on_training()
        rows = np.unique(plain.draw_rows(TABLE_SEED, "table/train", TABLE_TRAIN_ROWS))
        plain.encode_afresh(rows[:1], TABLE_SEED, "projection")  # shows whether it gives tokens
        if not (self.encoder.pca or standardises or self._checked.tokens):
            return {}, self.inference({})
        codes = plain.encode_afresh(rows, TABLE_SEED, "projection")[0]
        projection = self._fitted(codes, standardises)
        inference = self.inference(projection)
        if self.images.deterministic and inference.images is self.images:  # encoding may be costly
            parts = [self._project(part) for part in torch.from_numpy(codes).split(1024)]
            inference.remember(rows, torch.cat(parts).numpy()[None])
        return projection, inference

    def _fitted(self, codes: Floats, standardises: bool) -> Projection:
        centre, components = codes.mean(axis=0, dtype=np.float64), self.encoder.pca
        axes: NDArray[np.floating]
        if tokens := self._checked.tokens:
            check_width(self.encoder, tokens)
            axes = encoder_token_axes(codes, tokens)
            axes = axes @ _principal_axes(codes @ axes, components) if components else axes
        else:
            axes = _principal_axes(codes, components) if components else np.eye(len(centre))
        if standardises:
            deviations = ((codes - centre) @ axes).std(axis=0)
            axes = axes / np.where(deviations > 0, deviations, np.inf)
        return {"centre": centre.astype(np.float32), "axes": axes.astype(np.float32, order="C")}


def _principal_axes(codes: NDArray[np.floating], components: int) -> NDArray[np.floating]:
    """[width, components]. Those along which the codes do not vary are zero.

    Most metrics ignore a latent's scale, and would find the factors in its rounding errors.
    """
    axes = np.zeros((codes.shape[1], components))
    if (codes != codes[0]).any():
        is_narrow = codes.shape[1] <= _MAX_COVARIANCE_SIDE
        solver = "covariance_eigh" if is_narrow else "arpack"
        count = min(components, len(codes) - 1)
        pca = decomposition.PCA(count, svd_solver=solver, random_state=0)
        pca.fit(codes.astype(np.float64) if is_narrow else codes)
        varies = pca.explained_variance_ > _NO_VARIANCE * pca.explained_variance_[0]
        axes[:, :count] = pca.components_.T * varies
    return axes
