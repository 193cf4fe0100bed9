"""Sweeps on real SLURM and PostgreSQL under seeded faults, against the same sweeps left in peace.

    eval "$(tools/local-slurm start /tmp/slurm; tools/local-postgres start /tmp/postgres)"
    python tools/fault_sweep.py /tmp/faults --faults 110

Every kind of fault is used equally often. A fault counts only once it is seen to have hit, and
further small studies are run until all have. With --gpus 2 or more, the stacks share allocations
of a whole node, and are compared with a sweep of one stack to a job.
"""

import argparse
import json
import math
import os
import random
import re
import secrets
import subprocess
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import psycopg
from sweep_support import (
    COMMAND,
    METHODS,
    audit,
    enter,
    output,
    require,
    require_trained,
    write_profile,
    write_study,
)

import disbench

WORKSPACE = Path("workspace")
SCORES = "SELECT run_id, representation, metric, value FROM scores ORDER BY 1, 2, 3"
EVALUATIONS = (
    "SELECT run_id, step, representation, metric, value FROM evaluations WHERE study = '{}'"
)
_EVALUATED_STEPS = 4  # of each run, the last included


class Sweep:
    """A waiting `disbench run --cluster`, and the ways to harm it. Each returns whether it did."""

    def __init__(self, study: str, profile: str, partition: str, chance: random.Random) -> None:
        self.partition = partition
        self.command = [*COMMAND, "run", study, "--cluster", profile]
        self.chance = chance
        self.driver = subprocess.Popen(self.command, stdout=subprocess.DEVNULL)

    def wait_for(self, condition: Callable[[], object], seconds: float = 120) -> bool:
        deadline = time.monotonic() + seconds
        while self.driver.poll() is None and time.monotonic() < deadline:
            if condition():
                return True
            time.sleep(0.01)
        return False

    def busy_jobs(self) -> list[tuple[str, str]]:
        """(id, node) of each running job that has got to its work."""
        time.sleep(0.3)
        busy = []
        for line in output("squeue", "--me", "-h", "-r", "-t", "R", "-o", "%i %N").splitlines():
            job, node = line.split()
            for log in WORKSPACE.glob(f"jobs/*/{job}_0_log.out"):
                if is_training(log):
                    busy.append((job, node))
        return busy

    def hit_job(self, command: Callable[[str, str], list[str]]) -> bool:
        if not (self.wait_for(self.busy_jobs) and (busy := self.busy_jobs())):
            return False
        job, node = self.chance.choice(busy)
        done = subprocess.run(command(job, node), capture_output=True, text=True)
        return done.returncode == 0 and "error" not in done.stderr

    def signal(self, name: str) -> bool:
        return self.hit_job(lambda job, _: ["scancel", f"--signal={name}", f"{job}.0"])

    def scancel(self) -> bool:
        return self.hit_job(lambda job, _: ["scancel", job])

    def preempt(self) -> bool:
        return self.hit_job(lambda _, node: ["srun", "-p", "urgent", "-w", node, "-c2", "true"])

    def node_down(self) -> bool:
        hit = self.hit_job(
            lambda _, node: ["scontrol", "update", f"nodename={node}", "state=down", "reason=test"]
        )
        time.sleep(2)
        for node in set(output("sinfo", "-h", "-N", "-t", "down", "-o", "%N").split()):
            output("scontrol", "update", f"nodename={node}", "state=resume")
        return hit

    def reject_sbatch(self) -> bool:
        """A draining partition refuses new jobs, and a cancelled job makes the driver need one."""
        # Nothing may wait for a job while draining: none could be sent.
        if not (self.wait_for(self.busy_jobs) and (busy := self.busy_jobs())):
            return False
        before = rejections()
        output("scontrol", "update", f"partition={self.partition}", "state=drain")
        try:
            subprocess.run(["scancel", "--quiet", self.chance.choice(busy)[0]])
            return self.wait_for(lambda: rejections() > before, 15)
        finally:
            output("scontrol", "update", f"partition={self.partition}", "state=up")

    def kill_under_lease(self, process: subprocess.Popen[bytes], delay: float) -> bool:
        self.wait_for(lambda: process.poll() is not None or lease_holder() == process.pid)
        time.sleep(self.chance.uniform(0, delay))
        held = process.poll() is None and lease_holder() == process.pid
        if held:
            process.kill()
            process.wait()
        return held

    def kill_collector(self) -> bool:
        with subprocess.Popen([*COMMAND, "collect", "--rebuild"]) as collector:
            return self.kill_under_lease(collector, 0.3)

    def kill_driver(self) -> bool:
        hit = self.kill_under_lease(self.driver, 0.1)
        if hit:
            self.driver = subprocess.Popen(self.command, stdout=subprocess.DEVNULL)
            self.wait_for(lambda: lease_holder() == self.driver.pid)
            self.wait_for(lambda: lease_holder() != self.driver.pid)
        return hit

    def restart_database(self) -> bool:
        """While the driver is in a round."""
        if not self.wait_for(lambda: lease_holder() == self.driver.pid):
            return False
        script = Path(__file__).with_name("local-postgres")
        output(str(script), "restart", os.environ["DISBENCH_TEST_POSTGRES_DIR"])
        return True


