"""Makes Ctrl-C dependable.

Python raises KeyboardInterrupt once, wherever the program happens to be. A `__del__` swallows it, a
library may turn it into another error, and an import that it cuts short may abort the process.
Within an `interruptible` function it is raised only where that is safe, and again until it arrives.
"""

import functools
import gc
import logging
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from types import CodeType, FrameType
from typing import NoReturn, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")
EXIT_STATUS = 130  # as a shell reports Ctrl-C
_REMINDER = signal.SIGURG  # it does nothing by default, so one that comes late is harmless
_REMINDER_SECONDS = 0.05
_PATIENCE_SECONDS = 1.0  # for an import, or for cleaning up after a second Ctrl-C
_uninterrupted: set[CodeType] = set()
_active: list["_Handler"] = []


def uninterrupted(function: Callable[P, T]) -> Callable[P, T]:
    """Ctrl-C waits for this function, which must be quick. For a generator, it waits to `yield`."""
    _uninterrupted.add(function.__code__)
    return function


def interruptible(function: Callable[P, T]) -> Callable[P, T]:
    """After Ctrl-C the function raises KeyboardInterrupt, and its `with` blocks have all ended.

    A signal handler that the calling program has set stays in charge.
    """

    @functools.wraps(function)
    def guarded(*arguments: P.args, **options: P.kwargs) -> T:
        if threading.current_thread() is not threading.main_thread():
            return _call(function, *arguments, **options)
        with ExitStack() as undo:
            handler = _active[0] if _active else _Handler(undo)
            try:
                result = _call(function, *arguments, **options)
            except BaseException:
                if not handler.presses:
                    raise
                handler.release_frames()
        if handler.presses:
            raise KeyboardInterrupt
        return result

    return guarded


def exit_at_once(*_: object) -> NoReturn:
    """A command's handler for Ctrl-C and SIGTERM, while it has nothing to clean up."""
    os._exit(EXIT_STATUS)


def _call(function: Callable[P, T], *arguments: P.args, **options: P.kwargs) -> T:
    """Its frame marks the part of the stack that Ctrl-C may unwind."""
    return function(*arguments, **options)


class _Handler:
    """Handles the signals until `undo` is closed."""

    def __init__(self, undo: ExitStack) -> None:
        self.presses = 0
        self._first_press = 0.0
        self._has_collected = False
        self._undo, self._pid = undo, os.getpid()
        self._is_command = signal.getsignal(signal.SIGINT) is exit_at_once
        self._callers_error = sys.exception()
        for number in (signal.SIGINT, signal.SIGTERM):
            if signal.getsignal(number) in (signal.default_int_handler, exit_at_once):
                undo.callback(signal.signal, number, signal.signal(number, self._on_press))
        _active.append(self)
        undo.callback(_active.clear)

    def _on_press(self, number: int, frame: FrameType | None) -> None:
        if os.getpid() != self._pid:  # a fork has inherited the handler
            exit_at_once()
        self.presses += 1
        if not self._first_press:
            self._first_press = time.monotonic()
            self._begin_stopping()
        self._raise_if_safe(number, frame)

    @uninterrupted
    def _begin_stopping(self) -> None:
        undo, ended = self._undo, threading.Event()
        # Objects that are left half built fail in `__del__`, and SQLAlchemy logs tracebacks.
        undo.callback(setattr, sys, "unraisablehook", sys.unraisablehook)
        sys.unraisablehook = lambda _: None
        undo.callback(setattr, logging, "lastResort", logging.lastResort)
        logging.lastResort = logging.NullHandler()
        undo.callback(signal.signal, _REMINDER, signal.signal(_REMINDER, self._raise_if_safe))
        reminder = threading.Thread(target=_remind, args=(threading.get_ident(), ended))
        reminder.start()
        undo.callback(reminder.join)
        undo.callback(ended.set)

    def _raise_if_safe(self, number: int, frame: FrameType | None) -> None:
        calls = [each.f_code for each, _ in traceback.walk_stack(frame)]  # the innermost first
        guards = [depth for depth, code in enumerate(calls) if code is _call.__code__]
        calls = calls[: max(guards, default=0)]
        if not calls or not _uninterrupted.isdisjoint(calls):
            return
        is_overdue = time.monotonic() > self._first_press + _PATIENCE_SECONDS
        is_importing = any(code.co_filename.startswith("<frozen importlib") for code in calls)
        if is_importing and is_overdue and self._is_command and len(guards) == 1:
            exit_at_once()  # with no inner guard, there are no jobs to stop
        is_stopping = any(isinstance(each, KeyboardInterrupt) for each in self._chain())
        if not (is_importing or is_stopping):
            raise KeyboardInterrupt
        if is_overdue and self.presses > 1:
            self.presses = 1
            raise KeyboardInterrupt

    def _chain(self) -> Iterator[BaseException]:
        """The errors that are being handled."""
        error = sys.exception()
        while error and error is not self._callers_error:
            yield error
            error = error.__context__

    @uninterrupted
    def release_frames(self) -> None:
        """A `with` block that was cut short at its edge ends once nothing refers to it."""
        for error in self._chain():
            traceback.clear_frames(error.__traceback__)
        if not self._has_collected:  # once, since it takes a second with torch
            self._has_collected = True
            gc.collect()


def _remind(thread: int, ended: threading.Event) -> None:
    while not ended.wait(_REMINDER_SECONDS):
        signal.pthread_kill(thread, _REMINDER)
