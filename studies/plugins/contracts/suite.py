"""The contracts of each kind of component, in the order in which `disbench check` tries them."""

import dataclasses
import functools
import itertools
import logging
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch

from disbench.benchmark.components import Component, is_shipped
from disbench.benchmark.datasets.base import Dataset, ImageSet, ImageShape
from disbench.benchmark.encoders.base import Encoder
from disbench.benchmark.errors import InputError
from disbench.benchmark.methods.base import Method
from disbench.benchmark.networks.base import Architecture
from disbench.benchmark.priors.base import Prior
from disbench.benchmark.run import RunSpec, auxiliary_weights, model_weights
from disbench.benchmark.scoring.metric import TableMetric
from disbench.benchmark.training.stack import Stack
from disbench.studies.plugins.contracts import declared, encoders, forward, metrics
from disbench.studies.plugins.contracts.forward import NoiseImages, small_runs
from disbench.studies.plugins.contracts.priors import Integral
from disbench.studies.plugins.contracts.training import Rehearsal
from disbench.studies.plugins.declarations import (
    idle_declarations,
    missing_directions,
    misspelt_hooks,
)
from disbench.studies.plugins.tracebacks import Broken, explain

_MAIN_HOOKS = ("losses", "density", "encoder", "arrays", "measure", "load")
_DATASET_ROWS = 256
_log = logging.getLogger(__name__)


class Contract(NamedTuple):
    title: str
    test: Callable[[], object]
    is_basic: bool = False  # if it fails, the later ones would only repeat the failure
    advice: str = ""  # for an exception that is not a contract's own


def check_component(
    kind: type[Component], folder: Path = Path()
) -> Iterator[tuple[str, str | None]]:
    """Each contract's title, and its explained failure if it has one.

    Relative paths of weights start from `folder`.
    """
    for warning in (*idle_declarations(kind), *misspelt_hooks(kind), *missing_directions(kind)):
        _log.warning("%s", warning)
    try:
        for contract in _contracts(kind, folder):
            try:
                contract.test()
            except Exception as error:
                advice = "" if isinstance(error, Broken) else contract.advice
                yield contract.title, f"{explain(error, *suspects(kind))}\n{advice}".strip()
                if contract.is_basic:
                    return
            else:
                yield contract.title, None
    except Exception as error:
        yield "can be tried at a small size", explain(error, kind)


def suspects(kind: type[Component]) -> list[object]:
    """Where to point when a failure has no line of its own."""
    return [*(getattr(kind, hook) for hook in _MAIN_HOOKS if hasattr(kind, hook)), kind]


def _contracts(kind: type[Component], folder: Path) -> Iterator[Contract]:
    if required := [key for key, field in kind.model_fields.items() if field.is_required()]:
        names_weights = kind.model_fields[required[0]].annotation is Path
        example = 'Path = "weights.safetensors"' if names_weights else "float = 1"
        raise Broken(
            f"The contracts run at default settings, but {', '.join(required)} has none. Give it "
            f"one, as in `{required[0]}: {example}`. A study can still set it."
        )
    component = kind.parse({}, kind.name)
    if isinstance(component, Dataset):
        yield Contract(
            "gives images and factors", partial(gives_images_and_factors, component), True
        )
        yield Contract("is always the same", partial(is_always_the_same, component))
    elif isinstance(component, Encoder):
        yield from _encoder_contracts(component, folder)
    elif isinstance(component, TableMetric):
        yield from _metric_contracts(component)
    elif isinstance(component, Method | Prior | Architecture):
        yield from _training_contracts(component)
    else:
        raise Broken("Only a subclass of TableMetric can be checked.")


def _encoder_contracts(encoder: Encoder, folder: Path) -> Iterator[Contract]:
    paths = {
        key: encoder.find_weights(each, folder) for key, each in encoder.weight_paths().items()
    }
    encoder = encoder.model_copy(update=paths)
    given = functools.cache(lambda: (encoder, encoders.images_it_takes(encoder)))
    yield Contract(
        "gives each image a code of its own",
        given,
        True,
        f"It was tried on grey and colour images with sides of {sorted(encoders.SIDES)}. If it "
        "takes another shape, go on to `disbench run`, which tries it on the study's data.",
    )
    for title, test in encoders.TESTS.items():
        yield Contract(title, partial(lambda test: test(*given()), test))


def _metric_contracts(metric: TableMetric) -> Iterator[Contract]:
    given = (metric, metrics.sample_codes(metric, NoiseImages(forward.SHAPES[0]).factors, 5))
    yield Contract("gives a value for each score", partial(metrics.gives_its_scores, *given), True)
    yield Contract("gives the same values again", partial(metrics.is_repeatable, *given))
    if metrics.ranges_of(metric):
        yield Contract("stays within its range", partial(metrics.stays_in_range, *given))
    yield Contract(
        "copes with constant codes",
        partial(metrics.copes_with_constant_codes, *given),
        advice='A collapsed model gives such codes. Raise Undefined("the reason") for them.',
    )


