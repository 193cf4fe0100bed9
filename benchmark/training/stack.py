"""Several runs as one LightningModule: every tensor gains a leading axis of runs."""

import dataclasses
import logging
import time
from collections.abc import Container, Mapping, Sequence
from contextlib import nullcontext
from typing import Any

import torch
from pytorch_lightning import LightningModule
from torch import Tensor, nn

from disbench.benchmark.components import is_shipped
from disbench.benchmark.datasets.base import ImageSet
from disbench.benchmark.methods.base import Model
from disbench.benchmark.randomness import Streams
from disbench.benchmark.run import RunSpec
from disbench.benchmark.training.adam import ProtocolAdam, WeightDecay, clipped
from disbench.benchmark.training.history import History
from disbench.benchmark.training.objective import AUXILIARY, Draw, Objective
from disbench.benchmark.training.precision import arithmetic, compute_in_bfloat16
from disbench.benchmark.training.tensors import (
    laid_out_like,
    stacked,
    tensors_of,
    written_by,
)
from disbench.benchmark.training.ways import (
    Batchable,
    Layout,
    Pass,
    Replay,
    Stacking,
    default_layout,
    default_stacking,
    fuse_layers,
    lay_out,
    record,
)

Tensors = dict[str, Tensor]
RunState = Tensors
_BURST_SECONDS = 0.1
_log = logging.getLogger(__name__)


