"""The report of a search, from synthetic summaries."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from disbench.reports.content import Data, Figure, Note, Table
from disbench.reports.report import write_report
from disbench.reports.sections.search import outcome
from disbench.reports.sections.search.trials import Trials
from disbench.reports.study import Study
from disbench.storage.workspace.searches import Objective, Range, SearchSummary, Trial
from support.reports import data, drawn, make_results, words

pytestmark = pytest.mark.filterwarnings("error")

MIG = Objective(score="mig", representation="mean", direction="maximize", uses_labels=True)
UDR = Objective(score="udr", representation="mean", direction="maximize", uses_labels=False)
TC = Objective(
    score="gaussian_tc", representation="sampled", direction="minimize", uses_labels=False
)
SPACE = {
    "method.beta": Range(kind="float", low=1, high=30, log=True),
    "model.activation": Range(kind="categorical", choices=["relu", "<script>$x_1$", True]),
    "model.depth": Range(kind="integer", low=1, high=4),
    "training.learning_rate": Range(kind="float", low=1e-5, high=1e-2, log=True),
}


def dominated(values, others, objectives):
    signs = [1 if each.direction == "maximize" else -1 for each in objectives]
    return any(
        other != values
        and all(s * a >= s * b for s, a, b in zip(signs, other, values, strict=True))
        for other in others
    )


def make_search(objectives=(MIG,), count=14, datasets=("sprites",), finished=True):
    """Every fourth trial is pruned, and trial 2 fails. Winners are rerun on four fresh seeds."""
    random, runs, scores, trials = np.random.default_rng(0), [], [], []

    def add_runs(settings, seeds, status):
        ids, beta = [], settings["method.beta"]
        for dataset in datasets:
            for seed in seeds:
                ids.append(run_id := f"{len(runs):016x}")
                about = {"run_id": run_id, "dataset": dataset, "method": "beta_vae", "seed": seed}
                runs.append(about | {"strength": beta, "status": status} | settings)
                for each in (MIG, UDR, TC) if status == "done" else ():
                    value = 0.5 - 0.1 * np.log(beta / (6 if each != TC else 8)) ** 2
                    value += 0.05 * random.normal()
                    scores.append([run_id, each.representation, each.score, value, None])
        return ids

    for number in range(count):
        settings = {
            "method.beta": float(30 ** random.random()),
            "model.activation": SPACE["model.activation"].choices[number % 3],
            "model.depth": int(random.integers(1, 5)),
            "training.learning_rate": float(10 ** random.uniform(-5, -2)),
        }
        state = "failed" if number == 2 else "pruned" if number % 4 == 3 else "complete"
        ids = add_runs(settings, range(2), "done" if state == "complete" else state)
        trial = Trial(number=number, state=state, settings=settings, run_ids=ids)
        if state == "complete":
            trial.values = [
                float(np.mean([row[3] for row in scores if row[0] in ids and row[2] == each.score]))
                for each in objectives
            ]
            trial.intermediate = {100: trial.values[0] / 2, 200: 0.8 * trial.values[0]}
        elif state == "pruned":
            trial.intermediate, trial.reason = {100: 0.1 * random.random()}, "below the median"
        else:
            trial.reason = "=a run diverged"
        trials.append(trial)
    values = [trial.values for trial in trials if trial.values]
    winners = [t for t in trials if t.values and not dominated(t.values, values, objectives)]
    for trial in winners if finished else ():
        trial.fresh_run_ids = add_runs(trial.settings, range(100, 104), "done")
    summary = SearchSummary(
        objectives=objectives,
        space=SPACE,
        budget=count - 1 if finished else 50,
        sampler="tpe",
        trials=trials,
        winners=[trial.number for trial in winners if finished],
        importances={
            each.score: dict(zip(SPACE, (0.7, 0.05, 0.1, 0.15), strict=True))
            for each in objectives
            if finished
        },
    )
    base, axes = make_results(methods=("beta_vae",)), tuple(SPACE)[1:]
    return replace(
        base,
        axes=axes,
        settings={"all runs": {key: [trial.settings[key] for trial in trials] for key in SPACE}},
        runs=pd.DataFrame(runs, columns=[*base.runs, *axes]),
        scores=pd.DataFrame(scores, columns=base.scores.columns),
        search=summary,
    )


def blocks(results):
    return [block for block in outcome.blocks(Study(results)) if not callable(block)]


def winner(results):
    return results.search.trials[results.search.winners[0]]


def fresh_scores(results, score):
    rows = results.scores.merge(results.runs, on="run_id")
    return rows[rows["run_id"].isin(winner(results).fresh_run_ids) & (rows["metric"] == score)]


def test_an_ordinary_study_has_no_such_section():
    assert blocks(make_results()) == []


def test_the_winner_has_both_values_and_an_interval_over_seeds():
    results = make_search(datasets=("a", "b"))
    shown = blocks(results)
    (row,) = data(shown, "search_winners").to_dict("records")
    per_seed = fresh_scores(results, "mig").groupby("seed")["value"].mean()
    assert row["in_search"] == winner(results).values[0] != row["fresh_value"]
    assert (row["fresh_value"], row["fresh_seeds"]) == (pytest.approx(per_seed.mean()), 4)
    interval = stats.ttest_1samp(per_seed, 0).confidence_interval()
    assert (row["fresh_low"], row["fresh_high"]) == pytest.approx(interval)
    tables = {block.name: block for block in shown if isinstance(block, Table)}
    assert tables["search_winners"].rows[0][2:4] == [
        f"{row[k]:.3f}" for k in ("in_search", "fresh_value")
    ]
    assert (
        repr(winner(results).settings["method.beta"]) in tables["search_winner_settings"].rows[0][1]
    )
    assert "Labels were used for selection" in words(shown) and "lack a score" not in words(shown)


def test_a_seed_that_lacks_a_dataset_is_left_out_with_a_warning():
    results = make_search(datasets=("a", "b"))
    lost = winner(results).fresh_run_ids[0]
    results.runs.loc[results.runs["run_id"] == lost, "status"] = "diverged"
    results = replace(results, scores=results.scores[results.scores["run_id"] != lost])
    shown, fresh = blocks(results), fresh_scores(results, "mig")
    expected = fresh.loc[fresh["seed"] != 100, "value"].mean()
    assert data(shown, "search_winners")["fresh_value"][0] == pytest.approx(expected)
    assert "1 diverged, 7 done" in words(b for b in shown if isinstance(b, Note) and b.warning)


def test_udr_uses_no_labels_and_gets_no_interval():
    results = make_search((UDR,))
    shown = blocks(results)
    assert "No labels were used" in words(shown) and "not independent" in words(shown)
    assert data(shown, "search_winners")["fresh_low"].isna().all()
    (other,) = data(shown, "search_winner_scores").itertuples()
    expected = fresh_scores(results, "mig")["value"].mean()
    assert (other.metric, other.value) == ("mig", pytest.approx(expected))


@pytest.mark.parametrize("objectives", [(MIG,), (TC,), (MIG, TC), (MIG, TC, UDR)])
def test_the_front_and_the_best_so_far_follow_each_direction(objectives):
    results = make_search(objectives, count=30)
    trials = Trials(Study(results), results.search)
    assert trials.front() == results.search.winners
    for index, each in enumerate(objectives):
        best = max if each.direction == "maximize" else min
        values = [(t.number, t.values[index]) for t in results.search.trials if t.values]
        expected = [best(v for number, v in values if number <= n) for n in range(30)]
        assert list(trials.best_so_far()[:, index]) == expected


def test_a_pruned_trial_never_leads_an_unfinished_search():
    results = make_search(finished=False)
    pruned = results.search.trials[3]
    pruned.values, pruned.intermediate = [9.0], {100: 9.0}
    leader = make_search().search.winners[0]
    shown = blocks(results)
    assert "unfinished (13 of 50 trials)" in words(shown)
    assert f"Best so far: trial {leader}." in words(shown)
    row = data(shown, "search_trials").iloc[3]
    assert np.isnan(row["mig"]) and row["last_intermediate_value"] == 9


def test_the_order_of_rows_changes_no_table():
    results = make_search((MIG, TC))
    summary = results.search.model_copy(update={"trials": results.search.trials[::-1]})
    other = replace(results, runs=results.runs[::-1], scores=results.scores[::-1], search=summary)
    for first, second in zip(blocks(results), blocks(other), strict=True):
        assert first.frame.equals(second.frame) if isinstance(first, Data) else first == second


def test_searches_with_nothing_to_show():
    assert "Trials: none yet" in words(
        drawn(outcome.blocks(Study(make_search(count=0, finished=False))))
    )
    results = make_search(count=4, finished=False)
    results.search.trials, results.search.budget = results.search.trials[2:3], 0
    shown = drawn(outcome.blocks(Study(results)))
    assert "no trial completed" in words(shown) and any(isinstance(b, Figure) for b in shown)

    results = make_search()
    winner(results).fresh_run_ids = []
    assert "not rerun on fresh seeds" in words(blocks(results))

    results = make_search(finished=False)
    results.search.gave_up = "5 trials in a row failed"
    assert "gave up: 5 trials in a row failed" in words(blocks(results))


@pytest.mark.slow
def test_a_searchs_report_leads_with_it_and_leaves_out_the_grids_sections(tmp_path, unrendered):
    page = write_report(make_search((MIG, TC)), tmp_path).read_text()
    assert {path.stem for path in tmp_path.glob("figures/*.png")} == {
        "search_front",
        "search_history",
        "search_intermediate",
        "search_settings-mig",
        "search_settings-gaussian_tc_sampled",
        "search_importances",
    }
    assert page.index("Labels were used") < page.index("runs with each status")
    assert "<script>$x" not in page and "Summary of scores" not in page
    assert "did not complete (2 failed)" in page and "14 values, in the table of trials" in page
