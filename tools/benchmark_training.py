"""CPU time per run and update: disbench against its first release, a plain loop, and disent.

Each side trains the same network on the same images, on one thread of a fresh process. The sides
take turns of half a second, so that a machine whose speed drifts slows them all alike.

    python tools/benchmark_training.py locatello [--disent PYTHON]
    python tools/benchmark_training.py dense [--set model.width=256]
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import torch
from plain_training import plain_networks

from disbench.benchmark.randomness import Streams
from disbench.benchmark.run import model_weights
from disbench.benchmark.training.precision import is_native
from disbench.studies.planning.planner import Plan, plan_study
from disbench.studies.planning.study_file import load_study

CPU = torch.device("cpu")
TOOLS = Path(__file__).resolve().parent
FIRST_RELEASE = "d8a772f"
PLAIN_LOOP = "plain Lightning"
_LOCATELLO = [
    "model={architecture: locatello}",
    "datasets.sprites.resolution=64",
    "training.learning_rate=1e-4",
    "seeds=1",
]
# As changes to the quickstart. The plain loop and disent train the first two.
CASES = {
    "quickstart": ["methods={beta_vae: {beta: [1, 2, 4]}}", "seeds=3"],
    "locatello": [*_LOCATELLO, "methods={beta_vae: {beta: 4}}"],
    "factor_vae": [*_LOCATELLO, "methods={factor_vae: {gamma: 30}}"],
    "dense": [
        "model={architecture: mlp, width: 32, depth: 2, latent_dim: 12}",
        "datasets.sprites.resolution=64",
        "methods={beta_stcvae: {beta: 6, group_size: 3}}",
        "seeds=6",
    ],
}


def planned(changes: list[str], folder: Path) -> Plan:
    study = load_study("quickstart", [*changes, "training.steps=300000", "claims=null"])
    plan = plan_study(study, folder)
    plan.prepare_data(folder)
    return plan


def stack_command(plan: Plan, folder: Path) -> list[str]:
    file = folder / f"{plan.runs[0].run_id}.json"
    file.write_text(json.dumps([run.settings for run in plan.runs]))
    return [sys.executable, str(TOOLS / "stack_training.py"), str(file), str(folder)]


def first_release(folder: Path) -> Path:
    """A folder for PYTHONPATH, from the project's history."""
    for part in ("app", "benchmark", "reports", "storage", "studies"):
        archive, tree = folder / f"{part}.tar", f"{FIRST_RELEASE}:{part}"
        subprocess.run(["git", "archive", "-o", archive, tree], cwd=TOOLS.parent, check=True)
        target = folder / "released" / "disbench" / ("" if part == "app" else part)
        shutil.unpack_archive(archive, target, filter="data")
    return folder / "released"


def plain_commands(options: argparse.Namespace, plan: Plan, folder: Path) -> dict[str, list[str]]:
    (setting,) = plan.stacks.values()
    run, data, images = setting.run, setting.dataset.open(folder, CPU), folder / "images.npy"
    plain_weights = sum(w.numel() for n in plain_networks(options.case) for w in n.parameters())
    if plain_weights != model_weights(run.method, run.architecture, data.shape):
        raise SystemExit("--set changed the network, which the plain loop cannot follow.")
    np.save(images, data.images(torch.arange(len(data)), Streams.of(0)).numpy())
    script = str(TOOLS / "plain_training.py")
    shared = [options.case, str(images), str(run.training.learning_rate)]
    sides = {PLAIN_LOOP: [sys.executable, script, "plain", *shared]}
    if options.disent:
        sides["disent"] = [options.disent, script, "disent", *shared]
    return sides


def commands(options: argparse.Namespace, folder: Path) -> dict[str, list[str]]:
    changes = CASES[options.case] + options.set
    plan = planned(changes, folder)
    sides = plain_commands(options, plan, folder) if options.case in list(CASES)[:2] else {}
    today = stack_command(plan, folder)
    sides[FIRST_RELEASE] = ["env", f"PYTHONPATH={first_release(folder)}", *today]
    sides["disbench, float32"] = today
    if is_native("bfloat16", CPU):
        narrow = planned([*changes, "training.precision=bfloat16"], folder)
        sides["disbench, bfloat16"] = stack_command(narrow, folder)
    else:
        print("This processor has no bfloat16.")
    print(f"disbench trains {len(plan.runs)} at a time.")
    return sides


def take_turns(sides: dict[str, list[str]], turns: int) -> dict[str, list[float]]:
    """Side → its seconds per run and update, in each turn."""
    seconds: dict[str, list[float]] = {name: [] for name in sides}
    with ExitStack() as stack:
        children = {}
        for name, command in sides.items():
            child = subprocess.Popen(command, stdin=-1, stdout=-1, text=True, bufsize=1)
            children[name] = stack.enter_context(child)
            stack.callback(child.kill)
        for child in children.values():
            float(child.stdout.readline())  # start-up and warming
        for _ in range(turns):
            for name, child in children.items():
                print(file=child.stdin)
                seconds[name].append(float(child.stdout.readline()))
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("case", choices=CASES)
    parser.add_argument("--disent", metavar="PYTHON", help="of an environment that has disent")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--turns", type=int, default=40)
    options = parser.parse_args()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # as in a job
    with tempfile.TemporaryDirectory() as folder:
        seconds = take_turns(commands(options, Path(folder)), options.turns)
    for name, times in seconds.items():
        speeds = []
        for other in (each for each in (PLAIN_LOOP, FIRST_RELEASE) if each in seconds):
            low, middle, high = np.quantile(np.divide(seconds[other], times), [0.25, 0.5, 0.75])
            speeds.append(f"{middle:.2f}× {other} (quartiles {low:.2f} to {high:.2f})")
        print(f"{name:<20} {statistics.median(times) * 1e3:7.2f} ms  {'  '.join(speeds)}")


if __name__ == "__main__":
    main()
