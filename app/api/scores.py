"""`score` and `score_encoder`: join storage's readers of tables to the benchmark's metrics."""

import logging
import os
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from disbench.api.messages import count
from disbench.benchmark.components import Settings, is_shipped
from disbench.benchmark.errors import InputError
from disbench.benchmark.scoring.caveats import drawing_caveats
from disbench.benchmark.scoring.inputs import Kind
from disbench.benchmark.scoring.metric import Metric, Score
from disbench.benchmark.scoring.representation import CONSTANTS, first_non_finite, read_constants
from disbench.benchmark.scoring.standalone.choice import (
    Warn,
    choose_metrics,
    values_by_name,
    warn_of_caveats,
    warn_of_sample_size,
    with_settings,
)
from disbench.benchmark.scoring.standalone.factors import fit_together
from disbench.benchmark.scoring.standalone.tables import UserTable, score_table
from disbench.lazy import lazy_import
from disbench.storage.errors import StorageError
from disbench.storage.exchange.codes.columns import (
    Columns,
    as_table,
    read_columns,
    sort_columns,
    stacked,
)
from disbench.storage.exchange.codes.factors import Factor, read_factor
from disbench.storage.exchange.codes.label_file import read_labelled
from disbench.storage.exchange.tables.table import Column
from disbench.studies.planning.study_file import Entries
from disbench.studies.plugins.installed import load_installed
from disbench.studies.plugins.tracebacks import explaining_plugin_errors
from disbench.studies.yaml_file import parse

if TYPE_CHECKING:
    from disbench.benchmark.datasets import catalog, distribution
    from disbench.benchmark.datasets.base import ImageSet
    from disbench.benchmark.scoring.standalone import encoders
    from disbench.studies.plugins import declarations
else:  # these import torch, which a table does not need
    catalog = lazy_import("disbench.benchmark.datasets.catalog")
    distribution = lazy_import("disbench.benchmark.datasets.distribution")
    encoders = lazy_import("disbench.benchmark.scoring.standalone.encoders")
    declarations = lazy_import("disbench.studies.plugins.declarations")

Scores = dict[str, float | None]
Named = str | Mapping[str, Mapping[str, Any]]  # a name, or {name: settings}

_ROUNDING = 1e-6  # by which a score may pass its bound
_log = logging.getLogger(__name__)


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
    bins: int | None = None,
) -> dict[str, float | None]:
    """Scores by name, as `disbench score` gives them for a table. None comes with a warning.

    `codes` and `logvar` are [rows, latents], and `factors` is [rows, factors] or None: NumPy
    arrays, torch tensors or DataFrames. Codes [rows, tokens, width] count by each token's first
    principal component. `split` holds "train" or "test" for each row.
    `metrics` is as in a study file, such as ["mig", {"irs": {"quantile": 0.95}}].
    `bins` cuts each continuous factor into that many classes.
    `codes` may also be a file's path. `factors` is then None, or the path of a second file.
    """
    chosen = table_metrics(metrics, representation)
    with as_warnings() as warn, as_input_errors():
        columns = _given_columns(codes, factors, logvar, split, warn)
        return score_columns(columns, chosen, representation, warn, bins)


def score_encoder(
    encoder: Callable[[Any], Any],
    dataset: Named | tuple[Any, Any],
    *,
    metrics: Named | Sequence[Named] | None = None,
    representation: Kind = "mean",
    device: Any = "cpu",
    bins: int | None = None,
) -> dict[str, float | None]:
    """Scores by name, as a run with this encoder would get them. None comes with a warning.

    `encoder` maps a float32 tensor [B, C, H, W] in [0, 1], on `device`, to means or to
    (means, logvars), each [B, latents], as tensors or NumPy arrays. `dataset` and `metrics` are
    as in a study file, such as {"sprites": {"resolution": 32}}. The ELBO needs a decoder, so it
    is left out. `dataset` may also be (images [rows, C, H, W], factors [rows, factors]).
    `bins` cuts each continuous one of those factors into that many classes.
    """
    own = dataset if isinstance(dataset, tuple) and len(dataset) == 2 else None
    if not (own or isinstance(dataset, str | Mapping | list)):
        raise InputError(
            f"dataset is a {type(dataset).__name__}. Give a name, {{name: settings}} or "
            "(images, factors); or encode it yourself and call disbench.score."
        )
    asked = _parse_arguments(metrics, representation=representation, dataset=[] if own else dataset)
    if not callable(encoder):
        raise InputError(f"encoder is {encoder!r:.60}, but should be a function of images.")
    if not own and len(asked.dataset) != 1:
        raise InputError(f"dataset is {dataset!r:.80}. Give one name, or {{name: settings}}.")
    chosen = choose_metrics(asked.metrics, representation, has_encoder=True)
    with as_warnings() as warn:
        for metric in chosen:
            given = metric.model_dump(exclude_unset=True)
            warn_of_sample_size(given.get("num_train", 0), given.get("num_test", 0), warn)
        place = encoders.usable_device(device)
        with as_input_errors():
            factors = _read_factors(_own_factors(*own, warn) if own else [], chosen, bins, warn)
            if own:
                kept, chosen = fit_together(factors, chosen, None, warn)
                images: ImageSet = encoders.OwnImages(own[0], kept, place)
            else:
                images = catalog.open_dataset(*asked.dataset[0], place)
        whole = distribution.whole_of(images)
        by_name = dict(zip(whole.factor_names, whole.factors.T, strict=True))
        warn_of_caveats(drawing_caveats(chosen, len(whole), by_name), warn)
        scores = encoders.score_function(encoder, images, chosen, representation)
        return _values(scores, chosen, warn)