class Stack(LightningModule):
    """Trains runs that differ only in seed and strength. No operation mixes two runs."""

    def __init__(
        self,
        runs: Sequence[RunSpec],
        data: ImageSet,
        stacking: Stacking | None = None,
        layout: Layout | None = None,
    ) -> None:
        super().__init__()
        if len({_shared_settings(run) for run in runs}) != 1:
            raise ValueError("the runs of a stack may differ only in seed and strength")
        self.automatic_optimization = False
        self.runs = tuple(runs)
        self.settings = runs[0].training
        self.step = 0  # updates made; Lightning's counter says nothing of them
        self.stop_step = self.settings.steps  # lower it to pause; no update depends on it
        self.marks: Container[int] = ()  # steps at which a burst ends, so that callbacks see them
        self.history = History(len(runs), self.settings.steps, data.device)
        self._data = data
        self._random = Streams.of([run.seed for run in runs], data.device)
        self._strengths = torch.tensor(
            [getattr(run.method, run.method.strength) for run in runs], device=data.device
        )
        method = runs[0].method
        method.check_data(data)
        self._observe = method.model_copy(update={method.strength: self._strengths}).observe

        self.layout = layout or default_layout(runs[0], data.device)
        # In a list, so that their weightless skeletons are not taken for parts of this module.
        self._objectives: list[Objective] = []
        of_runs: list[Tensors] = []
        for run in runs:
            model = self._initial_model(run)
            of_runs.append(tensors_of(model, of_runs[0] if of_runs else {}))
            self._objectives.append(Objective(model, method, len(data)))
        # A run that is alone gains nothing from vmap.
        self.stacking = (stacking or default_stacking(model)) if runs[1:] else "sequential"
        self.shared = self._shared_weights(of_runs)  # these have no axis of runs
        self.weights: dict[str, nn.Parameter] = {}
        # Untrained, though a forward pass may change them, as batch normalisation does.
        self.statistics: Tensors = {}
        for name in (name for name in of_runs[0] if name not in self.shared):
            tensor = stacked([each[name] for each in of_runs], data.device)
            if isinstance(first := of_runs[0][name], nn.Parameter) and first.requires_grad:
                self.weights[name] = nn.Parameter(tensor)
            else:
                self.statistics[name] = tensor
        self._parameters_for_lightning = nn.ParameterList(self.weights.values())
        self._replayed: Pass | None = None
        self._adam = ProtocolAdam(self._parameter_groups())
        self._decay = WeightDecay(runs, self.weights, data.device)

    def _initial_model(self, run: RunSpec) -> Model:
        model = run.initial_model(self._data.shape)
        model.prior.adapt_to(self._data)
        if self.layout:
            lay_out(model, self.layout)
        if is_shipped(run.method) and is_shipped(run.architecture):
            fuse_layers(model)
        if self.settings.precision == "bfloat16":
            compute_in_bfloat16(model)
        return model

    def _shared_weights(self, of_runs: Sequence[Tensors]) -> Tensors:
        """The frozen weights that are equal in all runs, and that no forward pass writes to."""
        first, device = of_runs[0], self._data.device
        equal = [
            name
            for name, tensor in first.items()
            if isinstance(tensor, nn.Parameter) and all(each[name] is tensor for each in of_runs)
            if of_runs[1:] and not tensor.requires_grad
        ]
        if not equal:
            return {}
        copies = {name: tensor.to(device, copy=True) for name, tensor in first.items()}
        draw = self._draw(0).of_run(0)
        with arithmetic(self.settings.precision, device):
            written = written_by(
                lambda: self._objectives[0].terms(copies, self._strengths[0], draw), copies
            )
        return {name: first[name].detach().to(device) for name in equal if name not in written}

    def _parameter_groups(self) -> list[dict[str, object]]:
        """One group per loss: all that a finished run keeps, then each auxiliary network."""
        run = self.runs[0]

        def members(names: list[str]) -> dict[str, object]:
            return {"names": names, "params": [self.weights[name] for name in names]}

        main = {
            "loss": "loss",
            **members([name for name in self.weights if not name.startswith(AUXILIARY)]),
            "lr": self.settings.learning_rate,
            "betas": (self.settings.beta1, 0.999),
            "amsgrad": self.settings.amsgrad,
        }
        return [main] + [
            {
                "loss": f"{owner}_loss",
                **members([n for n in self.weights if n.startswith(f"{AUXILIARY}{owner}.")]),
                "lr": network.learning_rate,
                "betas": network.betas,
            }
            for owner, network in run.method.auxiliary(run.architecture, self._data.shape).items()
        ]

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return self._adam

    def losses(self, step: int) -> Tensors:
        """Each term of the method on the batch of `step`, [runs]."""
        draw = self._draw(step)
        if self.stacking == "batched":
            return self._batched_losses(draw)
        return _joined([self._run_losses(index, draw)[0] for index in range(len(self.runs))])

    def _draw(self, step: int) -> Draw:
        random = self._random.after(step)
        rows = self._data.draw(random, "batch", (self.settings.batch_size,))
        images = self._data.images(rows, random)
        observed = self._observe(self._data, rows, random)
        return Draw(torch.full((), step, device=rows.device), random.key, images, observed)

    def _batched_losses(self, draw: Draw) -> Tensors:
        def one_run(tensors: Tensors, *given: Any) -> Tensors:
            with nullcontext() if all(map(is_shipped, self.runs[0].parts)) else Batchable():
                return self._objectives[0].terms(tensors | self.shared, *given)

        mapped = torch.vmap(one_run, in_dims=(0, 0, Draw(None, 0, 0, 0)))  # type: ignore[arg-type]
        return dict(mapped({**self.weights, **self.statistics}, self._strengths, draw))

    def _run_losses(self, index: int, draw: Draw) -> tuple[Tensors, Tensors]:
        """One run's terms, and the slices of the stack's tensors that they come from."""
        tensors = {name: tensor[index] for name, tensor in self._model_tensors().items()}
        return self._objectives[index].terms(
            tensors, self._strengths[index], draw.of_run(index)
        ), tensors

    def training_step(self, _: int) -> None:
        """A burst of updates, since a turn of Lightning's loop costs as much as a small one."""
        burst_ends = time.monotonic() + _BURST_SECONDS
        self.update()
        while self.step < self.stop_step and time.monotonic() < burst_ends:
            if self.step in self.marks:
                break
            self.update()
        self.trainer.should_stop |= self.step == self.stop_step

    def _pass(self, draw: Draw) -> tuple[Tensors, Tensors]:
        """The terms, and the gradients that Adam gets."""
        terms, gradients = self._gradients(draw)
        for group in self._adam.param_groups:
            gradients |= clipped({name: gradients[name] for name in group["names"]}, self.settings)
        return terms, gradients

    def _gradients(self, draw: Draw) -> tuple[Tensors, Tensors]:
        if self.stacking == "batched":
            return self._differentiated(self._batched_losses(draw), self.weights)
        if len(self.runs) == 1:
            terms, gradients = self._differentiated(*self._run_losses(0, draw))
            return _joined([terms]), {name: each[None] for name, each in gradients.items()}
        # Each run goes forward and back before the next, so one run's activations are held.
        of_runs, gradients = [], {name: torch.empty_like(w) for name, w in self.weights.items()}
        for index in range(len(self.runs)):
            terms, found = self._differentiated(*self._run_losses(index, draw))
            if found:
                torch._foreach_copy_(
                    [gradients[name][index] for name in found], list(found.values())
                )
            of_runs.append(terms)
        return _joined(of_runs), gradients

    def _differentiated(
        self, terms: Tensors, weights: Mapping[str, Tensor]
    ) -> tuple[Tensors, Tensors]:
        """All gradients come from one forward pass, and each loss reaches only its own network."""
        groups = [group for group in self._adam.param_groups if group["names"]]
        gradients: Tensors = {}
        for group in reversed(groups):
            found = torch.autograd.grad(
                terms[group["loss"]].sum(),
                [weights[name] for name in group["names"]],
                retain_graph=group is not groups[0],
                materialize_grads=True,  # zeros for a weight that the loss does not use
            )
            gradients |= dict(zip(group["names"], found, strict=True))
        return {name: term.detach() for name, term in terms.items()}, gradients

    def backpropagate(self) -> dict[str, Tensor]:
        """Sets the weights' gradients, and returns the terms."""
        terms: dict[str, Tensor]
        with arithmetic(self.settings.precision, self._data.device):
            terms, gradients = (self._replayed or self._pass)(self._draw(self.step))
        for name, gradient in gradients.items():
            self.weights[name].grad = laid_out_like(self.weights[name], gradient)
        return terms

    def start_replay(self, replay: Replay) -> bool:
        """Returns whether later steps are replayed. If they cannot be, they stay as they are."""
        if replay == "none" or not self.runs[0].is_replayable():
            return False
        try:
            draw = self._draw(self.step)
            with arithmetic(self.settings.precision, self._data.device):
                self._replayed = record(replay, self._pass, draw, self.statistics.values())
        except Exception as error:
            _log.warning("Training without replay, since the %s failed: %s", replay, error)
        return self._replayed is not None

    def update(self) -> None:
        self.history.record(self.step, self.backpropagate())
        rate_factor = self.settings.rate_factor(self.step)
        self.step += 1
        self._decay.apply(rate_factor)
        self._adam.update(self.step, rate_factor)

    def run_state(self, index: int) -> RunState:
        """All that one run needs to continue, in this stack or another."""
        state = {"step": torch.tensor(self.step), **self.history.run_state(index)}
        return state | {name: tensor[index].detach() for name, tensor in self._tensors().items()}

    def restore(self, states: Sequence[RunState]) -> None:
        """The states may be those of shorter runs."""
        (self.step,) = {int(state["step"]) for state in states}
        self._adam.resume_after(self.step)
        self.history.restore(self.step, states)
        with torch.no_grad():
            for name, tensor in self._tensors().items():
                for own, state in zip(tensor, states, strict=True):
                    own.copy_(state[name])

    def on_save_checkpoint(self, checkpoint: dict[str, object]) -> None:
        checkpoint["runs"] = [self.run_state(index) for index in range(len(self.runs))]

    def final_weights(self, index: int) -> dict[str, Tensor]:
        """One run's model, without its auxiliary networks."""
        tensors = self._model_tensors()
        kept = self._objectives[index].kept
        return {name: tensors[first][index].detach() for name, first in kept.items()}

    def _model_tensors(self) -> dict[str, Tensor]:
        shared = {name: w.expand(len(self.runs), *w.shape) for name, w in self.shared.items()}
        return {**self.weights, **self.statistics, **shared}

    def _tensors(self) -> dict[str, Tensor]:
        tensors = {f"weights.{name}": tensor for name, tensor in self._model_tensors().items()}
        for name, weight in self.weights.items():
            moments = self._adam.state[weight].items()
            tensors |= {f"adam.{kind}.{name}": each for kind, each in moments if kind != "step"}
        return tensors


def _shared_settings(run: RunSpec) -> RunSpec:
    method = run.method.model_copy(update={run.method.strength: 0})
    return dataclasses.replace(run, method=method, seed=0)


def _joined(of_runs: Sequence[Tensors]) -> Tensors:
    return {name: torch.stack([terms[name] for terms in of_runs]) for name in of_runs[0]}
