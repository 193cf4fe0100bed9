"""A scripted stand-in for SLURM's commands, and what the tests on a real SLURM share."""

import itertools
import json
import subprocess
import time

from disbench.studies.dispatch.slurm import site, sweep
from disbench.studies.dispatch.slurm.cluster import Cluster
from disbench.studies.dispatch.slurm.profile import Profile
from disbench.studies.dispatch.slurm.sbatch import Request
from disbench.studies.errors import TooManyJobs
from disbench.studies.job import stopping
from disbench.studies.launch import launch
from support.commands import command, forget_site
from support.studies import tiny_plan

SUBMIT = ["submit", "study.yaml", "--cluster", "cluster.yaml"]
ACCOUNTING = {"AccountingStorageType": "accounting_storage/slurmdbd"}


class ScriptedSlurm:
    def __init__(self, monkeypatch):
        self.config = {"ClusterName": "scripted", "MaxArraySize": 1001, "MaxJobCount": 10_000}
        self.answers = dict.fromkeys(
            ["sacct", "sinfo", "partition", "user", "associations", "qos"], ""
        )
        self.queue = {}  # id → [state, reason, name]
        self.requests = []  # (request, tasks) of each accepted submission
        self.tasks = {}  # id → the function's name and its arguments
        self.commands = []
        self.failing = set()
        self.refuses = lambda script: None  # what `sbatch --test-only` has against it
        self.unpublished_limit = None
        self._numbers = itertools.count(1)
        for module in (site, stopping):
            monkeypatch.setattr(module, "subprocess", self)
        monkeypatch.setattr(Request, "submit", lambda *call: self._submit(*call))
        monkeypatch.setattr(Cluster, "check", lambda *_: None)
        # No scripted job imports the copy, which is slow to write.
        monkeypatch.setattr(sweep, "package_files", lambda: {sweep.SUPERVISOR: b""})
        self.forget()

    TimeoutExpired = subprocess.TimeoutExpired

    forget = staticmethod(forget_site)

    def run(self, command, input="", **_):
        self.commands.append(command)
        problem = self.refuses(input) if command[0] == "sbatch" else None
        asked = [each.partition("=")[2] for each in command if each.startswith("--clusters=")]
        if command[0] in self.failing or asked not in ([], [self.config["ClusterName"]]):
            problem = "Unable to contact slurm controller"
        if problem:
            return subprocess.CompletedProcess(command, 1, "", problem)
        heading = f"CLUSTER: {asked[0]}\n" if asked and command[0] in ("squeue", "sinfo") else ""
        return subprocess.CompletedProcess(command, 0, heading + self._answer(*command), "")

    def _answer(self, program, *arguments):
        if program == "sbatch":
            return ""
        if program == "scontrol" and "partition" in arguments:
            return self.answers["partition"]
        if program == "scontrol":
            return "".join(f"{key:<24}= {value}\n" for key, value in self.config.items())
        if program == "squeue":
            return "".join(f"{'|'.join([key, *entry])}\n" for key, entry in self.queue.items())
        if program == "scancel":
            for key, entry in self.queue.items():
                if key in arguments or f"--name={entry[2]}" in arguments:
                    entry[0] = "CANCELLED"
            return ""
        return self.answers[arguments[3] if program == "sacctmgr" else program]

    def _submit(self, request, function, tasks):
        if self.unpublished_limit and len(self.queue) + len(tasks) > self.unpublished_limit:
            raise TooManyJobs("sbatch refused the jobs: QOSMaxSubmitJobPerUserLimit")
        number = next(self._numbers)
        ids = [f"{number}_{index}" for index in range(len(tasks))]
        self.queue |= {key: ["PENDING", "Priority", request.name] for key in ids}
        self.tasks |= {key: (function, task) for key, task in zip(ids, tasks, strict=True)}
        request.folder.mkdir(parents=True, exist_ok=True)
        for key in ids:
            (request.folder / f"{key}_submitted.pkl").touch()
        self.requests.append((request, len(tasks)))
        return ids

    def sizes(self):
        return [tasks for _, tasks in self.requests]


def driver(workspace, seeds=2, name="tiny", study=None, **keys):
    target = Cluster(Profile.parse({"stack_size": 4} | keys, ""))
    plan = tiny_plan(seeds=seeds, name=name, **(study or {}))
    return launch(plan, workspace, target, retry=False)


def submit(workspace, **arguments):
    return driver(workspace, **arguments).advance()


def write_profile(folder, **keys):
    (folder / "cluster.yaml").write_text(json.dumps({"device": "cpu", "cpus": 1} | keys))


def queue(fields="%i", *options):
    command = ["squeue", "--me", "--array", "--noheader", f"--format={fields}", *options]
    return subprocess.check_output(command, text=True).splitlines()


def wait_until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.3)


def status(folder, study="tiny"):
    return json.loads(command("status", study, "--json", cwd=folder).stdout)
