"""The `disbench` command. It takes charge of Ctrl-C before it imports anything slow."""

import gc
import signal
import sys
from typing import TYPE_CHECKING

from disbench.interrupts import EXIT_STATUS, exit_at_once, interruptible
from disbench.lazy import lazy_import

if TYPE_CHECKING:
    from disbench import cli
else:
    cli = lazy_import("disbench.cli")


def main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, exit_at_once)
    try:
        interruptible(cli.main)()
    except KeyboardInterrupt:
        gc.freeze()  # Python would take seconds to take torch's objects apart
        sys.exit(EXIT_STATUS)


if __name__ == "__main__":
    main()
