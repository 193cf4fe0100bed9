"""Adds a bundle to a workspace: all of it, or nothing. If nothing is new, nothing is written."""

from dataclasses import dataclass
from pathlib import Path

from disbench.storage.errors import StorageError
from disbench.storage.exchange.bundles.arriving import Arrival, Arriving
from disbench.storage.exchange.bundles.checks import Frozen
from disbench.storage.exchange.bundles.merging import Revised, differences, merge
from disbench.storage.exchange.bundles.plugins import note_plugins
from disbench.storage.exchange.bundles.reading import Bundle
from disbench.storage.exchange.bundles.study_text import study_text
from disbench.storage.index.collector import Index
from disbench.storage.index.members import stored_members
from disbench.storage.index.study_view import IN_OPEN_JOBS, StudyView, study_names
from disbench.storage.workspace import received
from disbench.storage.workspace.definition import Definition
from disbench.storage.workspace.files import token, writing
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.records import Receipt, Revision, write_decision
from disbench.storage.workspace.steps import live_curves_path, live_ids


@dataclass(frozen=True)
class Imported:
    study: StudyView  # as it now stands
    arrival: Arrival
    is_revised: bool
    study_file: Path | None  # if one was written


def store_bundle(index: Index, bundle: Bundle, frozen: Frozen, name: str) -> Imported:
    workspace, theirs = index.workspace, Revised(frozen.definition, frozen.members)
    ours = None
    if name in study_names(index.db):
        stored = StudyView.of(index.db, name)
        ours = Revised(stored.definition, stored_members(stored))
    revised = _revised(name, ours, theirs)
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
        received.write_pack_runs(draft, key, arrival.touched)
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
            write_decision(draft, Receipt(rows=results), number + bool(revised))
            origins = received.read_origins(workspace)
            for origin in {each.origin for each in results}:
                known = filter(None, (origins.get(origin), bundle.manifest.origins[origin]))
                origins[origin] = max(known, key=lambda each: each.exported_at)
            received.write_origins(draft, origins)
        if revised or arrival.touched:
            index.lease.check()
            received.commit(workspace, draft)
    received.finish_import(workspace)
    for run_id in arrival.new.intersection(live_ids(workspace)):  # it was begun here
        live_curves_path(workspace, run_id).unlink(missing_ok=True)
    index.collect()
    return Imported(StudyView.of(index.db, name), arrival, bool(revised), study_file)


def _revised(name: str, ours: Revised | None, theirs: Revised) -> Revised | None:
    """The study's next revision, or None if it needs none."""
    if ours is None or (theirs.covers(ours) and _is_later(theirs.definition, ours.definition)):
        return theirs
    if ours.covers(theirs):
        return None
    if clashes := ["its kind"] if ours.definition.imported else differences(ours, theirs):
        raise StorageError(
            f"this workspace has a study {name} that differs from the bundle's in "
            f"{', '.join(clashes)}. Only studies that differ in seeds or methods are merged. "
            "Nothing was changed. Import it under another name with --study NAME; runs that the "
            "two have in common are still shared."
        )
    merged = merge(ours, theirs)
    if theirs.covers(ours):  # then the sender keeps this order too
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
