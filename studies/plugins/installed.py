"""Entry points, for commands that import no torch unless a plug-in is installed."""

from importlib import metadata

from disbench.lazy import lazy_import
from disbench.studies.plugins import ENTRY_POINTS

loading = lazy_import("disbench.studies.plugins.loading")


def load_installed() -> None:
    """Afterwards the registries hold the components of installed packages too."""
    if metadata.entry_points(group=ENTRY_POINTS):
        loading.installed_components()
