"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

WorkspaceOption = Annotated[
    Path | None,
    typer.Option(
        "--workspace",
        metavar="DIR",
        help="Where results are kept. Default: $DISBENCH_WORKSPACE, or ./workspace.",
    ),
]
StudyArgument = Annotated[
    str, typer.Argument(metavar="STUDY", help="A study file, or a study's name.")
]
SetOption = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="KEY=VALUE",
        help="Replace a value of the study file, such as training.steps=1000. You can repeat it.",
    ),
]
ClusterOption = Annotated[
    str | None,
    typer.Option(
        "--cluster",
        metavar="PROFILE",
        help="Use the SLURM cluster that this file describes. `disbench init` writes an example.",
    ),
]
RunArgument = Annotated[
    str, typer.Argument(metavar="RUN", help="A run id, or its first characters.")
]
WaitOption = Annotated[float, typer.Option(min=0.1, help="Minutes to wait for the cluster's job.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
