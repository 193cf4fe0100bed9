"""Scores along training, runs that continue or come from elsewhere, and the stored wide rows.

The collector fills the tables that need the workspace's files.
"""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSONB

from disbench.storage.index.migrations.versions.v1_first_schema import SHIPPED_SCORES
from disbench.storage.workspace.results import length_of, lineage_of

revision = "2"
down_revision = "1"
_JSON = sa.JSON().with_variant(JSONB(), "postgresql")
# Of results_wide, from the start: the shipped scores that version 1 lacks, and the usual terms.
_FURTHER_COLUMNS = """tc_between_groups tc_within_groups largest_group_share minibatch_entropy_bias
    mcc med med_top r_squared unfairness psnr dci_forest_disentanglement dci_forest_completeness
    dci_forest_informativeness train_loss train_reconstruction_loss train_kl"""


def upgrade() -> None:
    op.add_column("runs", sa.Column("steps", sa.Integer))
    op.add_column("runs", sa.Column("lineage", sa.Text))
    op.add_column("runs", sa.Column("origin", sa.Text))
    op.add_column("runs", sa.Column("bytes", sa.BigInteger))
    op.add_column("attempts", sa.Column("pace", _JSON))
    op.add_column(
        "study_metrics",
        sa.Column("in_results", sa.Boolean, nullable=False, server_default=sa.true()),
    )
    op.add_column(
        "study_metrics", sa.Column("data", sa.Text, nullable=False, server_default="full")
    )
    op.create_table(
        "study_evaluations",
        sa.Column("study", sa.Text, primary_key=True),
        sa.Column("revision", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("variant", sa.Text, primary_key=True),
        sa.Column("step", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("pause", sa.Boolean, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "discarded",
        sa.Column("attempt_id", sa.Text, primary_key=True),
        sa.Column("run_id", sa.Text, primary_key=True),
        sa.Column("study", sa.Text, primary_key=True),
        sa.Column("revision", sa.Integer, primary_key=True, autoincrement=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "loss_terms",
        sa.Column("run_id", sa.Text, primary_key=True),
        sa.Column("term", sa.Text, primary_key=True),
        sa.Column("value", sa.Double, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "run_factors",
        sa.Column("run_id", sa.Text, primary_key=True),
        sa.Column("names", _JSON, nullable=False),
        sqlite_with_rowid=False,
    )
    _create_wide_tables()
    _describe_runs(op.get_bind())
    _add_pauses(op.get_bind())
    op.create_index("runs_by_lineage", "runs", ["lineage"])
    op.create_index("scored_runs_by_run", "scored_runs", ["run_id"])
    op.drop_index("runs_progress")
    op.create_index("runs_progress", "runs", ["run_id", "status", "attempt_id", "bytes"])


def _create_wide_tables() -> None:
    names = [*SHIPPED_SCORES.split(), *_FURTHER_COLUMNS.split()]
    op.create_table(
        "wide_rows",
        sa.Column("study", sa.Text, primary_key=True),
        sa.Column("run_id", sa.Text, primary_key=True),
        sa.Column("dataset", sa.Text, nullable=False),
        sa.Column("method", sa.Text, nullable=False),
        sa.Column("strength", sa.Double),
        sa.Column("seed", sa.BigInteger),
        sa.Column("latent_dim", sa.Integer),
        sa.Column("prior", sa.Text),
        sa.Column("grouping_coefficient", sa.Double),
        sa.Column("axes", _JSON, nullable=False),
        sa.Column("representation", sa.Text, primary_key=True),
        *(sa.Column(f"score_{place}", sa.Double) for place in range(len(names))),
        sqlite_with_rowid=False,
    )
    op.create_index("wide_rows_by_run", "wide_rows", ["run_id"])
    columns = op.create_table(
        "wide_columns",
        sa.Column("score", sa.Text, primary_key=True),
        sa.Column("place", sa.Integer, nullable=False),
        sa.Column("title", sa.Text),
        sa.Column("is_added", sa.Boolean, nullable=False),
    )
    rows = [{"score": n, "place": i, "title": n, "is_added": True} for i, n in enumerate(names)]
    op.bulk_insert(columns, rows)


def _describe_runs(db: sa.Connection) -> None:
    not_imported = "attempt_id IS NOT NULL OR status != 'done'"
    query = sa.text(f"SELECT run_id, settings FROM runs WHERE {not_imported}")
    rows = [
        {"run_id": run_id, "steps": length_of(settings), "lineage": lineage_of(settings)}
        for run_id, settings in db.execute(query.columns(settings=sa.JSON))
    ]
    if rows:
        update = "UPDATE runs SET steps = :steps, lineage = :lineage WHERE run_id = :run_id"
        db.execute(sa.text(update), rows)


def _add_pauses(db: sa.Connection) -> None:
    query = sa.text("SELECT study, revision, definition FROM revisions").columns(definition=sa.JSON)
    rows = [
        {"study": study, "revision": number, "variant": search["objectives"][0]["variant"]}
        | {"step": step}
        for study, number, definition in db.execute(query)
        if (search := definition.get("search"))
        for step in {
            int(step)
            for trial in search["trials"]
            for step in (*trial["intermediate"], trial["stop_at"])
            if step
        }
    ]
    if rows:
        insert = "INSERT INTO study_evaluations VALUES (:study, :revision, :variant, :step, true)"
        db.execute(sa.text(insert), rows)
