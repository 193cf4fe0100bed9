"""Whether the methods that estimate total correlation by a discriminator were trained properly."""

import math

import pandas as pd

from disbench.reports.labels import number_text
from disbench.reports.papers.needs import penalty_falls
from disbench.reports.papers.paper import Need
from disbench.reports.study import Study

METHODS = ("factor_vae", "rtc_vae")
LITTLE_TC = 0.2  # nats: so little dependence is no sign of failed training
MIN_SEEN = 0.5  # of the samples' Gaussian TC, in the discriminator's estimate
MAX_CURVES = 5  # read for each setting
LAST_STEPS = 0.1  # the share of training whose estimates are averaged

_FALLS = penalty_falls("gaussian_tc", "the TC of samples", METHODS, "sampled")


def _penalised(study: Study, runs: pd.DataFrame) -> pd.DataFrame:
    """The runs of these methods, with the Gaussian TC of their samples as `tc`."""
    runs = runs[runs["method"].isin(METHODS)]
    return runs.assign(tc=study.score("gaussian_tc", "sampled")[runs.index])


def _tc_rose(study: Study, runs: pd.DataFrame) -> str | None:
    for _, own in _penalised(study, runs).groupby(["dataset", "method"]):
        stays_low = own.loc[own["strength"] == own["strength"].max(), "tc"].median() <= LITTLE_TC
        if not stays_low and (reason := _FALLS.unmet(study, own)):
            return reason
    return None


def _beaten(study: Study, runs: pd.DataFrame) -> str | None:
    """Linear dependence is the easiest to see, so a discriminator that misses it has lost."""
    runs = _penalised(study, runs)
    if runs["tc"].isna().all() and (runs["status"] == "done").any():
        return "nothing shows whether the discriminator held (add the metric gaussian_tc)"
    for _, own in runs.dropna(subset="tc").groupby(["dataset", "method"]):
        for _, setting in own.groupby("strength", dropna=False):
            if setting["tc"].median() > LITTLE_TC and (reason := _missed(study, setting, own)):
                return reason
    return None


def _missed(study: Study, setting: pd.DataFrame, all_strengths: pd.DataFrame) -> str | None:
    read = setting.iloc[:: math.ceil(len(setting) / MAX_CURVES)]
    read = read.assign(seen=[_final_estimate(study, run_id) for run_id in read.index])
    if read["seen"].isna().all():
        # Imported results have no curves. A beaten discriminator lets TC rise with its weight.
        if all_strengths["strength"].nunique() < 2:
            return "nothing shows whether the discriminator held (add a second strength)"
        return _tc_rose(study, all_strengths)
    seen, tc = read[["seen", "tc"]].dropna().median()
    if seen >= MIN_SEEN * tc or tc - seen <= LITTLE_TC:
        return None
    return (
        f"the discriminator was beaten ({study.describe(read.iloc[0], ['strength'])}): it finds "
        f"{number_text(seen)} nats of TC where the samples have {number_text(tc)}"
    )


def _final_estimate(study: Study, run_id: str) -> float:
    """NaN if no curves are stored, and infinite if the run has no discriminator to beat."""
    curves = study.results.files.curves(run_id)
    if curves is None or curves.empty or "tc_estimate" not in curves:
        return math.nan
    if "discriminator_loss" not in curves:
        return math.inf
    last = curves["step"] >= (1 - LAST_STEPS) * curves["step"].max()
    return float(curves.loc[last, "tc_estimate"].mean())


NOT_BEATEN = Need("no discriminator missed over half of its samples' Gaussian TC", _beaten)
TC_FALLS = Need(
    f"the TC of samples fell as its penalty grew, or stayed under {LITTLE_TC:g} nats", _tc_rose
)
