"""Scores published runs. It reads their stored files, whichever job trained them."""

import functools
import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from disbench.benchmark.datasets.base import ImageSet
from disbench.benchmark.scoring.inference import Inference, NonFiniteRepresentation
from disbench.benchmark.scoring.inputs import MetricInputs
from disbench.benchmark.scoring.metric import Metric, NamedMatrix, Score
from disbench.benchmark.scoring.representation import Representation
from disbench.storage.workspace.arrays import read_tensors
from disbench.storage.workspace.job_folder import Scored
from disbench.storage.workspace.records import (
    Failure,
    IntermediateRow,
    IntermediateScores,
    ScoreRow,
    Scores,
    write_work,
)
from disbench.storage.workspace.results import (
    REPRESENTATION,
    WEIGHTS,
    Result,
    is_encoder_run,
    read_result,
)
from disbench.storage.workspace.steps import drop_waiting_table
from disbench.studies.identity import restore_metric, restore_run, with_declared_grouping
from disbench.studies.job.attempt import Attempt, failure_of
from disbench.studies.job.encoding import load_encoder
from disbench.studies.job.faults import is_fault
from disbench.studies.job.stopping import Stopped
from disbench.studies.job.tables import read_table

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evaluation:
    """What one metric gave for one run."""

    run_id: str
    variant: str  # before the last step, followed by "@" and the step
    rows: Sequence[ScoreRow | IntermediateRow]
    failure: Failure | None = None


