"""disbench.load_run: one stored run. Only its encoder and decoder import torch."""

import copy
import os
from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd

from disbench.api.scores import Named, as_input_errors, as_warnings, score_columns, table_metrics
from disbench.benchmark.errors import InputError
from disbench.benchmark.scoring.representation import CONSTANTS
from disbench.lazy import lazy_import
from disbench.storage.errors import DamagedFile, StorageError
from disbench.storage.exchange.codes.columns import read_columns
from disbench.storage.index import run_details
from disbench.storage.index.collector import reading
from disbench.storage.index.run_details import PARTS, RunFiles
from disbench.storage.workspace.arrays import read_tensors
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.results import (
    CURVES,
    REPRESENTATION,
    SNAPSHOTS,
    WEIGHTS,
    is_encoder_run,
    read_result,
)
from disbench.storage.workspace.steps import read_snapshot

if TYPE_CHECKING:
    from disbench.studies import trained
else:  # it imports torch
    trained = lazy_import("disbench.studies.trained")

_SCORE_COLUMNS = ("representation", "metric", "value", "reason", "version", "settings", "data")
_FINISHED = ("done", "diverged")


class Run:
    """A run as it stood when `load_run` read it."""

    def __init__(
        self,
        details: run_details.RunDetails,
        files: RunFiles,
        workspace: Workspace,
        step: int | None = None,
    ) -> None:
        self._details, self._files, self._workspace = details, files, workspace
        self._step = step  # of a snapshot

    def __repr__(self) -> str:
        run = self._details
        state = run.status if self._step is None else f"at step {self._step:,}"
        return f"<Run {run.run_id}: {run.method} on {run.dataset}, seed {run.seed}, {state}>"

    @property
    def run_id(self) -> str:
        return self._details.run_id

    @property
    def status(self) -> str:
        return self._details.status

    @property
    def settings(self) -> dict[str, Any]:
        return copy.deepcopy(self._details.settings)

    @property
    def scores(self) -> pd.DataFrame:
        """A row per stored score. Studies that set a metric differently each add their own."""
        run = self._details
        at_step = [each for each in run.evaluations if each.step == self._step]
        rows = [
            asdict(s) | {"data": s.data} for s in (run.scores if self._step is None else at_step)
        ]
        return pd.DataFrame(rows, columns=_SCORE_COLUMNS).astype({"value": float})

    @property
    def dataset(self) -> dict[str, dict[str, Any]]:
        """{name: settings}, as `score_encoder` takes it."""
        if "imported" in self._details.settings:
            raise StorageError(f"run {self.run_id} was imported, so its dataset is only a name.")
        stored = self.settings["dataset"]
        own = {k: v for k, v in stored.items() if k not in ("name", "version", "fingerprint")}
        return {stored["name"]: own}

    @property
    def encoder(self) -> "trained.Encoder":
        """Images [B, C, H, W] → (mean, logvar), each [B, latents]. `logvar` may be None."""
        return self._networks[0]

    @property
    def decoder(self) -> "trained.Decoder":
        """Latents [B, latents] → the expected images, [B, C, H, W]."""
        return self._networks[1]

    def curves(self) -> pd.DataFrame:
        """`step`, and a column per loss term. While the run trains, each call reads them anew."""
        if (curves := self._files.curves(self.run_id)) is not None:
            return curves
        if self.status != "running":
            self._require(CURVES)  # says why there are none
        return pd.DataFrame({"step": []}, dtype=int)

    def representation(self) -> pd.DataFrame:
        """The stored table. `attrs["factor_names"]` names its factors."""
        self._require(REPRESENTATION)
        return self._files.representation(self.run_id)

    def score(
        self,
        metrics: Named | Sequence[Named] | None = None,
        *,
        representation: Literal["mean", "sampled"] = "mean",
    ) -> dict[str, float | None]:
        """`disbench.score` of the stored table, with its prior and noise. Nothing is stored."""
        chosen = table_metrics(metrics, representation)
        table = self._require(REPRESENTATION)
        with as_warnings() as warn, as_input_errors():
            columns = read_columns(table, CONSTANTS, warn)
            return score_columns(columns, chosen, representation, warn)

    @cached_property
    def _networks(self) -> tuple["trained.Encoder", "trained.Decoder"]:
        if self._step is None:
            weights = read_tensors(self._require(WEIGHTS))[0]
        else:
            try:
                weights = read_snapshot(self._workspace, self.run_id, self._step)
            except (DamagedFile, FileNotFoundError) as error:
                raise self._lost(SNAPSHOTS, error) from None
        return trained.load_networks(self._workspace, self._details.settings, weights)

    def _require(self, name: str) -> Path:
        """The path of one of the result's files, after checking that it has not changed."""
        run = self._details
        self._workspace.require()
        if "imported" in run.settings:
            reason = "only its scores were imported"
        elif is_encoder_run(run.settings) and name != REPRESENTATION:
            reason = (
                f"{run.method} is an encoder, which is loaded and not trained. Its codes are in "
                "representation()"
            )
        elif self._step is not None and name == REPRESENTATION:
            reason = (
                f"a snapshot holds only weights. To score step {self._step:,}, "
                "use disbench.score_encoder(run.encoder, run.dataset)"
            )
        elif run.status not in _FINISHED:
            causes = f" ({'; '.join(run.failures)})" if run.failures else ""
            when = "it has begun to train" if name == CURVES else "it is done"
            reason = f"its status is {run.status}{causes}. Once {when}, load it again"
        elif self._holds(name):
            return self._workspace.run(run.run_id) / name
        elif run.status == "done" and run.origin:
            reason = f"it came from {run.origin} without it. See `disbench export --with`"
        elif run.status == "done":
            reason = "`disbench clean` has removed it"
        else:
            reason = f"it diverged at step {run.diverged_step}. Its curves() show how"
        raise StorageError(f"run {run.run_id} has no {PARTS[name]}: {reason}.")

    def _holds(self, name: str) -> bool:
        if self._details.origin and not self._workspace.run(self.run_id).exists():
            return False
        try:
            result = read_result(self._workspace, self.run_id, checksums=True, only=[name])
        except DamagedFile as damage:
            raise self._lost(name, damage) from None
        return name in result.files

    def _lost(self, name: str, cause: Exception) -> StorageError:
        return StorageError(
            f"run {self.run_id} has lost its {PARTS[name]}: {cause}. Restore the file, or delete "
            "its folder and run the study again."
        )


