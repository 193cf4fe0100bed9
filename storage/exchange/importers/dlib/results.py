"""disentanglement_lib's results as runs and scores."""

import math
import re
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath
from typing import Any

from disbench.storage.errors import StorageError
from disbench.storage.exchange.importers.dlib import scores as dlib_scores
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
        raise StorageError(f"{path} holds no score: no number under evaluation_results.")
    if reader.kept:
        findings.note(f"Scores kept under their own names: {listing(sorted(reader.kept), 40)}.")
    if reader.left_out:
        findings.note(f"Results left out: {listing(sorted(reader.left_out), 60)}.")
    return findings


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
        run = read_run(train, postprocess | config, place, self.findings)
        representation = self._representation(postprocess, folders)

        given = evaluation.sections["evaluation_results"]
        metric, clue = dlib_scores.identify(config, folders, given)
        results = _with_nulls(evaluation, "evaluation_results")
        names = dlib_scores.our_names(metric, clue, config, results)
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
            if key in named or key in dlib_scores.NO_SCORES:
                continue
            if dlib_scores.is_detail(key) or (number := _as_number(value)) is None:
                self.left_out.add(re.sub(r"\d+", "N", key))
            else:
                values[dlib_scores.own_name(metric, key)] = number
        self.kept.update(values)
        return values

    def _training(self, evaluation: Evaluation, run: ImportedRun) -> dict[str, float]:
        results = _with_nulls(evaluation, "train_results")
        self.left_out.update(results.keys() - {*dlib_scores.TRAINING, *dlib_scores.NO_SCORES})
        values = {
            name: _number(results[key], key, evaluation.place)
            for key, name in dlib_scores.TRAINING.items()
            if key in results
        }
        has_terms = {"reconstruction_loss", "kl"} <= values.keys()
        if run.method == "factor_vae" and has_terms and results.get("elbo") is None:
            values["elbo"] = -(values["reconstruction_loss"] + values["kl"])
        return values


def _with_nulls(evaluation: Evaluation, section: str) -> dict[str, Any]:
    prefix = f"{section}."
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
