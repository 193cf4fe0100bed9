"""A search as its study's revision stores it, so that reports need no Optuna storage."""

from typing import Any, Literal

from pydantic import BaseModel


class Objective(BaseModel):
    score: str
    representation: str
    direction: Literal["maximize", "minimize"]
    uses_labels: bool
    variant: str = ""  # of the metric that gives the score


class Trial(BaseModel):
    number: int
    state: Literal["running", "complete", "pruned", "failed"]
    settings: dict[str, Any]  # by dotted key
    run_ids: list[str]
    values: list[float] | None = None  # of a complete trial: each objective's mean over its runs
    intermediate: dict[int, float] = {}  # step → the first objective
    reason: str = ""  # why it failed, or was pruned
    fresh_run_ids: list[str] = []  # of a winner: its runs on seeds that had no part in the choice
    stop_at: int | None = None  # the step at which its runs wait to be judged, or were pruned


class Range(BaseModel):
    kind: Literal["float", "integer", "categorical"]
    low: float | None = None
    high: float | None = None
    log: bool = False
    choices: list[Any] = []


class SearchSummary(BaseModel):
    objectives: list[Objective]
    space: dict[str, Range]
    budget: int  # complete or pruned trials
    sampler: str
    trials: list[Trial]
    winners: list[int] = []  # once the budget is spent: the best trial, or the Pareto front
    importances: dict[str, dict[str, float]] = {}  # objective's score → key → share
    basis: str = ""  # a hash of what all trials share: the seeds and the settings not searched
    gave_up: str = ""  # why no further trial is started, though the budget is not spent

    def count(self, *states: str) -> int:
        return sum(trial.state in states for trial in self.trials)

    @property
    def spent(self) -> int:
        return self.count("complete", "pruned")

    @property
    def is_open(self) -> bool:
        """Whether a driver still has a trial to start or to judge."""
        return bool(self.count("running")) or (self.spent < self.budget and not self.gave_up)
