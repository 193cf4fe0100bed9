"""The `search:` block of a study file: its ranges, and the scores that it optimises."""

import logging
from collections.abc import Sequence
from typing import Annotated, Any, Literal

import torch
from pydantic import Field

from disbench.benchmark.components import Settings
from disbench.benchmark.datasets.base import ImageSet
from disbench.benchmark.errors import InputError
from disbench.benchmark.methods.base import METHODS
from disbench.benchmark.metrics.posterior.elbo import Elbo
from disbench.benchmark.metrics.posterior.udr import Udr
from disbench.benchmark.randomness import Streams
from disbench.benchmark.run import RunSpec
from disbench.benchmark.scoring.metric import PROTOCOL, Metric, find_metric, resolve_metrics
from disbench.storage.workspace.searches import Objective, Range
from disbench.studies.identity import metric_variant
from disbench.studies.planning.evaluation import evaluation_data
from disbench.studies.planning.study_file import Entry, OneOrSeveral, Section, StudyFile
from disbench.studies.plugins.declarations import declarations_of
from disbench.studies.plugins.loading import origin

MAX_TRIALS = 500  # each revision of a search lists all its runs
MAX_SEEDS = 50
_MAX_CHOICES = 100
_MAX_END = 1e15
_SECTIONS = ("method", "model", "training", "prior")
_RANGE_FORMS = "Give `{low: 1, high: 8}`, with `log: true` or `integer: true`, or a list of choices"
_MAX_OBJECTIVES = 4
_log = logging.getLogger(__name__)


class Pruning(Settings):
    at: OneOrSeveral[Annotated[float, Field(gt=0, lt=1)]] = Field((0.25, 0.5), max_length=10)


class SearchFile(Settings):
    trials: int = Field(20, ge=1, le=MAX_TRIALS)
    space: Section
    objective: Any
    representation: Literal["mean", "sampled"] = "mean"
    parallel: int = Field(4, ge=1, le=MAX_TRIALS)
    prune: Any = None  # None: wherever it is possible
    fresh_seeds: int | None = Field(None, ge=0, le=MAX_SEEDS)
    sampler: Literal["tpe", "random"] = "tpe"
    seed: int = Field(0, ge=0, lt=2**32)

    def ranges(self) -> dict[str, Range]:
        space = {key: given for key, given in sorted(self.space.items()) if given is not None}
        if not space:
            raise InputError("search.space is empty. Add a key, such as method.beta: [1, 2, 4].")
        for key in space:
            section, _, name = key.partition(".")
            if section not in _SECTIONS or not name or "." in name:
                raise InputError(
                    f"search.space: {key!r} cannot be searched. A key must begin with method., "
                    "model., training. or prior., as method.beta does."
                )
        return {key: _range(given, f"search.space.{key}") for key, given in space.items()}

    def pruning_shares(self) -> Sequence[float]:
        if self.prune is False:
            return ()
        if not isinstance(self.prune, dict | bool | None):
            raise InputError(
                f"search.prune is {self.prune!r}, but should be false or say when to prune. For "
                "example, {at: [0.25, 0.5]} prunes after a quarter and after half of the steps."
            )
        return Pruning.parse(self.prune if isinstance(self.prune, dict) else {}, "search.prune").at


class _Interval(Settings):
    low: float = Field(ge=-_MAX_END, le=_MAX_END)
    high: float = Field(ge=-_MAX_END, le=_MAX_END)
    log: bool = False
    integer: bool = False


def _range(given: Any, where: str) -> Range:
    if isinstance(given, list):
        return _choices(given, where)
    if not isinstance(given, dict):
        raise InputError(f"{where} is {given!r}, which is no range. {_RANGE_FORMS}.")
    ends = _Interval.parse(given, where)
    if ends.low >= ends.high:
        raise InputError(
            f"{where} is an empty range: low ({ends.low:g}) should be below high ({ends.high:g})."
        )
    if ends.log and ends.low <= 0:
        raise InputError(f"{where}: low is {ends.low:g}, but a log range should start above 0.")
    if ends.integer and not (ends.low.is_integer() and ends.high.is_integer()):
        raise InputError(f"{where}: an integer range needs whole numbers for low and high.")
    kind: Literal["integer", "float"] = "integer" if ends.integer else "float"
    return Range(kind=kind, low=ends.low, high=ends.high, log=ends.log)


