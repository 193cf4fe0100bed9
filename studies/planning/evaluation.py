"""A study's `evaluate` block: the data and the steps at which runs are scored."""

import logging
from collections.abc import Iterable, Sequence
from typing import Annotated

from pydantic import Field

from disbench.benchmark.components import Settings
from disbench.benchmark.errors import InputError
from disbench.benchmark.scoring.metric import PROTOCOL, Metric, find_metric, resolve_metrics
from disbench.storage.workspace.definition import EvaluationData
from disbench.studies.planning.resolver import Configuration, Setting
from disbench.studies.planning.study_file import Entries, Entry, OneOrSeveral, StudyFile

MAX_EVALUATIONS = 1000  # of one run
_log = logging.getLogger(__name__)


class Evaluation(Settings):
    every: int | None = Field(None, ge=1)
    at: OneOrSeveral[Annotated[int, Field(ge=1)]] = ()
    metrics: Entries | None = None
    data: OneOrSeveral[EvaluationData] = ()


def evaluation_data(study: StudyFile, settings: Sequence[Setting] = ()) -> list[EvaluationData]:
    """The first is what `results` shows."""
    data = list(dict.fromkeys(Evaluation.parse(study.evaluate, "evaluate").data)) or ["full"]
    if "held_out" in data and settings and not any(s.data.distribution.rule for s in settings):
        raise InputError(
            "evaluate.data lists held_out, but no dataset holds anything out. Give one a rule, "
            "as in `held_out: {shape: 0, x: {from: 8}}`."
        )
    return data


def read_evaluation(study: StudyFile) -> Evaluation | None:
    """None if it names no steps."""
    block = Evaluation.parse(study.evaluate, "evaluate")
    if block.every or block.at:
        return block
    example = "`evaluate: {every: 10000}` or `evaluate: {at: [1000, 10000]}`"
    if block.metrics:
        raise InputError(f"`evaluate` names no steps. Give them as in {example}.")
    if "snapshots" in study.keep:
        raise InputError(
            "`keep` asks for snapshots, which are taken at the steps under `evaluate`, but the "
            f"study names no such steps. Add them as in {example}."
        )
    return None


def evaluated_metrics(block: Evaluation, study: StudyFile, final: list[Metric]) -> list[Metric]:
    """`final` are the study's metrics. One that is named again has the study's settings."""
    if block.metrics is None:
        chosen = [metric for metric in final if not metric.needs_peers]
    else:
        known = {metric.name: metric for metric in final}
        try:
            named = resolve_metrics([_with_settings(entry, known) for entry in block.metrics])
        except InputError as error:
            raise InputError(f"evaluate: {error}") from None
        wanted = {find_metric(name).name for name, _ in block.metrics if name != PROTOCOL}
        for metric in (each for each in named if each.name in wanted):
            _refuse_unfit(metric, known.get(metric.name, metric))
        chosen = [known.get(each.name, each) for each in named if not each.needs_peers]
    if not chosen and "snapshots" not in study.keep:
        raise InputError(
            "`evaluate` has no metric that can score a run while it trains. Name one, as in "
            "`metrics: [mig]` under `evaluate`."
        )
    return chosen


def _with_settings(entry: Entry, known: dict[str, Metric]) -> Entry:
    own = None if entry.name == PROTOCOL else known.get(find_metric(entry.name).name)
    return Entry(entry.name, own.model_dump(exclude_unset=True) | entry.settings) if own else entry


def _refuse_unfit(metric: Metric, final: Metric) -> None:
    if metric.needs_peers:
        raise InputError(
            f"evaluate.metrics: {metric.name} compares the finished runs of several seeds, so it "
            "is scored at the last step only. List it under the study's `metrics` instead."
        )
    for key, value in metric:
        if value != getattr(final, key):
            raise InputError(
                f"evaluate.metrics.{metric.name}.{key} is {value!r}, but the study's {metric.name} "
                f"has {getattr(final, key)!r}. Their scores could not be told apart. Give the "
                f"settings under `metrics`, and only the name {metric.name} under `evaluate`."
            )


def check_steps(study: StudyFile, settings: Iterable[Configuration]) -> None:
    """`settings` must include the longest that the study can train."""
    if not (block := read_evaluation(study)):
        return
    length = max((setting.run.training.steps for setting in settings), default=0)
    if not length:
        _log.warning("`evaluate` has no effect, since the study trains nothing.")
        return
    regular = range(block.every, length + 1, block.every) if block.every else range(0)
    reached = len(regular) + len({s for s in block.at if s <= length and s not in regular})
    late = sorted({step for step in (block.every, *block.at) if step and step > length})
    if not reached:
        raise InputError(
            f"`evaluate` begins at step {late[0]:,}, but the longest run has {length:,} steps. "
            "Name earlier steps, or raise training.steps. To go without, add --set evaluate=null."
        )
    if reached > MAX_EVALUATIONS:
        raise InputError(
            f"`evaluate` names {reached:,} steps of one run, over the limit of "
            f"{MAX_EVALUATIONS:,}. Raise evaluate.every, or shorten evaluate.at."
        )
    if late:
        _log.warning(
            "`evaluate` names step %s, which no run reaches. The longest run has %s steps.",
            f"{late[0]:,}",
            f"{length:,}",
        )
