"""Turns one run of a finished stack into its folder under runs/: weights, table and pictures."""

import logging
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from disbench.benchmark.datasets.base import ImageSet
from disbench.benchmark.datasets.distribution import held_out_of
from disbench.benchmark.methods.base import Model
from disbench.benchmark.randomness import Streams, stable_hash
from disbench.benchmark.scoring.inference import Inference, NonFiniteRepresentation
from disbench.benchmark.scoring.representation import Representation
from disbench.benchmark.training.stack import Stack
from disbench.storage.workspace.arrays import Sheet, write_pictures, write_tensors
from disbench.storage.workspace.files import write_parquet
from disbench.storage.workspace.results import (
    CURVES,
    OPTIMIZER,
    PICTURES,
    REPRESENTATION,
    WEIGHTS,
    Result,
    RunRow,
    publish,
)
from disbench.storage.workspace.steps import drop_training_files, pack_snapshots
from disbench.studies.job.attempt import Attempt
from disbench.studies.job.checkpoints import as_arrays
from disbench.studies.job.tables import write_table

_COLUMNS = 8
_FRAMES = 9
_MAX_LATENTS = 10
_MAX_SIDE = 64  # larger images are shrunk, to bound a run's size on disk
_log = logging.getLogger(__name__)


def publish_run(
    attempt: Attempt, run: RunRow, stack: Stack, index: int, data: ImageSet
) -> Inference | None:
    """Returns the model with what it has encoded, if this attempt's weights were kept."""
    weights = as_arrays(stack.final_weights(index))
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
        write_parquet(folder / CURVES, pa.table(stack.history.curves(index)), use_dictionary=False)
        pack_snapshots(attempt.workspace, run.run_id, folder)
        if table is not None:
            assert inference and isinstance(inference.model, Model)
            write_tensors(folder / WEIGHTS, weights)
            if "optimizer" in attempt.spec.keep:
                write_tensors(folder / OPTIMIZER, as_arrays(stack.run_state(index)))
            factors = {"factor_names": data.factor_names, "factor_sizes": data.factor_sizes}
            write_table(folder / REPRESENTATION, table, factors)
            if sheets := draw_pictures(inference.model, data, table):
                write_pictures(folder / PICTURES, sheets)

    result = Result(
        run=run,
        status="done" if diverged_step is None else "diverged",
        diverged_step=diverged_step,
        attempt_id=attempt.id,
    )
    first = publish(attempt.workspace, result, write_files)
    drop_training_files(attempt.workspace, run.run_id)
    attempt.saved()
    _log.info("Run %s: %s.", run.run_id, result.status if first else "another job was first")
    return inference if first else None


@torch.inference_mode()
def draw_pictures(model: Model, data: ImageSet, table: Representation) -> dict[str, Sheet]:
    """Every run on a dataset is shown the same images. Vectors have no pictures."""
    channels, height, _ = data.shape
    if height == 1 or channels not in (1, 3):
        return {}
    random = Streams.of(stable_hash("pictures"), data.device)

    def some(images: ImageSet) -> Tensor:
        return images.images(images.draw(random, "rows", (_COLUMNS,)), random).contiguous()

    def reconstructed(images: Tensor) -> Sheet:
        return _sheet(torch.cat([images, model.reconstruct(images)]), ["image", "reconstruction"])

    images = some(data)
    codes = model.encode(images)[0]
    sheets = {
        "reconstructions": reconstructed(images),
        "samples": _sheet(model.generate(2 * _COLUMNS, random), ["", ""]),
        "traversals": _traversals(model, codes[0], table),
    }
    if held_out := held_out_of(data):
        sheets["held_out"] = reconstructed(some(held_out))
    if codes.shape[1] == 2 and not model.discrete_latents:  # ±2 would miss most of a codebook
        steps = torch.linspace(-2, 2, _FRAMES, device=data.device)
        plane = torch.cartesian_prod(steps, steps).flip(1)  # the first latent runs rightwards
        sheets["plane"] = _sheet(model.decode(plane), [f"{step:g}" for step in steps.tolist()])
    return sheets


def _traversals(model: Model, code: Tensor, table: Representation) -> Sheet:
    """The latents whose means vary most, each from its 1st to its 99th percentile."""
    latents = np.argsort(-table.mean.var(axis=0), kind="stable")[:_MAX_LATENTS]
    codes = code.repeat(len(latents), _FRAMES, 1)
    for row, latent in enumerate(latents):
        low, high = np.quantile(table.mean[:, latent], [0.01, 0.99])
        codes[row, :, latent] = torch.linspace(low, high, _FRAMES, device=code.device)
    return _sheet(model.decode(codes.flatten(0, 1)), [f"z{latent}" for latent in latents])


def _sheet(images: Tensor, row_labels: list[str]) -> Sheet:
    shrink = -(-max(images.shape[2:]) // _MAX_SIDE)
    images = torch.nn.functional.avg_pool2d(images.float(), shrink, ceil_mode=True)
    pixels = (images.nan_to_num().clamp(0, 1) * 255).round().to(torch.uint8).permute(0, 2, 3, 1)
    return Sheet(pixels.unflatten(0, (len(row_labels), -1)).cpu().numpy(), row_labels)
