"""Scores published runs. It reads their stored files, whichever job trained them."""

import functools
import logging
import math
import multiprocessing
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess

from disbench.benchmark.datasets.base import ImageSet
from disbench.benchmark.errors import InputError
from disbench.benchmark.scoring.inference import Inference, NonFiniteRepresentation
from disbench.benchmark.scoring.inputs import MetricInputs
from disbench.benchmark.scoring.metric import Metric, NamedMatrix, Score
from disbench.benchmark.scoring.representation import Representation
from disbench.storage.errors import StorageError
from disbench.storage.workspace.arrays import read_tensors
from disbench.storage.workspace.files import read_parquet
from disbench.storage.workspace.job_folder import Scored
from disbench.storage.workspace.records import (
    Failure,
    IntermediateRow,
    IntermediateScores,
    ScoreRow,
    Scores,
    write_work,
)
from disbench.storage.workspace.results import REPRESENTATION, WEIGHTS, Result, read_result
from disbench.studies.identity import restore_metric, restore_run, with_declared_grouping
from disbench.studies.job.attempt import Attempt, cause, failure_of
from disbench.studies.job.faults import NodeFault, is_fault
from disbench.studies.job.stopping import Stopped

# A fork has the libraries and plug-ins at once, and shares their memory. No GPU is in use here.
_FORK = multiprocessing.get_context("fork")
_POLL_SECONDS = 0.2
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evaluation:
    """What one metric gave for one run."""

    run_id: str
    variant: str
    rows: list[ScoreRow]
    failure: Failure | None


