"""What methods and metrics declare, what a revision stores of it, and what it must not disturb."""

import numpy as np
import pytest
from typer.testing import CliRunner

from disbench.benchmark.errors import InputError
from disbench.benchmark.methods.base import METHODS
from disbench.benchmark.scoring import inference
from disbench.benchmark.scoring.metric import METRICS
from disbench.benchmark.scoring.standalone.tables import UserTable, score_table
from disbench.cli import app
from disbench.storage.workspace.declarations import Declarations, ScoreDeclaration, first_release
from disbench.studies import identity
from disbench.studies.plugins.declarations import declarations_of, idle_declarations
from disbench.studies.plugins.loading import PluginFile, activate, describe_use
from disbench.studies.plugins.versions import accept_changes
from support.plugins import using, write_example
from support.searches import tiny_search
from support.studies import rows, run_inline, tiny_plan

METRIC = """
import math
from typing import ClassVar
from disbench.plugin import TableMetric, register

{above}

@register
class Mine({base}):
    name = "mine"
    scores = ("gap", "error")
    {body}

    def measure(self, codes):
        return [1, {reads}]
"""
DECLARED = [
    'label = {"gap": "Gap"}',
    'kind = "diagnostic"',
    'higher_is_better = {"error": False}',
    'range = {"gap": (0, 1), "error": [0, math.inf]}',
]
LOSSES = "    def losses("
GROUPING = "    def latent_grouping(self):\n        return self.group_size\n\n"
GROUPED = {
    "model": {"architecture": "mlp", "width": 8, "depth": 1, "latent_dim": 4},
    "metrics": {"mig_groups": {"num_train": 200}, "mig": {"num_train": 200}},
    "seeds": 1,
}


def write_metric(folder, *body, above="", base="TableMetric", reads="2"):
    path = folder / "mine.py"
    path.write_text(METRIC.format(above=above, base=base, body="\n    ".join(body), reads=reads))
    return path


def load(path):
    return activate([PluginFile.read(path)])[-1]


def plan_with(path):
    return tiny_plan(plugins=[str(path)], metrics=["mine"])


def write_method(folder, lines):
    return write_example(folder, "warm_up", {LOSSES: f"{lines}\n{LOSSES}"})


def test_every_shipped_component_has_a_label_and_a_place_of_its_own():
    shipped = declarations_of([*METHODS.all().values(), *METRICS.all().values()])
    for group in (shipped.scores, shipped.methods):
        assert len({each.label for each in group.values()} - set(group)) == len(group)
        assert len({each.place for each in group.values()} - {None}) == len(group)
    assert all(each.supervision for each in shipped.methods.values())
    assert all(metric.kind for metric in METRICS.all().values())


def test_the_first_release_s_components_declare_what_its_revisions_are_read_with():
    """Otherwise running an unchanged study again would store a new revision."""
    shipped = declarations_of([*METHODS.all().values(), *METRICS.all().values()])
    assert first_release() | shipped == shipped | first_release()


def test_declarations_leave_the_digest_of_a_shipped_study_alone():
    plan = tiny_plan()
    stored = plan.definition.model_dump(mode="json")
    assert stored.pop("declarations")["methods"]["beta_vae"]["label"] == "β-VAE"
    assert plan.digest() == "b8a51d360c0f6d513a5b"  # as released


@pytest.mark.parametrize(
    ("name", "label", "kind", "higher"),
    [
        ("kl", "KL", "diagnostic", None),
        ("gaussian_tc_variant_2", "gaussian_tc_variant_2", "diagnostic", False),
        ("downstream_trees_50", "downstream_trees_50", "informativeness", True),
        ("downstream_unknown_50", "downstream_unknown_50", "informativeness", None),
        ("importance_gbt_matrix.mig", "MIG (GBT)", "disentanglement", True),
        ("my column", "my column", "disentanglement", None),
    ],
)
def test_a_revision_without_declarations_answers_for_any_score(name, label, kind, higher):
    score = Declarations().score(name)
    assert (score.label, score.kind, score.higher_is_better) == (label, kind, higher)


def test_shipped_names_come_first_and_the_rest_alphabetically():
    scores = ["info_compactness", "dci_informativeness", "elbo", "a", "mig_variant_2"]
    assert Declarations().ordered_scores(scores[::-1] * 2) == scores
    methods = ["beta_vae", "annealed_vae", "a", "b"]
    assert Declarations().ordered_methods(methods[::-1]) == methods


