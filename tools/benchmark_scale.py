"""Time and memory of the commands, on the study locatello2019 with made-up results, at two sizes.

python tools/benchmark_scale.py DIR [--seeds 50 500] [--postgres URL] [--only status query]
    [--against PYTHON] [--studies 10] [--first-release]

DIR keeps the workspaces and the figures, so that a command can be measured again on its own.
With --against, the disbench of another Python is measured on the same files, with its own database.
On the PostgreSQL server, databases named disbench_scale_* are made and replaced.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import NamedTuple

import psutil

STUDY, RUNS_PER_SEED = "locatello2019", 252
FIRST_COLLECT, OTHER = "first collect", "other_"
EVERY_SCORE = "SELECT study, run_id, representation, metric, value, reason FROM results"
TOOLS = Path(__file__).parent


class Command(NamedTuple):
    arguments: list[str]
    status: int = 0
    sized: bool = True  # False if it opens no workspace
    repeats: int = 1


class Size(NamedTuple):
    seeds: int
    studies: int
    first_release: bool  # the format of its results

    @property
    def name(self) -> str:
        return (
            f"{self.seeds}" + f"x{self.studies}" * (self.studies > 1) + "_v1" * self.first_release
        )

    @property
    def runs(self) -> int:
        return self.seeds * self.studies * RUNS_PER_SEED


class Program(NamedTuple):
    python: str
    prefix: str = ""  # of its figures and its databases


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_bytes: int


def commands(folder: Path, seeds: int) -> dict[str, Command]:
    page = (TOOLS.parent / "docs/reference/sql.md").read_text().replace("my-study", STUDY)
    queries = re.findall(r"^-- (.*?)\n(.*?);$", page, re.MULTILINE | re.DOTALL)
    too_many = ["plan", STUDY, "--set", "seeds=1000000"]
    return {
        "--help": Command(["--help"], sized=False, repeats=3),
        "refusal: 252 million runs": Command(too_many, status=2, sized=False),
        "refusal: alias bomb": Command(["plan", str(folder / "bomb.yaml")], status=2, sized=False),
        FIRST_COLLECT: Command(["collect"]),
        "collect, nothing new": Command(["collect"], repeats=3),
        "status": Command(["status", STUDY], repeats=3),
        "plan": Command(["plan", STUDY, "--set", f"seeds={seeds}"]),
        **{f"query: {title}": Command(["sql", query]) for title, query in queries},
        **{
            f"every score as {each}": Command(["sql", EVERY_SCORE, "--format", each])
            for each in ("csv", "json", "parquet")
        },
        "report": Command(["report", STUDY]),
    }


def write_bomb(path: Path) -> None:
    """A billion values, if it were written out."""
    levels = [f"l{n}: &l{n} [{', '.join([f'*l{n - 1}'] * 10)}]" for n in range(1, 10)]
    path.write_text("\n".join(["l0: &l0 x", *levels]))


def kept_workspace(folder: Path, size: Size) -> Path:
    workspace, draft = folder / f"seeds-{size.name}", folder / f"seeds-{size.name}.part"
    if not workspace.exists():
        print(f"Building {workspace}", file=sys.stderr)
        shutil.rmtree(draft, ignore_errors=True)
        # In a process of its own, since a child's peak memory starts from its parent's.
        line = [sys.executable, TOOLS / "benchmark_scale_workspace.py", draft, str(size.seeds)]
        line += [f"--studies={size.studies}", *["--first-release"] * size.first_release]
        subprocess.run(line, check=True)
        draft.rename(workspace)
    return workspace


def postgres_database(server: str, name: str, emptied: bool) -> str:
    import psycopg

    with psycopg.connect(server, autocommit=True) as db:
        if emptied:
            db.execute(f"DROP DATABASE IF EXISTS {name}")
        with suppress(psycopg.errors.DuplicateDatabase):
            db.execute(f"CREATE DATABASE {name}")
    return re.sub(r"(://[^/?]*)[^?]*", rf"\1/{name}", server, count=1)


def vacuum(url: str) -> None:
    """Now, since the server would otherwise do it while the next commands are measured."""
    import psycopg

    with psycopg.connect(url, autocommit=True) as db:
        db.execute("VACUUM ANALYZE")


def measure(program: Program, command: Command, environment: dict[str, str]) -> Cost | None:
    """One run of the command, in a fresh process. None if the other program cannot do it."""
    line = [program.python, "-P", "-m", "disbench", *command.arguments]
    ended, peaks = threading.Event(), []
    with tempfile.TemporaryFile("w+") as messages:
        started = time.monotonic()
        child = subprocess.Popen(line, env=environment, stdout=subprocess.DEVNULL, stderr=messages)
        threading.Thread(target=watch_workers, args=(child.pid, ended, peaks), daemon=True).start()
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.monotonic() - started
        ended.set()
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode != command.status:
            messages.seek(0)
            problem = f"{command.arguments} ended with {child.returncode}:\n{messages.read()}"
            if not program.prefix:
                sys.exit(problem)
            print(problem, file=sys.stderr)
            return None
    return Cost(seconds, usage.ru_utime + usage.ru_stime, max([usage.ru_maxrss * 1024, *peaks]))


def watch_workers(pid: int, ended: threading.Event, peaks: list[int]) -> None:
    """The memory of a process and its workers together, counting the pages they share once."""
    while not ended.wait(1):
        with suppress(psutil.Error):
            main = psutil.Process(pid)
            if workers := main.children():
                peaks.append(sum(each.memory_full_info().pss for each in [main, *workers]))


def prepare(
    program: Program, folder: Path, size: Size, server: str | None, emptied: bool
) -> dict[str, str]:
    """The environment that names a workspace and its database, which is empty or filled."""
    name = f"disbench_scale_{program.prefix}{size.name}"
    file = folder / f"{name}.sqlite"
    environment = plain_environment() | {
        "DISBENCH_WORKSPACE": str(kept_workspace(folder, size)),
        "DISBENCH_DB": postgres_database(server, name, emptied) if server else f"sqlite:///{file}",
    }
    if not emptied:
        measure(program, Command(["sql", "SELECT 1"]), environment)
    elif not server:
        file.unlink(missing_ok=True)
    return environment


def plain_environment() -> dict[str, str]:
    """Without the user's settings, and with compiled modules, as an installed package has."""
    dropped = ("DISBENCH_", "PYTHONDONTWRITEBYTECODE")
    return {key: value for key, value in os.environ.items() if not key.startswith(dropped)}


