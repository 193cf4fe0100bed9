"""Whether a study file still says what it said when it was last launched. This needs no torch."""

import logging
import os
from collections.abc import Collection
from typing import Any

from disbench.benchmark.errors import InputError
from disbench.storage.workspace.files import digest
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.last_launch import LastLaunch
from disbench.studies.planning.study_file import StudyFile, load_study

_log = logging.getLogger(__name__)


def digests_by_key(study: StudyFile) -> dict[str, str]:
    """Of the keys that differ from their defaults. Paths stay out, since a folder may move."""
    defaults = StudyFile.parse({"name": "any", "datasets": "-", "methods": "-"}, "")
    return {
        key: digest(_in_one_spelling(value))
        for key, value in study
        if key not in ("name", "plugins", "report") and value != getattr(defaults, key)
    }


def _in_one_spelling(value: Any) -> Any:
    """1 is 1.0, [1] is 1, and a key without a value is no key."""
    if isinstance(value, dict):
        return {key: _in_one_spelling(each) for key, each in value.items() if each is not None}
    if isinstance(value, list | tuple):
        items = [_in_one_spelling(each) for each in value]
        return items[0] if len(items) == 1 else items
    return repr(float(value) if isinstance(value, int | float) and abs(value) < 2**53 else value)


def warn_if_edited(workspace: Workspace, study: str, name: str, but: Collection[str] = ()) -> None:
    """For commands that show the stored study `name`. `study` is what the user gave them."""
    if not (os.path.isfile(study) and (launched := LastLaunch.read(workspace, name))):  # noqa: PTH113
        return
    try:
        content = load_study(study)
    except InputError as error:
        _log.warning("This command uses the stored revision of %s. In %s: %s", name, study, error)
        return
    now, then = digests_by_key(content), launched.file
    if keys := [
        key for key in StudyFile.model_fields if key not in but and now.get(key) != then.get(key)
    ]:
        _log.warning(
            "%s differs from the stored revision of %s, in %s. This command uses the stored "
            "revision. To bring it up to date: disbench %s %s",
            study,
            name,
            ", ".join(keys),
            "run" if content.search is None else "search",
            study,
        )
