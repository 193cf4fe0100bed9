"""Scores runs at steps before their last, from the weights in training or from snapshots.

The process that holds the model computes only the metrics that need it. For the others it leaves
the step's table in a file. Side processes score such tables while training goes on, and any that
are left can be scored by a later job.
"""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from operator import attrgetter

from disbench.benchmark.datasets.base import ImageSet
from disbench.benchmark.scoring.inference import Inference, NonFiniteRepresentation
from disbench.benchmark.scoring.inputs import MetricInputs
from disbench.benchmark.scoring.metric import Score
from disbench.storage.errors import DamagedFile
from disbench.storage.workspace.arrays import Arrays, write_tensors
from disbench.storage.workspace.records import Failure, IntermediateRow
from disbench.storage.workspace.results import is_published, read_result
from disbench.storage.workspace.steps import (
    loose_snapshot_path,
    read_snapshot,
    snapshot_steps,
    waiting_steps,
    waiting_table_path,
)
from disbench.studies.identity import restore_metric, restore_run
from disbench.studies.job.attempt import Attempt, cause
from disbench.studies.job.faults import is_fault
from disbench.studies.job.scoring import Evaluation, Scorer, undefined
from disbench.studies.job.scoring_pool import ScoringPool, Table
from disbench.studies.job.tables import read_table, write_table

_MAX_SIDE_PROCESSES = 4
_FLUSH_SECONDS = 30  # scores show this soon after a step's last table is scored
_log = logging.getLogger(__name__)


