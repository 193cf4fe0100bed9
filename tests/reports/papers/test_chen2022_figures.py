"""The section on capacity and grouping, against plain calculations."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from disbench.reports.papers.chen2022 import capacity
from disbench.storage.index.run_details import RunFiles
from disbench.storage.workspace.arrays import Sheet
from support.planted_grids import capacity_runs, capacity_study, noise, watched, with_scores
from support.reports import blocks, data, drawn

V = [0.9, 0.5, 0.2, 0.5, 0.9]
MAIN = capacity_runs(seeds=4, betas=(6,)).assign(**{"training.batch_size": 64})
ARM = MAIN[MAIN["model.width"] == 100]
RUNS = pd.concat(
    [MAIN, ARM.assign(strength=2), ARM.assign(**{"training.batch_size": 256})], ignore_index=True
).assign(run_id=lambda runs: [f"{row:016x}" for row in runs.index])


class Pictures(RunFiles):
    def __init__(self):
        self.read = []

    def pictures(self, run_id):
        self.read.append(run_id)
        return {"traversals": Sheet(np.zeros((2, 9, 8, 8, 1), np.uint8), ["z0", "z1"])}


@pytest.fixture(scope="module")
def section():
    """The blocks of a study with two arms, the scores of its main runs, and the pictures read."""
    tc = {"tc_within_groups": 5 + noise(RUNS, 2, 2), "tc_between_groups": 3 + noise(RUNS, 1, 3)}
    results = watched(capacity_study(RUNS, V, **tc), capacity_study(RUNS, [0] * 5))
    files = Pictures()
    shown = blocks(capacity, replace(results, files=files))
    return shown, with_scores(results)[: len(MAIN)], list(files.read)


def winners(runs, score):
    """[widths, seeds]"""
    best = runs.loc[score.groupby([runs["model.width"], runs["seed"]]).idxmax()]
    return best["method.group_size"].to_numpy().reshape(5, 4) / 6


def test_the_trajectory_its_fit_and_the_region(section):
    shown, runs, _ = section
    seeds, points, fit, region = (
        data(shown, name).query("strength == 6")
        for name in (
            "best_grouping_by_seed",
            "best_grouping",
            "best_grouping_fit",
            "omniscient_region",
        )
    )
    expected = winners(runs, runs["elbo"])
    assert seeds["coefficient"].tolist() == pytest.approx(expected.T.ravel())
    assert points["mean"].tolist() == pytest.approx(expected.mean(1))
    # −R − I(z; x) − β·TC_joint − Σ KL(z_j), where KL = I(z; x) + TC + Σ KL(z_j).
    rest = runs["kl"] - runs["tc_between_groups"] - runs["tc_within_groups"]
    objective = -runs["reconstruction_loss"] - rest - 6 * runs["tc_between_groups"]
    assert points["equation_7_mean"].tolist() == pytest.approx(winners(runs, objective).mean(1))
    (a, b, _), *_ = np.linalg.lstsq(np.vander(np.arange(1, 6), 3), expected.mean(1))
    assert fit["vertex_capacity"].item() == pytest.approx(-b / (2 * a))
    assert fit["vertex_inside"].item()
    flagged = region.query("omniscient")[["width", "group_size"]]
    assert flagged.to_numpy().tolist() == [[400, 4], [400, 6]]


@pytest.mark.parametrize("best", [[1, 0.33, 0.17, 0.17, 0.17], [0.17, 0.67, 1, 0.67, 0.17]])
def test_the_vertex_of_a_decay_or_of_a_peak_is_not_marked(best):
    peak = np.asarray(best)[np.log2(MAIN["model.width"] / 25).astype(int)]
    results = capacity_study(MAIN, best, elbo=-abs(MAIN["method.group_size"] / 6 - peak))
    fit = data(blocks(capacity, results), "best_grouping_fit").iloc[0]
    assert 1 < fit["vertex_capacity"] < 5 and not fit["vertex_inside"]


def test_the_gain_is_the_sum_of_its_terms_and_no_arm_is_pooled(section):
    shown, runs, _ = section
    gains = data(shown, "grouping_gain")
    assert gains["settings"].nunique() == 3
    main = gains.query("settings == 'training.batch_size = 64, β = 6'")
    terms = main.pivot(index=["width", "group_size"], columns="term", values="mean")
    elbo = runs.pivot_table("elbo", "model.width", "method.group_size").to_numpy()
    assert terms["elbo"].tolist() == pytest.approx((elbo[:, 1:] - elbo[:, :1]).ravel())
    assert (terms["reconstruction_loss"] + terms["kl"]).tolist() == pytest.approx(
        terms["elbo"].tolist()
    )
    grouped = runs[runs["method.group_size"].isin([2, 3, 4])].groupby("model.width")["mig"].mean()
    line = data(shown, "mig_by_capacity").query("metric == 'mig' and method == 'beta_stcvae'")
    assert line["mean"].tolist() == pytest.approx(grouped.tolist())


def test_the_median_run_of_each_corner_is_read_before_anything_is_drawn(section):
    shown, runs, read = section
    corners = runs.groupby(["model.width", "method.group_size"])
    expected = [
        corners.get_group(corner).sort_values("elbo")["run_id"].iloc[2]
        for corner in [(25, 6), (400, 6), (25, 1), (400, 1)]
    ]
    assert read == expected == data(shown, "best_grouping_traversals")["run_id"].tolist()


def test_the_winner_along_training_ends_at_the_trajectory(section):
    shown, runs, _ = section
    path = data(shown, "best_grouping_along_training")
    path = path.query("settings == 'training.batch_size = 64, β = 6'")
    assert path.query("step == 2000")["mean"].tolist() == pytest.approx(
        winners(runs, runs["elbo"]).mean(1)
    )
    assert path.query("step == 1000")["mean"].max() < 0.3


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
def test_the_figures_keep_their_names_and_say_what_they_show(section, unrendered):
    first = [block for block in section[0] if callable(block)][:3]
    captions = {each.name: each.caption for each in drawn(first)}
    assert "width 100" in captions["grouping_gain-1"]
    assert (
        "β = 6" in captions["best_grouping-1"] and "traversals from" in captions["best_grouping-1"]
    )
    assert "has not settled" in captions["best_grouping_along_training-1"]
