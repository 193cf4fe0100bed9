"""The SQL tables. docs/reference/sql.md describes them; a change here needs a migration."""

from datetime import UTC, datetime

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Dialect,
    Double,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    true,
)
from sqlalchemy.dialects.postgresql import JSONB

VERSION_TABLE = "disbench_version"  # Optuna claims Alembic's default name
STATUSES = ("planned", "queued", "running", "done", "failed", "diverged", "cancelled", "pruned")


class Utc(TypeDecorator[datetime]):
    """A time in UTC. SQLite keeps no zone, so it is put back on reading."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


Json = JSON(none_as_null=True).with_variant(JSONB(none_as_null=True), "postgresql")
metadata = MetaData()

runs = Table(
    "runs",
    metadata,
    Column("run_id", Text, primary_key=True),
    Column("dataset", Text, nullable=False),
    Column("method", Text, nullable=False),
    Column("strength", Double),
    Column("seed", BigInteger),
    Column("latent_dim", Integer),
    Column("prior", Text),
    Column("grouping_coefficient", Double),
    Column("status", Text, nullable=False),
    Column("diverged_step", Integer),
    Column("attempt_id", Text),  # the attempt that published the result
    Column("job_id", Text),  # the latest job that was given this run
    Column("settings", Json, nullable=False),
    Column("steps", Integer),  # its length; NULL for an imported run
    Column("lineage", Text),  # equal for runs that are beginnings of each other
    Column("origin", Text),  # NULL if it was trained here
    Column("bytes", BigInteger),  # of the files that its result lists
    Index("runs_by_lineage", "lineage"),
    Index("runs_progress", "run_id", "status", "attempt_id", "bytes"),  # spares the settings
)

scores = Table(
    "scores",
    metadata,
    Column("run_id", Text, primary_key=True),
    Column("variant", Text, primary_key=True),
    Column("representation", Text, primary_key=True),
    Column("metric", Text, primary_key=True),
    Column("value", Double),
    Column("reason", Text),
    Column("version", Integer, nullable=False),
    Column("settings", Json, nullable=False),
    sqlite_with_rowid=False,
)

intermediate_scores = Table(
    "intermediate_scores",
    metadata,
    Column("run_id", Text, primary_key=True),
    Column("step", Integer, primary_key=True, autoincrement=False),
    Column("variant", Text, primary_key=True),
    Column("representation", Text, primary_key=True),
    Column("metric", Text, primary_key=True),
    Column("value", Double),
    Column("reason", Text),
)

matrices = Table(
    "matrices",
    metadata,
    Column("run_id", Text, primary_key=True),
    Column("variant", Text, primary_key=True),
    Column("representation", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("entries", Json, nullable=False),
)

loss_terms = Table(
    "loss_terms",
    metadata,
    Column("run_id", Text, primary_key=True),
    Column("term", Text, primary_key=True),
    Column("value", Double, nullable=False),
    sqlite_with_rowid=False,
)

run_factors = Table(
    "run_factors",
    metadata,
    Column("run_id", Text, primary_key=True),
    Column("names", Json, nullable=False),
    sqlite_with_rowid=False,
)

revisions = Table(
    "revisions",
    metadata,
    Column("study", Text, primary_key=True),
    Column("revision", Integer, primary_key=True, autoincrement=False),
    Column("created_at", Utc, nullable=False),
    Column("digest", Text, nullable=False),
    Column("definition", Json, nullable=False),
    Column("untrained", Integer, nullable=False),
)

# Not "studies": Optuna has a table of that name.
study_heads = Table(
    "study_heads",
    metadata,
    Column("study", Text, primary_key=True),
    Column("revision", Integer, nullable=False),
    Column("cancelled", Boolean, nullable=False),
)

study_runs = Table(
    "study_runs",
    metadata,
    Column("study", Text, primary_key=True),
    Column("revision", Integer, primary_key=True, autoincrement=False),
    Column("run_id", Text, primary_key=True),
    Column("position", Integer, nullable=False),
    Column("dataset", Text, nullable=False),  # the same content may have two names
    Column("stack_key", Text, nullable=False),
    Column("peer_group", Text, nullable=False),
    Column("axes", Json, nullable=False),
    Column("stop_at", Integer),
    Column("pruned", Boolean, nullable=False),
    Index("study_runs_by_run", "run_id"),
    sqlite_with_rowid=False,
)

study_metrics = Table(
    "study_metrics",
    metadata,
    Column("study", Text, primary_key=True),
    Column("revision", Integer, primary_key=True, autoincrement=False),
    Column("variant", Text, primary_key=True),
    Column("name", Text, nullable=False),
    Column("needs_peers", Boolean, nullable=False),
    Column("in_results", Boolean, nullable=False, server_default=true()),  # else only evaluated
    Column("data", Text, nullable=False, server_default="full"),
)

# What a revision wants of each run that is longer than `step`.
study_evaluations = Table(
    "study_evaluations",
    metadata,
    Column("study", Text, primary_key=True),
    Column("revision", Integer, primary_key=True, autoincrement=False),
    Column("variant", Text, primary_key=True),
    Column("step", Integer, primary_key=True, autoincrement=False),
    Column("pause", Boolean, nullable=False),  # a search wants it only of the runs that stop there
    sqlite_with_rowid=False,
)

# The attempts that worked on a run before a revision decided to train it again.
discarded = Table(
    "discarded",
    metadata,
    Column("attempt_id", Text, primary_key=True),
    Column("run_id", Text, primary_key=True),
    Column("study", Text, primary_key=True),
    Column("revision", Integer, primary_key=True, autoincrement=False),
    sqlite_with_rowid=False,
)

# The done runs of each study's latest revision that have all of its scores and evaluations.
scored_runs = Table(
    "scored_runs",
    metadata,
    Column("study", Text, primary_key=True),
    Column("revision", Integer, primary_key=True, autoincrement=False),
    Column("run_id", Text, primary_key=True),
    Index("scored_runs_by_run", "run_id"),
    sqlite_with_rowid=False,
)

# The rows of results_wide. The table also has a `wide_column` for each row of `wide_columns`.
wide_rows = Table(
    "wide_rows",
    metadata,
    Column("study", Text, primary_key=True),
    Column("run_id", Text, primary_key=True),
    Column("dataset", Text, nullable=False),
    Column("method", Text, nullable=False),
    Column("strength", Double),
    Column("seed", BigInteger),
    Column("latent_dim", Integer),
    Column("prior", Text),
    Column("grouping_coefficient", Double),
    Column("axes", Json, nullable=False),
    Column("representation", Text, primary_key=True),
    Index("wide_rows_by_run", "run_id"),
    sqlite_with_rowid=False,
)

# A rebuild keeps these rows, since users' own views may name the columns.
wide_columns = Table(
    "wide_columns",
    metadata,
    Column("score", Text, primary_key=True),
    Column("place", Integer, nullable=False),
    Column("title", Text),  # its name in results_wide; NULL if the view was full
    Column("is_added", Boolean, nullable=False),  # else a long query is in the way
)


def wide_column(place: int) -> str:
    return f"score_{place}"


jobs = Table(
    "jobs",
    metadata,
    Column("job_id", Text, primary_key=True),
    Column("submission_id", Text, nullable=False),
    Column("study", Text, nullable=False),
    Column("scheduler", Text, nullable=False),
    Column("scheduler_id", Text),
    Column("host", Text, nullable=False),
    Column("trains", Boolean, nullable=False),
    Column("variants", Json, nullable=False),
    Column("peer_variants", Json, nullable=False),
    Column("threads", Integer, nullable=False),
    Column("submitted_at", Utc, nullable=False),
    Column("closed_at", Utc),
    Column("outcome", Text),
    Column("cause", Text),
    Column("strikes", Integer, nullable=False),
    Column("stack_limit", Integer),
)

job_runs = Table(
    "job_runs",
    metadata,
    Column("job_id", Text, primary_key=True),
    Column("run_id", Text, primary_key=True),
    Index("job_runs_by_run", "run_id"),
    sqlite_with_rowid=False,
)

attempts = Table(
    "attempts",
    metadata,
    Column("attempt_id", Text, primary_key=True),
    Column("job_id", Text, nullable=False),
    Column("node", Text, nullable=False),
    Column("device", Text, nullable=False),
    Column("gpus", Integer, nullable=False),
    Column("processor", Text, nullable=False),
    Column("threads", Integer, nullable=False),
    Column("stack_size", Integer, nullable=False),
    Column("libraries", Json, nullable=False),
    Column("started_at", Utc, nullable=False),
    Column("ended_at", Utc),
    Column("seconds", Double),
    Column("outcome", Text),
    Column("error", Text),
    Column("work", Double),
    Column("advanced", Boolean),
    Column("failures", Json),
    Column("pace", Json),
    Index("attempts_by_job", "job_id"),
)

failures = Table(
    "failures",
    metadata,
    Column("run_id", Text, nullable=False),
    Column("job_id", Text, nullable=False),
    Column("variant", Text),
    Column("cause", Text, nullable=False),
    Column("detail", Text, nullable=False),
    Column("retried", Boolean, nullable=False),
    Index("failures_by_run", "run_id"),
)

collected_records = Table(
    "collected_records",
    metadata,
    Column("name", Text, primary_key=True),
    sqlite_with_rowid=False,
)

# One row: whose files this database indexes.
indexed_workspace = Table("indexed_workspace", metadata, Column("id", Text, primary_key=True))
