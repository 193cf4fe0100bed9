"""Small data and runs, and the contracts on one forward pass, which are cheap at any size."""

import dataclasses
import functools
import itertools
import logging
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from disbench.benchmark.components import Component, is_shipped
from disbench.benchmark.datasets.base import ImageSet, ImageShape
from disbench.benchmark.errors import InputError
from disbench.benchmark.methods.base import METHODS, Batch, Method, Model
from disbench.benchmark.methods.beta_vae import BetaVae
from disbench.benchmark.networks.base import ARCHITECTURES, Architecture
from disbench.benchmark.priors.base import Prior
from disbench.benchmark.randomness import Streams
from disbench.benchmark.run import STANDARD_NORMAL, RunSpec, Training
from disbench.benchmark.training.stack import Stack
from disbench.benchmark.training.ways import NEEDS_AUTOGRAD, Stacking
from disbench.studies.plugins.tracebacks import Broken, explain

SHAPES = ((1, 16, 16), (3, 32, 32), (1, 64, 64), (3, 64, 64), (1, 28, 28), (1, 1, 4), (1, 1, 2))
_FACTORS = {"first": 2, "second": 4, "third": 5}
_ROWS = 7  # unlike any likely number of latents or channels
_USE_STREAMS = (
    "which a resumed run cannot repeat. In a method, draw with batch.random.normal or "
    ".uniform. A network cannot draw at all: leave out dropout, or mask in `losses`."
)
# The errors of code that is right, but works only outside vmap, and how to stack it.
_LIMITS_OF_VMAP = {
    NEEDS_AUTOGRAD: (
        "To stack them, which is faster, use torch.func. For example, in place of "
        "`torch.autograd.grad(model.decode(z), z, v, create_graph=True)`, write "
        "`torch.func.vjp(model.decode, z)[1](v)`."
    ),
    "`data` under vmap": "To stack them, which is faster, use torch.no_grad() in place of `.data`.",
    "Batching rule not implemented": "",
}
_log = logging.getLogger(__name__)


class NoiseImages(ImageSet):
    """Random pixels, on a complete grid of factors."""

    def __init__(self, shape: ImageShape, device: str = "cpu") -> None:
        self.shape, self.device = shape, torch.device(device)
        self.factor_names, self.factor_sizes = tuple(_FACTORS), tuple(_FACTORS.values())
        self.factors = np.indices(self.factor_sizes).reshape(len(_FACTORS), -1).T
        self.pixels = (Streams.of(0).uniform("pixels", (len(self), *shape)) ** 3).to(device)

    def images(self, rows: Tensor, random: Streams) -> Tensor:
        return self.pixels[rows]


def first_images(data: ImageSet, count: int) -> Tensor:
    return data.images(torch.arange(count, device=data.device) % len(data), Streams.of(0))


def small_runs(component: Component) -> Iterator[tuple[RunSpec, ImageShape]]:
    """The settings that the component accepts, smallest first. The other parts are shipped."""
    method = component if isinstance(component, Method) else METHODS.get("beta_vae").parse({}, "")
    prior = component if isinstance(component, Prior) else STANDARD_NORMAL
    architectures = [
        ARCHITECTURES.get("mlp").parse({"width": 24, "latent_dim": size}, "")
        for size in (4, 10, 2, 6, 12, 1)
    ]
    if isinstance(component, Architecture):
        architectures = [component]
    training = Training(steps=5, batch_size=max(8, method.min_batch_size), learning_rate=1e-4)
    refusals, found = [], False
    for architecture, shape in itertools.product(architectures, SHAPES):
        run = RunSpec(method, architecture, training, 3, prior)
        try:
            run.check(shape)
        except InputError as refusal:
            refusals.append(refusal)
        else:
            found = True
            yield run, shape
    if not found:
        raise Broken(f"It refuses every small setting that was tried. The first: {refusals[0]}")


def other_strength(method: Method) -> Method:
    """The same method at another strength that it accepts."""
    own = getattr(method, method.strength)
    for value in (own / 4, own * 4, own + 1, own + 0.5, own * 0.9, own * 1.1, own + 0.01):
        with suppress(InputError):
            if value != own:
                return method.parse(method.model_dump() | {method.strength: value}, "")
    raise Broken(f"It accepts no value of `{method.strength}` near {own:g}. Widen its bounds.")


