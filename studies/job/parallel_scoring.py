"""Scores several runs at once. It uses processes, since a metric need not be thread-safe."""

import logging
import multiprocessing
from collections import deque
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess

from disbench.benchmark.errors import InputError
from disbench.storage.errors import StorageError
from disbench.studies.job.attempt import Attempt, cause
from disbench.studies.job.faults import NodeFault
from disbench.studies.job.scoring import Evaluation, Scorer
from disbench.studies.job.stopping import Stopped

# A fork has the libraries and plug-ins at once, and shares their memory. No GPU is in use here.
_FORK = multiprocessing.get_context("fork")
_POLL_SECONDS = 0.2
_log = logging.getLogger(__name__)


def score_in_parallel(
    attempt: Attempt, scorer: Scorer, run_ids: Sequence[str], cores: Callable[[], int]
) -> None:
    """`cores` is called again and again, since more cores come free as training ends.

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
