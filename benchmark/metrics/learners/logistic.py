"""Logistic regression as scikit-learn 0.20 did it: by default, and with cross-validation."""

import warnings

import numpy as np
from numpy.typing import NDArray

from disbench.lazy import lazy_import

sklearn = lazy_import("sklearn")
Doubles = NDArray[np.float64]
Truths = NDArray[np.bool_]

_CS = np.logspace(-4, 4, 10)
_FOLDS = 5

_BATCH_CELLS = 2**17  # classes are solved together while their arrays stay about this small
_MANY_LATENTS = 64  # beyond it, a product for each class is faster: 20 times at 256 latents
_MAX_STEPS = 100
_MAX_HALVINGS = 30
_CLOSE = 0.03  # a Newton step that moves no logit further leaves an error of about half its square


def one_versus_rest_logits(
    train: NDArray[np.float64], labels: NDArray[np.int64], test: NDArray[np.float64]
) -> NDArray[np.float64]:
    """[test rows, sorted distinct labels]: liblinear, C = 1, the intercept penalised too."""
    # The solver draws nothing, but scikit-learn would take a seed from the global generator.
    model = sklearn.linear_model.LogisticRegression(
        solver="liblinear", C=1.0, tol=1e-4, max_iter=100, intercept_scaling=1, random_state=0
    )
    # The limit on iterations is part of the definition.
    with warnings.catch_warnings(action="ignore", category=sklearn.exceptions.ConvergenceWarning):
        logits = [
            model.fit(train, labels == label).decision_function(test) for label in np.unique(labels)
        ]
    return np.stack(logits, axis=1)


def cross_validated_logits(train: Doubles, members: Truths, test: Doubles) -> Doubles:
    """[classes, test rows]. `members` is [classes, rows]; each class has some rows, but not all.

    This is the study's LogisticRegressionCV, solved by Newton's method. Each class is fitted
    against the rest, with an unpenalised intercept, and takes the C that gives it the best binary
    accuracy over five unshuffled folds; ties go to the smallest C.
    """
    centre = train.mean(axis=0)  # the free intercept absorbs it, and the solver is steadier
    inputs, test_inputs = (
        np.vstack([(each - centre).T, np.ones(len(each))]) for each in (train, test)
    )
    size = max(1, _BATCH_CELLS // (len(train) + len(inputs) ** 2))
    weights = [
        _fit(inputs, batch, _best_cs(inputs, batch), _intercepts(inputs, batch))
        for batch in np.split(members, range(size, len(members), size))
    ]
    return np.asarray(np.concatenate(weights) @ test_inputs)


def _best_cs(inputs: Doubles, members: Truths) -> Doubles:
    rows = np.arange(inputs.shape[1])
    accuracy = np.zeros((len(members), len(_CS)))
    for held in np.array_split(rows, _FOLDS):
        kept, kept_members = np.delete(inputs, held, axis=1), np.delete(members, held, axis=1)
        # A class with none or all of the kept rows gets one answer, whatever C is.
        mixed = kept_members.any(axis=1) & ~kept_members.all(axis=1)
        answers = kept_members[:, :1].repeat(len(held), axis=1)
        kept_members = kept_members[mixed]
        weights = _intercepts(kept, kept_members)
        for index, c in enumerate(_CS):
            weights = _fit(kept, kept_members, np.full(len(weights), c), weights)
            answers[mixed] = weights @ inputs[:, held] > 0
            accuracy[:, index] += np.mean(answers == members[:, held], axis=1)
    return np.asarray(_CS[accuracy.argmax(axis=1)])


def _intercepts(inputs: Doubles, members: Truths) -> Doubles:
    """[classes, latents + 1]: the solution for C → 0."""
    weights = np.zeros((len(members), len(inputs)))
    weights[:, -1] = np.log(members.sum(axis=1) / (~members).sum(axis=1))
    return weights


def _fit(inputs: Doubles, members: Truths, cs: Doubles, start: Doubles) -> Doubles:
    """For each class, the weights that minimise Σ log(1 + exp(−margin)) + |w|² / 2C."""
    solution, unsolved = start.copy(), np.arange(len(start))
    signs = np.where(members, 1.0, -1.0)
    ridges = np.outer(1 / cs, np.arange(len(inputs)) < len(inputs) - 1)
    margins = signs * (start @ inputs)
    for _ in range(_MAX_STEPS):
        if not unsolved.size:
            break
        weights = solution[unsolved]
        errors = 1 / (1 + np.exp(np.minimum(margins, 700)))  # the probability of the wrong answer
        gradients = ridges * weights - (signs * errors) @ inputs.T
        steps = _newton_steps(inputs, errors * (1 - errors), ridges, gradients)
        moves = signs * (steps @ inputs)
        reach = np.abs(moves).max(axis=1)
        # Curvature changes by at most exp(move), so a step that moves no logit by 1 descends.
        for far in np.flatnonzero(reach > 1):
            length = _step_length(margins[far], moves[far], weights[far], steps[far], ridges[far])
            steps[far] *= length
            moves[far] *= length
            reach[far] *= length > 0
        solution[unsolved] += steps
        margins += moves
        if not (going := reach > _CLOSE).all():
            unsolved, signs, ridges = unsolved[going], signs[going], ridges[going]
            margins = margins[going]
    return solution


def _newton_steps(
    inputs: Doubles, curvatures: Doubles, ridges: Doubles, gradients: Doubles
) -> Doubles:
    size = len(inputs)
    hessians = np.empty((len(curvatures), size, size))
    if size > _MANY_LATENTS:
        for hessian, curvature in zip(hessians, curvatures, strict=True):
            scaled = inputs * np.sqrt(curvature)
            hessian[:] = scaled @ scaled.T
    else:
        for j in range(size):
            hessians[:, j, j:] = hessians[:, j:, j] = curvatures @ (inputs[j:] * inputs[j]).T
    diagonal = np.arange(size)
    # The slight excess keeps the system solvable where latents are huge and collinear.
    hessians[:, diagonal, diagonal] *= 1 + 1e-12
    hessians[:, diagonal, diagonal] += ridges + 1e-100
    return np.asarray(-np.linalg.solve(hessians, gradients[..., None])[..., 0])


def _step_length(
    margins: Doubles, moves: Doubles, weights: Doubles, step: Doubles, ridge: Doubles
) -> float:
    """The longest of 1, ½, ¼, … that lowers one class's loss, or 0."""

    def loss(length: float) -> float:
        moved = margins + length * moves
        data = np.log1p(np.exp(-np.abs(moved))).sum() - np.minimum(moved, 0).sum()
        return float(data + ridge @ (weights + length * step) ** 2 / 2)

    current = loss(0.0)
    return next((0.5**n for n in range(_MAX_HALVINGS) if loss(0.5**n) < current), 0.0)
