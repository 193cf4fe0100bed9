"""Which images show what a dataset holds: a strip per factor, along which only it changes."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import torch
from numpy.typing import NDArray

from disbench.benchmark.datasets.base import ImageSet
from disbench.benchmark.datasets.distribution import whole_of
from disbench.benchmark.randomness import Streams

_COLUMNS = 10
_SAMPLE_STRIPS = 4
_MOST_POINTS = 5_000
_MOST_TABLES = 8


@dataclass(frozen=True)
class Strip:
    title: str
    rows: list[int]
    captions: list[str]

    def tiles(self, data: ImageSet, seed: int) -> NDArray[np.uint8]:
        """The strip's images, as [images, H, W, 3]."""
        images = data.images(torch.tensor(self.rows), Streams.of(seed))
        return (images * 255).round().byte().expand(-1, 3, -1, -1).permute(0, 2, 3, 1).numpy()


def choose_points(data: ImageSet) -> tuple[NDArray[np.floating], NDArray[np.floating]]:
    """For data in the plane: some points [rows, 2], and their first factor scaled to [0, 1)."""
    rows = _spread(len(data), _MOST_POINTS)
    points = data.images(torch.tensor(rows), Streams.of(0)).flatten(1).numpy()
    return points, (data.factors[rows, :1] / data.factor_sizes[:1]).sum(axis=1)


def choose_strips(data: ImageSet) -> list[Strip]:
    if not data.factor_names:
        rows = _spread(len(data), _COLUMNS * _SAMPLE_STRIPS)
        parts = [rows[start : start + _COLUMNS] for start in range(0, len(rows), _COLUMNS)]
        return [Strip("samples", part, [f"row {row}" for row in part]) for part in parts]
    sizes = np.array(data.factor_sizes)
    start = data.factors[_nearest(data.factors, sizes // 2, sizes)]
    return [_traversal(data, factor, start) for factor in range(len(sizes))]


def joint_tables(data: ImageSet) -> dict[tuple[str, str], NDArray[np.floating]]:
    """For each pair of factors that training does not see evenly, how often it sees each cell."""
    whole, tables, dependence = whole_of(data), {}, {}
    for pair in combinations(range(len(data.factor_names)), 2) if whole is not data else ():
        ours, even = _shares(data, pair), _shares(whole, pair)
        if not np.allclose(ours, even, rtol=1e-6, atol=0):
            names = data.factor_names[pair[0]], data.factor_names[pair[1]]
            independent = np.outer(ours.sum(axis=1), ours.sum(axis=0))
            tables[names], dependence[names] = ours, round(np.abs(ours - independent).sum(), 6)
    # A rule on one factor leaves every pair independent. One of its pairs shows it.
    shown = sorted(tables, key=lambda names: -dependence[names])
    return {
        names: tables[names]
        for names in shown[:_MOST_TABLES]
        if dependence[names] or names == shown[0]
    }


def _shares(data: ImageSet, pair: tuple[int, ...]) -> NDArray[np.floating]:
    table = np.zeros([data.factor_sizes[each] for each in pair])
    np.add.at(table, tuple(data.factors[:, pair].T), 1 if data.weights is None else data.weights)
    return np.asarray(table / table.sum())


def _spread(size: int, most: int) -> list[int]:
    return [round(value) for value in np.linspace(0, size - 1, min(size, most))]


def _nearest(
    factors: NDArray[np.integer], target: NDArray[np.integer], sizes: NDArray[np.integer]
) -> int:
    """The row that differs in the fewest factors, and among those by the least."""
    distance = np.zeros(len(factors))
    for column, value, size in zip(factors.T, target, sizes, strict=True):
        distance += (column != value) * len(sizes) + np.abs(column - value) / size
    return int(distance.argmin())


def _traversal(data: ImageSet, factor: int, start: NDArray[np.integer]) -> Strip:
    sizes, target = np.array(data.factor_sizes), start.copy()
    rows, captions = [], []
    for value in _spread(sizes[factor], _COLUMNS):
        target[factor] = value
        candidates = np.flatnonzero(data.factors[:, factor] == value)
        rows.append(int(candidates[_nearest(data.factors[candidates], target, sizes)]))
        captions.append(f"{value}{'' if (data.factors[rows[-1]] == target).all() else '*'}")
    title = f"{data.factor_names[factor]}: {sizes[factor]} values"
    if any(caption.endswith("*") for caption in captions):
        title += " (* the nearest image; other factors differ too)"
    return Strip(title, rows, captions)
