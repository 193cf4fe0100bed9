"""Runs in the terms of Chen, Wang and Zou: a capacity, and a grouping of the latents."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from disbench.reports.statistics.contrasts import (
    Part,
    numbers,
    scored_runs,
    smallest,
    split,
    summarise,
)
from disbench.reports.statistics.intervals import Estimate
from disbench.reports.study import Study

GROUPED, UNGROUPED = "beta_stcvae", "beta_tc_vae"
BASELINES = (UNGROUPED, "beta_vae", "factor_vae", "dip_vae_i")
WIDTH_NETWORKS = ("mlp", "locatello", "infogan")  # whose `width` is that of their hidden layers
MIGS = ("mig", "mig_groups")
MIN_GROUPINGS = 3  # of one latent size, as for the paper's smallest
SERIES = ["latent_dim", "strength"]  # what stays the same along a trajectory
CONTEST = [*SERIES, "capacity"]  # what the groupings that compete have in common
_COMPARED = ["method", "method.group_size", "model.latent_dim", "model.width"]


def grouped_runs(study: Study, scores: Sequence[str]) -> pd.DataFrame:
    """Every run, with `latent_dim`, `group_size`, `coefficient` and `width` (0 if it has none)."""
    runs = scored_runs(study, scores)
    latents = numbers(study, "latent_dim").fillna(numbers(study, "model.latent_dim"))
    sizes = numbers(study, "method.group_size").where(runs["method"] == GROUPED, 1.0)
    largest = {
        n: max((i for i in range(1, int(n) // 2 + 1) if n % i == 0), default=math.nan)
        for n in latents.dropna().unique()
    }
    return runs.assign(
        latent_dim=latents,
        group_size=sizes,
        coefficient=sizes / latents.map(largest),
        width=numbers(study, "model.width", 0).mask(_other_widths(study), 0),
    )


def _other_widths(study: Study) -> pd.Series:
    """Marks the runs of other networks. A `width` of theirs is a setting like any other."""
    return study.uses_other("model.architecture", WIDTH_NETWORKS)


def capacity_parts(study: Study, scores: Sequence[str]) -> list[Part]:
    """β-STCVAE and β-TCVAE runs. `capacity` is the rank of the width in its part, from 1."""
    if GROUPED not in study.methods:
        return []
    runs = grouped_runs(study, scores)
    runs = runs[runs["method"].isin([GROUPED, UNGROUPED])].dropna(subset=["coefficient", "width"])
    return [
        replace(part, runs=part.runs.assign(capacity=part.runs["width"].rank(method="dense")))
        for part in split(study, runs, _COMPARED, {"model.width": _other_widths(study)})
    ]


def method_parts(study: Study) -> list[Part]:
    """Figure 4's runs, where β-STCVAE has a baseline. `model` names the method and latent size."""
    if GROUPED not in study.methods or not set(BASELINES) & set(study.methods):
        return []
    runs = grouped_runs(study, MIGS)
    runs = runs[has_proper_groups(runs) | runs["method"].isin(BASELINES)]
    latents = runs["latent_dim"].map(", {:g} latents".format).where(runs["latent_dim"].notna(), "")
    groups = runs["group_size"].map(" in groups of {:g}".format).where(runs["group_size"] > 1, "")
    runs = runs.assign(model=runs["method"].map(study.method_label) + latents + groups)
    # A method's own settings, and any that only the method changes, are part of that method.
    variety = study.runs.loc[runs.index].groupby(["dataset", "method"])[study.axes].nunique()
    own = [a for a in study.axes if a.startswith("method.") or variety[a].max() == 1]
    return [
        part
        for part in split(study, runs, [*_COMPARED, *own], {"model.width": _other_widths(study)})
        if (part.runs["method"] == GROUPED).any() and part.runs["method"].nunique() > 1
    ]


def has_proper_groups(runs: pd.DataFrame) -> pd.Series:
    """Groups of one are β-TCVAE, and two groups (coefficient 1) distort the MIG."""
    return (runs["group_size"] > 1) & (runs["coefficient"] < 1)


def contested(runs: pd.DataFrame) -> pd.DataFrame:
    """The runs that compete with enough other groupings to have a trajectory."""
    rivals = runs.groupby(CONTEST, dropna=False)["group_size"].transform("nunique")
    return runs[rivals >= MIN_GROUPINGS]


def winners(runs: pd.DataFrame) -> pd.DataFrame:
    """For each seed and CONTEST, the `coefficient` with the best ELBO. Ties share the win.

    A diverged run loses. The winner is unknown while any other run lacks its ELBO, and where a
    grouping of that latent size has no run at all: fewer rivals would move the coefficient.
    """
    keys = ["seed", *CONTEST]
    elbo = runs["elbo"].mask(runs["status"] == "diverged", -math.inf)
    contests = runs.assign(elbo=elbo, unknown=elbo.isna()).groupby(keys, dropna=False)
    best = contests["elbo"].transform("max")
    won = (elbo == best) & np.isfinite(best) & ~contests["unknown"].transform("any")
    rivals = runs.groupby("latent_dim")["group_size"].transform("nunique")
    won &= contests["group_size"].transform("nunique") == rivals
    runs = runs.assign(coefficient=runs["coefficient"].where(won))
    return runs.groupby(keys, dropna=False)["coefficient"].mean().reset_index()


