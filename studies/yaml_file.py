"""Reads a user's YAML (1.2, so `1e-4` is a number and `no` is text) within stated limits."""

import json
import logging
import re
import warnings
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, cast

from ruamel.yaml import YAML
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import CollectionNode, MappingNode, Node, ScalarNode

from disbench.benchmark.errors import InputError
from disbench.benchmark.spelling import spelled

MAX_BYTES = 256_000
MAX_DEPTH = 20
MAX_VALUES = 100_000  # with aliases written out
_TOO_DEEP = f"nested deeper than the limit of {MAX_DEPTH} levels"
TAG = "tag:yaml.org,2002:"
_log = logging.getLogger(__name__)

_HINTS = {
    "\t": "Indent with spaces, not tabs.",
    "\u00a0": "It holds a no-break space: type an ordinary one.",
    r"\w:[^\s/]": "A colon needs a space after it.",
    "```": "Remove the lines with ```, which only mark the text as code.",
    "：": "It holds a full-width colon: type an ordinary one.",
}


class _Constructor(SafeConstructor):
    """Numbers and truth values remember their spelling. Dates are text."""

    def construct_spelled(self, node: ScalarNode) -> Any:
        return spelled(SafeConstructor.yaml_constructors[node.tag](self, node), node.value)


for _kind in ("int", "float", "bool"):
    _Constructor.add_constructor(TAG + _kind, _Constructor.construct_spelled)
for _kind in ("timestamp", "value"):  # a value is a lone "="
    _Constructor.add_constructor(TAG + _kind, _Constructor.construct_scalar)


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
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    yaml.max_depth = MAX_DEPTH + 2  # `_collections` refuses less, and names the line
    try:
        with warnings.catch_warnings(action="ignore"):
            root = yaml.compose(text)
            for node in _collections(root, source):
                _check_commas(node, source)
                _make_keys_text(node)
            return root and yaml.constructor.construct_document(root)
    except InputError:
        raise
    except MaxDepthExceededError:
        raise InputError(f"{source} is {_TOO_DEEP}.") from None
    except YAMLError as error:
        raise InputError(_explain(error, text, source)) from None
    except (ValueError, TypeError, AssertionError) as error:  # an impossible number, key or version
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


def _children(node: Node) -> list[Node]:
    return list(chain(*node.value) if isinstance(node, MappingNode) else node.value)


def _collections(root: Node | None, source: str) -> list[Node]:
    """The lists and mappings. Checks the limits with aliases written out, and builds no value."""
    nodes = [(root, 1)] if root else []
    for node, depth in nodes:  # the list grows as it is walked
        if isinstance(node, ScalarNode):
            continue
        if depth > MAX_DEPTH:
            where = f"{source}, line {node.start_mark.line + 1}"
            raise InputError(f"{where}: values are {_TOO_DEEP}, or an alias is inside itself.")
        nodes += ((child, depth + 1) for child in _children(node))
        if len(nodes) > MAX_VALUES:
            raise InputError(f"{source} is over the limit of {MAX_VALUES:,} values, with aliases.")
    return list(dict.fromkeys(node for node, _ in nodes if not isinstance(node, ScalarNode)))


def _make_keys_text(node: Node) -> None:
    for index, (key, value) in enumerate(node.value if isinstance(node, MappingNode) else ()):
        if isinstance(key, ScalarNode) and key.tag != f"{TAG}merge":
            text = ScalarNode(f"{TAG}str", key.value, key.start_mark, key.end_mark)
            node.value[index] = (text, value)


def _check_commas(node: Node, source: str) -> None:
    """Between brackets or braces every comma parts two values, so [10,000] is 10 and 0."""
    pairs = list(pairwise(_children(node))) if cast(CollectionNode, node).flow_style else []
    tight = [(a, b) for a, b in pairs if b.start_mark.index == a.end_mark.index + 1]
    numbers = [int(each.value) for each in chain(*tight) if str(each.value).isdecimal()]
    is_rising = len(numbers) == 2 * len(pairs) > 2 and numbers == sorted(numbers)  # [1,10,100]
    for first, second in tight:
        if not first.tag == second.tag == f"{TAG}int":
            continue
        typed = f"{first.value},{second.value}"
        if not re.fullmatch(r"[1-9]\d{0,2},\d{3}", typed):
            continue
        where, whole = f"{source}, line {first.start_mark.line + 1}", typed.replace(",", "")
        if isinstance(node, MappingNode) or second.value.startswith("0"):
            raise InputError(
                f"{where}: {second.value} looks like part of a number with a thousands comma, but "
                f"a comma parts two values here. Write numbers without commas, such as {whole}."
            )
        # [64,128] leaves no doubt either.
        if len(tight) < len(pairs) or (typed.endswith("00") and not is_rising):
            _log.warning(
                "%s: %s is ambiguous, and is read as two numbers. Write %s for one number, or "
                "put a space after the comma.",
                where,
                typed,
                whole,
            )
