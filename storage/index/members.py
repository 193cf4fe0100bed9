"""A stored revision's rows, as the planner made them."""

from disbench.storage.index import schema as t
from disbench.storage.index.study_view import StudyView
from disbench.storage.workspace.definition import Member


def stored_members(study: StudyView) -> list[Member]:
    """In the study's order."""
    member, run = t.study_runs.c, t.runs.c
    columns = [member[name] if name in member else run[name] for name in Member.model_fields]
    rows = study.db.execute(study.select(*columns).order_by(member.position)).mappings()
    members = [Member.model_validate(row) for row in rows]
    for each in members:  # another study may have brought the same content under another name
        each.settings["dataset"]["name"] = each.dataset
    return members