def reference_levels(runs: pd.DataFrame) -> tuple[float, float]:
    """The mean winning coefficient if β-TCVAE always won, and if the winners were random."""
    groupings = runs.drop_duplicates([*CONTEST, "group_size"])
    groupings = groupings.assign(single=groupings["coefficient"] / groupings["group_size"])
    levels = groupings.groupby(CONTEST, dropna=False)[["single", "coefficient"]].mean().mean()
    return float(levels["single"]), float(levels["coefficient"])


def balanced_means(
    frame: pd.DataFrame, score: str, by: Sequence[str], over: Sequence[str]
) -> pd.DataFrame:
    """`summarise`, but each setting of `over` weighs the same however many seeds it has.

    A mean is undefined while one of its settings has no score. Otherwise the gaps would move it.
    """
    cells = frame.groupby([*by, *over, "seed"], dropna=False)[score].mean().reset_index()
    setting = cells.groupby([*by, *over], dropna=False)[score]
    mean, count = setting.transform("mean"), setting.transform("count")
    # Each seed's influence on the setting's mean. Without gaps it is the seed's own score.
    cells["seeds"] = cells["seed"].where(cells[score].notna())
    seeds = cells.groupby(list(by), dropna=False)["seeds"].transform("nunique")
    took_part = cells.groupby([*by, "seed"], dropna=False)[score].transform("count") > 0
    covered = cells.assign(n=count).groupby(list(by), dropna=False)["n"].transform("min") > 0
    influence = mean + (cells[score] - mean).fillna(0) * seeds / count
    return summarise(cells.assign(**{score: influence.where(covered & took_part)}), score, by)


def v_depth(best: np.ndarray) -> tuple[Estimate, int | None]:
    """How far the lower end lies above the interior minimum, and that minimum's position.

    `best` is [seeds, series, capacities], with NaN for gaps. Every second seed locates the
    minimum, and the others measure the depth. Differences stay within a series.
    """
    choosing, testing = best[1::2], best[::2]
    dips = choosing[..., 1:-1] - (choosing[..., :1] + choosing[..., -1:]) / 2
    depths = _mean_of_known(dips.reshape(-1, dips.shape[-1]), axis=0)
    if np.isnan(depths).all():
        return Estimate(reason="no held-out seed has the runs that locate the minimum"), None
    lowest = 1 + int(np.nanargmin(depths))
    ends = [_mean_of_known(testing[..., end] - testing[..., lowest], axis=1) for end in (0, -1)]
    return smallest(ends), lowest


def _mean_of_known(values: np.ndarray, axis: int) -> np.ndarray:
    known = np.isfinite(values).sum(axis)
    return np.asarray(np.nansum(values, axis) / np.where(known, known, np.nan))


def gains_over_single(runs: pd.DataFrame, score: str) -> pd.DataFrame:
    """Each grouped run, with `gain`: its score minus β-TCVAE's in the same seed and CONTEST."""
    keys = ["seed", *CONTEST]
    single = runs[runs["group_size"] == 1].groupby(keys, dropna=False)[score].mean()
    pairs = runs[runs["group_size"] > 1].merge(single.rename("single").reset_index(), on=keys)
    return pairs.assign(gain=pairs[score] - pairs["single"])


def held_out_gains(pairs: pd.DataFrame) -> pd.Series:
    """By seed, the gain of the groupings that did best in the other half of the seeds."""
    choosing = pairs["seed"].isin(np.sort(pairs["seed"].unique())[1::2])
    keys = [*CONTEST, "group_size"]
    means = pairs[choosing].groupby(keys, dropna=False)["gain"].mean().dropna().reset_index()
    chosen = means.sort_values("gain", ascending=False, kind="stable").drop_duplicates(CONTEST)
    return pairs[~choosing].merge(chosen[keys], on=keys).groupby("seed")["gain"].mean()


def capacity_slopes(pairs: pd.DataFrame, column: str) -> pd.Series:
    """By seed, the least-squares slope over the capacity index, with an intercept per setting."""
    pairs = pairs.dropna(subset=[column])
    series = pairs.groupby(["seed", *SERIES, "group_size"], dropna=False)
    x = pairs["capacity"] - series["capacity"].transform("mean")
    y = pairs[column] - series[column].transform("mean")
    spread = (x * x).groupby(pairs["seed"]).sum()
    return (x * y).groupby(pairs["seed"]).sum() / spread.where(spread > 0)
