"""The one rule for "Did you mean". It lies here so that every part may import it."""

import difflib
import re
from collections.abc import Iterable


def closest(name: object, choices: Iterable[str]) -> str | None:
    """The choice that `name` may be a misspelling of. Case and separators do not count."""
    typed = _letters(str(name))
    by_letters = {_letters(choice): choice for choice in sorted(choices)}
    close = difflib.get_close_matches(typed, by_letters, n=1, cutoff=0.75)
    # Swapped letters fall below the cutoff in a short name, such as mgi for mig.
    close = close or [each for each in by_letters if sorted(each) == sorted(typed)]
    return by_letters[close[0]] if close else None


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