class Evaluator:
    """With `cores`, that many processes score the tables of a job that does nothing else."""

    def __init__(
        self, attempt: Attempt, data: Callable[[], ImageSet], cores: Callable[[], int] | None
    ) -> None:
        self._attempt, self._workspace, self._data = attempt, attempt.workspace, data
        self._wanted = attempt.spec.evaluations
        self._metrics = {each.variant: restore_metric(each) for each in self._wanted.metrics}
        self._settings = {run.run_id: run.settings for run in attempt.spec.runs}
        self.scorer = Scorer(attempt, data)
        self.pool = ScoringPool(attempt, self.scorer, self._evaluate_table, cores)

    def start_side_processes(self) -> None:
        """Call it before the first use of the device. One core is left to drive a GPU."""
        resources = self._attempt.spec.resources
        spare = resources.threads - 1 if resources.device == "cuda" else 1
        if self._wanted.due and not all(each.needs_model for each in self._wanted.metrics):
            self.pool.start_beside_training(min(max(1, spare), _MAX_SIDE_PROCESSES))

    def steps_of(self, run_ids: Sequence[str]) -> set[int]:
        """Where training must hand over the weights."""
        kept = self._wanted.steps if "snapshots" in self._attempt.spec.keep else ()
        return {*kept, *(step for each in run_ids for step in self._wanted.due.get(each, ()))}

    def inherit(self, rows: Sequence[IntermediateRow]) -> None:
        key = attrgetter("run_id", "step", "variant")
        for (run_id, step, variant), same in groupby(sorted(rows, key=key), key):
            self.scorer.keep(Evaluation(run_id, f"{variant}@{step}", list(same)))
        self.scorer.flush()

    def visit(self, run_id: str, step: int, weights: Arrays) -> None:
        """Takes what is wanted of a run that is at this step now."""
        if "snapshots" in self._attempt.spec.keep:
            write_tensors(loose_snapshot_path(self._workspace, run_id, step), weights)
        self._use_model(run_id, step, weights)
        self.poll()

    def poll(self) -> None:
        self.pool.poll()
        if not self.pool.has_work:
            self.scorer.flush_if_due(_FLUSH_SECONDS)

    def catch_up(self, run_id: str, before: float = math.inf) -> None:
        """For steps that the run has passed. It uses their waiting tables, or else snapshots."""
        steps = sorted(step for step in self._wanted.due.get(run_id, ()) if step < before)
        if not steps:
            return
        waiting = waiting_steps(self._workspace, run_id)
        kept = snapshot_steps(self._workspace, run_id)
        for step in steps:
            lacking = self._lacking(run_id, step, needs_model=True)
            if step in waiting:
                self.pool.add(Table(run_id, step))
            else:
                lacking += self._lacking(run_id, step, needs_model=False)
            if lacking and step in kept:
                self._use_model(run_id, step, read_snapshot(self._workspace, run_id, step))
            elif lacking and not self._has_diverged(run_id):
                for variant in lacking:
                    self.scorer.keep(self._impossible(run_id, step, variant))

    def finish(self) -> None:
        """Scores the waiting tables, but for those that are left to a later job."""
        if self._wanted.leaves_tables:
            self.pool.poll()
            self.pool.close(keep=lambda table: self._has_diverged(table.run_id))  # none is sent
        self.pool.finish()

    def _has_diverged(self, run_id: str) -> bool:
        return (
            is_published(self._workspace, run_id)
            and read_result(self._workspace, run_id, only=()).status == "diverged"
        )

    def _lacking(self, run_id: str, step: int, needs_model: bool) -> list[str]:
        return [
            variant
            for variant in self._wanted.due.get(run_id, {}).get(step, ())
            if self._metrics[variant].needs_model == needs_model
            and not self.scorer.has_tried(run_id, f"{variant}@{step}")
        ]

    def _use_model(self, run_id: str, step: int, weights: Arrays) -> None:
        of_model = self._lacking(run_id, step, needs_model=True)
        of_table = self._lacking(run_id, step, needs_model=False)
        if not (of_model or of_table):
            return
        self._attempt.stop.check()
        inference = Inference.of(restore_run(self._settings[run_id]), weights, self._data())
        try:
            table = inference.table()
        except NonFiniteRepresentation as error:
            for variant in of_model + of_table:
                self.scorer.keep(self._undefined(run_id, step, variant, str(error)))
            return
        if of_table:
            write_table(waiting_table_path(self._workspace, run_id, step), table)
            self._attempt.saved()
            self.pool.add(Table(run_id, step))
        inputs = MetricInputs(table, lambda: inference)
        for variant in of_model:
            self.scorer.keep(self._evaluate(run_id, step, variant, inputs))
        self.scorer.flush_if_due()

    def _evaluate_table(self, table: Table) -> Iterator[Evaluation]:
        """It stores nothing, so another process may call it."""
        run_id, step = table
        if step is None:
            yield from self.scorer.evaluate(run_id)
        elif lacking := self._lacking(run_id, step, needs_model=False):
            try:
                stored = read_table(waiting_table_path(self._workspace, run_id, step))
            except DamagedFile as damage:  # it is removed, so the driver finds another way
                _log.warning("%s.", damage)
                return
            inputs = MetricInputs(stored, _no_model)
            yield from (self._evaluate(run_id, step, variant, inputs) for variant in lacking)

    def _evaluate(self, run_id: str, step: int, variant: str, inputs: MetricInputs) -> Evaluation:
        """A metric that fails leaves the score undefined: only the final one can fail the run."""
        self._attempt.stop.check()
        metric = self._metrics[variant]
        try:
            return _evaluation(run_id, step, variant, metric.evaluate(inputs))
        except NonFiniteRepresentation as error:  # on an image that the table does not hold
            return self._undefined(run_id, step, variant, str(error))
        except Exception as error:
            if is_fault(error):
                raise
            _log.exception("The metric %s failed on run %s at step %d.", metric.name, run_id, step)
            return self._undefined(run_id, step, variant, cause(error))

    def _undefined(self, run_id: str, step: int, variant: str, reason: str) -> Evaluation:
        return _evaluation(run_id, step, variant, undefined(self._metrics[variant], reason))

    def _impossible(self, run_id: str, step: int, variant: str) -> Evaluation:
        pause = self._attempt.spec.pause
        if pause and (pause.step, pause.metric.variant) == (step, variant):
            return self._undefined(run_id, step, variant, "the run was trained past this step")
        why = "Nothing was kept of a step that is to be scored. Run the study again to retrain."
        failure = Failure(run_id=run_id, variant=f"{variant}@{step}", cause=why)
        return Evaluation(run_id, f"{variant}@{step}", [], failure)


def _no_model() -> Inference:
    raise RuntimeError("the metric used the model, but does not declare that it needs it")


def _evaluation(run_id: str, step: int, variant: str, scores: Sequence[Score]) -> Evaluation:
    rows = [
        IntermediateRow(
            run_id=run_id,
            step=step,
            variant=variant,
            representation=score.representation,
            metric=score.name,
            value=score.value,
            reason=score.reason,
        )
        for score in scores
    ]
    return Evaluation(run_id, f"{variant}@{step}", rows)
