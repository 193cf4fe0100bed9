"""The settings that a search may try: the study file's, with the searched keys replaced."""

import dataclasses
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from disbench.benchmark.errors import InputError
from disbench.storage.workspace.searches import Range
from disbench.studies.planning.grid import study_grids
from disbench.studies.planning.resolver import Resolver, Setting
from disbench.studies.planning.study_file import StudyFile

Point = Mapping[str, Any]  # a value for each searched key


class Space:
    """Refuses unknown keys, and ends that a component does not take."""

    def __init__(self, study: StudyFile, ranges: dict[str, Range], data_folder: Path) -> None:
        self.ranges = ranges
        _refuse_several(study)
        (grid,) = study_grids(study)
        fixed = [(keys, rows) for keys, rows in grid.dimensions if keys[0] not in ranges]
        for (key,), rows in fixed:
            if len(rows) > 1:
                raise InputError(
                    f"{key} has {len(rows)} values, but a trial has one setting. Give it one "
                    "value, or move it to search.space."
                )
        self._fixed = {key: rows[0][0] for (key,), rows in fixed}
        searched = [([key], [(end,) for end in _ends(each)]) for key, each in ranges.items()]
        self._grid = dataclasses.replace(grid, dimensions=fixed + searched)
        self._resolver = Resolver([self._grid], data_folder)
        self.at_ends = [self._with(key, end) for key in ranges for end in _ends(ranges[key])]
        for key, each in ranges.items():
            if each.kind == "float":
                self._refuse_whole_numbers(key, each)

    def values(self, point: Point) -> dict[str, Any]:
        """All that the study file and the point say, by dotted key."""
        return self._fixed | dict(point)

    def setting(self, point: Point) -> Setting:
        """Raises an InputError if the values do not go together."""
        setting = self._resolver.resolve(self._grid, self.values(point))
        setting.check()
        return setting

    def _with(self, key: str, value: Any) -> Setting:
        """The other keys are tried at both ends, since one setting may limit another."""
        errors = []
        for side in (0, -1):
            point = {other: _ends(each)[side] for other, each in self.ranges.items()}
            try:
                return self._resolver.resolve(self._grid, self.values(point | {key: value}))
            except InputError as error:
                errors.append(error)
        raise InputError(f"with the values of search.space, {errors[0]}")

    def _refuse_whole_numbers(self, key: str, interval: Range) -> None:
        low, high = _ends(interval)
        try:
            self._with(key, low + min(high - low, 1) / math.pi)
        except InputError:
            raise InputError(
                f"search.space.{key} takes only some values between its ends. "
                "Add `integer: true`, or list its choices."
            ) from None


def _ends(each: Range) -> list[Any]:
    if each.low is None or each.high is None:
        return each.choices
    return [int(each.low), int(each.high)] if each.kind == "integer" else [each.low, each.high]


def _refuse_several(study: StudyFile) -> None:
    for kind in ("datasets", "methods", "priors"):
        if len(entries := getattr(study, kind)) > 1:
            raise InputError(
                f"{kind} lists {len(entries)}, but a search tunes one method with one prior on "
                f"one dataset. Search each under its own name: --set name=NEW --set '{kind}=[...]'"
            )
    if study.tie or study.exclude:
        raise InputError("a search has no axes to `tie` or `exclude`. Narrow search.space instead.")