def test_a_revision_stores_declarations_for_all_scores_or_score_by_score(tmp_path):
    assert plan_with(write_metric(tmp_path, *DECLARED)).definition.declarations.scores == {
        "gap": ScoreDeclaration(label="Gap", kind="diagnostic", range=(0, 1)),
        "error": ScoreDeclaration(
            label="error", kind="diagnostic", higher_is_better=False, range=(0, None)
        ),
    }


def test_declaring_changes_the_revision_but_no_id_variant_or_fingerprint(tmp_path):
    bare, declared = (plan_with(write_metric(tmp_path, *body)) for body in ([], DECLARED))
    assert bare.runs == declared.runs and bare.definition.metrics == declared.definition.metrics
    assert bare.definition.plugins[0].fingerprint == declared.definition.plugins[0].fingerprint
    assert bare.digest() != declared.digest()
    assert bare.definition.declarations.news() == Declarations()


def test_a_declaration_that_the_code_computes_with_is_code(tmp_path):
    uses = [
        describe_use(load(write_metric(tmp_path, f"range = (0, {top})", reads="self.range[1]")))
        for top in (1, 2)
    ]
    assert uses[0].fingerprint != uses[1].fingerprint


def test_no_two_scores_share_a_label(tmp_path):
    mine = load(write_metric(tmp_path, 'label = "Mine"'))
    assert declarations_of([mine]).score("gap").label == "Mine (gap)"
    mine = load(write_metric(tmp_path, 'label = {"gap": "MIG"}'))
    both = declarations_of([mine, METRICS.get("mig")])
    assert [both.score(name).label for name in ("mig", "gap")] == ["MIG", "MIG (gap)"]


def test_a_subclass_inherits_from_a_plugin_but_not_from_a_shipped_class(tmp_path):
    above = "class Base(TableMetric):\n    higher_is_better = False"
    mine = load(write_metric(tmp_path, above=above, base="Base"))
    assert declarations_of([mine]).score("gap").higher_is_better is False
    above = "from disbench.benchmark.metrics.information.mig import Mig"
    mine = load(write_metric(tmp_path, "in_protocol = False", above=above, base="Mig"))
    assert declarations_of([mine]).score("gap") == ScoreDeclaration(label="gap")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("label = 3", "`label = 3`. Make it one line of text"),
        ('label = "a\\nb"', "one line"),
        ('kind = "information"', 'one of "disentanglement", "informativeness", "diagnostic"'),
        ('higher_is_better = "no"', "True or False"),
        ('higher_is_better = {"gap": 1}', "1 for gap. Make it True or False"),
        ('higher_is_better = {"gaps": True}', "'gaps', which is none of its scores: gap, error"),
        ("range = (1, 0)", "the lowest and then the highest"),
        ("range = (0, math.nan)", "the lowest and then the highest"),
        ("range = 1", "the lowest and then the highest"),
        ('supervision = "none"', "A method can declare `label` and `supervision`"),
    ],
)
def test_a_wrong_declaration_is_refused_by_check_and_by_the_plan(tmp_path, line, words):
    path = write_metric(tmp_path, line)
    with pytest.raises(InputError) as refusal:
        plan_with(path)
    assert words in str(refusal.value)
    assert CliRunner().invoke(app, ["check", str(path)]).exit_code != 0


def test_a_method_declares_its_label_and_supervision(tmp_path):
    declared = tiny_plan(**using(write_example(tmp_path, "warm_up"))).definition.declarations
    method = declared.method("warm_up_vae")
    assert (method.label, method.supervision, method.place) == ("Warm-up VAE", "none", None)
    with pytest.raises(InputError, match='one of "none", "pairs", "labels"'):
        load(write_example(tmp_path, "warm_up", {'"none"': '"weak"'}))


# With the fingerprint that the first release gives it.
OLDER = {
    "settings": (
        ['label: str = "a"', "range: float = 3", "kind: int = 1", "higher_is_better: bool = False"],
        {"reads": "self.range"},
        "f5d54ccaa69377c1a393",
    ),
    "attributes": (
        ['kind: ClassVar[str] = "laplace"', "range: ClassVar[tuple] = (-3, 3)"],
        {"reads": "self.range[1]"},
        "6fdace98c1d7b006f573",
    ),
    "methods": (
        ["def label(self): return 1", "kind = property(lambda self: 1)"],
        {},
        "f1b50488007b5292ca01",
    ),
    "typed in a base": (
        ['kind = "laplace"'],
        {"above": "class Base(TableMetric):\n    kind: ClassVar[str]", "base": "Base"},
        "014e166ec9f87c87eaee",
    ),
    "a mixin": (
        [],
        {"above": "class Mixin:\n    kind = 3", "base": "TableMetric, Mixin"},
        "bc78e518a5e344251205",
    ),
}


