from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from disbench.reports.content import Data, Figure
from disbench.reports.papers.chen2022 import capacity
from disbench.reports.papers.chen2022 import claims as chen2022
from disbench.reports.papers.mathieu2019 import aggregate_posterior, priors, sparsity
from disbench.reports.papers.mathieu2019 import claims as mathieu2019
from disbench.reports.study import Study
from disbench.studies.planning.claims import known_claims
from support.planted_grids import (
    MIXTURE,
    SPARSE,
    Posteriors,
    axes_study,
    capacity_runs,
    capacity_study,
    methods_study,
    weights_study,
)
from support.reports import data, drawn, make_results, words

SECTIONS = (priors, aggregate_posterior, sparsity, capacity)
STUDIES = {
    "axes": (priors, lambda: axes_study(seeds=3)),
    "sparse": (sparsity, lambda: weights_study(SPARSE)),
    "clusters": (
        aggregate_posterior,
        lambda: replace(weights_study(MIXTURE, latent_dim=2), files=Posteriors()),
    ),
    "capacity": (
        capacity,
        lambda: capacity_study(capacity_runs(seeds=4, betas=(2,)), [0.9, 0.5, 0.2, 0.5, 0.9]),
    ),
    "methods": (capacity, lambda: methods_study(0.05)),
}
NAME = "=<script>$a_$" * 9
DAMAGE = {
    "one run": lambda r: replace(r, runs=r.runs[:1]),
    "one scored": lambda r: replace(r, scores=r.scores[r.scores["run_id"] == r.runs["run_id"][0]]),
    "unfinished": lambda r: replace(r, scores=r.scores.sample(frac=0.6, random_state=0)),
    "constant": lambda r: replace(r, scores=r.scores.assign(value=1.0)),
    "undefined": lambda r: replace(r, scores=r.scores.assign(value=np.nan)),
    "imported": lambda r: replace(r, runs=r.runs.assign(seed=None, strength=None, dataset=NAME)),
    "no latent size": lambda r: replace(r, runs=r.runs.assign(latent_dim=None)),
}


def blocks_of(name):
    section, make = STUDIES[name]
    results = make()
    wide = results.scores.pivot(index="run_id", columns="metric", values="value")
    return list(section.blocks(Study(results))), results.runs.join(wide, on="run_id")


@pytest.mark.parametrize("name", STUDIES)
@pytest.mark.slow
def test_a_section_draws_and_its_tables_ignore_the_order_of_rows(name):
    section, make = STUDIES[name]
    results = make()
    blocks = drawn(section.blocks(Study(results)))
    assert any(isinstance(block, Figure) for block in blocks)
    backwards = replace(results, runs=results.runs[::-1], scores=results.scores[::-1])
    tables = [block for block in section.blocks(Study(backwards)) if isinstance(block, Data)]
    assert tables
    for table in tables:
        pd.testing.assert_frame_equal(table.frame, data(blocks, table.name))


def test_other_studies_get_none_of_these_sections():
    results = make_results(scores=("factor_vae_score", "reconstruction_loss", "mig", "elbo"))
    empty = replace(results, runs=results.runs[:0], scores=results.scores[:0])
    for study in map(Study, (results, empty)):
        assert not [block for section in SECTIONS for block in section.blocks(study)]


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("name", STUDIES)
def test_poor_results_give_reasons_and_no_warning(name, damage):
    section, make = STUDIES[name]
    study = Study(DAMAGE[damage](make()))
    blocks = section.blocks(study)
    drawn(blocks) if damage in ("one scored", "imported") else list(blocks)
    judges = (chen2022 if section is capacity else mathieu2019).JUDGES
    for claim, judge in judges.items():
        for finding in judge(study, known_claims()[claim]):
            assert finding.estimate.reason or finding.estimate.low < finding.estimate.high


def test_a_priors_point_is_the_mean_of_its_seeds():
    blocks, runs = blocks_of("axes")
    own = runs[runs["prior.learned"].eq(True) & (runs["strength"] == 4)]
    point = data(blocks, "priors").query("prior == 'anisotropic, learned = true' and beta == 4")
    for prefix, score in (("score", "factor_vae_score"), ("loss", "reconstruction_loss")):
        interval = stats.ttest_1samp(own[score], 0).confidence_interval()
        assert point[[f"{prefix}_low", f"{prefix}_high"]].to_numpy()[0] == pytest.approx(interval)


def test_sparsity_keeps_priors_and_weights_apart():
    blocks, runs = blocks_of("sparse")
    expected = runs.groupby(["prior.gamma", "method.beta", "strength"])["hoyer_sparsity"].mean()
    means = data(blocks, "sparsity").query("metric == 'hoyer_sparsity'")
    assert means["mean"].tolist() == pytest.approx(expected.tolist())


def test_cell_masses_match_the_mixtures_density():
    mean, deviation = np.array([[0, 1.0], [-1, 0.5]]), np.array([[0.5, 1], [0.7, 0.4]])
    limits = np.array([[-4, 4], [-2, 6.0]])
    x, y = (np.linspace(low + 0.05, high - 0.05, 80) for low, high in limits)
    points = np.stack(np.meshgrid(x, y, indexing="ij"), -1)
    parts = [stats.multivariate_normal(m, d**2) for m, d in zip(mean, deviation, strict=True)]
    expected = sum(part.pdf(points) for part in parts) / 2 * 0.01
    masses = aggregate_posterior.cell_masses(mean, deviation, limits)
    assert masses == pytest.approx(expected, abs=2e-5)
    assert aggregate_posterior.cell_masses(mean, deviation * 1e-9, limits).sum() == pytest.approx(1)


def test_results_without_stored_tables_say_why_there_is_no_density():
    blocks = aggregate_posterior.blocks(Study(weights_study(MIXTURE, latent_dim=2)))
    assert "no run has stored means and variances" in words(blocks)


def test_the_trajectory_its_fit_and_the_region_match_a_plain_calculation():
    blocks, runs = blocks_of("capacity")
    best = runs.loc[runs.groupby(["model.width", "seed"])["elbo"].idxmax()]
    expected = best.groupby("model.width")["method.group_size"].mean().to_numpy() / 6
    assert data(blocks, "best_grouping")["mean"].tolist() == pytest.approx(expected)
    (a, b, _), *_ = np.linalg.lstsq(np.vander(np.arange(1, 6), 3), expected)
    assert data(blocks, "best_grouping_fit")["vertex_capacity"][0] == pytest.approx(-b / (2 * a))
    region = data(blocks, "omniscient_region").query("omniscient")
    assert region[["width", "group_size"]].to_numpy().tolist() == [[400, 4], [400, 6]]
    grouped = runs[runs["method.group_size"].isin([2, 3, 4])].groupby("model.width")["mig"].mean()
    line = data(blocks, "mig_by_capacity").query("metric == 'mig' and method == 'beta_stcvae'")
    assert line["mean"].tolist() == pytest.approx(grouped.tolist())
