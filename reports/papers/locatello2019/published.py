"""What Locatello et al. (2019) measured, and the figures that they published."""

import math

# In the order of their tables' columns.
METRICS = (
    "beta_vae_score",
    "dci_disentanglement",
    "factor_vae_score",
    "mig",
    "modularity",
    "sap",
)

DSPRITES = ("dsprites", "color_dsprites", "noisy_dsprites", "scream_dsprites")
# Their datasets, and the size of each.
IMAGES = {
    **dict.fromkeys(DSPRITES, 737_280),
    "smallnorb": 48_600,
    "cars3d": 17_568,
    "shapes3d": 480_000,
}

# Percentages of variance explained: dataset → (by method, by method × strength).
_VARIANCE = {
    "cars3d": ((1, 36, 26, 34, 37, 13), (4, 69, 42, 59, 51, 17)),
    "color_dsprites": ((30, 39, 52, 26, 23, 29), (69, 80, 61, 76, 40, 56)),
    "noisy_dsprites": ((17, 21, 17, 11, 41, 6), (26, 42, 25, 29, 50, 20)),
    "scream_dsprites": ((89, 50, 76, 45, 60, 56), (93, 74, 83, 66, 68, 75)),
    "shapes3d": ((31, 21, 14, 20, 26, 10), (61, 78, 53, 59, 49, 35)),
    "smallnorb": ((68, 71, 58, 71, 62, 62), (87, 89, 81, 88, 72, 82)),
    "dsprites": ((29, 41, 47, 26, 29, 31), (59, 77, 54, 72, 39, 56)),
}
TRANSFER = {"seed": 0.807, "dataset": 0.593, "dataset_metric": 0.549}


def published_r2(dataset: str, metric: str, predictors: str) -> float:
    """NaN where the paper has no such dataset or metric."""
    if dataset not in _VARIANCE or metric not in METRICS:
        return math.nan
    return _VARIANCE[dataset][predictors == "method_strength"][METRICS.index(metric)] / 100
