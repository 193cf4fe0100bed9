"""The first schema."""

from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSONB

revision = "1"
down_revision = None

_TYPES: dict[str, sa.types.TypeEngine[Any]] = {
    "text": sa.Text(),
    "int": sa.Integer(),
    "long": sa.BigInteger(),
    "float": sa.Double(),
    "bool": sa.Boolean(),
    "time": sa.DateTime(timezone=True),
    "json": sa.JSON().with_variant(JSONB(), "postgresql"),
}

# Each column is "name type", then "key" (part of the primary key) or "null" (may be NULL).
_TABLES = {
    "runs": """run_id text key, dataset text, method text, strength float null, seed long null,
        latent_dim int null, prior text null, grouping_coefficient float null, status text,
        diverged_step int null, attempt_id text null, job_id text null, settings json""",
    "scores": """run_id text key, variant text key, representation text key, metric text key,
        value float null, reason text null, version int, settings json""",
    "intermediate_scores": """run_id text key, step int key, variant text key,
        representation text key, metric text key, value float null, reason text null""",
    "matrices": """run_id text key, variant text key, representation text key, name text key,
        entries json""",
    "revisions": """study text key, revision int key, created_at time, digest text, definition json,
        untrained int""",
    "study_heads": "study text key, revision int, cancelled bool",
    "study_runs": """study text key, revision int key, run_id text key, position int, dataset text,
        stack_key text, peer_group text, axes json, stop_at int null, pruned bool""",
    "study_metrics": """study text key, revision int key, variant text key, name text,
        needs_peers bool""",
    "scored_runs": "study text key, revision int key, run_id text key",
    "jobs": """job_id text key, submission_id text, study text, scheduler text,
        scheduler_id text null, host text, trains bool, variants json, threads int,
        peer_variants json,
        submitted_at time, closed_at time null, outcome text null, cause text null, strikes int,
        stack_limit int null""",
    "job_runs": "job_id text key, run_id text key",
    "attempts": """attempt_id text key, job_id text, node text, device text, gpus int,
        processor text, threads int, stack_size int, libraries json, started_at time,
        ended_at time null, seconds float null, outcome text null, error text null,
        work float null, advanced bool null, failures json null""",
    "failures": """run_id text, job_id text, variant text null, cause text, detail text,
        retried bool""",
    "collected_records": "name text key",
    "indexed_workspace": "id text key",
}
_CLUSTERED = ("scores", "study_runs", "scored_runs", "job_runs", "collected_records")

_RESULTS = """
    CREATE VIEW results AS
    SELECT h.study, r.run_id, m.dataset, r.method, r.strength, r.seed, r.latent_dim, r.prior,
        r.grouping_coefficient, r.status, r.diverged_step, r.attempt_id, r.job_id, r.settings,
        m.axes, s.representation, s.metric, s.value, s.reason
    FROM study_heads h
    JOIN study_runs m ON m.study = h.study AND m.revision = h.revision
    JOIN runs r ON r.run_id = m.run_id
    JOIN study_metrics v ON v.study = h.study AND v.revision = h.revision
    JOIN scores s ON s.run_id = m.run_id AND s.variant =
        CASE WHEN v.needs_peers THEN v.variant || '-' || m.peer_group ELSE v.variant END"""
SHIPPED_SCORES = """beta_vae_score factor_vae_score mig modularity explicitness sap sap_continuous
    dci_disentanglement dci_completeness dci_informativeness irs gaussian_tc wasserstein_correlation
    mutual_information elbo reconstruction_loss kl downstream_logistic_10 downstream_logistic_100
    downstream_logistic_1000 downstream_logistic_10000 downstream_logistic_efficiency
    downstream_trees_10 downstream_trees_100 downstream_trees_1000 downstream_trees_10000
    downstream_trees_efficiency active_latents beta_vae_score_table factor_disintegration
    factor_vae_score_table gaussian_tc_active hoyer_sparsity info_modularity info_explicitness
    info_compactness mig_chen mmd monte_carlo_tc omniscient_latents udr kl_diagonal mig_groups
    mutual_information_active tc_round_1 tc_round_2 tc_round_3 tc_round_4 tc_later_rounds tc_mws
    tc_mws_unscaled tc_mss0 tc_mss1 tc_closed_form"""
_WIDE_KEY = """study, run_id, dataset, method, strength, seed, latent_dim, prior,
    grouping_coefficient, axes, representation"""


def upgrade() -> None:
    for table, columns in _TABLES.items():
        op.create_table(
            table,
            *(_column(*column.split()) for column in columns.split(",")),
            sqlite_with_rowid=table not in _CLUSTERED,
        )
    for table in ("study_runs", "job_runs", "failures"):
        op.create_index(f"{table}_by_run", table, ["run_id"])
    op.create_index("attempts_by_job", "attempts", ["job_id"])
    op.create_index("runs_progress", "runs", ["run_id", "status", "attempt_id"])

    op.execute(_RESULTS)
    scores = ", ".join(
        f"max(CASE WHEN metric = '{name}' THEN value END) AS {name}"
        for name in SHIPPED_SCORES.split()
    )
    op.execute(
        f"CREATE VIEW results_wide AS SELECT {_WIDE_KEY}, {scores} "
        f"FROM results GROUP BY {_WIDE_KEY}"
    )


def _column(name: str, kind: str, mark: str = "") -> sa.Column[Any]:
    return sa.Column(
        name, _TYPES[kind], primary_key=mark == "key", nullable=mark == "null", autoincrement=False
    )
