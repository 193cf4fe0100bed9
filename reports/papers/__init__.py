"""One folder for each paper, with its claims, analysis, sections and figures."""
