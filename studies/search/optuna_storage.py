"""A copy of a search's trials in Optuna's own storage, for `optuna.load_study` and its tools."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import quote

import optuna
import sqlalchemy as sa
from optuna.storages import RDBStorage
from optuna.trial import FrozenTrial

from disbench.storage.errors import StorageError
from disbench.storage.index.collector import set_aside_if_damaged
from disbench.storage.index.database import (
    UNLOCKED_VFS,
    database_url,
    refuses_locks,
    sqlite_connection,
    sqlite_file,
)
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.searches import SearchSummary
from disbench.studies.search.sampling import as_optuna

_PREFIX = "disbench/"  # a study of the user's own in the same database is never touched


def optuna_name(study: str) -> str:
    return _PREFIX + study


def optuna_url(workspace: Workspace) -> sa.URL:
    """On PostgreSQL the tables sit beside the index, which has a version table of its own."""
    url = database_url(workspace)
    return url.set(database=str(workspace.root / "optuna.sqlite")) if sqlite_file(url) else url


def optuna_address(workspace: Workspace) -> str:
    """What a user gives `optuna.load_study`, without the password."""
    url, index = optuna_url(workspace), sqlite_file(database_url(workspace))
    if index and refuses_locks(index):
        path = quote(os.fsencode(str(url.database)))
        url = url.set(database=f"file:{path}", query={"uri": "true", "vfs": UNLOCKED_VFS})
    return str(url)


def copy_to_optuna(workspace: Workspace, name: str, summary: SearchSummary) -> None:
    """Brings the copy up to date from whatever state it is in. Call it under the lease."""
    with _opened(workspace, "copy the trials to") as storage:
        _copy(storage, optuna_name(name), summary)


def remove_from_optuna(workspace: Workspace, name: str) -> None:
    """Call it under the lease."""
    with _opened(workspace, "remove the trials from") as storage, suppress(KeyError):
        optuna.delete_study(study_name=optuna_name(name), storage=storage)


@contextmanager
def _opened(workspace: Workspace, purpose: str) -> Iterator[RDBStorage]:
    url = optuna_url(workspace)
    set_aside_if_damaged(workspace, url)
    # Optuna takes the URL for a format string.
    address = url.render_as_string(hide_password=False).replace("{", "{{").replace("}", "}}")
    options: dict[str, Any] = {"poolclass": sa.NullPool}
    if path := sqlite_file(url):
        options["creator"] = lambda: sqlite_connection(path)
    else:
        options["connect_args"] = {"connect_timeout": 10}
    try:
        yield RDBStorage(address, engine_kwargs=options)
    except (sa.exc.SQLAlchemyError, optuna.exceptions.OptunaError, RuntimeError) as error:
        cause = f"{error}\n".splitlines()[0]
        raise StorageError(f"cannot {purpose} Optuna's storage {url} ({cause})") from None


def _copy(storage: RDBStorage, name: str, summary: SearchSummary) -> None:
    wanted = [as_optuna(summary, trial) for trial in summary.trials]
    directions = [each.direction for each in summary.objectives]
    study = optuna.create_study(
        storage=storage, study_name=name, directions=directions, load_if_exists=True
    )
    found = study.get_trials(deepcopy=False)
    if len(found) > len(wanted) or not all(map(_leads_to, found, wanted)):
        optuna.delete_study(study_name=name, storage=storage)
        return _copy(storage, name, summary)
    study_id = storage.get_study_id_from_name(name)
    for old, new in zip(found, wanted, strict=False):
        if not old.state.is_finished():
            trial_id = storage.get_trial_id_from_study_id_trial_number(study_id, old.number)
            for step in new.intermediate_values.keys() - old.intermediate_values.keys():
                storage.set_trial_intermediate_value(trial_id, step, new.intermediate_values[step])
            if new.state.is_finished():
                storage.set_trial_user_attr(trial_id, "reason", new.user_attrs["reason"])
                storage.set_trial_state_values(trial_id, new.state, new.values)
    return study.add_trials(wanted[len(found) :])


def _leads_to(old: FrozenTrial, new: FrozenTrial) -> bool:
    same_end = (old.state, old.values) == (new.state, new.values)
    return old.params == new.params and (same_end or not old.state.is_finished())
