"""Time opening a full-size dataset, and drawing a batch against a `locatello` training step.

The images are random, in a temporary folder that takes 6.3 GB at full size.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from disbench.benchmark.datasets.base import ImageSet, ImageShape
from disbench.benchmark.datasets.catalog import Imported, find_dataset
from disbench.benchmark.datasets.distribution import Condition, Distribution
from disbench.benchmark.datasets.prepared import Source
from disbench.benchmark.datasets.published.overlays import Scream
from disbench.benchmark.methods.base import METHODS
from disbench.benchmark.networks.base import ARCHITECTURES
from disbench.benchmark.randomness import Streams
from disbench.benchmark.run import RunSpec, Training
from disbench.benchmark.training.hardware import tune_process
from disbench.benchmark.training.stack import Stack

BLOCK = 480  # images; divides both full sizes
SETS: dict[str, tuple[int, ImageShape, int]] = {  # rows, shape, levels of a pixel
    "binary": (737_280, (1, 64, 64), 2),
    "colour": (480_000, (3, 64, 64), 256),
}
OVERLAYS = ("color_dsprites", "noisy_dsprites", "scream_dsprites")
WEIGHTED = "binary, weighted"
SHIFT = Distribution((("factor_0", "factor_1"),), 0.1, (Condition("factor_2", (0,)),))


def write_data(folder: Path, share: float) -> None:
    random = np.random.default_rng(0)
    for name, (rows, shape, levels) in SETS.items():
        blocks = max(1, round(rows * share / BLOCK))
        block = random.integers(levels, size=(BLOCK, *shape), dtype=np.uint8)
        chunks = [block.astype(bool) if levels == 2 else block] * blocks
        factors = {f"factor_{k}": random.integers(10, size=blocks * BLOCK) for k in range(5)}
        Imported.named(name).prepared(folder).write(Source(shape, factors, chunks))
    painting = random.integers(256, size=(1, 3, 274, 220), dtype=np.uint8)
    Scream.prepared(folder).write(Source((3, 274, 220), {}, [painting]))


def seconds(work: Callable[[], object], device: torch.device) -> float:
    """CPU time, or on a GPU the time until it has finished."""
    clock = time.process_time if device.type == "cpu" else time.perf_counter
    start = clock()
    work()
    if device.type == "cuda":
        torch.cuda.synchronize()
    return clock() - start


def draw_and_step(data: ImageSet, steps: int) -> tuple[float, float]:
    """Medians. Draws and steps alternate, and never ask for the same rows."""
    run = RunSpec(METHODS.get("beta_vae")(), ARCHITECTURES.get("locatello")(), Training(), seed=0)
    stack, start = Stack([run], data), Streams.of([1], data.device)

    def draw() -> None:
        random = start.after(stack.step)
        data.images(data.draw(random, "batch", (run.training.batch_size,)), random)

    times = [
        (seconds(draw, data.device), seconds(stack.update, data.device)) for _ in range(steps + 2)
    ]
    draws, updates = zip(*times[2:], strict=True)
    return statistics.median(draws), statistics.median(updates)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--share", type=float, default=1, help="of the full number of images")
    parser.add_argument("--steps", type=int, default=15)
    parser.add_argument("--device", type=torch.device, default="cpu")
    options = parser.parse_args()
    tune_process(threads=1)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        write_data(folder, options.share)
        print(f"{'dataset':16}{'images':>9}{'open ms':>9}{'draw ms':>9}{'step ms':>9}{'share':>7}")
        for name in (*SETS, *OVERLAYS, WEIGHTED):
            settings = {"base": "binary"} if name in OVERLAYS else {}
            dataset = find_dataset("binary" if name == WEIGHTED else name, folder).parse(
                settings, name
            )
            start = time.perf_counter()
            data = dataset.open(folder, options.device)
            data = SHIFT.of(data) if name == WEIGHTED else data
            opening = time.perf_counter() - start
            draw, step = draw_and_step(data, options.steps)
            times = "".join(f"{1000 * each:9.1f}" for each in (opening, draw, step))
            print(f"{name:16}{len(data):9,}{times}{draw / step:7.1%}", flush=True)


if __name__ == "__main__":
    main()
