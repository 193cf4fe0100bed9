"""What the commands do with a stored study. Nothing here imports torch."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from disbench.api.report_wishes import NO_WISHES, Wishes, read_wishes
from disbench.interrupts import interruptible
from disbench.lazy import lazy_import
from disbench.storage.errors import StorageError
from disbench.storage.index.collector import open_index, reading
from disbench.storage.index.run_history import RunHistory, find_run, run_history
from disbench.storage.index.study_view import StudyView, study_names
from disbench.storage.text import study_name
from disbench.storage.workspace.files import digest
from disbench.storage.workspace.folder import Workspace
from disbench.studies.dispatch.closing import close_ended_jobs
from disbench.studies.dispatch.status import Status, study_status
from disbench.studies.planning.study_file import name_in

if TYPE_CHECKING:
    import pandas as pd

    from disbench.reports import report, run_page
    from disbench.storage.exchange import tensorboard
    from disbench.storage.index import run_details, study_results
else:  # `status` and `logs` need none of these
    pd = lazy_import("pandas")
    report = lazy_import("disbench.reports.report")
    run_page = lazy_import("disbench.reports.run_page")
    tensorboard = lazy_import("disbench.storage.exchange.tensorboard")
    run_details = lazy_import("disbench.storage.index.run_details")
    study_results = lazy_import("disbench.storage.index.study_results")

MAX_COMPARED = 12
_MAX_FOLDER_BYTES = 200

_log = logging.getLogger(__name__)


def collect(workspace: Workspace, rebuild: bool) -> int:
    """Returns how many new files were indexed."""
    with open_index(workspace, rebuild) as index:
        index.spot_check()
        return index.collected


def read_history(workspace: Workspace, prefix: str) -> RunHistory:
    with reading(workspace) as db:
        return run_history(db, prefix)


def stored_name(study: str) -> str:
    """If `study` is a file, the name that it gives. Otherwise `study` is the name."""
    if not os.path.isfile(study):  # noqa: PTH113  (False for a name that is too long)
        return study_name(study)
    return name_in(Path(study)) or study


def study_statuses(workspace: Workspace, name: str | None) -> list[Status]:
    if workspace.exists() and workspace.writable():
        with open_index(workspace) as index:
            close_ended_jobs(index)
    with reading(workspace) as db:
        names = [name] if name else study_names(db)
        statuses = [
            study_status(workspace, StudyView.of(db, each), with_disk=True) for each in names
        ]
    return [status.with_pending(workspace) for status in statuses]


def write_study_report(
    workspace: Workspace, name: str, out: Path | None = None, wishes: Wishes = NO_WISHES
) -> Path:
    _verify(workspace, [name])
    with reading(workspace) as db:
        results = study_results.load_results(workspace, db, name)
    out = (out or workspace.report(name)).expanduser().absolute()
    with _writing_to(out, "report"):
        return report.write_report(wishes.applied_to(results), out)


@interruptible
def write_report(
    *studies: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    workspace: str | os.PathLike[str] | None = None,
    overrides: Sequence[str] = (),
) -> Path:
    """Write the report of a stored study, or one that compares several. Returns its index.html.

    A study is given by its name or its file. `overrides` are as for `--set`, such as
    "report.width=page", and may change the keys `report` and `compare`.
    """
    if not 1 <= len(studies) <= MAX_COMPARED:
        raise StorageError(f"a report takes 1 to {MAX_COMPARED} studies, not {len(studies):,}.")
    if wrong := [each for each in studies if not isinstance(each, str | os.PathLike)]:
        raise StorageError(f"a study is {wrong[0]!r:.60}. Give each as a name or a file.")
    place, folder = Workspace.locate(workspace), None if out is None else Path(out)
    given = [os.fspath(each) for each in studies]
    names = [stored_name(each) for each in given]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise StorageError(
            f"the study {repeated[0]} is given twice. To compare two versions of a study, run "
            "one of them under another name, as with --set name=NEW."
        )
    wishes = [read_wishes(place, *each, overrides) for each in zip(given, names, strict=True)]
    if len(names) == 1:
        return write_study_report(place, names[0], folder, wishes[0])

    _verify(place, names)
    with reading(place) as db:
        results = [study_results.load_to_compare(place, db, name) for name in names]
    results = [own.applied_to(each, results) for own, each in zip(wishes, results, strict=True)]
    stem = "+".join(names)  # no study's name has a "+", or starts with "_"
    if len(stem.encode()) > _MAX_FOLDER_BYTES:
        stem = f"{stem[:40]}+{digest(names)}"
    folder = (folder or place.report("_compared") / stem).expanduser().absolute()
    with _writing_to(folder, "report"):
        return report.write_comparison(results, folder)


def _verify(workspace: Workspace, names: Sequence[str]) -> None:
    if workspace.exists() and workspace.writable():
        with open_index(workspace) as index:
            views = [StudyView.of(index.db, name) for name in names]
            index.verify_if_suspect(list({each for view in views for each in view.run_ids()}))


def export_to_tensorboard(workspace: Workspace, name: str, out: Path) -> tuple[int, int]:
    """Returns how many runs had something to write, and how many the study has."""
    tensorboard.require_library()
    with reading(workspace) as db:
        results = study_results.load_results(workspace, db, name)
        scores = tensorboard.read_scores(db, name)
    with _writing_to(out, "export"):
        return tensorboard.write_events(results, scores, out), len(results.runs)


def show_run(
    workspace: Workspace, prefix: str, out: Path | None = None
) -> tuple["run_details.RunDetails", "pd.DataFrame | None", list[str], Path | None]:
    """A run's details, its curves, the parts that it lacks, and its page if one can be written."""
    writable = workspace.exists() and workspace.writable()
    if writable:
        with open_index(workspace) as index:
            index.verify([find_run(index.db, prefix).run_id])
    with reading(workspace) as db:
        run, files = run_details.load_run(workspace, db, prefix)
    curves = files.curves(run.run_id)
    stored = {
        "curves": curves is not None,
        "pictures": bool(files.pictures(run.run_id)),
        "matrices": bool(files.matrices(run.run_id)),
    }
    missing = [part for part, present in stored.items() if not present]
    if not (out or writable):
        _log.warning("No page is written to a read-only workspace. Choose a folder with --out.")
        return run, curves, missing, None
    # No study's name starts with "_".
    out = (out or workspace.report("_runs") / run.run_id).expanduser().absolute()
    with _writing_to(out, "show"):
        return run, curves, missing, run_page.write_run_page(run, files, out)


@contextmanager
def _writing_to(out: Path, command: str) -> Iterator[None]:
    try:
        yield
    except (PermissionError, NotADirectoryError, FileExistsError) as error:
        raise StorageError(
            f"cannot write to {out} ({error}). Choose a folder with `disbench {command} --out`."
        ) from None
