"""How long the jobs that are left will take, from the pace of those that have run.

A job takes its start, plus a time for each update, plus a time for each run that it scores. Jobs
that wait are dealt out to as many places as are busy now.
"""

import functools
import heapq
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from disbench.storage.workspace.records import Pace

_HANDOVER_SECONDS = 3.0  # for a job's process to end, and for the next to appear
_LEAST_SECONDS = 1e-9
_SETTLING_SECONDS = 5  # a shorter time says little of the pace of training
_FITTING_ROUNDS = 10
_GUESS_WEIGHT = 0.5  # in runs. It also stands for the run that a job is halfway through scoring.
_GUESSED_SECONDS = 2.0  # for scoring a run, or else this share of its training:
_GUESSED_SHARE = 0.1


class Kind(NamedTuple):
    """What decides the cost of an update."""

    method: str
    network: str  # with its data and batch size


@dataclass(frozen=True)
class Task:
    """What is left of one job, which need not have been sent yet."""

    kind: Kind | None  # None if it only scores
    runs: int
    updates: float  # summed over its runs
    unscored: float  # in runs
    is_running: bool = False
    starting_for: float | None = 0.0  # seconds; None once it has started
    scored_later: bool = False  # another job will compute some of its runs' scores


@dataclass(frozen=True)
class Measurement:
    kind: Kind | None
    steps: int  # the length of its runs
    pace: Pace


def seconds_left(
    tasks: Sequence[Task], measured: Sequence[Measurement], share_cores: bool
) -> float | None:
    """None while nothing runs, or nothing is known of its pace.

    With `share_cores`, jobs that only score take turns with those that train.
    """
    paces = (each.pace for each in measured if each.kind or not any(task.kind for task in tasks))
    is_known = any(pace.trained or pace.scored for pace in paces)
    if not (is_known and any(task.is_running for task in tasks)):
        return None
    duration = _durations(measured)
    later = [Task(None, task.runs, 0, task.runs) for task in tasks if task.scored_later]
    training = [task for task in tasks if task.kind]
    scoring = [task for task in tasks if not task.kind] + later
    # The last stack's scores come after it, however many places are free before.
    last_scores = duration(later[-1]) if later else 0
    if share_cores:
        places = _running(tasks)
        busy = [task for task in scoring if task.is_running]
        trained = _end([*busy, *training], places, duration)
        return max(trained + last_scores, _end([*training, *scoring], places, duration))
    trained = _end(training, _running(training), duration)
    scored = _end(scoring, _running(scoring) or _running(training), duration)
    return max(trained + last_scores, scored)


def _running(tasks: Iterable[Task]) -> int:
    return sum(task.is_running for task in tasks)


def _end(tasks: Sequence[Task], places: int, duration: Callable[[Task], float]) -> float:
    free_at = [0.0] * max(1, places)
    for task in sorted(tasks, key=lambda task: not task.is_running):
        heapq.heapreplace(free_at, free_at[0] + duration(task))
    return max(free_at)


def _durations(measured: Sequence[Measurement]) -> Callable[[Task], float]:
    per_update = _update_seconds(measured)
    starts = [each for each in measured if each.pace.trained or each.pace.scored]
    training = [each for each in measured if each.kind]

    @functools.cache
    def start(trains: bool) -> float:
        alike = [each for each in starts if bool(each.kind) == trains] or starts
        return fmean(each.pace.starting_seconds for each in alike)

    @functools.cache
    def per_run(network: str | None) -> float:
        alike = [each for each in measured if (each.kind and each.kind.network) == network]
        if not any(each.pace.scored for each in alike) and network:
            alike = training
        seconds = sum(each.pace.scoring_seconds for each in alike) + _GUESS_WEIGHT * guess
        # A job's first run also loads the metrics, so it counts as soon as it is begun.
        runs = sum(max(each.pace.scored, 1) for each in alike if each.pace.scoring_seconds)
        return seconds / (runs + _GUESS_WEIGHT)

    guess = _GUESSED_SECONDS
    if training and not any(each.pace.scored for each in measured):
        run_seconds = fmean(each.steps * per_update(each.kind) for each in training if each.kind)
        guess = max(guess, _GUESSED_SHARE * run_seconds)

    def duration(task: Task) -> float:
        is_scoring = task.starting_for is None and task.updates < 1
        unscored = max(0, task.unscored - 0.5 * is_scoring)  # it is partway through one
        seconds = _HANDOVER_SECONDS + unscored * per_run(task.kind.network if task.kind else None)
        if task.starting_for is not None:
            seconds += max(0, start(bool(task.kind)) - task.starting_for)
        return seconds + (task.updates * per_update(task.kind) if task.kind else 0)

    return duration


def _update_seconds(measured: Sequence[Measurement]) -> Callable[[Kind], float]:
    """For a kind that has not run: log seconds = its network's part + its method's part."""
    paces: dict[Kind, list[Measurement]] = defaultdict(list)
    begun = [each for each in measured if each.pace.trained and each.steps]
    settled = [
        m for m in begun if m.pace.training_seconds > _SETTLING_SECONDS or m.pace.trained >= 1
    ]
    for each in settled or begun:
        if each.kind:
            paces[each.kind].append(each)
    logs = {}
    for kind, own in paces.items():
        seconds = sum(each.pace.training_seconds for each in own) + _LEAST_SECONDS
        logs[kind] = math.log(seconds / sum(each.pace.trained * each.steps for each in own))
    networks = _means((kind.network, log) for kind, log in logs.items())
    for _ in range(_FITTING_ROUNDS):  # least squares, for the two in turn
        methods = _means((k.method, log - networks[k.network]) for k, log in logs.items())
        networks = _means((k.network, log - methods[k.method]) for k, log in logs.items())
    overall = fmean(networks.values()) if networks else -math.inf

    def per_update(kind: Kind) -> float:
        expected = networks.get(kind.network, overall) + methods.get(kind.method, 0)
        return math.exp(logs.get(kind, expected))

    return per_update


def _means(pairs: Iterable[tuple[str, float]]) -> dict[str, float]:
    groups = defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return {key: fmean(values) for key, values in groups.items()}
