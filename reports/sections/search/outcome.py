"""A search: its winner, on the seeds that chose it and on fresh ones, and how it got there."""

from collections.abc import Iterator
from dataclasses import asdict
from functools import partial

import numpy as np
import pandas as pd

from disbench.reports import labels
from disbench.reports.content import Block, Data, Drawing, Note, Source, Table
from disbench.reports.labels import UNDEFINED, count, number_format, number_text
from disbench.reports.sections.search import figures
from disbench.reports.sections.search.trials import Trials, on_fresh_seeds
from disbench.reports.statistics.intervals import Estimate
from disbench.reports.study import Study
from disbench.storage.workspace.searches import Range, Trial

TITLE = "Search"

_PANELS = 12
_STATES = ("complete", "pruned", "failed", "running")


def blocks(study: Study) -> Iterator[Block | Drawing]:
    if study.results.search is None:
        return
    trials = Trials(study, study.results.search)
    scores = [objective.score for objective in trials.search.objectives]
    yield from _statements(study, trials)
    if trials.fresh:
        yield from _winners(study, trials)
        yield from _other_scores(study, trials)
    yield from _figures(trials, Source(scores=scores))
    space = [[key, _range_text(each)] for key, each in sorted(trials.search.space.items())]
    caption = "The settings that were searched, and their ranges."
    yield Table(caption, ["Setting", "Range"], space, 2, "search_space", Source(rows=None))
    if trials.rows:
        yield from _trial_tables(trials, Source(scores=scores))


def _statements(study: Study, trials: Trials) -> Iterator[Note]:
    search = trials.search
    aims = " and ".join(f"{o.direction[:-3]}ise {trials.label(o)}" for o in search.objectives)
    tally = ", ".join(f"{search.count(s):,} {s}" for s in _STATES if search.count(s))
    datasets = ", ".join(sorted(study.runs["dataset"].unique()))
    yield Note(
        f"The aim was to {aims}. The search used the {search.sampler} sampler, with a budget of "
        f"{count(search.budget, 'trial')}. Trials: {tally or 'none yet'}."
        + (f" A trial's value is the mean over its runs on {datasets}." if datasets else "")
    )
    if supervised := [trials.label(each) for each in search.objectives if each.uses_labels]:
        yield Note(
            f"Labels were used for selection: computing {' and '.join(supervised)} needs the true "
            "factors. The choice of settings is therefore supervised. Compare the result only "
            "with baselines that were tuned in the same way.",
            warning=True,
        )
    else:
        yield Note("No labels were used for selection: no objective reads the true factors.")
    if trials.fresh:
        return
    if search.gave_up:
        yield Note(f"The search gave up: {search.gave_up}", warning=True)
    elif not (search.is_open or trials.front()):
        yield Note(
            "The budget is spent, but no trial completed. So there is no winner.", warning=True
        )
        return
    leaders = ", ".join(f"trial {trials.numbers[row]}" for row in trials.front())
    yield Note(
        f"This search is unfinished ({search.spent:,} of {count(search.budget, 'trial')}), so "
        "it has no winner yet." + (f" Best so far: {leaders}." if leaders else ""),
        warning=True,
    )


def _winners(study: Study, trials: Trials) -> Iterator[Block]:
    objectives, rows, records, gaps = trials.search.objectives, [], [], []
    winners = [trials.rows[row] for row in trials.fresh]
    yield Table(
        "The winner's settings." if len(winners) == 1 else "The winners' settings.",
        ["Trial", "Settings"],
        [[str(trial.number), _settings_text(trial, exact=True)] for trial in winners],
        text_columns=2,
        name="search_winner_settings",
        source=Source(rows=None),
    )
    for row, trial in zip(trials.fresh, winners, strict=True):
        for objective, value, fresh in zip(
            objectives, trials.values[row], trials.fresh[row], strict=True
        ):
            estimate, label = fresh.estimate, trials.heading(objective)
            spec = _format([value, estimate.value])
            cells = [number_text(value, spec), *_cells(estimate, spec)]
            cells += [
                number_text(estimate.value - value, spec),
                f"{fresh.seeds} of {fresh.planned}",
            ]
            rows.append([str(trial.number), label, *cells])
            about = {"trial": trial.number, "metric": objective.score}
            about |= {"representation": objective.representation, "in_search": value}
            own = {f"fresh_{key}": each for key, each in asdict(estimate).items()}
            records.append(about | own | {"fresh_seeds": fresh.seeds} | trial.settings)
            if fresh.seeds < fresh.planned:
                gaps.append(str(trial.number))
    reasons = sorted({each.estimate.reason for own in trials.fresh.values() for each in own} - {""})
    runs = [each for trial in winners for each in (*trial.run_ids, *trial.fresh_run_ids)]
    source = Source(scores=[each.score for each in objectives], run_ids=runs)
    yield Table(
        "Quote the value on fresh seeds, which had no part in choosing the winner. The value in "
        "the search tends to be too good, because the winner was picked for that value, luck "
        "included. The interval is Student's t interval over the fresh seeds."
        + "".join(f" Some intervals are missing: {reason}." for reason in reasons),
        ["Trial", "Objective", "In the search", "Fresh seeds", "95% interval", "Change", "Seeds"],
        rows,
        text_columns=2,
        name="search_winners",
        source=source,
    )
    yield Data("search_winners", pd.DataFrame(records), source)
    if skipped := [str(trial.number) for trial in winners if not trial.fresh_run_ids]:
        yield Note(
            f"These winners were not rerun on fresh seeds: trial {', '.join(skipped)}. So nothing "
            "shows how much of their value in the search is luck.",
            warning=True,
        )
    if gaps:
        fresh_runs = study.runs.reindex([i for trial in winners for i in trial.fresh_run_ids])
        statuses = fresh_runs["status"].value_counts().sort_index()
        tally = ", ".join(f"{number:,} {status}" for status, number in statuses.items())
        yield Note(
            f"Some fresh seeds lack a score (trial {', '.join(dict.fromkeys(gaps))}; fresh runs: "
            f"{tally}). Those seeds are left out. A winner can look better than it is if its bad "
            "runs diverged or failed.",
            warning=True,
        )


