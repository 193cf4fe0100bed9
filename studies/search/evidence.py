"""What the index knows of a search's runs."""

import statistics
from collections.abc import Sequence

from disbench.storage.index import schema as t
from disbench.storage.index.study_view import VARIANT, StudyView
from disbench.storage.workspace.searches import Objective


class Evidence:
    def __init__(self, study: StudyView, objectives: Sequence[Objective]) -> None:
        db, run, score, early = study.db, t.runs.c, t.scores.c, t.intermediate_scores.c
        self.status: dict[str, str] = dict(db.execute(study.select(run.run_id, run.status)).all())
        self.failures: dict[str, str] = {row.run_id: row.cause for row in study.failures()}
        self.to_score = set(db.scalars(study.due_scores(run.run_id)))

        # For each objective: run id → (value, why there is none).
        self.final: list[dict[str, tuple[float | None, str | None]]] = []
        scores = study.with_metrics(run.run_id, score.value, score.reason).join(
            t.scores, (score.run_id == run.run_id) & (score.variant == VARIANT)
        )
        for each in objectives:
            query = scores.where(
                t.study_metrics.c.variant == each.variant,
                score.metric == each.score,
                score.representation == each.representation,
            )
            self.final.append({run_id: (value, why) for run_id, value, why in db.execute(query)})

        # Run id → step → the first objective.
        self.intermediate: dict[str, dict[int, float | None]] = {each: {} for each in self.status}
        first = objectives[0]
        query = study.select(
            run.run_id, early.step, early.metric, early.representation, early.value
        )
        query = query.join(t.intermediate_scores, early.run_id == run.run_id)
        for row in db.execute(query.where(early.variant == first.variant)):
            self.intermediate[row.run_id].setdefault(row.step, None)
            if (row.metric, row.representation) == (first.score, first.representation):
                self.intermediate[row.run_id][row.step] = row.value

    def has_reached(self, run_id: str, stop_at: int | None) -> bool:
        """A paused run's job must also have ended, so that its stack goes on in one piece."""
        status = self.status[run_id]
        if status == "planned" and stop_at is not None:
            return any(step >= stop_at for step in self.intermediate[run_id])
        if status == "done":
            return stop_at is not None or run_id not in self.to_score
        return status in ("diverged", "failed")

    def final_means(self, run_ids: Sequence[str]) -> list[float | None]:
        return [
            _mean([values.get(run_id, (None, None))[0] for run_id in run_ids])
            for values in self.final
        ]

    def mean_at(self, run_ids: Sequence[str], step: int) -> float | None:
        return _mean([self.intermediate[run_id].get(step) for run_id in run_ids])


def _mean(values: Sequence[float | None]) -> float | None:
    """Of all seeds or none: leaving out those without a value would flatter an unstable setting."""
    known = [value for value in values if value is not None]
    return statistics.fmean(known) if values and len(known) == len(values) else None
