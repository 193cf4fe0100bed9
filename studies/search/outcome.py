"""A search's trials and winners, in words."""

import json
from collections.abc import Sequence
from typing import Any

from disbench.storage.index.collector import reading
from disbench.storage.index.study_view import StudyView
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.searches import SearchSummary, Trial
from disbench.studies.search.evidence import Evidence
from disbench.studies.search.planning import Search


def describe_trial(summary: SearchSummary, trial: Trial) -> str:
    outcome = _values(summary, trial.values) if trial.values else f"{trial.state}: {trial.reason}"
    return f"Trial {trial.number} ({_settings(trial)}): {outcome}"


def describe_winners(search: Search, workspace: Workspace) -> list[str]:
    """Each winner's values on both sets of seeds. A single one also as a study's keys."""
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
    """With every digit, so that a study finds the trial's runs."""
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
