"""A workspace in which the study locatello2019 has finished, with made-up results and no database.

python tools/benchmark_scale_workspace.py DIR SEEDS [--studies N] [--first-release]

Runs have no weights and no pictures, and those of a dataset share their other files by hard links.
Each further study is a copy with seeds of its own.
"""

import argparse
import gc
import itertools
import json
import os
import shutil
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from datetime import timedelta
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pyarrow as pa

from disbench.benchmark.scoring.metric import METRICS
from disbench.benchmark.scoring.representation import TABLE_TEST_ROWS, TABLE_TRAIN_ROWS
from disbench.storage.workspace import records
from disbench.storage.workspace.definition import Member
from disbench.storage.workspace.files import FORMAT_VERSION, write_parquet
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.job_folder import library_versions
from disbench.storage.workspace.results import CURVES, MANIFEST, REPRESENTATION, Result, StoredFile
from disbench.storage.workspace.summaries import read_factor_names, read_loss_terms
from disbench.studies.planning.planner import Plan, plan_study
from disbench.studies.planning.study_file import load_study

STUDY = "locatello2019"
TERMS = ("loss", "reconstruction_loss", "kl", "tc_estimate")
JOB_SIZES = (8, 16, 32)
JOBS_PER_SUBMISSION = 10
DIVERGING, UNDEFINED = 0.002, 0.001  # shares of the runs, and of the scores
FACTORS, LATENTS = 6, 10
MATRICES = {
    "mig": "mutual_information",
    "sap_continuous": "r2",
    "dci_disentanglement": "importance",
}
SCALES = {"elbo": -200, "reconstruction_loss": 160, "kl": 40, "kl_diagonal": 40}


