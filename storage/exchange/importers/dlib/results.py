"""disentanglement_lib's results as runs and scores, under our names."""

import math
import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path, PureWindowsPath
from typing import Any

from disbench.storage.errors import StorageError
from disbench.storage.exchange.importers.dlib.config import (
    Config,
    configurable,
    read_config,
    read_run,
)
from disbench.storage.exchange.importers.dlib.files import Evaluation, read_evaluations
from disbench.storage.exchange.importers.findings import (
    Findings,
    ImportedRun,
    Score,
    Variant,
    listing,
)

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
_TRAINING = {"elbo": "elbo", "reconstruction_loss": "reconstruction_loss", "kl_loss": "kl"}
_NO_SCORES = ("elapsed_time", "uuid", "global_step", "num_active_dims")
_ACCURACY = re.compile(r"(\d+):mean_test_accuracy")
# Values on the training sample, parts of a score, and repetitions of one.
_DETAIL = re.compile(
    r"train_accuracy|_train$|min_test_accuracy|correlation_norm$|_matrix\.dci$"
    r"|(code_|factor_|merge_|pred|sens)\d"
)

_CITATION = (
    "Locatello et al. (2019), Challenging Common Assumptions in the Unsupervised Learning of "
    "Disentangled Representations"
)
_REPRESENTATIONS = ("mean", "sampled")
# These name a score, or change only which random draws it was computed from.
_NOT_IN_VARIANT = (
    "evaluation.name",
    "evaluation.evaluation_fn",
    "evaluation.random_seed",
    "validation.name",
    "validation.validation_fn",
    "validation.random_seed",
    "postprocess.name",
    "postprocess.postprocess_fn",
    "postprocess.random_seed",
    "downstream_task.num_train",
)


def read_dlib(path: Path) -> Findings:
    reader = _Reader()
    for evaluation in read_evaluations(path):
        reader.add(evaluation)
    findings = reader.findings
    if not any(findings.runs.values()):
        others = f" These are no single scores: {listing(sorted(reader.left_out))}."
        raise StorageError(
            f"{path} holds no score: no number under evaluation_results."
            + others * bool(reader.left_out)
        )
    _drop_data_seeds(findings)
    if reader.kept:
        findings.note(f"Scores kept under their own names: {listing(sorted(reader.kept), 40)}.")
    if reader.left_out:
        findings.note(f"Results left out: {listing(sorted(reader.left_out), 60)}.")
    return findings


def _drop_data_seeds(findings: Findings) -> None:
    """The semi-supervised trainer has three seeds. As settings, they would keep runs apart."""
    for key in ("model.unsupervised_data_seed", "model.supervised_data_seed"):
        without = {
            run._replace(settings=tuple(pair for pair in run.settings if pair[0] != key)): scores
            for run, scores in findings.runs.items()
        }
        if len(without) < len(findings.runs):
            findings.note(f"{key} is a setting, since some runs differ in nothing else.")
        else:
            findings.runs = without


