"""A user's SQL, from Python."""

import os
import warnings

import pandas as pd

from disbench.interrupts import interruptible
from disbench.storage.index.sql import run_query
from disbench.storage.workspace.folder import Workspace


def query(sql: str, workspace: str | os.PathLike[str] | None = None) -> pd.DataFrame:
    """The answer to one read-only SELECT. `workspace` defaults as on the command line."""
    answer = interruptible(run_query)(Workspace.locate(workspace), sql)
    for warning in answer.warnings:
        warnings.warn(warning, stacklevel=2)
    return pd.DataFrame(answer.rows, columns=answer.columns)
