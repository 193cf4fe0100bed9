"""Sorts an evaluation's keys by the step that saved them: STEP_config.KEY and STEP_results.KEY.

Scripts choose the steps' names, so a step under an unusual name is known by its gin keys.
"""

import re
from collections import defaultdict
from typing import Any

Sections = dict[str, dict[str, Any]]  # such as "train_config" → "vae.beta" → "4.0"

SECTION = re.compile(r"([^.]+)_(config|results)")
_MARKS = {
    "train": re.compile(r"(^|\.)(model\.(model|name|\w*seed)|encoder\.num_latent)$"),
    "postprocess": re.compile(r"(^|\.)postprocess\.\w+$"),
    "evaluation": re.compile(r"(^|\.)(evaluation|validation)\.\w+$"),
}


def sections_of(row: Any) -> tuple[Sections, dict[str, str]]:
    """The sections under their usual names, and the name under which each step was saved.

    "further_training" has the configuration of any other training steps, as STEP/KEY.
    """
    given: Sections = defaultdict(dict)
    for key, value in row.items() if isinstance(row, dict) else ():
        section, _, name = key.partition(".")
        if SECTION.fullmatch(section) and (name or isinstance(value, dict)):
            given[section].update({name: value} if name else value)
    filled = (name for name, values in given.items() if any(v is not None for v in values.values()))
    steps = sorted({name.rpartition("_")[0] for name in filled})
    unusual = [step for step in steps if step not in _MARKS]

    def marked(stage: str) -> list[str]:
        return [
            step
            for step in unusual
            if any(
                v is not None and _MARKS[stage].search(k)
                for k, v in given[f"{step}_config"].items()
            )
        ]

    saved_as = {}
    for stage in reversed(_MARKS):  # a later step may repeat the keys of an earlier one
        found = [] if stage in steps else marked(stage) or [s for s in unusual if stage in s]
        saved_as[stage] = found[0] if found else stage
        unusual = [step for step in unusual if step != saved_as[stage]]
    sections = {
        f"{stage}_{part}": given[f"{step}_{part}"]
        for stage, step in saved_as.items()
        for part in ("config", "results")
    }
    sections["further_training"] = {
        f"{step}/{key}": value
        for step in marked("train")
        for key, value in given[f"{step}_config"].items()
        if value != sections["train_config"].get(key)
    }
    return sections, saved_as