class _Reader:
    def __init__(self) -> None:
        self.findings = Findings(
            advice="The two have the same settings and seed, so import only one of them, or each "
            "into its own study.",
            citations={"disentanglement_lib": _CITATION},
        )
        self.kept: set[str] = set()
        self.left_out: set[str] = set()

    def add(self, evaluation: Evaluation) -> None:
        train, postprocess, config = (
            read_config(evaluation.sections[f"{stage}_config"])
            for stage in ("train", "postprocess", "evaluation")
        )
        place = evaluation.place
        folders = PureWindowsPath(evaluation.path).parts[-5:-3]  # representation and metric
        if further := read_config(evaluation.sections["further_training"]):
            self.findings.note(
                f"Some runs have several training steps. {evaluation.saved_as['train']} gives "
                "their method, strength and seed. What differs in the others counts as settings."
            )
        run = read_run(train | further, postprocess | config, place, self.findings)
        representation = self._representation(postprocess, folders)

        given = evaluation.sections["evaluation_results"]
        metric, clue = _identify_metric(config, folders, given)
        results = _with_nulls(evaluation, "evaluation_results")
        names = _our_names(metric, clue, config, results)
        values = {name: _number(results[key], key, place) for key, name in names.items()}
        values |= _efficiency(values) | self._further(metric, given, names)
        settings = tuple(sorted(_variant_settings(metric, train, postprocess, config).items()))
        scores = {
            (Variant(name, settings), representation): Score.of(value, place)
            for name, value in values.items()
        }
        for name, value in self._training(evaluation, run).items():
            scores[Variant(name), "mean"] = Score.of(value, place)
        self.findings.add(run, scores, place)

    def _representation(self, postprocess: Config, folders: tuple[str, ...]) -> str:
        name = str(postprocess.get("postprocess.name", ""))
        function = configurable(postprocess.get("postprocess.postprocess_fn"))
        stated = [name, function.removesuffix("_representation")]
        for clue in stated if any(stated) else folders:
            if clue in _REPRESENTATIONS:
                return clue
        if own := name or function:
            self.findings.note(f"The representation {own} is in SQL, but not in reports.")
            return own
        self.findings.note("Results that name no representation count as the mean.")
        return "mean"

    def _further(
        self, metric: str, results: Mapping[str, Any], named: Mapping[str, str]
    ) -> dict[str, float]:
        values = {}
        for key, value in results.items():
            if key in named or key in _NO_SCORES:
                continue
            if _DETAIL.search(key) or (number := _as_number(value)) is None:
                self.left_out.add(re.sub(r"\d+", "N", key))
            else:
                values[_own_name(metric, key)] = number
        self.kept.update(values)
        return values

    def _training(self, evaluation: Evaluation, run: ImportedRun) -> dict[str, float]:
        results = _with_nulls(evaluation, "train_results")
        self.left_out.update(results.keys() - {*_TRAINING, *_NO_SCORES})
        values = {
            name: _number(results[key], key, evaluation.place)
            for key, name in _TRAINING.items()
            if key in results
        }
        has_terms = {"reconstruction_loss", "kl"} <= values.keys()
        if (
            run.method in ("factor_vae", "s2_factor_vae")
            and has_terms
            and results.get("elbo") is None
        ):
            values["elbo"] = -(values["reconstruction_loss"] + values["kl"])
        return values


def _with_nulls(evaluation: Evaluation, section: str) -> dict[str, Any]:
    stage, _, part = section.partition("_")
    prefix = f"{evaluation.saved_as[stage]}_{part}."
    keys = sorted(key.removeprefix(prefix) for key in evaluation.columns if key.startswith(prefix))
    return dict.fromkeys(keys) | evaluation.sections[section]


def _variant_settings(metric: str, train: Config, postprocess: Config, config: Config) -> Config:
    """How a score was evaluated. A key that repeats the training's configuration is left out."""
    own = {f"postprocess_config.{k}": v for k, v in _own(postprocess, train).items()}
    function = configurable(config.get("evaluation.evaluation_fn"))
    if function not in ("", metric):
        own["evaluation.evaluation_fn"] = function
    return own | _own(config, train)


def _own(config: Config, train: Config) -> Config:
    repeated = {"dataset.name": config.get("dataset.name", "")} | train
    return {
        key: value
        for key, value in config.items()
        if key not in _NOT_IN_VARIANT and repeated.get(key) != value
    }


def _efficiency(values: Mapping[str, float]) -> dict[str, float]:
    """Downstream accuracy with 100 training rows, as a share of that with 10,000."""
    return {
        f"{name.removesuffix('_10000')}_efficiency": few / many if many else math.nan
        for name, many in values.items()
        if name.endswith("_10000") and (few := values.get(name.removesuffix("00"))) is not None
    }


def _as_number(value: Any) -> float | None:
    """Returns NaN for null, and None for a value that is not a number."""
    if value is None:
        return math.nan
    try:
        return None if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        return None


def _number(value: Any, key: str, place: str) -> float:
    if (number := _as_number(value)) is None:
        raise StorageError(f"{place}: {key} is {value!r:.60}, but should be a number or null.")
    return number


def _identify_metric(
    config: Config, folders: Iterable[str], keys: Collection[str]
) -> tuple[str, str]:
    """The metric's configurable, and the name by which it was recognised."""
    # A validation reads a few labelled images, so its MIG is not the evaluation's.
    if validation := config.get("validation.validation_fn") or config.get("validation.name"):
        return (f"{configurable(validation).removesuffix('_validation')}_validation",) * 2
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


def _our_names(metric: str, clue: str, config: Config, keys: Iterable[str]) -> dict[str, str]:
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


def _own_name(metric: str, key: str) -> str:
    """A key such as eval_accuracy means little without its metric."""
    return key if "." in key or metric in (key, "") else f"{metric}.{key}"