FAULTS: dict[str, Callable[[Sweep], bool]] = {
    **{f"SIG{name}": partial(Sweep.signal, name=name) for name in ("USR2", "TERM", "KILL")},
    "pre-emption": Sweep.preempt,
    "scancel": Sweep.scancel,
    "node down": Sweep.node_down,
    "rejected sbatch": Sweep.reject_sbatch,
    "killed collector": Sweep.kill_collector,
    "killed driver": Sweep.kill_driver,
    "database restart": Sweep.restart_database,
}


def is_training(log: Path) -> bool:
    """Whether the allocation's latest start has got to a stack, in its own log or in a job's."""
    latest = log.read_text().rpartition("Starting with")[2]
    for started, name in re.findall(r"(?m)^(.{23}) .*started on GPU.*log is (.*)\.$", latest):
        with suppress(FileNotFoundError):
            lines = log.with_name(name).read_text().splitlines()
            latest += "".join(line for line in lines if line > started)  # each begins with its time
    return "Training from" in latest


def lease_holder() -> int | None:
    with suppress(OSError, ValueError, IndexError):
        newest = max(WORKSPACE.glob("lease/[0-9]*"), key=lambda path: int(path.name))
        holder = newest.read_text()
        return None if holder.startswith("released") else int(holder.split()[1].partition("@")[0])
    return None


def rejections() -> int:
    closures = WORKSPACE.glob("records/decisions/*.closure.json")
    return sum("sbatch refused" in path.read_text() for path in closures)


def new_database() -> str:
    server, name = os.environ["DISBENCH_TEST_POSTGRES"], f"faults_{secrets.token_hex(4)}"
    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return f"{server.rpartition('/')[0]}/{name}"


def check_finished(first_seen: dict[str, str], steps: int) -> None:
    """What the database calls done is complete, and stays the result it first was."""
    done = disbench.query("SELECT run_id, attempt_id FROM runs WHERE status = 'done'", WORKSPACE)
    for run_id, attempt_id in zip(done.run_id, done.attempt_id, strict=True):
        if run_id not in first_seen:
            require_trained(WORKSPACE / "runs" / run_id[:2] / run_id, steps)
        require(first_seen.setdefault(run_id, attempt_id) == attempt_id, f"{run_id} has one result")
    require(first_seen.keys() == set(done.run_id), "no finished run is lost")


def weight_checksums(workspace: str) -> dict[tuple[str, str], str]:
    return {
        (path.parent.name, name): json.loads(path.read_text())["files"][name]["sha256"]
        for path in Path(workspace).glob("runs/*/*/run.json")
        for name in ("checkpoint.parquet", "snapshots.parquet")
    }


