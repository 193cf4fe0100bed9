"""list and init."""

import inspect
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from disbench.benchmark.errors import InputError
from disbench.cli.options import WorkspaceOption
from disbench.cli.terminal import say

if TYPE_CHECKING:
    from disbench.benchmark.components import Settings


def list_components(workspace: WorkspaceOption = None) -> None:
    """Show the shipped studies and all components, with their default settings."""
    from disbench.benchmark.datasets.base import DATASETS
    from disbench.benchmark.datasets.catalog import data_folder, dataset_summaries
    from disbench.benchmark.methods.base import METHODS
    from disbench.benchmark.networks.base import ARCHITECTURES
    from disbench.benchmark.priors.base import PRIORS
    from disbench.benchmark.run import Training
    from disbench.benchmark.scoring.metric import METRICS
    from disbench.studies.planning.study_file import load_study, shipped_studies
    from disbench.studies.plugins.installed import load_installed

    load_installed()
    print("Studies")
    for name, path in shipped_studies().items():
        _entry(name, load_study(str(path)).description)
    print("\nDatasets")
    for name, description, state in dataset_summaries(data_folder()):
        _entry(name, f"{description} [{state}]", DATASETS.all().get(name))
    print("\nMethods")
    for name, method in METHODS.all().items():
        _entry(name, f"{_summary(method)} [strength: {method.strength}]", method)
    print("\nPriors")
    for name, prior in PRIORS.all().items():
        _entry(name, _summary(prior), prior)
    print("\nArchitectures")
    for name, architecture in ARCHITECTURES.all().items():
        _entry(name, _summary(architecture), architecture)
    print("\nMetrics")
    for name, metric in METRICS.all().items():
        _entry(name, _summary(metric) + " [default]" * metric.in_protocol, metric)
    print("\nTraining")
    _entry("training", "Adam; steps counts encoder updates.", Training)


def _summary(component: type) -> str:
    return (inspect.getdoc(component) or "").partition("\n\n")[0]


def _entry(name: str, text: str, settings: "type[Settings] | None" = None) -> None:
    indent = " " * 21
    print(textwrap.fill(text, 100, initial_indent=f"  {name:<18} ", subsequent_indent=indent))
    if settings and settings.model_fields:
        defaults = ", ".join(
            f"{key}={'(required)' if field.is_required() else field.default}"
            for key, field in settings.model_fields.items()
        )
        print(textwrap.fill(defaults, 100, initial_indent=indent, subsequent_indent=indent))


def init(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where to write.")] = Path(),
    workspace: WorkspaceOption = None,
) -> None:
    """Write commented starter files. Existing files are never replaced."""
    from importlib.resources import files

    starters = sorted(files("disbench.studies").joinpath("starter").iterdir(), key=str)
    missing = [starter for starter in starters if not (folder / starter.name).exists()]
    if not missing:
        names = " and ".join(str(folder / starter.name) for starter in starters)
        raise InputError(f"{names}: already there. Name another folder: disbench init DIR")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for starter in missing:
            (folder / starter.name).write_bytes(starter.read_bytes())
            print(folder / starter.name)
    except OSError as error:
        raise InputError(
            f"cannot write to {folder} ({error.strerror}). Name another folder."
        ) from None
    say(f"Next: disbench run {folder / 'study.yaml'}")
