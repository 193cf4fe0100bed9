"""What releases have promised. `PYTHONPATH=tests python -m support.released` adds today's."""

import inspect
import json
import os
import re
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import typer

import disbench
import disbench.plugin
from disbench.benchmark.datasets.base import DATASETS
from disbench.benchmark.errors import InputError
from disbench.benchmark.methods.base import METHODS
from disbench.benchmark.networks.base import ARCHITECTURES
from disbench.benchmark.priors.base import PRIORS
from disbench.benchmark.run import Training
from disbench.benchmark.scoring.metric import METRICS
from disbench.benchmark.training import stack
from disbench.cli import app
from disbench.storage.workspace.files import FORMAT_VERSION, digest
from disbench.storage.workspace.folder import Workspace
from disbench.studies.dispatch.slurm.profile import Profile
from disbench.studies.job import training
from disbench.studies.launch import launch
from disbench.studies.planning.study_file import StudyFile
from support.studies import Inline, Killed, do_job, rows, run_inline, tiny_plan

RELEASED = Path(__file__).parents[1] / "released"
INTERFACE = RELEASED / "interface.txt"
# Seed 0 has finished, and seed 1 was killed after SAVED_STEPS of its 6 steps.
STUDY = {"methods": {"beta_vae": {"beta": 4}}, "metrics": ["mig", "gaussian_tc"]}
SAVED_STEPS = 3
VIEWS = ("results", "results_wide")


def python_names():
    for module in (disbench, disbench.plugin):
        for name in module.__all__:
            yield f"python {module.__name__}.{name}"
    for name in disbench.__all__:
        offered = getattr(disbench, name)
        if inspect.isfunction(offered):
            yield from arguments(name, offered)
        elif not issubclass(offered, Exception):
            for member, value in vars(offered).items():
                if not member.startswith("_"):
                    yield f"python {name}.{member}"
                    yield from arguments(f"{name}.{member}", value) if callable(value) else ()


def arguments(name, function):
    for place, each in enumerate(inspect.signature(function).parameters.values()):
        position = "keyword" if each.kind is each.KEYWORD_ONLY else place
        if each.name != "self":
            yield f"python {name}({position}: {each.name})"


def commands(command, path):
    for parameter in command.params:
        yield from (f"{path} {flag}" for flag in parameter.opts if flag.startswith("-"))
    for name, child in getattr(command, "commands", {}).items():
        yield f"{path} {name}"
        yield from commands(child, f"{path} {name}")


def settings():
    """Each key, and a hash of what a component's defaults add to an id."""
    kinds = {"study": StudyFile, "training": Training, "profile": Profile}
    for registry in (DATASETS, METHODS, ARCHITECTURES, PRIORS, METRICS):
        for name, component in registry.all().items():
            kinds[f"{registry.kind} {name}"] = component
            with suppress(InputError):  # it has a required setting
                defaults = digest(component.parse({}, "").identity())
                yield f"{registry.kind} {name} defaults {defaults}"
    for kind, model in kinds.items():
        yield from (f"{kind}: {field.alias or key}" for key, field in model.model_fields.items())


def sql_names(workspace):
    page = (RELEASED.parents[1] / "docs/reference/sql.md").read_text()
    for table, listed in re.findall(r"^\| `(\w+)` \|(.*)", page, re.MULTILINE):
        columns = disbench.query(f"SELECT * FROM {table} LIMIT 0", workspace.root).columns
        public = [name for name in columns if table in VIEWS or f"`{name}`" in listed]
        yield from (f"sql {table}.{name}" for name in public)


def interface(workspace):
    command = typer.main.get_command(app)
    return {*python_names(), *commands(command, "disbench"), *settings(), *sql_names(workspace)}


def stored_scores(workspace):
    query = "SELECT study, run_id, representation, metric, value FROM results ORDER BY 1, 2, 3, 4"
    return [list(row) for row in rows(workspace, query)]


def write_workspace(workspace):
    run_inline(workspace, **STUDY, seeds=1)
    target, update = Inline(hold=True), stack.Stack.update
    launch(tiny_plan(**STUDY), workspace, target, retry=True).advance()

    def dying(self):
        if self.step == SAVED_STEPS:
            raise Killed
        return update(self)

    with patch.object(stack.Stack, "update", dying), suppress(Killed):
        do_job(target.held[0])
    launch(tiny_plan(**STUDY, seeds=1), workspace, Inline(hold=True), retry=False).advance()


def write_archive(workspace, path):
    def anonymous(member):
        member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
        return member

    (workspace.root / "expected.json").write_text(json.dumps(stored_scores(workspace)))
    with tarfile.open(path, "w:xz") as archive:
        archive.add(workspace.root, "workspace", filter=anonymous)


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as folder,
        patch("socket.gethostname", lambda: "node"),
        patch.object(stack, "_BURST_SECONDS", 0),
        patch.object(training, "_MAX_SAVING_SHARE", 1e9),
    ):
        os.environ.pop("DISBENCH_DB", None)
        os.environ |= {"DISBENCH_DATA": f"{folder}/data", "DISBENCH_CHECKPOINT_SECONDS": "1e-9"}
        made = Workspace.locate(f"{folder}/workspace")
        write_workspace(made)
        if not (archive := RELEASED / f"workspace-{FORMAT_VERSION}.tar.xz").exists():
            write_archive(made, archive)
        promised = set(INTERFACE.read_text().splitlines()) if INTERFACE.exists() else set()
        INTERFACE.write_text("".join(f"{line}\n" for line in sorted(promised | interface(made))))
