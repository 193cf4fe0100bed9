"""The command line. A command parses its options, calls `disbench.api` and prints."""

import logging
import os
import sys
from typing import Annotated

import typer

from disbench import api
from disbench.api.messages import say
from disbench.benchmark.errors import InputError
from disbench.cli import (
    catalog,
    data,
    following,
    importing,
    machines,
    querying,
    results,
    running,
    scoring,
    sharing,
    tidying,
)
from disbench.cli.terminal import MessageHandler
from disbench.storage.errors import StorageError
from disbench.studies.errors import SchedulerUnavailable

_SOME_WORK_FAILED, _BAD_INPUT = 1, 2

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    running.run,
    running.plan,
    running.submit,
    running.search,
    following.status,
    following.watch,
    following.logs,
    following.cancel,
    following.retry,
    results.collect,
    querying.sql,
    results.report,
    results.show,
    sharing.export,
    tidying.delete,
    tidying.rename,
    tidying.clean,
    scoring.score,
    catalog.check,
    machines.doctor,
    machines.tune,
    catalog.init,
):
    # A query may begin with a comment, which looks like an option.
    app.command(context_settings={"ignore_unknown_options": command is querying.sql})(command)
app.command("list")(catalog.list_components)
app.add_typer(data.app, name="data")
app.add_typer(importing.app, name="import")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"disbench {api.version('disbench')}")
        raise typer.Exit


@app.callback()
def _disbench(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Benchmarks for unsupervised disentangled representation learning.

    Try: disbench run quickstart
    """


def main() -> None:
    logger = logging.getLogger("disbench")
    logger.setLevel(logging.INFO)
    logger.handlers = [MessageHandler()]
    logger.propagate = False
    try:
        app(prog_name="disbench")
    except (InputError, StorageError) as error:
        say(f"Error: {error}")
        sys.exit(_BAD_INPUT)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(_SOME_WORK_FAILED)
    except SchedulerUnavailable as error:
        say(f"Error: {error}. What was queued goes on, and the command is safe to repeat.")
        sys.exit(_SOME_WORK_FAILED)
    except OSError as error:
        say(f"Error: {error}. Nothing that was stored is lost: fix the cause and try again.")
        sys.exit(_SOME_WORK_FAILED)
