"""Whole searches, with their jobs done in this process."""

import json
import statistics

import pytest

from disbench.benchmark.errors import InputError
from disbench.storage.errors import StorageError
from disbench.storage.index.collector import open_index
from disbench.storage.workspace.records import Cancellation
from disbench.storage.workspace.results import list_checkpoints
from disbench.studies.job import training
from disbench.studies.search import sampling, trials
from disbench.studies.search.driver import describe_winners, launch_search
from disbench.studies.yaml_file import parse
from support.searches import STUDY, load_with_optuna, search_inline, tiny_search
from support.studies import Inline, all_weights, do_job, rows, run_inline, tiny_plan

HALF = {"at": 0.5}


def scores(workspace, run_ids, metric="reconstruction_loss"):
    query = f"SELECT run_id, value FROM results WHERE study = 'tiny' AND metric = '{metric}'"
    found = dict(rows(workspace, query))
    return [found[run_id] for run_id in run_ids]


def statuses(workspace, run_ids):
    found = dict(rows(workspace, "SELECT run_id, status FROM runs"))
    return {found[run_id] for run_id in run_ids}


def as_study(trial, **changes):
    methods = {"beta_vae": {"beta": trial.settings["method.beta"]}}
    return STUDY | {"name": "plain", "methods": methods} | changes


@pytest.fixture
def prune_trial_one(monkeypatch):
    monkeypatch.setattr(sampling, "should_prune", lambda summary, trial: trial.number == 1)


def test_the_winner_is_the_best_mean_and_is_run_again_on_fresh_seeds(workspace):
    summary = search_inline(workspace, {"seeds": 2}, fresh_seeds=1).search
    means = [statistics.fmean(scores(workspace, trial.run_ids)) for trial in summary.trials]
    assert [trial.values for trial in summary.trials] == [[mean] for mean in means]
    assert summary.winners == [means.index(min(means))]
    best = summary.trials[summary.winners[0]]
    assert load_with_optuna(workspace).best_params == best.settings

    lines = describe_winners(tiny_search({"seeds": 2}, fresh_seeds=1), workspace)
    assert f"{min(means):.4g} on the 2 seeds" in lines[1]
    assert f"{scores(workspace, best.fresh_run_ids)[0]:.4g} on 1 fresh seed" in lines[2]
    pasted = tiny_plan(**parse("\n".join(lines[4:]), "snippet"), seeds=3)
    assert [run.run_id for run in pasted.runs] == best.run_ids + best.fresh_run_ids


def test_pausing_changes_no_weight_and_scores_the_model_of_that_step(workspace, tmp_path):
    study = {"seeds": 2}
    (trial,) = search_inline(workspace, study, trials=1, prune={"at": [0.3, 0.7]}).search.trials
    assert rows(workspace, "SELECT outcome, strikes FROM jobs") == [("finished", 0)] * 3
    calm = workspace.locate(tmp_path / "calm")
    run_inline(calm, **as_study(trial, **study))
    assert len(all_weights(calm)) == 2 and all_weights(calm) == all_weights(workspace)

    short = STUDY["training"] | {"steps": 4}
    run_inline(calm, **as_study(trial, **study, name="tiny", training=short))
    (mean,) = rows(calm, "SELECT avg(reconstruction_loss) FROM results_wide WHERE study = 'tiny'")[
        0
    ]
    assert list(trial.intermediate) == [2, 4] and trial.intermediate[4] == pytest.approx(mean)
    assert trial.intermediate[4] != pytest.approx(trial.values[0])


def test_a_pruned_run_is_not_done_and_another_study_resumes_it(workspace, prune_trial_one):
    status = search_inline(workspace, prune=HALF)
    pruned = status.search.trials[1]
    assert (pruned.state, pruned.values, status.search.winners) == ("pruned", None, [0])
    assert (status.counts["done"], status.counts["pruned"], status.is_over) == (1, 1, True)
    assert [each.step for each in list_checkpoints(workspace, pruned.run_ids[0])] == [3]
    assert rows(workspace, "SELECT count(DISTINCT run_id) FROM scores") == [(1,)]

    tables = ("runs", "study_runs", "intermediate_scores", "revisions")
    before = [sorted(map(str, rows(workspace, f"SELECT * FROM {each}"))) for each in tables]
    with open_index(workspace, rebuild=True):
        pass
    assert before == [sorted(map(str, rows(workspace, f"SELECT * FROM {t}"))) for t in tables]

    assert run_inline(workspace, **as_study(pruned))[0].counts["done"] == 1
    (share,) = rows(workspace, "SELECT work FROM attempts ORDER BY started_at")[-1]
    assert share == pytest.approx(1 - 0.9 / 2)
    assert search_inline(workspace, prune=HALF).search == status.search


@pytest.mark.slow
def test_finished_runs_are_reused_and_a_run_taken_further_is_not_judged(workspace, monkeypatch):
    space = {"method.beta": [1, 4]}
    monkeypatch.setattr(sampling, "should_prune", lambda summary, trial: True)
    run_inline(workspace, **STUDY | {"name": "plain", "methods": {"beta_vae": {"beta": 1}}})
    first = search_inline(workspace, {"name": "first"}, space=space, prune={"at": 0.7}).search
    states = {trial.settings["method.beta"]: trial.state for trial in first.trials}
    assert states == {1: "complete", 4: "pruned"}
    second = search_inline(workspace, space=space, prune={"at": 0.3}).search
    assert [(trial.state, trial.intermediate) for trial in second.trials] == [("complete", {})] * 2


