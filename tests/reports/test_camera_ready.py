"""Figures and tables as a paper includes them."""

import re
from dataclasses import replace

import pandas as pd
import pytest
from pypdf import PdfReader

from disbench.reports import report
from disbench.reports.papers.locatello2019 import total_correlation
from disbench.reports.sections import comparison, distributions, summary
from disbench.reports.sections.leaders import answer, tables
from disbench.storage.workspace.definition import Compare, Presentation
from support import ROOT
from support.programs import compile_paper
from support.reports import ALL_SCORES, METRICS, STRENGTHS, make_results

RELEASED = ROOT / "tests/released/report-names.txt"


@pytest.fixture(scope="module", params=[3.25, 6.75])
def written(request, tmp_path_factory):
    results = replace(
        make_results(methods=tuple(STRENGTHS), seeds=6, scores=(*METRICS[:3], "gaussian_tc")),
        compare=Compare(reference="dip_vae_ii", scores=["mig", "factor_vae_score"]),
        report=Presentation(labels={"dip_vae_ii": "Ours & 100%"}, width=request.param),
    )
    out = tmp_path_factory.mktemp("report")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(report, "SECTIONS", (answer, tables, total_correlation, comparison))
        report.write_report(results, out)
    return out, request.param


def test_figures_have_the_width_legible_type_and_no_title(written):
    out, width = written
    for name in ("leaderboard", "total_correlation"):
        (page,) = PdfReader(out / f"figures/{name}-sprites.pdf").pages
        assert page.mediabox.width == 72 * width
        sizes = re.findall(rb"([\d.]+) Tf", page.get_contents().get_data())
        assert min(map(float, sizes)) >= 6
        assert "Ours & 100%" in page.extract_text() and "sprites" not in page.extract_text()


def test_a_two_column_paper_includes_them_and_nothing_sticks_out(written):
    out, width = written
    kind = "figure" if width < 4 else "figure*"
    body = [r"See Table \ref{tab:leaderboard-sprites}. \newpage"]
    for path in sorted(out.glob("figures/*.pdf")):
        body += [rf"\begin{{{kind}}}\includegraphics{{figures/{path.name}}}\end{{{kind}}}"]
    body += [rf"\input{{tables/{path.stem}}}" for path in sorted(out.glob("tables/*.tex"))]
    paper, log = compile_paper(out, "\n".join(body), "booktabs,longtable,graphicx")
    assert not re.findall(r"Overfull \\hbox \(\d\d|undefined|multiply|too large", log)
    assert "Ours & 100%" in "".join(page.extract_text() for page in paper.pages)
    assert r"\textbf{" in (out / "tables/leaderboard-sprites.tex").read_text()


def names(results, out):
    report.write_report(results, out)
    return {str(path.relative_to(out)) for path in out.glob("*/*")}


@pytest.mark.slow
def test_no_name_is_lost_as_metrics_and_methods_are_added(tmp_path, blank_figures, monkeypatch):
    monkeypatch.setattr(report, "SECTIONS", (answer, tables, distributions, comparison, summary))
    many = (*ALL_SCORES, "own", "other")
    wider = make_results(methods=(*STRENGTHS, "mine"), scores=many, axes={"model.width": [8, 16]})
    # Only the last method brings the second width.
    is_kept = (wider.runs["method"] == "mine") | (wider.runs["model.width"] == 8)
    stages = [
        make_results(methods=("beta_vae",), scores=("mig",)),
        make_results(scores=("mig", "elbo")),
        make_results(scores=many),
        replace(wider, runs=wider.runs[is_kept]),
    ]
    before = set()
    for stage in stages:
        now = names(stage, tmp_path)
        assert before < now, before - now
        before = now
    whole = pd.read_csv(tmp_path / "tables/method_comparison-sprites.csv")
    assert whole.shape == (7, 1 + len(METRICS) + 2)


@pytest.mark.slow
def test_the_first_releases_names_are_still_written(tmp_path, blank_figures):
    results = make_results(("a", "b"), seeds=2, scores=ALL_SCORES)
    assert set(RELEASED.read_text().split()) - names(results, tmp_path) == set()