def _training_contracts(component: Method | Prior | Architecture) -> Iterator[Contract]:
    run, shape = next(small_runs(component))
    data = NoiseImages(shape)
    if isinstance(component, Architecture):
        yield Contract(
            "networks have the right shapes",
            partial(_fits_every_shape, component),
            True,
            "Size the layers by `shape` and `latent_dim`; a learned likelihood scale doubles the "
            "decoder's channels. Refuse other images in `check(shape)`, with an InputError.",
        )
    if isinstance(component, Prior):
        yield Contract(
            "has the right shapes", partial(forward.prior_has_its_shapes, run, data), True
        )
    yield Contract(
        "the loss and all terms are scalars", partial(forward.terms_are_scalars, run, data), True
    )
    yield Contract(
        "uses no global randomness", partial(forward.draws_only_from_streams, run, data), True
    )
    yield Contract(
        "sets nothing that training ignores", partial(declared.nothing_is_ignored, run, data), True
    )
    if isinstance(component, Prior):
        yield from _prior_contracts(component, data)

    runs = [dataclasses.replace(run, method=forward.other_strength(run.method), seed=0), run]
    # Adam magnifies rounding where a gradient is near zero, as some of a large network's are.
    stacking = forward.stacking_of(run, data)
    rehearsal = Rehearsal(runs, data, 2 * run.training.learning_rate, stacking)
    yield Contract("stays finite", rehearsal.stays_finite, True)
    yield Contract("gradients reach every network", rehearsal.gradients_reach_every_network)
    if run.has_frozen_weights(shape):
        fixed = partial(declared.frozen_weights_stay_fixed, run, data)
        yield Contract("frozen weights stay fixed", fixed)
    if isinstance(component, Method):
        yield Contract("the strength changes the loss", rehearsal.strength_matters)
    yield Contract("is the same alone and in a stack", rehearsal.is_the_same_stacked)
    yield Contract("resumes exactly from a checkpoint", rehearsal.resumes_exactly)
    if run.is_replayable() and not is_shipped(component):
        yield Contract("is the same when replayed", rehearsal.is_the_same_replayed)
    yield Contract("the stored model is the trained one", rehearsal.stores_the_trained_model)
    on_device = partial(_stays_on_device, run, shape, may_read=stacking == "sequential")
    yield Contract("stays on the device, as a GPU needs", on_device)


def _prior_contracts(prior: Prior, data: NoiseImages) -> Iterator[Contract]:
    for latent_dim in (2, 1):
        try:
            prior.check(latent_dim, data.shape)
        except InputError:
            continue
        get = functools.cache(partial(Integral, prior, latent_dim, data))
        tests = {
            "the density integrates to one": Integral.is_one,
            "the sampler agrees with the density": Integral.agrees_with_the_sampler,
            "the KL agrees with the density": Integral.agrees_with_its_kl,
            "is factorised, if it says so": Integral.is_factorised_if_it_says_so,
        }
        for title, test in tests.items():
            yield Contract(title, partial(lambda test, get: test(get()), test, get))
        return
    _log.warning("%s accepts neither 1 nor 2 latents, so its density is not tested.", prior.name)


def _fits_every_shape(architecture: Architecture) -> None:
    variants = [architecture]
    for changes in (
        {"likelihood": "gaussian", "likelihood_scale": "learned"},
        {"latent_dim": architecture.latent_dim + 1},
    ):
        with suppress(InputError):
            variants.append(architecture.parse(architecture.model_dump() | changes, ""))
    for run, shape in itertools.islice(small_runs(architecture), 3):
        for variant in variants:
            with suppress(InputError):  # its own refusal
                variant.check(shape)
                forward.networks_have_their_shapes(
                    dataclasses.replace(run, architecture=variant), NoiseImages(shape)
                )


def _stays_on_device(run: RunSpec, shape: ImageShape, may_read: bool) -> None:
    """A network that trains alone may read a value, which cannot be simulated."""
    model_weights(run.method, run.architecture, shape)  # the planner builds networks there too
    auxiliary_weights(run.method, run.architecture, shape)
    try:
        # The meta device has no values, and refuses another device's tensors.
        Stack([run], NoiseImages(shape, "meta")).update()
    except RuntimeError as error:
        if not ("Could not run" in str(error) or (may_read and ".item()" in str(error))):
            raise
        _log.warning("PyTorch cannot simulate one of its operations, so devices are not tested.")


@contextmanager
def _opened(dataset: Dataset) -> Iterator[tuple[ImageSet, Path]]:
    """Made anew, in a folder of its own."""
    with tempfile.TemporaryDirectory() as name:
        dataset.prepare(Path(name))
        yield dataset.open(Path(name), torch.device("cpu")), Path(name)


def gives_images_and_factors(dataset: Dataset) -> None:
    """Preparing it checks every value's type and range, and the factors' lengths."""
    with _opened(dataset) as (data, folder):
        images = forward.first_images(data, _DATASET_ROWS)
        forward.require_shape("It", images, (_DATASET_ROWS, *dataset.image_shape(folder)), None)


def is_always_the_same(dataset: Dataset) -> None:
    def content() -> list[bytes]:
        with _opened(dataset) as (_, folder):  # a manifest holds the hash of pixels and factors
            return [path.read_bytes() for path in sorted(folder.rglob("manifest.json"))]

    if content() != content():
        raise Broken(
            "Two calls give different images or factors, yet runs on them would share their ids. "
            "Draw from np.random.RandomState(0), and sort the names of any files."
        )
