"""Adds a bundle to a workspace: all of it, or nothing. If nothing is new, nothing is written."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy import Connection

from disbench.storage.errors import StorageError
from disbench.storage.exchange.bundles.arriving import Arrival, Arriving
from disbench.storage.exchange.bundles.checks import Frozen
from disbench.storage.exchange.bundles.merging import Revised, differences, merge
from disbench.storage.exchange.bundles.plugins import note_plugins
from disbench.storage.exchange.bundles.reading import Bundle
from disbench.storage.exchange.bundles.study_text import study_text
from disbench.storage.exchange.importers.storing import add_findings
from disbench.storage.index import schema as t
from disbench.storage.index.collector import Index
from disbench.storage.index.members import stored_members
from disbench.storage.index.study_view import IN_OPEN_JOBS, StudyView, study_names
from disbench.storage.workspace import received
from disbench.storage.workspace.definition import Definition
from disbench.storage.workspace.files import token, writing
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.records import Receipt, Removal, Revision, write_decision
from disbench.storage.workspace.steps import live_curves_path, live_ids


@dataclass(frozen=True)
class Imported:
    study: StudyView  # as it now stands
    arrival: Arrival
    is_revised: bool
    study_file: Path | None  # if one was written


def store_bundle(index: Index, bundle: Bundle, frozen: Frozen, name: str) -> Imported:
    workspace, theirs = index.workspace, Revised(frozen.definition, frozen.members)
    history = _revisions(index.db, name)
    ours = next(history, None)
    revised = _revised(name, ours, history, theirs) if ours else theirs
    if set(index.db.scalars(IN_OPEN_JOBS)) & (theirs.run_ids() | (ours or theirs).run_ids()):
        raise StorageError(
            f"jobs are working on runs of {name}. Nothing was changed. Import the bundle once "
            "they have ended, or after `disbench cancel`."
        )
    number, study_file = index.next_decision(), None
    key = f"{number:09d}-{token()}"
    with received.drafting(workspace) as draft:
        note_plugins(workspace, draft, frozen.definition.plugins, frozen.plugin_data)
        arrival = Arriving(bundle, frozen, workspace, index.db, draft).write(key)
        if revised:
            definition, members = revised
            about = {"study": name, "digest": definition.digest(members), "definition": definition}
            untrained = len(revised.run_ids() - frozen.results.keys())
            write_decision(draft, Revision(**about, untrained=untrained, rows=members), number)
            if text := study_text(name, definition, members):
                study_file = _free_path(workspace, name)
                with writing(draft.root / study_file.relative_to(workspace.root)) as file:
                    file.write(text.encode())
        if results := [frozen.results[run_id] for run_id in sorted(arrival.new)]:
            write_decision(draft, Receipt(rows=results), number + 1)
            _note_origins(workspace, draft, bundle, {each.origin for each in results})
        if arrival.sizes:  # it removes nothing, and tells the index the new sizes
            write_decision(draft, Removal(bytes_left=arrival.sizes), number + 2)
        if revised or arrival.touched:
            index.lease.check()
            received.commit(workspace, draft)
    received.finish_import(workspace)
    for run_id in arrival.new.intersection(live_ids(workspace)):  # it was begun here
        live_curves_path(workspace, run_id).unlink(missing_ok=True)
    index.collect()
    return Imported(StudyView.of(index.db, name), arrival, bool(revised), study_file)


def store_tables(index: Index, bundle: Bundle, frozen: Frozen, name: str) -> Imported:
    """A study from `import table` or `import dlib` is added as those commands would add it."""
    assert frozen.findings
    theirs = Revised(frozen.definition, frozen.members)
    clashes = [differences(each, theirs) for each in _revisions(index.db, name)]
    if clashes and all(clashes):
        raise _refusal(name, clashes[0])
    _note_origins(index.workspace, index.workspace, bundle, set(frozen.findings.origins.values()))
    change = add_findings(index, name, frozen.findings, frozen.definition.claims, "keep")
    arrival = Arrival(change.added, shared=len(frozen.findings.runs) - change.new_runs)
    arrival.scores = change.new_scores
    for each in change.compared:
        arrival.compare(*each)
    is_revised = bool(change.new_runs or change.new_scores)
    return Imported(StudyView.of(index.db, name), arrival, is_revised, None)


def _note_origins(workspace: Workspace, draft: Workspace, bundle: Bundle, named: set[str]) -> None:
    """Of two descriptions of an origin, the later stays."""
    known = received.read_origins(workspace)
    later = {
        origin: each
        for origin, each in bundle.manifest.origins.items()
        if origin in named and (origin not in known or each.exported_at > known[origin].exported_at)
    }
    if later:
        received.write_origins(draft, known | later)


def _revisions(db: Connection, name: str) -> Iterator[Revised]:
    """The latest first."""
    if name in study_names(db):
        study, revision = StudyView.of(db, name), t.revisions.c
        for number in range(study.revision, 0, -1):
            chosen = (revision.study == name) & (revision.revision == number)
            stored = db.scalar(sa.select(revision.definition).where(chosen))
            members = stored_members(replace(study, revision=number))
            yield Revised(Definition.model_validate(stored), members)


def _refusal(name: str, clashes: list[str]) -> StorageError:
    return StorageError(
        f"this workspace has a study {name} that differs from the bundle's in "
        f"{', '.join(clashes)}. Only studies that differ in seeds or methods are merged. "
        "Nothing was changed. Import it under another name with --study NAME; runs that the "
        "two have in common are still shared."
    )


def _revised(
    name: str, ours: Revised, earlier: Iterable[Revised], theirs: Revised
) -> Revised | None:
    """The study's next revision, or None if it needs none."""
    clashes, has_ours = differences(ours, theirs), ours.run_ids() <= theirs.run_ids()
    if not clashes and has_ours and _is_later(theirs.definition, ours.definition):
        return theirs
    # The study may have got another metric since this bundle first came.
    if theirs.run_ids() <= ours.run_ids() and (
        not clashes or any(not differences(each, theirs) for each in earlier)
    ):
        return None
    if clashes or ours.definition.search:
        raise _refusal(name, clashes or ["search"])
    merged = merge(ours, theirs)
    if has_ours:  # then the sender keeps this order too
        rows = {each.run_id: each for each in merged.members}
        return merged._replace(members=[rows[each.run_id] for each in theirs.members])
    return merged


def _is_later(one: Definition, other: Definition) -> bool:
    """Whether it is the same search, or the same sweep of seeds, and has come further."""
    if one.search and other.search and one.search.basis == other.search.basis:
        first, second = (
            (s.spent, len(s.trials), len(s.winners)) for s in (one.search, other.search)
        )
        return first > second
    if one.stopping and other.stopping and one.stopping.basis == other.stopping.basis:
        waves = [(len(rule.waves), not rule.is_open) for rule in (one.stopping, other.stopping)]
        return waves[0] > waves[1]
    return False


def _free_path(workspace: Workspace, name: str) -> Path:
    """The user may have edited the file of an earlier import."""
    path, number = workspace.root / "studies" / f"{name}.yaml", 1
    while path.exists():
        number += 1
        path = path.with_name(f"{name}@{number}.yaml")
    return path
