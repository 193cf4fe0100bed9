"""Alembic's entry point. `database.migrate` passes the connection."""

from alembic import context

from disbench.storage.index.schema import VERSION_TABLE

context.configure(
    connection=context.config.attributes["connection"],
    version_table=VERSION_TABLE,
    transactional_ddl=True,
)
context.run_migrations()
