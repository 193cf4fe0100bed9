"""What each run's training saw of its dataset, and what its scores were measured on."""

import pandas as pd

from disbench.reports.labels import PAIRS, RULE
from disbench.reports.study import Study

DATA_NAMES = {
    "full": "the whole dataset",
    "train": "the training distribution",
    "held_out": "the held-out images",
}


def with_distribution(study: Study) -> pd.DataFrame:
    """The runs with `pairs` and `rule` as text, `sigma`, and the number of factors in the rule.

    The declarations decide, since a plug-in's dataset may have its own settings of these names.
    """
    declared, fingerprints = study.declarations.datasets, study.setting("dataset.fingerprint", "")
    sigma = fingerprints.map({key: each.sigma for key, each in declared.items()}).astype(float)
    factors = fingerprints.map({key: each.held_out_factors for key, each in declared.items()})
    factors = factors.astype(float).fillna(0)
    return study.runs.assign(
        sigma=sigma,
        pairs=study.setting(PAIRS, "").where(sigma.notna(), ""),
        rule=study.setting(RULE, "").where(factors > 0, ""),
        rule_factors=factors,
    )


def is_shifted(study: Study) -> bool:
    return any(each.sigma or each.held_out_factors for each in study.declarations.datasets.values())
