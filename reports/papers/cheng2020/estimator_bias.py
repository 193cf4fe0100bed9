"""The minibatch estimators of total correlation beside the closed form, and their chance error."""

import math

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from disbench.reports.statistics.intervals import LEVEL, Estimate
from disbench.reports.study import Study

TRUTH = "tc_closed_form"
STORED = ("tc_mws", "tc_mws_unscaled", "tc_mss0", "tc_mss1")
TRAINING_FORM = "tc_mws_training"


def metric_setting(study: Study, name: str) -> float:
    """NaN where it is not stored, as for imported results."""
    value = study.results.metrics.get("tc_estimates", {}).get(name)
    return float(value) if isinstance(value, int | float) else math.nan


def estimates(study: Study) -> pd.DataFrame:
    """The runs that have the closed form and an estimate, with a column for each.

    `exact` marks those whose samples are Gaussian, so that the closed form is their true TC.
    """
    scores = pd.DataFrame({name: study.score(name) for name in (TRUTH, *STORED)})
    scored = scores[TRUTH].notna() & scores[list(STORED)].notna().any(axis="columns")
    if not scored.any():
        return scores.iloc[:0]
    runs = study.runs.join(scores).assign(
        dimensions=study.setting("latent_dim").astype(float),
        determinant=pd.to_numeric(study.setting("dataset.determinant"), errors="coerce").mask(
            study.uses_other("dataset.name", ["gaussian"])
        ),
        exact=study.setting("dataset.name").eq("gaussian")
        & study.setting("model.architecture").eq("identity"),
    )
    dropped = (runs["dimensions"] - 1) * np.log(metric_setting(study, "batch_size"))
    runs[TRAINING_FORM] = runs["tc_mws_unscaled"] - dropped
    return runs[scored]


def error_bound(dimensions: ArrayLike, draws: float, rows: float) -> np.ndarray:
    """A generous standard error of an estimate less the closed form.

    For a Gaussian, log q(z) − Σ log q(z_d) has the variance Σ_{i<j} r_ij², which is below D².
    Chance enters twice: in the table's rows, and in the draws from them.
    """
    return np.asarray(np.multiply(dimensions, math.sqrt(1 / draws + 1 / rows)))


def over_grid(values: ArrayLike, errors: ArrayLike) -> Estimate:
    """The mean over a fixed set of Gaussians, with an interval for its Monte Carlo error.

    They share their random numbers, so they are no repeats and their errors need not cancel:
    the standard error of the mean is at most the mean of their standard errors.
    """
    values, errors = np.asarray(values, dtype=float), np.asarray(errors, dtype=float)
    present = np.isfinite(values)
    if not present.any():
        return Estimate(reason="no Gaussian has the scores")
    mean = float(values[present].mean())
    half = float(stats.norm.ppf((1 + LEVEL) / 2) * errors[present].mean())
    if math.isnan(half):
        return Estimate(mean, reason="the estimators' sample sizes are not stored")
    return Estimate(mean, mean - half, mean + half)


def errors_of(study: Study, runs: pd.DataFrame) -> np.ndarray:
    draws = metric_setting(study, "batch_size") * metric_setting(study, "num_batches")
    return error_bound(runs["dimensions"], draws, metric_setting(study, "num_train"))
