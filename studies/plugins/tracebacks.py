"""Turns a failure into the line of the plug-in that caused it, and what to do about it."""

import ast
import inspect
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import decode_source
from pathlib import Path

from disbench.benchmark.errors import InputError

_NO_PYTHON_VALUES = (
    "In `losses` the strength is a tensor, as is batch.step, and one call serves a whole stack. "
    "Replace `if`, `min` and `max` with torch.where or clamp, and math.* with torch.*; "
    "leave out .item(), float() and .numpy()."
)
# Words of a library's message → what they mean for a plug-in's author.
_ADVICE = {
    "data-dependent control flow": _NO_PYTHON_VALUES,
    "calling .item()": _NO_PYTHON_VALUES,
    "doesn't have storage": _NO_PYTHON_VALUES,
    "Use tensor.detach().numpy()": _NO_PYTHON_VALUES,
    "dynamic shape": "Shapes may not depend on values. Multiply by a mask instead of indexing.",
    "vmap: inplace": "Write x = x + y, not x += y, where x was made by torch.zeros or the like.",
    "does not require grad": "The loss reaches no weight. Look for detach() and no_grad().",
    "requires_grad flags of leaf": (
        "Freeze a weight when its network is built. Inside `losses`, use detach() or no_grad()."
    ),
    "A non-annotated attribute": (
        "Give each setting a type, as in `beta: float = 4`. A method can declare `label` and "
        "`supervision`, and a metric `label`, `kind`, `range` and `higher_is_better`."
    ),
    "overridden by a non-annotated": "Repeat the setting's type, as in `latent_dim: int = 4`.",
    "Instance is frozen": "Settings cannot change. Keep state in a network's buffers.",
    "meta": (
        "Tensors must stay on the run's device. Make new ones with device=images.device, keep "
        "constants with register_buffer, and read no value with .item(), .cpu() or `if`. "
        "Build new modules each time: for a global backbone, use copy.deepcopy(backbone)."
    ),
}
_sources: dict[str, tuple[Path, bytes]] = {}  # by module name


class Broken(Exception):
    """A contract does not hold. `culprit` is the function or class that the author should read."""

    def __init__(self, message: str, culprit: object = None) -> None:
        super().__init__(message)
        self.culprit = culprit


def remember_source(module: str, path: Path, source: bytes) -> None:
    _sources[module] = (path, source)


def source_of(module: str) -> bytes | None:
    return _sources[module][1] if module in _sources else None


def explain(error: BaseException, *suspects: object, advise: bool = True) -> str:
    """`suspects` are functions or classes, for when the error passed through no plug-in's line."""
    text = str(error).strip()
    if not isinstance(error, Broken | InputError):
        advice = next((each for words, each in _ADVICE.items() if advise and words in text), "")
        first_line = text.partition("\n")[0]
        # What follows their first sentence is advice for the libraries' own users.
        if first_line.startswith(("vmap:", "A non-annotated attribute")):
            first_line = first_line.partition(". ")[0]
        text = f"{type(error).__name__}: {first_line:.300}\n{advice}".strip()
    places = map(_definition, (getattr(error, "culprit", None), *suspects))
    if place := _raised_at(error) or next(filter(None, places), None):
        path, source = _sources[place[0]]
        code = "".join(decode_source(source).split("\n")[place[1] - 1 : place[1]])
        return f"{path}, line {place[1]}: {code.strip():.120}\n{text}"
    return text


@contextmanager
def explaining_plugin_errors() -> Iterator[None]:
    """What a plug-in's own code raises becomes an InputError. Other errors pass as they are."""
    try:
        yield
    except Exception as error:
        if _raised_at(error) is None and not isinstance(error, Broken):
            raise
        raise InputError(explain(error)) from None


def _raised_at(error: BaseException) -> tuple[str, int] | None:
    frames = traceback.walk_tb(error.__traceback__)
    places = [(frame.f_globals.get("__name__", ""), line) for frame, line in frames]
    return next((place for place in reversed(places) if place[0] in _sources), None)


def _definition(thing: object) -> tuple[str, int] | None:
    module = getattr(thing, "__module__", "")
    if module not in _sources:
        return None
    if inspect.isroutine(thing):
        function = inspect.unwrap(thing)
        return module, function.__code__.co_firstlineno
    name = (thing if isinstance(thing, type) else type(thing)).__name__
    nodes = ast.walk(ast.parse(_sources[module][1]))
    lines = (node.lineno for node in nodes if isinstance(node, ast.ClassDef) and node.name == name)
    return module, next(lines, 1)
