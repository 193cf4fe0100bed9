"""Contracts on a few updates: what the engine promises of every method, network and prior."""

import dataclasses
import functools
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from disbench.benchmark.datasets.base import ImageSet
from disbench.benchmark.randomness import Streams
from disbench.benchmark.run import RunSpec
from disbench.benchmark.training.stack import RunState, Stack
from disbench.benchmark.training.ways import Stacking
from disbench.storage.workspace.arrays import read_tensors, write_tensors
from disbench.studies.plugins.contracts.forward import (
    first_images,
    model_encodes_and_decodes,
    stacking_matters,
)
from disbench.studies.plugins.tracebacks import Broken

_HALFWAY = 2
_NEGLIGIBLE = 1e-5  # of the largest gradient
_LATER_STEPS = (0, 1, 100, 10_000, 1_000_000)  # a schedule may begin or end at zero


class Rehearsal:
    """Trains `runs` together, and the last of them alone. `tolerance` is for the weights."""

    def __init__(
        self,
        runs: Sequence[RunSpec],
        data: ImageSet,
        tolerance: float,
        stacking: Stacking = "batched",
    ) -> None:
        self.runs, self.data, self.tolerance, self.stacking = runs, data, tolerance, stacking
        self.trained = functools.cache(self._train)

    def _train(self, size: int) -> tuple[Stack, list[RunState]]:
        """The finished stack of the last `size` runs, and their states halfway."""
        stack, halfway = Stack(self.runs[-size:], self.data, self.stacking), []
        while stack.step < stack.settings.steps:
            stack.update()
            if stack.step == _HALFWAY:
                halfway = [_through_parquet(stack.run_state(index)) for index in range(size)]
        return stack, halfway

    def stays_finite(self) -> None:
        stack = self.trained(1)[0]
        for name, sums in reversed(stack.history.sums.items()):  # "loss" is the sum of the others
            if not sums.isfinite().all():
                raise Broken(
                    f"The term {name!r} is not finite by step {stack.history.finite_steps[0]}. "
                    "Look for a log, a root or a division at zero, in the value or its gradient."
                )

    def gradients_reach_every_network(self) -> None:
        squares: dict[str, list[bool]] = {}
        for key, tensor in self.trained(1)[0].run_state(0).items():
            if key.startswith("adam.square."):
                network = key.removeprefix("adam.square.").removeprefix("auxiliary.")
                squares.setdefault(network.partition(".")[0], []).append(bool(tensor.any()))
        if unreached := [network for network, moved in squares.items() if not any(moved)]:
            raise Broken(
                f"No gradient reaches the {' or the '.join(unreached)}, so it never learns. Look "
                "for a missing term, detach(), no_grad(), round() or argmax()."
            )

    def strength_matters(self) -> None:
        run = self.runs[-1]
        other = dataclasses.replace(run, method=self.runs[0].method)
        first, second = Stack([run], self.data), Stack([other], self.data)
        if run.method.weight_decay() == other.method.weight_decay() and all(
            torch.equal(first.losses(step)["loss"], second.losses(step)["loss"])
            for step in _LATER_STEPS
        ):
            name = run.method.strength
            raise Broken(
                f"The loss is the same at {name} = {getattr(other.method, name):g} and "
                f"{getattr(run.method, name):g}. Use self.{name} in `losses`."
            )

    def is_the_same_stacked(self) -> None:
        alone, together = self.trained(1)[0], self.trained(len(self.runs))[0]
        curves = together.history.curves(-1)
        for name, curve in alone.history.curves(0).items():
            if curve.shape != curves[name].shape or not np.allclose(
                curve, curves[name], 1e-4, 1e-4
            ):
                raise stacking_matters(f"its term {name!r}", self.runs[0])
        state, own = together.run_state(-1), alone.run_state(0)
        for name in sorted(own.keys() - _moved_by_rounding(own)):
            if name.startswith("weights.") and not torch.allclose(
                own[name], state[name], 0, self.tolerance
            ):
                raise stacking_matters(name, self.runs[0])

    def resumes_exactly(self, size: int = 1) -> None:
        whole, halfway = self.trained(size)
        resumed = Stack(whole.runs, self.data, self.stacking)
        resumed.restore(halfway)
        while resumed.step < whole.step:
            resumed.update()
        if not all(_end_alike(whole, resumed, index) for index in range(size)):
            raise Broken(
                "A run that resumes from a checkpoint ends differently. Only parameters and "
                "buffers are saved: keep state in a buffer, and count with batch.step."
            )

    def is_the_same_replayed(self) -> None:
        whole, replayed = self.trained(1)[0], Stack(self.runs[-1:], self.data)
        is_recorded = replayed.start_replay("trace")
        while is_recorded and replayed.step < whole.step:
            replayed.update()
        if not (is_recorded and _end_alike(whole, replayed, 0)):
            raise Broken(
                "A replay repeats the PyTorch calls of the first step, and here that gives another "
                "run. Make every step do the same calls, or remove `replayable = True`."
            )

    @torch.no_grad()
    def stores_the_trained_model(self, size: int = 1) -> None:
        with torch.enable_grad():
            stack = self.trained(size)[0]
        run, shape = self.runs[-1], self.data.shape
        stored = run.trained_model(shape, _through_parquet(stack.final_weights(-1)))
        model_encodes_and_decodes(stored, run, self.data)
        live, state = run.initial_model(shape).eval(), stack.run_state(-1)
        for name, tensor in [*live.named_parameters(), *live.named_buffers()]:
            tensor.copy_(state[f"weights.{name}"])
        images = first_images(self.data, 6)
        outputs = [(*m.encode(images), m.generate(6, Streams.of(0))) for m in (stored, live)]
        if not all(a is None or torch.equal(a, b) for a, b in zip(*outputs, strict=True)):
            raise Broken(
                "The stored model differs from the trained one. Keep what training changes in "
                "parameters or persistent buffers, and draw no random numbers in `encode`."
            )


def _moved_by_rounding(state: RunState) -> set[str]:
    """Weights whose gradient is only rounding noise, as is a bias's just before batch norm.

    Adam magnifies that noise to full steps, though the weight changes no result.
    """
    squares = {
        key.removeprefix("adam.square."): float(tensor.max())
        for key, tensor in state.items()
        if key.startswith("adam.square.") and tensor.numel()
    }
    floor = _NEGLIGIBLE**2 * max(squares.values(), default=0)
    return {f"weights.{name}" for name, square in squares.items() if 0 < square < floor}


def _end_alike(first: Stack, second: Stack, index: int) -> bool:
    state = second.run_state(index)
    return all(torch.equal(state[key], value) for key, value in first.run_state(index).items())


def _through_parquet(state: RunState) -> RunState:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "state.parquet"
        write_tensors(path, {name: tensor.numpy() for name, tensor in state.items()})
        return {name: torch.from_numpy(array) for name, array in read_tensors(path)[0].items()}
