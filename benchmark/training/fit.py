"""Runs a stack under Lightning's Trainer, with nothing left to Lightning's guesses."""

import logging
import warnings
from collections.abc import Sequence

from lightning_fabric.plugins.environments.lightning import LightningEnvironment
from lightning_fabric.plugins.io.checkpoint_io import CheckpointIO
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.strategies import SingleDeviceStrategy

from disbench.benchmark.training.stack import Stack
from disbench.benchmark.training.ways import Replay, default_replay

_MIN_REPLAYED_STEPS = 300  # recording costs about as much as so many replays save


class _StayOnDevice(SingleDeviceStrategy):
    def teardown(self) -> None:
        """Lightning would copy the weights, and Adam's averages, to the host."""


def fit(
    stack: Stack,
    callbacks: Sequence[Callback] = (),
    checkpoints: CheckpointIO | None = None,
    replay: Replay | None = None,
) -> None:
    """Train from the stack's step to the last, or until a callback sets `should_stop`."""
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    device = stack.history.finite_steps.device
    with warnings.catch_warnings():
        if stack.stop_step - stack.step >= _MIN_REPLAYED_STEPS:
            stack.start_replay(replay or default_replay(device.type))
        warnings.filterwarnings("ignore", "GPU available but not used|The `srun` command")
        warnings.filterwarnings("ignore", ".*LeafSpec")
        trainer = Trainer(
            accelerator=device.type,
            strategy=_StayOnDevice(device),
            devices=1,
            max_epochs=1,
            callbacks=list(callbacks),
            # LightningEnvironment turns off Lightning's own SLURM requeueing and checkpoints.
            plugins=[LightningEnvironment(), *([checkpoints] if checkpoints else [])],
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        # The "batches" are placeholders: the stack draws the images itself, on the device.
        trainer.fit(stack, train_dataloaders=range(stack.step, stack.settings.steps))
