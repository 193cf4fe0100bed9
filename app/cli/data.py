"""`disbench data`: the datasets in the data folder."""

import logging
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from disbench import api
from disbench.api.messages import say
from disbench.benchmark.errors import InputError
from disbench.cli.options import WorkspaceOption
from disbench.cli.terminal import print_table
from disbench.lazy import lazy_import

if TYPE_CHECKING:
    from disbench.cli import download_bar
else:  # --help does without rich
    download_bar = lazy_import("disbench.cli.download_bar")

app = typer.Typer()

NameArgument = Annotated[
    str, typer.Argument(metavar="NAME", help="A dataset; `disbench data list` shows them.")
]


class Channels(StrEnum):
    first = "first"
    last = "last"
    none = "none"


class Background(StrEnum):
    black = "black"
    white = "white"


@app.callback()
def data() -> None:
    """List, download, import and draw datasets.

    They are kept in the data folder, which is $DISBENCH_DATA or else your cache folder.
    """


@app.command("list")
def list_(workspace: WorkspaceOption = None) -> None:
    """Show every dataset that a study can name, and whether its data is here."""
    summaries = api.list_datasets()
    say(f"In {api.data_folder()}:")
    print_table((name, state, description) for name, description, state in summaries)


@app.command()
def fetch(name: NameArgument, workspace: WorkspaceOption = None) -> None:
    """Download a published dataset and prepare it.

    If $DISBENCH_MIRROR is set, the files come from there.
    """
    try:
        with download_bar.download_bar() as progress:
            results = api.fetch_dataset(name, api.data_folder(), progress)
    except api.DownloadFailed as failure:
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
            help="For your own data: npz, hdf5 or folder. "
            "For the files of a published dataset: its name.",
        ),
    ],
    path: Annotated[Path, typer.Argument(metavar="PATH", help="The file or folder to import.")],
    name: Annotated[
        str | None,
        typer.Option(
            "--as",
            metavar="NAME",
            help="The name that studies will use. Only a whole published dataset needs none.",
        ),
    ] = None,
    factors: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="For a folder: a CSV with a `file` column and a column per factor."
        ),
    ] = None,
    resolution: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=1,
            max=512,
            help="For your own data: crop each image to its central square, and resize it to N×N.",
        ),
    ] = None,
    background: Annotated[
        Background | None, typer.Option(help="For a folder: the colour behind transparent pixels.")
    ] = None,
    channels: Annotated[
        Channels | None,
        typer.Option(help="For npz and hdf5: where the channels are, if that is unclear."),
    ] = None,
    bins: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=2, help="For your own data: cut each continuous factor into N classes."
        ),
    ] = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Import your own images, or a published dataset's files, so that studies can name them."""
    options = api.OwnOptions(factors, resolution, background, channels, bins)
    warn = logging.getLogger(__name__).warning
    _announce(api.import_any(file_format, path, name, options, api.data_folder(), warn))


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
    """Draw a dataset, and print the picture's path.

    Each factor gets a row of images in which only that factor changes. Of data without factors,
    it draws samples. With `correlated` or `held_out`, it also draws how often training sees each
    combination of two factors.
    """
    if out is not None and out.suffix.lower() != ".png":
        raise InputError(f"--out is {str(out)!r}, but should name a file that ends in .png.")
    out = (out or Path(f"{name}.png")).absolute()
    api.draw_dataset(name, settings or (), out)
    print(out)


def _announce(result: "api.ImportResult") -> None:
    say(f"{'Already imported, in' if result.was_present else 'Imported into'} {result.path}")
    print(f"{result.name}: {result.manifest.summary()}")
