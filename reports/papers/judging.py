"""One claim's tests on one study, and all that qualifies their verdict."""

from collections.abc import Sequence
from dataclasses import dataclass

from disbench.reports.distribution import is_shifted, with_distribution
from disbench.reports.papers import PAPERS
from disbench.reports.papers.paper import ClaimTest, runs_of
from disbench.reports.papers.scale import departures
from disbench.reports.statistics.contrasts import stopping_may_affect
from disbench.reports.statistics.intervals import Estimate
from disbench.reports.statistics.verdicts import Finding, Verdict, overall
from disbench.reports.study import Study
from disbench.storage.workspace.definition import Claim

_SHIFTED = "the paper trains on all combinations of independent factors"
_OF_A_CHECK = {"supported": "check passed", "contradicted": "check failed"}


@dataclass(frozen=True)
class Judged:
    claim: Claim
    findings: Sequence[Finding]
    test: ClaimTest | None = None  # without one, its one finding holds only the reason
    scale: str = ""  # how the study departs from the paper
    affected_by_stopping: bool = False

    @property
    def paper(self) -> str:
        name = self.claim.paper
        return PAPERS[name].citation if name in PAPERS else name

    @property
    def is_check(self) -> bool:
        return bool(self.test and self.test.is_check)

    @property
    def needs(self) -> str:
        return "; ".join(need.text for need in self.test.needs) if self.test else ""

    @property
    def thresholds(self) -> list[float]:
        """What the effect is held against, beside 0."""
        if self.test and self.test.threshold:
            return [self.test.threshold]
        if not (margin := self.claim.margin):
            return []
        return [margin] if self.test and self.test.is_one_sided else [-margin, margin]

    @property
    def verdict(self) -> str:
        return self.word(overall(self.findings))

    def word(self, verdict: Verdict) -> str:
        return _OF_A_CHECK.get(verdict, verdict) if self.is_check else verdict


def judge(study: Study, claim: Claim) -> Judged | None:
    """None if the results do not bear on the claim, and the study does not name it."""
    study, paper = study.unsupervised, PAPERS.get(claim.paper)
    test = paper.judges.get(claim.name) if paper else None
    if paper and test and not study.scores.empty and (findings := list(test(study, claim))):
        read = [runs_of(study, finding) for finding in findings]
        if is_shifted(study) and not paper.is_about_shifts:
            shifted = with_distribution(study).query("pairs != '' or rule != ''").index
            findings = [
                each.not_tested(_SHIFTED) if own.index.isin(shifted).any() else each
                for each, own in zip(findings, read, strict=True)
            ]
        runs = study.runs.loc[read[0].index.append([each.index for each in read[1:]]).unique()]
        papers = test.scale or paper.scale
        scale = departures(study, runs, papers) if papers else ""
        affected = not test.is_difference and any(stopping_may_affect(study, each) for each in read)
        return Judged(claim, findings, test, scale, affected)
    if not claim.named:
        return None
    if test is None:
        reason = "this version of disbench has no test for the claim"
    elif study.scores.empty:
        reason = "no run has scores"
    else:
        reason = "the results lack the methods, settings or scores that the claim is about"
    return Judged(claim, [Finding("", "", "", Estimate(), "not tested", (), unmet=reason)])
