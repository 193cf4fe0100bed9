"""Reads a user's YAML (1.2, so `1e-4` is a number and `no` is text) within stated limits."""

import json
import re
import warnings
from itertools import chain
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from disbench.benchmark.errors import InputError

MAX_BYTES = 256_000
MAX_DEPTH = 20
MAX_VALUES = 100_000  # with aliases written out
_TOO_DEEP = f"nested deeper than the limit of {MAX_DEPTH} levels"

_HINTS = {
    "\t": "Indent with spaces, not tabs.",
    "\u00a0": "It holds a no-break space: type an ordinary one.",
    r"\w:[^\s/]": "A colon needs a space after it.",
    "：": "It holds a full-width colon: type an ordinary one.",
}


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from None
    if len(content) > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES:,} bytes. Is it the right file?")
    try:
        return content.decode(json.detect_encoding(content))  # YAML has the same rule as JSON
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: not UTF-8 text. Save the file as UTF-8.") from None


def read_mapping(path: Path) -> dict[str, Any]:
    mapping = parse(read_text(path), str(path))
    if not isinstance(mapping, dict):
        found = "is empty" if mapping is None else "does not hold `key: value` lines"
        raise InputError(f"{path} {found}. `disbench init` writes an example.")
    return mapping


def parse(text: str, source: str) -> Any:
    try:
        with warnings.catch_warnings(action="ignore"):
            _check_limits(YAML(typ="safe", pure=True).compose(text), source)
            return YAML(typ="safe", pure=True).load(text)
    except InputError:
        raise
    except RecursionError:
        raise InputError(f"{source} is {_TOO_DEEP}.") from None
    except YAMLError as error:
        raise InputError(_explain(error, text, source)) from None
    except (ValueError, TypeError, AssertionError) as error:  # an impossible date, key or version
        raise InputError(f"{source} is not valid YAML: {error}.") from None


def _explain(error: YAMLError, text: str, source: str) -> str:
    if not isinstance(error, MarkedYAMLError) or error.problem_mark is None:
        return f"{source} is not valid YAML: {str(error).splitlines()[0]}."
    mark = error.problem_mark
    problem = " ".join(filter(None, (error.context, error.problem)))
    if duplicate := re.search('duplicate key ".*?"', problem):
        return (
            f"{source}, line {mark.line + 1}: {duplicate[0]}. Give it once; a list makes an axis."
        )
    nearby = "".join(text.splitlines()[max(0, mark.line - 1) : mark.line + 1])
    hints = [hint for pattern, hint in _HINTS.items() if re.search(pattern, nearby)]
    return " ".join([f"{source}, line {mark.line + 1}: not valid YAML: {problem:.300}.", *hints])


def _check_limits(root: Node | None, source: str) -> None:
    """Walks the document with its aliases written out, before any value is built from it."""
    nodes = [(root, 1)] if root else []
    for node, depth in nodes:  # the list grows as it is walked
        where = f"{source}, line {node.start_mark.line + 1}"
        if isinstance(node, ScalarNode):
            # In [1,000, 2,000] the commas part four numbers.
            if node.style is None and re.fullmatch(r"0\d\d", node.value):
                raise InputError(
                    f"{where}: {node.value} looks like part of a number with a thousands comma. "
                    "Write numbers without commas or leading zeros, such as 1000."
                )
            continue
        if depth > MAX_DEPTH:
            raise InputError(f"{where}: values are {_TOO_DEEP}, or an alias is inside itself.")
        children = chain(*node.value) if isinstance(node, MappingNode) else node.value
        nodes += ((child, depth + 1) for child in children)
        if len(nodes) > MAX_VALUES:
            raise InputError(f"{source} is over the limit of {MAX_VALUES:,} values, with aliases.")
