"""disbench.score and disbench.score_encoder."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from disbench.benchmark.components import Settings
from disbench.benchmark.errors import InputError
from disbench.benchmark.scoring.inputs import Kind
from disbench.scoring.arrays import as_table
from disbench.scoring.choice import choose_metrics, values_by_name, warn_of_sample_size
from disbench.scoring.columns import sort_columns
from disbench.scoring.tables import score_table
from disbench.storage.errors import StorageError
from disbench.studies.planning.study_file import Entries
from disbench.studies.plugins.installed import load_installed

Named = str | Mapping[str, Mapping[str, Any]]  # a name, or {name: settings}


class _Arguments(Settings):
    """Metrics and datasets are written as in a study file."""

    metrics: Entries | None
    representation: Kind
    dataset: Entries = []  # noqa: RUF012


def score(
    codes: Any,
    factors: Any,
    *,
    logvar: Any = None,
    split: Any = None,
    metrics: Named | Sequence[Named] | None = None,
    representation: Kind = "mean",
) -> dict[str, float | None]:
    """Scores by name, as `disbench score` gives them for a table. None comes with a warning.

    `codes` and `logvar` are [rows, latents], and `factors` is [rows, factors] or None: NumPy
    arrays, torch tensors or DataFrames. `split` holds "train" or "test" for each row.
    `metrics` is as in a study file, such as ["mig", {"irs": {"quantile": 0.95}}].
    """
    asked = parse_arguments(metrics, representation=representation)
    chosen = choose_metrics(asked.metrics, representation, has_encoder=False)
    notes: list[str] = []
    try:
        columns = sort_columns(as_table(codes, factors, logvar, split), notes.append)
        scores = score_table(columns, chosen, representation, notes.append)
    except StorageError as error:
        raise InputError(str(error)) from None
    values = values_by_name(scores, notes.append)
    warn_of(notes)
    return values


def score_encoder(
    encoder: Callable[[Any], Any],
    dataset: Named | tuple[Any, Any],
    *,
    metrics: Named | Sequence[Named] | None = None,
    representation: Kind = "mean",
    device: Any = "cpu",
) -> dict[str, float | None]:
    """Scores by name, as a run with this encoder would get them. None comes with a warning.

    `encoder` maps a float32 tensor [B, C, H, W] in [0, 1], on `device`, to means or to
    (means, logvars), each [B, latents], as tensors or NumPy arrays. `dataset` and `metrics` are
    as in a study file, such as {"sprites": {"resolution": 32}}. The ELBO needs a decoder, so it
    is left out. `dataset` may also be (images [rows, C, H, W], factors [rows, factors]).
    """
    from disbench.scoring.encoders import score_function
    from disbench.scoring.images import OwnImages, open_dataset, usable_device

    own = dataset if isinstance(dataset, tuple) and len(dataset) == 2 else None
    if not (own or isinstance(dataset, str | Mapping | list)):
        raise InputError(
            f"dataset is a {type(dataset).__name__}. Give a name, {{name: settings}} or "
            "(images, factors); or encode it yourself and call disbench.score."
        )
    asked = parse_arguments(metrics, representation=representation, dataset=[] if own else dataset)
    if not callable(encoder):
        raise InputError(f"encoder is {encoder!r:.60}, but should be a function of images.")
    if not own and len(asked.dataset) != 1:
        raise InputError(f"dataset is {dataset!r:.80}. Give one name, or {{name: settings}}.")
    chosen = choose_metrics(asked.metrics, representation, has_encoder=True)
    notes: list[str] = []
    for metric in chosen:
        given = metric.model_dump(exclude_unset=True)
        warn_of_sample_size(given.get("num_train", 0), given.get("num_test", 0), notes.append)
    place = usable_device(device)
    try:
        images = (
            OwnImages(*own, place, notes.append) if own else open_dataset(*asked.dataset[0], place)
        )
    except StorageError as error:
        raise InputError(str(error)) from None
    values = values_by_name(score_function(encoder, images, chosen, representation), notes.append)
    warn_of(notes)
    return values


def parse_arguments(metrics: Any, **others: Any) -> _Arguments:
    load_installed()
    if isinstance(metrics, str):
        metrics = [name.strip() for name in metrics.split(",")]
    listed = list(metrics) if isinstance(metrics, tuple | set) else metrics
    return _Arguments.parse({"metrics": listed, **others}, "")


def warn_of(notes: list[str]) -> None:
    for note in dict.fromkeys(notes):
        warnings.warn(note, stacklevel=3)