def _other_scores(study: Study, trials: Trials) -> Iterator[Block]:
    chosen = {o.score for o in trials.search.objectives if o.representation == "mean"}
    winners, rows, records = [trials.rows[row] for row in trials.fresh], [], []
    for trial in winners:
        for score in study.score_table("mean", study.runs.index.intersection(trial.fresh_run_ids)):
            if score not in chosen:
                fresh = on_fresh_seeds(study, trial, score, "mean")
                cells = _cells(fresh.estimate, _format([fresh.estimate.value]))
                seeds = f"{fresh.seeds} of {fresh.planned}"
                rows.append([str(trial.number), study.heading(score), *cells, seeds])
                about = {"trial": trial.number, "metric": score, "seeds": fresh.seeds}
                records.append(about | asdict(fresh.estimate))
    if rows:
        source = Source(
            scores=sorted({record["metric"] for record in records}),
            run_ids=[each for trial in winners for each in trial.fresh_run_ids],
        )
        caption = "The winners' other scores on fresh seeds, for the mean representation."
        header = ["Trial", "Score", "Mean", "95% interval", "Seeds"]
        yield Table(caption, header, rows, 2, "search_winner_scores", source)
        yield Data("search_winner_scores", pd.DataFrame(records), source)


def _figures(trials: Trials, source: Source) -> Iterator[Block | Drawing]:
    search = trials.search
    if trials.in_state("running").all():
        return
    if len(search.objectives) > 1 and trials.front():
        yield partial(figures.pareto_front, trials, source)
    yield partial(figures.history, trials, source)
    if steps := [(t.number, *pair) for t in trials.rows for pair in sorted(t.intermediate.items())]:
        yield partial(figures.intermediate_values, trials)
        yield Data("search_intermediate", pd.DataFrame(steps, columns=["trial", "step", "value"]))
    for index, column in enumerate(trials.columns):
        own = Source(scores=[search.objectives[index].score])
        for suffix, keys in labels.batches(sorted(search.space), _PANELS):
            name = f"search_settings-{column}{suffix}"
            yield partial(figures.against_settings, trials, index, keys, name, own)
    shares = [(score, *pair) for score, own in search.importances.items() for pair in own.items()]
    if shares:
        yield partial(figures.importances, trials)
        frame = pd.DataFrame(sorted(shares), columns=["metric", "setting", "share"])
        yield Data("search_importances", frame)
    else:
        yield Note(
            "The importances of the settings are not shown. Estimating them needs at least two "
            "searched settings and enough complete trials."
        )


def _trial_tables(trials: Trials, source: Source) -> Iterator[Block]:
    objectives, last = trials.search.objectives, trials.last_intermediate()
    specs = [_format(column) for column in trials.values.T]
    rows = []
    for row, trial in enumerate(trials.rows):
        state: str = "winner" if row in trials.fresh else trial.state
        state += f": {trial.reason}" if trial.reason else ""
        values = map(number_text, trials.values[row], specs)
        rows.append([str(trial.number), state, _settings_text(trial, exact=False), *values])
    header = ["Trial", "State", "Settings", *map(trials.heading, objectives)]
    caption = "Every trial. The settings are rounded to four digits."
    yield Table(caption, header, rows, 3, "search_trials", source)

    parts = [
        pd.DataFrame({"trial": trials.numbers, "state": [trial.state for trial in trials.rows]}),
        pd.DataFrame([t.settings for t in trials.rows], columns=sorted(trials.search.space)),
        pd.DataFrame(trials.values, columns=trials.columns),
        last.add_prefix("last_intermediate_"),
    ]
    front = set(trials.front())
    frame = pd.concat(parts, axis="columns").assign(
        on_front=[row in front for row in range(len(rows))],
        reason=[trial.reason for trial in trials.rows],
        run_ids=[" ".join(trial.run_ids) for trial in trials.rows],
        fresh_run_ids=[" ".join(trial.fresh_run_ids) for trial in trials.rows],
    )
    yield Data("search_trials", frame, source)


def _settings_text(trial: Trial, exact: bool) -> str:
    return ", ".join(
        f"{key} = {f'{v:.4g}' if type(v) is float and not exact else labels.setting_text(v)}"
        for key, v in sorted(trial.settings.items())
    )


def _range_text(space: Range) -> str:
    if space.kind == "categorical":
        return ", ".join(map(labels.setting_text, space.choices))
    text = f"{labels.setting_text(space.low)} to {labels.setting_text(space.high)}"
    return text + ", whole numbers" * (space.kind == "integer") + ", log scale" * space.log


def _format(values: list[float] | np.ndarray) -> str:
    return number_format(float(np.nan_to_num(np.abs(values)).max(initial=0)))


def _cells(estimate: Estimate, spec: str) -> list[str]:
    interval = f"{estimate.low:{spec}} to {estimate.high:{spec}}"
    return [number_text(estimate.value, spec), UNDEFINED if estimate.reason else interval]
