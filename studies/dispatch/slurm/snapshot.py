"""code/<hash>/disbench/: the copy of the package that a sweep's jobs import."""

import hashlib
import importlib.util
import shutil
from pathlib import Path

from disbench.storage.workspace.files import is_there, token, writing
from disbench.storage.workspace.folder import Workspace

SUPERVISOR = "disbench/studies/job/supervisor.py"
# In a checkout these lie in separate folders.
_PACKAGES = ("", ".benchmark", ".reports", ".storage", ".studies")


def package_files() -> dict[str, bytes]:
    """The source and data files, by their path in a wheel."""
    files = {}
    for package in (f"disbench{suffix}" for suffix in _PACKAGES):
        spec = importlib.util.find_spec(package)
        assert spec and spec.origin
        folder = Path(spec.origin).parent
        for path in folder.rglob("*"):
            parts = path.relative_to(folder).parts
            if path.is_file() and not any(part.startswith((".", "__pycache__")) for part in parts):
                files["/".join([*package.split("."), *parts])] = path.read_bytes()
    return dict(sorted(files.items()))


def code_hash(files: dict[str, bytes]) -> str:
    digest = hashlib.sha256()
    for name, content in files.items():
        digest.update(f"{name}\0{len(content)}\0".encode() + content)
    return digest.hexdigest()[:12]


def has_supervisor(workspace: Workspace, code: str) -> bool:
    """The copy that an older sweep runs can do only one job in an allocation, on one GPU."""
    return is_there(workspace.code(code) / SUPERVISOR)


def take_snapshot(workspace: Workspace) -> str:
    """Returns its hash. Call it under the lease."""
    files = package_files()
    target = workspace.code(code_hash(files))
    if not is_there(target):
        draft = target.with_name(f".{token()}")
        try:
            for name, content in files.items():
                with writing(draft / name) as file:
                    file.write(content)
            draft.rename(target)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
    return target.name
