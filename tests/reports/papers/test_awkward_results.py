"""The papers' sections on results that are thin, damaged, oddly named or about something else."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from disbench.reports.content import Data, Figure, Note, Table
from disbench.reports.papers import PAPERS
from disbench.reports.papers.chen2022 import capacity
from disbench.reports.papers.cheng2020 import latent_structure, tc_estimators, tc_gap
from disbench.reports.papers.mathieu2019 import aggregate_posterior, priors, sparsity
from disbench.reports.papers.yang2020 import correlated_noise, infogan
from disbench.reports.study import Study
from disbench.studies.planning.claims import known_claims
from support.follow_ups import Files, cheng_results, estimator_results, yang_results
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
from support.reports import blocks, data, drawn, figures, make_results

AWKWARD = "=<script>$_a$"


def small(section):
    """The least that each section shows in full."""
    if section is tc_estimators:
        return estimator_results(sizes=(2, 10))
    if section in (tc_gap, latent_structure):
        return replace(cheng_results(methods=("rtc_vae",), seeds=3), files=Files(4, 3))
    method = "infogan" if section is infogan else "factor_vae"
    results = yang_results(methods=(method,), sizes=(10,), seeds=3)
    return replace(results, scores=results.scores.query("metric == 'mig'"), files=Files())


SECTIONS = [tc_gap, tc_estimators, latent_structure, correlated_noise, infogan]


each_section = pytest.mark.parametrize("section", SECTIONS, ids=lambda section: section.TITLE)


@pytest.mark.filterwarnings("error")
@each_section
def test_a_study_about_something_else_gets_no_section(section):
    assert blocks(section, make_results(scores=("irs",))) == []
    assert blocks(section, make_results(seeds=0)) == []


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("section", "count"), list(zip(SECTIONS, [3, 1, 2, 1, 2], strict=True)))
def test_figures_bear_awkward_names_and_constant_scores(section, count):
    results = small(section)
    runs, scores = results.runs.assign(dataset=AWKWARD), results.scores.assign(value=1.0)
    shown = figures(section, replace(results, runs=runs, scores=scores))
    assert len({figure.name for figure in shown}) == count
    assert all(list(figure.source.datasets) == [AWKWARD] for figure in shown)


@pytest.mark.filterwarnings("error")
@pytest.mark.slow
@each_section
def test_imported_results_without_seeds_strengths_or_sizes_are_shown(section, unrendered):
    results = small(section)
    runs = results.runs.assign(seed=None, strength=None, latent_dim=None)
    imported = replace(results, runs=runs, metrics={}, stack_settings={})
    assert any(isinstance(block, Figure | Table) for block in drawn(blocks(section, imported)))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("section", SECTIONS[:4])
def test_row_order_changes_no_table_and_nulls_draw_nothing(section):
    results = small(section)
    turned = replace(results, runs=results.runs[::-1], scores=results.scores[::-1])
    first, second = (
        [block.frame for block in blocks(section, each) if isinstance(block, Data)]
        for each in (results, turned)
    )
    assert first
    for ours, theirs in zip(first, second, strict=True):
        pd.testing.assert_frame_equal(ours, theirs)
    nulls = replace(results, scores=results.scores.assign(value=np.nan))
    assert all(isinstance(block, Note) for block in blocks(section, nulls))


@pytest.mark.filterwarnings("error")
@pytest.mark.slow
@pytest.mark.parametrize(("files", "count"), [(Files(1, 0), 1), (Files(20, 14, [AWKWARD] * 12), 2)])
def test_collapsed_and_very_wide_runs_are_drawn(files, count, unrendered):
    assert len(figures(latent_structure, replace(small(latent_structure), files=files))) == count


GRID_SECTIONS = (priors, aggregate_posterior, sparsity, capacity)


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
        assert not [block for section in GRID_SECTIONS for block in section.blocks(study)]


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("name", STUDIES)
def test_poor_results_give_reasons_and_no_warning(name, damage, unrendered):
    section, make = STUDIES[name]
    study = Study(DAMAGE[damage](make()))
    blocks = section.blocks(study)
    drawn(blocks) if damage in ("one scored", "imported") else list(blocks)
    judges = PAPERS["chen2022" if section is capacity else "mathieu2019"].judges
    for claim, judge in judges.items():
        for finding in judge(study, known_claims()[claim]):
            assert finding.estimate.reason or finding.estimate.low < finding.estimate.high
