"""The explorer in headless Chromium, used with the mouse and the keyboard."""

from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.select import Select

from disbench.reports.report import compose, write_document
from disbench.reports.sections import run_table
from disbench.reports.study import Study
from disbench.storage.index.run_details import RunFiles
from disbench.storage.workspace.arrays import Sheet
from support.programs import find, texts, until, visiting
from support.reports import make_results

AWKWARD = "=</script><b>\"'] + a.b\\"
STEPS = [10, 20, 30]


class Files(RunFiles):
    def curves(self, run_id):
        return pd.DataFrame({"step": STEPS, "loss": int(run_id, 16) + np.array([3.0, 2.0, 1.0])})

    def pictures(self, run_id):
        tiles = np.zeros((2, 3, 8, 8, 1), np.uint8)
        return {"traversals": Sheet(tiles, ["z0", "z1"])} if int(run_id, 16) == 0 else {}


def written(results, folder):
    blocks = run_table.blocks(Study(results))
    return write_document(compose("Runs", "", [("Runs", blocks)]), folder).as_uri()


@pytest.fixture(scope="module")
def results():
    results = make_results(("a", AWKWARD), ("beta_vae", AWKWARD), seeds=4, axes={AWKWARD: [1]})
    last = results.scores.query("metric == 'mig'").drop(columns="reason")
    evaluations = pd.concat([last.assign(step=10, value=last["value"] / 2), last.assign(step=30)])
    return replace(results, files=Files(), evaluations=evaluations)


@pytest.fixture(scope="module")
def runs(results):
    scores = results.scores.query("representation == 'mean'")
    wide = scores.pivot(index="run_id", columns="metric", values="value")
    return results.runs.set_index("run_id").join(wide)


@pytest.fixture(scope="module")
def address(results, tmp_path_factory):
    return written(results, tmp_path_factory.mktemp("page"))


@pytest.fixture
def page(browser, address):
    with visiting(browser, address):
        yield drawn(browser)


def drawn(page):
    until(page, lambda: find(page, ".runs").get_attribute("aria-busy") == "false")
    return page


def choose(page, **labels):
    for name, label in labels.items():
        Select(find(page, f"[name={name}]")).select_by_index(
            texts(page, f"[name={name}] option").index(label)
        )
        drawn(page)


def listed(page):
    return set(texts(page, ".table td.id"))


def pointer(page, x, y, panel=0):
    """From the middle of the canvas to a point of the data, in pixels."""
    script = """
        const [x, y, panel] = arguments, chart = explorer.surface.chart;
        const cells = chart.scenegraph().root.items[0].items.find((m) => m.name === "cell");
        const cell = cells.items[panel], canvas = document.querySelector(".chart canvas");
        const [left, top] = chart.origin().map((pixels) => pixels + chart.padding().left);
        canvas.scrollIntoView({block: "center"});
        return [left + cell.x + chart.scale("x")(x) - canvas.clientWidth / 2,
                top + cell.y + chart.scale("y")(y) - canvas.clientHeight / 2]"""
    offset = map(round, page.execute_script(script, x, y, panel))
    return find(page, ".chart canvas"), *offset


def brush_box(page):
    assert find(page, ".brush").is_displayed()
    brush, canvas = find(page, ".brush").rect, find(page, ".chart canvas").rect
    return [brush["x"] - canvas["x"], brush["y"] - canvas["y"], brush["width"], brush["height"]]


def download(page, kind, folder):
    behaviour = {"behavior": "allow", "downloadPath": str(folder)}
    page.execute_cdp_cmd("Browser.setDownloadBehavior", behaviour)
    find(page, f"button.{kind}").click()
    until(page, (folder / f"runs.{kind}").exists)
    return folder / f"runs.{kind}"


def widest_gap(values):
    """A value in the middle part that lies well away from all of them."""
    middle = np.sort(values)[3:-3]
    return float(middle[np.diff(middle).argmax() :][:2].mean())


def test_a_brush_selects_the_runs_of_its_panel_and_a_link_restores_it(page, runs, tmp_path):
    choose(page, y="MIG", x="SAP")
    own = runs[runs["dataset"] == "a"]  # the second panel
    x, y = widest_gap(own["sap"]), widest_gap(own["mig"])
    start, end = pointer(page, x, y, 1), pointer(page, *(runs[["sap", "mig"]].max() + 0.01), 1)
    drag = ActionChains(page, 0).move_to_element_with_offset(*start).click_and_hold()
    drag.move_by_offset(5, -5).move_to_element_with_offset(*end).release().perform()
    expected = own[(own["sap"] > x) & (own["mig"] > y)]
    until(page, lambda: listed(page) == set(expected.index))
    assert 1 < len(expected) < len(own)

    table = pd.read_csv(download(page, "csv", tmp_path), dtype={"Run": str}).set_index("Run")
    assert table["MIG"].to_dict() == pytest.approx(expected["mig"].to_dict(), rel=1e-6)
    assert f"'{AWKWARD}" in table

    box = brush_box(page)
    link = find(page, ".link").get_attribute("href")
    page.get("about:blank")
    page.get(link)
    assert listed(drawn(page)) == set(expected.index)
    assert Select(find(page, "[name=x]")).first_selected_option.text == "SAP"
    assert brush_box(page) == pytest.approx(box, abs=1)
    find(page, ".clear").click()
    assert not find(page, ".brush").is_displayed()
    assert find(page, "output").text == "Runs 1–25 of 32"


