"""Scores several runs at once, each in a process, since a metric need not be thread-safe."""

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
    """`cores` is asked again and again, since more come free as training ends.

    A run stays in one process, where its metrics share their classifiers.
    """
    waiting = deque(run_ids)
    workers: dict[Connection, tuple[str, BaseProcess]] = {}
    try:
        while waiting or workers:
            attempt.stop.check()
            while waiting and len(workers) < cores():
                run_id = waiting.popleft()
                pipe, process = _start(scorer, run_id)
                workers[pipe] = run_id, process
                _log.info("Scoring run %s, as one of %d at once.", run_id, len(workers))
            ready = wait(list(workers), _POLL_SECONDS)
            for pipe in [pipe for pipe in workers if pipe in ready]:
                if evaluation := _receive(attempt, pipe):
                    scorer.keep(evaluation)
                else:
                    run_id, process = workers.pop(pipe)
                    process.join()
                    scorer.finish(run_id)
    finally:
        for _, process in workers.values():
            process.kill()
            process.join()


def _start(scorer: Scorer, run_id: str) -> tuple[Connection, BaseProcess]:
    reading, writing = _FORK.Pipe(duplex=False)
    with writing:
        process = _FORK.Process(target=_evaluate, args=(scorer, run_id, reading, writing))
        process.start()
    return reading, process


def _evaluate(scorer: Scorer, run_id: str, reading: Connection, writing: Connection) -> None:
    """Sends each metric as it ends, so that a stop loses only the one in hand. Then sends None."""
    reading.close()  # so that it ends if its parent is killed
    try:
        for evaluation in scorer.evaluate(run_id):
            writing.send(evaluation)
        writing.send(None)
    except (Stopped, InputError, StorageError) as error:
        writing.send(error)
    except Exception as error:  # not every exception survives pickling
        _log.exception("Scoring run %s failed.", run_id)
        writing.send(NodeFault(cause(error)))


def _receive(attempt: Attempt, pipe: Connection) -> Evaluation | None:
    try:
        message: Evaluation | Exception | None = pipe.recv()
    except EOFError:
        attempt.stop.check()
        raise NodeFault("a scoring process was killed, perhaps for lack of memory") from None
    if isinstance(message, Exception):
        raise message
    return message
