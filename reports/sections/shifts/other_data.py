"""The leaderboard and the tests of `compare` again, on each further evaluation data."""

from collections.abc import Iterator
from dataclasses import replace

from disbench.reports.content import Block, Data, Table
from disbench.reports.footnotes import with_footnotes
from disbench.reports.sections import reference
from disbench.reports.sections.leaders import tables
from disbench.reports.study import Study

TITLE = "Leaderboards on the other data"


def blocks(study: Study) -> Iterator[Block]:
    for data in study.results.other_scores:
        other = study.on(data)
        assert other
        found = (*tables.blocks(other), *reference.blocks(other))
        for block in with_footnotes(other, (b for b in found if isinstance(b, Table | Data))):
            assert isinstance(block, Table | Data)
            source = replace(block.source, data=[data])
            yield replace(block, name=f"{data}-{block.name}", source=source)
