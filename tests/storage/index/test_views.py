"""The columns of results_wide, and the rows of evaluations, on both databases."""

import csv
import io

import pytest

import disbench
from disbench.storage.index import wide_columns
from disbench.storage.index.collector import open_index
from disbench.storage.workspace.declarations import Declarations
from disbench.studies.plugins.loading import activate
from support.importing import import_table
from support.studies import TINY, rows, run_inline

pytestmark = pytest.mark.usefixtures("each_database")
PLUGIN = """
from disbench.plugin import TableMetric, register

@register
class Probe(TableMetric):
    name = "probe"
    scores = ("probe_error", "order")
    higher_is_better = False

    def measure(self, codes):
        return [0.25, 2.0]
"""


def import_scores(workspace, study, scores):
    text = io.StringIO()
    lines = [("d", "m", name, value) for name, value in scores.items()]
    csv.writer(text).writerows([("dataset", "method", "metric", "value"), *lines])
    import_table(workspace, text.getvalue(), study=study)


def wide(workspace):
    return disbench.query("SELECT * FROM results_wide ORDER BY study", workspace.root)


def test_every_imported_score_has_a_column_that_later_ones_leave_alone(workspace):
    workspace.create()
    released, long = list(wide(workspace)), "é" * 32
    odd = {'it\'s "50%" :x ?': 1, "acc": 2, "Seed": 3, "true": 4, f"{long}a": 5, f"{long}b": 6}
    import_scores(workspace, "z", odd)
    import_scores(workspace, "a", {"ACC": 7})
    table = wide(workspace)
    assert list(table)[: len(released)] == released
    later, earlier = (
        row.dropna().to_dict() for _, row in table.iloc[:, len(released) :].iterrows()
    )
    assert later == {"ACC_score": 7}
    assert earlier == {
        'it\'s "50%" :x ?': 1,
        "acc": 2,
        "Seed_score": 3,
        "true_score": 4,
        f"{long[:26]}_score": 5,
        f"{long[:26]}_score_2": 6,
    }
    with open_index(workspace, rebuild=True):
        pass
    assert wide(workspace).equals(table)


def test_a_users_view_outlasts_a_new_score_and_a_rebuild(workspace):
    import_scores(workspace, "first", {"a": 1})
    with open_index(workspace) as index:
        index.db.exec_driver_sql("CREATE VIEW mine AS SELECT study, a FROM results_wide")
        index.db.commit()
    import_scores(workspace, "earlier", {"b": 2})
    with open_index(workspace, rebuild=True):
        pass
    assert list(wide(workspace))[-2:] == ["a", "b"]
    assert rows(workspace, "SELECT a FROM mine WHERE study = 'first'") == [(1,)]


def test_scores_past_the_limit_are_only_in_results(workspace, caplog, monkeypatch):
    workspace.create()
    limit = len(wide(workspace).columns) + 2
    monkeypatch.setattr(wide_columns, "MAX_COLUMNS", limit)
    import_scores(workspace, "many", {"a": 1, "b": 2, "c": 3})
    assert list(wide(workspace))[-2:] == ["a", "b"] and f"at most {limit} columns" in caplog.text
    assert rows(workspace, "SELECT value FROM results WHERE metric = 'c'") == [(3,)]


@pytest.mark.parametrize("declared", [True, False], ids=["now", "in the first release"])
def test_a_plugins_scores_have_columns(workspace, tmp_path, monkeypatch, declared):
    if not declared:
        monkeypatch.setattr(
            "disbench.studies.planning.planner.declarations_of", lambda _: Declarations()
        )
    (tmp_path / "probe.py").write_text(PLUGIN)
    try:
        study = {"methods": "beta_vae", "seeds": 1, "metrics": "probe"}
        run_inline(workspace, plugins=[tmp_path / "probe.py"], **study)
    finally:
        activate([])
    assert rows(workspace, 'SELECT DISTINCT probe_error, "order" FROM results_wide') == [(0.25, 2)]


def test_evaluations_has_each_of_the_studys_steps_once(workspace):
    study = {"methods": "beta_vae", "seeds": 1, "training": TINY["training"] | {"steps": [4, 6]}}
    elbo = {"elbo": {"num_images": 20}}
    run_inline(workspace, **study, evaluate={"every": 2, "metrics": ["gaussian_tc", elbo]})
    run_inline(workspace, **study, name="other")
    import_scores(workspace, "old", {"mig": 0.5})
    table = disbench.query("SELECT * FROM evaluations", workspace.root)
    assert list(table) == [
        *list(wide(workspace))[:10],
        *("step", "data", "representation", "metric", "value", "reason"),
    ]
    assert set(table["data"]) == {"full"}
    means = table[table["representation"] == "mean"].fillna({"step": 0})
    steps = means.groupby(["study", "metric"])["step"].agg(sorted).to_dict()
    assert steps == {
        **{("tiny", name): [2, 2, 4, 4, 6] for name in ("gaussian_tc", "elbo", "kl")},
        **{("tiny", name): [2, 2, 4, 4, 6] for name in ("kl_diagonal", "reconstruction_loss")},
        ("other", "gaussian_tc"): [4, 6],
        ("old", "mig"): [0],
    }
    final = "SELECT study, run_id, representation, metric, value FROM "
    evaluated = rows(workspace, f"{final} evaluations WHERE study = 'other'")
    assert sorted(evaluated) == sorted(rows(workspace, f"{final} results WHERE study = 'other'"))
    assert rows(workspace, "SELECT count(elbo), count(gaussian_tc) FROM results_wide") == [(0, 8)]
