"""plugins/ in the workspace: each plug-in's source, and the code that each version stands for."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy import Connection

from disbench.benchmark.errors import InputError
from disbench.benchmark.registries import REGISTRIES, registry_of
from disbench.storage.index import schema as t
from disbench.storage.index.collector import open_index, reading
from disbench.storage.workspace.definition import Member, PluginUse
from disbench.storage.workspace.files import read_json, write_json, writing
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.frozen import FROZEN
from disbench.storage.workspace.results import checkpointed_ids, is_published
from disbench.studies.identity import run_id
from disbench.studies.plugins.contents import use_recorded_data
from disbench.studies.plugins.loading import PluginFile, activate, describe_use

# Where a run's stored settings name a component of each kind.
NAME_KEYS = {
    "method": ("method", "name"),
    "prior": ("prior", "name"),
    "architecture": ("model", "architecture"),
    "dataset": ("dataset", "name"),
    "encoder": ("encoder", "name"),
}
_log = logging.getLogger(__name__)


class _Entry(PluginUse):
    same_results: list[str] = []  # noqa: RUF012  (fingerprints of earlier code at this version)

    def covers(self, use: PluginUse) -> bool:
        return use.fingerprint in (self.fingerprint, *self.same_results)


def recorded(workspace: Workspace, kind: str, name: str, version: int) -> _Entry | None:
    with suppress(FileNotFoundError, NotADirectoryError):
        return _Entry.model_validate(read_json(workspace.plugin_entry(kind, name, version)))
    return None


def _entry_of(workspace: Workspace, use: PluginUse) -> _Entry | None:
    return recorded(workspace, use.kind, use.name, use.version)


def _write_entry(workspace: Workspace, use: PluginUse, same_as: _Entry | None) -> None:
    earlier = {same_as.fingerprint, *same_as.same_results} if same_as else set()
    entry = _Entry(**use.model_dump(), same_results=sorted(earlier - {use.fingerprint}))
    if entry != same_as:
        write_json(workspace.plugin_entry(use.kind, use.name, use.version), entry.model_dump())


def _keep_source(workspace: Workspace, file: PluginFile) -> None:
    path = workspace.plugin_source(file.digest)
    if not path.is_file() or path.read_bytes() != file.source:
        with writing(path) as copy:
            copy.write(file.source)


def record(
    workspace: Workspace, uses: Sequence[PluginUse], files: Mapping[str, PluginFile]
) -> None:
    """`files` are by digest. Call it under the lease, after `refuse_changed`."""
    for use in uses:
        _keep_source(workspace, files[use.source])
        entry = _entry_of(workspace, use)
        _write_entry(workspace, use, entry if entry and entry.covers(use) else None)


def accept_changes(
    workspace: Workspace, uses: Sequence[PluginUse], file: PluginFile
) -> list[PluginUse]:
    """Record that changed code gives the numbers of its version. Returns those that had changed."""
    workspace.require()
    with open_index(workspace):
        changes = _changed(workspace, uses)
        for use, old in changes:
            _keep_source(workspace, file)
            _write_entry(workspace, use, old)
    return [use for use, _ in changes]


def _changed(workspace: Workspace, uses: Iterable[PluginUse]) -> list[tuple[PluginUse, _Entry]]:
    pairs = ((use, _entry_of(workspace, use)) for use in uses)
    return [(use, old) for use, old in pairs if old and not old.covers(use)]


def conflicts(
    workspace: Workspace, uses: Sequence[PluginUse], db: Connection | None = None
) -> list[str]:
    """Code may change freely until it has left a result, a checkpoint or an open job."""
    if not (changes := _changed(workspace, uses)):
        return []
    with nullcontext(db) if db else reading(workspace) as opened:
        return [
            f"the code of the {old.kind} {old.name} has changed since this workspace ran its "
            f"version {old.version}, so the stored results may not be this code's. Either:\n"
            f"  - set `version = {_free_version(workspace, old)}` in its class, to compute "
            "them anew;\n"
            "  - run `disbench check --same-results` on its file, if the change alters no number;\n"
            f"  - or {_way_back(workspace.plugin_source(old.source))}"
            for _, old in changes
            if _is_used(workspace, opened, old)
        ]


def _way_back(source: Path) -> str:
    if source.is_file():
        return f"restore the earlier code, kept in {source}"
    return "ask for the code that made the imported results"  # a bundle brings no code


def refuse_changed(workspace: Workspace, db: Connection | None, uses: Sequence[PluginUse]) -> None:
    """Without `db`, the database is opened only if some code has changed."""
    if found := conflicts(workspace, uses, db):
        raise InputError("\n".join(found))


def warn_of_trained_frozen_weights(workspace: Workspace, runs: Iterable[Member]) -> None:
    earlier = [
        run_id({key: value for key, value in run.settings.items() if key != FROZEN})
        for run in runs
        if FROZEN in run.settings and not is_published(workspace, run.run_id)
    ]
    if wrong := [each for each in earlier if is_published(workspace, each)]:
        _log.warning(
            "An earlier version of disbench trained the frozen weights in %d of these runs, such "
            "as %s, if a gradient reached them. Those results may be wrong and are not reused: the "
            "runs are trained again, under new ids.",
            len(wrong),
            wrong[0],
        )


def _free_version(workspace: Workspace, use: PluginUse) -> int:
    while _entry_of(workspace, use):
        use = use.model_copy(update={"version": use.version + 1})
    return use.version


def _is_used(workspace: Workspace, db: Connection, use: PluginUse) -> bool:
    if use.kind == "metric":
        return _metric_is_used(db, use)
    run, (section, key) = t.runs.c, NAME_KEYS[use.kind]
    query = sa.select(run.run_id, run.status, run.settings[section]).where(
        run.settings[section, key].as_string() == use.name
    )
    saved = set(checkpointed_ids(workspace))
    return any(
        run_id in saved or status in ("queued", "running", "done", "diverged")
        for run_id, status, part in db.execute(query).all()
        if part.get("version") == use.version
    )


def _metric_is_used(db: Connection, use: PluginUse) -> bool:
    chosen, score, job = t.study_metrics.c, t.scores.c, t.jobs.c
    scored = sa.exists().where(
        chosen.name == use.name,
        score.variant.startswith(chosen.variant),
        score.version == use.version,
    )
    in_a_job = sa.exists().where(
        chosen.name == use.name, job.study == chosen.study, job.closed_at.is_(None)
    )
    # These rows carry no version, so those of any version count.
    at_a_pause = sa.exists().where(
        chosen.name == use.name, t.intermediate_scores.c.variant == chosen.variant
    )
    return bool(db.scalar(sa.select(scored | in_a_job | at_a_pause)))


def activate_stored(workspace: Workspace, uses: Sequence[PluginUse]) -> None:
    """Register the code that was planned, whatever has become of the user's files since."""
    use_recorded_data(workspace)
    digests = dict.fromkeys(use.source for use in uses if not use.installed)
    files = [PluginFile.read(workspace.plugin_source(digest)) for digest in digests]
    for digest, file in zip(digests, files, strict=True):
        if file.digest != digest:
            raise InputError(f"{file.path} has been edited. Run the study again to restore it.")
    _activate_named(files, uses)
    registries = {registry.kind: registry for registry in REGISTRIES}
    for use in (each for each in uses if each.installed):
        component = registries[use.kind].all().get(use.name)
        found = describe_use(component) if component else None
        entry = _entry_of(workspace, use)
        if not (found and entry and found.version == use.version and entry.covers(found)):
            raise InputError(
                f"the installed {use.kind} {use.name} is missing here, or not the one that was "
                "planned. Restore its package, or run the study again."
            )
    # An older revision, or another study, may hold code that was mended before it left a result.
    # A job names every plug-in of its study, so only one that needs this one is refused.
    for use, _ in _changed(workspace, [each for each in uses if not each.installed]):
        registries[use.kind].withdraw(
            use.name,
            f"version {use.version} of the {use.kind} {use.name} has stood for other code since "
            "this job was planned. Run the study again.",
        )


def _activate_named(files: Sequence[PluginFile], uses: Sequence[PluginUse]) -> None:
    """Two copies of one file hold the same names, so each gives only what it was recorded for."""
    if len(files) < 2:
        activate(files)
        return
    named = {(use.source, use.kind, use.name) for use in uses}
    components = [
        each
        for file in files
        for each in activate([file])
        if (file.digest, registry_of(each).kind, each.name) in named
    ]
    activate([])
    for component in components:
        registry_of(component).register(component)
