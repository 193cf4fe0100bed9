"""What the commands do with a stored study. Nothing here imports torch."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from disbench.storage.errors import StorageError
from disbench.storage.index.collector import open_index, reading
from disbench.storage.index.run_history import find_run
from disbench.storage.index.sql import run_query
from disbench.storage.index.study_view import StudyView, study_names
from disbench.storage.workspace.folder import Workspace
from disbench.studies.dispatch.closing import close_ended_jobs
from disbench.studies.dispatch.status import Status, study_status

if TYPE_CHECKING:
    import pandas as pd

    from disbench.storage.index.run_details import RunDetails

_log = logging.getLogger(__name__)


def query(sql: str, workspace: str | os.PathLike[str] | None = None) -> "pd.DataFrame":
    """The answer to one read-only SELECT. `workspace` defaults as on the command line."""
    import pandas as pd

    answer = run_query(Workspace.locate(workspace), sql)
    return pd.DataFrame(answer.rows, columns=answer.columns)


def stored_name(study: str) -> str:
    """The name in a study file, or else `study` itself."""
    if not os.path.isfile(study):  # noqa: PTH113  (False for a name that is too long)
        return study
    from disbench.studies.yaml_file import read_mapping

    return str(read_mapping(Path(study)).get("name", study))


def study_statuses(workspace: Workspace, name: str | None) -> list[Status]:
    if workspace.exists() and workspace.writable():
        with open_index(workspace) as index:
            close_ended_jobs(index)
    with reading(workspace) as db:
        names = [name] if name else study_names(db)
        statuses = [study_status(workspace, StudyView.of(db, each)) for each in names]
    return [status.with_pending(workspace) for status in statuses]


def write_study_report(workspace: Workspace, name: str, out: Path | None = None) -> Path:
    from disbench.storage.index.study_results import load_results

    if workspace.exists() and workspace.writable():
        with open_index(workspace) as index:
            index.verify(StudyView.of(index.db, name).run_ids())
    with reading(workspace) as db:
        results = load_results(workspace, db, name)
    from disbench.reports.report import write_report

    out = (out or workspace.report(name)).expanduser().absolute()
    with _writing_to(out, "report"):
        return write_report(results, out)


def show_run(
    workspace: Workspace, prefix: str, out: Path | None = None
) -> tuple["RunDetails", list[str], Path | None]:
    """A run's details, the parts that it has not stored, and its page if one can be written."""
    writable = workspace.exists() and workspace.writable()
    if writable:
        with open_index(workspace) as index:
            index.verify([find_run(index.db, prefix).run_id])
    from disbench.storage.index.run_details import load_run

    with reading(workspace) as db:
        run, files = load_run(workspace, db, prefix)
    stored = {
        "curves": files.curves(run.run_id) is not None,
        "pictures": bool(files.pictures(run.run_id)),
        "matrices": bool(files.matrices(run.run_id)),
    }
    missing = [part for part, present in stored.items() if not present]
    if not (out or writable):
        _log.warning("No page is written to a read-only workspace. Choose a folder with --out.")
        return run, missing, None
    from disbench.reports.run_page import write_run_page

    # No study's name starts with "_".
    out = (out or workspace.report("_runs") / run.run_id).expanduser().absolute()
    with _writing_to(out, "show"):
        return run, missing, write_run_page(run, files, out)


@contextmanager
def _writing_to(out: Path, command: str) -> Iterator[None]:
    try:
        yield
    except (PermissionError, NotADirectoryError, FileExistsError) as error:
        raise StorageError(
            f"cannot write the report to {out} ({error}). "
            f"Choose a folder with `disbench {command} --out`."
        ) from None
