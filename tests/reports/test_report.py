import csv
import re
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from pypdf import PdfReader

from disbench.reports import report
from disbench.reports.content import Data, Note, Table
from disbench.reports.papers.locatello2019 import metric_agreement, total_correlation
from disbench.reports.report import compose, write_document, write_report
from disbench.reports.sections import distributions, overview
from support.reports import ALL_SCORES, STRENGTHS, make_results, stand_in

pytestmark = pytest.mark.filterwarnings("error")

GENERAL = (overview, total_correlation, metric_agreement, distributions)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.text, self.tags, self.addresses = "", [], []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        if self.cdata_elem is None:  # not a script or style
            self.text += text


def pdf_text(path):
    return " ".join(page.extract_text() for page in PdfReader(path, strict=True).pages)


def assert_nothing_is_clipped(out):
    pictures = list(out.glob("figures/*.png"))
    assert pictures
    for path in pictures:
        with Image.open(path) as image:
            pixels = np.asarray(image.convert("L"))
        assert min(pixels[[0, -1]].min(), pixels[:, [0, -1]].min()) == 255, path.name


@pytest.fixture(scope="module")
def quickstart(tmp_path_factory):
    results = make_results(methods=tuple(STRENGTHS), strengths=3, scores=ALL_SCORES)
    out = tmp_path_factory.mktemp("report") / "new" / "folder"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(report, "SECTIONS", GENERAL)
        assert write_report(results, out) == out / "index.html"
    return out


def test_every_figure_comes_as_pdf_and_png(quickstart):
    out = quickstart
    kinds = ("total_correlation", "rank_correlation", "scores_by_method", "scores_by_strength")
    names = [f"{kind}-sprites" for kind in kinds]
    expected = {f"{name}.{suffix}" for name in names for suffix in ("pdf", "png")}
    assert {path.name for path in out.glob("figures/*")} == expected
    assert_nothing_is_clipped(out)


def test_the_page_embeds_its_pictures_and_links_only_to_its_own_files(quickstart):
    out = quickstart
    addresses = Page(out / "index.html").addresses
    assert sum(address.startswith("data:image/png") for address in addresses) == 4
    links = {out / address for address in addresses if not address.startswith(("data:", "#"))}
    assert links == {*out.glob("*/*"), out / "report.pdf", out / "queries.sql"}
    queries = (out / "queries.sql").read_text()
    assert "-- Figure 1: total_correlation-sprites\nSELECT" in queries
    assert "study = 'example'\n  AND dataset = 'sprites'" in queries


def test_empty_sections_are_left_out_and_every_table_gets_files_of_its_own(tmp_path):
    def table(name, cell):
        return Table("Caption.", ["word", "word"], [[cell, "=1"]], 1, name)

    blocks = [table("a", "first"), table("A", "second"), table("../b", "0.3")]
    blocks.append(Data("../b", pd.DataFrame({"exact": [0.25]})))
    document = compose("Title", "", [("Empty", iter([])), ("Full", blocks), ("Said", [Note("")])])
    assert [section.title for section in document.sections] == ["Full", "Said"]
    write_document(document, tmp_path)
    assert {path.stem: path.read_text().split() for path in tmp_path.glob("tables/*.csv")} == {
        "a": ["word,word", "first,'=1"],
        "A--2": ["word,word", "second,'=1"],
        "b": ["exact", "0.25"],
    }
    assert {path.stem for path in tmp_path.glob("tables/*.tex")} == {"a", "A--2", "b"}


def test_the_pdf_has_true_contents_page_numbers_and_vector_figures(quickstart):
    out = quickstart
    reader = PdfReader(out / "report.pdf", strict=True)
    pages = [page.extract_text() for page in reader.pages]
    assert len(reader.outline) == len(GENERAL)
    for entry in reader.outline:
        index = reader.get_destination_page_number(entry)
        assert entry.title in pages[index]
        assert re.search(rf"{index + 1}\s*{re.escape(entry.title)}", pages[0])
    assert [text.split()[-1] for text in pages] == [str(n + 1) for n in range(len(pages))]
    (page,) = (text for text in pages if "Figure 1." in text)
    assert "Gaussian TC (nats)" in page  # text of the figure, beside its caption
    assert "β-TCVAE" in page