@pytest.mark.parametrize("case", OLDER)
def test_an_older_plugin_may_use_the_names_for_something_else(tmp_path, case):
    body, options, fingerprint = OLDER[case]
    path = write_metric(tmp_path, *body, **options)
    definition = plan_with(path).definition
    assert definition.declarations.news() == Declarations()
    assert definition.plugins[0].fingerprint == fingerprint
    assert CliRunner().invoke(app, ["check", str(path)]).exit_code == 0


def test_check_warns_of_a_setting_that_looks_like_a_declaration(tmp_path, caplog):
    path = write_metric(tmp_path, "higher_is_better: bool = False")
    result = CliRunner().invoke(app, ["check", str(path)])
    assert "has a setting `higher_is_better`, so reports do not" in result.output + caplog.text


def test_a_valid_class_variable_that_no_code_reads_is_a_declaration(tmp_path):
    mine = load(write_metric(tmp_path, "higher_is_better: ClassVar[bool] = False"))
    assert declarations_of([mine]).score("gap").higher_is_better is False


def test_a_search_follows_the_declared_direction(tmp_path):
    study = {"plugins": [str(write_metric(tmp_path, *DECLARED))]}
    assert tiny_search(study, objective="error").objectives[0].direction == "minimize"
    with pytest.raises(InputError, match="gap has no usual direction"):
        tiny_search(study, objective="gap")


def grouping_results(workspace):
    query = "SELECT grouping_coefficient, mig_groups = mig FROM results_wide"
    return {tuple(row) for row in rows(workspace, query)}


@pytest.mark.parametrize(
    ("hook", "expected"),
    [("", (None, True)), ("    latent_grouping: int = 2\n", (None, True)), (GROUPING, (1, False))],
    ids=["a setting", "a setting of the hook's name", "declared"],
)
def test_only_a_declared_grouping_counts(tmp_path, workspace, hook, expected):
    run_inline(
        workspace, **using(write_method(tmp_path, f"    group_size: int = 2\n{hook}")) | GROUPED
    )
    assert grouping_results(workspace) == {expected}


def test_a_grouping_must_divide_the_latents(tmp_path):
    path = write_method(tmp_path, f"    group_size: int = 3\n{GROUPING}")
    with pytest.raises(InputError, match=r"returns 3\. It must .* divides model\.latent_dim"):
        tiny_plan(**using(path) | GROUPED)


def test_scores_from_a_guessed_grouping_are_computed_again(tmp_path, workspace, monkeypatch):
    study = using(write_method(tmp_path, "    group_size: int = 2\n")) | GROUPED
    with monkeypatch.context() as first:
        for module in (inference, identity):
            first.setattr(module, "declared_grouping", lambda method: method.group_size)
        first.setattr(identity, "_was_taken_for_grouped", lambda method: False)
        run_inline(workspace, **study)
    assert grouping_results(workspace) == {(None, False)}
    _, specs = run_inline(workspace, **study)
    assert grouping_results(workspace) == {(None, True)}
    assert {metric.name for spec in specs for metric in spec.metrics} == {"mig_groups"}
    assert not any(spec.trains for spec in specs)


def test_a_grouping_that_is_declared_after_training_counts(tmp_path, workspace):
    path = write_method(tmp_path, "    group_size: int = 2\n")
    run_inline(workspace, **using(path) | GROUPED)
    write_method(tmp_path, f"    group_size: int = 2\n{GROUPING}")
    accept_changes(workspace, [describe_use(load(path))], PluginFile.read(path))
    _, specs = run_inline(workspace, **using(path) | GROUPED)
    assert {same_as_mig for _, same_as_mig in grouping_results(workspace)} == {False}
    assert not any(spec.trains for spec in specs)


@pytest.mark.parametrize("line", ["latent_grouping: int = 2", "latent_grouping = property(len)"])
def test_check_warns_of_a_grouping_that_is_no_method(tmp_path, line):
    (warning,) = idle_declarations(load(write_method(tmp_path, f"    {line}\n")))
    assert "groups no latents" in warning


def test_scoring_a_table_leaves_a_plugin_s_own_num_test_alone(tmp_path):
    metric = load(write_metric(tmp_path, "num_test: int = 7", reads="self.num_test"))()
    table = UserTable([], np.eye(30, 2, dtype=np.float32), None, None, None, {})
    assert [score.value for score in score_table(table, [metric], "mean", print)] == [1, 7]
