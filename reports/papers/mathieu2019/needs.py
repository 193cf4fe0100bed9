"""What fair tests of the claims of Mathieu et al. need."""

import math
from functools import partial

import pandas as pd

from disbench.reports.papers.mathieu2019.decomposition import SCORE, in_papers_terms
from disbench.reports.papers.needs import NO_COLLAPSE, on_each_side
from disbench.reports.papers.paper import Need
from disbench.reports.statistics.contrasts import end_to_end
from disbench.reports.study import Study

CEILING = 0.95  # of the FactorVAE score
_TABLE_ROWS = 10_000
MAX_KL = math.log(_TABLE_ROWS) - 2  # nats, for the rows to show a large error in the entropy


def _did_not_fall(
    score: str, weight: str, other: str, study: Study, runs: pd.DataFrame
) -> str | None:
    own = in_papers_terms(study, [score]).loc[runs.index]
    change = end_to_end(own, score, weight, ["label", other]).median()
    letter = {"alpha": "α", "beta": "β"}[weight]
    if math.isnan(change):
        return f"nothing shows whether {letter} lowered its own term (add the score {score})"
    return None if change < 0 else f"raising {letter} did not lower the {study.score_label(score)}"


def _at_ceiling(study: Study, runs: pd.DataFrame) -> str | None:
    own = in_papers_terms(study, [SCORE]).loc[runs.index]
    if own.groupby(["label", "alpha", "beta"])[SCORE].mean().min() > CEILING:
        return f"every setting has a FactorVAE score above {CEILING}, so none can gain"
    return None


def _light_tails(study: Study, runs: pd.DataFrame) -> str | None:
    least = in_papers_terms(study, [])["degrees"][runs.index].min()
    return None if least <= 1 else f"the smallest ν is {least:g}, which may not be low enough"


def _low_beta(study: Study, runs: pd.DataFrame) -> str | None:
    most = in_papers_terms(study, [])["beta"][runs.index].max()
    return None if most > 1 else f"the largest β is {most:g}, which may not be too large"


def _bias_cannot_show(study: Study, runs: pd.DataFrame) -> str | None:
    """The error is small if a batch's posteriors overlap, and at most log(rows) − I(x; z)."""
    batch = study.results.metrics.get("minibatch_entropy", {}).get("batch_size", 64)
    kl = study.score("kl")[runs.index].median()
    if math.isnan(kl):
        return "nothing shows how much the codes hold (add the metric elbo)"
    if isinstance(batch, int) and kl < math.log(batch) + 1:
        return f"the KL is only {kl:.1f} nats, so a batch of {batch} is not small for these codes"
    if kl > MAX_KL:
        return (
            f"at a KL of {kl:.1f} nats, the {_TABLE_ROWS:,} stored rows cannot show a large error"
        )
    return None


TRAINED = on_each_side(NO_COLLAPSE, lambda study: in_papers_terms(study, [])["label"])
ALPHA_WORKED = Need("the MMD fell as α grew", partial(_did_not_fall, "mmd", "alpha", "beta"))
BETA_WORKED = Need("the KL fell as β grew", partial(_did_not_fall, "kl", "beta", "alpha"))
ROOM_TO_GAIN = Need(f"some setting has a FactorVAE score below {CEILING}", _at_ceiling)
CAUCHY = Need("to contradict it, ν goes down to 1", _light_tails, guards=["contradicted"])
HIGH_BETA = Need("to contradict it, β goes above 1", _low_beta, guards=["contradicted"])
SMALL_BATCH = Need(
    "to contradict it, the codes hold enough for the batch to be small, and not too much for the "
    "stored rows",
    _bias_cannot_show,
    guards=["contradicted"],
)
