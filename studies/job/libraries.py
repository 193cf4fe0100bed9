"""The installed versions of the libraries that numbers depend on."""

from collections.abc import Mapping
from importlib import metadata

_NUMERICAL = ("numba", "numpy", "pytorch-lightning", "scikit-learn", "scipy", "torch")


def library_versions() -> dict[str, str]:
    return {name: _version(name) for name in ("disbench", *_NUMERICAL)}


def _version(name: str) -> str:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return "missing"


def library_changes(expected: Mapping[str, str]) -> str:
    """Names each numerical library that is not at its expected version. Empty if none."""
    changes = [
        f"{name} was {expected[name]} and is {_version(name)}"
        for name in _NUMERICAL
        if name in expected and expected[name] != _version(name)
    ]
    return f"libraries have changed since the sweep began: {'; '.join(changes)}" if changes else ""
