"""Time opening reports' pages in headless Chromium, and redrawing their explorer.

Each opening is in a new browser, and the pages take turns. The figures are medians. `CPU` is the
time that the page's main thread worked, which other programs disturb less than `wall`.
"""

import argparse
import os
import shutil
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from selenium import webdriver

FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --disable-dev-shm-usage --window-size=1400,900"""
# Runs an action, and gives the page's clock at its start and once its outcome has been painted.
TIMED = """
    const done = arguments[0], start = performance.now(), runs = document.querySelector(".runs");
    const frame = () => new Promise((next) => requestAnimationFrame(() => setTimeout(next)));
    const choose = (name, index) => {
      const select = runs.querySelector(`[name=${name}]`);
      select.selectedIndex = index(select);
      select.dispatchEvent(new Event("change"));
    };
    const drawn = async () => {
      do await frame(); while (runs.ariaBusy !== "false");
    };
    (async () => { %s; done([start, performance.now()]); })();"""
_OPTION = "choose('x', (s) => [...s.options].findIndex((o) => o.value.startsWith('%s')))"
_NEXT_SCORE = "choose('y', (s) => (s.selectedIndex + 1) % s.length)"
ACTIONS = (
    ("scroll to the explorer", "runs.scrollIntoView()"),
    *[("redraw: another score", _NEXT_SCORE)] * 3,
    ("redraw: against a score", _OPTION % "mean:"),
    ("redraw: against the step", _OPTION % "step"),
)

Timing = tuple[str, float, float | None]  # what, and wall and CPU seconds


@contextmanager
def chromium() -> Iterator[webdriver.Chrome]:
    binary, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (binary and driver):
        raise SystemExit("This needs chromium and chromedriver on PATH.")
    options = webdriver.ChromeOptions()
    options.binary_location = binary
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        as_root = ["--no-sandbox"] * (os.geteuid() == 0)
        for flag in [*FLAGS.split(), *as_root, f"--user-data-dir={profile}"]:
            options.add_argument(flag)
        with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
            browser.set_script_timeout(120)
            browser.get("about:blank")
            time.sleep(2)  # the browser is still starting its other processes
            browser.execute_cdp_cmd("Performance.enable", {"timeDomain": "threadTicks"})
            yield browser


def cpu_seconds(browser: webdriver.Chrome) -> float:
    metrics = browser.execute_cdp_cmd("Performance.getMetrics", {})["metrics"]
    return float(next(each["value"] for each in metrics if each["name"] == "TaskDuration"))


def timings(page: Path) -> Iterator[Timing]:
    address = page.resolve().as_uri()
    with chromium() as browser:
        browser.get(address)
        _, ready = browser.execute_async_script(TIMED % "await frame()")
        paint = "return performance.getEntriesByName('first-contentful-paint')[0].startTime"
        yield "first screen", browser.execute_script(paint) / 1000, None
        yield "whole page", ready / 1000, cpu_seconds(browser)
        if not browser.execute_script("return document.querySelector('.runs')"):
            return
        for name, action in ACTIONS:
            before = cpu_seconds(browser)
            start, end = browser.execute_async_script(TIMED % f"{action}; await drawn()")
            yield name, (end - start) / 1000, cpu_seconds(browser) - before
    with chromium() as browser:
        browser.get(address + "#view={}")
        _, end = browser.execute_async_script(TIMED % "await drawn()")
        yield "a view's link, until drawn", end / 1000, cpu_seconds(browser)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pages", type=Path, nargs="+", help="a report's index.html")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    if missing := [str(page) for page in options.pages if not page.is_file()]:
        parser.error(f"no such file: {', '.join(missing)}")
    found: dict[Path, dict[str, list[Timing]]] = defaultdict(lambda: defaultdict(list))
    for page in options.pages * options.repeats:
        for timing in timings(page):
            found[page][timing[0]].append(timing)
    for page, rows in found.items():
        print(f"{page}, {page.stat().st_size / 1e6:.1f} MB\n{'':28}{'wall s':>8}{'CPU s':>8}")
        for name, own in rows.items():
            walls = [wall for _, wall, _ in own]
            cpus = [cpu for _, _, cpu in own if cpu is not None]
            medians = (f"{statistics.median(each):8.2f}" for each in (walls, cpus) if each)
            print(f"{name:28}{''.join(medians)}")


if __name__ == "__main__":
    main()
