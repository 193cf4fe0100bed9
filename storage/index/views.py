"""The views that users query. docs/reference/sql.md describes them."""

import sqlalchemy as sa
from sqlalchemy import Connection

from disbench.storage.index import schema as t

_RUN = """h.study, r.run_id, m.dataset, r.method, r.strength, r.seed, r.latent_dim, r.prior,
    r.grouping_coefficient"""
_MEMBERS = """study_heads h
    JOIN study_runs m ON m.study = h.study AND m.revision = h.revision
    JOIN runs r ON r.run_id = m.run_id"""
_CHOSEN = f"{_MEMBERS} JOIN study_metrics v ON v.study = h.study AND v.revision = h.revision"
_VARIANT = "CASE WHEN v.needs_peers THEN v.variant || '-' || m.peer_group ELSE v.variant END"
_FINAL_SCORES = f"{_CHOSEN} JOIN scores s ON s.run_id = m.run_id AND s.variant = {_VARIANT}"
_SCORE = "s.representation, s.metric, s.value, s.reason"

_RESULTS = f"""
    SELECT {_RUN}, r.status, r.diverged_step, r.attempt_id, r.job_id, r.settings, m.axes, {_SCORE},
        r.origin
    FROM {_FINAL_SCORES} WHERE v.in_results"""
_EVALUATIONS = f"""
    SELECT {_RUN}, m.axes, s.step, v.data, {_SCORE}
    FROM {_CHOSEN}
    JOIN study_evaluations e ON e.study = h.study AND e.revision = h.revision
        AND e.variant = v.variant
    JOIN intermediate_scores s ON s.run_id = m.run_id AND s.step = e.step AND s.variant = e.variant
    WHERE s.step < r.steps
    UNION ALL
    SELECT {_RUN}, m.axes, r.steps, v.data, {_SCORE} FROM {_FINAL_SCORES}"""
_MATRIX_ENTRIES = f"""
    SELECT {_RUN}, m.axes, x.representation, x.name, CAST({{latent}} AS INTEGER) AS latent,
        coalesce(f.names ->> CAST({{factor}} AS INTEGER), 'factor_' || ({{factor}})) AS factor,
        CAST({{factor}} AS INTEGER) AS factor_index, CAST(e.value AS DOUBLE PRECISION) AS value
    FROM {_CHOSEN}
    JOIN matrices x ON x.run_id = m.run_id AND x.variant = {_VARIANT}
    LEFT JOIN run_factors f ON f.run_id = m.run_id
    CROSS JOIN {{entries}}
    WHERE v.in_results"""
_UNPACKING = {
    "sqlite": {
        "entries": "json_each(x.entries) l CROSS JOIN json_each(l.value) e",
        "latent": "l.key",
        "factor": "e.key",
    },
    "postgresql": {
        "entries": """jsonb_array_elements(x.entries) WITH ORDINALITY l
            CROSS JOIN jsonb_array_elements_text(l.value) WITH ORDINALITY e""",
        "latent": "l.ordinality - 1",
        "factor": "e.ordinality - 1",
    },
}


def create_views(db: Connection) -> None:
    """Define all views anew. Call it once the tables are migrated."""
    _define(db, "results", _RESULTS)
    _define(db, "evaluations", _EVALUATIONS)
    _define(db, "matrix_entries", _MATRIX_ENTRIES.format(**_UNPACKING[db.dialect.name]))
    define_wide_view(db)


def define_wide_view(db: Connection) -> None:
    """A column keeps its place, or PostgreSQL could not replace a view that users have built on."""
    column = t.wide_columns.c
    added = sa.select(column.place, column.title).where(column.is_added).order_by(column.place)
    titles = {t.wide_column(place): title for place, title in db.execute(added)}
    present = set(db.exec_driver_sql("SELECT * FROM wide_rows LIMIT 0").keys())
    for name in (name for name in titles if name not in present):
        db.exec_driver_sql(f"ALTER TABLE wide_rows ADD COLUMN {name} DOUBLE PRECISION")
    scores = (name + " AS " + quoted(title, '"') for name, title in titles.items())
    listed = ", ".join([*t.wide_rows.c.keys(), *scores])
    _define(db, "results_wide", f"SELECT {listed} FROM wide_rows")


def quoted(text: str, mark: str) -> str:
    return mark + text.replace(mark, 2 * mark) + mark


def _define(db: Connection, name: str, query: str) -> None:
    create = "CREATE OR REPLACE"  # keeps the grants, and the views that users built on this one
    if db.dialect.name == "sqlite":
        db.exec_driver_sql(f"DROP VIEW IF EXISTS {name}")
        create = "CREATE"
    as_written = {"no_parameters": True}  # a score's name may hold a %
    db.exec_driver_sql(f"{create} VIEW {name} AS {query}", execution_options=as_written)
