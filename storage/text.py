"""The rules for names and free text that users give and the workspace stores."""

import re
import unicodedata
from typing import Annotated

from pydantic import BeforeValidator

STUDY_NAME = re.compile(r"[^\W_][\w.-]{0,63}")  # it becomes a folder's name


def study_name(typed: str) -> str:
    """Joins each accent to its letter. A name that is valid as typed may be stored, so it stays."""
    return typed if STUDY_NAME.fullmatch(typed) else unicodedata.normalize("NFC", typed)


def name_order(name: str) -> tuple[str, str]:
    """Sorts as a reader would: "set2" before "set10", and "alpha" before "Beta"."""
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(20), name.casefold()), name


def storable(text: str) -> str:
    """Replace characters that a database refuses, since they would stop every later collection."""
    return text.encode(errors="replace").decode().replace("\0", "?")


FreeText = Annotated[str, BeforeValidator(lambda text: storable(str(text)))]
