"""From an effect and its interval to a verdict."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import pandas as pd

from disbench.reports.statistics.intervals import Estimate
from disbench.reports.study import Study
from disbench.storage.workspace.definition import Claim

Verdict = Literal["supported", "contradicted", "inconclusive", "not tested"]


@dataclass(frozen=True)
class Finding:
    """One test of a claim."""

    dataset: str  # empty if it spans several
    scope: str  # what else it is restricted to, or pooled over
    effect: str  # what the estimate measures, with its unit
    estimate: Estimate
    verdict: Verdict
    scores: Sequence[str]  # that it read
    # The ids of the runs that it rests on, controls included. None stands for all on its dataset.
    runs: pd.Index | None = field(default=None, compare=False)
    unmet: str = ""  # why the test is not fair
    is_withheld: bool = False  # another outcome would have counted, so this one counts as open

    def not_tested(self, reason: str, *, is_withheld: bool = False) -> "Finding":
        """The estimate stays, since it is still what was measured."""
        return replace(self, verdict="not tested", unmet=reason, is_withheld=is_withheld)


# Yields nothing if the study lacks the methods, axes or scores that the claim is about.
Judge = Callable[[Study, Claim], Iterable[Finding]]


def above(estimate: Estimate, threshold: float = 0.0) -> Verdict:
    """For a claim that the effect exceeds the threshold."""
    if estimate.low > threshold:
        return "supported"
    return "contradicted" if estimate.high < threshold else "inconclusive"


def below(estimate: Estimate, threshold: float = 0.0) -> Verdict:
    return above(-estimate, -threshold)


def within(estimate: Estimate, margin: float) -> Verdict:
    """For a claim of no effect: only an interval inside ±margin supports it."""
    if -margin < estimate.low and estimate.high < margin:
        return "supported"
    return "contradicted" if estimate.low > margin or estimate.high < -margin else "inconclusive"


def counted(findings: Sequence[Finding]) -> list[Verdict]:
    """Those of the fair tests, if there are any, and an open one for each that was withheld.

    Dropping a test for its outcome would leave the claim to the tests that came out the other way.
    """
    fair: list[Verdict] = [each.verdict for each in findings if each.verdict != "not tested"]
    withheld: list[Verdict] = ["inconclusive" for each in findings if each.is_withheld]
    return fair + withheld if fair else []


def overall(findings: Sequence[Finding]) -> Verdict:
    """Support takes every fair test. Contradiction takes over half, so chance seldom does."""
    verdicts = counted(findings)
    if not verdicts:
        return "not tested"
    if set(verdicts) == {"supported"}:
        return "supported"
    return "contradicted" if 2 * verdicts.count("contradicted") > len(verdicts) else "inconclusive"
