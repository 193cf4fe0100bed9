"""Finds images by their factors, on the device, for the methods that train on pairs."""

import math
from collections.abc import Callable
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from disbench.benchmark.datasets.base import ImageSet
from disbench.benchmark.datasets.distribution import whole_of
from disbench.benchmark.errors import InputError
from disbench.benchmark.randomness import Streams, stable_hash

WIDE = 2**62  # a draw below this, modulo a small number, is uniform
_MAX_SUMS = 100_000_000


class Grid:
    """Of the factors that vary. A cell has several rows if a factor has no labels."""

    def __init__(self, data: ImageSet) -> None:
        whole = whole_of(data)
        levels = {index: np.unique(column) for index, column in enumerate(whole.factors.T)}
        levels = {index: values for index, values in levels.items() if len(values) > 1}
        self.names = [data.factor_names[index] for index in levels]
        self.shape = sizes = tuple(map(len, levels.values()))
        if len(sizes) < 2:
            raise InputError(
                "pairs of images are chosen by their labels, which takes at least 2 factors, but "
                f"the data has {len(sizes)}. Use a labelled dataset, or an unsupervised method."
            )

        def cells_of(images: ImageSet) -> np.ndarray:
            ranks = (each.searchsorted(images.factors[:, index]) for index, each in levels.items())
            return np.asarray(np.ravel_multi_index(tuple(ranks), sizes))

        size = math.prod(sizes)
        if size > len(whole) or not np.bincount(cells_of(whole), minlength=size).all():
            raise InputError(
                f"pairs need an image for each of the {'×'.join(map(str, sizes))} combinations of "
                f"factor values, but the {len(whole):,} images lack some. Use a complete grid, or "
                "an unsupervised method."
            )
        self.is_uniform = data is whole
        if not self.is_uniform and math.prod(each + 1 for each in sizes) > _MAX_SUMS:
            raise InputError(
                f"a grid of {len(sizes)} such factors is too large for pairs that follow "
                "`correlated` or `held_out`. Use fewer factors, or an unsupervised method."
            )
        cells, self._device = cells_of(data), data.device
        counts = np.bincount(cells, minlength=size)
        self._mass = np.bincount(cells, data.weights, size).astype(np.float64).reshape(sizes)
        self.sizes, self._strides = self._tensor(sizes), self._tensor(_strides(sizes))
        self._cells, self._counts = self._tensor(cells), self._tensor(counts)
        self._starts = self._tensor(counts.cumsum() - counts)
        self._rows_by_cell = self._tensor(cells.argsort(kind="stable"))
        self._places = self._rows_by_cell.argsort() - self._starts[self._cells]  # within a cell

    def _tensor(self, values: object) -> Tensor:
        return torch.tensor(values, device=self._device)

    def values(self, rows: Tensor) -> Tensor:
        """[...] → [..., factors]"""
        return self._cells[rows][..., None] // self._strides % self.sizes

    def partners(
        self, data: ImageSet, values: Tensor, random: Streams, like: Tensor | None = None
    ) -> Tensor:
        """[..., B, factors] → an image with each of those combinations.

        A factor without labels is drawn afresh, or is that of the rows `like`.
        """
        cells = (values * self._strides).sum(-1)
        draws = random.integers("pair/row", cells.shape[-1:], WIDE)
        draws = draws if like is None else self._places[like]
        rows = self._rows_by_cell[self._starts[cells] + draws % self._counts[cells]]
        # Other streams, or a redrawn colour or background would be the same in both images.
        return data.images(rows, Streams(random.key + stable_hash("partners")))

    @cached_property
    def _sums(self) -> tuple[Tensor, Tensor, list[int]]:
        """The cells' weights, flat, and their strides. An axis's extra place holds its sum."""
        sums = self._mass
        for axis in range(sums.ndim):
            sums = np.concatenate([sums, sums.sum(axis, keepdims=True)], axis)
        strides = _strides(sums.shape)
        return self._tensor(sums.ravel()), self._tensor(strides), strides

    def redraw(
        self,
        values: Tensor,
        changed: Tensor,
        uniform: Tensor,
        odds: Callable[[int, Tensor], Tensor],
    ) -> Tensor:
        """Draws the `changed` factors in turn, by the data's weights given the rest.

        All three are [..., factors]. `odds(factor, steps)` multiplies the weights of moves by so
        many steps. A factor keeps its value if no move is left, so the result is never held out.
        """
        sums, strides, listed = self._sums
        place, drawn = (torch.where(changed, self.sizes, values) * strides).sum(-1), []
        for factor, (size, stride) in enumerate(zip(self.shape, listed, strict=True)):
            own, moves = values[..., factor], changed[..., factor]
            options = torch.arange(size, device=self._device)
            start = place - torch.where(moves, size, own) * stride
            weights = sums[start[..., None] + options * stride]
            ends = (weights * odds(factor, options - own[..., None])).cumsum(-1)
            new = (ends <= uniform[..., factor, None] * ends[..., -1:]).sum(-1)
            drawn.append(torch.where(moves & (ends[..., -1] > 0), new, own))
            place = start + drawn[-1] * stride
        return torch.stack(drawn, -1)


def _strides(sizes: tuple[int, ...]) -> list[int]:
    return [math.prod(sizes[index + 1 :]) for index in range(len(sizes))]


_grids: WeakKeyDictionary[ImageSet, Grid] = WeakKeyDictionary()


def grid_of(data: ImageSet) -> Grid:
    if data not in _grids:
        _grids[data] = Grid(data)
    return _grids[data]