class Builder:
    def __init__(self, workspace: Workspace, plan: Plan, number: int, first_release: bool) -> None:
        self.workspace, self.plan, self.number = workspace, plan, number
        self.random = np.random.default_rng(number)
        self.libraries = library_versions()
        self.decisions = itertools.count(1 + number * 1_000_000)
        self.originals = workspace.root / f"shared-{number}"
        self.shared = {name: self._shared_files(name) for name in {r.dataset for r in plan.runs}}
        example = self.originals / plan.runs[0].dataset
        self.summary = {
            "loss_terms": read_loss_terms(example / CURVES),
            "factor_names": read_factor_names(example / REPRESENTATION),
        }
        self.left_out = set(self.summary) if first_release else set()
        self.effects = {
            setting: self.random.normal(0, 0.4)
            for setting in sorted({(run.method, run.strength) for run in plan.runs})
        }
        self.scores = [
            (variant, kind, name)
            for variant in plan.definition.metrics
            for kind in METRICS.get(variant.name).kinds
            for name in METRICS.get(variant.name).scores
        ]
        self.settings = [json.dumps(variant.settings) for variant, _, _ in self.scores]

    def build(self) -> None:
        plan = self.plan
        about = {"study": plan.name, "digest": plan.digest(), "definition": plan.definition}
        self._decide(records.Revision(**about, untrained=len(plan.runs), rows=plan.runs))
        stacks = list(self._stacks())
        for start in range(0, len(stacks), JOBS_PER_SUBMISSION):
            jobs = stacks[start : start + JOBS_PER_SUBMISSION]
            self._submit(f"20260101T000000-{self.number:02x}{start:06x}", jobs)
        shutil.rmtree(self.originals)

    def _decide(self, record: records.Decision) -> None:
        records.write_decision(self.workspace, record, next(self.decisions))

    def _stacks(self) -> Iterator[list[Member]]:
        sizes = itertools.cycle(JOB_SIZES)
        for _, runs in itertools.groupby(self.plan.runs, lambda run: run.stack_key):
            while stack := list(itertools.islice(runs, next(sizes))):
                yield stack

    def _submit(self, submission_id: str, stacks: list[list[Member]]) -> None:
        variants = [metric.variant for metric in self.plan.definition.metrics]
        alike = {"trains": True, "variants": variants, "peer_variants": {}, "threads": 4}
        ids = [f"{submission_id}-{number}" for number in range(len(stacks))]
        jobs = [
            records.Job(job_id=job_id, run_ids=[run.run_id for run in stack], **alike)
            for job_id, stack in zip(ids, stacks, strict=True)
        ]
        sender = {"study": self.plan.name, "scheduler": "local", "host": "synthetic"}
        self._decide(records.Submission(submission_id=submission_id, jobs=jobs, **sender))
        self._decide(records.Acceptance(scheduler_ids=dict.fromkeys(ids, "ended")))
        for job_id, stack in zip(ids, stacks, strict=True):
            self._attempt(job_id, stack)
        closed = [records.ClosedJob(job_id=job_id, outcome="finished") for job_id in ids]
        self._decide(records.Closure(jobs=closed))

    def _attempt(self, job_id: str, stack: list[Member]) -> None:
        start = records.AttemptStart(
            attempt_id=f"{job_id}-00000000",
            job_id=job_id,
            node=f"node{self.random.integers(50)}",
            device="cuda",
            gpus=1,
            processor="synthetic",
            threads=4,
            stack_size=len(stack),
            libraries=self.libraries,
        )
        records.write_work(self.workspace, start)
        diverged = self.random.random(len(stack)) < DIVERGING
        for run, has_diverged in zip(stack, diverged, strict=True):
            self._publish(run, start.attempt_id, has_diverged)
        if done := list(itertools.compress(stack, ~diverged)):
            self._score(done, start.attempt_id)
        ending = {"outcome": "finished", "work": len(stack), "advanced": True}
        later = start.created_at + timedelta(hours=3)
        records.write_work(
            self.workspace, records.AttemptEnd(created_at=later, start=start, **ending)
        )

    def _publish(self, run: Member, attempt_id: str, diverged: bool) -> None:
        files = self.shared[run.dataset]
        result = Result(
            run=run,
            status="diverged" if diverged else "done",
            diverged_step=1000 if diverged else None,
            attempt_id=attempt_id,
            files={CURVES: files[CURVES]} if diverged else files,
            **self.summary,
        )
        # Plain texts and calls, since a `Path` for each of a million runs would take minutes.
        folder = f"{self.workspace.root}/runs/{run.run_id[:2]}/{run.run_id}"
        os.mkdir(folder)  # noqa: PTH102
        content = {"format_version": FORMAT_VERSION, **result.model_dump(exclude=self.left_out)}
        with open(f"{folder}/{MANIFEST}", "wb") as file:  # noqa: PTH123
            file.write(json.dumps(content).encode())
        for name in result.files:
            os.link(f"{self.originals}/{run.dataset}/{name}", f"{folder}/{name}")

    def _score(self, runs: list[Member], attempt_id: str) -> None:
        """The columns of records.Scores, made whole: row by row this takes minutes."""
        variants, kinds, names = zip(*self.scores, strict=True)
        effects = [[self.effects[run.method, run.strength]] for run in runs]
        quality = self.random.normal(effects, 0.5)
        values = 1 / (1 + np.exp(-self.random.normal(quality, 0.5, (len(runs), len(names)))))
        values = (values * [SCALES.get(name, 1) for name in names]).ravel()
        undefined = self.random.random(len(values)) < UNDEFINED
        matrix_names = [MATRICES.get(name) for name in names] * len(runs)
        has_matrix = np.array([name is not None for name in matrix_names])
        entries = self.random.random(has_matrix.sum() * LATENTS * FACTORS).round(7)
        latents = pa.ListArray.from_arrays(np.arange(0, len(entries) + 1, FACTORS), entries)
        offsets = np.append(0, np.cumsum(has_matrix * LATENTS))
        columns = {
            "run_id": [run.run_id for run in runs for _ in names],
            "result_attempt_id": [attempt_id] * len(values),
            "variant": [each.variant for each in variants] * len(runs),
            "version": [each.version for each in variants] * len(runs),
            "settings": self.settings * len(runs),
            "representation": kinds * len(runs),
            "metric": names * len(runs),
            "value": pa.array(values, mask=undefined),
            "reason": ["every latent is constant" if each else None for each in undefined],
            "matrix_name": matrix_names,
            "matrix": pa.ListArray.from_arrays(offsets, latents, mask=pa.array(~has_matrix)),
            "peer_attempt_ids": [[]] * len(values),
        }
        assert list(columns) == list(records.ScoreRow.model_fields)
        now = records.now()
        path = (
            records.work_folder(self.workspace)
            / f"{now:%Y%m%dT%H%M%S%f}-{self.number}.scores.parquet"
        )
        header = {"created_at": now.isoformat(), "attempt_id": attempt_id}
        write_parquet(path, pa.table(columns), header)

    def _shared_files(self, dataset: str) -> dict[str, StoredFile]:
        random, rows = np.random.default_rng(1), TABLE_TRAIN_ROWS + TABLE_TEST_ROWS
        factors = random.integers(10, size=(FACTORS, rows))
        means = random.normal(0, 0.1, (LATENTS, FACTORS)) @ factors
        means += random.normal(0, 0.3, means.shape)
        table = {f"factor_{i}": column for i, column in enumerate(factors)}
        table |= {f"mean_{i}": column.astype("f4") for i, column in enumerate(means)}
        table |= {f"logvar_{i}": random.normal(-3, 0.1, rows).astype("f4") for i in range(LATENTS)}
        table["split"] = np.repeat(["train", "test"], [TABLE_TRAIN_ROWS, TABLE_TEST_ROWS])
        header = {"factor_names": list("abcdef"), "factor_sizes": [10] * FACTORS}
        steps = np.arange(1, 201) * 1500
        curves = {"step": steps} | dict.fromkeys(TERMS, (100 + 1e6 / steps).astype("f4"))
        folder = self.originals / dataset
        write_parquet(folder / REPRESENTATION, pa.table(table), header)
        write_parquet(folder / CURVES, pa.table(curves), use_dictionary=False)
        return {name: StoredFile.of(folder / name) for name in (CURVES, REPRESENTATION)}


def build_study(workspace: Workspace, seeds: int, first_release: bool, number: int) -> None:
    name = f"{STUDY}-{number}" if number else STUDY
    own_seeds = list(range(number * seeds, (number + 1) * seeds))
    study = load_study(STUDY, [f"name={name}", f"seeds={own_seeds}"])
    with patch("os.fsync", lambda _: None):
        plan = plan_study(study, workspace.root / "data")
        gc.freeze()  # else the collector of garbage walks through the plan again and again
        Builder(workspace, plan, number, first_release).build()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("seeds", type=int)
    parser.add_argument("--studies", type=int, default=1)
    parser.add_argument("--first-release", action="store_true", help="run.json as it wrote it")
    options = parser.parse_args()
    workspace = Workspace.locate(options.folder)
    if workspace.root.exists():
        sys.exit(f"{workspace.root} exists. Name a new folder.")
    workspace.create()
    for prefix in range(256):
        (workspace.runs / f"{prefix:02x}").mkdir(parents=True)
    build = partial(build_study, workspace, options.seeds, options.first_release)
    with ProcessPoolExecutor(min(options.studies, os.cpu_count() or 1)) as workers:
        list(workers.map(build, range(options.studies)))


if __name__ == "__main__":
    main()
