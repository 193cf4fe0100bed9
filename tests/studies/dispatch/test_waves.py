"""Seeds until decided. Most tests script the verdicts, so that they need not train."""

from collections import Counter

import pytest

from disbench.api.waves import adding_seeds, largest_plan, plan_so_far
from disbench.benchmark.errors import InputError
from disbench.storage.index.collector import open_index
from disbench.storage.index.study_view import StudyView
from disbench.storage.workspace.stopping import Judgement
from disbench.studies.dispatch.waves import WaveDriver, next_wave
from disbench.studies.launch import launch
from support.studies import Inline, Killed, kill_at, rows, tiny_plan

STUDY = {
    "methods": {"beta_vae": {"beta": 1}, "beta_tc_vae": {"beta": 4}, "dip_vae_i": {}},
    "seeds": {"min": 2, "max": 5, "until": "decided"},  # it looks at 2, 3 and 5
    "compare": {"reference": "beta_vae", "metrics": ["gaussian_tc"]},
}


def seeds_by_method(runs):
    return dict(Counter(run.method for run in runs))


def wave(stopping, runs, states, failed=frozenset()):
    """`states` has the verdict on the contrast of beta_vae with each other method."""
    judgements = []
    for other, state in states.items():
        own = [run.run_id for run in runs if run.method in ("beta_vae", other)]
        judgements.append(Judgement(other, other, state, state, own, failed))
    return next_wave(stopping, runs, judgements, failed)


def test_only_open_contrasts_get_seeds_and_a_reopened_one_goes_on():
    plan = tiny_plan(**STUDY)
    stopping, runs = wave(plan.definition.stopping, plan.runs, {"dip_vae_i": "open"})
    states = {"beta_tc_vae": "decided", "dip_vae_i": "open"}
    stopping, runs = wave(stopping, runs, states)
    assert seeds_by_method(runs) == {"beta_vae": 5, "beta_tc_vae": 2, "dip_vae_i": 5}
    ended, same = wave(stopping, runs, states)
    assert (same, ended.is_open, ended.waves) == (runs, False, [6, 8, 12])
    history = [(each.state, each.seeds, each.wave) for each in ended.contrasts]
    assert history == [("decided", 2, 2), ("out of seeds", 5, 3)]
    assert wave(ended, runs, states)[0] == ended
    _, runs = wave(ended, runs, states | {"beta_tc_vae": "open"})
    assert seeds_by_method(runs)["beta_tc_vae"] == 3


def test_the_waves_end_in_the_runs_of_the_fixed_study():
    """Their peers too, so UDR is that of the fixed study."""
    study = STUDY | {"exclude": [{"method": "dip_vae_i", "seed": [1, 2]}]}
    plan, fixed = tiny_plan(**study), tiny_plan(**study | {"seeds": 5})
    stopping, runs = plan.definition.stopping, plan.runs
    while stopping.is_open:
        stopping, runs = wave(stopping, runs, {"beta_tc_vae": "open", "dip_vae_i": "open"})
    assert runs == largest_plan(plan).runs == fixed.runs and stopping.most_runs == 13


def test_failures_hold_back_only_their_own_contrast():
    plan = tiny_plan(**STUDY)
    failed = {plan.runs[-1].run_id}
    judgements = [
        Judgement(name, name, "open", "", [run.run_id for run in runs], unscored)
        for name, runs, unscored in (("a", plan.runs[:4], ()), ("b", plan.runs[4:], failed))
    ]
    stopping, runs = next_wave(plan.definition.stopping, plan.runs, judgements, failed)
    assert [each.state for each in stopping.contrasts] == ["open", "held by failures"]
    assert seeds_by_method(runs) == {"beta_vae": 3, "beta_tc_vae": 3, "dip_vae_i": 2}


def test_a_killed_study_resumes_and_running_it_again_keeps_its_seeds(workspace, monkeypatch):
    study = STUDY | {"methods": ["beta_vae", "beta_tc_vae"], "seeds": {"min": 2, "max": 3}}

    def run(**changes):
        driver = adding_seeds(launch(tiny_plan(**study | changes), workspace, Inline(), True))
        return driver.run_to_end(lambda status: None), driver.jobs_sent

    with monkeypatch.context() as patch, pytest.raises(Killed):
        kill_at(patch, WaveDriver, "_basis", call=3)
        run()
    ended, _ = run()
    assert ended.is_over and ended.stopping.waves == [4, 6]
    assert rows(workspace, "SELECT count(DISTINCT run_id) FROM results") == [(6,)]
    with open_index(workspace, rebuild=True) as index:
        assert StudyView.of(index.db, "tiny").definition.stopping == ended.stopping
    again, jobs = run()
    assert (again.revision, again.runs, jobs) == (ended.revision, 6, 0)

    raised = plan_so_far(tiny_plan(**study | {"seeds": {"min": 2, "max": 9}}), workspace)
    assert raised.definition.stopping.is_open and len(raised.runs) == 6
    assert raised.definition.stopping.earlier == ["2 to 3 seeds"]


def test_compare_changes_no_run():
    assert tiny_plan(**STUDY | {"seeds": 2}).runs == tiny_plan(methods=STUDY["methods"]).runs


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"seeds": {"min": 5, "max": 5}}, "max is 5, but should be above min"),
        ({"seeds": {"min": 1, "max": 5}}, "seeds.min is 1"),
        ({"seeds": {"max": 10**6}}, "seeds.max is 1000000"),
        ({"seeds": {"max": 9, "until": "done"}}, "should be 'decided'"),
        ({"compare": None, "claims": []}, "nothing to decide"),
        ({"compare": {"reference": "beta_vea"}}, "Did you mean 'beta_vae'"),
        ({"compare": {"reference": "beta_vae", "metrics": "mig"}}, "Choose from: gaussian_tc"),
        ({"metrics": ["udr"], "compare": {"reference": "beta_vae", "metrics": "udr"}}, "not indep"),
        ({"methods": ["beta_vae"]}, "only method"),
        ({"exclude": [{"method": "dip_vae_i", "seed": [0, 1]}]}, "none of the first 2 seeds"),
    ],
)
def test_mistakes_are_refused(changes, message):
    with pytest.raises(InputError, match=message):
        tiny_plan(**STUDY | changes)
