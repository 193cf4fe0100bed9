import pytest

from disbench.benchmark.datasets.catalog import data_folder
from disbench.benchmark.errors import InputError
from disbench.studies.planning.planner import plan_study
from disbench.studies.planning.study_file import StudyFile, load_study
from disbench.studies.search.planning import plan_search
from support.studies import TINY, tiny_plan, write_study


def evaluated(plan):
    return [metric.name for metric in plan.definition.evaluate.metrics]


def test_evaluate_and_keep_change_the_revision_and_no_run():
    plain = tiny_plan()
    plan = tiny_plan(evaluate={"every": 2, "at": [3, 1, 3]}, keep=["snapshots", "optimizer"])
    assert plan.runs == plain.runs and plan.digest() != plain.digest()
    assert plan.definition.evaluate.steps_before(6) == [1, 2, 3, 4]
    assert plan.definition.evaluate.metrics == plain.definition.metrics
    assert plan.definition.keep == ["optimizer", "snapshots"]
    assert tiny_plan(evaluate=None, keep=None).digest() == plain.digest()


def test_metrics_that_compare_seeds_are_left_out_of_the_default():
    assert evaluated(tiny_plan(metrics=["mig", "udr"], evaluate={"at": 2})) == ["mig"]


@pytest.mark.parametrize("named", ["mig", "protocol"])
def test_a_metric_that_is_named_again_has_the_studys_settings(named):
    plan = tiny_plan(metrics={"mig": {"num_train": 99}}, evaluate={"at": 2, "metrics": [named]})
    assert plan.definition.metrics[0] in plan.definition.evaluate.metrics


def test_a_metric_under_evaluate_alone_is_declared_and_cited():
    definition = tiny_plan(evaluate={"every": 2, "metrics": ["mig"]}).definition
    assert [metric.name for metric in definition.metrics] == ["gaussian_tc"]
    assert "mig" in definition.declarations.scores and "Chen" in definition.citations["mig"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"evaluate": {"metrics": ["mig"]}}, "names no steps"),
        ({"evaluate": 2}, "should hold keys"),
        ({"evaluate": {"evry": 2}}, "Did you mean 'every'"),
        ({"evaluate": {"at": [0]}}, "greater than or equal to 1"),
        ({"evaluate": {"every": 7}}, "begins at step 7, but the longest run has 6 steps"),
        ({"evaluate": {"every": 1}, "training": {"steps": 1001}}, "over the limit of 1,000"),
        ({"evaluate": {"at": 2, "metrics": ["udr"]}}, "udr compares the finished runs"),
        ({"evaluate": {"at": 2}, "metrics": ["udr"]}, "has no metric"),
        ({"evaluate": {"at": 2, "metrics": {"gaussian_tc": {"num_train": 9}}}}, "is 9, .* has 100"),
        ({"keep": "snapshots"}, "names no such steps"),
        ({"keep": ["weights"]}, "'snapshots' or 'optimizer'"),
    ],
)
def test_what_cannot_work_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        tiny_plan(**changes)


def test_a_step_that_no_run_reaches_gets_a_warning(caplog):
    tiny_plan(evaluate={"at": [2, 6, 50]}, training={"steps": [4, 6]})
    assert "names step 50, which no run reaches" in caplog.text


def test_set_reaches_one_metric_under_evaluate(tmp_path):
    path = write_study(tmp_path, evaluate={"every": 2, "metrics": ["elbo", "mig"]})
    changes = ["evaluate.metrics.mig.num_train=50", "evaluate.every=3", "keep=optimizer"]
    plan = plan_study(load_study(str(path), changes), data_folder())
    assert evaluated(plan) == ["elbo", "mig"] and plan.definition.keep == ["optimizer"]
    assert plan.definition.evaluate.every == 3
    assert plan.definition.evaluate.metrics[1].settings["num_train"] == 50


def test_a_search_is_judged_by_the_longest_run_that_it_may_try():
    search = {"space": {"training.steps": [4, 20]}, "objective": "mig"}
    content = TINY | {"methods": "beta_vae", "search": search}
    study = StudyFile.parse(content | {"evaluate": {"every": 10}}, "")
    assert evaluated(plan_search(study, data_folder()).outline()) == ["gaussian_tc", "mig"]
    with pytest.raises(InputError, match="longest run has 20 steps"):
        plan_search(StudyFile.parse(content | {"evaluate": {"every": 30}}, ""), data_folder())
