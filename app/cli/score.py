"""score: any table of factors and codes."""

import json
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from disbench.benchmark.errors import InputError, unknown_name
from disbench.cli.options import JsonOption, WorkspaceOption
from disbench.cli.terminal import count, say

if TYPE_CHECKING:
    from disbench.benchmark.scoring.metric import Metric


class Representation(StrEnum):
    mean = "mean"
    sampled = "sampled"


def score(
    file: Annotated[
        Path,
        typer.Argument(
            metavar="FILE",
            help="Parquet, CSV or npz, with factor_*, mean_* and optionally logvar_* and split.",
        ),
    ],
    metrics: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B", help="Default: all of the protocol's that need no model."),
    ] = None,
    representation: Annotated[
        Representation, typer.Option(case_sensitive=False, help="`sampled` needs logvar_*.")
    ] = Representation.mean,
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="KEY=VALUE",
            help="A setting of one metric (irs.quantile=0.95) or of all (seed=1). Repeatable.",
        ),
    ] = None,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Score a table of factors and codes, from any model. Nothing is stored."""
    from disbench.benchmark.scoring.inputs import Kind
    from disbench.scoring.choice import choose_metrics, values_by_name
    from disbench.scoring.columns import read_columns
    from disbench.scoring.tables import score_table
    from disbench.studies.plugins.installed import load_installed
    from disbench.studies.plugins.tracebacks import blaming_plugins

    load_installed()

    @cache  # each warning once
    def warn(message: str) -> None:
        say(f"Warning: {message}")

    kind: Kind = "sampled" if representation is Representation.sampled else "mean"
    names = ",".join(metrics or []).replace(",", " ").lower().split()
    named = None if metrics is None else [(name, dict[str, Any]()) for name in names]
    chosen = _with_settings(choose_metrics(named, kind, has_encoder=False), settings or [])
    columns = read_columns(file, warn)
    say(
        f"{count(len(columns.means[0]), 'row')}, {count(len(columns.factors), 'factor')} and "
        f"{count(len(columns.means), 'latent')}."
    )
    with blaming_plugins():
        values = values_by_name(score_table(columns, chosen, kind, warn), warn)
    if as_json:
        print(json.dumps(values))
        return
    width = max(map(len, values))
    for name, value in values.items():
        print(f"{name:<{width}}  {'NULL' if value is None else f'{value:.6g}'}")


def _with_settings(metrics: "list[Metric]", settings: list[str]) -> "list[Metric]":
    from disbench.benchmark.scoring.lookup import find_metric
    from disbench.studies.yaml_file import parse

    given: dict[str, dict[str, Any]] = {metric.name: {} for metric in metrics}
    # One metric's own setting beats that for all.
    for setting in sorted(settings, key=lambda each: "." in each.partition("=")[0]):
        path, _, text = setting.partition("=")
        name, _, key = path.strip().removeprefix("metrics.").rpartition(".")
        if not (key and text.strip()):
            raise InputError(f"--set {setting!r} is not KEY=VALUE. Example: --set num_train=1000")
        owners = [each for each in metrics if not name or type(each) is find_metric(name)]
        if not owners:
            raise InputError(f"--set {path}: {name} is not being scored. Add it to --metrics.")
        keys = {each for owner in owners for each in type(owner).model_fields}
        if key not in keys:
            raise InputError(f"--set {path}: {unknown_name('setting', key, keys)}")
        for owner in owners:
            if key in type(owner).model_fields:
                given[owner.name][key] = parse(text, f"--set {path}")
    return [metric.parse(given[metric.name], metric.name) for metric in metrics]