class Scorer:
    """Gathers the scores of several runs in one file, since clusters ration inodes."""

    def __init__(self, attempt: Attempt, data: Callable[[], ImageSet]) -> None:
        self._attempt = attempt
        self._data = data
        self._metrics = [(variant, restore_metric(variant)) for variant in attempt.spec.metrics]
        earlier = attempt.folder.read_scored()
        self._tried = earlier.variants
        attempt.failures += earlier.failures
        self._unsaved: list[Evaluation] = []
        self._spent_tables: list[tuple[str, int]] = []  # (run id, step)
        self._last_flush = time.monotonic()
        self._group = functools.lru_cache(maxsize=1)(self._read_group)
        for run_id in attempt.spec.evaluations.due:
            attempt.note_tried(run_id, self._tried.get(run_id, ()))

    def has_tried(self, run_id: str, variant: str) -> bool:
        return variant in self._tried.get(run_id, ())

    def is_scored(self, run_id: str) -> bool:
        group = self._peers_of(run_id)[0]
        return all(self.has_tried(run_id, each.for_group(group)) for each, _ in self._metrics)

    def score(self, run_id: str, inference: Inference | None = None) -> None:
        for evaluation in self.evaluate(run_id, inference):
            self.keep(evaluation)
        self.finish(run_id)

    def keep(self, evaluation: Evaluation) -> None:
        if not self.has_tried(evaluation.run_id, evaluation.variant):
            self._tried.setdefault(evaluation.run_id, set()).add(evaluation.variant)
            self._unsaved.append(evaluation)
            self._attempt.failures += filter(None, [evaluation.failure])
            self._attempt.note_tried(evaluation.run_id, self._tried[evaluation.run_id])

    def finish(self, run_id: str, step: int | None = None) -> None:
        """An earlier step's table is removed, but only once its scores are stored."""
        if step is None:
            self._attempt.progress(run_id, 1)
        else:
            self._spent_tables.append((run_id, step))
        self.flush_if_due()

    def flush_if_due(self, seconds: float = math.inf) -> None:
        seconds = min(seconds, self._attempt.spec.resources.checkpoint_seconds)
        if time.monotonic() - self._last_flush > seconds:
            self.flush()

    def evaluate(self, run_id: str, inference: Inference | None = None) -> Iterator[Evaluation]:
        """Each metric that the run still lacks. It stores nothing, so another process may call it.

        If a metric fails, the others are computed all the same.
        """
        if self.is_scored(run_id):
            return
        needs_weights = inference is None and any(each.needs_model for each, _ in self._metrics)
        files = (REPRESENTATION, WEIGHTS) if needs_weights else (REPRESENTATION,)
        result = read_result(self._attempt.workspace, run_id, checksums=True, only=files)
        if result.status != "done":
            return
        group, peers = self._peers_of(run_id)
        inputs = MetricInputs(
            with_declared_grouping(self._read_table(run_id), result.run.settings),
            lambda: inference or self._load(result),
            lambda: [table for _, table in map(self._group(group).__getitem__, peers) if table],
        )
        for chosen, metric in self._metrics:
            variant, failure = chosen.for_group(group), None
            if self.has_tried(run_id, variant):
                continue
            self._attempt.stop.check()
            try:
                scores = metric.evaluate(inputs)
            except NonFiniteRepresentation as error:  # on an image that the table does not hold
                scores = undefined(metric, str(error))
            except Exception as error:
                if is_fault(error) or isinstance(error, Stopped):
                    raise
                _log.exception("The metric %s failed on run %s.", metric.name, run_id)
                scores, failure = [], failure_of(run_id, variant, error)
            compared = [self._group(group)[each][0] for each in peers if chosen.needs_peers]
            rows = [
                ScoreRow(
                    run_id=run_id,
                    result_attempt_id=result.attempt_id,
                    peer_attempt_ids=compared,
                    variant=variant,
                    version=chosen.version,
                    settings=chosen.row_settings(peers),
                    representation=score.representation,
                    metric=score.name,
                    value=score.value,
                    reason=score.reason,
                    matrix_name=score.matrix and score.matrix.name,
                    matrix=score.matrix and _entries(score.matrix),
                )
                for score in scores
            ]
            yield Evaluation(run_id, variant, rows, failure)

    def _peers_of(self, run_id: str) -> tuple[str, list[str]]:
        for group, run_ids in self._attempt.spec.peers.items():
            if run_id in run_ids:
                return group, [each for each in run_ids if each != run_id]
        return "", []

    def _read_group(self, group: str) -> dict[str, tuple[str, Representation | None]]:
        """Run id → the attempt that published it, and its table unless it diverged."""
        found = {}
        for run_id in self._attempt.spec.peers.get(group, []):
            result = read_result(self._attempt.workspace, run_id, only=[REPRESENTATION])
            table = self._read_table(run_id) if result.status == "done" else None
            found[run_id] = result.attempt_id, table
        return found

    def _read_table(self, run_id: str) -> Representation:
        return read_table(self._attempt.workspace.run(run_id) / REPRESENTATION)

    def _load(self, result: Result) -> Inference:
        data = self._data()
        weights, _ = read_tensors(self._attempt.workspace.run(result.run.run_id) / WEIGHTS)
        settings = result.run.settings
        if is_encoder_run(settings):
            return load_encoder(self._attempt, settings, data).inference(weights)
        return Inference.of(restore_run(settings), weights, data)

    def flush(self) -> None:
        attempt = self._attempt
        self._last_flush = time.monotonic()
        if self._unsaved:
            rows = [row for evaluation in self._unsaved for row in evaluation.rows]
            if final := [row for row in rows if isinstance(row, ScoreRow)]:
                write_work(attempt.workspace, Scores(attempt_id=attempt.id, rows=final))
            if early := [row for row in rows if isinstance(row, IntermediateRow)]:
                write_work(attempt.workspace, IntermediateScores(attempt_id=attempt.id, rows=early))
            self._unsaved = []
            attempt.saved()
            if attempt.folder.is_open():
                failures = [failure for failure in attempt.failures if failure.variant]
                attempt.folder.write_scored(Scored(variants=self._tried, failures=failures))
        while self._spent_tables:
            drop_waiting_table(attempt.workspace, *self._spent_tables.pop())


def undefined(metric: Metric, reason: str) -> list[Score]:
    return [Score(kind, name, None, reason) for kind in metric.kinds for name in metric.scores]


def _entries(matrix: NamedMatrix) -> list[list[float | None]]:
    """Seven digits, which halves the database's largest table."""
    return [[float(f"{x:.7g}") if math.isfinite(x) else None for x in row] for row in matrix.values]
