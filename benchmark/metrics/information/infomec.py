"""InfoMEC: modularity, explicitness and compactness in terms of information."""

import warnings

import numpy as np
from numpy.typing import NDArray

from disbench.benchmark.draws import generator
from disbench.benchmark.scoring.inputs import Codes, Undefined
from disbench.benchmark.scoring.matrices import (
    Matrix,
    entropy,
    factor_classes,
    require_varying_factors,
    varying,
)
from disbench.benchmark.scoring.metric import METRICS, TableMetric
from disbench.lazy import lazy_import

sklearn = lazy_import("sklearn")

_NEIGHBOURS = 10
_ACTIVE_RANGE = 1 / 20  # of the largest
_ITERATIONS = 100  # the authors' limit; without a penalty, separable classes have no optimum


@METRICS.register
class InfoMec(TableMetric):
    """One factor per latent, one latent per factor, and how much a linear model can read."""

    name = "infomec"
    scores = ("info_modularity", "info_explicitness", "info_compactness")
    label = {"info_modularity": "InfoM", "info_compactness": "InfoC", "info_explicitness": "InfoE"}
    kind = {
        "info_modularity": "disentanglement",
        "info_compactness": "disentanglement",
        "info_explicitness": "informativeness",
    }
    higher_is_better = True
    range = {"info_modularity": (0, 1), "info_compactness": (0, 1), "info_explicitness": (None, 1)}
    place = 140
    citation = "Hsu et al. (2023), Disentanglement via Latent Quantization"

    # Count a code's values instead of its neighbours, even if the table does not call it discrete.
    discrete_latents: bool = False

    def measure(self, codes: Codes) -> list[float | Undefined]:
        require_varying_factors(codes)
        factors = codes.shared(factor_classes)
        for number, classes in enumerate(factors):
            if 2 * (classes.max() + 1) > len(classes):
                raise Undefined(f"factor_{number} has fewer than two rows per value")
        live = codes.train[:, varying(codes.train)].astype(np.float64)
        if live.shape[1] == 0:
            raise Undefined("every latent is constant")
        ranges = np.ptp(live, axis=0)
        standard = (live - live.mean(axis=0)) / live.std(axis=0)
        active = standard[:, ranges > _ACTIVE_RANGE * ranges.max()]
        discrete = self.discrete_latents or codes.discrete_latents
        shares = np.stack(
            [self._information(active, each, discrete) / entropy(each) for each in factors]
        )
        return [
            _concentration(shares.T, "factors"),
            float(np.mean([_explicitness(standard, each) for each in factors])),
            _concentration(shares, "active latents"),
        ]

    def _information(self, latents: Matrix, classes: NDArray[np.intp], discrete: bool) -> Matrix:
        """[latents], in nats."""
        if discrete:
            values = [np.unique(latent, return_inverse=True)[1] for latent in latents.T]
            latents = np.stack(values, axis=1)
            if 2 * (latents.max() + 1) > len(latents):
                raise Undefined("discrete_latents is set, but a latent seldom repeats a value")
        return np.asarray(
            sklearn.feature_selection.mutual_info_classif(
                latents,
                classes,
                discrete_features=discrete,
                n_neighbors=_NEIGHBOURS,
                random_state=generator(self.seed, self.name),  # for the noise that breaks ties
            )
        )


def _concentration(rows: Matrix, columns: str) -> float | Undefined:
    """The mean of max/sum, rescaled so that an even row gives 0. So does a row of zeros."""
    width = rows.shape[1]
    if width < 2:
        return Undefined(f"needs at least two {columns}, but has {width}")
    informative = rows[rows.any(axis=1)]
    largest_share = informative.max(axis=1) / informative.sum(axis=1)
    return float(np.sum((width * largest_share - 1) / (width - 1))) / len(rows)


def _explicitness(latents: Matrix, classes: NDArray[np.intp]) -> float:
    model = sklearn.linear_model.LogisticRegression(
        C=np.inf, class_weight="balanced", solver="lbfgs", tol=1e-4, max_iter=_ITERATIONS
    )
    with warnings.catch_warnings(action="ignore", category=sklearn.exceptions.ConvergenceWarning):
        model.fit(latents, classes)
    # With no input, a class-balanced model gives every class the same probability.
    return 1 - float(
        sklearn.metrics.log_loss(classes, model.predict_proba(latents)) / np.log(classes.max() + 1)
    )
