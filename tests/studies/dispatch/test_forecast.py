"""The estimate against simulated studies, whose true end is known."""

import json
import random
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from disbench.storage.workspace.records import Pace
from disbench.studies.dispatch.forecast import Kind, Measurement, Task, seconds_left
from disbench.studies.job.pace import Stopwatch

START, HANDOVER = 10, 2


@dataclass(eq=False)
class Job:
    """Its costs are seconds for an update of the whole stack, and for scoring one run."""

    kind: Kind | None
    update: float
    scoring: float
    steps: int = 3000
    first_step: int = 0
    runs: int = 9
    later: float = 0  # for each run, in a job of its own
    age: float = 0
    watch: Stopwatch = field(init=False)

    def __post_init__(self):
        self.watch = Stopwatch(lambda: self.age)
        self.step, self.scored = self.first_step if self.kind else self.steps, 0
        self.trained_at = START + (self.steps - self.step) * self.update
        self.end = self.trained_at + self.runs * self.scoring + HANDOVER

    def advance(self, seconds):
        self.age += seconds
        if self.age < START:
            return
        if self.kind:
            self.step = min(self.steps, self.first_step + (self.age - START) / self.update)
        scored = min(self.runs, max(0, int((self.age - self.trained_at) / self.scoring)))
        for run in range(self.scored, self.runs):
            self.watch.note(str(run), self.step / self.steps, run < scored, run < scored)
        self.scored = scored

    def task(self, is_running):
        updates, unscored = self.runs * (self.steps - self.step), self.runs - self.scored
        starting_for = self.age if self.age < START else None
        return Task(
            self.kind, self.runs, updates, unscored, is_running, starting_for, self.later > 0
        )


def simulate(waiting, places, scoring_places=0, tick=1):
    """Yields the time and the estimate. Without `scoring_places`, all jobs share the places."""
    running, begun, time = [], [], 0
    while waiting or running:
        for job in list(waiting):
            is_apart = bool(scoring_places and not job.kind)
            rivals = [
                each for each in running if bool(scoring_places and not each.kind) == is_apart
            ]
            if len(rivals) < (scoring_places if is_apart else places):
                waiting.remove(job)
                running.append(job)
                begun.append(job)
        tasks = [job.task(True) for job in running] + [job.task(False) for job in waiting]
        measured = [Measurement(job.kind, job.steps, job.watch.read()) for job in begun]
        yield time, seconds_left(tasks, measured, not scoring_places)
        time += tick
        for job in list(running):
            job.advance(tick)
            if job.age >= job.end:
                running.remove(job)
                waiting[:0] = [Job(None, 0, job.later)] if job.later else []


def stacks(costs, network="mlp", times=1, **options):
    noise = random.Random(0)
    return [
        Job(Kind(str(method), network), cost * noise.uniform(0.9, 1.1), **options)
        for _ in range(times)
        for method, cost in enumerate(costs)
    ]


METHODS = [0.006, 0.006, 0.013, 0.009, 0.007, 0.007]
STUDIES = {
    "the demo": lambda: (stacks(METHODS, scoring=1.5), 2),
    "scoring costs more": lambda: (stacks(METHODS, scoring=12), 2),
    "starting costs most": lambda: (stacks(METHODS, times=3, scoring=0.2, steps=300), 2),
    "long runs come last": lambda: (
        stacks(METHODS, scoring=1, steps=1000) + stacks(METHODS, scoring=1, steps=10_000),
        2,
    ),
    "long runs continue short ones": lambda: (
        stacks(METHODS, scoring=1, steps=9000)
        + stacks(METHODS, scoring=1, steps=10_000, first_step=9000),
        2,
    ),
    "a costly network comes last": lambda: (
        stacks(METHODS, scoring=1) + stacks([10 * each for each in METHODS], "conv", scoring=2),
        2,
        0,
        2,
    ),
    "a last job trains alone": lambda: (stacks([0.05] * 5, scoring=1), 4),
    "scoring jobs share the cores": lambda: (stacks(METHODS, scoring=0.5, later=4, times=2), 2),
    "scoring falls behind the GPUs": lambda: (stacks(METHODS, scoring=1, later=20, times=2), 2, 2),
    "the protocol on a cluster": lambda: (
        stacks([0.03, 0.03, 0.07, 0.04], times=8, scoring=20, later=200, steps=300_000),
        8,
        16,
        120,
    ),
}


def assert_close(trace):
    """`trace` has the estimate and the truth. At the very end, one run's scoring decides all."""
    late = [pair for pair in trace if 0.05 < pair[1] / trace[0][1] < 0.75 and pair[1] > 10]
    ratios = [estimate / truth for estimate, truth in late]
    assert len(ratios) > 10 and min(ratios) > 1 / 1.5 and max(ratios) < 1.5
    assert min(estimate for estimate, _ in trace if estimate is not None) > 1


@pytest.mark.parametrize("name", STUDIES)
def test_after_the_first_quarter_it_is_within_a_factor_of_one_and_a_half(name):
    trace = list(simulate(*STUDIES[name]()))
    assert_close([(estimate, trace[-1][0] - time) for time, estimate in trace])


def test_a_recorded_demo():
    """One seed and 1,000 steps on one core, timed in CPU seconds, plus 12 s for each start."""

    def kind(row):
        return row | {"kind": row["kind"] and Kind(*row["kind"])}

    trace = []
    for line in Path(__file__).with_name("demo_trace.jsonl").read_text().splitlines():
        truth, tasks, measured = json.loads(line).values()
        measured = [Measurement(**kind(row) | {"pace": Pace(**row["pace"])}) for row in measured]
        trace.append((seconds_left([Task(**kind(row)) for row in tasks], measured, True), truth))
    assert_close(trace)


def test_a_method_that_is_slow_on_one_network_is_expected_to_be_slow_on_another():
    def measure(method, network, seconds):
        return Measurement(Kind(method, network), 1, Pace(training_seconds=seconds, trained=1))

    measured = [measure("a", "mlp", 1), measure("b", "mlp", 4), measure("a", "conv", 10)]
    estimate = seconds_left([Task(Kind("b", "conv"), 1, 1000, 0, True, None)], measured, True)
    assert estimate == pytest.approx(40_000, rel=0.01)


def test_nothing_is_said_without_a_measurement_or_a_running_job():
    kind = Kind("a", "mlp")
    measured = [Measurement(kind, 10, Pace(training_seconds=1, trained=1))]
    assert seconds_left([Task(kind, 1, 10, 1)], measured, True) is None
    assert seconds_left([Task(kind, 1, 10, 1, True)], [Measurement(kind, 10, Pace())], True) is None


@pytest.mark.parametrize(
    "first_sign",
    [
        Pace(training_seconds=1, trained=0.01),  # a slow first second
        Pace(training_seconds=60, trained=9, scoring_seconds=5),  # the metrics are loading
    ],
)
def test_a_jobs_first_seconds_do_not_throw_the_estimate(first_sign):
    old, new = Kind("a", "mlp"), Kind("b", "mlp")
    tasks = [Task(new, 9, 27_000, 9, True, None), *[Task(new, 9, 27_000, 9)] * 3]
    before = [Measurement(old, 3000, Pace(training_seconds=60, trained=9))]
    after = [*before, Measurement(new, 3000, first_sign)]
    assert seconds_left(tasks, after, True) < 1.5 * seconds_left(tasks, before, True)
