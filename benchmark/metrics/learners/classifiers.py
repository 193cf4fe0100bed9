"""Steps common to the metrics that train a classifier for each factor."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from disbench.benchmark.scoring.inputs import Codes, Undefined
from disbench.benchmark.scoring.matrices import require_varying_factors

_MAX_LOGITS = 50_000_000  # rows × classes; boosting holds 16 bytes for each


def require_classes(codes: Codes, num_train: int) -> None:
    """Every factor varies, and has few enough values in the first `num_train` training rows."""
    require_varying_factors(codes)
    factors = codes.train_factors[:num_train]
    rows = len(factors) + len(codes.test)
    for index, factor in enumerate(factors.T):
        if (classes := len(np.unique(factor))) * rows > _MAX_LOGITS:
            raise Undefined(
                f"factor_{index} has {classes:,} values and there are {rows:,} rows, but their"
                f" product may not exceed {_MAX_LOGITS:,}: bin the factor or score fewer rows"
            )


def mean_accuracy(predictions: Sequence[NDArray[np.integer]], codes: Codes) -> float:
    """`predictions` is [factors][test rows]."""
    return float(np.mean(np.stack(predictions, axis=1) == codes.test_factors))
