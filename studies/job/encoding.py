"""An encoder's run: load it, store its table, and score that. Nothing is trained."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from disbench.benchmark.datasets.base import ImageSet
from disbench.benchmark.encoders.running import LoadedEncoder
from disbench.benchmark.encoders.weights import weights_hash
from disbench.benchmark.errors import InputError
from disbench.benchmark.scoring.inference import Inference
from disbench.storage.errors import StorageError
from disbench.storage.workspace.arrays import write_tensors
from disbench.storage.workspace.results import REPRESENTATION, WEIGHTS, Result, RunRow, publish
from disbench.storage.workspace.steps import drop_training_files
from disbench.studies.identity import restore_encoder
from disbench.studies.job.attempt import TRAINING_SHARE, Attempt, failure_of
from disbench.studies.job.faults import NodeFault, is_fault
from disbench.studies.job.stopping import Stopped
from disbench.studies.job.tables import write_table
from disbench.studies.plugins.weights import recorded_weights

_log = logging.getLogger(__name__)


def load_encoder(attempt: Attempt, settings: Mapping[str, Any], data: ImageSet) -> LoadedEncoder:
    """Refuses weights other than those in the run's id."""
    name, planned = settings["encoder"]["name"], settings.get("weights", {})
    recorded = recorded_weights(attempt.workspace)
    if not recorded.keys() >= set(planned.values()):
        raise InputError(
            f"the weights of {name} are not on record. Run a study file that names the encoder."
        )
    encoder = restore_encoder(settings, {key: recorded[each] for key, each in planned.items()})
    for key, path in encoder.weight_paths().items():
        if not path.exists():  # it was there at the launch, so another node may see it
            raise NodeFault(f"the node does not see the weights of {name} in {path}")
        if weights_hash(encoder, path) != planned[key]:
            raise InputError(
                f"the weights of {name} in {path} are not the ones that were planned. Restore "
                "them, or run the study again to plan for the new ones."
            )
    return LoadedEncoder(encoder, settings["seed"], data, attempt.stop.check)


def encode_run(attempt: Attempt, run: RunRow, data: ImageSet) -> Inference | None:
    """Publishes the run, or notes its failure. Returns what it has encoded, if that was kept."""
    _log.info("Run %s: encoding with %s.", run.run_id, run.method)
    attempt.progress(run.run_id, 0)
    try:
        projection, inference = load_encoder(attempt, run.settings, data).fit()
        table = inference.table()
    except (Stopped, InputError, StorageError):
        raise
    except Exception as error:
        if is_fault(error):
            raise
        _log.exception("Encoding failed.")
        attempt.failures.append(failure_of(run.run_id, None, error))
        return None

    def write_files(folder: Path) -> None:
        write_tensors(folder / WEIGHTS, projection)
        factors = {"factor_names": data.factor_names, "factor_sizes": data.factor_sizes}
        write_table(folder / REPRESENTATION, table, factors)

    measured = run.model_copy(update={"latent_dim": table.mean.shape[1]})
    result = Result(run=measured, status="done", attempt_id=attempt.id)
    first = publish(attempt.workspace, result, write_files)
    drop_training_files(attempt.workspace, run.run_id)
    attempt.saved()
    attempt.progress(run.run_id, TRAINING_SHARE)
    return inference if first else None
