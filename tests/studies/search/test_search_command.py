"""`disbench search` in real processes, which are killed."""

import json
import subprocess
import time
from contextlib import suppress

import pytest

from disbench.storage.errors import StorageError
from disbench.storage.workspace.processes import find_process
from support.commands import command
from support.searches import load_with_optuna, write_search
from support.studies import DISBENCH, rows

pytestmark = pytest.mark.slow
SEARCH = ["search", "search.yaml"]
AT_WORK = """SELECT scheduler_id FROM jobs JOIN attempts USING (job_id)
    WHERE closed_at IS NULL AND attempts.outcome IS NULL"""


def first_answer(workspace, query, driver):
    while True:
        assert driver.poll() is None
        with suppress(StorageError):  # no workspace yet
            if found := rows(workspace, query):
                return found[0][0]
        time.sleep(0.2)


def test_twelve_trials_of_three_seeds_survive_a_killed_driver_and_job(
    tmp_path, workspace, postgres, one_core, inline_jobs, unrendered
):
    study = {"seeds": 3, "training": {"steps": 40, "batch_size": 8, "learning_rate": 1e-2}}
    write_search(tmp_path, study, trials=12, parallel=6, prune={"at": 0.5}, fresh_seeds=2)
    with subprocess.Popen([*DISBENCH, *SEARCH], cwd=tmp_path) as driver:
        try:
            job = find_process(first_answer(workspace, AT_WORK, driver))
            for process in [*job.children(recursive=True), job]:
                process.kill()
            first_answer(workspace, "SELECT 1 FROM study_runs WHERE position >= 18", driver)
        finally:
            driver.kill()
    assert "A search, at " in command("status", "tiny", cwd=tmp_path).stdout
    printed = command(*SEARCH, cwd=tmp_path).stdout

    assert ("killed",) in rows(workspace, "SELECT outcome FROM jobs")
    copy = load_with_optuna(workspace)
    states = [trial.state.name for trial in copy.trials]
    assert len(states) == 12 and set(states) == {"COMPLETE", "PRUNED"}
    assert len({trial.params["method.beta"] for trial in copy.trials}) == 12
    status = json.loads(command("status", "tiny", "--json", cwd=tmp_path).stdout)
    assert (status["runs"], status["pruned"]) == (38, 3 * states.count("PRUNED"))
    assert status["done"] + status["pruned"] == 38
    assert f"Best: trial {copy.best_trial.number} " in printed and "on 2 fresh seeds" in printed
    assert printed.splitlines()[-1] == str(workspace.report("tiny") / "index.html")
