"""Training curves and divergence, tracked on the device so that no step waits for the host.

A term is averaged over windows of steps. The first 64 steps have a window each, and after that the
windows double in width whenever the step does. So they do not depend on the length of the run.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

_BITS = 5  # each doubling of the step has 2⁵ windows
_RELEASED_WINDOWS = 200  # the first release cut every run into so many equal ones
_CURVES = "curves."


def _window(step: int) -> int:
    """The place of the window that holds `step`, both counted from 0."""
    doublings = max(step.bit_length() - _BITS - 1, 0)
    return (doublings << _BITS) + (step >> doublings)


def _end(window: int) -> int:
    doublings = max((window >> _BITS) - 1, 0)
    return (window + 1 - (doublings << _BITS)) << doublings


class History:
    def __init__(self, runs: int, steps: int, device: torch.device) -> None:
        self._steps = steps
        self._made = 0
        # [runs]: how many steps, from the first on, had only finite terms.
        self.finite_steps = torch.zeros(runs, dtype=torch.int64, device=device)
        self.sums: dict[str, Tensor] = {}  # term → [runs, windows], from the window `_first` on
        self._first = 0
        # Each run's windows that were full when it was restored: their ends, and their sums.
        self._earlier: list[tuple[list[int], dict[str, Tensor]]] = [([], {})] * runs

    def _zeros(self) -> Tensor:
        shape = (len(self.finite_steps), _window(self._steps) + 1 - self._first)
        return self.finite_steps.new_zeros(shape, dtype=torch.float64)

    @torch.no_grad()
    def record(self, step: int, terms: Mapping[str, Tensor]) -> None:
        if not self.sums:
            self.sums = {name: self._zeros() for name in terms}
        for name, sums in self.sums.items():  # a term that a checkpoint lacks gets no curve
            sums[:, _window(step) - self._first].add_(terms[name])
        finite = torch.stack(list(terms.values())).isfinite().all(0)
        self.finite_steps += finite & (self.finite_steps == step)
        self._made = step + 1

    def diverged_at(self, steps_made: int) -> list[int | None]:
        """For each run, the first step (from 0) whose losses were not finite."""
        return [step if step < steps_made else None for step in self.finite_steps.tolist()]

    def curves(self, index: int) -> dict[str, NDArray[np.generic]]:
        """One run's terms so far, averaged over each window up to `step`, while finite."""
        full, sums = self._windows(index)
        ends = np.unique([0, *full, self._made])[1:]
        ends = ends[ends <= int(self.finite_steps[index])]
        lengths = np.diff(ends, prepend=0)
        means = {name: each[: len(ends)].numpy() / lengths for name, each in sums.items()}
        return {"step": ends, **{name: each.astype(np.float32) for name, each in means.items()}}

    def _windows(self, index: int) -> tuple[list[int], dict[str, Tensor]]:
        """The ends of one run's full windows, and the sums of these and of the open one."""
        (ends, earlier), last = self._earlier[index], _window(self._made)
        sums = {
            name: each[index, : last + 1 - self._first].cpu() for name, each in self.sums.items()
        }
        sums |= {name: torch.cat([each, sums[name]]) for name, each in earlier.items()}
        return [*ends, *map(_end, range(self._first, last))], sums

    def run_state(self, index: int) -> dict[str, Tensor]:
        ends, sums = self._windows(index)
        return {
            "finite_steps": self.finite_steps[index],
            "window_ends": torch.tensor(ends, dtype=torch.int64),
            **{f"{_CURVES}{name}": each for name, each in sums.items()},
        }

    def restore(self, step: int, states: Sequence[Mapping[str, Tensor]]) -> None:
        self._made, self._first = step, _window(step)
        self.finite_steps.copy_(torch.stack([state["finite_steps"] for state in states]))
        common = [name for name in states[0] if all(name in state for state in states)]
        terms = [name.removeprefix(_CURVES) for name in common if name.startswith(_CURVES)]
        self.sums = {name: self._zeros() for name in terms}
        width = math.ceil(self._steps / _RELEASED_WINDOWS)
        for index, state in enumerate(states):
            ends = state.get("window_ends", torch.arange(1, step // width + 1) * width).tolist()
            sums = {name: state[f"{_CURVES}{name}"].double().cpu() for name in terms}
            self._earlier[index] = ends, {name: each[: len(ends)] for name, each in sums.items()}
            for name, each in sums.items():
                self.sums[name][index, 0] = each[len(ends) :].sum()
