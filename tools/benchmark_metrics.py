"""The cost of the protocol's metrics, against plain scikit-learn on the same representation.

Each side scores the mean of a synthetic encoder with dSprites' factors, in a fresh process on one
thread. Both read the same rows, except in the BetaVAE and FactorVAE scores. The encoder costs next
to nothing, and the plain side too reuses DCI's fit for the downstream task of the same size.

    python tools/benchmark_metrics.py [--rows 10000]
"""

import argparse
import itertools
import multiprocessing
import resource
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import linalg, special, stats
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.metrics import mutual_info_score, roc_auc_score
from sklearn.model_selection import KFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_limits
from torch import Tensor

from disbench.benchmark.datasets.base import ImageSet
from disbench.benchmark.draws import generator
from disbench.benchmark.randomness import Streams
from disbench.benchmark.scoring.inference import Inference
from disbench.benchmark.scoring.inputs import MetricInputs
from disbench.benchmark.scoring.metric import METRICS

Array = NDArray[Any]
Steps = Iterator[tuple[str, dict[str, float]]]  # each metric's name and scores, DCI first

SIZES = (3, 6, 40, 32, 32)
FACTORS = np.indices(SIZES, np.uint8).reshape(len(SIZES), -1).T
LATENTS = 10


class Grid(ImageSet):
    """An image is one pixel that holds its row number."""

    shape, factors, factor_sizes, device = (1, 1, 1), FACTORS, SIZES, torch.device("cpu")
    factor_names = ("shape", "scale", "orientation", "x", "y")

    def images(self, rows: Tensor, random: Streams) -> Tensor:
        return (rows + 1).float()[:, None, None, None] / 2**20  # 0 is left for padding


class Encoder:
    """Partly entangled, nonlinear and noisy codes, looked up. Counts the images it is shown."""

    def __init__(self) -> None:
        random = np.random.default_rng(0)
        mixing = np.eye(len(SIZES), LATENTS) + random.normal(0, 0.25, (len(SIZES), LATENTS))
        codes = 2 * np.tanh((2 * (FACTORS + 0.5) / SIZES - 1) @ mixing)
        self.codes = (codes + random.normal(0, 0.1, codes.shape)).astype(np.float32)
        self.counts = np.zeros(len(FACTORS), np.int64)

    def __call__(self, rows: Array) -> Array:
        np.add.at(self.counts, rows[rows >= 0], 1)
        return self.codes[rows]

    def encode(self, images: Tensor) -> tuple[Tensor, Tensor]:
        mean = torch.from_numpy(self(self.rows(images)))
        return mean, torch.zeros_like(mean)

    def elbo_terms(self, images: Tensor, random: Streams) -> dict[str, Tensor]:
        mean = torch.from_numpy(self.codes[self.rows(images)])
        kl = (mean**2).sum(dim=1) / 2
        return {"reconstruction_loss": mean.abs().sum(dim=1), "kl": kl, "kl_diagonal": kl}

    @staticmethod
    def rows(images: Tensor) -> Array:
        return (images.flatten() * 2**20).long().numpy() - 1


