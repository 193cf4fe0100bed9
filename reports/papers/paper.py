"""What a paper's folder offers to the report."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import get_args

import pandas as pd

from disbench.reports.statistics.verdicts import Finding, Judge, Verdict
from disbench.reports.study import Study
from disbench.storage.workspace.definition import Claim

_VERDICTS = get_args(Verdict)


@dataclass(frozen=True)
class Need:
    """Something that must hold for a test to be fair."""

    text: str  # such as "the models did not collapse"
    # Given the rows of `Study.runs` that a test rests on, it says what is wrong, if anything is.
    unmet: Callable[[Study, pd.DataFrame], str | None]
    guards: Collection[Verdict] = ()  # the verdicts that it is needed for, if not for all
    is_exception: bool = False  # the paper itself allows for the guarded verdict here


@dataclass(frozen=True)
class Scale:
    """How large the paper's own experiment was. None where the paper does not say."""

    pixels: int | None  # the side of an image
    steps: int | None
    seeds: int | None
    architectures: Sequence[str] = ()  # by disbench's names
    datasets: Sequence[str] = ()


@dataclass(frozen=True)
class ClaimTest:
    judge: Judge
    needs: Sequence[Need] = ()
    is_difference: bool = False  # of means over seeds, so seeds can be added until it is decided
    is_check: bool = False  # it can hardly fail, so it checks the training and supports nothing
    scale: Scale | None = None  # if it is not the paper's usual one
    threshold: float | None = None  # that the effect is held against, if not 0 or the margin
    is_one_sided: bool = False  # only an effect above the margin speaks against the claim

    def __call__(self, study: Study, claim: Claim) -> Iterator[Finding]:
        for finding in self.judge(study, claim):
            runs = runs_of(study, finding)
            needs = [each for each in self.needs if finding.verdict in (each.guards or _VERDICTS)]
            unmet = [(need, reason) for need in needs if (reason := need.unmet(study, runs))]
            reasons = "; ".join(filter(None, [finding.unmet, *(reason for _, reason in unmet)]))
            is_withheld = (finding.is_withheld or not finding.unmet) and all(
                need.guards and not need.is_exception for need, _ in unmet
            )
            yield finding.not_tested(reasons, is_withheld=is_withheld) if reasons else finding


def runs_of(study: Study, finding: Finding) -> pd.DataFrame:
    if finding.runs is not None:
        return study.runs.loc[finding.runs]
    return study.runs[study.runs["dataset"] == finding.dataset] if finding.dataset else study.runs


@dataclass(frozen=True)
class Paper:
    """A section is a module with a TITLE and a function `blocks(study)`.

    It is called for every study, and yields nothing if the study is about something else.
    """

    citation: str  # as the tables of claims name the paper
    judges: Mapping[str, ClaimTest]  # by the name of the claim
    sections: Sequence[ModuleType]  # shown after the comparison of methods
    opening_sections: Sequence[ModuleType] = ()  # shown straight after the overview
    scale: Scale | None = None
    is_about_shifts: bool = False  # else correlated or held-out training data is unfair to it
