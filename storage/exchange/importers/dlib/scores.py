"""disentanglement_lib's metrics and result keys, under our names."""

import re
from collections.abc import Collection, Iterable

from disbench.storage.exchange.importers.dlib.config import Config, configurable

# By the metric's gin configurable: key → our name.
_NAMES = {
    "beta_vae_sklearn": {"eval_accuracy": "beta_vae_score"},
    "factor_vae_score": {"eval_accuracy": "factor_vae_score"},
    "mig": {"discrete_mig": "mig"},
    "modularity_explicitness": {
        "modularity_score": "modularity",
        "explicitness_score_test": "explicitness",
    },
    "dci": {
        "disentanglement": "dci_disentanglement",
        "completeness": "dci_completeness",
        "informativeness_test": "dci_informativeness",
    },
    "sap_score": {"SAP_score": "sap"},
    "irs": {"IRS": "irs"},
    "unsupervised_metrics": {
        "gaussian_total_correlation": "gaussian_tc",
        "gaussian_wasserstein_correlation": "wasserstein_correlation",
        "mutual_info_score": "mutual_information",
    },
    "downstream_task": {},
}
# What the published study calls them, where that differs.
_ALIASES = {
    "factor_vae_metric": "factor_vae_score",
    "unsupervised": "unsupervised_metrics",
    "downstream_task_boosted_trees": "downstream_task",
    "downstream_task_logistic_regression": "downstream_task",
}
_PREDICTORS = {
    "downstream_task_boosted_trees": "trees",
    "downstream_task_logistic_regression": "logistic",
    "gradient_boosting_classifier": "trees",
    "logistic_regression_cv": "logistic",
}
TRAINING = {"elbo": "elbo", "reconstruction_loss": "reconstruction_loss", "kl_loss": "kl"}
NO_SCORES = ("elapsed_time", "uuid", "global_step", "num_active_dims")
_ACCURACY = re.compile(r"(\d+):mean_test_accuracy")
# Values on the training sample, parts of a score, and repetitions of one.
_DETAIL = re.compile(
    r"train_accuracy|_train$|min_test_accuracy|correlation_norm$|_matrix\.dci$"
    r"|(code_|factor_|merge_|pred|sens)\d"
)


def is_detail(key: str) -> bool:
    return bool(_DETAIL.search(key))


def identify(config: Config, folders: Iterable[str], keys: Collection[str]) -> tuple[str, str]:
    """The metric's configurable, and the name by which it was recognised."""
    function = configurable(config.get("evaluation.evaluation_fn"))
    name = str(config.get("evaluation.name", ""))
    clues = [name, function]
    if not function:
        by_config = (key.partition(".")[0] for key in config)
        by_result = (m for m, names in _NAMES.items() if (set(names) - {"eval_accuracy"}) & {*keys})
        clues += [*by_config, *folders, *by_result] if not name else by_config
    known = next((clue for clue in clues if clue in _NAMES or clue in _ALIASES), None)
    clue = known or function or name
    return _ALIASES.get(clue, clue), clue


def our_names(metric: str, clue: str, config: Config, keys: Iterable[str]) -> dict[str, str]:
    """Result key → score name, for those of `keys` that we have a name for."""
    if metric == "downstream_task":
        predictor = configurable(config.get("predictor.predictor_fn"))
        task = _PREDICTORS.get(clue) or _PREDICTORS.get(predictor, predictor or "unknown")
        sizes = filter(None, map(_ACCURACY.fullmatch, keys))
        return {size[0]: f"downstream_{task}_{size[1]}" for size in sizes}
    names = _NAMES.get(metric, {})
    if metric == "sap_score" and config.get("sap_score.continuous_factors") is True:
        names = {"SAP_score": "sap_continuous"}
    return {key: names[key] for key in keys if key in names}


def own_name(metric: str, key: str) -> str:
    """A key such as eval_accuracy means little without its metric."""
    return key if "." in key or metric in (key, "") else f"{metric}.{key}"
