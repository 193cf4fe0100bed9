"""The `disbench` command. It takes charge of Ctrl-C before it imports anything slow."""

import atexit
import gc
import signal
import sys
from contextlib import suppress
from typing import TYPE_CHECKING

from disbench.interrupts import exit_at_once, interruptible
from disbench.lazy import lazy_import

if TYPE_CHECKING:
    from disbench import cli
else:
    cli = lazy_import("disbench.cli")


def main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, exit_at_once)
    gc.set_threshold(20_000)  # imports make a million objects that live for ever
    atexit.register(gc.freeze)  # or Python would walk through them all as it exits
    try:
        interruptible(cli.main)()
    except KeyboardInterrupt:
        with suppress(OSError):
            sys.stdout.flush()
        exit_at_once()  # Python would wait for figures, and take seconds to take torch apart


if __name__ == "__main__":
    main()
