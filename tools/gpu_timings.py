"""The measurements of gpu_check.py, on the locatello network.

python tools/gpu_timings.py SECONDS | device
"""

import itertools
import logging
import platform
import sys
import time
import warnings
from collections.abc import Iterator
from typing import Any, get_args

import torch
from plain_training import BATCH_SIZE, plain

from disbench.benchmark.datasets.base import ImageSet
from disbench.benchmark.datasets.catalog import data_folder
from disbench.benchmark.randomness import Streams
from disbench.benchmark.run import Precision
from disbench.benchmark.training.hardware import find_gpus, processor_name, tune_process
from disbench.benchmark.training.precision import is_native
from disbench.benchmark.training.ways import default_replay
from disbench.studies.dispatch.timings import ScoringTime
from disbench.studies.dispatch.tuning.trials import OUT_OF_MEMORY, Way, run_trial
from disbench.studies.dispatch.tuning.tuner import time_scoring
from disbench.studies.identity import restore_run
from disbench.studies.planning.planner import Plan, plan_study
from disbench.studies.planning.study_file import StudyFile

STEPS = 300_000
_PLAIN_SECONDS = 4
_TRIAL_SECONDS = 15  # kept free for each


def choose_device() -> torch.device:
    gpus = find_gpus()
    if gpus.problem:
        raise SystemExit(f"{gpus.problem}.")
    device = "cuda" if gpus.cards else "cpu"
    build = f"CUDA {gpus.torch_cuda}, driver {gpus.driver}" if gpus.cards else "no GPU"
    versions = f"Python {platform.python_version()}, torch {torch.__version__}"
    print(f"{processor_name(device)}; {versions}; {build}", file=sys.stderr)
    return torch.device(device)


def planned(on_gpu: bool) -> Plan:
    grid = {"scales": 6, "orientations": 10, "positions": 16}
    content: dict[str, Any] = {
        "name": "timings",
        "datasets": {"sprites": {"resolution": 64, **grid}},
        "methods": {"beta_vae": {"beta": 4}},
        "seeds": 32,
        "model": {"architecture": "locatello"},
        "training": {"steps": STEPS},
    }
    if not on_gpu:
        content["datasets"]["sprites"] |= {"scales": 2, "orientations": 2, "positions": 4}
        content["metrics"] = {"mig": {}, "elbo": {"num_images": 64}}
    plan = plan_study(StudyFile.parse(content, ""), data_folder())
    plan.prepare_data(data_folder())
    return plan


def plain_ms(data: ImageSet) -> float:
    """With PyTorch's defaults, which on a GPU allow TF32 in convolutions."""
    rows = torch.arange(min(len(data), 8192), device=data.device)
    lightning, module, images = plain("locatello", data.images(rows, Streams.of(0)).cpu(), 1e-4)
    times: list[float] = []

    class Clock(lightning.Callback):
        def on_train_batch_end(self, trainer: Any, *_: Any) -> None:
            times.append(time.perf_counter())
            trainer.should_stop = len(times) > 4 and times[-1] - times[0] > _PLAIN_SECONDS

    sampler = torch.utils.data.RandomSampler(images, True, 10**9)
    lightning.Trainer(
        accelerator=data.device.type,
        devices=1,
        max_epochs=1,
        callbacks=[Clock()],
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    ).fit(module, torch.utils.data.DataLoader(images, BATCH_SIZE, sampler=sampler))
    later = times[len(times) // 2 :]  # each batch's copy waits for the device
    return 1000 * (later[-1] - later[0]) / (len(later) - 1)


def cases(device: torch.device) -> Iterator[tuple[Precision, Way, int]]:
    """The default comes first, and the least telling last, in case time runs out."""
    precisions = [each for each in get_args(Precision) if is_native(each, device)]
    usual, others = 8 if device.type == "cuda" else 2, (1, 4, 32)
    replay = default_replay(device.type)
    layouts, stackings = ("channels_first", "channels_last"), ("sequential", "batched")
    yield "float32", Way(replay=replay), usual
    if device.type == "cpu":  # there it only shows that this code works
        yield "float32", Way(stacking="batched", layout="channels_first", replay=replay), usual
        return
    for stacking, layout, precision in itertools.product(stackings, layouts, precisions):
        yield precision, Way(stacking=stacking, layout=layout, replay=replay), usual
    for precision in precisions:
        yield precision, Way(), usual
    for size, stacking, precision in itertools.product(others, stackings, precisions):
        if size > 1 or stacking == "sequential":
            yield precision, Way(stacking=stacking, replay=replay), size


def show(*cells: object) -> None:
    print("{:<9} {:<11} {:<15} {:<11} {:>5}  {}".format(*cells), flush=True)


def speed(ms: float, plain: float) -> str:
    return f"{ms:9.3f}  {3.6e6 / STEPS / ms:13.2f}  {plain / ms:14.1f}×"


def show_scoring(scoring: ScoringTime, ms: float) -> None:
    model, tables, training = scoring.model_seconds, scoring.table_seconds, STEPS * ms / 1000
    print(
        f"In the first of these ways a run trains for {training:,.0f} s.\n"
        f"Its scoring holds the device for {model:g} s, {model / (training + model):.1%} of its "
        "time.\nThe classifiers take "
        f"{tables:g} s of one core, elsewhere; on the device's time they would raise that to "
        f"{(model + tables) / (training + model + tables):.1%}.",
        flush=True,
    )


def main() -> None:
    if sys.argv[1] == "device":
        return print(choose_device())
    deadline, device = time.monotonic() + float(sys.argv[1]), choose_device()
    logging.disable(logging.INFO)
    warnings.simplefilter("ignore")
    plan = planned(device.type == "cuda")
    runs = [restore_run(run.settings) for run in plan.runs]
    data = next(iter(plan.stacks.values())).dataset.open(data_folder(), device)
    plain, default_ms, failed = plain_ms(data), None, False
    tune_process(threads=2 if device.type == "cuda" else 1)
    scoring = time_scoring(runs[0], data, plan.definition.metrics)
    hour = "runs/GPU-hour" if device.type == "cuda" else "runs per hour"
    print(f"A β-VAE on 64×64 images. A run is {STEPS:,} updates, and ms are for one of them.")
    show(
        "precision", "stacking", "layout", "replay", "stack", f"{'ms':>9}  {hour}  the plain loop's"
    )
    show("plain", "Lightning", "-", "-", 1, speed(plain, plain))
    for precision, way, size in cases(device):
        if time.monotonic() > deadline - _TRIAL_SECONDS:
            print("There is no time for the remaining ways.")
            break
        trial = run_trial(runs[:size], data, way, precision)
        names = (way.stacking or "default", way.layout or "default", way.replay)
        show(precision, *names, size, speed(trial.ms, plain) if trial.ms else trial.problem)
        failed |= trial.problem not in (None, OUT_OF_MEMORY)
        default_ms = default_ms or trial.ms
    if default_ms:
        show_scoring(scoring, default_ms)
    sys.exit(failed)


if __name__ == "__main__":
    main()
