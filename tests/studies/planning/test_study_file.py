import pytest

from disbench.benchmark.datasets.catalog import data_folder
from disbench.benchmark.errors import InputError
from disbench.studies.planning.planner import plan_study
from disbench.studies.planning.study_file import load_study

CLEAN = """\
name: étude
datasets: [dsprites]
methods:
  beta_vae: {beta: [1, 2]}
seeds: 2
training: {steps: 1000, learning_rate: 1e-4}
"""


@pytest.fixture
def plan(tmp_path):
    def planned(content, *overrides):
        path = tmp_path / "study.yaml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return plan_study(load_study(str(path), overrides), data_folder())

    return planned


def test_1e_4_is_a_number(plan):
    assert plan(CLEAN).runs[0].settings["training"]["learning_rate"] == 0.0001


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        "---\n# A comment\n\n" + CLEAN.rstrip(),
        CLEAN.replace("[1, 2]", "[1.0, 2e0, 2]"),
        CLEAN.replace("1000", "1e3").replace("1e-4", '"0.0001"'),
        CLEAN.replace("1000", "1_000").replace("seeds: 2", "seeds: [0, 1]"),
        CLEAN.replace("[dsprites]", "dsprites").replace("  beta_vae", "  - beta_vae"),
        CLEAN + "model:\n",
        CLEAN + "model: {architecture: locatello, latent_dim: [10]}\n",
    ],
)
def test_spellings_give_the_same_plan(plan, content):
    assert plan(content).digest() == plan(CLEAN).digest()


BOMB = "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]\n" for n in range(1, 12)
)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("beta_vae", "beta_va"), "method 'beta_va'. Did you mean 'beta_vae'"),
        (CLEAN.replace("{beta:", "{gamma:"), "beta_vae: unknown key 'gamma'. Choose from: beta"),
        (CLEAN.replace("seeds:", "seed:"), "unknown key 'seed'. Did you mean 'seeds'"),
        (CLEAN.replace("steps:", "step:"), "training: unknown key 'step'"),
        (CLEAN.replace("dsprites", "dsprite"), "unknown dataset 'dsprite'"),
        (CLEAN.replace("1000", "-5"), "training.steps is -5, but should be greater than or equal"),
        (CLEAN.replace("1000", "2.5"), "training.steps is 2.5"),
        (CLEAN.replace("1000", "true"), "training.steps is True, but should be a number"),
        (CLEAN.replace("1000", "1,000"), "line 6: 000 looks like part of a number"),
        (CLEAN.replace("1e-4", ".nan"), "training.learning_rate is nan"),
        (CLEAN.replace("[1, 2]", "[]"), "methods.beta_vae.beta is an empty axis"),
        (CLEAN.replace("[1, 2]", "[[1, 2]]"), r"beta is \[1, 2\], but should be a valid number"),
        (CLEAN.replace("[1, 2]", "[1, null]"), "axis method.beta has an empty value"),
        (CLEAN.replace("{beta: [1, 2]}", "[1, 2]"), "give beta_vae its settings as"),
        (CLEAN.replace("[dsprites]", "[]"), "datasets is .*at least one"),
        (CLEAN.replace("seeds: 2", "seeds: 0"), "seeds is 0, but should be a count from 1"),
        (CLEAN.replace("seeds: 2", "seeds: []"), r"seeds is \[\]"),
        (CLEAN.replace("seeds: 2", "seeds: 999999"), "over the limit of 1,000,000"),
        (CLEAN.replace("étude", "../up"), "name is '../up', but should be"),
        (CLEAN.replace("name: étude\n", ""), "name is required"),
        (CLEAN.replace("  beta_vae", "\tbeta_vae"), "line 4.*spaces, not tabs"),
        (CLEAN + "seeds: 3\n", 'line 7.*duplicate key "seeds"'),
        (CLEAN + "metrics: [mig, dic]\n", "unknown metric 'dic'"),
        (CLEAN + "metrics: [mig, {mig: {num_train: 9}}]\n", "mig twice with different settings"),
        (CLEAN + "model: {depth: 3}\n", r"model \(locatello\): unknown key 'depth'"),
        (CLEAN + "model: {architecture: resnet}\n", "unknown architecture 'resnet'"),
        (CLEAN.replace("[dsprites]", "{sprites: {resolution: 20}}"), "multiples of 16, not 20×20"),
        (CLEAN + "description: !!python/object/apply:print [x]\n", "not valid YAML"),
        (CLEAN + "description: !!int many\n", "not valid YAML"),
        (CLEAN.encode("latin-1"), "line 1: not UTF-8"),
        ("", "is empty"),
        ("- a\n", "does not hold `key: value` lines"),
        ("a: &a [*a]", "inside itself"),
        pytest.param(BOMB, "over the limit of 100,000 values", id="alias bomb"),
        pytest.param("a: " + "[" * 21 + "]" * 21, "nested deeper than the limit", id="deep"),
        pytest.param("[" * 2000, "nested deeper than the limit", id="never closed"),
        pytest.param("- " * 2000, "nested deeper than the limit", id="too deep to recurse"),
        pytest.param("#" * 300_000, "over the limit of 256,000 bytes", id="large"),
    ],
)
def test_bad_input_is_named(plan, content, message):
    with pytest.raises(InputError, match=message):
        plan(content)


def test_an_unknown_study_lists_the_shipped_ones():
    with pytest.raises(InputError, match=r"no file quikstart.*Did you mean 'quickstart'"):
        load_study("quikstart")


def test_set_changes_one_value(plan):
    changed = plan(CLEAN, "methods.beta_vae.beta=[8]", "training.steps=1e2", "name=fork")
    assert changed.name == "fork"
    assert [run.strength for run in changed.runs] == [8, 8]
    assert changed.runs[0].settings["training"]["steps"] == 100
    assert changed.runs[0].settings["training"]["learning_rate"] == 1e-4


def test_set_adds_and_removes_entries(plan):
    changes = "methods.dip_vae_i={}", "methods.beta_vae=null", "datasets.sprites.resolution=16"
    runs = plan(CLEAN, *changes).runs
    assert {(run.dataset, run.method) for run in runs} == {
        ("dsprites", "dip_vae_i"),
        ("sprites", "dip_vae_i"),
    }


def test_set_beats_a_methods_own_value():
    study = load_study("locatello2019", ["training.steps=7", "seeds=1"])
    assert {run.settings["training"]["steps"] for run in plan_study(study, data_folder()).runs} == {
        7
    }


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("training.steps", "not KEY=VALUE"),
        ("training..steps=1", "not KEY=VALUE"),
        ("steps=1", "Did you mean training.steps"),
        ("training.steps=[1", "--set training.steps.*not valid YAML"),
        ("metrics.mig.num_train=5", "Give the whole list"),
    ],
)
def test_a_bad_set_is_named(plan, override, message):
    with pytest.raises(InputError, match=message):
        plan(CLEAN, override)
