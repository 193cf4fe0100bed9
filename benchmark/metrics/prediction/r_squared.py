"""How well a readout predicts the factors. For held-out images it is fitted on the others."""

import warnings
from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from disbench.benchmark.metrics.prediction.base import SlowClassifierMetric
from disbench.benchmark.scoring.inputs import Codes, Kind, MetricInputs, Undefined
from disbench.benchmark.scoring.matrices import Matrix, canonical_order
from disbench.benchmark.scoring.metric import METRICS, Score
from disbench.lazy import lazy_import

sklearn = lazy_import("sklearn")
_LAYERS, _EPOCHS, _RATE = (40, 40, 40), 40, 5e-3


@METRICS.register
class RSquared(SlowClassifierMetric):
    """1 − the readout's squared error over the factor's variance on the whole grid."""

    name = "r_squared"
    scores = ("r_squared",)
    label = "R²"
    kind = "informativeness"
    higher_is_better = True
    range = (None, 1)
    place = 149
    numeric_factors = 2
    fits_on_training = True
    citation = (
        "Schott et al. (2022), Visual Representation Learning Does Not Generalize Strongly Within"
        " the Same Domain"
    )

    readout: Literal["mlp", "linear"] = "mlp"

    def read(self, inputs: MetricInputs, kind: Kind) -> Codes:
        tested = super().read(inputs, kind)
        fitted = super().read(inputs.training, kind)
        return replace(fitted, test=tested.test, test_factors=tested.test_factors)

    def _evaluate(self, inputs: MetricInputs, kind: Kind) -> list[Score]:
        """On other data, a factor that training holds constant counts: the readout must miss it."""
        return self.record(kind, lambda: self._score(self.read(inputs, kind), inputs.factor_sizes))

    def measure(self, codes: Codes) -> list[float]:
        return self._score(codes, None)

    def _score(self, codes: Codes, sizes: tuple[int, ...] | None) -> list[float]:
        everything = np.concatenate([codes.train_factors, codes.test_factors]).astype(np.float64)
        if sizes:
            variances = (np.square(sizes) - 1) / 12
        else:
            variances = np.array([np.unique(each).var() for each in everything.T])
            variances = variances * (np.ptp(codes.train_factors, axis=0) > 0)
        if not (kept := variances > 0).any():
            raise Undefined("there are no factors")
        centre = everything[: len(codes.train), kept].mean(axis=0)
        targets = (everything[:, kept] - centre) / np.sqrt(variances[kept])
        train, test = np.split(targets, [len(codes.train)])
        return [1 - float(np.mean((self._predicted(codes, train) - test) ** 2))]

    def _predicted(self, codes: Codes, targets: Matrix) -> NDArray[np.floating]:
        order = [each for each in canonical_order(codes.train) if np.ptp(codes.train[:, each])]
        if not order:
            return np.zeros((len(codes.test), targets.shape[1]))
        scaler = sklearn.preprocessing.StandardScaler()
        train = scaler.fit_transform(codes.train[:, order].astype(np.float64))
        # The network's start would make a latent's arbitrary sign matter.
        signs = np.sign(train[np.abs(train).argmax(axis=0), np.arange(len(order))])
        model = sklearn.linear_model.LinearRegression()
        if self.readout == "mlp":
            model = sklearn.neural_network.MLPRegressor(
                hidden_layer_sizes=_LAYERS,
                learning_rate_init=_RATE,
                max_iter=_EPOCHS,
                random_state=self.seed,
            )
        with warnings.catch_warnings(action="ignore"):  # it stops after its epochs, on purpose
            model.fit(signs * train, targets)
        test = scaler.transform(codes.test[:, order].astype(np.float64))
        predicted = model.predict(signs * test)
        return np.asarray(predicted).reshape(len(codes.test), -1)
