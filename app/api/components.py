"""Lists the components that a study can name, and checks those of a plug-in file."""

import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from disbench.benchmark.components import Settings
from disbench.benchmark.datasets.base import DATASETS
from disbench.benchmark.datasets.catalog import data_folder, dataset_summaries
from disbench.benchmark.encoders.base import ENCODERS
from disbench.benchmark.methods.base import METHODS
from disbench.benchmark.networks.base import ARCHITECTURES
from disbench.benchmark.priors.base import PRIORS
from disbench.benchmark.run import Training
from disbench.benchmark.scoring.metric import METRICS
from disbench.storage.workspace.definition import PluginUse
from disbench.storage.workspace.folder import Workspace
from disbench.studies.planning.study_file import load_study, shipped_studies
from disbench.studies.plugins.contracts.suite import check_component
from disbench.studies.plugins.installed import load_installed
from disbench.studies.plugins.loading import PluginFile, activate, describe_use
from disbench.studies.plugins.versions import accept_changes, conflicts


class Entry(NamedTuple):
    name: str
    summary: str
    settings: type[Settings] | None = None


def components_by_kind() -> dict[str, list[Entry]]:
    """What `disbench list` shows, under its headings."""
    load_installed()
    return {
        "Studies": [
            Entry(name, load_study(str(path)).description)
            for name, path in shipped_studies().items()
        ],
        "Datasets": [
            Entry(name, f"{description} [{state}]", DATASETS.all().get(name))
            for name, description, state in dataset_summaries(data_folder())
        ],
        "Methods": [
            Entry(name, f"{_summary(each)} [strength: {each.strength}]", each)
            for name, each in METHODS.all().items()
        ],
        "Encoders": [Entry(name, _summary(each), each) for name, each in ENCODERS.all().items()],
        "Priors": [Entry(name, _summary(each), each) for name, each in PRIORS.all().items()],
        "Architectures": [
            Entry(name, _summary(each), each) for name, each in ARCHITECTURES.all().items()
        ],
        "Metrics": [
            Entry(name, _summary(each) + " [default]" * each.in_protocol, each)
            for name, each in METRICS.all().items()
        ],
        "Training": [Entry("training", "Adam; steps counts encoder updates.", Training)],
    }


def _summary(component: type) -> str:
    return (inspect.getdoc(component) or "").partition("\n\n")[0]


class Plugin:
    """A plug-in file. Making one executes the file and registers its components."""

    def __init__(self, path: Path) -> None:
        self._file = PluginFile.read(path.expanduser())
        self._components = activate([self._file])
        self._uses = [use for each in self._components if (use := describe_use(each))]

    def check(self) -> Iterator[tuple[PluginUse, Iterator[tuple[str, str | None]]]]:
        """Each component with its contracts, which yield their title and problem as they run."""
        results = (check_component(each, self._file.path.parent) for each in self._components)
        return zip(self._uses, results, strict=True)

    def conflicts(self, workspace: Workspace) -> list[str]:
        """A message for each component whose code has changed since it left results."""
        return conflicts(workspace, self._uses)

    def accept_changes(self, workspace: Workspace) -> list[PluginUse]:
        """Records that the changed code gives the same numbers. Returns what had changed."""
        return accept_changes(workspace, self._uses, self._file)
