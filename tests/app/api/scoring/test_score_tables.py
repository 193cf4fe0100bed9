"""Which metrics, rows and factor values a table is scored with."""

import json
import subprocess
import sys

import numpy as np
import pytest

from disbench.benchmark.scoring.metric import METRICS
from disbench.benchmark.scoring.standalone.rows import Request, choose_rows
from support.scoring import sample_table, score_file, score_frame

TABLE = sample_table()


def continuous_sap(table):
    r2 = table.corr(numeric_only=True).filter(like="mean", axis=0).filter(like="factor") ** 2
    ranked = np.sort(r2, axis=0)
    return np.mean(ranked[-1] - ranked[-2])


def test_the_default_set_needs_no_torch_and_no_workspace(tmp_path):
    sample_table(rows=60).to_csv(tmp_path / "table.csv")
    program = """
import sys
from disbench.cli import main
try:
    main()
finally:
    assert "torch" not in sys.modules
"""
    arguments = ["score", "table.csv", "--json", "--workspace", "unused"]
    done = subprocess.run(
        [sys.executable, "-P", "-c", program, *arguments],
        cwd=tmp_path,
        check=True,
        capture_output=True,
        text=True,
    )
    protocol = {name for name, metric in METRICS.all().items() if metric.in_protocol}
    expected = protocol - {"elbo", "beta_vae_score", "factor_vae_score"}
    scores = json.loads(done.stdout)
    assert set(scores) == {score for name in expected for score in METRICS.get(name).scores}
    assert scores["downstream_trees_100"] is None and "No value for" in done.stderr
    assert "small: 40 train rows" in done.stderr and "too small for factor_1" in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["table.csv"]


@pytest.mark.parametrize(
    ("metrics", "options", "cause"),
    [
        ("beta_vae_score", [], "ask for beta_vae_score_table"),
        ("kl", [], "elbo needs the whole model"),
        ("udr", [], "compares the seeds"),
        ("migg", [], "Did you mean 'mig'"),
        (",", [], "metrics is empty"),
        ("mig", ["--representation", "sampled"], "needs a logvar"),
        ("mig_chen", ["--representation", "sampled"], "no value for the sampled"),
        ("mig", ["--set", "num_train"], "not KEY=VALUE"),
        ("mig", ["--set", "num_trian=5"], "Did you mean 'num_train'"),
        ("mig", ["--set", "irs.seed=1"], "irs is not being scored"),
        ("mig", ["--set", "num_train=1"], "mig.num_train is 1"),
        ("mig", ["--set", "num_train=161"], "has 160 train rows"),
    ],
)
def test_a_bad_request_is_refused(tmp_path, metrics, options, cause):
    outcome = score_frame(tmp_path, TABLE, *options, metrics=metrics)
    assert outcome.status == 2 and cause in outcome.messages


def test_one_metrics_setting_beats_that_for_all(tmp_path):
    options = ["--set", "sap_continuous.num_train=50", "--set", "num_train=100"]
    scores = score_frame(tmp_path, TABLE, *options).scores
    assert scores["sap_continuous"] == pytest.approx(continuous_sap(TABLE[:50]))
    assert scores["mig"] == score_frame(tmp_path, TABLE[:100]).scores["mig"]


@pytest.mark.parametrize(("rows", "split"), [(18_000, True), (12_000, False)])
def test_all_rows_count(tmp_path, rows, split):
    table = sample_table(rows, split=split)
    outcome = score_frame(tmp_path, table, metrics="sap_continuous")
    assert outcome.scores["sap_continuous"] == pytest.approx(continuous_sap(table[:12_000]))
    assert "large: 12,000 train rows" in outcome.messages


def test_the_protocols_sizes_get_no_warning(tmp_path):
    assert "Warning" not in score_frame(tmp_path, sample_table(15_000)).messages


@pytest.mark.parametrize(
    ("count", "asked", "sizes"),
    [
        (3_000, Request(False, 0, None, None), (3_000, 0)),
        (3_000, Request(True, 0, None, None), (2_000, 1_000)),
        (3_000, Request(True, 0, 2_500, None), (2_500, 500)),
        (3_000, Request(True, 0, None, 2_000), (1_000, 2_000)),
        (200_000, Request(False, 0, None, None), (10_000, 0)),
        (200_000, Request(False, 0, 200_000, None), (200_000, 0)),
        (200_000, Request(True, 3, None, None), (10_000, 5_000)),
    ],
)
def test_without_a_split_rows_are_a_random_sample(count, asked, sizes):
    train, test = choose_rows(np.zeros((count, 1), int), None, asked, lambda message: None)
    assert (len(train), len(test)) == sizes
    assert len({*train, *test}) == sum(sizes)
    assert train[:500].mean() == pytest.approx(count / 2, rel=0.1)


