"""What the public views and tables hold, with a line for each column. `sql --schema` prints it."""

from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection

from disbench.storage.index import schema as t
from disbench.storage.index.wide import TERM_PREFIX
from disbench.storage.workspace.declarations import Declarations


class Relation(NamedTuple):
    about: str
    columns: dict[str, str]


# What a column means, unless its relation says otherwise.
_COLUMNS = {
    "study": "The study's name",
    "revision": "The study's revision, counted from 1",
    "run_id": "The run: a hash of everything that decides its weights",
    "dataset": "The dataset's name",
    "method": "The method's or the encoder's name",
    "strength": "The method's main setting, such as β",
    "seed": "The run's seed",
    "latent_dim": "The number of latents",
    "prior": "The prior's name",
    "grouping_coefficient": "NULL unless the method groups its latents",
    "status": f"One of {', '.join(t.STATUSES)}",
    "diverged_step": "The step at which the loss stopped being finite",
    "attempt_id": "The attempt that published the result",
    "job_id": "The job",
    "settings": "JSON: all of the run's settings",
    "origin": "The bundle that the result came in; NULL if it was trained here",
    "axes": "JSON: the run's value on each further axis, as in axes ->> 'model.width'",
    "representation": "mean or sampled",
    "metric": "The score's name",
    "value": "The score; NULL if it is undefined",
    "reason": "Why the score is undefined",
    "data": "The images that were scored: full, train or held_out",
    "step": "The training step that was scored",
    "variant": "A hash of the metric's name, version, settings and data",
    "name": "mutual_information, r2, importance, or a plug-in's matrix",
    "threads": "How many CPU threads it used",
    "outcome": "How it ended; NULL until then",
}
_RUN = "run_id dataset method strength seed latent_dim prior grouping_coefficient"
_STATE = "status diverged_step attempt_id job_id settings"


def _relation(about: str, columns: str, **own: str) -> Relation:
    """The columns under `own` that `columns` does not place come last."""
    return Relation(about, {name: _COLUMNS.get(name, "") for name in columns.split()} | own)


RELATIONS = {
    "results": _relation(
        "One row for each final score of each study",
        f"study {_RUN} {_STATE} axes representation metric value reason origin",
    ),
    "results_wide": _relation(
        "One row for each study, run and representation, with a column for each final score",
        f"study {_RUN} axes representation",
    ),
    "evaluations": _relation(
        "One row for each score along training, and for each final score",
        f"study {_RUN} axes step data representation metric value reason",
    ),
    "matrix_entries": _relation(
        "One row for each entry of each study's latent × factor matrices",
        f"study {_RUN} axes representation name",
        latent="The latent, counted from 0",
        factor="The factor's name",
        factor_index="The factor, counted from 0",
        value="The entry; NULL if it is undefined",
    ),
    "runs": _relation("One row for each run", f"{_RUN} {_STATE} origin"),
    "scores": _relation(
        "One row for each score of a finished run, of every variant",
        "run_id variant representation metric value reason",
        version="The metric's version; 0 for an imported score",
        settings="JSON: the metric's settings",
    ),
    "intermediate_scores": _relation(
        "One row for each score before a run's last step",
        "run_id step variant representation metric value reason",
    ),
    "matrices": _relation(
        "One row for each latent × factor matrix",
        "run_id variant representation name",
        entries="JSON: a list for each latent, with a number for each factor",
    ),
    "loss_terms": _relation(
        "One row for each term of a finished run's loss",
        "run_id",
        term="The term's name, as in the training curves",
        value="Its mean over the last window of training",
    ),
    "revisions": _relation(
        "One row for each revision of a study", "study revision", created_at="When it was stored"
    ),
    "study_heads": _relation(
        "One row for each study",
        "study",
        revision="Its latest revision",
        cancelled="Whether it was cancelled",
    ),
    "study_runs": _relation(
        "One row for each run that a revision asks for",
        "study revision run_id dataset axes",
        stop_at="The step up to which a search lets the run train for now",
        pruned="Whether a search has stopped the run",
    ),
    "study_metrics": _relation(
        "One row for each metric that a revision asks for",
        "study revision variant data",
        name="The metric's name",
        in_results="False for a metric that is only under `evaluate`, or on further data",
    ),
    "jobs": _relation(
        "One row for each stack to train, or batch of runs to score",
        "job_id study",
        scheduler="Where the job was sent",
        scheduler_id="The scheduler's own id for it",
        submitted_at="When it was sent",
        closed_at="When it was found to have ended",
        outcome=_COLUMNS["outcome"],
        cause="Why it failed",
    ),
    "job_runs": _relation("One row for each run that a job was given", "job_id run_id"),
    "attempts": _relation(
        "One row for each start of a job",
        "attempt_id job_id threads outcome",
        attempt_id="The attempt",
        node="The machine",
        device="The kind of device, or idle for a GPU without work",
        gpus="How many GPUs it held",
        processor="The model of the GPU or CPU",
        stack_size="How many runs it trained together",
        libraries="JSON: the version of each library",
        started_at="When it started",
        ended_at="When it ended",
        seconds="How long it ran",
        error="What went wrong",
    ),
    "failures": _relation(
        "One row for each failure of a run's training, or of one of its metrics",
        "run_id job_id",
        variant="The metric that failed; NULL if training did",
        cause="The error, in one line",
        detail="The traceback, or the end of the log",
        retried="Whether a retry has lifted it",
    ),
}


def describe(db: Connection) -> dict[str, Relation]:
    """`RELATIONS`, and the columns that this database has for scores and loss terms."""
    column, wide = t.wide_columns.c, RELATIONS["results_wide"]
    added = sa.select(column.title, column.score).where(column.is_added).order_by(column.place)
    terms = {TERM_PREFIX + each for each in db.scalars(sa.select(t.loss_terms.c.term).distinct())}
    terms |= {TERM_PREFIX + each for each in ("loss", "reconstruction_loss", "kl")}
    scores = {
        title: f"The term {name.removeprefix(TERM_PREFIX)} at the end of training"
        if name in terms
        else f"Score: {Declarations().score(name).label}"
        for title, name in db.execute(added)
    }
    return RELATIONS | {"results_wide": wide._replace(columns=wide.columns | scores)}