def _choices(given: list[Any], where: str) -> Range:
    if not given:
        raise InputError(f"{where} is an empty range. {_RANGE_FORMS}.")
    if len(given) > _MAX_CHOICES or not all(isinstance(each, str | int | float) for each in given):
        raise InputError(f"{where} should list up to {_MAX_CHOICES} numbers, names or booleans.")
    return Range(kind="categorical", choices=list(dict.fromkeys(given)))


def resolve_objectives(search: SearchFile, study: StudyFile) -> tuple[list[Objective], list[Entry]]:
    """Also returns the study's metrics, with those that the objectives need."""
    wanted = _directions(search.objective)
    entries = [Entry(PROTOCOL, {})] if study.metrics is None else list(study.metrics)
    methods = [METHODS.get(entry.name) for entry in study.methods]
    objectives = []
    for score, direction in wanted.items():
        try:
            kind = find_metric(score)
        except InputError as error:
            raise InputError(f"search.objective: {error}") from None
        if score not in kind.scores:
            raise InputError(
                f"search.objective: the metric {score} gives several scores. "
                f"Choose one of them: {', '.join(kind.scores)}."
            )
        if not any(type(metric) is kind for metric in resolve_metrics(entries)):
            entries.append(Entry(kind.name, {}))
        (metric,) = (each for each in resolve_metrics(entries) if type(each) is kind)
        has_it = search.representation in kind.kinds
        objectives.append(
            Objective(
                score=score,
                representation=search.representation if has_it else kind.kinds[0],
                direction=_direction(score, direction, kind),
                uses_labels=origin(kind) is not None or kind.reads_factors,
                variant=metric_variant(metric, methods, evaluation_data(study)[0]).variant,
            )
        )
    unused = all(each.representation != search.representation for each in objectives)
    if unused and "representation" in search.model_fields_set:
        _log.warning(
            "search.representation has no effect, since no objective has a value for the %s "
            "representation.",
            search.representation,
        )
    return objectives, entries


def refuse_unobtainable(objective: Objective, run: RunSpec, data: ImageSet) -> None:
    """Refuses an objective that would be undefined for every trial."""
    kind = find_metric(objective.score)
    if objective.uses_labels and not data.factor_names and origin(kind) is None:
        raise InputError(
            f"search.objective: {objective.score} needs labels, and the dataset has none. "
            "Choose a score that needs none, such as udr or elbo."
        )
    needs_variances = kind is Udr or objective.representation == "sampled"
    if not (needs_variances or kind is Elbo):
        return
    random = Streams.of([0], data.device)
    images = data.images(torch.zeros((1, 2), dtype=torch.int64), random)[0]
    model = run.initial_model(data.shape).eval().requires_grad_(False)
    if needs_variances and model.encode(images)[1] is None:
        raise InputError(
            f"search.objective: {objective.score} of the {objective.representation} representation "
            f"needs a posterior's variances, and {run.method.name} has none. Choose another score."
        )
    if kind is Elbo:
        terms = model.elbo_terms(images, Streams(random.key[0]))
        if ("kl" if objective.score == "elbo" else objective.score) not in terms:
            raise InputError(
                f"search.objective: {run.method.name} has no {objective.score}. "
                "Choose another score."
            )


def _directions(given: Any) -> dict[str, Any]:
    """From a score's name, a mapping of names to directions, or a list of either."""
    items = given if isinstance(given, list) else [given]
    wanted: dict[str, Any] = {}
    if all(isinstance(item, str | dict) for item in items):
        for item in items:
            wanted |= {item: None} if isinstance(item, str) else {str(k): item[k] for k in item}
    if not 1 <= len(wanted) <= _MAX_OBJECTIVES:
        raise InputError(
            f"search.objective is {given!r}, but should name 1 to {_MAX_OBJECTIVES} scores, as in "
            "`mig` or `{mig: maximize, reconstruction_loss: minimize}`."
        )
    return wanted


def _direction(score: str, given: Any, metric: type[Metric]) -> Literal["maximize", "minimize"]:
    higher = declarations_of([metric]).score(score).higher_is_better
    if given in ("maximize", "maximise") or (given is None and higher is True):
        return "maximize"
    if given in ("minimize", "minimise") or (given is None and higher is False):
        return "minimize"
    problem = "has no usual direction" if given is None else f"has the direction {given!r}"
    raise InputError(
        f"search.objective: {score} {problem}. "
        f"Write {{{score}: maximize}} or {{{score}: minimize}}."
    )
