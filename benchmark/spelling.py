"""Numbers and truth values that remember how they were typed.

In a file, 0012 may be a number or an account's name. Only the setting that receives it can tell.
"""

import json
import logging
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from types import NoneType
from typing import Any, get_args

from pydantic.fields import FieldInfo

from disbench.benchmark.errors import InputError

AS_TYPED = object()  # marks a field whose content other settings read later
_GROUPED = re.compile(r"[1-9]\d{0,2}([.,'’\s])\d{3}(\1\d{3})*")
_log = logging.getLogger(__name__)


class _Spelled:
    value: Any
    text: str
    warned = False  # one value of a file is read for each point of the other axes

    def __repr__(self) -> str:
        return self.text


class _SpelledInt(_Spelled, int):
    """Also holds truth values, since bool has no subclasses."""


class _SpelledFloat(_Spelled, float):
    pass


def spelled(value: float, text: str) -> Any:
    """The value itself, if `as_text` would give the text back anyway."""
    if json.dumps(value) == text:
        return value
    kept = _SpelledFloat(value) if isinstance(value, float) else _SpelledInt(value)
    kept.value, kept.text = value, text
    return kept


def plain(given: Any) -> Any:
    """With ordinary numbers and truth values, at any depth."""
    return _each(given, lambda one: one.value if isinstance(one, _Spelled) else one)


def as_text(given: Any) -> Any:
    """With each number and truth value as it was typed, at any depth."""
    return _each(given, _text)


def _text(one: Any) -> Any:
    if isinstance(one, _Spelled):
        return one.text
    return json.dumps(one) if isinstance(one, int | float) else one


def _each(given: Any, change: Callable[[Any], Any]) -> Any:
    if type(given) is dict:
        return {key: _each(value, change) for key, value in given.items()}
    return [_each(item, change) for item in given] if type(given) is list else change(given)


def may_be_none(field: FieldInfo) -> bool:
    return field.annotation is Any or any(part in (None, NoneType) for part in _parts(field))


def as_meant(given: Any, field: FieldInfo, key: str) -> Any:
    """Text if the field holds only text, and otherwise plain values. Errors name `key`."""
    parts = list(_parts(field))
    if AS_TYPED in parts:
        return given
    kinds = {part if isinstance(part, type) else type(part) for part in parts}  # a Literal's too
    if kinds & {str, Path} and not kinds & {int, float, bool, Any, dict}:
        return as_text(given)
    if kinds & {int, float} and not {str, Any} & {part for part in parts if isinstance(part, type)}:
        _each(given, lambda one: _check_separators(one, float in kinds, key))
    return plain(given)


def _parts(field: FieldInfo) -> Iterator[Any]:
    """The types and literal values in its annotation, and the mark AS_TYPED."""
    waiting = [field.annotation]
    for part in waiting:  # the list grows as it is walked
        marks = getattr(part, "__metadata__", None)  # of an Annotated
        yield from (mark for mark in marks or () if mark is AS_TYPED)
        waiting += [part.__origin__] if marks else get_args(part)  # type: ignore[union-attr]
        yield getattr(part, "__origin__", part)
    yield from (mark for mark in field.metadata if mark is AS_TYPED)


def _check_separators(given: Any, takes_fractions: bool, key: str) -> None:
    text = str(_text(given))
    if re.fullmatch(r"0\d\d", text):
        raise InputError(
            f"{key}: {text} looks like part of a number with a thousands comma. Write numbers "
            "without commas or leading zeros, such as 1000."
        )
    if not _GROUPED.fullmatch(text):
        return
    whole = re.sub(r"\D", "", text)
    if not (takes_fractions and re.fullmatch(r"\d+\.\d+", text)):
        raise InputError(
            f"{key} is {text}, which is ambiguous. Write a number without thousands separators, "
            f"as in {whole}. Write a fraction as 0.5, and several values as [1, 2]."
        )
    if text.endswith("00") and not getattr(given, "warned", False):
        message = "%s is %s, which is read as %g. If you mean %s, write it without the point."
        _log.warning(message, key, text, float(text), whole)
        if isinstance(given, _Spelled):
            given.warned = True