@pytest.mark.slow
def test_a_search_is_resumed_extended_and_guarded(workspace, each_database):
    waiting = Inline(hold=True)
    with launch_search(tiny_search(), workspace, waiting) as driver:
        asked = driver.advance().search.trials
        with pytest.raises(StorageError, match="another command is driving"):
            search_inline(workspace)
        with open_index(workspace) as index:
            index.decide(Cancellation(study="tiny"))
        assert driver.advance().is_over
    assert [each.state.name for each in load_with_optuna(workspace).trials] == ["RUNNING"] * 2

    summary = search_inline(workspace, trials=3).search
    assert [trial.settings for trial in summary.trials[:2]] == [trial.settings for trial in asked]
    assert summary.count("complete") == len(summary.trials) == 3
    copy = load_with_optuna(workspace)
    copy.ask()
    assert search_inline(workspace, trials=3).search == summary
    assert [each.values for each in load_with_optuna(workspace).trials] == [
        trial.values for trial in summary.trials
    ]

    for study, search in [
        ({}, {"space": {"method.beta": [1, 2]}}),
        ({}, {"objective": "elbo"}),
        ({"seeds": 2}, {}),
        ({"training": {"steps": 7}}, {}),
        ({"metrics": {"elbo": {"num_images": 65}}}, {}),
    ]:
        with pytest.raises(InputError, match="--set name=NEW"):
            search_inline(workspace, study, **search)
    with pytest.raises(StorageError, match="tiny is a search"):
        run_inline(workspace)


@pytest.mark.slow
def test_a_damaged_optuna_file_does_not_stop_a_search(workspace):
    workspace.create()
    (workspace.root / "optuna.sqlite").write_text("not a database" * 100)
    summary = search_inline(workspace, trials=1).search
    assert load_with_optuna(workspace).best_value == summary.trials[0].values[0]


@pytest.mark.slow
def test_a_job_that_is_stopped_before_its_pause_goes_on_to_it(workspace):
    waiting = Inline(hold=True)
    with launch_search(tiny_search(trials=1, prune=HALF), workspace, waiting) as driver:
        driver.advance()
        driver.advance()  # the job has vanished
        do_job(waiting.held[-1])
        status = driver.advance()
    assert [order.pause and order.pause.step for order in waiting.specs] == [3, 3, None]
    assert list(status.search.trials[0].intermediate) == [3]


@pytest.mark.parametrize("prune", [False, HALF])
def test_a_diverged_trial_uses_the_budget_and_cannot_win(workspace, prune):
    space = {"training.learning_rate": [1e-2, 1e30]}
    summary = search_inline(workspace, space=space, prune=prune).search
    good, bad = sorted(summary.trials, key=lambda trial: trial.settings["training.learning_rate"])
    assert (bad.state, bad.values, summary.winners) == ("pruned", None, [good.number])
    assert "diverged" in bad.reason and statuses(workspace, bad.run_ids) == {"diverged"}


@pytest.mark.slow
def test_udr_compares_a_trials_own_seeds_and_an_undefined_one_cannot_win(workspace):
    study = {"seeds": 2, "metrics": {"udr": {"min_kl": 0, "num_train": 100}}}
    summary = search_inline(workspace, study, objective="udr", trials=1, fresh_seeds=2).search
    (trial,) = summary.trials
    assert trial.values == [statistics.fmean(scores(workspace, trial.run_ids, "udr"))]
    peers = dict(rows(workspace, "SELECT run_id, settings ->> 'peers' FROM scores"))
    for one, other in (trial.run_ids, trial.fresh_run_ids):
        assert json.loads(peers[one]) == [other]

    study |= {"name": "strict", "metrics": {"udr": {"min_kl": 1e9}}}
    summary = search_inline(workspace, study, objective="udr", trials=1).search
    assert "udr is undefined" in summary.trials[0].reason and not summary.winners


def test_refused_points_use_no_budget():
    space = {"method.group_size": [2, 3], "model.latent_dim": [2, 3, 4, 5]}
    search = tiny_search({"methods": "beta_stcvae"}, space=space, trials=3)
    summary = search.start()
    trials.start_trials(search, summary, 0)
    assert summary.count("running") == 3 and summary.count("failed") > 0
    for trial in summary.trials:
        fits = (trial.settings["method.group_size"], trial.settings["model.latent_dim"]) == (2, 4)
        assert (trial.state == "running") == fits == bool(trial.run_ids)


@pytest.mark.slow
def test_failing_trials_end_the_search_until_it_is_started_again(workspace, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(training, "train", lambda *_: 1 / 0)
        summary = search_inline(workspace, trials=1).search
    assert summary.count("failed") == len(summary.trials) == trials.MAX_FAILED_IN_A_ROW
    assert "ZeroDivisionError" in summary.gave_up and not summary.winners
    status = search_inline(workspace, trials=1)
    assert status.search.winners == [5] and status.counts["done"] == 1 and not status.failures


def test_a_point_that_the_data_cannot_give_fails_its_trial_alone(workspace):
    """Sprites have five factors, so no pair differs in five and shares one."""
    space = {"method.k": [1, 5]}
    summary = search_inline(workspace, {"methods": ["ada_gvae"]}, space=space, trials=2).search
    states = {(trial.settings["method.k"], trial.state) for trial in summary.trials}
    assert states == {(1, "complete"), (5, "failed")}
