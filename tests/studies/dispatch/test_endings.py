"""A job's end is given its true cause."""

import errno
import os
import shutil
from types import SimpleNamespace

import pytest

from disbench.api.stored import study_statuses
from disbench.benchmark.datasets.base import DATASETS
from disbench.storage.workspace import records
from disbench.studies.job import attempt, training
from disbench.studies.launch import launch
from support.studies import Inline, do_job, rows, tiny_plan

NO_SPACE, NO_QUOTA = (OSError(code, os.strerror(code)) for code in (errno.ENOSPC, errno.EDQUOT))


@pytest.fixture
def job(workspace):
    target = Inline(hold=True)
    launch(tiny_plan(), workspace, target, retry=True).advance()
    return target.held[0]


def ending(workspace):
    study_statuses(workspace, "tiny")
    (row,) = rows(workspace, "SELECT outcome, cause, stack_limit FROM jobs")
    return row


def raising(error):
    def function(*_, **__):
        raise error

    return function


@pytest.mark.parametrize(
    "error",
    [
        NO_QUOTA,
        RuntimeError("unable to write to file </torch_1_2_0>: No space left on device (28)"),
        FileNotFoundError(errno.ENOENT, "No usable temporary directory found in ['/tmp']"),
    ],
)
def test_a_full_disk_within_a_job(workspace, job, monkeypatch, error):
    monkeypatch.setattr(training, "finish_runs", raising(error))
    do_job(job)
    outcome, cause, stack_limit = ending(workspace)
    assert (outcome, stack_limit) == ("fault", None) and cause.startswith("a disk or quota is full")


def test_a_full_disk_is_one_cause_whichever_file_met_it():
    errors = (OSError(errno.ENOSPC, "No space", f"/proc/{run}/table") for run in "ab")
    assert set(map(attempt.cause, errors)) == {
        "a disk or quota is full: No space, on the file system /proc"
    }


@pytest.mark.parametrize("kind", [records.AttemptStart, records.AttemptEnd])
def test_a_job_that_cannot_write_its_own_record(workspace, job, monkeypatch, kind):
    write = records.write_work
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(training, "finish_runs", raising(NO_SPACE))
        patch.setattr(
            records,
            "write_work",
            lambda at, record: (raising(NO_SPACE) if type(record) is kind else write)(at, record),
        )
        do_job(job)
    assert ending(workspace)[1].startswith("a disk or quota is full")  # although there is room now


def test_a_job_that_dies_silently_beside_a_full_dev_shm(workspace, job, monkeypatch):
    def usage(path):
        return SimpleNamespace(total=2**30, free=0 if path == "/dev/shm" else 2**29)

    monkeypatch.setattr(shutil, "disk_usage", usage)
    assert "/dev/shm has no space left" in ending(workspace)[1]


@pytest.mark.parametrize(
    ("above", "expected"),
    [
        ("submitit ERROR - Submitted job triggered an exception", "OSError: Disk quota exceeded"),
        ("The metric mig failed on run 3fa9.", "perhaps for lack of memory"),
    ],
)
def test_only_the_error_that_ended_a_process_is_its_cause(workspace, job, above, expected):
    log = f"{above}\nTraceback (most recent call last):\nOSError: Disk quota exceeded\n"
    job.path.with_name("ended_0_log.out").write_text(log)
    assert ending(workspace)[1].endswith(expected)


def test_a_superseded_dataset_is_refused_and_no_node_is_blamed(workspace, job, monkeypatch):
    monkeypatch.setitem(DATASETS._withdrawn, "sprites", "it has stood for other code")
    do_job(job)
    assert ending(workspace)[:2] == ("refused", "it has stood for other code")