def test_a_brush_is_moved_by_dragging_and_cleared_by_a_click_beside_it(page, runs):
    choose(page, y="MIG", x="SAP")
    corner = pointer(page, runs["sap"].min() - 0.005, runs["mig"].max() + 0.005)
    drag = ActionChains(page, 0).move_to_element_with_offset(*corner).click_and_hold()
    drag.move_by_offset(60, 40).release().perform()
    left, top, *size = brush_box(page)
    drag = ActionChains(page, 0).move_by_offset(-20, -20).click_and_hold()
    drag.move_by_offset(30, 25).release().perform()
    assert brush_box(page) == pytest.approx([left + 30, top + 25, *size], abs=1)
    ActionChains(page, 0).move_to_element_with_offset(*corner).click().perform()
    assert not find(page, ".brush").is_displayed()


def test_a_point_is_painted_where_the_axes_say_in_its_colour(page, runs):
    choose(page, y="MIG", x="SAP", colour="None")
    run = runs.iloc[0]
    script = """
        const [canvas, x, y] = arguments, pen = canvas.getContext("2d");
        return [...pen.getImageData(canvas.width / 2 + x, canvas.height / 2 + y, 1, 1).data]"""
    red, _, blue, _ = page.execute_script(script, *pointer(page, run["sap"], run["mig"], 1))
    assert red < 60 and blue > 170


def test_a_click_on_a_point_shows_its_run(page, runs):
    choose(page, y="MIG", x="SAP")
    run = runs.iloc[0]
    ActionChains(page, 0).move_to_element_with_offset(
        *pointer(page, run["sap"], run["mig"], 1)
    ).click().perform()
    assert texts(page, ".run h3") == [f"Run {run.name}"]
    assert (
        dict(zip(texts(page, ".scores dt"), texts(page, ".scores dd"), strict=True))["MIG"]
        == f"{run['mig']:#.5g}"
    )
    assert find(page, ".traversals img").get_property("naturalWidth") == 26
    until(page, lambda: page.execute_script("return document.querySelector('.curves canvas')"))


def test_the_keyboard_filters_and_opens_a_run(page, runs):
    def press(*keys):
        ActionChains(page, 0).send_keys(*keys).perform()

    find(page, "[name=filter]").send_keys("MIG")
    press(Keys.TAB, Keys.ENTER, "0.5", Keys.TAB)
    assert listed(drawn(page)) == set(runs.query("mig >= 0.5").index)
    find(page, "[name=filter]").send_keys(Keys.HOME)
    press(Keys.TAB, Keys.ENTER, Keys.SPACE)  # unticks the first dataset
    wanted = runs.query("mig >= 0.5 and dataset == 'a'")
    assert listed(drawn(page)) == set(wanted.index)
    assert find(page, ".about").text == f"The plot shows {len(wanted)} runs."

    button = find(page, ".table td button")
    button.send_keys(Keys.ENTER)
    assert texts(page, ".run h3") == [f"Run {button.text}"]
    press(Keys.TAB, Keys.ENTER)
    assert not find(page, ".run").is_displayed()
    assert page.switch_to.active_element == button


def test_scores_and_losses_are_plotted_against_steps(page, runs, tmp_path):
    choose(page, x="Step")
    table = pd.read_csv(download(page, "csv", tmp_path), dtype={"Run": str})
    first = table.query("Step == 10").set_index("Run")["MIG"]
    assert first.to_dict() == pytest.approx((runs["mig"] / 2).to_dict(), rel=1e-6)
    choose(page, y="loss (training)")
    marks = page.execute_script("return explorer.plot.marks().map((m) => [m.x, m.y])")
    assert sorted(marks) == sorted([s, n + 3 - at] for n in range(32) for at, s in enumerate(STEPS))
    between = pointer(page, 15, 2.5, 1)  # the first run's line, away from its points
    ActionChains(page, 0).move_to_element_with_offset(*between).click().perform()
    assert texts(page, ".run h3") == [f"Run {runs.index[0]}"]


def test_awkward_names_stay_text_in_the_svg(page, tmp_path):
    picture = ElementTree.parse(download(page, "svg", tmp_path))
    words = [each.text for each in picture.iter("{http://www.w3.org/2000/svg}text")]
    assert words.count(AWKWARD) >= 2  # in the legend, and above a panel
    assert {"MIG", "β-VAE"} <= set(words)
    groups = picture.iter("{http://www.w3.org/2000/svg}g")
    assert sum(len(g) for g in groups if "symbol role-mark" in g.get("class", "")) == 32


def test_a_narrow_window_needs_no_sideways_scrolling(page):
    metrics = {"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": False}
    page.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
    try:
        until(page, lambda: find(page, ".chart canvas").size["width"] <= 345)
        assert page.execute_script("return document.documentElement.scrollWidth") <= 360
    finally:
        page.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


def test_the_table_may_use_the_whole_width_of_a_wide_window(page):
    assert find(page, ".table").size["width"] > find(page, "main").size["width"] - 70
    assert find(page, "main").rect["x"] + find(page, "main").size["width"] > 1370


def test_a_damaged_link_gives_the_usual_view(page, address):
    for view in ('{"x":"gone","filters":[["gone",[]],3],"brush":{"x":1},"run":"no"}', '{"x":'):
        page.get("about:blank")
        page.get(f"{address}#view={view}")
        assert find(drawn(page), ".about").text == "The plot shows 32 runs."


def test_many_runs_are_aggregated_and_all_are_counted(browser, tmp_path):
    results = make_results(seeds=3800, scores=("mig",))
    with visiting(browser, written(results, tmp_path)):
        assert "15,200 runs. They are aggregated" in find(drawn(browser), ".about").text
        marks = pd.DataFrame(browser.execute_script("return explorer.plot.marks()"))
    assert len(marks) <= 82
    assert marks["n"].sum() == 15_200
    mean = results.scores.query("representation == 'mean'")["value"].mean()
    assert np.average(marks["y"], weights=marks["n"]) == pytest.approx(mean)