def median_cost(program: Program, command: Command, environment: dict[str, str]) -> Cost | None:
    costs = [measure(program, command, environment) for _ in range(command.repeats)]
    return sorted(filter(None, costs))[len(costs) // 2] if all(costs) else None


def cells(cost: Cost | None) -> list[str]:
    if cost is None:
        return ["", "", ""]
    times = [f"{each:.{2 if each < 1 else 1 if each < 100 else 0}f}" for each in cost[:2]]
    return [*times, f"{cost.peak_bytes / 1e6:,.0f}"]


def ratios(first: Cost | None, second: Cost | None) -> list[str]:
    if not (first and second):
        return ["", "", ""]
    return [f"{b / a:.1f}×" for a, b in zip(first, second, strict=True)]


def print_tables(costs: dict[str, Cost], known: dict[str, Command], sizes: list[Size]) -> None:
    def table(header: list[str], rows: list[list[str]]) -> None:
        if rows := [row for row in rows if any(row[1:])]:
            lines = [" | ".join(row) for row in (header, ["---"] * len(header), *rows)]
            print("".join(f"| {line} |\n" for line in lines))

    table(["Command", "s", "CPU s", "MB"], [[name, *cells(costs.get(name))] for name in known])
    for database in ("SQLite", "PostgreSQL"):
        header, rows = [database], []
        for size in sizes:
            header += [f"{size.runs:,} runs: s", "CPU s", "MB"]
        for name in known:
            found = [costs.get(f"{database}/{size.name}/{name}") for size in sizes]
            growth = ratios(found[0] if len(found) > 1 else None, found[-1])
            rows.append([name, *(cell for cost in found for cell in cells(cost)), *growth])
        table([*header, "Growth: s", "CPU s", "MB"], rows)
        for size in sizes:
            header, rows = [f"{database}, {size.runs:,} runs"], []
            for title in ("The other", "This", "The other over this"):
                header += [f"{title}: s", "CPU s", "MB"]
            for name in known:
                key = f"{database}/{size.name}/{name}"
                if other := costs.get(OTHER + key):
                    this = costs.get(key)
                    rows.append([name, *cells(other), *cells(this), *ratios(this, other)])
            table(header, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[50, 500], help="252 runs each")
    parser.add_argument(
        "--studies", type=int, nargs="+", default=[1], help="several are measured without `report`"
    )
    parser.add_argument("--first-release", action="store_true", help="results in its format")
    parser.add_argument("--against", metavar="PYTHON", help="one that has another disbench")
    parser.add_argument("--postgres", metavar="URL", help="a server on which to make databases")
    parser.add_argument("--no-sqlite", action="store_true")
    parser.add_argument(
        "--only", nargs="*", metavar="START", help="of commands' names; none prints the kept table"
    )
    options = parser.parse_args()
    folder = options.folder.resolve()
    known, starts = commands(folder, 1), ("",) if options.only is None else tuple(options.only)
    for start in starts:
        if not any(name.lstrip("-").startswith(start) for name in known):
            parser.error(f"no command's name starts with {start!r}: {'; '.join(known)}")
    folder.mkdir(parents=True, exist_ok=True)
    write_bomb(folder / "bomb.yaml")
    kept = folder / "costs.json"
    stored = json.loads(kept.read_text()) if kept.exists() else {}
    costs = {key: Cost(*cost) for key, cost in stored.items()}

    def keep(key: str, cost: Cost | None) -> None:
        if cost:
            print(key, *cells(cost), file=sys.stderr)
            costs[key] = cost
            kept.write_text(json.dumps(costs, indent=1))

    servers: dict[str, str | None] = {} if options.no_sqlite else {"SQLite": None}
    servers |= {"PostgreSQL": options.postgres} if options.postgres else {}
    chosen = [name for name in known if name.lstrip("-").startswith(starts)]
    sized = [name for name in chosen if known[name].sized]
    sizes = [Size(*each, options.first_release) for each in product(options.seeds, options.studies)]
    programs = [Program(sys.executable)]
    programs += [Program(options.against, OTHER)] if options.against else []
    for name in (name for name in chosen if name not in sized):
        keep(name, median_cost(programs[0], known[name], plain_environment()))
    for (database, server), size, program in product(servers.items(), sizes, programs):
        if names := [name for name in sized if name != "report" or size.studies == 1]:
            environment = prepare(program, folder, size, server, emptied=FIRST_COLLECT in names)
        for name in names:
            cost = median_cost(program, commands(folder, size.seeds)[name], environment)
            keep(f"{program.prefix}{database}/{size.name}/{name}", cost)
            if server and name == FIRST_COLLECT:
                vacuum(environment["DISBENCH_DB"])
    print_tables(costs, known, sizes)


if __name__ == "__main__":
    main()
