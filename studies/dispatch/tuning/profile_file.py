"""Writes a tuning into a user's profile, and keeps their comments."""

import io
import os
import shutil
import warnings
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.constructor import RoundTripConstructor
from ruamel.yaml.nodes import ScalarNode
from ruamel.yaml.representer import RoundTripRepresenter
from ruamel.yaml.scalarstring import ScalarString

from disbench.benchmark.errors import InputError
from disbench.storage.workspace.files import writing
from disbench.studies.dispatch.timings import Tuned
from disbench.studies.yaml_file import TAG, parse, read_mapping, read_text

_CHOICES = ("stack_size", "stacking", "layout", "replay")


class _AsTyped(ScalarString):
    """A number, truth value or date, which ruamel.yaml might write back in another spelling."""

    yaml_tag: str


class _Constructor(RoundTripConstructor):
    def construct_as_typed(self, node: ScalarNode) -> Any:
        typed = _AsTyped(node.value, anchor=node.anchor)
        typed.yaml_tag = node.tag
        return typed


class _Representer(RoundTripRepresenter):
    def represent_as_typed(self, typed: _AsTyped) -> Any:
        return self.represent_scalar(typed.yaml_tag, str(typed), anchor=typed.yaml_anchor(any=True))


for _kind in ("int", "float", "bool", "timestamp"):
    _Constructor.add_constructor(TAG + _kind, _Constructor.construct_as_typed)
_Representer.add_representer(_AsTyped, _Representer.represent_as_typed)


def check_writable(path: Path) -> None:
    if not (os.access(path, os.W_OK) and os.access(path.resolve().parent, os.W_OK)):
        raise InputError(f"tune cannot write to {path}. Copy it to a folder of your own.")


def write_tuning(path: Path, tuned: Tuned) -> None:
    """The file is read anew, since it may have been edited while the job was queued."""
    before, text = read_mapping(path), read_text(path)
    block = tuned.model_dump(mode="json", exclude_none=True)
    changes = {key: block[key] for key in _CHOICES if key in block} | {"tuned": block}
    removed = [key for key in _CHOICES if key in before and key not in block]
    with warnings.catch_warnings(action="ignore"):
        edited = _edited(text.replace("\r\n", "\n"), changes, removed)
    expected = {key: value for key, value in (before | changes).items() if key not in removed}
    if parse(edited, str(path)) != expected:
        raise InputError(
            f"tune cannot edit {path} without changing its other keys. "
            f"Write {', '.join(_CHOICES)} without anchors or aliases."
        )

    target = path.resolve()
    with writing(target) as file:
        file.write(edited.replace("\n", "\r\n" if "\r\n" in text else "\n").encode())
        shutil.copymode(target, file.name)


def _edited(text: str, changes: dict[str, Any], removed: list[str]) -> str:
    yaml, file = YAML(), io.StringIO()
    yaml.Constructor, yaml.Representer = _Constructor, _Representer
    yaml.preserve_quotes, yaml.width = True, 4096
    yaml.indent(sequence=4, offset=2)
    _, start, *_ = YAML().parse(text)
    if start.explicit:  # ruamel.yaml would drop the comments above a "---"
        file.write(text[: start.end_mark.index] + "\n")
        text = text[start.end_mark.index :].removeprefix("\n")
    profile = yaml.load(text)

    # The list of timings is filled again and not replaced, since it holds the comments below it.
    timings = (profile.get("tuned") or {}).get("timings") or CommentedSeq()
    timings[:] = [CommentedMap(timing) for timing in changes["tuned"]["timings"]]
    for timing in timings:
        timing.fa.set_flow_style()
    profile.update(changes | {"tuned": changes["tuned"] | {"timings": timings}})
    for key in removed:
        _remove(profile, key)
    yaml.dump(profile, file)
    return file.getvalue()


def _remove(profile: CommentedMap, key: str) -> None:
    """A key holds the comments around it, so they are handed on to the next key."""
    _, above, below, _ = profile.ca.items.pop(key, [None] * 4)
    comments = [*(above or ()), *([below] if below else ())]
    for comment in comments:
        comment.value = comment.value.removeprefix("\n")
    keys = list(profile)
    if later := keys[keys.index(key) + 1 :]:
        slots = profile.ca.items.setdefault(later[0], [None] * 4)
        slots[1] = comments + (slots[1] or [])
    else:
        profile.ca.comment = profile.ca.comment or [None, None]  # or the end is not written
        profile.yaml_end_comment_extend(comments)
    del profile[key]
