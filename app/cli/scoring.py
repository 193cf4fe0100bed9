"""score: the command for a table of codes from any model."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from disbench import api
from disbench.cli.options import JsonOption, WorkspaceOption
from disbench.cli.terminal import print_table


class Representation(StrEnum):
    mean = "mean"
    sampled = "sampled"


def score(
    file: Annotated[
        Path,
        typer.Argument(
            metavar="FILE",
            help="A Parquet, CSV or npz file with the columns factor_* and mean_*. "
            "It may also have logvar_* and split.",
        ),
    ],
    factors: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="A second file with the factors. Rows are matched by a column of ids or file "
            "names if both files have one, and otherwise by position.",
        ),
    ] = None,
    bins: Annotated[
        int | None,
        typer.Option(metavar="N", help="Cut each continuous factor into N equally full classes."),
    ] = None,
    metrics: Annotated[
        list[str] | None,
        typer.Option(
            metavar="A,B",
            help="The metrics to compute. Default: the usual ones that need no model.",
        ),
    ] = None,
    representation: Annotated[
        Representation,
        typer.Option(case_sensitive=False, help="What to score. `sampled` needs logvar_* columns."),
    ] = Representation.mean,
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="KEY=VALUE",
            help="A setting of one metric (irs.quantile=0.95) or of all (seed=1). "
            "You can repeat it.",
        ),
    ] = None,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Score a table of factors and codes, from any model. Nothing is stored."""
    names = None if metrics is None else ",".join(metrics).replace(",", " ").lower().split()
    values = api.score_file(file, names, representation.value, settings or (), factors, bins)
    if as_json:
        print(json.dumps(values))
    else:
        print_table((name, "NULL" if x is None else f"{x:.6g}") for name, x in values.items())
