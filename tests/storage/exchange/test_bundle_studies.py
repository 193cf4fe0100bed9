"""The planner is the independent answer, both for a merge and for the study file written of it."""

import random

import pytest

from disbench.benchmark.datasets.catalog import data_folder
from disbench.storage.exchange.bundles.merging import Revised, differences, merge
from disbench.storage.exchange.bundles.study_text import study_text
from disbench.studies.planning.planner import plan_study
from disbench.studies.planning.study_file import load_study
from support.studies import TINY, tiny_plan

METHODS = [
    {"beta_vae": {"beta": [1, 4]}},
    {"beta_vae": {"beta": 2}},
    {"annealed_vae": {"c_max": 5, "gamma": 10}},
    {"annealed_vae": {"c_max": 5, "gamma": 100}},
    {"dip_vae_i": {}},
]


def revised(plan):
    return Revised(plan.definition, plan.runs)


def by_id(study):
    return {run.run_id: run for run in study.members}


def planned_again(study, folder):
    (folder / "again.yaml").write_text(study_text("again", *study))
    return revised(plan_study(load_study(str(folder / "again.yaml")), data_folder()))


@pytest.mark.parametrize("seed", range(8))
def test_a_merge_is_what_its_study_file_plans(seed, tmp_path):
    draw = random.Random(seed)
    model = TINY["model"] | {"width": draw.choice([8, [8, 16]])}
    one, other = (
        revised(
            tiny_plan(methods=draw.sample(METHODS, 2), seeds=draw.sample(range(4), 2), model=model)
        )
        for _ in range(2)
    )
    assert not differences(one, other)
    merged = merge(one, other)
    assert merged == merge(other, one) == merge(merged, other)
    again = planned_again(merged, tmp_path)
    assert by_id(again) == by_id(merged)
    assert again.run_ids() == one.run_ids() | other.run_ids()
    assert again.definition.axes == merged.definition.axes


@pytest.mark.parametrize(
    "study",
    [
        "quickstart",
        "chen2022-cpu",
        "cheng2020-cpu",
        "mathieu2019-axes-cpu",
        "mathieu2019-sparsity-cpu",
        "yang2020-cpu",
    ],
)
def test_the_written_file_plans_a_shipped_studys_runs(study, tmp_path):
    planned = revised(plan_study(load_study(study), data_folder()))
    again = planned_again(planned, tmp_path)
    assert again.definition.metrics == planned.definition.metrics
    assert again.definition.claims == planned.definition.claims
    assert by_id(again) == by_id(planned)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"training": TINY["training"] | {"steps": 7}}, "training.steps"),
        ({"methods": ["dip_vae_i"], "model": TINY["model"] | {"width": 4}}, "model.width"),
        ({"datasets": {"sprites": {"resolution": 16}}}, "datasets"),
        ({"metrics": {"gaussian_tc": {"num_train": 50}}}, "metrics"),
        ({"priors": ["normal", "student_t"]}, "priors"),
    ],
)
def test_other_differences_are_named(change, named):
    assert differences(revised(tiny_plan()), revised(tiny_plan(**change))) == [named]
