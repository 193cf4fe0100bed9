"""What a plug-in file imports. docs/guides/plugins.md describes each name."""

from typing import TypeVar

from disbench.benchmark.components import Component, Neutral, NoEffect
from disbench.benchmark.datasets.generated.base import ArrayDataset
from disbench.benchmark.encoders.base import Encoder
from disbench.benchmark.errors import InputError
from disbench.benchmark.methods.base import Auxiliary, Batch, Method, Model
from disbench.benchmark.networks.base import Architecture
from disbench.benchmark.priors.base import Density, Prior
from disbench.benchmark.randomness import Streams
from disbench.benchmark.scoring.inputs import Codes, Undefined
from disbench.benchmark.scoring.metric import TableMetric
from disbench.studies.plugins.admission import admit

__all__ = [
    "Architecture",
    "ArrayDataset",
    "Auxiliary",
    "Batch",
    "Codes",
    "Density",
    "Encoder",
    "InputError",
    "Method",
    "Model",
    "Neutral",
    "NoEffect",
    "Prior",
    "Streams",
    "TableMetric",
    "Undefined",
    "register",
]

_T = TypeVar("_T", bound=type[Component])


def register(component: _T) -> _T:
    """Class decorator that makes a component available to studies under its `name`."""
    admit(component)
    return component