@pytest.mark.parametrize("split", [True, False])
def test_a_sorted_table_is_never_cut_at_the_top(tmp_path, split):
    table = sample_table(3_000, split=split)
    options = ["--set", "num_train=600"]
    usual = score_frame(tmp_path, table, *options)
    found = score_frame(tmp_path, table.sort_values(["factor_0", "factor_1"]), *options)
    assert found.scores == pytest.approx(usual.scores, abs=0.08)
    assert "shuffle" in found.messages and ("shuffle" in usual.messages) != split


def test_a_split_without_test_or_training_rows(tmp_path):
    outcome = score_frame(tmp_path, TABLE.assign(split="train"))
    assert outcome.scores["sap"] is None and outcome.scores["mig"] > 0
    assert "sap: needs at least two test rows" in outcome.messages
    assert "'test' in every row" in score_frame(tmp_path, TABLE.assign(split="test")).messages


def test_classifiers_refuse_a_huge_split(tmp_path):
    assert "Set num_train" in score_frame(tmp_path, sample_table(160_000)).messages
    assert score_file(tmp_path / "table.parquet", metrics="gaussian_tc").status == 0


def test_no_class_metric_minds_negative_or_sparse_values(tmp_path):
    names = "mig,modularity,sap,explicitness,dci,downstream_logistic,infomec"
    names += ",beta_vae_score_table,factor_vae_score_table"
    options = ["--set", "train_points=200", "--set", "test_points=200"]
    sparse = TABLE.assign(factor_1=np.array([-(10**12), -1, 7, 10**9])[TABLE.factor_1])
    found, usual = (score_frame(tmp_path, t, *options, metrics=names) for t in (sparse, TABLE))
    assert usual.status == 0 and found.scores == usual.scores


def test_text_labels_leave_out_only_what_needs_their_order(tmp_path):
    usual = score_frame(tmp_path, TABLE).scores
    shapes = np.array(["square", "ellipse", "heart", "None"])[TABLE.factor_1]
    outcome = score_frame(tmp_path, TABLE.assign(factor_1=shapes))
    assert outcome.scores == pytest.approx(usual | {"sap_continuous": None})
    assert "factor_1 has text labels" in outcome.messages
    for size, is_defined in ((20, True), (21, False)):
        table = sample_table(600, sizes=(2, size))
        letters = np.array(list("qwertyuiopasdfghjklzx"))[table.factor_1]
        found = score_frame(tmp_path, table.assign(factor_1=letters), metrics="irs").scores
        usual = score_frame(tmp_path, table, metrics="irs").scores
        assert found == (pytest.approx(usual) if is_defined else {"irs": None})


def test_fractions_keep_their_values_and_continuous_factors_are_no_classes(tmp_path):
    uneven = TABLE.assign(factor_1=np.array([0.1, 0.2, 0.4, 3.2])[TABLE.factor_1])
    continuous = TABLE.assign(factor_1=TABLE.mean_1 + TABLE.mean_2)
    for table in (uneven, continuous):
        scores = score_frame(tmp_path, table, metrics="sap_continuous,irs").scores
        assert scores["sap_continuous"] == pytest.approx(continuous_sap(table[:160]))
    assert "looks continuous" in score_frame(tmp_path, continuous).messages
    uneven.loc[3, "factor_1"] = 0.1 + 1e-9
    assert "Round the column" in score_frame(tmp_path, uneven).messages


def test_reasons_use_the_tables_names(tmp_path):
    table = TABLE.assign(factor_size=TABLE.factor_0.where(TABLE.split == "train", 1))
    outcome = score_frame(tmp_path, table, metrics="explicitness")
    assert outcome.scores["explicitness"] is None
    assert "factor_size has one value in all test rows" in outcome.messages


def test_a_table_without_factors_gets_the_unsupervised_scores(tmp_path):
    outcome = score_frame(tmp_path, TABLE.drop(columns=["factor_0", "factor_1"]), metrics=None)
    defined = {name for name, value in outcome.scores.items() if value is not None}
    assert defined == {"gaussian_tc", "wasserstein_correlation", "mutual_information"}
