"""Time and memory of the commands, on the study locatello2019 with made-up results, at two sizes.

python tools/benchmark_scale.py DIR [--seeds 50 500] [--postgres URL] [--only status query]

DIR keeps the workspaces and the figures, so that a command can be measured again on its own.
On the PostgreSQL server, the databases disbench_scale_<seeds> are made and replaced.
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
FIRST_COLLECT = "first collect"
TOOLS = Path(__file__).parent


class Command(NamedTuple):
    arguments: list[str]
    status: int = 0
    sized: bool = True  # False if it opens no workspace
    repeats: int = 1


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
        "report": Command(["report", STUDY]),
    }


def write_bomb(path: Path) -> None:
    """A billion values, if it were written out."""
    levels = [f"l{n}: &l{n} [{', '.join([f'*l{n - 1}'] * 10)}]" for n in range(1, 10)]
    path.write_text("\n".join(["l0: &l0 x", *levels]))


def kept_workspace(folder: Path, seeds: int) -> Path:
    workspace, draft = folder / f"seeds-{seeds}", folder / f"seeds-{seeds}.part"
    if not workspace.exists():
        print(f"Building {workspace}", file=sys.stderr)
        shutil.rmtree(draft, ignore_errors=True)
        # In a process of its own, since a child's peak memory starts from its parent's.
        builder = TOOLS / "benchmark_scale_workspace.py"
        subprocess.run([sys.executable, builder, draft, str(seeds)], check=True)
        draft.rename(workspace)
    return workspace


def postgres_database(server: str, seeds: int, emptied: bool) -> str:
    import psycopg

    name = f"disbench_scale_{seeds}"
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


def measure(command: Command, environment: dict[str, str]) -> Cost:
    """One run of the command, in a fresh process."""
    line = [sys.executable, "-P", "-m", "disbench", *command.arguments]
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
            sys.exit(f"{command.arguments} ended with {child.returncode}:\n{messages.read()}")
    return Cost(seconds, usage.ru_utime + usage.ru_stime, max([usage.ru_maxrss * 1024, *peaks]))


def watch_workers(pid: int, ended: threading.Event, peaks: list[int]) -> None:
    """The memory of a process and its workers together, counting the pages they share once."""
    while not ended.wait(1):
        with suppress(psutil.Error):
            main = psutil.Process(pid)
            if workers := main.children():
                peaks.append(sum(each.memory_full_info().pss for each in [main, *workers]))


def prepare(folder: Path, seeds: int, server: str | None, emptied: bool) -> dict[str, str]:
    """The environment that names a workspace and its database, which is empty or filled."""
    workspace = kept_workspace(folder, seeds)
    environment = plain_environment() | {"DISBENCH_WORKSPACE": str(workspace)}
    if server:
        environment["DISBENCH_DB"] = postgres_database(server, seeds, emptied)
    elif emptied:
        (workspace / "disbench.sqlite").unlink(missing_ok=True)
    if not emptied:
        measure(Command(["sql", "SELECT 1"]), environment)
    return environment


def plain_environment() -> dict[str, str]:
    """Without the user's settings, and with compiled modules, as an installed package has."""
    dropped = ("DISBENCH_", "PYTHONDONTWRITEBYTECODE")
    return {key: value for key, value in os.environ.items() if not key.startswith(dropped)}


def median_cost(command: Command, environment: dict[str, str]) -> Cost:
    costs = sorted(measure(command, environment) for _ in range(command.repeats))
    return costs[len(costs) // 2]


def cells(cost: Cost | None) -> list[str]:
    if cost is None:
        return ["", "", ""]
    times = [f"{each:.{2 if each < 1 else 1 if each < 100 else 0}f}" for each in cost[:2]]
    return [*times, f"{cost.peak_bytes / 1e6:,.0f}"]


def print_tables(costs: dict[str, Cost], known: dict[str, Command], sizes: list[int]) -> None:
    def table(header: list[str], rows: list[list[str]]) -> None:
        if rows := [row for row in rows if any(row[1:])]:
            lines = [" | ".join(row) for row in (header, ["---"] * len(header), *rows)]
            print("".join(f"| {line} |\n" for line in lines))

    table(["Command", "s", "CPU s", "MB"], [[name, *cells(costs.get(name))] for name in known])
    for database in ("SQLite", "PostgreSQL"):
        header, rows = [database], []
        for seeds in sizes:
            header += [f"{seeds * RUNS_PER_SEED:,} runs: s", "CPU s", "MB"]
        for name in known:
            found = [costs.get(f"{database}/{seeds}/{name}") for seeds in sizes]
            growth = ["", "", ""]
            if len(found) > 1 and found[0] and found[-1]:
                growth = [f"{b / a:.1f}×" for a, b in zip(found[0], found[-1], strict=True)]
            rows.append([name, *(cell for cost in found for cell in cells(cost)), *growth])
        table([*header, "Growth: s", "CPU s", "MB"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[50, 500], help="252 runs each")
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

    def keep(key: str, cost: Cost) -> None:
        print(key, *cells(cost), file=sys.stderr)
        costs[key] = cost
        kept.write_text(json.dumps(costs, indent=1))

    servers: dict[str, str | None] = {} if options.no_sqlite else {"SQLite": None}
    servers |= {"PostgreSQL": options.postgres} if options.postgres else {}
    chosen = [name for name in known if name.lstrip("-").startswith(starts)]
    sized = [name for name in chosen if known[name].sized]
    for name in (name for name in chosen if name not in sized):
        keep(name, median_cost(known[name], plain_environment()))
    for (database, server), seeds in product(servers.items(), options.seeds if sized else ()):
        environment = prepare(folder, seeds, server, emptied=FIRST_COLLECT in sized)
        for name in sized:
            cost = median_cost(commands(folder, seeds)[name], environment)
            keep(f"{database}/{seeds}/{name}", cost)
            if server and name == FIRST_COLLECT:
                vacuum(environment["DISBENCH_DB"])
    print_tables(costs, known, options.seeds)


if __name__ == "__main__":
    main()
