"""The scores that a search optimises, and which way."""

from typing import Any, Literal

import torch

from disbench.benchmark.datasets.base import ImageSet
from disbench.benchmark.errors import InputError
from disbench.benchmark.methods.base import METHODS
from disbench.benchmark.metrics.posterior.elbo import Elbo
from disbench.benchmark.metrics.posterior.udr import Udr
from disbench.benchmark.randomness import Streams
from disbench.benchmark.run import RunSpec
from disbench.benchmark.scoring.metric import PROTOCOL, Metric, find_metric, resolve_metrics
from disbench.storage.workspace.searches import Objective
from disbench.studies.identity import metric_variant
from disbench.studies.planning.study_file import Entry, StudyFile
from disbench.studies.plugins.declarations import declarations_of
from disbench.studies.plugins.loading import origin
from disbench.studies.search.search_file import SearchFile

_MAX_OBJECTIVES = 4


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
                variant=metric_variant(metric, methods).variant,
            )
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
