"""Files that cannot be loaded, and files that are merely unusual."""

import pytest

from disbench.benchmark.errors import InputError
from disbench.benchmark.methods.base import METHODS
from disbench.studies.plugins.fingerprints import code_fingerprint
from disbench.studies.plugins.loading import PluginFile, activate, describe_use
from support.plugins import EXAMPLES, place_of, write_example
from support.studies import tiny_plan

STRENGTH = 'strength = "beta"'
# Example, a text, its replacement, and what the message says.
UNLOADABLE = {
    "import": ("warm_up", "from disb", "import absent_one\nfrom disb", "line 1: import absent_one"),
    "syntax": ("warm_up", "(Method):", "(Method)", "line 5"),
    "exit": ("warm_up", "@register", "raise SystemExit\n@register", "line 4: raise SystemExit"),
    "nothing": ("warm_up", "@register\n", "", "registers nothing"),
    "no component": ("warm_up", "(Method)", "", "subclass of Method"),
    "shipped name": ("warm_up", '"warm_up_vae"', '"beta_vae"', "'beta_vae' is taken"),
    "bad name": ("warm_up", '"warm_up_vae"', '"../x"', "lower-case letters"),
    "typed name": ("warm_up", "name =", "name: str =", "Leave the type out: name = 'warm_up_vae'"),
    "typed version": ("warm_up", "warm_up: int", "version: int", "Leave the type out: version"),
    "typed strength": ("warm_up", "strength =", "strength: str =", "Leave the type out"),
    "untyped setting": ("warm_up", "beta: float", "beta", "Give each setting a type"),
    "untyped override": ("tanh_mlp", "units: int", "latent_dim", "Repeat the setting's type"),
    "no strength": ("warm_up", STRENGTH, "", f"names no strength.*{STRENGTH}"),
    "unknown strength": ("warm_up", STRENGTH, 'strength = "b"', "has no setting 'b'"),
    "whole strength": ("warm_up", "beta: float", "beta: int", "must be a float"),
    "abstract": ("warm_up", "def losses", "def loss", "lacks `losses`"),
    "list": ("warm_up", "int = 10", "tuple[int, ...] | None = None", "holds several values"),
    "hides a hook": ("warm_up", "warm_up: int", "weight_decay: int", "Rename it"),
    "no tuple": ("correlation", '_correlation",)', '_correlation")', "Give a tuple"),
    "taken score": ("correlation", '"best_correlation"', '"kl"', "belongs to the metric elbo"),
    "named as a score": ("correlation", '= "correlation"', '= "kl"', "belongs to the metric elbo"),
    "joins protocol": ("correlation", "scores =", "in_protocol = True\n    scores =", "may not"),
}


def load(*paths):
    return activate([PluginFile.read(path) for path in paths])


@pytest.mark.parametrize(("name", "old", "new", "message"), UNLOADABLE.values(), ids=UNLOADABLE)
def test_an_unloadable_file_is_explained(tmp_path, name, old, new, message):
    with pytest.raises(InputError, match=message):
        load(write_example(tmp_path, name, {old: new}))


def test_a_failure_takes_back_what_the_file_had_registered(tmp_path):
    path = write_example(tmp_path, "warm_up", {"weight=weight)\n": "weight=weight)\n1 / 0\n"})
    with pytest.raises(InputError, match="ZeroDivisionError") as refusal:
        load(path)
    assert place_of(path, "1 / 0") in str(refusal.value)
    assert "warm_up_vae" not in METHODS.all()


@pytest.mark.parametrize(
    ("name", "edits", "message"),
    [
        ("warm_up", {"= 10": "= 11"}, "is taken by .*warm_up.py"),
        ("correlation", {'= "correlation"': '= "other"'}, "belongs to the metric correlation"),
    ],
)
def test_two_files_cannot_share_a_name_even_if_each_has_run_before(tmp_path, name, edits, message):
    (tmp_path / "other").mkdir()
    paths = [write_example(tmp_path, name), write_example(tmp_path / "other", name, edits)]
    for path in paths:
        load(path)
    with pytest.raises(InputError, match=message):
        load(*paths)


def test_a_missing_file_and_an_import_of_a_neighbour_are_explained(tmp_path):
    with pytest.raises(InputError, match="there is no plug-in file"):
        tiny_plan(plugins=[str(tmp_path / "absent.py")])
    (tmp_path / "beside.py").touch()
    with pytest.raises(InputError, match="A plug-in is one file"):
        load(write_example(tmp_path, "warm_up", {"from disb": "import beside\nfrom disb"}))


def test_a_study_sees_only_its_own_files(tmp_path):
    load(write_example(tmp_path, "warm_up"))
    with pytest.raises(InputError, match="unknown method 'warm_up_vae'"):
        tiny_plan(methods=["warm_up_vae"])


def test_a_byte_order_mark_and_windows_line_ends_change_nothing(tmp_path):
    windows = tmp_path / "my method (new).py"
    windows.write_text(EXAMPLES["warm_up"], encoding="utf-8-sig", newline="\r\n")
    plain, other = (describe_use(*load(p)) for p in (write_example(tmp_path, "warm_up"), windows))
    assert plain.fingerprint == other.fingerprint and plain.source != other.source


SOURCE = '''
import math, os
SCALE, TABLE = 2, {}
LIMIT = 5
def helper(x): return x * LIMIT
def listed(f): TABLE["f"] = f
@listed
def indirect(): return 7
class Mine:
    """Words."""
    citation = "Me"
    def f(self): return helper(math.pi) * SCALE * TABLE["f"]()  # why
class Neighbour:
    def f(self): return 11
if __name__ == "__main__":
    print(13)
'''


@pytest.mark.parametrize(
    ("old", "new", "counts"),
    [
        ("math.pi", "math.e", True),
        ("x * LIMIT", "x + LIMIT", True),
        ("LIMIT = 5", "LIMIT = 6", True),
        ("= 2, {}", "= 3, {}", True),
        ("return 7", "return 8", True),
        ("import math,", "import cmath as math,", True),
        ("class Neighbour", "math.pi = 3\nclass Neighbour", True),
        ("Words.", "Other words.", False),
        ('"Me"', '"You"', False),
        ("# why", "# because", False),
        ("x * LIMIT", "(x*LIMIT)", False),
        ("return 11", "return 12", False),
        (", os", ", sys", False),
        ("LIMIT = 5", "LIMIT = 5\nimport math", False),
        ("print(13)", "print(14)", False),
    ],
)
def test_a_fingerprint_covers_the_code_that_the_class_reaches(old, new, counts):
    before, after = (
        code_fingerprint(s.encode(), "Mine") for s in (SOURCE, SOURCE.replace(old, new))
    )
    assert old in SOURCE and (before != after) == counts
