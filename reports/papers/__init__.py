"""One folder for each paper, with its claims, analysis, sections and figures.

To add a paper, make a folder whose __init__.py defines `PAPER`, and name the folder below.
The folder has the name that the paper's claims give as their `paper`.
"""

from importlib import import_module

from disbench.reports.papers.paper import Paper

# In the order of the report.
_FOLDERS = (
    *("locatello2019", "cheng2020", "yang2020", "mathieu2019", "chen2022"),
    *("montero2021", "roth2023", "hsu2024"),
)

PAPERS: dict[str, Paper] = {name: import_module(f"{__name__}.{name}").PAPER for name in _FOLDERS}
