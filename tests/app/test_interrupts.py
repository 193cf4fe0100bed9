"""Ctrl-C within the test's own process. A wait that it fails to end is a failure."""

import importlib
import itertools
import random
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from disbench import interrupts
from disbench.api.running import follow_to_end
from disbench.api.stored import study_statuses
from disbench.interrupts import interruptible, uninterrupted
from disbench.storage.workspace.job_folder import JobFolder
from disbench.storage.workspace.lease import is_leased, lease
from disbench.storage.workspace.processes import process_tag
from disbench.studies.dispatch import driver as driver_module
from disbench.studies.dispatch import interruption
from disbench.studies.launch import launch
from support.interrupts import press, pressing_at, terminal
from support.studies import Inline, rows, run_inline, tiny_plan

pytestmark = pytest.mark.usefixtures("ctrl_c")


@pytest.fixture
def ctrl_c():
    with terminal():
        yield
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def in_a_destructor():
    type("Doomed", (), {"__del__": lambda _: press()})()


def in_a_bare_except():
    with suppress(BaseException):
        press()


def as_another_error():
    try:
        press()
    except KeyboardInterrupt:
        raise ImportError("initialization failed") from None


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("lose", [in_a_destructor, in_a_bare_except, as_another_error])
def test_an_interrupt_that_is_lost_arrives_all_the_same(lose, capsys):
    went_on = []

    @interruptible
    def work():
        lose()
        time.sleep(60)
        went_on.append(True)

    with pytest.raises(KeyboardInterrupt):
        work()
    assert not went_on and not capsys.readouterr().err


def test_imports_and_marked_functions_and_cleaning_up_are_left_whole(tmp_path, monkeypatch):
    (tmp_path / "slow_library.py").write_text("import signal\nsignal.raise_signal(2)\nwhole = 1")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(interrupts, "_PATIENCE_SECONDS", 600)
    steps = []

    @uninterrupted
    def marked():
        press()
        steps.append(importlib.import_module("slow_library").whole)

    @interruptible
    def work():
        try:
            marked()
            time.sleep(60)
        finally:
            press()
            steps.append("cleaned")

    with pytest.raises(KeyboardInterrupt):
        work()
    del sys.modules["slow_library"]
    with pytest.raises(KeyboardInterrupt):
        interruptible(importlib.import_module)("slow_library")
    assert steps == [1, "cleaned"] and sys.modules.pop("slow_library").whole


def test_a_second_press_ends_cleaning_up_that_hangs(monkeypatch):
    monkeypatch.setattr(interrupts, "_PATIENCE_SECONDS", 0.1)
    went_on = []

    @interruptible
    def work():
        try:
            press()
        finally:
            press()
            time.sleep(60)
            went_on.append(True)

    with pytest.raises(KeyboardInterrupt):
        work()
    assert not went_on


def test_a_call_that_resumes_within_an_except_block_can_be_interrupted_too():
    went_on = []
    try:
        press()
    except KeyboardInterrupt:
        with pytest.raises(KeyboardInterrupt):
            interruptible(lambda: went_on.append(press()))()
    assert not went_on


def test_the_lease_is_free_after_ctrl_c_at_any_line(workspace):
    workspace.create()

    @interruptible
    def hold(line):
        with pressing_at(line, ["lease.py", "contextlib.py"]), lease(workspace):
            pass

    for line in itertools.count():
        try:
            hold(line)
        except KeyboardInterrupt:
            assert not is_leased(workspace), line
        else:
            break
    assert line > 50


class Sleeping(Inline):
    """Each job is a real process, which does nothing."""

    def __init__(self):
        super().__init__()
        self.cores, self.processes = 2, []

    def send(self, workspace, study, submission_id, jobs):
        self.processes += [subprocess.Popen(["sleep", "600"]) for _ in jobs]
        return [process_tag(each.pid) for each in self.processes[-len(jobs) :]]


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_ctrl_c_at_random_instants_leaves_no_job_and_loses_nothing(workspace, capsys, monkeypatch):
    monkeypatch.setattr(driver_module, "_POLLS_PER_ROUND", 1)
    target, draws, places = Sleeping(), random.Random(0), set()
    driver = launch(tiny_plan(), workspace, target, retry=True)
    # Each count is about that of a round that sends jobs.
    kinds = [(["driver.py"], 150), (["storage/", "dispatch/", "contextlib"], 4000), ([""], 60000)]

    @interruptible
    def follow(within, lines):
        with pressing_at(draws.randrange(lines), within, draws.choice([1, 2])) as where:
            try:
                follow_to_end(driver, on_cluster=False)
            finally:
                places.update(where)

    try:
        for within, lines in kinds * 6:
            with pytest.raises(KeyboardInterrupt):
                follow(within, lines)
            assert None not in [each.poll() for each in target.processes], places
            assert not is_leased(workspace), places
    finally:
        for each in target.processes:
            each.kill()
    assert len(places) > 12 and len(target.processes) > 4
    assert "Traceback" not in capsys.readouterr().err
    assert set(rows(workspace, "SELECT outcome FROM jobs")) <= {("stopped",), ("withdrawn",)}
    assert run_inline(workspace)[0].counts["done"] == 4


def test_jobs_stop_while_another_command_holds_the_lease(workspace):
    target = Sleeping()
    driver = launch(tiny_plan(), workspace, target, retry=True)
    driver.advance()
    with lease(workspace):
        driver.stop_local_jobs()
    assert [each.poll() for each in target.processes] == [-9, -9]
    (status,) = study_statuses(workspace, "tiny")
    assert not status.jobs and not status.setbacks and status.counts["planned"] == 4


def test_a_job_that_does_not_end_is_killed_with_its_side_processes(workspace, monkeypatch):
    monkeypatch.setattr(interruption, "_WAIT_SECONDS", 0.2)
    monkeypatch.setattr(JobFolder, "heartbeats", lambda _: ["it has begun"])
    command = ["sh", "-c", "trap '' TERM; sleep 60 & echo begun; wait"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as job:
        job.stdout.readline()
        interruption.interrupt_jobs(workspace, {"job": process_tag(job.pid)})
        job.communicate(timeout=30)  # the side process holds the pipe too
    assert job.returncode == -9


def test_a_program_keeps_its_own_handler_and_its_threads_need_none():
    seen, own = [], lambda *_: seen.append("own")
    before = signal.signal(signal.SIGINT, own)
    try:
        interruptible(press)()
        with ThreadPoolExecutor() as pool:
            assert pool.submit(interruptible(signal.getsignal), signal.SIGINT).result() is own
    finally:
        assert signal.signal(signal.SIGINT, before) is own
    assert seen == ["own"]
