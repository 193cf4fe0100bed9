"""Warns of the settings that a study gives in vain."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from disbench.benchmark.components import NoEffect, Settings
from disbench.benchmark.networks.base import ARCHITECTURES
from disbench.benchmark.scoring.metric import resolve_metrics
from disbench.studies.planning.encodings import Encoding
from disbench.studies.planning.evaluation import evaluated_metrics, read_evaluation
from disbench.studies.planning.grid import Grid
from disbench.studies.planning.resolver import Setting
from disbench.studies.planning.study_file import StudyFile

_log = logging.getLogger(__name__)


def warn_of_unreached(grids: Sequence[Grid]) -> None:
    """Values that reach no run, since others replace them or no architecture takes them."""
    reasons: dict[str, str] = {}
    reached = set()
    for grid in grids:
        names = grid.architectures()
        taken = {"architecture"}.union(*(ARCHITECTURES.get(name).model_fields for name in names))
        for key, (*replaced, place) in grid.places.items():
            reasons |= dict.fromkeys(replaced, f"every run gets another value, such as {place}")
            if key.startswith("model.") and key.removeprefix("model.") not in taken:
                reasons[place] = f"the architecture {' or '.join(names)} has no such setting"
            else:
                reached.add(place)
    for place in sorted(reasons.keys() - reached):
        _log.warning("%s has no effect, since %s.", place, reasons[place])


def warn_of_idle(study: StudyFile, settings: Iterable[Setting]) -> None:
    """Values that do nothing beside the others, as their fields declare with NoEffect."""
    metrics = resolve_metrics(study.metrics)
    if evaluation := read_evaluation(study):
        metrics += evaluated_metrics(evaluation, study, metrics)
    parts: dict[int, tuple[str, Settings]] = {id(m): (f"metrics.{m.name}", m) for m in metrics}
    for setting in settings:  # equal parts are one object
        if isinstance(setting, Encoding):
            parts[id(setting.encoder)] = (f"encoders.{setting.name}", setting.encoder)
            continue
        run = setting.run
        named = {"datasets": setting.dataset, "methods": run.method, "priors": run.prior}
        parts |= {id(part): (f"{kind}.{part.name}", part) for kind, part in named.items()}
        parts[id(run.architecture)] = ("model", run.architecture)
        parts[id(run.training)] = ("training", run.training)

    users: dict[tuple[str, str, NoEffect], list[Settings]] = defaultdict(list)
    for where, part in parts.values():
        for key in sorted(part.model_fields_set):
            for mark in type(part).model_fields[key].metadata:
                if isinstance(mark, NoEffect):
                    users[where, key, mark].append(part)

    for (where, key, mark), given in users.items():
        idle = [part.identity() for part in given if mark.applies(part)]
        if len(idle) == len(given):
            _log.warning("%s.%s has no effect %s.", where, key, mark.when)
        elif study.search is None and _differ_only_in(key, idle):
            _log.warning(
                "%s.%s has no effect %s, so some runs only repeat others. Leave them out with "
                "`exclude`, or list the settings separately.",
                where,
                key,
                mark.when,
            )


def _differ_only_in(key: str, identities: list[dict[str, Any]]) -> bool:
    return len({str(each | {key: None}) for each in identities}) < len(set(map(str, identities)))
