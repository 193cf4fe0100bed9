"""Drives a search, a study whose next revision depends on its results, and tells the outcome."""

import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from disbench.benchmark.errors import InputError
from disbench.storage.errors import StorageError
from disbench.storage.index.collector import Index, open_index, reading
from disbench.storage.index.study_view import StudyView, refuse_other_kind, study_names
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.lease import Lease, LeaseLost, search_lease
from disbench.storage.workspace.records import Revision
from disbench.storage.workspace.results import is_published
from disbench.storage.workspace.searches import SearchSummary, Trial
from disbench.studies.dispatch.revising import RevisingDriver
from disbench.studies.dispatch.target import Target
from disbench.studies.launch import launch
from disbench.studies.planning.plugin_trial import try_plugins
from disbench.studies.plugins.tracebacks import explaining_plugin_errors
from disbench.studies.plugins.versions import record, refuse_changed
from disbench.studies.search.optuna_storage import copy_to_optuna
from disbench.studies.search.planning import Search
from disbench.studies.search.trials import Evidence, judge_trials, name_winners, start_trials

_log = logging.getLogger(__name__)


@dataclass(kw_only=True)
class SearchDriver(RevisingDriver):
    search: Search
    lease: Lease
    first_trial: int  # the number of the first that this command started
    _copied: SearchSummary | None = None
    _warned: set[str] = field(default_factory=set)

    def look(self, index: Index) -> StudyView:
        """Goes on until nothing changes, since a new trial's runs may be finished already."""
        try:
            self.lease.check()
        except LeaseLost:
            raise StorageError(f"another command has taken over the search {self.study}.") from None
        while True:
            study = StudyView.of(index.db, self.study)
            stored = study.definition.search
            assert stored
            self.follow(study.revision)
            summary = stored.model_copy(deep=True)
            if not study.cancelled:
                judge_trials(self.search, summary, Evidence(study, summary.objectives))
                start_trials(self.search, summary, self.first_trial)
                name_winners(self.search, summary)
            if summary == stored:
                self._copy(summary)
                return study
            self._store(index, summary)
            known = {trial.number for trial in stored.trials if trial.state != "running"}
            for trial in summary.trials:
                if trial.state != "running" and trial.number not in known:
                    _log.info("%s", describe_trial(summary, trial))

    def _store(self, index: Index, summary: SearchSummary) -> None:
        plan = self.search.plan(summary)
        refuse_changed(self.workspace, index.db, plan.definition.plugins)
        record(self.workspace, plan.definition.plugins, plan.plugin_files)
        wanted = [run.run_id for run in plan.runs if not run.pruned]
        index.decide(
            Revision(
                study=self.study,
                digest=plan.digest(),
                definition=plan.definition,
                untrained=sum(not is_published(self.workspace, run_id) for run_id in wanted),
                rows=plan.runs,
            )
        )

    def _copy(self, summary: SearchSummary) -> None:
        if summary != self._copied:
            try:
                copy_to_optuna(self.workspace, self.study, summary)
                self._copied = summary
            except StorageError as error:
                if str(error) not in self._warned:
                    _log.warning("%s. The search does not depend on it, and goes on.", error)
                self._warned.add(str(error))


@contextmanager
def launch_search(search: Search, workspace: Workspace, target: Target) -> Iterator[SearchDriver]:
    """Starts or resumes a search, which no other command can drive within the block."""
    name, outline = search.study.name, search.outline()
    target.check(workspace)
    with explaining_plugin_errors():
        search.prepare_data()
    if outline.definition.plugins and len(search.examples) > 1:  # `launch` tries the first trials'
        try_plugins(outline, search.data_folder)
    workspace.create()
    with search_lease(workspace, name) as lease:
        with open_index(workspace) as index:
            refuse_other_kind(index.db, name, is_search=True)
            refuse_changed(workspace, index.db, outline.definition.plugins)
            known = name in study_names(index.db)
            stored = StudyView.of(index.db, name).definition.search if known else None
        summary = search.resume(stored) if stored else search.start()
        first_trial = len(summary.trials)
        start_trials(search, summary, first_trial)
        name_winners(search, summary)
        if not any(trial.run_ids for trial in summary.trials):
            raise InputError(f"search.space: {summary.gave_up}")
        plain = launch(search.plan(summary), workspace, target, retry=True)
        yield SearchDriver(**vars(plain), search=search, lease=lease, first_trial=first_trial)


def describe_trial(summary: SearchSummary, trial: Trial) -> str:
    outcome = _values(summary, trial.values) if trial.values else f"{trial.state}: {trial.reason}"
    return f"Trial {trial.number} ({_settings(trial)}): {outcome}"


def describe_winners(search: Search, workspace: Workspace) -> list[str]:
    """Each winner's values on both sets of seeds. A single winner is also written as a study."""
    with reading(workspace) as db:
        study = StudyView.of(db, search.study.name)
        summary = study.definition.search
        assert summary
        evidence = Evidence(study, summary.objectives)
    lines, title = [], "Best" if len(summary.objectives) == 1 else "On the Pareto front"
    for trial in (summary.trials[number] for number in summary.winners):
        lines.append(f"{title}: trial {trial.number} ({_settings(trial)})")
        chosen_by = _values(summary, trial.values or [])
        lines.append(f"  {chosen_by} on the {_seeds(trial.run_ids)} that chose it")
        if trial.fresh_run_ids:
            fresh = _values(summary, evidence.final_means(trial.fresh_run_ids))
            lines.append(f"  {fresh} on {_seeds(trial.fresh_run_ids, 'fresh ')}")
    if len(summary.winners) == 1:
        lines += ["In a study file:", *_snippet(search, summary.trials[summary.winners[0]])]
    return lines


def _seeds(run_ids: Sequence[str], kind: str = "") -> str:
    return f"{len(run_ids)} {kind}seed{'s' * (len(run_ids) > 1)}"


def _settings(trial: Trial) -> str:
    return ", ".join(
        f"{key} = {value:.4g}" if isinstance(value, float) else f"{key} = {value}"
        for key, value in sorted(trial.settings.items())
    )


def _values(summary: SearchSummary, values: Sequence[float | None]) -> str:
    return ", ".join(
        f"{each.score} " + ("lacks a seed's value" if value is None else f"= {value:.4g}")
        for each, value in zip(summary.objectives, values, strict=True)
    )


def _snippet(search: Search, trial: Trial) -> list[str]:
    """The trial as lines of a study file. They keep every digit, so the study reuses its runs."""
    given: dict[str, dict[str, Any]] = {"method": {}, "prior": {}, "model": {}, "training": {}}
    in_use = search.space.setting(trial.settings).dotted()
    for key, value in search.space.values(trial.settings).items():
        section, _, name = key.partition(".")
        if section in given and key in in_use:
            given[section][name] = value
    (method,), (prior,) = search.study.methods, search.study.priors
    keys = {"methods": {method.name: given["method"]}}
    if prior.name != "normal" or given["prior"]:
        keys["priors"] = {prior.name: given["prior"]}
    keys |= {section: given[section] for section in ("model", "training") if given[section]}
    return [f"  {key}: {_flow(value)}" for key, value in keys.items()]


def _flow(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_flow(each)}" for key, each in value.items()) + "}"
    return json.dumps(value)
