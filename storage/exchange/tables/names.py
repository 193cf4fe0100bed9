"""How a table of labels shows which column names its images."""

import re

from disbench.storage.exchange.tables.table import Column

IMAGE_SUFFIX = re.compile(r"(?i)\.(png|jpe?g|bmp|gif|tiff?|webp|p[gp]m)$")
# These win over the rest.
FILE_COLUMNS = ("file", "filename", "file_name", "path", "image")
_FILE = re.compile(
    r"(image|img|im|picture|pic|photo|frame|file|f|sample)s?_?(file_?)?(id|name|path|file|key)?s?"
    r"|(rel|relative|full)_?path|paths|names?|ids?|id_code"
)


def is_file_column(name: str) -> bool:
    """Whether a table of labels may name its images in a column of this name."""
    return name in FILE_COLUMNS or (name != "f" and bool(_FILE.fullmatch(name)))


def holds_file_names(column: Column) -> bool:
    return all(map(IMAGE_SUFFIX.search, column.texts()))
