"""Runs plug-in files and entry points, so that the registries hold a study's components."""

import functools
import hashlib
import inspect
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from types import ModuleType

from disbench.benchmark.components import Component, is_shipped
from disbench.benchmark.datasets.generated.base import ArrayDataset
from disbench.benchmark.errors import InputError
from disbench.benchmark.registries import REGISTRIES, registry_of
from disbench.storage.workspace.definition import PluginUse
from disbench.studies.plugins import ENTRY_POINTS
from disbench.studies.plugins.admission import admit
from disbench.studies.plugins.declarations import plain_declarations
from disbench.studies.plugins.fingerprints import code_fingerprint
from disbench.studies.plugins.tracebacks import explain, remember_source

_MAX_BYTES = 1_000_000


@dataclass(frozen=True)
class PluginFile:
    path: Path
    source: bytes

    @classmethod
    def read(cls, path: Path) -> "PluginFile":
        if path.suffix != ".py":
            raise InputError(f"the plug-in {path} is not a Python file. Name one that ends in .py.")
        try:
            if path.is_file() and path.stat().st_size <= _MAX_BYTES:
                return cls(path, path.read_bytes())
        except (OSError, ValueError) as error:
            raise InputError(f"cannot read the plug-in {path}: {error}") from None
        if path.is_file():
            raise InputError(f"the plug-in {path} is over {_MAX_BYTES:,} bytes. Move its data out.")
        raise InputError(
            f"there is no plug-in file {path}. In a study, paths start from the study's folder."
        )

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.source).hexdigest()[:20]


# Kept by digest, so that a file runs once and its classes stay the same objects.
_loaded: dict[str, list[type[Component]]] = {}
_origins: dict[type[Component], PluginFile] = {}  # as each file was when it ran


def activate(files: Sequence[PluginFile]) -> list[type[Component]]:
    """Afterwards the registries hold the shipped and installed components, and these files'.

    Returns the files' components.
    """
    installed, paths = installed_components(), {file.path.resolve() for file in files}
    for component in registered_components():
        # A notebook may have imported one of the files itself.
        if (component in _origins and component not in installed) or (
            _is_stray(component) and _defined_in(component) in paths
        ):
            registry_of(component).remove(component)
    components = []
    for file in {file.digest: file for file in files}.values():
        own = [each for each in installed if _origins[each].digest == file.digest]
        components += own or _register(file)
    return components


@functools.cache
def installed_components() -> list[type[Component]]:
    entries = metadata.entry_points(group=ENTRY_POINTS)
    before = registered_components()
    for entry in entries:
        try:
            with _undone_on_failure():
                entry.load()
        except (Exception, SystemExit) as error:
            raise InputError(
                f"the installed plug-in {entry.name} ({entry.value}) failed to import: "
                f"{explain(error)}\nMend or uninstall it."
            ) from None
    packages = {entry.module.partition(".")[0] for entry in entries}
    components = [
        each
        for each in registered_components()
        if each not in before or each.__module__.partition(".")[0] in packages
    ]
    for component in components:
        file = PluginFile.read(_defined_in(component) or Path(component.__module__))
        remember_source(component.__module__, file.path, file.source)
        _adopt(component, file)
    return components


def origin(component: type[Component]) -> PluginFile | None:
    """None for a shipped component."""
    return _origins.get(component)


def describe_use(component: type[Component]) -> PluginUse | None:
    """What a revision stores of a component that is not shipped."""
    kind, installed = registry_of(component).kind, installed_components()
    if (file := origin(component)) is None:
        if _is_stray(component):
            raise InputError(
                f"the {kind} {component.name} is defined in {component.__module__}, where jobs "
                "cannot find it. Put it in a file, and list that under `plugins:`."
            )
        return None
    return PluginUse(
        kind=kind,
        name=component.name,
        version=component.version,
        fingerprint=_fingerprint(component, file),
        source=file.digest,
        installed=component in installed,
    )


def registered_components() -> list[type[Component]]:
    return [each for registry in REGISTRIES for each in registry.all().values()]


def _is_stray(component: type[Component]) -> bool:
    return not is_shipped(component) and component not in _origins


def _defined_in(component: type[Component]) -> Path | None:
    try:
        return Path(inspect.getfile(component)).resolve()
    except (TypeError, OSError):
        return None


def _adopt(component: type[Component], file: PluginFile) -> None:
    _origins[component] = file
    if issubclass(component, ArrayDataset):
        component.code_fingerprint = _fingerprint(component, file)


def _fingerprint(component: type[Component], file: PluginFile) -> str:
    return code_fingerprint(file.source, component.__name__, plain_declarations(component))


@contextmanager
def _undone_on_failure() -> Iterator[None]:
    before = registered_components()
    try:
        yield
    except BaseException:
        for component in registered_components():
            if component not in before:
                registry_of(component).remove(component)
        raise


def _register(file: PluginFile) -> list[type[Component]]:
    module_name = f"disbench_plugin_{file.digest}"
    remember_source(module_name, file.path, file.source)
    try:
        with _undone_on_failure():
            if file.digest in _loaded:
                sys.modules[module_name].__file__ = str(file.path)
                for component in _loaded[file.digest]:
                    admit(component)
            elif components := _execute(file, module_name):
                _loaded[file.digest] = components
    except (Exception, SystemExit) as error:
        reason = explain(error)
        if isinstance(error, ImportError) and (file.path.parent / f"{error.name}.py").is_file():
            reason += "\nA plug-in is one file: move that code into it, or install it."
        raise InputError(f"the plug-in {file.path.name} cannot be loaded.\n{reason}") from None
    if file.digest not in _loaded:
        raise InputError(
            f"the plug-in {file.path} registers nothing. Put @register, from disbench.plugin, "
            "above its class."
        )
    for component in _loaded[file.digest]:
        _adopt(component, file)
    return _loaded[file.digest]


def _execute(file: PluginFile, module_name: str) -> list[type[Component]]:
    before = registered_components()
    module = ModuleType(module_name)
    module.__file__ = str(file.path)
    sys.modules[module_name] = module  # pydantic and dataclasses look their module up
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", 'Field name ".*" in ".*" shadows')  # `admit` says more
        exec(compile(file.source, file.path, "exec", dont_inherit=True), module.__dict__)
    return [each for each in registered_components() if each not in before]
