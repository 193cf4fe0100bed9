"""Errors that the user can mend, and the wording they share."""

from collections.abc import Iterable

from disbench.suggestions import closest


class InputError(ValueError):
    """Bad input. The message gives the value, the valid choices and the next step."""


def unknown_name(kind: str, name: object, choices: Iterable[str]) -> str:
    """A message for a name that is not among `choices`."""
    choices = sorted(choices)
    close = closest(name, choices)
    hint = f" Did you mean {close!r}?" if close else ""
    return f"unknown {kind} {name!r}.{hint} Choose from: {', '.join(choices) or '(none)'}."
