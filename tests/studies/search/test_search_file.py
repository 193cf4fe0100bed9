import pytest

from disbench.benchmark.datasets.catalog import data_folder
from disbench.benchmark.errors import InputError
from disbench.studies.planning.planner import plan_study
from disbench.studies.planning.study_file import load_study
from disbench.studies.search.planning import plan_search
from support.searches import search_inline, tiny_search, write_search


def beta(**ends):
    return {"space": {"method.beta": ends}}


@pytest.mark.parametrize(
    ("search", "study", "message"),
    [
        ({"space": {"method.betta": [1, 2]}}, {}, "unknown key 'betta'. Did you mean 'beta'"),
        ({"space": {"model.hidden": [1, 2]}}, {}, "unknown key 'hidden'"),
        ({"space": {"beta": [1, 2]}}, {}, "cannot be searched"),
        ({"space": {"dataset.scales": [1, 2]}}, {}, "cannot be searched"),
        ({"space": {}}, {}, "search.space is empty"),
        ({"space": {"method.beta": []}}, {}, "empty range"),
        ({"space": {"method.beta": 4}}, {}, "no range"),
        ({"space": {"method.beta": [[1], [2]]}}, {}, "should list"),
        ({"space": {"model.width": [8, 0]}}, {}, "model.width is 0"),
        ({"space": {"model.width": {"low": 4, "high": 8}}}, {}, "integer: true"),
        (beta(low=2, high=2), {}, "empty range"),
        (beta(low=4, high=2), {}, "empty range"),
        (beta(low=0, high=2, log=True), {}, "above 0"),
        (beta(low=-1, high=2), {}, "beta is -1"),
        (beta(low=0.5, high=2, integer=True), {}, "whole numbers"),
        (beta(low=1), {}, "high is required"),
        ({"trails": 3}, {}, "Did you mean 'trials'"),
        ({"trials": 0}, {}, "search.trials is 0"),
        ({"trials": 500}, {"seeds": 6}, "limits"),
        ({"objective": "mog"}, {}, "search.objective: unknown metric"),
        ({"objective": "dci"}, {}, "dci_disentanglement"),
        ({"objective": "kl"}, {}, "no usual direction"),
        ({"objective": {"mig": "up"}}, {}, "direction 'up'"),
        ({"objective": []}, {}, "should name"),
        ({"objective": "udr"}, {}, "2 or more"),
        ({"objective": "udr", "fresh_seeds": 1}, {"seeds": 2}, "2 or more"),
        ({"objective": "udr", "prune": True}, {"seeds": 2}, "cannot prune"),
        ({"objective": ["mig", "elbo"], "prune": {"at": 0.5}}, {}, "cannot prune"),
        ({"prune": {"at": [50]}}, {}, "less than 1"),
        ({"prune": "often"}, {}, "should be false"),
        ({}, {"training": {"steps": [5, 6]}}, "move it to search.space"),
        ({}, {"methods": ["beta_vae", "factor_vae"]}, "one method"),
        ({}, {"exclude": [{"seed": 0}]}, "no axes"),
        ({}, {"methods": "beta_tc_vae", "training": {"batch_size": 1}}, "can be trained"),
        ({}, {"datasets": "gaussian"}, "can be trained"),
        ({}, {"search": None}, "no `search:` block"),
        (
            {"space": {"training.learning_rate": [0.1, 0.2]}, "objective": "elbo"},
            {"methods": "qlae"},
            "qlae has no elbo",
        ),
        (
            {"space": {"model.width": [4, 8]}, "objective": "mig", "representation": "sampled"},
            {"methods": "qlae"},
            "qlae has none",
        ),
        (
            {"objective": "mig"},
            {"datasets": "gaussian", "model": {"architecture": "mlp", "likelihood": "gaussian"}},
            "needs labels",
        ),
    ],
)
def test_bad_input_is_refused_before_there_is_a_workspace(workspace, search, study, message):
    with pytest.raises(InputError, match=message):
        search_inline(workspace, study, **search)
    assert not workspace.root.exists()


def test_defaults():
    search = tiny_search(
        {"seeds": [0, 2], "training": {"steps": 100}}, objective="mig", prune=None, fresh_seeds=None
    )
    (objective,) = search.objectives
    assert (objective.direction, objective.uses_labels) == ("maximize", True)
    assert [metric.name for metric in search.outline().definition.metrics] == ["elbo", "mig"]
    assert (search.stops, search.fresh_seeds) == ([25, 50], [1, 3])
    both = tiny_search(objective=["reconstruction_loss", {"kl": "maximize"}], prune=None)
    assert [each.direction for each in both.objectives] == ["minimize", "maximize"]
    assert not both.stops and not both.objectives[0].uses_labels


def test_set_reaches_into_the_space_and_run_points_to_search(tmp_path):
    changes = ["search.space.method.beta.high=4", "search.space.model.width=[8, 16]"]
    study = load_study(str(write_search(tmp_path)), changes)
    ranges = plan_search(study, data_folder()).space.ranges
    assert (ranges["method.beta"].high, ranges["model.width"].choices) == (4, [8, 16])
    with pytest.raises(InputError, match="disbench search"):
        plan_study(study, data_folder())
