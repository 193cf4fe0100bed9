"""Unsupervised disentanglement ranking."""

from typing import Annotated, Literal

import numpy as np
import scipy
from numpy.typing import NDArray
from pydantic import Field

from disbench.benchmark.draws import generator
from disbench.benchmark.scoring.inputs import MetricInputs, Undefined
from disbench.benchmark.scoring.matrices import Matrix, varying
from disbench.benchmark.scoring.metric import METRICS, Metric, Score
from disbench.benchmark.scoring.posteriors import latent_kl
from disbench.benchmark.scoring.representation import TABLE_TRAIN_ROWS, Representation
from disbench.lazy import lazy_import

sklearn = lazy_import("sklearn")

_LASSO_PENALTY = 0.1


@METRICS.register
class Udr(Metric):
    """How nearly a run's latents match those of the setting's other seeds one to one. No labels."""

    name = "udr"
    scores = ("udr",)
    label = "UDR"
    kind = "diagnostic"
    higher_is_better = True
    range = (0, None)
    place = 170
    reads_posterior = True
    reads_factors = False
    needs_peers = True
    kinds = ("mean",)
    citation = (
        "Duan et al. (2020), Unsupervised Model Selection for Variational Disentangled"
        " Representation Learning"
    )

    num_train: Annotated[int, Field(ge=2, le=TABLE_TRAIN_ROWS)] = 1_000  # `seed` picks the rows
    similarity: Literal["lasso", "spearman"] = "lasso"
    min_kl: Annotated[float, Field(ge=0)] = 0.01  # nats; a latent with no more is left out

    @property
    def needs_model(self) -> bool:
        return False

    def evaluate(self, inputs: MetricInputs) -> list[Score]:
        return self.record("mean", lambda: [self._median_over_peers(inputs)])

    def _median_over_peers(self, inputs: MetricInputs) -> float:
        table, peers = inputs.table, inputs.peers()
        if not peers:
            raise Undefined("needs another finished seed of the same setting")
        if not all(_has_same_images(table, peer) for peer in peers):
            raise Undefined("another seed's table holds other images")
        train = np.flatnonzero(table.is_train)
        if len(train) < self.num_train:
            raise Undefined(f"num_train is {self.num_train}, but the table has {len(train)} rows")
        rows = generator(self.seed, self.name).permutation(train)[: self.num_train]
        own = self._informative(table, rows)
        if not own.size:
            raise Undefined(f"no latent varies and has a mean KL above {self.min_kl:g}")
        others = [codes for peer in peers if (codes := self._informative(peer, rows)).size]
        if not others:
            raise Undefined(f"no other seed has a latent with a mean KL above {self.min_kl:g}")
        return float(np.median([_strength(self._links(other, own)) for other in others]))

    def _informative(self, table: Representation, rows: NDArray[np.intp]) -> Matrix:
        """[rows, informative latents], standardised; ranks for Spearman's correlation."""
        if table.logvar is None:
            raise Undefined("needs logvar columns, to tell which latents are informative")
        mean = table.mean[rows].astype(np.float64)
        kl = latent_kl(mean, table.logvar[rows].astype(np.float64), table.prior is None)
        codes = mean[:, (kl > self.min_kl) & varying(table.mean[rows])]
        if self.similarity == "spearman":
            codes = scipy.stats.rankdata(codes, axis=0)
        return np.asarray((codes - codes.mean(axis=0)) / codes.std(axis=0))

    def _links(self, source: Matrix, target: Matrix) -> Matrix:
        """[target latents, source latents]."""
        if self.similarity == "spearman":
            return np.abs(target.T @ source) / len(source)

        lasso = sklearn.linear_model.Lasso(
            alpha=_LASSO_PENALTY, fit_intercept=False, precompute=True, random_state=0
        )
        return np.asarray(np.abs(lasso.fit(source, target).coef_).reshape(target.shape[1], -1))


def _has_same_images(table: Representation, peer: Representation) -> bool:
    has_same_split = np.array_equal(table.is_train, peer.is_train)
    return has_same_split and np.array_equal(table.factors, peer.factors)


def _strength(links: Matrix) -> float:
    """Half the sum of the row mean and the column mean of max²/sum, where 0/0 is 0."""
    means = []
    for axis in (0, 1):
        sums = links.sum(axis=axis)
        means.append(np.mean(links.max(axis=axis) ** 2 / np.where(sums > 0, sums, 1)))
    return float(np.mean(means))
