"""Writes a report into a folder that may hold the user's own files too."""

import hashlib
import os
import re
from pathlib import Path

from disbench.reports.render.staging import remove_leftovers, write_together

# Lists what reports wrote here, in the format of sha256sum.
MANIFEST = ".disbench-report"
ENTRY = re.compile(
    r"([0-9a-f]{64})  (index\.html|report\.pdf|queries\.sql|(?:figures|tables)/\w[\w.-]*)"
)

Entries = set[tuple[str, str]]  # digest and relative path


def write_files(out: Path, files: dict[str, bytes]) -> None:
    """Replaces an earlier report's files in the order given, once all the new ones are written."""
    earlier = _read_manifest(out)
    ours = {name for _, name in earlier}
    for name in files:
        if name not in ours and os.path.lexists(out / name):
            raise FileExistsError(
                f"{out / name} exists and is not part of an earlier report. "
                "Move it, or write the report to another folder."
            )
    current = {(_digest(content), name) for name, content in files.items()}
    remove_leftovers([out, out / "figures", out / "tables"])
    # Listed before they appear, so that an interruption leaves none unaccounted for.
    listed = {MANIFEST: _manifest(earlier | current)} | files
    write_together({out / name: content for name, content in listed.items()})
    for digest, name in earlier:
        # A file that the user has changed since is theirs.
        if name not in files and _is_unchanged(out / name, digest):
            (out / name).unlink(missing_ok=True)
    write_together({out / MANIFEST: _manifest(current)})


def written_files(out: Path) -> list[Path]:
    """The files here that reports wrote and the user has not changed since, and their manifest."""
    listed = ((digest, out / name) for digest, name in sorted(_read_manifest(out)))
    ours = [path for digest, path in listed if _is_unchanged(path, digest)]
    return [*ours, out / MANIFEST] if (out / MANIFEST).is_file() else []


def _is_unchanged(path: Path, digest: str) -> bool:
    return path.is_file() and _digest(path.read_bytes()) == digest


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _read_manifest(out: Path) -> Entries:
    try:
        lines = (out / MANIFEST).read_text("ascii", errors="replace").splitlines()
    except FileNotFoundError:
        return set()
    return {(entry[1], entry[2]) for line in lines if (entry := ENTRY.fullmatch(line))}


def _manifest(entries: Entries) -> bytes:
    return "".join(f"{digest}  {name}\n" for digest, name in sorted(entries)).encode()
