"""Runs in the terms of Chen, Wang and Zou: a capacity, and a grouping of the latents."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from disbench.reports import labels
from disbench.reports.statistics.contrasts import Part, numbers, scored_runs, split, summarise
from disbench.reports.statistics.intervals import Range
from disbench.reports.study import Study

GROUPED, UNGROUPED = "beta_stcvae", "beta_tc_vae"
BASELINES = (UNGROUPED, "beta_vae", "factor_vae", "dip_vae_i")
WIDTH_NETWORKS = ("mlp", "locatello", "infogan")  # whose `width` is that of their hidden layers
MIGS = ("mig", "mig_groups")
TC_PARTS = ("tc_between_groups", "tc_within_groups")
MIN_GROUPINGS = 3  # of one latent size, as for the paper's smallest
SERIES = ["latent_dim", "strength"]  # what stays the same along a trajectory
CONTEST = [*SERIES, "capacity"]  # what the groupings that compete have in common
_COMPARED = ["method", "method.group_size", "model.latent_dim", "model.width"]


def grouped_runs(study: Study, scores: Sequence[str]) -> pd.DataFrame:
    """Every run, with `latent_dim`, `group_size`, `coefficient` and `width` (0 if it has none)."""
    return _described(study).assign(**{name: study.score(name) for name in scores})


@functools.lru_cache(maxsize=1)  # every need of every test asks
def _described(study: Study) -> pd.DataFrame:
    runs = scored_runs(study, [])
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
        replace(part, runs=with_capacity(part.runs))
        for part in split(study, runs, _COMPARED, {"model.width": _other_widths(study)})
    ]


def with_capacity(runs: pd.DataFrame) -> pd.DataFrame:
    return runs.assign(capacity=runs["width"].rank(method="dense"))


def by_strength(part: Part) -> list[Part]:
    """A part for each β, which its title then names."""
    parts = []
    for _, runs in part.runs.groupby("strength", dropna=False):
        beta = f"β = {labels.strength_text(runs['strength'].iloc[0])}"
        parts.append(Part(part.dataset, ", ".join(filter(None, [part.settings, beta])), runs))
    return parts


def with_widths(runs: pd.DataFrame, least: int) -> pd.DataFrame:
    """The runs whose SERIES has at least so many widths. That leaves out an arm at one width."""
    return runs[runs.groupby(SERIES, dropna=False)["width"].transform("nunique") >= least]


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


def winners(runs: pd.DataFrame, score: str = "elbo") -> pd.DataFrame:
    """For each seed and CONTEST, the `coefficient` with the best score. Ties share the win.

    A diverged run loses. The winner is unknown while any other run lacks its score, and where
    a grouping of that latent size has no run at all: fewer rivals would move the coefficient.
    """
    keys = ["seed", *CONTEST]
    elbo = runs[score].fillna(pd.Series(-math.inf, runs.index[runs["status"] == "diverged"]))
    contests = runs.assign(elbo=elbo, unknown=elbo.isna()).groupby(keys, dropna=False)
    best = contests["elbo"].transform("max")
    won = (elbo == best) & np.isfinite(best) & ~contests["unknown"].transform("any")
    rivals = runs.groupby("latent_dim")["group_size"].transform("nunique")
    won &= contests["group_size"].transform("nunique") == rivals
    runs = runs.assign(coefficient=runs["coefficient"].where(won))
    return runs.groupby(keys, dropna=False)["coefficient"].mean().reset_index()


def equation_7(runs: pd.DataFrame) -> pd.Series:
    """The paper's objective: the ELBO, without the TC within groups and with β times the rest."""
    between, within = (runs[score] for score in TC_PARTS)
    return runs["elbo"] + within - (runs["strength"] - 1) * between


def reference_levels(runs: pd.DataFrame) -> tuple[float, float]:
    """The mean winning coefficient if β-TCVAE always won, and if the winners were random."""
    groupings = runs.drop_duplicates([*CONTEST, "group_size"])
    groupings = groupings.assign(single=groupings["coefficient"] / groupings["group_size"])
    levels = groupings.groupby(CONTEST, dropna=False)[["single", "coefficient"]].mean().mean()
    return float(levels["single"]), float(levels["coefficient"])


def balanced_means(
    frame: pd.DataFrame,
    score: str,
    by: Sequence[str],
    over: Sequence[str],
    bounds: Range = (None, None),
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
    cells[score] = influence.where(covered & took_part)
    return summarise(cells, score, by, bounds)


def gains_over_single(runs: pd.DataFrame, score: str) -> pd.DataFrame:
    """Each grouped run, with `gain`: its score minus β-TCVAE's in the same seed and CONTEST."""
    keys = ["seed", *CONTEST]
    single = runs[runs["group_size"] == 1].groupby(keys, dropna=False)[score].mean()
    pairs = runs[runs["group_size"] > 1].merge(single.rename("single").reset_index(), on=keys)
    return pairs.assign(gain=pairs[score] - pairs["single"])


def choosing_seeds(study: Study, seeds: pd.Series) -> np.ndarray:
    """Every third seed makes a test's choices, and the others test them.

    Where seeds come in waves, only the first wave chooses, so that every look tests one choice.
    """
    stopping = study.results.stopping
    return np.sort(seeds.unique())[1 : stopping.min if stopping else None : 3]


def chosen_gains(choosing: pd.DataFrame, testing: pd.DataFrame) -> pd.Series:
    """By seed of `testing`, the gain of the groupings that do best in `choosing`.

    It is the median over the CONTESTs: the narrowest networks vary by a hundred nats, and would
    drown the others in a mean.
    """
    keys = [*CONTEST, "group_size"]
    means = choosing.groupby(keys, dropna=False)["gain"].mean().dropna().reset_index()
    chosen = means.sort_values("gain", ascending=False, kind="stable").drop_duplicates(CONTEST)
    return testing.merge(chosen[keys], on=keys).groupby("seed")["gain"].median()


def capacity_slopes(pairs: pd.DataFrame, column: str) -> pd.Series:
    """By seed, the least-squares slope over the capacity index, with an intercept per setting."""
    pairs = pairs.dropna(subset=[column])
    series = pairs.groupby(["seed", *SERIES, "group_size"], dropna=False)
    x = pairs["capacity"] - series["capacity"].transform("mean")
    y = pairs[column] - series[column].transform("mean")
    spread = (x * x).groupby(pairs["seed"]).sum()
    return (x * y).groupby(pairs["seed"]).sum() / spread.where(spread > 0)