def score_file(
    path: Path,
    names: list[str] | None,
    kind: Kind,
    settings: Sequence[str],
    factors: Path | None = None,
    bins: int | None = None,
) -> Scores:
    """`disbench score`, whose `--set` gives the `settings`. What a user should know is logged."""
    chosen = with_settings(table_metrics(names, kind), [*map(_parse_setting, settings)])
    warn = cache(_log.warning)  # each warning once
    columns = _file_columns(path, factors, warn)
    _log.info(
        "%s, %s and %s.",
        count(len(columns.means[0]), "row"),
        count(len(columns.factors), "factor"),
        count(len(columns.means), "latent"),
    )
    with explaining_plugin_errors():
        return score_columns(columns, chosen, kind, warn, bins)


def table_metrics(metrics: Any, representation: Kind) -> list[Metric]:
    asked = _parse_arguments(metrics, representation=representation)
    return choose_metrics(asked.metrics, representation, has_encoder=False)


def score_columns(
    columns: Columns, metrics: Sequence[Metric], kind: Kind, warn: Warn, bins: int | None = None
) -> Scores:
    if kind == "mean" and all(is_shipped(each) and not each.reads_posterior for each in metrics):
        columns = replace(columns, logvars=(), priors=())
    mean, logvar = stacked(columns.means), stacked(columns.logvars) if columns.logvars else None
    if fault := first_non_finite(mean, logvar):
        prefix, latent = fault[1].split("_")
        raise (columns.means if prefix == "mean" else columns.logvars)[int(latent)].fault(
            fault[0], "but its square or variance overflows float32. Correct or remove that row."
        )
    prior = stacked(columns.priors) if columns.priors else None
    if prior is not None and np.isinf(prior).any():
        row, index = np.argwhere(np.isinf(prior))[0]
        raise columns.priors[index].fault(
            row, "but that overflows float32. Correct or remove that row."
        )
    constants = read_constants({column.name: column.numbers() for column in columns.constants})
    is_train = columns.training_rows()
    factors = _read_factors(columns.factors, metrics, bins, warn)
    table = UserTable(factors, mean, logvar, prior, is_train, constants)
    return _values(score_table(table, metrics, kind, warn), metrics, warn)


@contextmanager
def as_warnings() -> Iterator[Warn]:
    """Collects notes. Once the work has succeeded, each is one warning to the user's code."""
    notes: list[str] = []
    yield notes.append
    for note in dict.fromkeys(notes):
        warnings.warn(note, stacklevel=4)


@contextmanager
def as_input_errors() -> Iterator[None]:
    """A fault in an argument is bad input, although it is storage's readers that find it."""
    try:
        yield
    except StorageError as error:
        raise InputError(str(error)) from None


def _parse_arguments(metrics: Any, **others: Any) -> _Arguments:
    load_installed()
    if isinstance(metrics, str):
        metrics = [name.strip() for name in metrics.split(",")]
    listed = list(metrics) if isinstance(metrics, tuple | set) else metrics
    return _Arguments.parse({"metrics": listed, **others}, "")


def _parse_setting(setting: str) -> tuple[str, Any]:
    path, _, text = setting.partition("=")
    if not (path.strip().rpartition(".")[2] and text.strip()):
        raise InputError(f"--set {setting!r} is not KEY=VALUE. Example: --set num_train=1000")
    return path, parse(text, f"--set {path}")


def _given_columns(codes: Any, factors: Any, logvar: Any, split: Any, warn: Warn) -> Columns:
    is_file, has_label_file = (isinstance(each, str | os.PathLike) for each in (codes, factors))
    if not (is_file or has_label_file):
        return sort_columns(as_table(codes, factors, logvar, split, CONSTANTS), CONSTANTS, warn)
    if is_file and (has_label_file or factors is None) and logvar is None and split is None:
        return _file_columns(Path(codes), Path(factors) if has_label_file else None, warn)
    raise InputError(
        'files and arrays cannot be mixed. Give only paths, as in score("codes.npz", '
        '"labels.csv"), or only arrays.'
    )


def _file_columns(path: Path, factors: Path | None, warn: Warn) -> Columns:
    if factors is None:
        return read_columns(path, CONSTANTS, warn)
    return read_labelled(path, factors, CONSTANTS, warn)


def _own_factors(images: Any, factors: Any, warn: Warn) -> Sequence[Column]:
    encoders.check_own_images(images, factors)
    return _given_columns(np.zeros((len(images), 1)), factors, None, None, warn).factors


def _read_factors(
    columns: Sequence[Column], metrics: Sequence[Metric], bins: int | None, warn: Warn
) -> list[Factor]:
    factors = []
    if any(type(metric).reads_factors for metric in metrics):
        factors = [read_factor(column, warn, bins) for column in columns]
        if bins is not None and not any(factor.is_binned for factor in factors):
            warn("No factor is continuous, so none is cut into bins.")
        return factors
    for column in columns:  # they only show whether the rows are sorted, and need a shuffle
        with suppress(StorageError):
            factors.append(read_factor(column, lambda note: None))
    return factors


def _values(scores: Sequence[Score], metrics: Sequence[Metric], warn: Warn) -> Scores:
    """Also warns of a plug-in's score that lies outside the range which it declares."""
    values = values_by_name(scores, warn)
    for plugin in (type(metric) for metric in metrics if not is_shipped(metric)):
        for name, declared in declarations.declarations_of([plugin]).scores.items():
            value, (low, high) = values.get(name), declared.range
            if value is not None and abs(np.clip(value, low, high) - value) > _ROUNDING:
                warn(f"{name} is {value:g}, outside its declared range {declared.range}.")
    return values
