"""One kind of job as submitit's parameters, its script, and its submission."""

import io
import math
import re
import shlex
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import redirect_stderr, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from submitit import SlurmExecutor
from submitit.core.utils import FailedJobError, FailedSubmissionError
from submitit.slurm.slurm import _make_sbatch_string

from disbench.benchmark.errors import InputError
from disbench.studies.dispatch.slurm.profile import Queue
from disbench.studies.dispatch.slurm.site import (
    longest_minutes,
    neutral_environment,
    one_line,
    slurm,
)
from disbench.studies.dispatch.target import ByName
from disbench.studies.errors import SchedulerUnavailable, TooManyJobs

# `python -m` imports from the current folder first, and srun starts it in the snapshot.
_PYTHON = f"env -u PYTHONSAFEPATH {shlex.quote(sys.executable)}"
_LIMIT = re.compile(r"MaxSubmit|GrpSubmit|SubmitJob|Invalid job array specification")
_PASSING = re.compile(
    r"timed out|Unable to contact|temporarily|Connection refused|Zero Bytes", re.I
)


@dataclass(frozen=True)
class Request:
    queue: Queue
    name: str
    folder: Path  # for submitit's script, pickles and logs
    code: Path  # the snapshot
    options: dict[str, Any] = field(default_factory=dict)

    def _parameters(self, tasks: int) -> dict[str, Any]:
        queue = self.queue
        memory = {"mem": f"{round(queue.memory_gb * 1024)}M"} if queue.memory_gb else {}
        clusters = {"clusters": queue.clusters} if queue.clusters else {}
        further = {"requeue": True, **clusters, **memory, **queue.sbatch, **self.options}
        return {
            **queue.model_dump(include={"partition", "account", "qos", "constraint"}),
            "job_name": self.name,
            "gpus_per_node": None if queue.asks_for_gpus_itself else queue.gpus or None,
            "ntasks_per_node": 1,
            "cpus_per_task": queue.cpus,
            "time": queue.time_minutes,
            "signal_delay_s": min(120, max(20, 6 * queue.time_minutes)),  # a tenth of the limit
            "array_parallelism": tasks,
            "wckey": None,
            "stderr_to_stdout": True,
            "setup": list(queue.setup),
            # Since SLURM 22.05 srun does not always inherit the job's CPUs per task.
            "srun_args": [f"--chdir={self.code}", f"--cpus-per-task={queue.cpus}"],
            "additional_parameters": further,
        }

    def script(self, tasks: int = 1) -> str:
        command = f"{_PYTHON} -u -m submitit.core._submit {shlex.quote(str(self.folder))}"
        array = tasks if tasks > 1 else None
        return _make_sbatch_string(command, self.folder, map_count=array, **self._parameters(tasks))

    def test(self, label: str) -> None:
        """Have SLURM judge the request without queueing it. Raises an InputError if it is wrong."""
        setup = "\n".join(self.queue.setup)
        parsed = subprocess.run(["bash", "-n"], input=setup, capture_output=True, text=True)
        if parsed.returncode:
            raise InputError(
                f"the `setup` of {label} is not valid shell: {one_line(parsed.stderr)}"
            )
        self._check_time_limit(label)
        for pause in (0, 1, 2):
            time.sleep(pause)
            if not (refusal := self.refusal()):
                return
        raise InputError(
            f"SLURM refuses {label} ({refusal}). Correct the profile. "
            "`disbench submit --dry-run` prints the script."
        )

    def refusal(self) -> str | None:
        """Why `sbatch --test-only` refuses the request. Full queues and outages do not count."""
        try:
            slurm("sbatch", "--test-only", script=self.script())
        except SchedulerUnavailable as error:
            if not (_LIMIT.search(str(error)) or _PASSING.search(str(error))):
                return str(error)
        return None

    def _check_time_limit(self, label: str) -> None:
        """By default SLURM accepts such a job, and never starts it. A QOS may lift the limit."""
        queue, longest = self.queue, math.inf
        with suppress(SchedulerUnavailable):
            longest = longest_minutes(queue.partition, queue.clusters)
        if queue.time_minutes > longest and not queue.qos:
            raise InputError(
                f"time_minutes is {queue.time_minutes} for {label}, but the partition's time limit "
                f"is {longest:.0f}. Lower it: a longer run goes on in the next allocation."
            )

    def submit(self, function: str, arguments: Sequence[tuple[object, ...]]) -> list[str]:
        """Call the named function in one array task for each tuple. Returns the tasks' ids."""
        parameters = self._parameters(len(arguments))
        try:
            with neutral_environment(), redirect_stderr(io.StringIO()):  # it prints what it raises
                executor = SlurmExecutor(self.folder, python=_PYTHON)
                executor.update_parameters(**parameters)
                jobs = executor.map_array(ByName(function), *zip(*arguments, strict=True))
        except (FailedJobError, FailedSubmissionError) as error:
            for draft in self.folder.glob("[0-9a-f]" * 32 + ".pkl"):  # one for each task
                draft.unlink(missing_ok=True)
            kind = TooManyJobs if _LIMIT.search(str(error)) else SchedulerUnavailable
            raise kind(f"sbatch refused the jobs: {one_line(error)}") from None
        return [job.job_id for job in jobs]
