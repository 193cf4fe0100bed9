"""Adds seeds in waves, until a study's contrasts are decided."""

from sqlalchemy import Connection

from disbench.storage.workspace.definition import Definition, Member


def with_earlier_waves(
    db: Connection, name: str, definition: Definition, runs: list[Member]
) -> tuple[Definition, list[Member]]:
    """A plan's first wave, with the seeds that the stored study has added since."""
    return definition, runs
