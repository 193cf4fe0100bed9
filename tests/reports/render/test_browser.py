"""The HTML page in headless Chromium, opened as a file."""

import io
from dataclasses import replace

import matplotlib.figure
import numpy as np
import pytest
from PIL import Image
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select

from disbench.reports import report
from disbench.reports.content import Figure, Note, Source, Table
from disbench.reports.report import compose, write_document
from disbench.reports.sections import run_table
from disbench.reports.study import Study
from disbench.storage.workspace.declarations import Declarations, ScoreDeclaration
from disbench.storage.workspace.definition import Presentation
from support.programs import find, texts, until, visiting
from support.reports import make_results

HOSTILE = "</script><img src=x onerror=\"document.title='run'\">'"


def picture(kind):
    file = io.BytesIO()
    Image.new("RGB", (8, 8), "blue").save(file, kind)
    return file.getvalue()


@pytest.fixture(scope="module")
def results():
    results = make_results(
        ("plain", HOSTILE),
        seeds=4,
        scores=("mig", HOSTILE),
        axes={"width": [128, 64]},
        name=HOSTILE,
    )
    results.scores.loc[0, "value"] = np.nan
    declared = ScoreDeclaration(label=HOSTILE, higher_is_better=False)
    return replace(results, declarations=Declarations(scores={HOSTILE: declared}))


@pytest.fixture(scope="module")
def address(results, tmp_path_factory, blank_pdf):
    def figure(name, dataset, score, gif=None):
        source = Source([dataset], [score])
        return Figure(name, HOSTILE, blank_pdf, picture("png"), (5, 5), source, gif)

    verdicts = [[HOSTILE, word] for word in ("supported", "contradicted", "inconclusive")]
    sections = {
        "Claims": [Table(HOSTILE, [HOSTILE, "Verdict"], verdicts, 2, "claims")],
        "First": [Note("Introduction"), figure("a", "plain", "mig", picture("gif"))],
        "Second": [figure("b", HOSTILE, "mig"), figure("c", HOSTILE, HOSTILE)],
        "Runs": run_table.blocks(Study(results)),
    }
    document = replace(compose(HOSTILE, "", sections.items()), studies=[HOSTILE])
    return write_document(document, tmp_path_factory.mktemp("page")).as_uri()


@pytest.fixture(scope="module")
def blank_pdf():
    file = io.BytesIO()
    matplotlib.figure.Figure().savefig(file, format="pdf")
    return file.getvalue()


@pytest.fixture
def page(browser, address):
    with visiting(browser, address):
        yield browser


def explore(page):
    page.execute_script("document.querySelector('.runs').scrollIntoView()")
    until(page, lambda: find(page, ".runs").get_attribute("aria-busy") == "false")


def choose(page, selector, text):
    Select(find(page, selector)).select_by_index(texts(page, f"{selector} option").index(text))


def column(page, label):
    return texts(page, f".runs td:nth-child({texts(page, '.runs th').index(label) + 1})")


def sort_by(page, label):
    find(page, f".runs th:nth-child({texts(page, '.runs th').index(label) + 1}) button").click()


def whole_column(page, label):
    """Pages through the table in one script, since each of the driver's own clicks is slow."""
    script = """
        const cells = [], next = document.querySelector('.next');
        const read = () => document.querySelectorAll(`.runs td:nth-child(${arguments[0]})`)
            .forEach((cell) => cells.push(cell.textContent));
        for (read(); !next.disabled; read()) next.click();
        return cells"""
    return page.execute_script(script, texts(page, ".runs th").index(label) + 1)


def test_selectors_filter_figures_and_runs(page):
    def shown():
        return "".join(name for name in "abc" if find(page, f"#figure-{name}").is_displayed())

    assert shown() == "abc"
    choose(page, "#dataset", HOSTILE)
    assert shown() == "bc"
    assert find(page, "#section-2").text.splitlines()[1:] == texts(page, "#section-2 .unmatched")
    explore(page)
    assert whole_column(page, "Dataset") == [HOSTILE] * 32
    choose(page, "#score", "MIG")
    assert shown() == "b"
    assert texts(page, ".runs th")[-2:] == ["Status", "MIG"]
    assert find(page, "#table-claims").is_displayed()
    choose(page, "#dataset", "All")
    assert shown() == "ab"


