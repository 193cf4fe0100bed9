"""Which contrast was decided at how many seeds, and how many runs that saved."""

from collections.abc import Iterator

import pandas as pd

from disbench.reports import labels
from disbench.reports.content import Block, Data, Note, Source, Table
from disbench.reports.study import Study
from disbench.storage.workspace.stopping import Stopping

TITLE = "How seeds were added"

_SOURCE = Source(rows="runs")


def blocks(study: Study) -> Iterator[Block]:
    stopping = study.results.stopping
    if stopping is None:
        return
    yield Note(
        "Seeds were added in waves, to the settings of the contrasts that were still open. A "
        "contrast is a comparison with the reference, or a test of a claim that is a difference "
        f"of means. Each was judged at {_listed(stopping.looks)} seeds. Its interval is a "
        "repeated confidence interval (Jennison and Turnbull 1989), which holds at all of these "
        "at once. The tables of mean scores allow for the looks too. The other intervals, such "
        "as those in the papers' figures, do not."
    )
    yield Note(_cost(stopping, len(study.with_encoders.runs)))
    yield Note(
        "Settings may have unequal numbers of seeds. A figure or table that pools several "
        "settings gives more weight to those with more seeds."
    )
    if stopping.earlier:
        yield Note(
            f"Before it had {stopping.rule}, the study had {', then '.join(stopping.earlier)}. "
            "The intervals allow only for the present rule. If it was changed because of the "
            "results, each earlier rule adds up to 5% to the chance of a false decision.",
            warning=True,
        )
    if not stopping.contrasts:
        if not stopping.is_open:
            yield Note(
                "The study has no contrast, so no seeds were added. Name a claim that is a "
                "difference of means, or add `compare`.",
                warning=True,
            )
        return
    yield Table(
        "Each contrast after the latest wave that was judged. A decided one has the seeds and the "
        "wave that decided it. It may have got more seeds since, for the sake of another.",
        ["Contrast", "State", "Outcome", "Seeds", "Wave"],
        [[c.name, c.state, c.outcome, str(c.seeds), str(c.wave)] for c in stopping.contrasts],
        text_columns=3,
        name="stopping_history",
        source=_SOURCE,
    )
    frame = pd.DataFrame(each.model_dump(exclude={"key"}) for each in stopping.contrasts)
    yield Data("stopping", frame.rename(columns={"name": "contrast"}), _SOURCE)


def _cost(stopping: Stopping, runs: int) -> str:
    most = f"With {stopping.max} seeds for every setting it would have {stopping.most_runs:,}"
    sizes = f"The study has {labels.count(runs, 'run')}"
    if len(stopping.waves) > 1:
        sizes += f", after waves that brought it to {_listed(stopping.waves)}"
    if stopping.is_open:
        return f"{sizes}. It is in wave {len(stopping.waves)}, and more may follow. {most}."
    saved = max(0, stopping.most_runs - runs)
    share = saved / max(runs, stopping.most_runs)
    return f"{sizes}. {most}, so the rule saved {labels.count(saved, 'run')} ({share:.0%})."


def _listed(numbers: list[int]) -> str:
    *others, last = (f"{number:,}" for number in numbers)
    return f"{', '.join(others)} and {last}" if others else last
