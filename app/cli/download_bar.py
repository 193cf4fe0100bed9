"""The progress of downloads, on standard error."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from rich import filesize
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TimeRemainingColumn

from disbench.api.messages import say
from disbench.benchmark.datasets.importing import OnProgress


@contextmanager
def download_bar() -> Iterator[OnProgress]:
    """A live bar on a terminal; elsewhere a line for each further tenth of a file."""
    console = Console(stderr=True)
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), DownloadColumn())
    bar = Progress(*columns, TimeRemainingColumn(), console=console, transient=True)
    task = bar.add_task("", visible=False)
    last_line = ("", 0)

    def show(name: str, done: int, total: int) -> None:
        nonlocal last_line
        if console.is_interactive:
            bar.update(task, description=name, completed=done, total=total, visible=done != total)
        elif total and last_line != (name, 10 * done // total):
            last_line = (name, 10 * done // total)
            say(f"{done / total:4.0%} of {filesize.decimal(total)}  {name}")

    with bar if console.is_interactive else nullcontext():
        yield show