def require_shape(what: str, found: object, shape: Sequence[int], culprit: object) -> None:
    if isinstance(found, Tensor) and found.shape == tuple(shape):
        return
    given = f"the shape {list(found.shape)}" if isinstance(found, Tensor) else f"{found!r:.60}"
    wanted = f"a tensor of shape {list(shape)}" if shape else "a scalar tensor: take a mean or sum"
    raise Broken(f"{what} gives {given}, but should give {wanted}.", culprit)


def networks_have_their_shapes(run: RunSpec, data: ImageSet) -> None:
    """Most wrong shapes would broadcast, and train without an error."""
    architecture, latent_dim = run.architecture, run.architecture.latent_dim
    output = architecture.decoder_likelihood().output_shape(data.shape)
    images, latents = first_images(data, _ROWS), Streams.of(0).normal("z", (_ROWS, latent_dim))
    with torch.random.fork_rng(devices=[]):
        encoded = architecture.encoder(data.shape)(images)
        what = f"For images {list(images.shape)} the encoder (means, then log variances)"
        require_shape(what, encoded, (_ROWS, 2 * latent_dim), architecture.encoder)
        decoded = architecture.decoder(output)(latents)
        what = f"Built for the shape {output}, for {_ROWS} latents the decoder"
        require_shape(what, decoded, (_ROWS, *output), architecture.decoder)


def prior_has_its_shapes(run: RunSpec, data: ImageSet) -> None:
    density, shape = run.initial_model(data.shape).prior, (_ROWS, run.architecture.latent_dim)
    density.adapt_to(data)
    latents = density.sample(_ROWS, Streams.of(0))
    require_shape(f"`sample` of {_ROWS} draws", latents, shape, density.sample)
    what = f"for latents {list(shape)}"
    require_shape(
        f"`log_density` {what}", density.log_density(latents), [_ROWS], density.log_density
    )
    kl = density.kl(latents, torch.zeros(shape), latents)
    require_shape(f"`kl` {what}", kl, [_ROWS], density.kl)


def plain_terms(run: RunSpec, model: Model, data: ImageSet) -> dict[str, Tensor]:
    """One forward pass through an ordinary module, without the engine."""
    method, size = run.method, run.training.batch_size
    strength = torch.tensor([getattr(method, method.strength)])
    rows, streams = torch.arange(size)[None] % len(data), Streams.of([0])
    observed = method.model_copy(update={method.strength: strength}).observe(data, rows, streams)
    batch = Batch(
        first_images(data, size),
        torch.tensor(0),
        Streams.of(0),
        len(data),
        {name: tensor[0] for name, tensor in observed.items()},
    )
    return method.model_copy(update={method.strength: strength[0]}).losses(model, batch)


def terms_are_scalars(run: RunSpec, data: ImageSet) -> dict[str, Tensor]:
    method, model = run.method, run.initial_model(data.shape)
    method.check_data(data)
    model.prior.adapt_to(data)
    terms = plain_terms(run, model, data)
    needed = ["loss"] + [
        f"{name}_loss"
        for name, network in model.auxiliary.items()
        if any(weight.requires_grad for weight in network.parameters())
    ]
    if not isinstance(terms, dict) or not all(name in terms for name in needed):
        given = list(terms) if isinstance(terms, dict) else f"a {type(terms).__name__}"
        raise Broken(
            f"`losses` returns {given}, but should return a dict with {needed} in it, as "
            "vae.losses(regularizer) does.",
            method.losses,
        )
    for name, term in terms.items():
        if not isinstance(name, str) or name == "step":
            raise Broken(f"A curve cannot be named {name!r}. Rename that term.", method.losses)
        require_shape(f"The term {name!r}", term, (), method.losses)
    return terms


@torch.no_grad()
def model_encodes_and_decodes(model: Model, run: RunSpec, data: ImageSet) -> None:
    """What scoring and pictures ask of a model that is ready to evaluate."""
    images, shape = first_images(data, _ROWS), (_ROWS, run.architecture.latent_dim)
    mean, logvar = model.encode(images)
    for part in (mean,) if logvar is None else (mean, logvar):
        require_shape(f"For {_ROWS} images `encode`", part, shape, model.encode)
    require_shape("`decode`", model.decode(mean), images.shape, model.decode)
    require_shape("`generate`", model.generate(_ROWS, Streams.of(0)), images.shape, model.generate)
    for name, term in model.elbo_terms(images, Streams.of(0)).items():
        require_shape(f"`elbo_terms` for {name!r}", term, [_ROWS], model.elbo_terms)
    if not torch.allclose(model.encode(images[:2])[0], mean[:2], 1e-3, 1e-4, equal_nan=True):
        raise Broken(
            "Outside training, an image's code depends on the other images of its batch, so "
            "scores would too. Use batch statistics only while `self.training` is true.",
            model.encode,
        )


