"""What the tests of several papers need: training that did what it should."""

from collections.abc import Collection

import pandas as pd

from disbench.reports.labels import number_text
from disbench.reports.papers.paper import Need
from disbench.reports.study import Study

MIN_KL = 0.1  # nats: a code with less says next to nothing about its image
MAX_FAILED = 0.2  # of a test's runs


def _failed_training(study: Study, runs: pd.DataFrame) -> str | None:
    active, kl, diagonal = (
        study.score(name)[runs.index] for name in ("active_latents", "kl", "kl_diagonal")
    )
    kl = diagonal.fillna(kl)  # correlated noise adds a constant to the true KL
    diverged = runs["status"] == "diverged"
    known = int((diverged | active.notna() | kl.notna()).sum())
    failed = int((diverged | (active == 0) | (kl < MIN_KL)).sum())
    if known == diverged.sum() and (runs["status"] == "done").any():
        return "nothing shows whether the models collapsed (add the metric active_latents)"
    if failed > MAX_FAILED * known:
        return f"{failed:,} of {known:,} runs collapsed or diverged"
    return None


NO_COLLAPSE = Need("at most a fifth of the runs collapsed or diverged", _failed_training)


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
