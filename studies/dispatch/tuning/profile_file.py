"""Writes a tuning into a user's profile, and keeps their comments."""

import io
import os
import re
import shutil
import warnings
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap

from disbench.benchmark.errors import InputError
from disbench.storage.workspace.files import writing
from disbench.studies.dispatch.tuning.timings import Tuned
from disbench.studies.yaml_file import parse, read_mapping, read_text

# ruamel.yaml would drop the comments that follow a replaced block, and those above a "---".
_OLD_TUNING = re.compile(r"^tuned:.*\n(?:(?:(?:#.*)?\n)*[ \t]+\S.*\n)*", re.MULTILINE)
_CHOICES = ("stack_size", "stacking", "layout", "replay")
_HEAD = re.compile(r"(?:(?:[ \t]*(?:#.*)?\n)*---[ \t]*(?:#.*)?\n)?")


def check_writable(path: Path) -> None:
    if not (os.access(path, os.W_OK) and os.access(path.resolve().parent, os.W_OK)):
        raise InputError(f"tune cannot write to {path}. Copy it to a folder of your own.")


def write_tuning(path: Path, tuned: Tuned) -> None:
    """The file is read anew, since it may have been edited while the job was queued."""
    before, text = read_mapping(path), read_text(path)
    block = tuned.model_dump(mode="json", exclude_none=True)
    changes = {key: block.get(key) for key in _CHOICES if key in block or key in before}
    changes["tuned"] = block
    expected = before | changes

    yaml, edited = YAML(), io.StringIO()
    yaml.preserve_quotes, yaml.width = True, 4096
    yaml.indent(sequence=4, offset=2)
    lines = [CommentedMap(timing) for timing in block["timings"]]
    for line in lines:
        line.fa.set_flow_style()
    kept = _OLD_TUNING.sub("", text.replace("\r\n", "\n") + "\n")
    head = _HEAD.findall(kept)[0]
    edited.write(head)
    with warnings.catch_warnings(action="ignore"):
        content = yaml.load(kept.removeprefix(head).removesuffix("\n")) or {}
        content.update(changes | {"tuned": block | {"timings": lines}})
        yaml.dump(content, edited)
    if parse(edited.getvalue(), str(path)) != expected:
        raise InputError(f"{path} cannot be edited without changing its other keys.")

    target = path.resolve()
    with writing(target) as file:
        file.write(edited.getvalue().replace("\n", "\r\n" if "\r\n" in text else "\n").encode())
        shutil.copymode(target, file.name)
