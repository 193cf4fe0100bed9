"""Turns one run of a finished stack into its folder under runs/."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from disbench.benchmark.datasets.base import ImageSet
from disbench.benchmark.methods.model import Model
from disbench.benchmark.scoring.inference import Inference, NonFiniteRepresentation
from disbench.benchmark.scoring.representation import CONSTANTS
from disbench.benchmark.training.stack import Stack
from disbench.storage.workspace.checkpoints import drop_checkpoints
from disbench.storage.workspace.files import write_parquet
from disbench.storage.workspace.pictures import write_pictures
from disbench.storage.workspace.results import (
    CURVES,
    PICTURES,
    REPRESENTATION,
    WEIGHTS,
    Result,
    RunRow,
    publish,
)
from disbench.storage.workspace.tensors import write_tensors
from disbench.studies.job.attempt import Attempt
from disbench.studies.job.drawing import draw_pictures

_log = logging.getLogger(__name__)


def publish_run(
    attempt: Attempt, run: RunRow, stack: Stack, index: int, data: ImageSet
) -> Inference | None:
    """Returns the model with what it has encoded, if this attempt's weights were kept."""
    weights = {name: weight.cpu().numpy() for name, weight in stack.final_weights(index).items()}
    diverged_step = stack.history.diverged_at(stack.step)[index]
    inference = table = None
    if diverged_step is None:
        inference = Inference.of(stack.runs[index], weights, data)
        with suppress(NonFiniteRepresentation):
            if all(np.isfinite(weight).all() for weight in weights.values()):
                table = inference.table()
        if table is None:  # the very last update ruined it
            diverged_step = stack.step

    def write_files(folder: Path) -> None:
        _write_columns(folder / CURVES, stack.history.curves(index))
        if table is not None:
            assert inference and isinstance(inference.model, Model)
            write_tensors(folder / WEIGHTS, weights)
            factors = {"factor_names": data.factor_names, "factor_sizes": data.factor_sizes}
            _write_columns(folder / REPRESENTATION, table.to_columns(), factors)
            if sheets := draw_pictures(inference.model, data, table):
                write_pictures(folder / PICTURES, sheets)

    result = Result(
        run=run,
        status="done" if diverged_step is None else "diverged",
        diverged_step=diverged_step,
        attempt_id=attempt.id,
    )
    first = publish(attempt.workspace, result, write_files)
    drop_checkpoints(attempt.workspace, run.run_id)
    attempt.saved()
    _log.info("Run %s: %s.", run.run_id, result.status if first else "another job was first")
    return inference if first else None


def _write_columns(
    path: Path, columns: Mapping[str, Any], header: Mapping[str, Any] | None = None
) -> None:
    repetitive = [name for name in columns if columns[name].dtype.kind != "f" or name in CONSTANTS]
    write_parquet(path, pa.table(dict(columns)), header, use_dictionary=repetitive)