def test_the_same_results_in_any_order_give_the_same_tables(tmp_path, monkeypatch):
    def undrawn(tasks):
        return [task() if task.func is report._finished else stand_in() for task in tasks]

    monkeypatch.setattr(report, "draw_all", undrawn)
    results = make_results(strengths=1, seeds=9, scores=("mig",))
    results.scores.loc[:3, "value"] = np.nan
    write_report(results, tmp_path / "a")
    runs, scores = (rows.sample(frac=1, random_state=0) for rows in (results.runs, results.scores))
    write_report(replace(results, runs=runs, scores=scores), tmp_path / "b")
    first, second = ({p.name: p.read_bytes() for p in tmp_path.glob(f"{f}/tables/*")} for f in "ab")
    assert "variance_explained.csv" in first
    assert first == second


def thin_study(case):
    results = make_results(scores=("mig", "sap", "gaussian_tc"), seeds=1 if case == "seed" else 5)
    runs, scores = results.runs, results.scores
    match case:
        case "empty":
            runs, scores = pd.DataFrame(columns=runs.columns), pd.DataFrame(columns=scores.columns)
        case "planned":
            runs, scores = runs.assign(status="planned"), scores[:0]
        case "run":
            runs, scores = runs[:1], scores[:6]
        case "constant":
            scores = scores.assign(value=0.0)
        case "null":
            scores = scores.assign(value=None, reason="every code is constant")
        case "strengthless":
            runs = runs.assign(strength=None)
    return replace(results, runs=runs, scores=scores)


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ("empty", "This study has no runs."),
        ("planned", "This study is unfinished (20 planned)."),
        ("run", "1 run, of which 1 is done"),
        ("seed", "only one seed"),
        ("constant", "constant over all runs: MIG, SAP"),
        ("null", "every code is constant"),
        ("strengthless", "20 runs, of which 20 are done"),
    ],
)
def test_a_thin_study_gives_a_report_that_says_so(case, message, tmp_path, caplog, unrendered):
    page = Page(write_report(thin_study(case), tmp_path))
    assert message in page.text
    assert message in pdf_text(tmp_path / "report.pdf")
    assert not re.search(r"\bnan\b", page.text)
    assert not caplog.records


def test_names_stay_text(tmp_path, caplog):
    names = ["<script>a</script>", "$\\frac_$", "=1+1", "../_up/<b>&amp;"]
    results = make_results(
        name=names[0],
        datasets=(names[3],),
        methods=(*names[:3], "猫\x00" + "long" * 100),
        scores=(*names[:3], "method", "gaussian_tc"),
        axes={"@axis": ["=cmd"], "rate": [-1]},
        seeds=2,
    )
    results = replace(results, citations={"=a": "<font> " * 3000}, description="<img src=x>")
    out = tmp_path / "out"
    page = Page(write_report(results, out))

    assert page.tags.count("script") == 7  # the runs, and the page's own six
    assert "x" not in page.addresses
    figure = pdf_text(next(out.glob("figures/total_correlation*.pdf")))
    for text in (page.text, pdf_text(out / "report.pdf")):
        assert all(name in text for name in names)
    assert all(name in figure for name in names[:3])
    assert list(tmp_path.iterdir()) == [out]
    assert all(re.fullmatch(r"[\w.-]+", path.name) for path in out.glob("*/*"))
    cells = set()
    for path in out.glob("tables/*.csv"):
        cells.update(c for row in csv.reader(path.read_text("utf-8").splitlines()) for c in row)
    assert {"'=1+1", "'=cmd", "'@axis", "-1", names[0]} <= cells
    assert not any(cell.startswith(("=", "@")) for cell in cells)
    latex = "".join(path.read_text("ascii") for path in out.glob("tables/*.tex"))
    assert r"\${\textbackslash}frac\_\$" in latex
    assert not any(name in latex for name in (names[0], names[1], names[3]))
    assert_nothing_is_clipped(out)
    assert not caplog.records
