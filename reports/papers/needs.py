"""What the tests of several papers need: training that did what it should."""

from collections.abc import Callable, Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from disbench.reports.labels import number_text
from disbench.reports.papers.paper import Need
from disbench.reports.papers.scale import data_of
from disbench.reports.statistics.contrasts import numbers
from disbench.reports.study import Study

MIN_KL = 0.1  # nats: a code with less says next to nothing about its image
MAX_FAILED = 0.2  # of a test's runs


def failed_training(study: Study, runs: pd.DataFrame) -> str | None:
    active, kl, diagonal = (
        study.score(name)[runs.index] for name in ("active_latents", "kl", "kl_diagonal")
    )
    kl = diagonal.fillna(kl)  # correlated noise adds a constant to the true KL
    # HFS and the sparse prior shrink the means below `active_latents`' limit, and the noise too.
    shrinks = (runs["method"] == "hfs") | (study.setting("prior")[runs.index] == "sparse")
    active = active.mask(shrinks & (kl >= MIN_KL + _kl_when_collapsed(study)[runs.index]))
    diverged = runs["status"] == "diverged"
    known = int((diverged | active.notna() | kl.notna()).sum())
    failed = int((diverged | (active == 0) | (kl < MIN_KL)).sum())
    if known == diverged.sum() and (runs["status"] == "done").any():
        return "nothing shows whether the models collapsed (add the metric active_latents)"
    if failed > MAX_FAILED * known:
        return f"{failed:,} of {known:,} runs collapsed or diverged"
    return None


def _kl_when_collapsed(study: Study) -> pd.Series:
    """At most: a posterior can copy the heavier part of a sparse prior, at −log(its weight)."""
    off = numbers(study, "prior.gamma").where(study.setting("prior") == "sparse", 0)
    return (-np.log(np.maximum(off, 1 - off)) * numbers(study, "latent_dim")).where(off != 0, 0)


def _survivors(study: Study, runs: pd.DataFrame) -> str | None:
    """Diverged runs have no score, so the rest would speak for a setting that often fails."""
    diverged = runs["status"] == "diverged"
    if not diverged.any():
        return None
    settings = [runs[key] for key in ("dataset", "method", "strength", *study.axes)]
    shares = diverged.groupby(settings, dropna=False).transform("mean")
    if shares.max() <= MAX_FAILED:
        return None
    worst = study.describe(runs.loc[shares.idxmax()], study.varying_axes(runs))
    return f"{shares.max():.0%} of one setting's runs diverged ({worst})"


def _small_images(study: Study, runs: pd.DataFrame) -> str | None:
    """The reconstruction loss grows with the image, while a penalty on the codes does not."""
    side = data_of(study, runs)["pixels"].min()
    return f"the images have {side:.0f} pixels a side, and the paper's 64" if side < 64 else None


FULL_SIZE = Need(
    "to contradict it, the images have 64 pixels a side", _small_images, guards=["contradicted"]
)
NO_COLLAPSE = Need("at most a fifth of the runs collapsed or diverged", failed_training)
FEW_DIVERGED = Need("at most a fifth of any setting's runs diverged", _survivors)


def on_each_side(need: Need, sides: Callable[[Study], pd.Series]) -> Need:
    """One side of a comparison can fail, and still be a small share of all its runs."""

    def unmet(study: Study, runs: pd.DataFrame) -> str | None:
        reasons = (need.unmet(study, own) for _, own in runs.groupby(sides(study)[runs.index]))
        return next(filter(None, reasons), None)

    return replace(need, text=f"on each side of the comparison, {need.text}", unmet=unmet)


def penalty_falls(
    score: str, quantity: str, methods: Collection[str], representation: str = "mean"
) -> Need:
    """Each method has less of what it penalises at its largest strength than at its least.

    A method with one strength has nothing to compare, and passes.
    """

    def unmet(study: Study, runs: pd.DataFrame) -> str | None:
        values = study.score(score, representation)
        for (_, method), own in runs[runs["method"].isin(methods)].groupby(["dataset", "method"]):
            if own["strength"].nunique() < 2:
                continue
            # Medians, so that one run with a huge value decides nothing.
            levels = values[own.index].groupby(own["strength"]).median().dropna()
            label = study.method_label(str(method))
            if len(levels) < 2:
                return f"nothing shows whether {label} lowered {quantity} (add the score {score})"
            if levels.iloc[-1] >= levels.iloc[0]:
                first, last = map(number_text, (levels.iloc[0], levels.iloc[-1]))
                return f"{label} penalises {quantity}, but that rose from {first} to {last}"
        return None

    return Need(f"{quantity} fell as its penalty grew", unmet)
