"""Stops the jobs on this machine after Ctrl-C. It needs neither the lease nor the database."""

import time
from collections.abc import Iterable, Mapping
from contextlib import suppress

import psutil

from disbench.interrupts import uninterrupted
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.job_folder import JobFolder
from disbench.storage.workspace.processes import find_process, kill_with_children

_WAIT_SECONDS = 6  # enough to save a checkpoint, whereas a metric may take minutes to end


def interrupt_jobs(workspace: Workspace, processes: Mapping[str, str | None]) -> None:
    """`processes` are tags by job id. Those that are slow, or meet the next Ctrl-C, are killed."""
    tags = {job_id: tag for job_id, tag in processes.items() if tag}
    deadline = time.monotonic() + _WAIT_SECONDS
    try:
        _ask_to_stop(workspace, tags)
        while any(map(find_process, tags.values())) and time.monotonic() < deadline:
            time.sleep(0.1)
    finally:
        _kill(tags.values())


@uninterrupted
def _kill(tags: Iterable[str]) -> None:
    for process in filter(None, map(find_process, tags)):
        kill_with_children(process)


@uninterrupted
def _ask_to_stop(workspace: Workspace, tags: Mapping[str, str]) -> None:
    for job_id, tag in tags.items():
        if process := find_process(tag):
            folder = JobFolder(workspace, job_id)
            has_begun = bool(folder.heartbeats())
            folder.close()  # by this, a later command knows that the job did not die
            if has_begun:
                with suppress(psutil.Error):
                    process.terminate()
            else:  # it is still importing its libraries, and has nothing to save
                kill_with_children(process)
