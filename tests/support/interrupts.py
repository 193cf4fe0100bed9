"""Ctrl-C at a chosen line, within the test's own process."""

import itertools
import signal
import sys
from contextlib import contextmanager


def press():
    signal.raise_signal(signal.SIGINT)


@contextmanager
def terminal():
    """Python's own handler, which a background process lacks."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)


@contextmanager
def pressing_at(line, within=("",), times=1):
    """Presses at that line, counted from 0 in the files whose path holds a text of `within`.

    It yields a list that then holds where that was.
    """
    lines, where = itertools.count(), []

    def trace(frame, event, _):
        if event == "line" and next(lines) == line:
            where.append(f"{frame.f_code.co_filename}:{frame.f_lineno}")
            sys.settrace(None)
            for _ in range(times):
                press()
        return trace if any(part in frame.f_code.co_filename for part in within) else None

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        yield where
    finally:
        sys.settrace(before)
