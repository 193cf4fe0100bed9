"""Simulates `seeds: {until: decided}`, and prints the tables of docs/explanation/stopping.md.

python tools/simulate_stopping.py [--studies 20000] [--min 5] [--max 50]
"""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, stats

from disbench.reports.statistics.sequential import critical_values
from disbench.storage.workspace.stopping import Stopping

Floats = NDArray[np.float64]
Draw = Callable[[np.random.Generator, tuple[int, int]], Floats]  # of mean 0 and variance 1
EFFECTS = (0.5, 0.8, 1.0, 1.5, 2.0)  # in standard deviations of the paired difference


def lognormal(sigma: float, random: np.random.Generator, size: tuple[int, int]) -> Floats:
    shape = stats.lognorm(sigma)
    return np.asarray((random.lognormal(0, sigma, size) - shape.mean()) / shape.std())


def two_peaks(share: float, random: np.random.Generator, size: tuple[int, int]) -> Floats:
    """The peaks lie ten of their own standard deviations apart."""
    values = (random.random(size) < share) - share + 0.1 * random.normal(size=size)
    return np.asarray(values / np.sqrt(share * (1 - share) + 0.01))


SHAPES: dict[str, Draw] = {
    "normal": lambda random, size: random.normal(size=size),
    "exponential": lambda random, size: random.exponential(size=size) - 1,
    "lognormal, σ = 1": partial(lognormal, 1.0),
    **{f"two peaks, {p:.0%} in one": partial(two_peaks, p) for p in (0.5, 0.3, 0.2, 0.1)},
}


def standardised(shape: Any, random: np.random.Generator, size: tuple[int, int]) -> Floats:
    return np.asarray((shape.rvs(size=size, random_state=random) - shape.mean()) / shape.std())


# These had no part in the choice of the allowance for skew. Keep it so.
HELD_OUT: dict[str, Draw] = {
    "gamma, shape 0.5": partial(standardised, stats.gamma(0.5)),
    "lognormal, σ = 0.5": partial(lognormal, 0.5),
    "Student, 3 degrees": partial(standardised, stats.t(3)),
    "near a ceiling: beta(8, 1)": partial(standardised, stats.beta(8, 1)),
    "near both ends: beta(0.2, 0.6)": partial(standardised, stats.beta(0.2, 0.6)),
    "counts: Poisson, mean 0.5": partial(standardised, stats.poisson(0.5)),
}
# What the other method's scores are like. The less they vary, the more skew the difference keeps.
RIVALS = ("alike", "normal", "constant")


def differences(shape: str, rival: str, studies: int, seeds: int) -> Floats:
    """[studies, seeds] paired differences between two methods of equal mean."""
    random, size = np.random.default_rng(0), (studies, seeds)
    draws = SHAPES | HELD_OUT
    ours = draws[shape](random, size)
    if rival == "constant":
        return ours
    return np.asarray((ours - draws[shape if rival == "alike" else rival](random, size)) / 2**0.5)


def decisions(values: Floats, stopping: Stopping | None) -> Floats:
    """For each study 1, -1, or 0 if its interval holds zero."""
    below, above = critical_values(values, stopping) * stats.sem(values, axis=1)
    mean = values.mean(axis=1)
    return np.asarray(1.0 * (mean > below) - 1.0 * (mean < -above))


def follow_rule(values: Floats, stopping: Stopping) -> tuple[Floats, Floats]:
    """Each study's first decision, and the seeds that it took."""
    decided, seeds = np.zeros(len(values)), np.zeros(len(values))
    for look in stopping.looks:
        is_open = decided == 0
        if is_open.any():
            decided[is_open], seeds[is_open] = decisions(values[is_open, :look], stopping), look
    return decided, seeds


def fixed_seeds_of_equal_power(noise: Floats, stopping: Stopping) -> int:
    """Student's test needs these, for the effect that the rule finds in 80% of studies."""
    effect = optimize.brentq(
        lambda effect: np.mean(follow_rule(noise + effect, stopping)[0] > 0) - 0.8, 0, 9, xtol=1e-3
    )
    seeds = stopping.max
    while seeds > 2 and np.mean(decisions(noise[:, : seeds - 1] + effect, None) > 0) >= 0.8:
        seeds -= 1
    return seeds


def _print_table(header: list[str], rows: list[list[str]]) -> None:
    print(*(f"|{'|'.join(row)}|" for row in [header, ["-"] * len(header), *rows]), "", sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("studies", 20_000), ("min", 5), ("max", 50)):
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    rule, studies = Stopping(min=options.min, max=options.max), options.studies

    errors, savings = [], []
    for shape in SHAPES | HELD_OUT:
        cases = [differences(shape, rival, studies, rule.max) for rival in RIVALS]
        wrong = [follow_rule(values, rule)[0] for values in cases]
        wrong += [decisions(cases[-1][:, :seeds], None) for seeds in (rule.min, rule.max)]
        errors.append([shape, *(f"{np.mean(each != 0):.1%}" for each in wrong)])
        if shape in HELD_OUT:
            continue
        fixed = fixed_seeds_of_equal_power(cases[0], rule)
        used = [follow_rule(cases[0] + effect, rule)[1].mean() for effect in EFFECTS]
        savings.append([shape, str(fixed), *(f"{n:.0f} ({1 - n / fixed:.0%})" for n in used)])
    plain = [f"Student, {seeds} seeds" for seeds in (rule.min, rule.max)]
    _print_table(["Scores", *(f"Rival {rival}" for rival in RIVALS), *plain], errors)
    _print_table(["Scores", "Fixed", *(f"Effect {effect:g}" for effect in EFFECTS)], savings)


if __name__ == "__main__":
    main()
