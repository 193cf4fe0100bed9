"""The usual names of columns, in their plain form."""

import re

# These win over the rest.
FILE_COLUMNS = ("file", "filename", "file_name", "path", "image")
_FILE = re.compile(
    r"(image|img|im|picture|pic|photo|frame|file|f|sample)s?_?(file_?)?(id|name|path|file|key)?s?"
    r"|(rel|relative|full)_?path|paths|names?|ids?"
)


def is_file_column(name: str) -> bool:
    """Whether a table of labels may name its images in a column of this name."""
    return name in FILE_COLUMNS or (name != "f" and bool(_FILE.fullmatch(name)))
