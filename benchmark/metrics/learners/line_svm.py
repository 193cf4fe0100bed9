"""liblinear's one-versus-rest SVM with balanced class weights, for a single feature.

Class c's line minimises ½(w² + b²) + Σ_i C_i·max(0, 1 − y_i(w·x_i + b))². The intercept is
penalised, and only the class's own rows carry its weight: the rest count C each. The rows with
a loss lie on a half-line, so prefix sums of 1, x and x² give a Newton step in logarithmic time.
"""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Classes = NDArray[np.intp]

_MAX_STEPS = 100
_MAX_HALVINGS = 60
_SIGNS = np.array([[1.0], [-1.0]])  # y for a class's own rows, and for the rest


def fit(x: Array, classes: Classes, penalty: float) -> Array:
    """[2, classes]: slopes and intercepts. `x` is sorted, and `classes` holds all of 0, 1, …"""
    objective = _Objective(x, classes, penalty)
    lines = np.zeros((2, objective.num_classes))
    value, step, decrement = objective.newton(lines)
    for _ in range(_MAX_STEPS):
        length = np.where(decrement > 1e-13 * value, 1.0, 0.0)
        if not length.any():
            break
        for _ in range(_MAX_HALVINGS):
            trial = lines + length * step
            found = objective.newton(trial)
            too_far = found[0] > value * (1 + 1e-13) - 1e-4 * length * decrement
            if not too_far.any():
                break
            length[too_far] /= 2
        lines, (value, step, decrement) = trial, found
    return lines


def predict(lines: Array, x: Array) -> Classes:
    """The class whose line is highest; a tie goes to the first."""
    return np.asarray(np.argmax(np.multiply.outer(x, lines[0]) + lines[1], axis=1))


class _Objective:
    def __init__(self, x: Array, classes: Classes, penalty: float) -> None:
        counts = np.bincount(classes)
        self.num_classes = len(counts)
        balanced = len(x) / (len(counts) * counts)
        # Two classes make one problem, in which both carry their weight.
        rest = balanced[::-1] if len(counts) == 2 else np.ones(len(counts))
        self._costs = penalty * np.stack([balanced, rest])

        by_class = np.argsort(classes.astype(np.min_scalar_type(len(counts))), kind="stable")
        self._x = x
        self._keys = classes[by_class] * len(x) + by_class  # ascending, by class and then by x
        self._first_keys = np.arange(len(counts)) * len(x)
        self._sums = _prefix_sums(x)
        self._class_sums = _prefix_sums(x[by_class])
        ends = np.cumsum(counts)
        self._before_class = self._class_sums[:, ends - counts]
        own = self._class_sums[:, ends] - self._before_class
        self._totals = np.stack([own, self._sums[:, -1:] - own], axis=1)

    def newton(self, lines: Array) -> tuple[Array, Array, Array]:
        """For each class: the objective, the Newton step and the squared Newton decrement."""
        w, b = lines
        sums = self._sums_with_loss(w, b) * self._costs
        s0, s1, s2 = sums[:, 0] + sums[:, 1]  # Σ C, Σ C·x, Σ C·x²
        y0, y1, _ = sums[:, 0] - sums[:, 1]  # Σ C·y, Σ C·y·x
        h_ww, h_wb, h_bb = 1 + 2 * s2, 2 * s1, 1 + 2 * s0
        g_w = h_ww * w + h_wb * b - 2 * y1
        g_b = h_wb * w + h_bb * b - 2 * y0
        value = s0 + w * (g_w / 2 - y1) + b * (g_b / 2 - y0)
        step = np.array([h_wb * g_b - h_bb * g_w, h_wb * g_w - h_ww * g_b])
        step /= h_ww * h_bb - h_wb**2
        return value, step, -(g_w * step[0] + g_b * step[1])

    def _sums_with_loss(self, w: Array, b: Array) -> Array:
        """[3 powers, own or rest, classes]: sums over the rows where y(w·x + b) < 1."""
        with np.errstate(divide="ignore", invalid="ignore"):  # a flat line's margin is at ±∞
            cuts = np.searchsorted(self._x, (_SIGNS - b) / w)
        below = self._class_sums[:, np.searchsorted(self._keys, self._first_keys + cuts)]
        below -= self._before_class[:, None]
        below[:, 1] = self._sums[:, cuts[1]] - below[:, 1]
        return np.where(np.signbit(_SIGNS * w), self._totals - below, below)


def _prefix_sums(x: Array) -> Array:
    """[3, rows + 1]: the sums of 1, x and x² before each position."""
    sums = np.zeros((3, len(x) + 1))
    sums[0] = np.arange(len(x) + 1)
    np.cumsum(x, out=sums[1, 1:])
    np.cumsum(x * x, out=sums[2, 1:])
    return sums