def ours(encoder: Encoder, rows: int) -> Steps:
    inference = Inference(encoder, Grid())
    inputs = MetricInputs(inference.table(0, rows, rows // 2), lambda: inference, kinds=["mean"])
    sizes = {"num_train": rows, "num_test": rows // 2, "num_variance": rows}
    for name, kind in sorted(METRICS.all().items(), key=lambda item: item[0] != "dci"):
        if kind.in_protocol:
            metric = kind(**{key: size for key, size in sizes.items() if key in kind.model_fields})
            yield name, {s.name: s.value for s in metric.evaluate(inputs) if s.value is not None}


def plain(encoder: Encoder, rows: int) -> Steps:
    warnings.simplefilter("ignore")
    train, test = (
        generator(0, f"table/{split}").randint(len(FACTORS), size=size, dtype=np.int64)
        for split, size in (("train", rows), ("test", rows // 2))
    )
    x, x_test = (encoder(each).astype(np.float64) for each in (train, test))
    factors = list(zip(FACTORS[train].T, FACTORS[test].T, strict=True))

    fits = [GradientBoostingClassifier(random_state=0).fit(x, y) for y, _ in factors]
    accuracy = np.mean([fit.score(x_test, t) for fit, (_, t) in zip(fits, factors, strict=True)])
    importance = np.array([fit.feature_importances_ for fit in fits]).T
    parts = {"disentanglement": importance, "completeness": importance.T}
    dci = {
        f"dci_{name}": np.average(1 - stats.entropy(p.T + 1e-11, base=len(p.T)), weights=p.sum(1))
        for name, p in parts.items()
    }
    yield "dci", dci | {"dci_informativeness": accuracy}

    for name, classify in (("downstream_trees", by_trees), ("downstream_logistic", by_logistic)):
        found = {
            f"{name}_{n}": accuracy
            if (classify, n) == (by_trees, rows)
            else np.mean([classify(x[:n], y[:n], x_test) == t for y, t in factors])
            for n in (10, 100, 1000, 10_000)
            if n <= rows
        }
        if rows >= 10_000:
            found[f"{name}_efficiency"] = found[f"{name}_100"] / found[f"{name}_10000"]
        yield name, found

    z, z_test = ((each - x.mean(0)) / x.std(0) for each in (x, x_test))
    areas = []
    for y, t in factors:
        fit = liblinear().fit(z, y)
        chances = zip(fit.classes_, fit.predict_proba(z_test).T, strict=True)
        areas.append(np.mean([roc_auc_score(t == k, p) for k, p in chances if k in t]))
    yield "explicitness", {"explicitness": np.mean(areas)}

    svm = LinearSVC(C=0.01, class_weight="balanced")
    columns = [[j] for j in range(LATENTS)]
    hits = [[svm.fit(x[:, j], y).score(x_test[:, j], t) for y, t in factors] for j in columns]
    yield "sap", {"sap": gaps(hits).mean()}
    yield from closed_forms(x, FACTORS[train])
    yield from interventions(encoder, rows)
    drawn = encoder.codes[generator(0, "elbo").randint(len(FACTORS), size=64_000, dtype=np.int64)]
    error, kl = np.abs(drawn).sum(1).mean(), (drawn**2).sum(1).mean() / 2
    yield "elbo", {"elbo": -error - kl, "reconstruction_loss": error, "kl": kl, "kl_diagonal": kl}


def liblinear() -> OneVsRestClassifier:
    return OneVsRestClassifier(LogisticRegression(solver="liblinear"))


def by_trees(x: Array, y: Array, x_test: Array) -> Any:
    return GradientBoostingClassifier(random_state=0).fit(x, y).predict(x_test)


def by_logistic(x: Array, y: Array, x_test: Array) -> Any:
    # The tolerance applies to the mean loss; in scikit-learn 0.20 it applied to the sum.
    search = LogisticRegressionCV(cv=KFold(5), scoring="accuracy", tol=1e-4 / len(x))
    return OneVsRestClassifier(search).fit(x, y).predict(x_test)


def gaps(matrix: Any) -> Any:
    return np.diff(np.sort(matrix, axis=0)[-2:], axis=0)[0]


def closed_forms(x: Array, y: Array) -> Steps:
    def binned(columns: Array) -> list[Array]:
        return [np.digitize(each, np.histogram(each, 20)[1][:-1]) for each in columns.T]

    bins = binned(x.astype(np.float32))
    information = np.array([[mutual_info_score(b, factor) for factor in y.T] for b in bins])
    entropies = [special.entr(np.bincount(factor) / len(y)).sum() for factor in y.T]
    yield "mig", {"mig": np.mean(gaps(information) / entropies)}
    top, total = (information**2).max(1), (information**2).sum(1)
    yield "modularity", {"modularity": np.mean(1 - (total - top) / (top * (len(SIZES) - 1)))}
    pairs = [mutual_info_score(*pair) for pair in itertools.combinations(bins, 2)]
    yield "mutual_information", {"mutual_information": np.mean(pairs)}
    squared = np.corrcoef(x.T, y.T)[:LATENTS, LATENTS:] ** 2
    yield "sap_continuous", {"sap_continuous": gaps(squared).mean()}
    c = np.cov(x.T)
    yield "gaussian_tc", {"gaussian_tc": (np.log(np.diag(c)).sum() - np.linalg.slogdet(c)[1]) / 2}
    distance = 2 * np.trace(c - linalg.sqrtm(np.diag(np.diag(c)) @ c)).real
    yield "wasserstein_correlation", {"wasserstein_correlation": distance}
    widest = np.abs(x - x.mean(0)).max(0)
    groups = [[x[b == k] for k in np.unique(b)] for b in binned(y)]
    held = [np.mean([np.percentile(abs(g - g.mean(0)), 99, 0) for g in gs], 0) for gs in groups]
    yield "irs", {"irs": np.average((1 - np.array(held) / widest).max(0), weights=widest)}


def interventions(encoder: Encoder, rows: int) -> Steps:
    random = np.random.default_rng(1)

    def draw(count: int = 64) -> Array:
        return random.integers(SIZES, size=(count, len(SIZES)))

    def encode(factors: Array) -> Array:
        return encoder(np.ravel_multi_index(tuple(factors.T), SIZES))

    fixed, distances = random.integers(len(SIZES), size=rows + rows // 2), []
    for k in fixed:
        first, second = draw(), draw()
        second[:, k] = first[:, k]
        distances.append(np.abs(encode(first) - encode(second)).mean(0))
    fit = liblinear().fit(distances[:rows], fixed[:rows])
    yield "beta_vae_score", {"beta_vae_score": fit.score(distances[rows:], fixed[rows:])}

    overall, votes = encode(draw(rows)).var(0, ddof=1), np.zeros((2, LATENTS, len(SIZES)))
    for point, k in enumerate(fixed):
        factors = draw()
        factors[:, k] = factors[0, k]
        ratios = np.where(overall >= 0.05**2, encode(factors).var(0, ddof=1) / overall, np.inf)
        votes[int(point >= rows), ratios.argmin(), k] += 1
    right = votes[1, np.arange(LATENTS), votes[0].argmax(1)].sum()
    yield "factor_vae_score", {"factor_vae_score": right / votes[1].sum()}


@dataclass
class Measurement:
    scores: dict[str, float] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)
    usage: dict[str, float] = field(default_factory=dict)


def measure(side: Callable[[Encoder, int], Steps], rows: int) -> Measurement:
    torch.set_num_threads(1)
    threadpool_limits(1)
    encoder, result = Encoder(), Measurement()
    started = time.process_time()
    for name, scores in side(encoder, rows):
        result.seconds[name], started = time.process_time() - started, time.process_time()
        result.scores |= scores
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024  # Linux counts KiB
        result.usage.setdefault("peak MiB after DCI", peak)
        result.usage["peak MiB"] = peak
    result.seconds["all"] = sum(result.seconds.values())
    result.usage["images encoded"] = encoder.counts.sum()
    result.usage["distinct images"] = np.count_nonzero(encoder.counts)
    return result


def in_fresh_process(side: Callable[[Encoder, int], Steps], rows: int) -> Measurement:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(partial(measure, side, rows))


def show(title: str, slow: dict[str, float], fast: dict[str, float], style: str) -> None:
    print(f"\n{title:32}{'plain':>12}{'disbench':>12}")
    for name in fast | slow:
        cells = (format(side[name], style) if name in side else "-" for side in (slow, fast))
        print(f"{name:32}" + "".join(f"{cell:>12}" for cell in cells))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rows", type=int, default=10_000, help="to train on; half as many test")
    rows = parser.parse_args().rows
    if rows < 100:
        parser.error(f"--rows is {rows}, but should be at least 100")
    slow, fast = (in_fresh_process(side, rows) for side in (plain, ours))
    show("score", slow.scores, fast.scores, ".4f")
    show("CPU seconds", slow.seconds, fast.seconds, ".2f")
    show("usage", slow.usage, fast.usage, ",.0f")
    dci, suite = (slow.seconds[name] / fast.seconds[name] for name in ("dci", "all"))
    print(f"\nDCI is {dci:.1f}× as fast as plain scikit-learn, and the whole suite {suite:.1f}×")


if __name__ == "__main__":
    main()
