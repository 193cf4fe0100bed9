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
    print(textwrap.indent(table_text(rows, header), " " * indent), flush=True)


def table_text(rows: Iterable[Sequence[str]], header: Sequence[str] = ()) -> str:
    """Plain text, the same on a terminal and in a pipe. A cell may have several lines."""
    return str(tabulate.tabulate(rows, header, tablefmt="plain", disable_numparse=True))
