"""Names stay as they were typed, and numbers are not misread, in every file that a user types."""

import unicodedata
from typing import Any, Literal

import pytest

from disbench.benchmark.components import Settings
from disbench.benchmark.datasets.catalog import data_folder
from disbench.benchmark.errors import InputError
from disbench.studies.dispatch.slurm.profile import load_profile
from disbench.studies.dispatch.slurm.sbatch import Request
from disbench.studies.planning.planner import plan_study
from disbench.studies.planning.study_file import load_study, name_in
from disbench.studies.search.planning import plan_search
from disbench.studies.yaml_file import parse

NAMES = [
    "0012",
    "007",
    "2024",
    "2024.10",
    "1e3",
    "1_000",
    "0x1F",
    "300.000",
    "no",
    "on",
    "true",
    "True",
    "FALSE",
    "2024-01-05",
]
STUDY = "name: a\ndatasets: [sprites]\nmethods: [beta_vae]\nmetrics: [mig]\n"


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "file.yaml").write_text(text)
        return str(tmp_path / "file.yaml")

    return save


@pytest.fixture
def plan(saved):
    return lambda text, *changes: plan_study(load_study(saved(text), changes), data_folder())


def sbatch_options(queue, folder):
    lines = Request(queue, "job", folder, folder).script().splitlines()
    return {line.removeprefix("#SBATCH --") for line in lines if line.startswith("#SBATCH")}


@pytest.mark.parametrize("name", [*NAMES, "1:30:00"])
def test_a_profiles_names_reach_sbatch_as_typed(saved, tmp_path, name):
    own = f"account: {name}\nclusters: [{name}]\nsbatch: {{reservation: {name}}}\n"
    profile = load_profile(saved(f"{own}scoring: {{partition: {name}}}\n"))
    wanted = {f"{key}={name}" for key in ("account", "clusters", "reservation")}
    assert wanted <= sbatch_options(profile, tmp_path)
    assert (profile.scoring.account, profile.scoring.partition) == (name, name)


@pytest.mark.parametrize(
    ("typed", "options"),
    [
        *((f"exclusive: {yes}", {"exclusive"}) for yes in ("true", "True", "yes", "On")),
        *((f"exclusive: {no}", set()) for no in ("false", "FALSE", "no", "off", "")),
        ("exclusive: user", {"exclusive=user"}),
        ("mem-per-gpu: 16_000", {"mem-per-gpu=16000"}),
        ("kill-on-invalid-dep: yes", {"kill-on-invalid-dep=yes"}),
        ("site-flag: True", {"site-flag"}),
    ],
)
def test_flags_stand_alone(saved, tmp_path, typed, options):
    without = sbatch_options(load_profile(saved("sbatch:\n")), tmp_path)
    profile = load_profile(saved(f"sbatch:\n  {typed}\nscoring: False\n"))
    assert sbatch_options(profile, tmp_path) - without == options and profile.scoring is False


@pytest.mark.parametrize("name", NAMES)
def test_a_studys_names_stay_as_typed(saved, tmp_path, name):
    path = saved(f"name: {name}\ndescription: {name}\ndatasets: {name}\nmethods:\n  {name}:\n")
    study = load_study(path)
    assert [study.name, study.description, name_in(tmp_path / "file.yaml")] == [name] * 3
    assert study.datasets == study.methods == [(name, {})]
    assert load_study(path, [f"priors=[{name}]"]).priors == [(name, {})]


def test_decomposed_accents_equal_composed_ones(plan):
    assert plan(STUDY, f"name={unicodedata.normalize('NFD', 'étude')}").name == "\u00e9tude"


def test_each_setting_gets_the_kind_of_value_that_it_declares():
    class Mine(Settings):
        tag: str
        tags: tuple[str, ...]
        mode: Literal["1e3", "true"]
        rate: float
        extra: Any
        limit: int | None = 5
        depth: int = 2

    typed = "{tag: 1.10, tags: [007, True], mode: 1e3, rate: 1e3, extra: [True], limit:, depth:}"
    assert Mine.parse(
        parse(typed.replace(":,", ": ,").replace(":}", ": }"), ""), ""
    ).identity() == {
        "tag": "1.10",
        "tags": ["007", "True"],
        "mode": "1e3",
        "rate": 1000,
        "extra": [True],
        "limit": None,
        "depth": 2,
    }


@pytest.mark.parametrize(
    "number",
    ["300,000", "300.000", "300 000", "300\u202f000", "300'000", '"300.000"', "1.000.000"],
)
@pytest.mark.parametrize("key", ["training.steps", "evaluate.every", "metrics.mig.num_train"])
def test_a_thousands_separator_is_named(plan, key, number):
    with pytest.raises(InputError, match=rf"{key} is .*ambiguous.* (300000|1000000)\."):
        plan(STUDY, f"{key}={number}")


@pytest.mark.parametrize(
    "line",
    [
        "training:\n  steps: 300.000",
        "training: {steps: [10,000]}",
        "training: {steps: [10, 000]}",
        "training: {steps: 2,500}",
        "seeds: 1.000",
        "evaluate: {at: [1.000, 5.000]}",
    ],
)
def test_a_number_is_never_cut_short(plan, line):
    with pytest.raises(InputError, match="thousands"):
        plan(STUDY + line)


@pytest.mark.parametrize(
    ("change", "warned"),
    [
        ("training.steps=[2,500]", True),
        ("training.steps=[1,250, 2,750]", True),
        ("training.steps=[64,128]", False),
        ("methods.beta_vae.beta=[1,10,100]", False),
        ("training.steps=[100,200,300]", False),
        ("training.steps=[500,2,500]", True),
        ("training.steps=[2, 500]", False),
        ("methods.beta_vae.beta=[1.000, 4]", True),
        ("methods.beta_vae.beta=[1.125, 0.100]", False),
    ],
)
def test_two_valid_readings_get_a_warning(plan, caplog, change, warned):
    assert len(plan(STUDY, change).runs) >= 2
    assert bool(caplog.text) == warned


def test_a_doubtful_value_gets_one_warning_however_many_runs_have_it(plan, caplog):
    plan(STUDY, "methods={annealed_vae: {gamma: 1.000, c_max: [1, 2, 3]}}")
    assert caplog.text.count("which is read as 1.") == 1


def test_a_searchs_choices_are_checked_and_stored_plain(saved):
    def search(space):
        text = f"{STUDY}search: {{objective: mig, prune: False, trials: , space: {space}}}"
        return plan_search(load_study(saved(text)), data_folder())

    ranges = search("{training.amsgrad: [True, False], method.beta: }").space.ranges
    assert [repr(each.model_dump()["choices"]) for each in ranges.values()] == ["[True, False]"]
    assert ranges["training.amsgrad"].choices[0] is True
    with pytest.raises(InputError, match="ambiguous"):
        search("{training.steps: [1.000, 2.000]}")


def test_empty_keys_are_left_out_at_any_depth(plan):
    top = "description plugins priors seeds metrics evaluate keep claims tie exclude search"
    text = "name: a\ntraining: {steps: 9, batch_size: }\nmodel: {architecture: , latent_dim: }\n"
    text += "datasets: {sprites: {shapes: , model: }}\n"
    text += "methods: {beta_vae: {beta: , training: {steps: }}}\n"
    text += "".join(f"{key}:\n" for key in top.split())
    assert plan(text).digest() == plan(STUDY, "training.steps=9", "metrics=null").digest()
    with pytest.raises(InputError, match="unknown key 'stepz'"):
        plan(f"{STUDY}training:\n  stepz:\n")
