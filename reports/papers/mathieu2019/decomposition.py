"""Runs in the terms of Mathieu et al.: a prior, and the weights in R + β·KL + α·Div."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from disbench.reports.statistics.contrasts import Part, numbers, scored_runs, split
from disbench.reports.study import Study

METHODS = ("beta_vae", "alpha_beta_vae")
SCORE = "factor_vae_score"
LOSS = "reconstruction_loss"


def prior_parts(study: Study, scores: Sequence[str], *, any_method: bool = False) -> list[Part]:
    """Parts in which only the prior, α and β vary; none if no run has the first score."""
    wanted = study.runs["method"].isin(METHODS) | any_method
    if not wanted.any() or (scores and study.score(scores[0])[wanted].isna().all()):
        return []
    runs = in_papers_terms(study, scores)
    weighted = runs["method"] == "alpha_beta_vae"
    axes = [axis for axis in study.axes if axis.startswith("prior.")]
    # In a method of neither kind, `method.beta` would be an axis like any other.
    own_beta = (study.runs.get("method.beta", "") != "") & wanted & ~weighted
    compared = ["prior", *axes, *([] if own_beta.any() else ["method.beta"])]
    return list(split(study, runs[wanted], compared))


def in_papers_terms(study: Study, scores: Sequence[str]) -> pd.DataFrame:
    """Every run with its scores, weights and prior.

    `prior` is the prior's name, and `label` adds its settings that vary. `unlearned` is the label
    without the setting `learned`. For other methods than METHODS, `beta` holds the strength.
    """
    runs = scored_runs(study, scores)
    weighted = runs["method"] == "alpha_beta_vae"
    names = study.setting("prior", "normal").astype(str)
    axes = [axis for axis in study.axes if axis.startswith("prior.")]
    return runs.assign(
        alpha=runs["strength"].where(weighted, 0.0),
        beta=numbers(study, "method.beta", 1).where(weighted, runs["strength"]),
        prior=names,
        label=_labels(study, names, axes),
        unlearned=_labels(study, names, [axis for axis in axes if axis != "prior.learned"]),
        learned=study.setting("prior.learned").astype(str).str.lower() == "true",
        degrees=numbers(study, "prior.degrees").where(names == "student_t"),
        gamma=numbers(study, "prior.gamma").where(names == "sparse"),
    )


def _labels(study: Study, names: pd.Series, axes: Sequence[str]) -> pd.Series:
    for axis in axes:
        values = study.runs[axis].astype(str)
        names = names + (f", {axis.removeprefix('prior.')} = " + values).where(values != "", "")
    return names


def matched_gain(first: np.ndarray, second: np.ndarray) -> float:
    """How far one curve lies above another, averaged over the losses that both reach.

    Each is [points, (loss, score)], joined by straight lines. NaN if they share no loss.
    """
    curves = [curve[np.isfinite(curve).all(axis=1)] for curve in (first, second)]
    if not all(len(curve) for curve in curves):
        return math.nan
    curves = [curve[np.lexsort(curve.T[::-1])] for curve in curves]
    start, end = max(curve[0, 0] for curve in curves), min(curve[-1, 0] for curve in curves)
    if start > end:
        return math.nan
    losses = np.unique(np.concatenate(curves)[:, 0].clip(start, end))
    gains = np.interp(losses, *curves[0].T) - np.interp(losses, *curves[1].T)
    return float(gains[0] if start == end else np.trapezoid(gains, losses) / (end - start))


def matched_gains(first: pd.DataFrame, second: pd.DataFrame) -> pd.Series:
    """`matched_gain` between the curves along β, for each seed and α at which both have scores."""
    keys = ["seed", "alpha"]
    left, right = (
        {
            key: curve[[LOSS, SCORE]].to_numpy()
            for key, curve in runs.dropna(subset=[LOSS, SCORE]).groupby(keys)
        }
        for runs in (first, second)
    )
    rows = [(*key, matched_gain(left[key], right[key])) for key in left if key in right]
    return pd.DataFrame(rows, columns=[*keys, "gain"], dtype=float).set_index(keys)["gain"]
