import ast
import re
import subprocess
import sys

import pytest

import disbench
from disbench import api
from support import ROOT


def test_every_name_of_the_api_resolves_and_is_used_by_a_command():
    tree = ast.parse((ROOT / "app/api/__init__.py").read_text())
    (block,) = (node for node in tree.body if isinstance(node, ast.If))
    offered = {alias.asname or alias.name for line in block.body for alias in line.names}
    commands = "".join(path.read_text() for path in (ROOT / "app/cli").glob("*.py"))
    assert offered == set(re.findall(r"(?<![\w.])api\.(\w+)", commands))
    # Importing a module of the same name would replace the name with that module.
    assert not offered & {path.stem for path in (ROOT / "app/api").glob("*.py")}
    assert [name for name in offered if not callable(getattr(api, name))] == []


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="'disbench' has no attribute 'lode_run'"):
        _ = disbench.lode_run


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("import disbench", "typer pydantic numpy sqlalchemy"),
        ("import disbench.cli", "pydantic numpy sqlalchemy rich.console"),
        ("from disbench import score, score_encoder, load_run, query", "torch typer"),
    ],
)
def test_an_import_loads_no_more_than_it_needs(code, absent):
    program = f"import sys; {code}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-P", "-c", program], text=True).split()
    assert not set(absent.split()) & set(loaded)
