"""Every kind of component, with its registry."""

from typing import Any

from disbench.benchmark.components import Component, Registry
from disbench.benchmark.datasets.base import DATASETS, Dataset
from disbench.benchmark.encoders.base import ENCODERS, Encoder
from disbench.benchmark.errors import InputError
from disbench.benchmark.methods.base import METHODS, Method
from disbench.benchmark.networks.base import ARCHITECTURES, Architecture
from disbench.benchmark.priors.base import PRIORS, Prior
from disbench.benchmark.scoring.metric import METRICS, Metric

_BY_BASE: dict[type, Registry[Any]] = {
    Method: METHODS,
    Encoder: ENCODERS,
    Prior: PRIORS,
    Architecture: ARCHITECTURES,
    Dataset: DATASETS,
    Metric: METRICS,
}
REGISTRIES = tuple(_BY_BASE.values())


def registry_of(component: type[Component]) -> Registry[Any]:
    for base, registry in _BY_BASE.items():
        if isinstance(component, type) and issubclass(component, base):
            return registry
    raise InputError(
        f"{getattr(component, '__name__', component)!r} cannot be registered. Put a bare @register "
        "above a subclass of Method, Encoder, Prior, Architecture, ArrayDataset or TableMetric."
    )
