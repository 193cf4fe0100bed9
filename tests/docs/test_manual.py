"""The manual is current, and everything that it points to exists."""

import re
import subprocess
import sys

from support import ROOT

SOURCE = ("app", "benchmark", "reports", "storage", "studies", "tests", "tools")
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
INDEX = ROOT / "docs/README.md"
IN_THE_WORKSPACE = (
    "reports/_compared/",
    "reports/<study>",
    "reports/_runs/",
)  # it has a folder `reports/` too


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    titles = (re.sub(r"\]\(.*?\)", "", heading).lower() for heading in headings)
    return {re.sub(r"[^\w\- ]", "", title).replace(" ", "-") for title in titles}


def links(page):
    """(file, anchor) of each link that stays in the repository."""
    for target in re.findall(r"\]\((\S+?)\)", prose(page)):
        if "://" not in target:
            path, _, anchor = target.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


def leads_somewhere(file, anchor):
    return file.exists() and (not anchor or anchor in anchors(file))


def test_the_generated_pages_are_current(tmp_path):
    """In a process of its own, since other tests register plug-ins."""
    subprocess.run([sys.executable, ROOT / "tools/write_reference.py", tmp_path], check=True)
    written = {page.name: page.read_text("utf-8") for page in tmp_path.iterdir()}
    assert set(written) == {"commands.md", "components.md"}
    for name, text in written.items():
        committed = (ROOT / "docs/reference" / name).read_text("utf-8")
        assert committed == text, "run: python tools/write_reference.py"


def test_every_link_leads_somewhere():
    found = [(page.name, *link) for page in PAGES for link in links(page)]
    assert found and [link for link in found if not leads_somewhere(*link[1:])] == []


def test_the_index_lists_every_page():
    assert set(PAGES[1:]) - {file for file, _ in links(INDEX)} == {INDEX}


def test_the_pages_that_the_source_names_exist():
    files = [file for folder in SOURCE for file in (ROOT / folder).rglob("*")]
    named = [
        (file.name, path, anchor)
        for file in files
        if file.suffix in (".py", ".yaml", ".html", ".md")
        for path, anchor in re.findall(r"\b(docs/[\w/-]+\.md)#?([\w-]*)", file.read_text("utf-8"))
    ]
    assert named and [each for each in named if not leads_somewhere(ROOT / each[1], each[2])] == []


def test_the_source_paths_that_the_pages_name_exist():
    """A part in angle brackets stands for any name."""
    pattern = rf"(?<![\w/.-])(?:{'|'.join(SOURCE)})/(?:[\w/.-]|<\w+>)*"
    named = {
        (page.name, path.rstrip("."))
        for page in PAGES
        for path in re.findall(pattern, page.read_text("utf-8"))
        if not path.startswith(IN_THE_WORKSPACE)
    }
    missing = [each for each in named if not any(ROOT.glob(re.sub(r"<\w+>", "*", each[1])))]
    assert named and missing == []
