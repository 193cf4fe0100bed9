"""A study's contrasts as its report judges them, for the driver that adds seeds."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

import pandas as pd

from disbench.reports.papers import PAPERS
from disbench.reports.papers.paper import runs_of
from disbench.reports.statistics.reference import comparisons
from disbench.reports.study import Study
from disbench.storage.index.study_results import StudyResults
from disbench.storage.workspace.files import digest
from disbench.storage.workspace.stopping import Judgement


def judge_contrasts(results: StudyResults) -> list[Judgement]:
    study = Study(results)
    return [*_of_claims(study), *_of_comparisons(study.with_encoders)]


def _of_claims(study: Study) -> Iterator[Judgement]:
    """A study that asks for a comparison spends no seeds on claims that it did not name."""
    for claim in study.results.claims if len(study.scores) else ():
        test = PAPERS[claim.paper].judges.get(claim.name) if claim.paper in PAPERS else None
        is_wanted = claim.named or study.results.compare is None
        if not (test and test.is_difference and is_wanted) or test.is_check:
            continue
        seen: Counter[tuple[str, str]] = Counter()  # a scope's words change with the results
        for finding in test(study, claim):
            runs, estimate = runs_of(study, finding).index, finding.estimate
            if runs.empty:
                continue
            seen[kind := (finding.dataset, finding.effect)] += 1
            is_open = finding.verdict == "inconclusive"
            is_untested = finding.verdict == "not tested" or (
                is_open and math.isnan(estimate.value)
            )
            about = [finding.dataset, finding.effect, finding.scope]
            yield Judgement(
                key=digest([claim.name, *kind, seen[kind]]),
                name=f"{claim.name}: {'; '.join(filter(None, about))}",
                state="not tested" if is_untested else "open" if is_open else "decided",
                outcome=(finding.unmet or estimate.reason) if is_untested else finding.verdict,
                runs=list(runs),
                unscored=_unscored(study, runs, finding.scores),
            )


def _of_comparisons(study: Study) -> Iterator[Judgement]:
    for each in comparisons(study):
        sides = " against ".join(map(study.method_label, each.methods))
        is_untested, is_open = each.outcome == "not tested", each.outcome == "undecided"
        yield Judgement(
            key=digest([each.title, *each.methods, *each.chosen, each.score]),
            name=f"{sides}: {each.title}; {study.score_label(each.score)}",
            state="not tested" if is_untested else "open" if is_open else "decided",
            outcome=each.estimate.reason if is_untested else each.outcome,
            runs=list(each.runs),
            unscored=_unscored(study, each.runs, [each.score]),
        )


def _unscored(study: Study, runs: pd.Index, scores: Sequence[str]) -> set[str]:
    return {run for score in scores for run in runs[study.score(score)[runs].isna()]}
