"""How the commands print tables and log messages."""

import logging
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from disbench.api.messages import say as say
from disbench.lazy import lazy_import

if TYPE_CHECKING:
    from rich import console, padding, table
else:  # --help does without rich
    console = lazy_import("rich.console")
    padding = lazy_import("rich.padding")
    table = lazy_import("rich.table")

_UNLIMITED = 1_000_000  # characters in a line


class MessageHandler(logging.Handler):
    """Looks up sys.stderr for each message, since a live display replaces it."""

    def emit(self, record: logging.LogRecord) -> None:
        say(("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage())


def print_table(
    rows: Iterable[Sequence[str]],
    header: Sequence[str] | None = None,
    indent: int = 0,
    width: int = _UNLIMITED,
) -> None:
    """Prints plain text, the same on a terminal and in a pipe. Only `width` makes cells wrap."""
    grid = table.Table(*header or (), box=None, show_header=bool(header), pad_edge=False)
    for row in rows:
        grid.add_row(*row)
    for column in grid.columns:
        column.overflow = "fold"
    screen = console.Console(width=width, markup=False, emoji=False, color_system=None)
    with screen.capture() as captured:
        screen.print(padding.Padding.indent(grid, indent))
    print(*(line.rstrip() for line in captured.get().splitlines()), sep="\n", flush=True)
