"""What the index needs from a result's Parquet files. run.json repeats it for speed."""

import math
from contextlib import suppress
from pathlib import Path

from disbench.storage.errors import DamagedFile
from disbench.storage.workspace.files import read_header, read_parquet


def read_loss_terms(curves: Path) -> dict[str, float]:
    """Each term's mean over the last window of training. Empty if the file is lost."""
    with suppress(FileNotFoundError, DamagedFile):
        table, _ = read_parquet(curves)
        for last in table.slice(max(len(table) - 1, 0)).to_pylist():
            terms = {name: value for name, value in last.items() if name != "step"}
            return {n: v for n, v in terms.items() if isinstance(v, float) and math.isfinite(v)}
    return {}


def read_factor_names(representation: Path) -> list[str]:
    """Empty if the file is lost."""
    with suppress(FileNotFoundError, DamagedFile):
        return list(read_header(representation).get("factor_names", []))
    return []
