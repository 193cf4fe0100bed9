"""Processes that score tables side by side, since a metric need not be thread-safe."""

import logging
import multiprocessing
from collections import deque
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import NamedTuple

import torch
from threadpoolctl import threadpool_limits

from disbench.benchmark.errors import InputError
from disbench.storage.errors import StorageError
from disbench.studies.job.attempt import Attempt, cause
from disbench.studies.job.faults import NodeFault
from disbench.studies.job.scoring import Evaluation, Scorer
from disbench.studies.job.stopping import Stopped

# A fork has the libraries and plug-ins at once, and shares their memory. It cannot use a GPU.
_FORK = multiprocessing.get_context("fork")
_POLL_SECONDS = 0.2
_log = logging.getLogger(__name__)


class Table(NamedTuple):
    """It stays in one process, where its metrics share their classifiers."""

    run_id: str
    step: int | None = None  # None for the final table


class ScoringPool:
    """`cores` is called again and again, since more cores come free as training ends.

    With no cores, the tables wait until `finish`, which scores them in this process.
    """

    def __init__(
        self,
        attempt: Attempt,
        scorer: Scorer,
        evaluate: Callable[[Table], Iterator[Evaluation]],
        cores: Callable[[], int] | None,
    ) -> None:
        self._attempt, self._scorer, self._evaluate = attempt, scorer, evaluate
        self._cores = cores or (lambda: 0)
        self._cores_after_failure = 1 if cores else 0
        self._waiting: deque[Table] = deque()
        self._processes: list[BaseProcess] = []
        self._idle: list[Connection] = []  # a process is used again, since metrics are slow to load
        self._busy: dict[Connection, Table] = {}

    @property
    def has_work(self) -> bool:
        return bool(self._waiting or self._busy)

    def start_beside_training(self, processes: int) -> None:
        """They are all started now, since a process that has trained is not safe to fork."""
        self._cores = lambda: processes
        self._idle = [self._start() for _ in range(processes)]

    def add(self, table: Table) -> None:
        if table not in self._waiting and table not in self._busy.values():
            self._waiting.append(table)

    def poll(self) -> None:
        """For training, which neither waits for the processes nor ends with them."""
        try:
            self._exchange(0)
        except (Stopped, NodeFault) as error:
            _log.warning("The waiting tables are scored later, because of this: %s", error)
            self.close()

    def finish(self) -> None:
        try:
            return self._score_all()
        except NodeFault as fault:  # most often the processes together need too much memory
            _log.warning("Scoring goes on with one process, after this failure: %s", fault)
        self.close()
        self._cores = lambda: self._cores_after_failure
        self._score_all()

    def close(self, keep: Callable[[Table], bool] | None = None) -> None:
        """Ends the processes. Their tables wait again, and with `keep` only some go on waiting."""
        for process in self._processes:
            process.kill()
            process.join()
        self._waiting = deque(filter(keep, [*self._busy.values(), *self._waiting]))
        self._processes, self._idle, self._busy, self._cores = [], [], {}, lambda: 0

    def _score_all(self) -> None:
        while self.has_work:
            self._attempt.stop.check()
            if self._cores():
                self._exchange(_POLL_SECONDS)
            else:
                for evaluation in self._evaluate(table := self._waiting.popleft()):
                    self._scorer.keep(evaluation)
                self._scorer.finish(*table)

    def _exchange(self, seconds: float) -> None:
        """Takes the scores that are ready, and hands out tables."""
        if self._busy:
            wait(list(self._busy), seconds)
        try:
            for pipe in list(self._busy):
                while pipe in self._busy and pipe.poll():
                    self._take(pipe, pipe.recv())
            while self._waiting and len(self._busy) < self._cores():
                pipe = self._idle.pop() if self._idle else self._start()
                self._busy[pipe] = table = self._waiting.popleft()
                pipe.send(table)
                if table.step is None:
                    _log.info("Scoring run %s, as one of %d at once.", table[0], len(self._busy))
        except (EOFError, ConnectionError):
            self._attempt.stop.check()
            raise NodeFault("a scoring process was killed, perhaps for lack of memory") from None

    def _take(self, pipe: Connection, message: Evaluation | Exception | None) -> None:
        if isinstance(message, Exception):
            raise message
        if message:
            self._scorer.keep(message)
        else:
            self._scorer.finish(*self._busy.pop(pipe))
            self._idle.append(pipe)

    def _start(self) -> Connection:
        ours, theirs = _FORK.Pipe()
        with theirs:
            process = _FORK.Process(target=self._serve, args=(theirs, ours))
            process.start()
        self._processes.append(process)
        return ours

    def _serve(self, pipe: Connection, parents_end: Connection) -> None:
        """For each table, send each metric as it ends, and then None. A stop loses one metric."""
        parents_end.close()  # so that it ends if its parent is killed
        torch.set_num_threads(1)
        threadpool_limits(1)
        try:
            while table := pipe.recv():
                for evaluation in self._evaluate(table):
                    pipe.send(evaluation)
                pipe.send(None)
        except (EOFError, ConnectionError):
            return
        except (Stopped, InputError, StorageError) as error:
            pipe.send(error)
        except Exception as error:  # not every exception survives pickling
            _log.exception("Scoring failed.")
            pipe.send(NodeFault(cause(error)))
