"""The section that shows whether each paper's claims hold in this study."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import get_args

import pandas as pd

from disbench.reports import labels
from disbench.reports.content import Block, Data, Drawing, Note, Source, Table
from disbench.reports.papers import PAPERS
from disbench.reports.papers.effects_figure import effects_figure, rows_of
from disbench.reports.papers.judging import Judged, judge
from disbench.reports.statistics.intervals import Estimate
from disbench.reports.statistics.verdicts import Finding, Verdict, counted
from disbench.reports.study import Study

TITLE = "The papers' claims"

MAX_OPEN_ROWS = 7  # one for each of the published datasets
_UNFINISHED = ("planned", "queued", "running", "failed", "cancelled")
_RULES = (
    "These verdicts hold for this study's data, networks, training length and seeds, which need "
    "not be the paper's. Each claim states what a fair test needs, and a test that lacks it does "
    "not count. If only its outcome called for that need, it counts as open. A claim is supported "
    "if every test that counts supports it, and contradicted if more than half of them contradict "
    "it. Otherwise it is inconclusive, which does not mean that it is false. A claim of no effect "
    "is supported only if the whole interval lies inside the claim's margin. The margins were "
    "stored with the study."
)
_STOPPING = (
    "Seeds were added until the claims that are differences of means were decided. The intervals "
    "of those claims allow for that."
)
_AFFECTED = (
    "It was judged once, at the end. The stopping rule chose how many seeds its runs have, and its "
    "interval does not allow for that."
)


Numbered = Sequence[tuple[int, Judged]]


def blocks(study: Study) -> Iterator[Block | Drawing]:
    papers = [*PAPERS, *sorted({claim.paper for claim in study.results.claims} - set(PAPERS))]
    claims = sorted(study.results.claims, key=lambda claim: papers.index(claim.paper))
    judged = [each for claim in claims if (each := judge(study, claim))]
    if not judged:
        return
    judged.sort(key=lambda each: each.is_check)
    unscored = study.results.unscored and not study.results.imported
    provisional = bool(study.runs["status"].isin(_UNFINISHED).any() or unscored)
    yield from _tally_in_words(judged)
    if left := [
        study.method_label(m) for m in study.methods if m not in study.unsupervised.methods
    ]:
        yield Note(
            f"The claims are about unsupervised learning, so they leave out {labels.listing(left)}."
        )
    if provisional:
        yield Note(
            "The verdicts are provisional, because some runs or scores are still missing.",
            warning=True,
        )
    numbered = list(enumerate(judged, 1))
    if rows := rows_of([(number, each) for number, each in numbered if not each.is_check]):
        yield partial(effects_figure, rows, _source(judged))
    heading = "Provisional verdict" if provisional else "Verdict"
    yield from (replace(each, folded=bool(rows)) for each in _details(study, numbered, heading))
    yield Data("claims", _frame(judged, provisional), _source(judged))


def _tally_in_words(judged: Sequence[Judged]) -> Iterator[Note]:
    totals = Counter(each.verdict for each in judged if not each.is_check)
    listed = [f"{totals[verdict]} {verdict}" for verdict in get_args(Verdict) if totals[verdict]]
    failed = sum(each.verdict == "check failed" for each in judged)
    sentences = [f"The papers' claims in this study: {labels.listing(listed)}."] if listed else []
    sentences += [f"{labels.count(failed, 'check')} of training failed."] * bool(failed)
    if sentences and any(each.claim.named for each in judged):  # the study is about them
        yield Note(" ".join(sentences), leads=True)
    if sentences:
        scale = "A verdict holds at this study's scale, which need not be the paper's."
        yield Note(" ".join([*sentences, scale]))


def _details(study: Study, numbered: Numbered, heading: str) -> Iterator[Note | Table]:
    yield Note(f"{_RULES} {_STOPPING}" if study.results.stopping else _RULES)
    yield from _verdict_tables(numbered, heading)
    for paper in dict.fromkeys(each.claim.paper for _, each in numbered):
        own = [(number, each) for number, each in numbered if each.claim.paper == paper]
        yield _findings_table(own, heading)
    if rows := [[str(number), _sentence(each.needs)] for number, each in numbered if each.needs]:
        caption = "What a fair test of each claim needs. The report checks this for every test."
        yield Table(caption, ["No.", "Needs"], _without_repeats(rows, 1), 2, "claim_needs")


def _verdict_tables(numbered: Numbered, heading: str) -> Iterator[Table]:
    captions = {
        "claim_verdicts": "The claims and their verdicts. The last column counts the tests "
        "that support a claim, that contradict it, and that do neither.",
        "training_checks": "Checks of training. These can hardly fail, since a term falls when its "
        "own weight rises. So they show that training worked, and support no claim.",
    }
    for is_check, (name, caption) in enumerate(captions.items()):
        if own := [(number, each) for number, each in numbered if each.is_check == is_check]:
            rows = [
                [
                    str(n),
                    each.paper,
                    each.claim.statement,
                    each.verdict,
                    _remarks(each),
                    _tally(each),
                ]
                for n, each in own
            ]
            subject = "Check" if is_check else "Claim"
            header = ["No.", "Paper", subject, heading, "Remarks", "For / against / open"]
            source = _source([each for _, each in own])
            yield Table(caption, header, _without_repeats(rows, 4), 5, name, source)


def _remarks(judged: Judged) -> str:
    unmet = [each.unmet for each in judged.findings if each.unmet]
    remarks = [_sentence(unmet[0])] if unmet else []
    if 0 < len(unmet) < len(judged.findings):
        remarks = [f"Not fair in {len(unmet):,} of {len(judged.findings):,} tests: {unmet[0]}."]
    if len(set(unmet)) > 1:
        remarks.append("Other tests give other reasons.")
    if judged.affected_by_stopping:
        remarks.append(_AFFECTED)
    return " ".join([*remarks, f"Scale: {judged.scale}."] if judged.scale else remarks)


def _sentence(text: str) -> str:
    """It may begin with a name such as β-VAE, whose capital would be another letter."""
    return f"{text[0].upper() if text[0].isascii() else text[0]}{text[1:]}."


def _tally(judged: Judged) -> str:
    verdicts = counted(judged.findings)
    return " / ".join(str(verdicts.count(v)) for v in ("supported", "contradicted", "inconclusive"))


def _without_repeats(rows: Sequence[Sequence[str]], *columns: int) -> list[list[str]]:
    """Long texts are given once."""
    return [
        [
            "as above" if at in columns and text and above and text == above[at] else text
            for at, text in enumerate(row)
        ]
        for above, row in zip([(), *rows], rows, strict=False)
    ]


def _findings_table(numbered: Numbered, heading: str) -> Table:
    rows = []
    for number, each in numbered:
        margin = "" if each.claim.margin is None else f"{each.claim.margin:g}"
        own = []
        for finding in _listed(each.findings):
            dataset = finding.dataset or ("several" if each.test else "")
            unmet = finding.unmet and f"Not tested: {finding.unmet}."
            scope = ". ".join(filter(None, [finding.scope, unmet]))
            words = [str(number), finding.effect, dataset, scope, each.word(finding.verdict)]
            own.append([*words, *_numbers(finding.estimate), margin])
        rows += _without_repeats(own, 1, 3)  # findings mostly differ in their dataset alone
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
    """Many tests that are unfair, or open for want of an interval, share a row for each reason."""
    alike: dict[tuple[str, str, str], list[Finding]] = {}
    for each in findings:
        if each.unmet or (each.verdict == "inconclusive" and each.estimate.reason):
            alike.setdefault((each.effect, each.unmet, each.estimate.reason), []).append(each)
    listed = list(findings)
    for (*_, reason), group in alike.items():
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


def _source(judged: Sequence[Judged]) -> Source:
    findings = [finding for each in judged for finding in each.findings]
    datasets = {finding.dataset for finding in findings}
    scores = {score for finding in findings for score in finding.scores}
    return Source(() if "" in datasets else sorted(datasets), sorted(scores))


def _frame(judged: Sequence[Judged], provisional: bool) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "paper": each.claim.paper,
            "claim": each.claim.name,
            "overall_verdict": each.verdict,
            "dataset": finding.dataset,
            "scope": finding.scope,
            "effect": finding.effect,
            "estimate": finding.estimate.value,
            "low": finding.estimate.low,
            "high": finding.estimate.high,
            "verdict": each.word(finding.verdict),
            "reason": finding.unmet or finding.estimate.reason,
            "margin": math.nan if each.claim.margin is None else each.claim.margin,
            "provisional": provisional,
            "statement": each.claim.statement,
            "needs": each.needs,
            "scale": each.scale,
            "affected_by_stopping": each.affected_by_stopping,
        }
        for each in judged
        for finding in each.findings
    )
