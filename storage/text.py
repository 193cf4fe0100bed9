"""The rules for names and free text that users give and the workspace stores."""

import re
from typing import Annotated

from pydantic import BeforeValidator

STUDY_NAME = re.compile(r"[^\W_][\w.-]{0,63}")  # it becomes a folder's name


def storable(text: str) -> str:
    """Replace characters that a database refuses, since they would stop every later collection."""
    return text.encode(errors="replace").decode().replace("\0", "?")


FreeText = Annotated[str, BeforeValidator(lambda text: storable(str(text)))]
