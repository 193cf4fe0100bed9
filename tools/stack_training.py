"""disbench's side of benchmark_training.py. It also runs with the first release on its path.

python tools/stack_training.py RUNS.json DATA_FOLDER
"""

import json
import sys
from pathlib import Path

import torch
from plain_training import Turns
from pytorch_lightning import Callback

from disbench.benchmark.training.fit import fit
from disbench.benchmark.training.stack import Stack
from disbench.studies.identity import restore_dataset, restore_run

try:
    from disbench.benchmark.training.hardware import tune_process
except ModuleNotFoundError:  # the first release
    from disbench.benchmark.process import tune_process


class StackTurns(Turns, Callback):
    def updates(self, trainer: object, module: Stack) -> int:
        return module.step * len(module.runs)


def main() -> None:
    file, folder = map(Path, sys.argv[1:])
    settings = json.loads(file.read_text())
    tune_process(threads=1)
    data = restore_dataset(settings[0], folder).open(folder, torch.device("cpu"))
    fit(Stack([restore_run(each) for each in settings], data), [StackTurns()])


if __name__ == "__main__":
    main()
