"""disbench.load_study: what `plan`, `run` and `report` do, from Python."""

import json
import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from disbench.api.messages import count, counts_line, failure_lines, say
from disbench.api.running import choose_target, follow_to_end
from disbench.api.stored import write_study_report
from disbench.api.waves import adding_seeds, plan_so_far
from disbench.benchmark.datasets.catalog import data_folder
from disbench.benchmark.errors import InputError, unknown_name
from disbench.interrupts import interruptible
from disbench.storage.errors import StorageError
from disbench.storage.index.collector import reading
from disbench.storage.index.run_details import StoredRunFiles
from disbench.storage.index.study_results import load_results
from disbench.storage.index.study_view import StudyView
from disbench.storage.workspace.definition import Member
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.results import is_published
from disbench.studies.dispatch.imported_runs import with_imported_runs
from disbench.studies.errors import SchedulerUnavailable
from disbench.studies.launch import launch
from disbench.studies.planning import study_file
from disbench.studies.planning.planner import Plan, plan_study
from disbench.studies.plugins.loading import activate
from disbench.studies.plugins.versions import refuse_changed

_COLUMNS = ("run_id", "dataset", "method", "strength", "seed", "latent_dim")
_REPRESENTATIONS = ("mean", "sampled")


class IncompleteStudy(RuntimeError):
    """`Study.run` ended with work undone. What finished is stored, and a second call resumes."""


class Study:
    """A planned study and its workspace. `load_study` makes one."""

    def __init__(self, plan: Plan, workspace: Workspace) -> None:
        self._plan, self._workspace = plan, workspace

    def __repr__(self) -> str:
        runs = count(len(self._plan.runs), "run")
        return f"<Study {self.name}: {runs}, in {self._workspace.root}>"

    @property
    def name(self) -> str:
        return self._plan.name

    @property
    def runs(self) -> pd.DataFrame:
        """A row per planned run, with a column for each further axis, such as `model.width`."""
        rows = [{key: getattr(run, key) for key in _COLUMNS} | run.axes for run in self._members()]
        return pd.DataFrame(rows, columns=[*_COLUMNS, *self._plan.definition.axes])

    @interruptible
    def run(self, cluster: str | os.PathLike[str] | None = None) -> None:
        """Train and score what is missing, here or as the profile file `cluster` says, and wait.

        Raises IncompleteStudy if any work failed, once the rest is done. On KeyboardInterrupt,
        jobs on this machine save and end, and jobs on a cluster go on.
        """
        target = choose_target(None if cluster is None else os.fspath(cluster))
        activate(list(self._plan.plugin_files.values()))  # another study may have been loaded since
        try:
            driver = adding_seeds(launch(self._plan, self._workspace, target, retry=True))
            outcome = follow_to_end(driver, on_cluster=cluster is not None)
        except KeyboardInterrupt:
            say("Stopped. Call run() again to resume.")
            raise
        except SchedulerUnavailable as error:
            raise IncompleteStudy(f"{error}. What was queued goes on; call run() again.") from None
        if outcome.revision != driver.revision:
            raise IncompleteStudy(
                f"another command has stored a new revision of {self.name}, and takes it from here."
            )
        summary = f"{self.name}: {counts_line(outcome)}."
        if outcome.failures or outcome.cancelled:
            raise IncompleteStudy("\n".join([summary, *failure_lines(outcome)]))
        say(summary)
        if outcome.stopping:
            say(f"{outcome.stopping.rule}: {outcome.stopping.describe()}.")
        if diverged := outcome.counts["diverged"]:
            warnings.warn(f"{count(diverged, 'run')} of {self.name} diverged.", stacklevel=4)

    def results(self, representation: Literal["mean", "sampled"] = "mean") -> pd.DataFrame:
        """`runs`, with `status` and a column per score. Warns if any run lacks its scores."""
        if representation not in _REPRESENTATIONS:
            raise InputError(unknown_name("representation", representation, _REPRESENTATIONS))
        self._require_stored()
        with reading(self._workspace) as db:
            stored = load_results(self._workspace, db, self.name)
        scores = stored.scores[stored.scores["representation"] == representation]
        scores = scores.astype({"run_id": str, "metric": str})
        wide = scores.pivot(index="run_id", columns="metric", values="value")
        table = self.runs.merge(stored.runs[["run_id", "status"]], on="run_id")
        statuses = table["status"].value_counts().drop("done", errors="ignore")
        gaps = [f"{number:,} {status}" for status, number in statuses.items()]
        gaps += [f"{number:,} done without {name}" for name, number in stored.unscored.items()]
        if gaps:
            warnings.warn(
                f"Some of {self.name}'s runs lack scores ({', '.join(gaps)}). They are NaN, "
                "which pandas leaves out of a mean.",
                stacklevel=2,
            )
        wide = wide.rename(columns={name: f"{name}_score" for name in table})
        return table.join(wide, on="run_id")

    def curves(self) -> pd.DataFrame:
        """`runs`, with `step` and a column per loss term. Runs that still train are included."""
        files, runs = StoredRunFiles(self._workspace, []), self.runs
        read = {run_id: files.curves(run_id) for run_id in runs["run_id"]}
        found = {run_id: each for run_id, each in read.items() if each is not None}
        if lost := sum(is_published(self._workspace, each) for each in read.keys() - found):
            warnings.warn(f"The curves of {count(lost, 'finished run')} are lost.", stacklevel=2)
        if not found:
            return runs[:0].assign(step=0)
        curves = pd.concat(found, names=["run_id", None]).droplevel(1)
        curves = curves.rename(columns={name: f"{name}_term" for name in runs})
        return runs.merge(curves, on="run_id").astype({"step": int})

    @interruptible
    def report(self, out: str | os.PathLike[str] | None = None) -> Path:
        """Write the report, by default in the workspace. Returns the path of index.html."""
        self._require_stored()
        return write_study_report(self._workspace, self.name, None if out is None else Path(out))

    def _members(self) -> list[Member]:
        """With the runs that waves of seeds and bundles have added."""
        return with_imported_runs(plan_so_far(self._plan, self._workspace), self._workspace).runs

    def _require_stored(self) -> None:
        """The workspace may hold other content under this name, after `set` or an edit."""
        run_ids = {run.run_id for run in self._members()}
        with reading(self._workspace) as db:
            stored, planned = StudyView.of(db, self.name), self._plan.definition
            refuse_changed(self._workspace, db, planned.plugins)
            same_runs = set(stored.run_ids()) == run_ids
        metrics = [{each.variant for each in d.metrics} for d in (stored.definition, planned)]
        if not same_runs or metrics[0] != metrics[1]:
            raise StorageError(
                f"the workspace's {self.name} has other {'metrics' if same_runs else 'runs'} than "
                "this one. Call run() first, or keep both with set={'name': 'NEW'}."
            )


