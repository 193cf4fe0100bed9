import dataclasses
from collections import Counter
from typing import Annotated

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from disbench.benchmark.components import Neutral
from disbench.benchmark.datasets.catalog import data_folder
from disbench.benchmark.errors import InputError
from disbench.benchmark.methods.base import METHODS
from disbench.studies.identity import restore_run
from disbench.studies.planning.planner import plan_study
from disbench.studies.planning.study_file import load_study
from support.studies import SIX_METHODS, TINY, tiny_plan


def ids(**changes):
    return {run.run_id for run in tiny_plan(**changes).runs}


@pytest.fixture(scope="module")
def locatello():
    return plan_study(load_study("locatello2019"), data_folder())


def test_locatello2019_is_the_published_grid(locatello):
    assert len({run.run_id for run in locatello.runs}) == 12_600
    cells = Counter((run.dataset, run.method, run.strength) for run in locatello.runs)
    assert len(cells) == 7 * 6 * 6 and set(cells.values()) == {50}
    for run in locatello.runs:
        assert run.settings["training"]["steps"] == (
            150_000 if run.method == "factor_vae" else 300_000
        )
    assert locatello.definition.axes == ["training.steps"]
    assert len(locatello.stacks) == 7 * 6


def test_ids_never_change(locatello):
    """Workspaces depend on these. A new setting must be Neutral; new numbers need a version."""
    first = {run.method: run.run_id for run in reversed(locatello.runs)}
    assert first == {
        "annealed_vae": "73370af461e5abf21bb9",
        "beta_tc_vae": "f6d1154c420400222ab2",
        "dip_vae_ii": "d34ab86d20167bf07a1d",
        "dip_vae_i": "09c0d12615c629f09e23",
        "factor_vae": "d8beb4b5ed9590ecadae",
        "beta_vae": "a69386ca687f28eb46f0",
    }
    assert tiny_plan().runs[0].run_id == "46859ccf51099298528f"
    assert tiny_plan().definition.metrics[0].variant == "c0e4c1fc1fac8265ad9c"


def test_quickstart_is_six_by_three_by_three():
    runs = plan_study(load_study("quickstart"), data_folder()).runs
    assert len(runs) == 54 and Counter(run.method for run in runs) == dict.fromkeys(SIX_METHODS, 9)


def test_what_stays_out_of_an_id():
    assert ids() == ids(name="other", description="words", metrics=["mig"])
    assert ids() == ids(
        training=dict(reversed(TINY["training"].items())) | {"precision": "float32"}
    )
    assert ids() < ids(seeds=3)
    assert ids(methods={"beta_vae": {"beta": 0}}) == ids(methods={"beta_vae": {"beta": -0.0}})


@pytest.mark.parametrize(
    "change",
    [
        {"training": TINY["training"] | {"steps": 7}},
        {"training": TINY["training"] | {"batch_size": 9}},
        {"training": TINY["training"] | {"learning_rate": 0.0100001}},
        {"model": TINY["model"] | {"width": 9}},
        {"model": TINY["model"] | {"latent_dim": 3}},
        {"methods": {"beta_tc_vae": {"beta": [1, 4]}}},
        {"datasets": {"sprites": TINY["datasets"]["sprites"] | {"positions": 5}}},
        {"seeds": [2, 3]},
    ],
)
def test_every_setting_enters_an_id(change):
    assert not ids() & ids(**change)


def test_versions_enter_an_id_and_neutral_settings_do_not(monkeypatch):
    before = ids()

    class Extended(METHODS.get("beta_vae")):
        __module__ = METHODS.get("beta_vae").__module__  # as a later release would ship it

        rho: Annotated[float, Neutral(0.0)] = 0

    monkeypatch.setitem(METHODS._classes, "beta_vae", Extended)
    assert ids() == before
    assert not ids(methods={"beta_vae": {"beta": [1, 4], "rho": 0.9}}) & before
    planned = tiny_plan().runs[0].settings
    monkeypatch.setattr(Extended, "version", 2)
    assert not ids() & before
    with pytest.raises(InputError, match="planned at version 1"):
        restore_run(planned)


@settings(derandomize=True, max_examples=25, deadline=None)
@given(*[st.lists(st.integers(1, 50), min_size=1, max_size=3, unique=True)] * 3)
def test_lists_are_crossed(betas, widths, seeds):
    changes = {"methods": {"beta_vae": {"beta": betas}}, "model": TINY["model"] | {"width": widths}}
    plan = tiny_plan(seeds=seeds, **changes)
    runs = [restore_run(run.settings) for run in plan.runs]
    found = sorted((run.method.beta, run.architecture.width, run.seed) for run in runs)
    assert found == sorted((b, w, s) for b in betas for w in widths for s in seeds)
    assert len(plan.stacks) == len(widths)
    assert plan.definition.axes == ["model.width"] * (len(widths) > 1)


