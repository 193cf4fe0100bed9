"""Every query in docs/reference/sql.md, on both databases."""

import re

import pandas as pd
import pytest

import disbench
from disbench.benchmark.methods.dip_vae import DipVaeI
from disbench.benchmark.scoring.metric import METRICS
from disbench.storage.index.collector import reading
from disbench.storage.index.descriptions import describe
from disbench.storage.index.schema import metadata
from support import ROOT
from support.studies import TINY, run_inline

PAGE = (ROOT / "docs/reference/sql.md").read_text()
GUIDE = (ROOT / "docs/guides/querying.md").read_text()
QUERIES = dict(re.findall(r"^-- (.*?)\n(.*?);$", PAGE, re.MULTILINE | re.DOTALL))


@pytest.fixture
def studied(workspace, each_database, monkeypatch):
    monkeypatch.setattr(DipVaeI, "losses", lambda *_: 1 / 0)
    methods = {"beta_vae": {"beta": [1, 4, 1e39]}, "beta_tc_vae": {"beta": 2}, "dip_vae_i": {}}
    metrics = {"mig": {}, "gaussian_tc": {"num_train": 2}, "elbo": {"num_images": 50}}
    study = {"name": "my-study", "metrics": metrics, "model": TINY["model"] | {"width": [4, 8]}}
    study["evaluate"] = {"at": [3], "metrics": ["mig"]}
    run_inline(workspace, methods=["beta_vae"], **study)
    run_inline(workspace, methods=methods, **study)
    return workspace


def test_documented_queries(studied, monkeypatch):
    monkeypatch.chdir(studied.root.parent)
    answers = {title: disbench.query(query) for title, query in QUERIES.items()}
    assert len(answers) >= 12 and not [title for title, answer in answers.items() if answer.empty]

    mig = disbench.query("SELECT * FROM results WHERE metric = 'mig' AND representation = 'mean'")
    setting = ["method", "strength", "axes"]
    expected = mig.groupby(setting).value.agg(["mean", "std"])
    found = answers["Mean and standard deviation over seeds"].set_index(setting)
    assert set(found["n"]) == {2}
    pd.testing.assert_frame_equal(found[["mean", "sd"]].set_axis(["mean", "std"], axis=1), expected)
    best = answers["Each method's best run"].set_index(["method", "axes"]).mig
    assert best.to_dict() == mig.groupby(["method", "axes"]).value.max().to_dict()
    means = pytest.approx(list(expected["mean"]))
    along = answers["A score along a further axis"]
    assert list(along["width"]) == [4, 8] * 3 and list(along["mig"]) == means
    along = answers["A score along training"]
    assert list(along["step"]) == [3, 6] * 6 and list(along["mig"][1::2]) == means
    states = answers["Progress of each study"].set_index("status").runs
    assert states.to_dict() == {"done": 12, "diverged": 4, "failed": 4}

    names = {}
    for program in re.findall(r"```python\n(.*?)```", GUIDE, re.DOTALL):
        exec(program, names)
    spread = names["spread"].set_index("run_id").sd
    run_id = spread.index[0]
    table = pd.read_parquet(studied.run(run_id) / "representation.parquet")
    assert len(spread) == 12 and spread[run_id] == pytest.approx(table.mean_0.std(), rel=1e-4)


def test_the_documented_columns_exist():
    tables = re.findall(r"^\| `(\w+)` \| (.*) \|$", PAGE.partition("## Tables")[2], re.MULTILINE)
    assert len(tables) == 13
    for table, text in tables:
        assert set(re.findall(r"`(\w+)`", text)) <= set(metadata.tables[table].c.keys()), table


def test_the_wide_view_has_every_shipped_score(workspace):
    workspace.create()
    columns = disbench.query("SELECT * FROM results_wide", workspace.root).columns
    assert {score for metric in METRICS.all().values() for score in metric.scores} < set(columns)


def test_each_documented_column_is_described(workspace):
    workspace.create()
    documented = dict(re.findall(r"^\| `(\w+)` \| (.*) \|$", PAGE, re.MULTILINE))
    with reading(workspace) as db:
        relations = describe(db)
        assert list(relations) == list(documented)
        for name, (_, columns) in relations.items():
            real = list(db.exec_driver_sql(f"SELECT * FROM {name} LIMIT 0").keys())
            assert all(columns.values()), name
            if name in metadata.tables:
                assert set(columns) == set(re.findall(r"`(\w+)`", documented[name])) <= set(real)
            else:
                assert list(columns) == real
