"""A hash of the code that one class of a file depends on. Comments and layout stay out."""

import ast
import functools
import hashlib
from collections import Counter
from collections.abc import Iterable

Attributes = frozenset[tuple[str, str]]  # (class, attribute)

_DEFINITIONS = (ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)
_IMPORTS = (ast.Import, ast.ImportFrom)
_BY_TEXT = {"globals", "eval", "exec"}  # these reach a name without spelling it


@functools.lru_cache(maxsize=256)
def code_fingerprint(source: bytes, class_name: str, declarations: Attributes = frozenset()) -> str:
    """Covers the class, the file's names that it reaches, and every statement that defines none.

    `declarations` are left out, unless that code reads them and so may compute with them.
    """
    read = attributes_read(source, class_name, declarations)
    unread = frozenset(each for each in declarations if each[1] not in read)
    code = "\n".join(_lines(_reached(source, class_name, unread)))
    return hashlib.sha256(code.encode(errors="backslashreplace")).hexdigest()[:20]


@functools.lru_cache(maxsize=256)
def attributes_read(source: bytes, class_name: str, without: Attributes = frozenset()) -> set[str]:
    """The x of each `something.x` in the code that the class reaches."""
    statements = _reached(source, class_name, without)
    nodes = [node for statement in statements for node in ast.walk(statement)]
    return {
        node.attr
        for node in nodes
        if isinstance(node, ast.Attribute)
        and isinstance(node.ctx, ast.Load)
        and not ast.unparse(node.value).endswith("dtype")  # NumPy's dtype.kind
    }


def _reached(source: bytes, class_name: str, without: Attributes) -> list[ast.stmt]:
    tree = _stripped(source, without)
    statements = [part for each in tree.body for part in _split_imports(each)]
    defined = [_defined_names(statement) for statement in statements]
    own = {name for s in statements if not isinstance(s, _IMPORTS) for name in _defined_names(s)}
    # Running the file's own code, as a decorator does, may change anything.
    defined = [set() if _runs(s) & own else ns for s, ns in zip(statements, defined, strict=True)]
    found = class_name in own
    wanted, kept = {class_name}, set[int]()
    while new := {
        index
        for index, names in enumerate(defined)
        if index not in kept and (names & wanted or not names or not found or wanted & _BY_TEXT)
    }:
        kept |= new
        wanted |= _names_in(statements[index] for index in new)
    return [statements[index] for index in sorted(kept)]


def _lines(statements: list[ast.stmt]) -> list[str]:
    """An import's place and repetition count only if something else binds its name too."""
    lines = [ast.unparse(statement) for statement in statements]
    distinct = dict(zip(lines, statements, strict=True))
    bindings = Counter(name for each in distinct.values() for name in _defined_names(each))
    movable = {
        line
        for line, each in distinct.items()
        if isinstance(each, _IMPORTS) and [bindings[n] for n in _defined_names(each)] == [1]
    }
    return [*sorted(movable), *(line for line in lines if line not in movable)]


def _names_in(trees: Iterable[ast.AST]) -> set[str]:
    return {node.id for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Name)}


def _runs(statement: ast.stmt) -> set[str]:
    """The names that a definition calls as the file is imported."""
    if isinstance(statement, _DEFINITIONS):
        return _names_in(statement.decorator_list)
    return _names_in(node.func for node in ast.walk(statement) if isinstance(node, ast.Call))


def _stripped(source: bytes, without: Attributes) -> ast.Module:
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, (ast.Module, *_DEFINITIONS)) and ast.get_docstring(node) is not None:
            node.body = node.body[1:]
        if isinstance(node, ast.ClassDef):
            idle = {"replayable", *(key for owner, key in without if owner == node.name)}
            node.body = [each for each in node.body if not _changes_no_number(each, idle)]
    tree.body = [each for each in tree.body if not _is_main_guard(each)]
    return tree


def _changes_no_number(statement: ast.stmt, idle: set[str]) -> bool:
    names = _defined_names(statement)
    is_idle = isinstance(statement, ast.Assign) and bool(names) and names <= idle
    return is_idle or names == {"citation"}


def _is_main_guard(statement: ast.stmt) -> bool:
    return (
        isinstance(statement, ast.If)
        and ast.unparse(statement.test) == "__name__ == '__main__'"
        and not statement.orelse
    )


def _split_imports(statement: ast.stmt) -> list[ast.stmt]:
    if isinstance(statement, ast.Import):
        return [ast.Import([alias]) for alias in statement.names]
    if isinstance(statement, ast.ImportFrom):
        return [ast.ImportFrom(statement.module, [a], statement.level) for a in statement.names]
    return [statement]


def _defined_names(statement: ast.stmt) -> set[str]:
    if isinstance(statement, _DEFINITIONS):
        return {statement.name}
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return {(a.asname or a.name).partition(".")[0] for a in statement.names} - {"*"}
    if isinstance(statement, ast.Assign | ast.AnnAssign):
        targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        names = [target.id for target in targets if isinstance(target, ast.Name)]
        return set(names) if len(names) == len(targets) else set()
    return set()
