"""disbench.export_bundle and disbench.import_bundle. Neither imports torch."""

import logging
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from rich.filesize import decimal

from disbench.api.messages import count, say
from disbench.api.stored import stored_name
from disbench.benchmark.errors import InputError, unknown_name
from disbench.lazy import lazy_import
from disbench.storage.errors import StorageError
from disbench.storage.exchange.bundles.checks import read_study
from disbench.storage.exchange.bundles.destination import check_destination
from disbench.storage.exchange.bundles.layout import EXTRAS, MANIFEST
from disbench.storage.exchange.bundles.reading import open_bundle
from disbench.storage.exchange.bundles.row_checks import check_rows
from disbench.storage.exchange.bundles.storing import Imported, store_bundle, store_tables
from disbench.storage.exchange.bundles.writing import Contents, write_bundle
from disbench.storage.exchange.importers.storing import check_study_name
from disbench.storage.index.collector import open_index, reading
from disbench.storage.index.study_results import load_results
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.last_launch import LastLaunch
from disbench.studies.dispatch.closing import close_ended_jobs
from disbench.studies.planning.edits import digests_by_key
from disbench.studies.planning.study_file import load_study, shipped_studies

if TYPE_CHECKING:
    from disbench.reports import shown_runs
else:  # an import needs no matplotlib
    shown_runs = lazy_import("disbench.reports.shown_runs")

PathLike = str | os.PathLike[str]
_MAX_DISAGREEMENTS = 8
_log = logging.getLogger(__name__)


def export_bundle(
    study: str,
    out: PathLike,
    *,
    include: str | Iterable[str] = (),
    pictures: bool = True,
    workspace: PathLike | None = None,
) -> Path:
    """Write a stored study as a bundle: a folder, or a zip if `out` ends in .zip.

    `include` may name "weights" and "representations". Returns the bundle's path.
    """
    named = include.split(",") if isinstance(include, str) else include
    extras = sorted({each.strip().lower() for each in named} - {""})
    for part in (each for each in extras if each not in EXTRAS):
        raise InputError(unknown_name("part of a bundle", part, EXTRAS))
    place, name = Workspace.locate(workspace), stored_name(os.fspath(study))
    path = Path(out).expanduser().absolute()
    check_destination(path)
    with reading(place) as db:
        results = load_results(place, db, name)
    shown = shown_runs.shown_runs(results)
    options = f" --with {','.join(extras)}" * bool(extras) + " --no-pictures" * (not pictures)
    commands = [f"disbench export {name} --out PATH{options}"]
    if not results.imported:
        verb = "search" if results.search else "run"
        commands.insert(0, f"disbench {verb} {_source(place, name)}")
    pictured = shown.pictured if pictures else ()
    contents = Contents(
        extras, pictured, shown.excerpted, results.caveats, results.report, commands
    )
    del results, shown  # a large study's take a gigabyte
    try:
        written = write_bundle(place, name, path, contents)
    except (PermissionError, NotADirectoryError, FileExistsError) as error:
        problem = f"cannot write to {path} ({error.strerror}). Choose another --out."
        raise StorageError(problem) from None
    say(f"Exported {count(written.finished, 'finished run')} of {name} ({decimal(written.size)}).")
    if unfinished := written.runs - written.finished:
        say(f"The bundle also lists {count(unfinished, 'run')} without a result.")
    for part, lacking in written.lacking.items():
        if lacking:
            _log.warning("This workspace lacks the %s of %s.", part, count(lacking, "done run"))
    return path


def _source(workspace: Workspace, name: str) -> str:
    """The shipped study that was run unchanged, or else the bundle's own study file."""
    launched = LastLaunch.read(workspace, name)
    if launched and (shipped := shipped_studies().get(name)):
        return name if digests_by_key(load_study(str(shipped))) == launched.file else "study.yaml"
    return "study.yaml"