def test_tied_axes_advance_together():
    model = TINY["model"] | {"width": [8, 16], "depth": [1, 2]}
    plan = tiny_plan(model=model, tie=[["model.width", "model.depth"]])
    assert {(run.axes["model.width"], run.axes["model.depth"]) for run in plan.runs} == {
        (8, 1),
        (16, 2),
    }
    with pytest.raises(InputError, match=r"model\.width has 2, model\.depth has 3"):
        tiny_plan(model=model | {"depth": [1, 2, 3]}, tie=[["model.width", "model.depth"]])
    with pytest.raises(InputError, match=r"unknown axis 'model\.widht'"):
        tiny_plan(model=model, tie=[["model.widht", "model.depth"]])


def test_exclusions(caplog):
    rules = [{"method": "beta_vae", "strength": 4, "seed": [0]}, {"method.beta": 1, "seed": 1}]
    assert [(run.strength, run.seed) for run in tiny_plan(exclude=rules).runs] == [(1, 0), (4, 1)]
    assert len(tiny_plan(exclude=[{"strength": 99}]).runs) == 4
    assert "matches no run" in caplog.text
    with pytest.raises(InputError, match="exclude: unknown key 'beta'"):
        tiny_plan(exclude=[{"beta": 1}])
    with pytest.raises(InputError, match="leaves no run"):
        tiny_plan(exclude=[{"dataset": "sprites"}])


def test_a_method_beats_a_dataset_which_beats_the_study():
    datasets = {"dsprites": {"training": {"steps": 2}, "model": {"architecture": "locatello"}}}
    methods = {"beta_vae": {}, "dip_vae_i": {"training": {"steps": 3}}}
    plan = tiny_plan(datasets=datasets | TINY["datasets"], methods=methods, seeds=1)
    found = [
        (r.settings["training"]["steps"], r.settings["model"]["architecture"]) for r in plan.runs
    ]
    assert found == [(2, "locatello"), (3, "locatello"), (6, "mlp"), (3, "mlp")]


def test_a_setting_of_one_architecture_does_not_multiply_another():
    model = {"architecture": ["mlp", "locatello"], "depth": [8, 16]}
    plan = tiny_plan(datasets=["dsprites"], methods=["beta_vae"], model=model, seeds=1)
    assert [run.axes.get("model.depth") for run in plan.runs] == [8, 16, None]


def test_a_metric_can_be_named_by_a_score():
    assert [m.name for m in tiny_plan(metrics=["kl", "elbo", "mig"]).definition.metrics] == [
        "elbo",
        "mig",
    ]


def test_large_networks_get_small_stacks():
    plan = tiny_plan(methods=["beta_vae", "factor_vae"])  # a discriminator of 5 million weights
    assert [sizes["cpu"] for sizes in plan.definition.stack_sizes.values()] == [32, 1]


def test_a_rule_may_drop_parts_that_do_not_go_together():
    model = TINY["model"] | {"likelihood": ["bernoulli", "laplace"], "likelihood_scale": [1, 0.1]}
    with pytest.raises(InputError, match="bernoulli likelihood has no likelihood_scale"):
        tiny_plan(model=model)
    rule = {"model.likelihood": "bernoulli", "model.likelihood_scale": 0.1}
    assert len(tiny_plan(model=model, exclude=[rule]).runs) == 3 * 4


def test_pca_needs_as_many_values_as_latents():
    model = TINY["model"] | {"likelihood": "gaussian", "latent_dim": 3}
    with pytest.raises(InputError, match="3 principal components, but an image has only 2"):
        tiny_plan(datasets=["pinwheel"], priors=["anisotropic"], model=model)


def test_the_prior_is_a_column_and_an_axis():
    plan = tiny_plan(priors={"normal": None, "student_t": {"degrees": [3, 5]}}, seeds=1)
    assert Counter(run.prior for run in plan.runs) == {"normal": 2, "student_t": 4}
    assert plan.definition.axes == ["prior", "prior.degrees"]
    assert {run.run_id for run in plan.runs} > ids(seeds=1)


def test_missing_data_is_named_once_with_the_way_to_get_it(tmp_path):
    plan = tiny_plan(datasets=["sprites", "dsprites", "color_dsprites"])
    (sentence,) = plan.missing_data(tmp_path)
    assert "dsprites" in sentence and "disbench data" in sentence


def test_caveats_are_said_once_and_make_no_new_revision(caplog):
    plan = tiny_plan(metrics=["gaussian_tc"], evaluate={"at": 2, "metrics": ["dci"]})
    repeated = [each for each in plan.definition.caveats if "dci_informativeness" in each.scores]
    assert repeated and all(caplog.text.count(each.text) == 1 for each in repeated)
    without = plan.definition.model_copy(update={"caveats": []})
    assert dataclasses.replace(plan, definition=without).digest() == plan.digest()
