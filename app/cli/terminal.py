"""How the commands print tables and log messages."""

import logging
import textwrap
from collections.abc import Iterable, Sequence

from disbench.api.messages import say
from disbench.lazy import lazy_import

tabulate = lazy_import("tabulate")


class MessageHandler(logging.Handler):
    """Looks up sys.stderr for each message, since a live display replaces it."""

    def emit(self, record: logging.LogRecord) -> None:
        say(("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage())


def print_table(rows: Iterable[Sequence[str]], header: Sequence[str] = (), indent: int = 0) -> None:
    """Prints plain text, the same on a terminal and in a pipe. A cell may have several lines."""
    table = tabulate.tabulate(rows, header, tablefmt="plain", disable_numparse=True)
    print(textwrap.indent(table, " " * indent), flush=True)