def evaluations(workspace: str | Path, studies: list[str]) -> list[list[object]]:
    tables = (disbench.query(EVALUATIONS.format(Path(each).stem), workspace) for each in studies)
    return sorted(row for table in tables for row in table.to_numpy().tolist())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path, help="a new folder to work in")
    parser.add_argument("--faults", type=int, default=110)
    parser.add_argument("--methods", type=int, default=6, help="each is one stack in each study")
    parser.add_argument("--steps", type=int, default=2500)
    parser.add_argument("--gpus", type=int, default=1, choices=range(1, 5))
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    enter(arguments.folder)
    os.environ["DISBENCH_DB"] = new_database()
    chance = random.Random(arguments.seed)
    schedule = [list(FAULTS)[index % len(FAULTS)] for index in range(arguments.faults)]
    chance.shuffle(schedule)
    methods = dict(list(METHODS.items())[: arguments.methods])
    plain = {"gpus": 1, "stack_size": 6, "checkpoint_seconds": 1, "scoring": {"partition": "cpu"}}
    partition = "whole" if arguments.gpus > 1 else "gpu"
    whole = {"gpus": arguments.gpus, "cpus": arguments.gpus, "scoring": False}
    profile = write_profile(partition=partition, **plain | (whole if arguments.gpus > 1 else {}))

    every = math.ceil(arguments.steps / _EVALUATED_STEPS)
    along = {"evaluate": {"every": every}, "keep": ["snapshots"]}

    studies: list[str] = []
    first_seen: dict[str, str] = {}
    hit: Counter[str] = Counter()
    while schedule:
        studies.append(
            write_study(f"faults-{len(studies)}", arguments.steps, [len(studies)], methods, **along)
        )
        sweep = Sweep(studies[-1], profile, partition, chance)
        try:
            sweep.wait_for(sweep.busy_jobs)
            while schedule and sweep.driver.poll() is None:
                kind = schedule.pop(0)
                if FAULTS[kind](sweep):
                    hit[kind] += 1
                    print(f"Fault {hit.total()}: {kind}", flush=True)
                else:
                    schedule.append(kind)
                check_finished(first_seen, arguments.steps)
                time.sleep(chance.uniform(0, 1))
            require(sweep.driver.wait() == 0, "the waiting command succeeds")
        finally:
            sweep.driver.kill()
    check_finished(first_seen, arguments.steps)
    runs = 6 * len(methods) * len(studies)
    audit(str(WORKSPACE), runs, arguments.steps)
    disturbed = disbench.query(SCORES, WORKSPACE)
    early = evaluations(WORKSPACE, studies)
    require(len(early) == 6 * _EVALUATED_STEPS * runs, "no evaluation is lost or doubled")
    attempts = disbench.query("SELECT outcome FROM attempts", WORKSPACE).outcome

    del os.environ["DISBENCH_DB"]
    profile = write_profile(**plain)
    calm = write_study("calm", arguments.steps, len(studies), methods, **along)
    for study in studies:  # one by one, so that the stacks are the same
        output(*COMMAND, "submit", study, "--cluster", profile, "--workspace", "calm")
    output(*COMMAND, "run", calm, "--cluster", profile, "--workspace", "calm")
    same = disturbed.sort_values(list(disturbed)[:3]).to_numpy().tolist()
    require(same == disbench.query(SCORES, "calm").to_numpy().tolist(), "the scores are equal")
    require(early == evaluations("calm", [calm]), "the evaluations are equal")
    require(weight_checksums("calm") == weight_checksums(str(WORKSPACE)), "the weights are equal")
    print(f"{hit.total()} faults: {dict(hit)}\nAttempts: {dict(Counter(attempts))}")
    print(f"{runs} runs: none lost, doubled or done early; scores, evaluations and weights equal.")


if __name__ == "__main__":
    main()