def load_run(
    run_id: str, *, step: int | None = None, workspace: str | os.PathLike[str] | None = None
) -> Run:
    """The run whose id is, or begins with, `run_id`. With `step`, its snapshot at that step."""
    if not isinstance(run_id, str) or not run_id.strip():
        raise InputError(f"run_id is {run_id!r:.60}. Give one run's id, or its first characters.")
    if isinstance(step, bool) or not isinstance(step, Integral | None):
        raise InputError(f"step is {step!r:.60}, but should be a whole number, such as 10000.")
    place = Workspace.locate(workspace)
    with reading(place) as db:
        details, files = run_details.load_run(place, db, run_id)
    if step is None or (step == details.steps and details.status == "done"):
        return Run(details, files, place)
    if step not in details.snapshots:
        raise StorageError(f"run {details.run_id} has no snapshot at step {step}. {_kept(details)}")
    return Run(details, files, place, int(step))


def _kept(run: run_details.RunDetails) -> str:
    if run.steps is None:
        return "Only its scores were imported."
    if is_encoder_run(run.settings):
        return "An encoder is not trained."
    has_last = run.status == "done" and WEIGHTS not in run.lost
    steps = ", ".join(map(str, run.snapshots + [run.steps] * has_last)) or "none"
    if SNAPSHOTS in run.lost:
        return f"Its file {SNAPSHOTS} is missing or damaged. The steps that are left: {steps}."
    return (
        f"The steps that are kept: {steps}. "
        "A study with `keep: [snapshots]` keeps those under `evaluate`."
    )