def _locate(given: str) -> Path:
    """A shipped bundle lies beside the study file that made it. The user's own path comes first."""
    zips = {name: path.with_suffix(".zip") for name, path in shipped_studies().items()}
    shipped, path = {name: each for name, each in zips.items() if each.is_file()}, Path(given)
    if given in shipped and not (path.is_file() or (path / MANIFEST).is_file()):
        return shipped[given]
    if not os.path.exists(path.expanduser()):  # noqa: PTH110  (False for a name that is too long)
        rest = f", and {unknown_name('shipped bundle', given, shipped)}" if shipped else "."
        raise InputError(f"there is no file or folder {given}{rest}")
    return path.expanduser()


def import_bundle(
    path: PathLike, *, study: str | None = None, workspace: PathLike | None = None
) -> str:
    """Add a bundle's study and results to the workspace, and return the study's name.

    `path` is a folder, a zip, or the name of a shipped bundle. `study` gives it another name.
    """
    name = None if study is None else check_study_name(study)
    source = _locate(os.fspath(path))
    place = Workspace.locate(workspace)
    nearest = next(folder for folder in (place.root, *place.root.parents) if folder.is_dir())
    with open_bundle(source, nearest) as bundle:
        frozen = read_study(bundle)
        if not frozen.findings:
            check_rows(bundle, frozen)
        store = store_tables if frozen.findings else store_bundle
        place.create()
        with open_index(place) as index:
            close_ended_jobs(index)
            imported = store(index, bundle, frozen, name or bundle.manifest.study)
            lines = list(_describe(imported))
    say("\n".join(lines))
    return imported.study.name


def _describe(imported: Imported) -> Iterator[str]:
    study, arrival = imported.study, imported.arrival
    counts = study.counts()
    added = [count(len(arrival.new), "run"), count(arrival.scores, "score")]
    added += [f"the {part} of {count(number, 'run')}" for part, number in arrival.files.items()]
    done = f"Added {', '.join(added[:-1])} and {added[-1]}"
    if not (arrival.touched or imported.is_revised):
        done = "Nothing is new"
    yield f"{done}. {study.name} has {count(sum(counts.values()), 'run')}, {counts['done']:,} done."
    if imported.is_revised and study.revision > 1:
        yield f"The study now holds the runs of both, as revision {study.revision}."
    if arrival.shared:
        yield from _disagreements(imported)
    if unscored := study.unscored():
        yield (
            f"{count(unscored, 'done run')} of it lack a score, as they do where one that compares "
            "seeds has got more seeds. `disbench plan` says what computing it takes."
        )
    if imported.study_file:
        yield f"To add seeds, methods or metrics, edit and run a copy of {imported.study_file}"


def _disagreements(imported: Imported) -> Iterator[str]:
    arrival = imported.arrival
    found = {score: each for score, each in arrival.disagreements.items() if each.differing}
    compared = sum(each.compared for each in arrival.disagreements.values())
    differing = sum(each.differing for each in found.values())
    outcome = f"{differing:,} of their {count(compared, 'score')} differ:" if found else ""
    yield (
        f"This workspace already had {count(arrival.shared, 'run')} of the bundle, and keeps its "
        f"own. {outcome or 'Their scores agree.' * bool(compared)}"
    ).strip()
    ranked = sorted(found.items(), key=lambda pair: (-pair[1].largest, pair[0]))
    for score, each in ranked[:_MAX_DISAGREEMENTS]:
        how = f"by up to {each.largest:.3g}" if each.largest else "undefined on one side"
        yield f"  {score}: {each.differing:,} of {each.compared:,}, {how} (run {each.run_id})"
    if len(ranked) > _MAX_DISAGREEMENTS:
        yield f"  and {count(len(ranked) - _MAX_DISAGREEMENTS, 'further score')}"
    if arrival.other_status:
        yield f"{count(arrival.other_status, 'run')} diverged on one side only."
