"""A table's prior draws, noise correlation and group size."""

import numpy as np
import pandas as pd
import pytest

from support.scoring import sample_table, score_file, score_frame
from support.studies import TINY, rows, run_inline

SCORES = "SELECT metric, value FROM scores WHERE representation = '{}'"


def test_a_runs_file_and_its_csv_give_the_runs_scores(workspace, tmp_path):
    model = TINY["model"] | {"latent_dim": 4, "noise_correlation": 0.9}
    run_inline(
        workspace,
        seeds=1,
        model=model,
        priors=["student_t"],
        methods={"beta_stcvae": {"group_size": 2}},
        metrics={"gaussian_tc": {}, "mig_groups": {}, "mmd": {}, "elbo": {"num_images": 100}},
    )
    (path,) = workspace.runs.glob("*/*/representation.parquet")
    table = pd.read_parquet(path)
    assert set(table.noise_correlation) == {0.9} and set(table.group_size) == {2}
    assert table.filter(like="prior_").shape == (15_000, 4)
    table.to_csv(tmp_path / "table.csv")
    stored = {kind: dict(rows(workspace, SCORES.format(kind))) for kind in ("mean", "sampled")}
    offset = -np.linalg.slogdet(0.9 + 0.1 * np.eye(4))[1] / 2
    assert stored["mean"]["kl"] - stored["mean"]["kl_diagonal"] == pytest.approx(offset, abs=1e-4)
    assert stored["sampled"]["gaussian_tc"] > offset / 2
    for file in (path, tmp_path / "table.csv"):
        for kind, names in (("mean", ["mig_groups", "mmd"]), ("sampled", ["gaussian_tc"])):
            found = score_file(file, "--representation", kind, metrics=",".join(names))
            assert found.scores == {name: stored[kind][name] for name in names}
            assert "ignored" not in found.messages


def test_a_plain_run_has_no_further_columns(workspace):
    run_inline(workspace, seeds=1, methods=["beta_vae"])
    (path,) = workspace.runs.glob("*/*/representation.parquet")
    prefixes = {name.split("_")[0] for name in pd.read_parquet(path)}
    assert prefixes == {"factor", "mean", "logvar", "split"}


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"noise_correlation": 1}, "noise_correlation is 1: make it at least 0 and below 1"),
        ({"noise_correlation": np.arange(240) / 240}, "240 different values"),
        ({"noise_correlation": np.nan}, "should be a finite number"),
        ({"noise_corelation": 0.9}, "misspelled noise_correlation"),
        ({"group_size": 1.5}, "group_size is 1.5"),
        ({"prior_0": 0.0}, "has mean_1 but no prior_1"),
        ({"priro_0": 0.0}, "misspelled prior_*"),
        ({"prior_0": 0.0, "prior_1": 1e300, "prior_2": 0.0}, "prior_1 is 1e+300"),
    ],
)
def test_bad_further_columns_are_refused(tmp_path, columns, message):
    found = score_frame(tmp_path, sample_table().assign(**columns), metrics="mmd")
    assert found.status == 2 and message in found.messages


def test_a_column_that_names_the_prior_is_ignored(tmp_path):
    found = score_frame(tmp_path, sample_table().assign(prior="normal", priority=1))
    assert found.status == 0 and "['prior', 'priority']" in found.messages