def test_runs_sort_as_numbers_across_pages_with_gaps_last(page, results):
    explore(page)
    mig = results.scores.query("metric == 'mig' and representation == 'mean'")
    for ascending in (False, True):
        sort_by(page, "MIG")
        assert not find(page, ".previous").is_enabled()
        expected = mig.sort_values("value", ascending=ascending)
        assert whole_column(page, "Run") == list(expected["run_id"])
    assert find(page, "output").text == "Runs 51–64 of 64"
    assert column(page, "MIG")[-1] == "–"
    find(page, ".previous").click()
    shown = [float(cell) for cell in column(page, "MIG")]
    assert shown == pytest.approx(list(expected["value"][25:50]), rel=1e-4)
    find(page, ".next").click()
    assert find(page, "output").text == "Runs 51–64 of 64"
    sort_by(page, "width")
    assert whole_column(page, "width") == ["64"] * 32 + ["128"] * 32


def test_the_first_click_puts_the_lowest_first_where_lower_is_better(page, results):
    explore(page)
    sort_by(page, f"{HOSTILE} ↓")
    own = results.scores.query("metric == @HOSTILE and representation == 'mean'")
    assert whole_column(page, "Run") == list(own.sort_values("value")["run_id"])


def test_contents_lead_to_their_section(page):
    top = "return document.getElementById('section-3').getBoundingClientRect().top"
    assert page.execute_script(top) > 500
    page.find_element(By.LINK_TEXT, "Second").click()
    assert abs(page.execute_script(top)) < 2


def test_pictures_load_queries_unfold_and_verdicts_have_marks(page):
    for image in page.find_elements(By.TAG_NAME, "img"):
        page.execute_script("arguments[0].scrollIntoView()", image)
        until(page, lambda image=image: image.get_property("naturalWidth") == 8)
    assert not find(page, "#figure-a pre").is_displayed()
    find(page, "#figure-a summary").click()
    assert "dataset = 'plain'" in find(page, "#figure-a pre").text
    marks = page.execute_script(
        "return [...document.querySelectorAll('.verdict')]"
        ".map((each) => getComputedStyle(each, '::before').content)"
    )
    assert len(set(marks)) == 3


def test_the_explorer_starts_when_it_comes_near_and_follows_earlier_choices(page):
    assert page.execute_script("return [window.vega, explorer.runs]") == [None, None]
    choose(page, "#score", HOSTILE)
    explore(page)
    assert Select(find(page, "[name=y]")).first_selected_option.text == f"{HOSTILE} ↓"


def test_in_a_narrow_window_a_figure_scrolls_at_its_printed_size(page):
    metrics = {"width": 420, "height": 700, "deviceScaleFactor": 1, "mobile": False}
    page.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
    try:
        assert find(page, "#figure-a img").size["width"] == 5 * 96
        assert page.execute_script("return document.documentElement.scrollWidth") <= 420
    finally:
        page.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


def test_menus_and_runs_use_the_studys_labels(browser, tmp_path, monkeypatch):
    monkeypatch.setattr(report, "SECTIONS", (run_table,))
    labels = Presentation(labels={"a": "Cars", "mig": "Gap"})
    results = replace(make_results(("a", "b"), seeds=1), report=labels)
    with visiting(browser, report.write_report(results, tmp_path).as_uri()):
        explore(browser)
        choose(browser, "#dataset", "Cars")
        assert set(whole_column(browser, "Dataset")) == {"Cars"}
        assert "Gap" in texts(browser, "#score option")
        assert "Gap" in texts(browser, "[name=y] option")


def test_names_stay_text(page):
    explore(page)
    assert page.title == f"{HOSTILE} · disbench"
    for selector in (
        "h1",
        "#table-claims th",
        "#table-claims td",
        ".runs td",
        "option",
    ):
        assert HOSTILE in texts(page, selector)
    assert f"{HOSTILE} ↓" in texts(page, ".runs th")
