"""`disbench data`: the datasets in the data folder."""

import logging
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from disbench.benchmark.errors import InputError
from disbench.cli.options import WorkspaceOption
from disbench.cli.terminal import say

if TYPE_CHECKING:
    from disbench.benchmark.datasets.importing import ImportResult

app = typer.Typer()

NameArgument = Annotated[
    str, typer.Argument(metavar="NAME", help="A dataset; `disbench data list` shows them.")
]


class Channels(StrEnum):
    first = "first"
    last = "last"


class Background(StrEnum):
    black = "black"
    white = "white"


@app.callback()
def data() -> None:
    """Manage the datasets in the data folder (DISBENCH_DATA, by default your cache)."""


@app.command("list")
def list_(workspace: WorkspaceOption = None) -> None:
    """Show every dataset that a study can name, and whether its data is here."""
    from disbench.benchmark.datasets.catalog import data_folder, dataset_summaries
    from disbench.studies.plugins.installed import load_installed

    load_installed()
    summaries = dataset_summaries(data_folder())
    name_width = max(len(each.name) for each in summaries)
    state_width = max(len(each.state) for each in summaries)
    say(f"In {data_folder()}:")
    for name, description, state in summaries:
        print(f"{name:<{name_width}}  {state:<{state_width}}  {description}")


@app.command()
def fetch(name: NameArgument, workspace: WorkspaceOption = None) -> None:
    """Download a published dataset, from DISBENCH_MIRROR if that is set, and prepare it."""
    from disbench.benchmark.datasets.catalog import data_folder
    from disbench.benchmark.datasets.fetching import DownloadFailed, fetch_dataset
    from disbench.cli.download_bar import download_bar

    try:
        with download_bar() as progress:
            results = fetch_dataset(name, data_folder(), progress)
    except DownloadFailed as failure:
        say(f"Error: {failure}")
        raise typer.Exit(1) from None
    for result in results:
        _announce(result)


@app.command("import")
def import_(
    file_format: Annotated[
        str,
        typer.Argument(
            metavar="FORMAT",
            help="npz, hdf5 or folder for your own data; a published dataset's name for its files.",
        ),
    ],
    path: Annotated[Path, typer.Argument(metavar="PATH", help="The file or folder to import.")],
    name: Annotated[
        str | None,
        typer.Option(
            "--as",
            metavar="NAME",
            help="The name for studies to use. Needed for all but a whole published dataset.",
        ),
    ] = None,
    factors: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="folder: a CSV with a `file` column and one per factor."),
    ] = None,
    resolution: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=1,
            max=512,
            help="Your own data: crop each image to its central square, and resize that to N×N.",
        ),
    ] = None,
    background: Annotated[
        Background | None, typer.Option(help="folder: the colour behind transparent pixels.")
    ] = None,
    channels: Annotated[
        Channels | None, typer.Option(help="npz, hdf5: where the channels are, if that is unclear.")
    ] = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Import your own images, or a published dataset's files, so that studies can name them."""
    from disbench.api.data import OwnOptions, import_any
    from disbench.benchmark.datasets.catalog import data_folder
    from disbench.studies.plugins.installed import load_installed

    load_installed()  # their names are taken
    options = OwnOptions(factors, resolution, background, channels)
    warn = logging.getLogger(__name__).warning
    _announce(import_any(file_format, path, name, options, data_folder(), warn))


@app.command()
def show(
    name: NameArgument,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The PNG to write. Default: NAME.png.")
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="A setting, such as resolution=16."),
    ] = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Draw each factor's traversal, or samples of unlabelled data, and print the picture's path."""
    import torch

    from disbench.scoring.images import open_dataset
    from disbench.studies.planning.overrides import apply_override
    from disbench.studies.plugins.installed import load_installed
    from disbench.studies.plugins.tracebacks import blaming_plugins
    from disbench.traversals import save_picture

    if out is not None and out.suffix.lower() != ".png":
        raise InputError(f"--out is {str(out)!r}, but should name a file that ends in .png.")
    values: dict[str, Any] = {}
    for setting in settings or ():
        values = apply_override(values, setting)
    load_installed()
    with blaming_plugins():
        images = open_dataset(name, values, torch.device("cpu"))
    out = (out or Path(f"{name}.png")).absolute()
    save_picture(images, out)
    print(out)


def _announce(result: "ImportResult") -> None:
    say(f"{'Already imported, in' if result.was_present else 'Imported into'} {result.path}")
    print(f"{result.name}: {result.manifest.summary()}")