def load_study(
    study: str | os.PathLike[str],
    *,
    set: Mapping[str, Any] | None = None,
    workspace: str | os.PathLike[str] | None = None,
) -> Study:
    """Plan a study file or a shipped study. Nothing is written, but its plug-ins are executed.

    `set` changes the file's content as `--set` does, such as {"training.steps": 1000}.
    """
    if not isinstance(study, str | os.PathLike):
        raise InputError(f"study is {study!r:.60}. Give a file, or a shipped study's name.")
    if not isinstance(set, Mapping | None):
        raise InputError(f"set is {set!r:.60}, but should be like {{'training.steps': 1000}}.")
    overrides = [_override(key, value) for key, value in (set or {}).items()]
    content = study_file.load_study(os.fspath(study), overrides)
    return Study(plan_study(content, data_folder()), Workspace.locate(workspace))


def _override(key: str, value: Any) -> str:
    """KEY=VALUE, where JSON serves as YAML."""
    if key in ("name", "description") and isinstance(value, str):
        return f"{key}={value}"
    try:
        return f"{key}={json.dumps(value, ensure_ascii=False, allow_nan=False, default=_plain)}"
    except (TypeError, ValueError, AttributeError):
        raise InputError(
            f"set[{key!r}] is {value!r:.60}. Give text, a finite number, a list, a dict or None."
        ) from None


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return list(value) if isinstance(value, range) else value.tolist()
