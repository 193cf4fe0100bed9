"""A merged study keeps the runs that came in bundles, even those that the user's file lacks."""

import logging
from dataclasses import replace

from sqlalchemy import Connection

from disbench.benchmark.errors import InputError
from disbench.storage.exchange.bundles.merging import Revised, merge, run_differences
from disbench.storage.index.collector import previewing
from disbench.storage.index.members import stored_members
from disbench.storage.index.study_view import StudyView, study_names
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.received import pack_keys, pack_runs
from disbench.studies.planning.planner import Plan

_log = logging.getLogger(__name__)


def with_imported_runs(plan: Plan, workspace: Workspace, db: Connection | None = None) -> Plan:
    """Refuses a plan whose runs are unlike those. Without `db`, it is opened only if need be."""
    if not (keys := pack_keys(workspace)):
        return plan
    if db is None:
        with previewing(workspace) as opened:
            return with_imported_runs(plan, workspace, opened)
    if plan.name not in study_names(db):
        return plan
    study, ours = StudyView.of(db, plan.name), Revised(plan.definition, plan.runs)
    unnamed = set().union(*(pack_runs(workspace, key) for key in keys)) - ours.run_ids()
    if study.definition.search or unnamed.isdisjoint(study.run_ids()):
        return plan
    stored = Revised(study.definition, stored_members(study))
    kept = [run for run in stored.members if run.run_id in unnamed]
    if clashes := run_differences(ours, stored):
        raise InputError(
            f"{len(kept):,} of the runs of {plan.name} came in a bundle, and this study file would "
            f"drop them, since it differs in {', '.join(clashes)}. Give it another name, as with "
            "--set name=NEW; runs that the two have in common are still shared."
        )
    definition, members = merge(ours, Revised(study.definition, kept))
    own = {key: getattr(plan.definition, key) for key in ("claims", "caveats", "report")}
    places = {run.run_id: place for place, run in enumerate(stored.members)}
    members.sort(key=lambda run: places.get(run.run_id, len(places)))
    _log.info(
        "%s keeps %s of its runs that came in a bundle, though this study file does not name them. "
        "To have a study without them, add --set name=NEW.",
        plan.name,
        f"{len(kept):,}",
    )
    return replace(plan, definition=definition.model_copy(update=own), runs=members)
