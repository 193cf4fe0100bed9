"""A score's direction, and any doubt about it, stand beside its numbers."""

from dataclasses import replace

import numpy as np
import pytest
from pypdf import PdfReader

from disbench.reports import report
from disbench.reports.content import Note, Table
from disbench.reports.footnotes import with_footnotes
from disbench.reports.papers.locatello2019 import metric_agreement, transfer
from disbench.reports.sections import comparison, example_runs, overview, run_table, summary
from disbench.reports.study import Study
from disbench.storage.workspace.declarations import Declarations, ScoreDeclaration
from disbench.storage.workspace.definition import Caveat
from support.follow_ups import Files
from support.reports import blocks, data, drawn, make_results, words

pytestmark = pytest.mark.filterwarnings("error")

ASSUMED = "No direction is declared for mine, so higher was assumed to be better."


def shown(section, results):
    study = Study(results)
    return drawn(with_footnotes(study, section.blocks(study)))


def tables(section, results):
    return [
        block for block in shown(section, results) if isinstance(block, Table) and block.is_shown
    ]


def with_values(results, metric, value):
    scores = results.scores
    changed = scores["value"].mask(scores["metric"] == metric, value)
    return replace(results, scores=scores.assign(value=changed))


@pytest.mark.parametrize("section", [comparison, transfer, example_runs, run_table])
def test_every_caption_that_ranks_says_when_higher_was_assumed(section):
    results = replace(make_results(scores=("mine",)), files=Files())
    found = shown(section, results)
    captions = [block.caption for block in found if hasattr(block, "caption")] or [words(found)]
    assert all(ASSUMED in caption for caption in captions)


@pytest.mark.parametrize(("higher", "heading"), [(True, "Mine"), (False, "Mine ↓")])
def test_a_declared_direction_is_marked_and_not_assumed(higher, heading):
    score = ScoreDeclaration(label="Mine", higher_is_better=higher)
    results = replace(
        make_results(scores=("mine",)), declarations=Declarations(scores={"mine": score})
    )
    for table in [*tables(comparison, results)[:2], *tables(summary, results)]:
        assert table.header[-1] == heading
        assert ("Lower is better (↓) for Mine." in table.caption) != higher
        assert "assumed" not in table.caption


def test_a_caveat_is_given_for_its_scores_and_dataset_only():
    text = "All test rows repeat training images. Use more images"
    caveat = Caveat(dataset="a", scores=["sap"], text=text)
    results = replace(make_results(datasets=("a", "b")), caveats=(caveat,))
    on_a, on_b = tables(summary, results)
    assert on_a.header[-2:] == ["MIG", "SAP †"]
    assert [["†" in cell for cell in row[-2:]] for row in on_a.rows] == [[False, True]] * 4
    assert on_a.caption.endswith("† SAP on a: All test rows repeat training images.")
    assert "†" not in repr(on_b)
    assert tables(overview, results)[0].rows == [("SAP", "a", f"{text}.")]


def test_an_impossible_value_is_named_in_every_format(tmp_path, monkeypatch):
    monkeypatch.setattr(report, "SECTIONS", (overview, summary))
    results = make_results(methods=("beta_vae",), scores=("mig",))
    results.scores.loc[4, "value"] = 7.5
    (table,) = tables(summary, results)
    assert ["†" in row[-1] for row in table.rows] == [True, False]

    page = report.write_report(results, tmp_path).read_text()
    printed = " ".join(each.extract_text() for each in PdfReader(tmp_path / "report.pdf").pages)
    latex = (tmp_path / f"tables/{table.name}.tex").read_text()
    for text in (page, " ".join(printed.split()), latex):
        assert "cannot be below 0 or above 1, but is 7.5 in run 0000000000000002" in text
        assert "beta = 1, seed = 2" in text
        assert "percent" not in text
    assert "textdagger" in latex


def test_percentages_are_recognised_and_rounding_is_not_doubted():
    results = make_results()
    percent = with_values(results, "mig", 100 * results.scores["value"])
    (doubt,) = Study(percent).doubts
    assert "9 more runs. The values look like percentages." in doubt.text
    results.scores.loc[:1, "value"] = [np.nextafter(1, 2), -1e-15]
    assert Study(results).doubts == []


def test_a_constant_metric_says_so_and_ranks_nothing():
    results = replace(make_results(datasets=("a", "b"), seeds=4), files=Files())
    flat = with_values(results, "mig", 0.25)
    without = replace(results, scores=results.scores.query("metric != 'mig'"))
    assert "† MIG on a: Every run has the same value" in tables(comparison, flat)[0].caption
    assert data(blocks(metric_agreement, flat), "rank_correlation")["spearman"].isna().all()
    for section, name in ((transfer, "transfer"), (example_runs, "example_runs")):
        assert data(blocks(section, flat), name).equals(data(blocks(section, without), name))
    (note,) = blocks(transfer, with_values(flat, "sap", 0.5))
    assert isinstance(note, Note)


def test_a_score_that_is_constant_in_one_facet_is_doubted_there_alone():
    results = make_results(scores=("mig",), axes={"width": [1, 2]})
    narrow = results.scores["run_id"].isin(results.runs.query("width == 1")["run_id"])
    results.scores.loc[narrow, "value"] = 0.0
    assert ["†" in table.caption for table in tables(summary, results)] == [True, False]


def test_example_runs_say_what_has_been_deleted():
    results = make_results()
    best = results.scores.query("metric == 'mig' and representation == 'mean'")["value"].idxmax()
    text = words(blocks(example_runs, results))
    assert "the pictures of these runs are not in the workspace" in text
    assert results.scores.loc[best, "run_id"] in text
    assert blocks(example_runs, replace(results, imported=True)) == []
