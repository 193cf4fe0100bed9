"""disbench.load_run: one stored run. Only its encoder and decoder import torch."""

import copy
import os
from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property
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
from disbench.storage.index.run_details import RunFiles
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.results import CURVES, REPRESENTATION, WEIGHTS, read_result

if TYPE_CHECKING:
    from disbench.studies import trained
else:  # it imports torch
    trained = lazy_import("disbench.studies.trained")

_SCORE_COLUMNS = ("representation", "metric", "value", "reason", "version", "settings")
_CONTENTS = {CURVES: "curves", REPRESENTATION: "representation", WEIGHTS: "trained model"}


class Run:
    """A run as it stood when `load_run` read it."""

    def __init__(
        self, details: run_details.RunDetails, files: RunFiles, workspace: Workspace
    ) -> None:
        self._details, self._files, self._workspace = details, files, workspace

    def __repr__(self) -> str:
        run = self._details
        return f"<Run {run.run_id}: {run.method} on {run.dataset}, seed {run.seed}, {run.status}>"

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
        rows = [asdict(score) for score in self._details.scores]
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
        """`step`, and a column per loss term."""
        self._require(CURVES)
        return self._files.curves(self.run_id)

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
        weights = self._require(WEIGHTS)
        return trained.load_networks(self._workspace, self._details.settings, weights)

    def _require(self, name: str) -> Path:
        """The path of one of the run's files, after checking that none of them has changed."""
        run = self._details
        self._workspace.require()
        if "imported" in run.settings:
            reason = "only its scores were imported"
        elif run.status not in ("done", "diverged"):
            causes = f" ({'; '.join(run.failures)})" if run.failures else ""
            reason = f"its status is {run.status}{causes}. Once it is done, load it again"
        elif name in self._verified_files():
            return self._workspace.run(run.run_id) / name
        else:
            reason = f"it diverged at step {run.diverged_step}. Its curves() show how"
        raise StorageError(f"run {run.run_id} has no {_CONTENTS[name]}: {reason}.")

    def _verified_files(self) -> list[str]:
        try:
            return list(read_result(self._workspace, self.run_id, checksums=True).files)
        except DamagedFile as damage:
            raise StorageError(
                f"{damage}. Restore it, or remove its folder and run the study again."
            ) from None


def load_run(run_id: str, *, workspace: str | os.PathLike[str] | None = None) -> Run:
    """The run whose id is, or begins with, `run_id`."""
    if not isinstance(run_id, str) or not run_id.strip():
        raise InputError(f"run_id is {run_id!r:.60}. Give one run's id, or its first characters.")
    place = Workspace.locate(workspace)
    with reading(place) as db:
        return Run(*run_details.load_run(place, db, run_id), place)
