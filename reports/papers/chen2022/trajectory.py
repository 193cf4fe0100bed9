"""The grouping with the best ELBO against capacity (the paper's figure 2), as tables."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from disbench.reports.papers.chen2022 import groupings
from disbench.reports.papers.chen2022.groupings import CONTEST

FLAG = "omniscient_latents"
OMNISCIENT_SHARE = 0.99


@dataclass(frozen=True)
class Trajectory:
    winners: pd.DataFrame  # a row per seed and CONTEST
    points: pd.DataFrame  # a row per strength and capacity
    fits: pd.DataFrame  # a row per strength
    flags: pd.DataFrame  # a row per setting

    def at(self, strength: float) -> "Trajectory":
        frames = (self.winners, self.points, self.fits, self.flags)
        return Trajectory(*(frame[frame["strength"].isin([strength])] for frame in frames))


def trajectory_of(runs: pd.DataFrame) -> Trajectory:
    widths = runs.groupby("capacity")["width"].first()
    won = groupings.winners(runs)
    by_objective = groupings.winners(runs.assign(objective=groupings.equation_7(runs)), "objective")
    won.insert(4, "width", won["capacity"].map(widths))
    won["equation_7"] = by_objective["coefficient"]
    points, second = (
        groupings.balanced_means(won, each, ["strength", "capacity"], ["latent_dim"], (0, 1))
        for each in ("coefficient", "equation_7")
    )
    points.insert(2, "width", points["capacity"].map(widths))
    points = points.join(second[["mean", "low", "high"]].add_prefix("equation_7_"))
    fits = []
    for strength, own in points.groupby("strength", dropna=False):
        single, chance = groupings.reference_levels(runs[runs["strength"].isin([strength])])
        curve = _parabola(own["capacity"], own["mean"])
        levels = {"beta_tc_vae": single, "chance": chance}
        fits.append({"strength": strength, **curve, **levels, "vertex_inside": _inside(own, curve)})
    flagged = runs.assign(flagged=(runs[FLAG] > 0).astype(float).where(runs[FLAG].notna()))
    settings = flagged.groupby([*CONTEST, "width", "group_size", "coefficient"], dropna=False)
    flags = settings["flagged"].agg(planned="size", scored="count", share="mean").reset_index()
    flags["omniscient"] = flags["share"] >= OMNISCIENT_SHARE
    return Trajectory(won, points, pd.DataFrame(fits), flags)


def _parabola(x: pd.Series, y: pd.Series) -> dict[str, float]:
    """a·x² + b·x + c, fitted by least squares, and its vertex."""
    known = y.notna()
    a, b, c = np.polyfit(x[known], y[known], 2) if known.sum() >= 3 else [math.nan] * 3
    vertex = -b / (2 * a) if abs(a) > 1e-12 else math.nan
    height = (a * vertex + b) * vertex + c
    return {"a": a, "b": b, "c": c, "vertex_capacity": vertex, "vertex_coefficient": height}


def _inside(points: pd.DataFrame, curve: dict[str, float]) -> bool:
    """Whether the vertex is a minimum that the points have too. A decay's fit also has one."""
    x, y = points.dropna(subset="mean")[["capacity", "mean"]].to_numpy().T
    is_minimum = curve["a"] > 0 and x[0] < curve["vertex_capacity"] < x[-1]
    return bool(is_minimum and y[1:-1].min() < min(y[0], y[-1]) - 1e-9)
