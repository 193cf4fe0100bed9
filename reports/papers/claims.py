"""Whether each paper's claims hold in this study."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from disbench.reports import labels
from disbench.reports.content import Block, Data, Note, Source, Table
from disbench.reports.papers import PAPERS
from disbench.reports.statistics.intervals import Estimate
from disbench.reports.statistics.verdicts import Finding, overall
from disbench.reports.study import Study
from disbench.storage.workspace.definition import Claim

TITLE = "The papers' claims"

MAX_OPEN_ROWS = 7  # one for each of the published datasets
_UNFINISHED = ("planned", "queued", "running", "failed", "cancelled")


@dataclass(frozen=True)
class _Judged:
    claim: Claim
    findings: Sequence[Finding]
    tested: bool  # if not, its one finding holds only the reason

    @property
    def paper(self) -> str:
        name = self.claim.paper
        return PAPERS[name].citation if name in PAPERS else name


def blocks(study: Study) -> Iterator[Block]:
    papers = [*PAPERS, *sorted({claim.paper for claim in study.results.claims} - set(PAPERS))]
    claims = sorted(study.results.claims, key=lambda claim: papers.index(claim.paper))
    judged = [each for claim in claims if (each := _judge(study, claim))]
    if not judged:
        return
    unscored = study.results.unscored and not study.results.imported
    provisional = bool(study.runs["status"].isin(_UNFINISHED).any() or unscored)
    yield Note(
        "These verdicts hold for this study's data, networks, training length and seeds, which "
        "need not be the paper's. A claim is supported if every one of its tests supports it. It "
        "is contradicted if more than half of its tests contradict it. Otherwise it is "
        "inconclusive, which does not mean that it is false. A claim of no effect is supported "
        "only if the whole interval lies inside the claim's margin. The margins were stored with "
        "the study."
    )
    if provisional:
        yield Note(
            "The verdicts are provisional, because some runs or scores are still missing.",
            warning=True,
        )
    heading = "Provisional verdict" if provisional else "Verdict"
    numbered = list(enumerate(judged, 1))
    yield Table(
        "The claims and their verdicts. The last column counts the tests that support a claim, "
        "that contradict it, and that do neither.",
        ["No.", "Paper", "Claim", heading, "For / against / open"],
        [
            [str(number), each.paper, each.claim.statement, overall(each.findings), _tally(each)]
            for number, each in numbered
        ],
        text_columns=4,
        name="claim_verdicts",
        source=_source(judged),
    )
    for paper in papers:
        if own := [(number, each) for number, each in numbered if each.claim.paper == paper]:
            yield _findings_table(own, heading)
    yield Data("claims", _frame(judged, provisional), _source(judged))


def _judge(study: Study, claim: Claim) -> _Judged | None:
    judge = PAPERS[claim.paper].judges.get(claim.name) if claim.paper in PAPERS else None
    if judge and not study.scores.empty and (findings := list(judge(study, claim))):
        return _Judged(claim, findings, tested=True)
    if not claim.named:
        return None
    if judge is None:
        reason = "this version of disbench has no test for the claim"
    elif study.scores.empty:
        reason = "no run has scores"
    else:
        reason = "the results lack the methods, settings or scores that the claim is about"
    gap = Finding("", "", "", Estimate(reason=reason), "inconclusive", ())
    return _Judged(claim, [gap], tested=False)


def _tally(judged: _Judged) -> str:
    if not judged.tested:
        return "not tested"
    verdicts = [finding.verdict for finding in judged.findings]
    return " / ".join(str(verdicts.count(v)) for v in ("supported", "contradicted", "inconclusive"))


def _findings_table(numbered: Sequence[tuple[int, _Judged]], heading: str) -> Table:
    rows = []
    for number, each in numbered:
        margin = "" if each.claim.margin is None else f"{each.claim.margin:g}"
        previous = ("", "")
        for finding in _listed(each.findings):
            # Findings mostly differ in their dataset alone, so long texts are given once.
            texts = (finding.effect, finding.scope)
            effect, scope = (
                "as above" if text and text == above else text
                for text, above in zip(texts, previous, strict=True)
            )
            previous = texts
            dataset = finding.dataset or ("several" if each.tested else "")
            numbers = _numbers(finding.estimate)
            rows.append([str(number), effect, dataset, scope, finding.verdict, *numbers, margin])
    header = ["No.", "Effect", "Dataset", "Scope", heading, "Estimate", "95% interval", "Margin"]
    first = numbered[0][1]
    return Table(
        f"{first.paper}: the tests behind each verdict. The numbers are those of the claims in "
        "the table of verdicts.",
        header,
        rows,
        text_columns=5,
        name=f"claims-{first.claim.paper}",
        source=_source([each for _, each in numbered]),
    )


def _listed(findings: Sequence[Finding]) -> list[Finding]:
    """Many tests that are open for want of an interval share a row for each reason."""
    alike: dict[tuple[str, str], list[Finding]] = {}
    for each in findings:
        if each.verdict == "inconclusive" and each.estimate.reason:
            alike.setdefault((each.effect, each.estimate.reason), []).append(each)
    listed = list(findings)
    for (_, reason), group in alike.items():
        if len(group) > MAX_OPEN_ROWS:
            datasets = {each.dataset for each in group}
            shared = replace(
                group[0],
                dataset=datasets.pop() if len(datasets) == 1 else "",
                scope=f"{len(group):,} tests, listed in claims.csv",
                estimate=Estimate(reason=reason),
            )
            merged = set(map(id, group))
            listed = [*(each for each in listed if id(each) not in merged), shared]
    return listed


def _numbers(estimate: Estimate) -> tuple[str, str]:
    value, low, high = map(_number, (estimate.value, estimate.low, estimate.high))
    if math.isnan(estimate.low) and math.isnan(estimate.high):
        return value, estimate.reason or labels.UNDEFINED
    return value, f"{low} to {high}" + (f" ({estimate.reason})" if estimate.reason else "")


def _number(value: float) -> str:
    if math.isnan(value):
        return labels.UNDEFINED
    return f"{value:z,.0f}" if 999 < abs(value) < 1e7 else f"{value:z.3g}"


def _source(judged: Sequence[_Judged]) -> Source:
    findings = [finding for each in judged for finding in each.findings]
    datasets = {finding.dataset for finding in findings}
    scores = {score for finding in findings for score in finding.scores}
    return Source(() if "" in datasets else sorted(datasets), sorted(scores))


def _frame(judged: Sequence[_Judged], provisional: bool) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "paper": each.claim.paper,
            "claim": each.claim.name,
            "overall_verdict": overall(each.findings),
            "dataset": finding.dataset,
            "scope": finding.scope,
            "effect": finding.effect,
            "estimate": finding.estimate.value,
            "low": finding.estimate.low,
            "high": finding.estimate.high,
            "verdict": finding.verdict,
            "reason": finding.estimate.reason,
            "margin": math.nan if each.claim.margin is None else each.claim.margin,
            "provisional": provisional,
            "statement": each.claim.statement,
        }
        for each in judged
        for finding in each.findings
    )
