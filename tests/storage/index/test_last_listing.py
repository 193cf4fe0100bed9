"""A quiet workspace is not listed again, and whatever arrives later is still found."""

import random

import pytest

from disbench.storage.index import file_reader, last_listing
from disbench.storage.index.collector import open_index
from disbench.storage.workspace import records
from support.made_up import MadeUp, member


@pytest.fixture
def made(workspace, monkeypatch):
    monkeypatch.setattr(last_listing, "QUIET_SECONDS", -1)
    made = MadeUp(workspace)
    with open_index(workspace) as index:
        index.decide(made.revision("a", range(3), ["mig1"]))
    made.publish(0, {})
    made.score([0], ["mig1"], random.Random(0))
    assert [collected(workspace), collected(workspace)] == [2, 0]
    return made


def collected(workspace, rebuild=False):
    with open_index(workspace, rebuild) as index:
        return index.collected


def test_a_quiet_workspace_is_not_listed(workspace, made, monkeypatch):
    monkeypatch.delattr(file_reader, "published_ids")
    with open_index(workspace) as index:
        assert (index.collected, index.next_decision()) == (0, 2)


def test_each_kind_of_change_is_found(workspace, made):
    made.publish(1, {})
    assert [collected(workspace), collected(workspace)] == [1, 0]
    made.score([1], ["mig1"], random.Random(0))
    assert [collected(workspace), collected(workspace)] == [1, 0]
    records.write_decision(workspace, records.Cancellation(study="a"), 2)
    assert [collected(workspace), collected(workspace)] == [1, 0]
    assert collected(workspace, rebuild=True) == 6


def test_a_folder_that_was_half_copied_is_read_once_it_is_whole(workspace, made):
    workspace.run(member(2).run_id).mkdir()
    assert collected(workspace) == 0
    made.publish(2, {})
    assert collected(workspace) == 1
