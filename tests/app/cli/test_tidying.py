"""What `delete`, `rename` and `clean` print, and when they ask."""

import io
import sys

import pytest

from disbench import cli
from disbench.storage.workspace.results import published_ids
from support.studies import all_files
from support.tidying import two_studies


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_they_list_first_and_go_on_only_after_a_yes(workspace, monkeypatch, capsys):
    logger = cli.logging.getLogger("disbench")
    for setting in ("handlers", "propagate", "level"):
        monkeypatch.setattr(logger, setting, getattr(logger, setting))
    monkeypatch.setenv("DISBENCH_WORKSPACE", str(two_studies(workspace).root))

    def run(line, typed=None, status=0):
        monkeypatch.setattr(sys, "argv", ["disbench", *line.split()])
        monkeypatch.setattr(sys, "stdin", io.StringIO("y\n") if typed is None else Terminal(typed))
        with pytest.raises(SystemExit) as ended:
            cli.main()
        output = capsys.readouterr()
        assert ended.value.code == status, output.err
        return output

    assert "shared with other studies" in run("status a").out
    before = all_files(workspace)
    listed = run("delete a", status=2)
    assert "1 run, with all scores\n" in listed.out
    assert "This frees" in listed.out
    assert "Add --yes" in listed.err
    assert "Weights of 3 runs" in run("clean --drop weights", "\n", status=1).out
    assert all_files(workspace) == before

    run("rename a c --yes")
    run("delete c", "y\n")
    assert len(published_ids(workspace)) == 2
    run("clean --yes")
    assert run("clean").out == "There is nothing to remove.\n"
