"""Yang et al. 2020, section 5.1: what correlated posterior noise does to VAEs."""

from collections.abc import Iterator, Sequence
from functools import partial

import pandas as pd

from disbench.reports.papers.yang2020.noise_effects import AXIS, paired, relative_change, with_rho
from disbench.reports.statistics.contrasts import lacking_text, pooled_text
from disbench.reports.statistics.intervals import over_seeds
from disbench.reports.statistics.verdicts import Finding, Judge, below, within
from disbench.reports.study import Study
from disbench.storage.workspace.definition import Claim


def _lowers_mig(study: Study, claim: Claim) -> Iterator[Finding]:
    methods = ("beta_vae", "factor_vae", "beta_tc_vae")
    for dataset, scope, before, after in _comparisons(study, with_rho(study), methods, "mig"):
        estimate = over_seeds(after - before)
        yield Finding(dataset, scope, "change in MIG", estimate, below(estimate), ["mig"])


def _keeps(score: str, study: Study, claim: Claim) -> Iterator[Finding]:
    assert claim.margin
    runs = with_rho(study)
    runs = runs[(runs["method"] != "beta_vae") | (runs["strength"] == 1)]  # the plain VAE
    effect = f"change in {study.score_label(score)}, as a fraction of its value at ρ = 0"
    for dataset, scope, *pairs in _comparisons(study, runs, ("beta_vae", "factor_vae"), score):
        estimate = relative_change(*pairs)
        yield Finding(dataset, scope, effect, estimate, within(estimate, claim.margin), [score])


def _comparisons(
    study: Study, runs: pd.DataFrame, methods: Sequence[str], score: str
) -> Iterator[tuple[str, str, pd.Series, pd.Series]]:
    """For each dataset and method, the seeds' values at ρ = 0 and at the largest ρ planned."""
    values = study.score(score)
    if values.isna().all():
        return
    for dataset, of_dataset in runs.groupby("dataset"):
        for method in methods:
            own = of_dataset[of_dataset["method"] == method]
            if own["rho"].min() == 0 and (rho := own["rho"].max()) > 0:
                pooled = pooled_text(study, own, but=[AXIS])
                gaps = lacking_text(values[own.index[own["rho"].isin([0, rho])]].isna())
                words = [study.method_label(method), f"ρ = {rho:g} against 0", pooled, gaps]
                yield dataset, ", ".join(filter(None, words)), *paired(study, own, values, rho)


JUDGES: dict[str, Judge] = {
    "correlated_noise_lowers_mig": _lowers_mig,
    "correlated_noise_keeps_reconstruction": partial(_keeps, "reconstruction_loss"),
    "correlated_noise_keeps_kl": partial(_keeps, "kl_diagonal"),
    "correlated_noise_keeps_tc": partial(_keeps, "monte_carlo_tc"),
}