class Scorer:
    """Gathers the scores of several runs in one file, since clusters ration inodes."""

    def __init__(self, attempt: Attempt, data: Callable[[], ImageSet]) -> None:
        self._attempt = attempt
        self._data = data
        self._metrics = [(variant, restore_metric(variant)) for variant in attempt.spec.metrics]
        earlier = attempt.folder.read_scored()
        self._tried = self._flushed = earlier.variants
        attempt.failures += earlier.failures
        self._rows: list[ScoreRow] = []
        self._intermediate: list[IntermediateRow] = []
        self._last_flush = time.monotonic()
        self._tables = functools.lru_cache(maxsize=1)(self._read_group)

    def is_scored(self, run_id: str) -> bool:
        group, tried = self._peers_of(run_id)[0], self._tried.get(run_id, set())
        return all(chosen.for_group(group) in tried for chosen, _ in self._metrics)

    def score(self, run_id: str, inference: Inference | None = None) -> None:
        self._attempt.progress(run_id, 0)
        for evaluation in self.evaluate(run_id, inference):
            self.keep(evaluation)
        self.finish(run_id)

    def keep(self, evaluation: Evaluation) -> None:
        run_id = evaluation.run_id
        self._tried = self._tried | {run_id: self._tried.get(run_id, set()) | {evaluation.variant}}
        self._rows += evaluation.rows
        self._attempt.failures += filter(None, [evaluation.failure])

    def finish(self, run_id: str) -> None:
        self._attempt.progress(run_id, 1)
        self._flush_if_due()

    def score_paused(self, run_id: str, step: int, inference: Inference) -> None:
        """A metric that fails leaves the score undefined: only the final one can fail the run."""
        assert self._attempt.spec.pause
        chosen = self._attempt.spec.pause.metric
        mark, tried = f"{chosen.variant}@{step}", self._tried.get(run_id, set())
        if mark in tried:
            return
        metric = restore_metric(chosen)
        try:
            scores = metric.evaluate(MetricInputs(inference.table(), lambda: inference))
        except Exception as error:
            if is_fault(error):
                raise
            _log.exception("The metric %s failed on run %s at step %d.", metric.name, run_id, step)
            scores = _undefined(metric, cause(error))
        self._tried = self._tried | {run_id: tried | {mark}}
        self._intermediate += [
            IntermediateRow(
                run_id=run_id,
                step=step,
                variant=chosen.variant,
                representation=score.representation,
                metric=score.name,
                value=score.value,
                reason=score.reason,
            )
            for score in scores
        ]
        _log.info("Run %s: paused at step %d.", run_id, step)
        self._flush_if_due()

    def _flush_if_due(self) -> None:
        if time.monotonic() - self._last_flush > self._attempt.spec.resources.checkpoint_seconds:
            self.flush()

    def evaluate(self, run_id: str, inference: Inference | None = None) -> Iterator[Evaluation]:
        """Each metric that the run still lacks. It stores nothing, so another process may call it.

        If a metric fails, the others are computed all the same.
        """
        if self.is_scored(run_id):
            return
        result = read_result(self._attempt.workspace, run_id, checksums=True)
        if result.status != "done":
            return
        group, peers = self._peers_of(run_id)
        inputs = MetricInputs(
            with_declared_grouping(self._read_table(run_id), result.run.settings),
            lambda: inference or self._load(result),
            lambda: [table for key, table in self._tables(group).items() if key != run_id],
        )
        for chosen, metric in self._metrics:
            variant, failure = chosen.for_group(group), None
            if variant in self._tried.get(run_id, ()):
                continue
            self._attempt.stop.check()
            try:
                scores = metric.evaluate(inputs)
            except NonFiniteRepresentation as error:  # on an image that the table does not hold
                scores = _undefined(metric, str(error))
            except Exception as error:
                if is_fault(error):
                    raise
                _log.exception("The metric %s failed on run %s.", metric.name, run_id)
                scores, failure = [], failure_of(run_id, variant, error)
            rows = [
                ScoreRow(
                    run_id=run_id,
                    result_attempt_id=result.attempt_id,
                    variant=variant,
                    version=chosen.version,
                    settings=chosen.settings | ({"peers": peers} if chosen.needs_peers else {}),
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

    def _read_group(self, group: str) -> dict[str, Representation]:
        """Diverged seeds have no table."""
        workspace, run_ids = self._attempt.workspace, self._attempt.spec.peers.get(group, [])
        done = [each for each in run_ids if read_result(workspace, each).status == "done"]
        return {run_id: self._read_table(run_id) for run_id in done}

    def _read_table(self, run_id: str) -> Representation:
        table, _ = read_parquet(self._attempt.workspace.run(run_id) / REPRESENTATION)
        return Representation.from_columns(
            {name: table[name].to_numpy() for name in table.column_names}
        )

    def _load(self, result: Result) -> Inference:
        data = self._data()
        weights, _ = read_tensors(self._attempt.workspace.run(result.run.run_id) / WEIGHTS)
        return Inference.of(restore_run(result.run.settings), weights, data)

    def flush(self) -> None:
        attempt = self._attempt
        self._last_flush = time.monotonic()
        if self._tried == self._flushed:
            return
        if self._rows:
            write_work(attempt.workspace, Scores(attempt_id=attempt.id, rows=self._rows))
        if self._intermediate:
            record = IntermediateScores(attempt_id=attempt.id, rows=self._intermediate)
            write_work(attempt.workspace, record)
        self._rows, self._intermediate, self._flushed = [], [], self._tried
        attempt.saved()
        if attempt.folder.is_open():
            failures = [failure for failure in attempt.failures if failure.variant]
            attempt.folder.write_scored(Scored(variants=self._tried, failures=failures))


def _undefined(metric: Metric, reason: str) -> list[Score]:
    return [Score(kind, name, None, reason) for kind in metric.kinds for name in metric.scores]


def _entries(matrix: NamedMatrix) -> list[list[float | None]]:
    """Seven digits, which halves the database's largest table."""
    return [[float(f"{x:.7g}") if math.isfinite(x) else None for x in row] for row in matrix.values]


def score_in_parallel(
    attempt: Attempt, scorer: Scorer, run_ids: Sequence[str], cores: Callable[[], int]
) -> None:
    """Scores several runs at once, in processes, since a metric need not be thread-safe.

    `cores` is called again and again, since more cores come free as training ends.
    A run stays in one process, where its metrics share their classifiers.
    """
    try:
        return _score(attempt, scorer, run_ids, cores)
    except NodeFault as fault:  # most often the workers together need too much memory
        _log.warning("Scoring goes on with one process, after this failure: %s", fault)
    _score(attempt, scorer, run_ids, lambda: 1)


def _score(
    attempt: Attempt, scorer: Scorer, run_ids: Sequence[str], cores: Callable[[], int]
) -> None:
    waiting = deque(run_ids)
    processes: list[BaseProcess] = []
    idle: list[Connection] = []  # a process is used again, since metrics are slow to load
    busy: dict[Connection, str] = {}
    try:
        while waiting or busy:
            attempt.stop.check()
            while waiting and len(busy) < cores():
                pipe = idle.pop() if idle else _start(scorer, processes)
                busy[pipe] = waiting.popleft()
                pipe.send(busy[pipe])
                _log.info("Scoring run %s, as one of %d at once.", busy[pipe], len(busy))
            ready = wait(list(busy), _POLL_SECONDS)
            for pipe in [pipe for pipe in busy if pipe in ready]:
                if evaluation := _receive(attempt, pipe):
                    scorer.keep(evaluation)
                else:
                    scorer.finish(busy.pop(pipe))
                    idle.append(pipe)
    finally:
        for process in processes:
            process.kill()
            process.join()


def _start(scorer: Scorer, processes: list[BaseProcess]) -> Connection:
    ours, theirs = _FORK.Pipe()
    with theirs:
        process = _FORK.Process(target=_serve, args=(scorer, theirs, ours))
        process.start()
    processes.append(process)
    return ours


def _serve(scorer: Scorer, pipe: Connection, parents_end: Connection) -> None:
    """For each run id, send each metric as it ends, and then None. A stop loses only one metric."""
    parents_end.close()  # so that it ends if its parent is killed
    try:
        while run_id := pipe.recv():
            for evaluation in scorer.evaluate(run_id):
                pipe.send(evaluation)
            pipe.send(None)
    except (Stopped, InputError, StorageError) as error:
        pipe.send(error)
    except Exception as error:  # not every exception survives pickling
        _log.exception("Scoring failed.")
        pipe.send(NodeFault(cause(error)))


def _receive(attempt: Attempt, pipe: Connection) -> Evaluation | None:
    try:
        message: Evaluation | Exception | None = pipe.recv()
    except (EOFError, ConnectionError):
        attempt.stop.check()
        raise NodeFault("a scoring process was killed, perhaps for lack of memory") from None
    if isinstance(message, Exception):
        raise message
    return message