class _RefuseGlobalDraws(TorchFunctionMode):
    """Raises inside the call that draws, so that the traceback holds its line."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        before = torch.get_rng_state()
        result = func(*args, **(kwargs or {}))
        if not torch.equal(before, torch.get_rng_state()):
            raise Broken(f"`{func.__name__}` uses torch's global random numbers, {_USE_STREAMS}")
        return result


@contextmanager
def _without_numpy_or_python_draws(culprit: object, advice: str) -> Iterator[None]:
    def states() -> object:
        return random.getstate(), np.random.get_state()[1].tobytes(), np.random.get_state()[2]  # type: ignore  # noqa: NPY002

    before = states()
    yield
    if states() != before:
        raise Broken(f"It uses NumPy's or Python's global random numbers, {advice}", culprit)


def draws_only_from_streams(run: RunSpec, data: ImageSet) -> None:
    advice = "which the run's seed does not decide. Initialise weights with torch's functions."
    with _without_numpy_or_python_draws(None, advice):
        first, second = Stack([run], data), Stack([run], data)
    with _without_numpy_or_python_draws(None, _USE_STREAMS), _RefuseGlobalDraws():
        terms, again = first.losses(0), second.losses(0)
    if name := _differing_term(terms, again, 1e-6):
        raise Broken(
            f"Two runs with one seed give different values of {name!r}. Draw only from "
            "batch.random, and keep no state outside the networks."
        )


def one_step_is_the_same_stacked(
    runs: Sequence[RunSpec], data: ImageSet, stacking: Stacking
) -> None:
    """Of the last run, which shares neither its seed nor its strength with the first."""
    stack, alone = Stack(runs, data, stacking), Stack(runs[-1:], data)
    stack.step = stack.settings.steps // 2  # at step 0, a schedule may hide the strength
    together = {name: term[-1:] for name, term in stack.backpropagate().items()}
    if name := _differing_term(alone.losses(stack.step), together, 1e-3):
        raise stacking_matters(f"its term {name!r}", runs[0])


def stacking_of(run: RunSpec, data: ImageSet) -> Stacking:
    """Warns, and gives "sequential", if vmap refuses what is allowed to a plug-in."""
    try:
        Stack([run, dataclasses.replace(run, seed=run.seed + 1)], data, "batched").backpropagate()
    except Exception as error:
        advice = next((each for sign, each in _LIMITS_OF_VMAP.items() if sign in str(error)), None)
        if advice is None:  # other contracts explain a method's or a prior's failure
            return "batched" if is_shipped(run.architecture) else _stacking_of_networks(run, data)
        names = " with ".join(part.name for part in run.parts if not is_shipped(part))
        _warn_of_no_stacks(names, f"{explain(error, advise=False)}\n{advice}".strip())
        return "sequential"
    return "batched"


def _stacking_of_networks(run: RunSpec, data: ImageSet) -> Stacking:
    plain = [RunSpec(BetaVae(), run.architecture, run.training, seed) for seed in (0, 1)]
    Stack(plain, data, "sequential").backpropagate()
    try:
        Stack(plain, data, "batched").backpropagate()
    except Exception as error:
        reason = explain(error, run.architecture.encoder, advise=False)
        _warn_of_no_stacks(f"The architecture {run.architecture.name}", reason)
        return "sequential"
    return "batched"


@functools.cache
def _warn_of_no_stacks(name: str, reason: str) -> None:
    _log.warning("%s cannot be stacked, so its runs are trained one at a time.\n%s", name, reason)


def stacking_matters(what: str, run: RunSpec) -> Broken:
    advice = "keep a network's tensors with register_buffer"
    if not is_shipped(run.method):
        hooks = "`losses`, `observe` and `weight_decay`"
        advice = f"use `{run.method.strength}` only in {hooks}, and {advice}"
    return Broken(
        f"A run differs in {what} when it trains beside others. A stack keeps one copy of all "
        f"that is not a parameter or a buffer, so {advice}."
    )


def _differing_term(first: dict[str, Tensor], second: dict[str, Tensor], tolerance: float) -> str:
    def is_same(name: str) -> bool:
        return torch.allclose(first[name], second[name], tolerance, tolerance, equal_nan=True)

    return next((name for name in first if not is_same(name)), "")
