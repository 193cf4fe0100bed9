"""The images and factors that a workspace's runs on each plug-in dataset were trained on.

A run's id names such a dataset by its version and settings, but the files behind it can change.
"""

from collections.abc import Iterable
from contextlib import nullcontext

import sqlalchemy as sa
from sqlalchemy import Connection

from disbench.benchmark.datasets.base import Dataset
from disbench.benchmark.datasets.catalog import data_folder
from disbench.benchmark.datasets.generated.base import CONTENT_IN_USE, ArrayDataset
from disbench.benchmark.errors import InputError
from disbench.storage.exchange.bundles.plugins import recorded_data
from disbench.storage.index import schema as t
from disbench.storage.index.collector import reading
from disbench.storage.workspace.files import write_json
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.results import DISTRIBUTION, checkpointed_ids


def refuse_changed_data(
    workspace: Workspace, db: Connection | None, datasets: Iterable[Dataset]
) -> None:
    """Data may change freely until it has left a result, a checkpoint or an open job.

    Without `db`, the database is opened only if some data has changed.
    """
    folder, recorded = data_folder(), recorded_data(workspace)
    # The first release recorded nothing, and always trained on the first copy.
    changed = [
        dataset
        for dataset in _of_plugins(datasets)
        if (earlier := recorded.get(dataset.fingerprint(folder)) or dataset.first_content(folder))
        and earlier != dataset.current_content(folder)
    ]
    if not changed or not workspace.exists():
        return
    with nullcontext(db) if db else reading(workspace) as opened:
        used = {d.name: d for d in changed if _is_used(workspace, opened, d.fingerprint(folder))}
    problems = [
        f"the images or factors of the dataset {name} have changed since this workspace trained "
        f"on its version {dataset.version}, so the stored results are those of other data. "
        "Either:\n"
        f"  - raise `version` in its class above {dataset.version}, to train on the new data;\n"
        "  - or restore the files that its `arrays` reads. If it draws random numbers, seed them."
        for name, dataset in used.items()
    ]
    if problems:
        raise InputError("\n".join(problems))


def record_data(workspace: Workspace, datasets: Iterable[Dataset]) -> None:
    """Call it under the lease, after `refuse_changed_data`."""
    folder, recorded = data_folder(), recorded_data(workspace)
    current = {d.fingerprint(folder): d.current_content(folder) for d in _of_plugins(datasets)}
    if recorded | current != recorded:
        write_json(workspace.plugin_contents, {"contents": recorded | current})


def use_recorded_data(workspace: Workspace) -> None:
    """Open the copies that were planned, whatever has become of the user's files since."""
    CONTENT_IN_USE.clear()
    CONTENT_IN_USE.update(recorded_data(workspace))


def _of_plugins(datasets: Iterable[Dataset]) -> list[ArrayDataset]:
    return [each for each in dict.fromkeys(datasets) if isinstance(each, ArrayDataset)]


def _is_used(workspace: Workspace, db: Connection, fingerprint: str) -> bool:
    run, saved = t.runs.c, set(checkpointed_ids(workspace))
    stored = run.settings["dataset", "fingerprint"].as_string()
    is_weighted = stored.startswith(fingerprint + DISTRIBUTION, autoescape=True)
    query = sa.select(run.run_id, run.status).where((stored == fingerprint) | is_weighted)
    return any(
        run_id in saved or status in ("queued", "running", "done", "diverged")
        for run_id, status in db.execute(query).all()
    )
