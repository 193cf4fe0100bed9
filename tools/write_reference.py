"""Writes the manual's pages on commands and components from the code.

python tools/write_reference.py [FOLDER]
"""

import inspect
import json
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import typer

from disbench.benchmark.components import Component, Settings
from disbench.benchmark.methods.base import METHODS
from disbench.benchmark.networks.base import Architecture
from disbench.benchmark.registries import REGISTRIES
from disbench.benchmark.run import Training
from disbench.benchmark.scoring.metric import METRICS
from disbench.cli import app
from disbench.studies.plugins.declarations import declarations_of

FOLDER = Path(__file__).parents[1] / "docs" / "reference"
NOTICE = "<!-- Written by `python tools/write_reference.py`. Edit the code, not this page. -->"
BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
TYPES = {"integer": "whole number", "boolean": "`true` or `false`", "string": "text"}
DIRECTIONS = {True: "higher", False: "lower", None: ""}


def table(header: list[str], rows: Iterable[Iterable[str]]) -> Iterator[str]:
    """Yields the table, or nothing if it has no rows."""
    if body := [[cell.replace("|", r"\|") for cell in row] for row in rows]:
        lines = [header, ["---"] * len(header), *body]
        yield "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def prose(text: str) -> str:
    """Keeps Markdown from taking `*` and `<` for markup, except inside backticks."""
    parts = inspect.cleandoc(text).split("`")
    parts[::2] = [part.replace("*", r"\*").replace("<", r"\<") for part in parts[::2]]
    return "`".join(parts)


def leaves(context: typer.Context) -> Iterator[typer.Context]:
    """A context for each command that has no commands below it."""
    for name, command in getattr(context.command, "commands", {}).items():
        child = typer.Context(command, parent=context, info_name=name)
        yield from leaves(child) if hasattr(command, "commands") else [child]


def commands_page() -> Iterator[str]:
    yield "# Commands"
    yield (
        "Each command prints its part of this page with `--help`. Each also takes "
        "`--workspace DIR`, which says where results are kept. "
        "[Command-line conventions](command-line.md) has the exit status, "
        "the environment variables and the fields of the JSON output."
    )
    root = typer.Context(typer.main.get_command(app), info_name="disbench")
    found = {each.command_path.removeprefix("disbench "): each for each in leaves(root)}
    yield from table(
        ["Command", "What it does"],
        (
            [f"[`{name}`](#{name.replace(' ', '-')})", prose(each.command.get_short_help_str(999))]
            for name, each in found.items()
        ),
    )
    for name, context in found.items():
        command = context.command
        arguments = [each.metavar for each in command.params if each.param_type_name == "argument"]
        yield f"## `{name}`"
        yield f"```text\n{' '.join([context.command_path, *arguments])}\n```"
        yield prose(command.help or "")
        yield from table(["Argument or option", "Meaning"], parameters(context))


def parameters(context: typer.Context) -> Iterator[list[str]]:
    for each in context.command.params:
        if (record := each.get_help_record(context)) and "--workspace" not in each.opts:
            name = each.metavar if each.param_type_name == "argument" else record[0]
            yield [f"`{name}`", " ".join(prose(record[1]).split())]


def number(value: float) -> str:
    return f"{int(value):,}" if value == int(value) else f"{value:g}"


def allowed(schema: Mapping[str, Any]) -> str:
    """The values that a setting's JSON schema allows."""
    if "anyOf" in schema:
        return ", or ".join(allowed(each) for each in schema["anyOf"] if each.get("type") != "null")
    if choices := schema.get("enum") or [schema[key] for key in schema if key == "const"]:
        return ", ".join(f"`{choice}`" for choice in choices)
    if "minimum" in schema and "maximum" in schema:
        bounds = f"from {number(schema['minimum'])} to {number(schema['maximum'])}"
    else:
        bounds = " and ".join(
            f"{BOUNDS[key]} {number(schema[key])}" for key in BOUNDS if key in schema
        )
    return f"{TYPES.get(schema['type'], schema['type'])} {bounds}".strip()


def default(schema: Mapping[str, Any]) -> str:
    if "default" not in schema:
        return "required"
    value = schema["default"]
    if value in (None, ""):
        return "not set"
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def fields(kind: type[Settings]) -> dict[str, Any]:
    return dict(kind.model_json_schema()["properties"])


def settings(kind: type[Settings], shared: Mapping[str, Any]) -> Iterator[str]:
    """Leaves out a setting that is the same in `shared`."""
    own = {name: each for name, each in fields(kind).items() if each != shared.get(name)}
    rows = ([f"`{name}`", default(each), allowed(each)] for name, each in own.items())
    return table(["Setting", "Default", "Values"], rows)


def facts(component: type[Component]) -> Iterator[str]:
    declared = declarations_of([component])
    for method in declared.methods.values():
        yield f"Label: {method.label}"
        if not method.is_encoder:
            yield f"Strength: `{METHODS.get(component.name).strength}`"
        if method.supervision:
            yield f"Supervision: {method.supervision}"
    if declared.scores:
        yield "Scores: " + ", ".join(f"`{name}`" for name in declared.scores)
    if component.citation:
        yield f"Citation: {prose(component.citation)}"
    path = component.__module__.removeprefix("disbench.").replace(".", "/") + ".py"
    yield f"Code: [`{path}`](../../{path}), version {component.version}"


def span(low: float | None, high: float | None) -> str:
    if low is not None and high is not None:
        return f"{low:.3g} to {high:.3g}"
    return f"from {low:.3g}" if low is not None else f"up to {high:.3g}" if high is not None else ""


def scores() -> Iterator[str]:
    declared = declarations_of(METRICS.all().values())
    found = {name: declared.score(name) for name in declared.ordered_scores(declared.scores)}
    yield "## Scores"
    yield "Reports treat a score by its [kind](reports.md#kinds-of-score)."
    yield from table(
        ["Score", "Label", "Kind", "Range", "Better"],
        (
            [f"`{name}`", s.label, s.kind, span(*s.range), DIRECTIONS[s.higher_is_better]]
            for name, s in found.items()
        ),
    )


def components_page() -> Iterator[str]:
    yield "# Components"
    yield (
        "This page lists what a [study file](studies.md) can name, with each setting's default. "
        "The pages on [methods](methods.md), [priors](priors.md), [networks](networks.md), "
        "[datasets](datasets.md) and [metrics](metrics.md) say what the settings mean."
    )
    kinds = [f"{registry.kind}s" for registry in REGISTRIES] + ["scores", "training"]
    yield " · ".join(f"[{kind.capitalize()}](#{kind})" for kind in kinds)
    for registry in REGISTRIES:
        yield f"## {registry.kind.capitalize()}s"
        shared = {}
        if registry.kind == "architecture":
            yield "Every architecture has these settings, besides its own."
            yield from settings(Architecture, {})
            shared = fields(Architecture)
        for name, component in registry.all().items():
            yield f"### `{name}`"
            yield prose(component.__doc__ or "").partition("\n\n")[0]
            yield "\n".join(f"- {fact}" for fact in facts(component))
            yield from settings(component, shared)
    yield from scores()
    yield "## Training"
    yield from settings(Training, {})


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else FOLDER
    for page, blocks in {"commands": commands_page(), "components": components_page()}.items():
        (folder / f"{page}.md").write_text("\n\n".join([NOTICE, *blocks]) + "\n", encoding="utf-8")
