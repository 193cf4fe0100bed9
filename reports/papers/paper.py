"""What a paper's folder offers to the report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import ModuleType

from disbench.reports.statistics.verdicts import Judge


@dataclass(frozen=True)
class Paper:
    """A section is a module with a TITLE and a function `blocks(study)`.

    It is called for every study, and yields nothing if the study is about something else.
    """

    citation: str  # as the tables of claims name the paper
    judges: Mapping[str, Judge]  # by the name of the claim
    sections: Sequence[ModuleType]  # shown after the comparison of methods
    opening_sections: Sequence[ModuleType] = ()  # shown straight after the overview
