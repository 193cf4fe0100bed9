"""Puts a bundle in its place, as a folder or a zip."""

import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from disbench.storage.errors import StorageError
from disbench.storage.exchange.bundles import layout
from disbench.storage.exchange.bundles.layout import RUNS, SCHEMAS
from disbench.storage.workspace.files import token, visible_names


def check_destination(out: Path) -> None:
    """An earlier bundle may be replaced, but nothing else."""
    ours = {layout.MANIFEST, layout.STUDY_FILE, *SCHEMAS}
    if out.suffix.lower() in (".tar", ".gz", ".tgz", ".xz", ".7z", ".parquet", ".csv"):
        raise StorageError(f"a bundle is a folder or a .zip, not {out.name}. Choose another --out.")
    if not out.exists():
        return
    if _is_zip(out) and zipfile.is_zipfile(out):
        with zipfile.ZipFile(out) as archive:
            names = set(archive.namelist())
    elif out.is_dir() and not _is_zip(out):
        names = set(visible_names(out))
    else:
        names = {out.name}
    if names and not {layout.MANIFEST, RUNS} <= names <= ours:
        raise StorageError(f"{out} holds something other than a bundle. Choose another --out.")


def _is_zip(out: Path) -> bool:
    return out.suffix.lower() == ".zip"


@contextmanager
def replacing(out: Path) -> Iterator[Path]:
    """A folder to write into. The manifest goes last, so a mix of two exports fails its checks."""
    draft = (out.parent if _is_zip(out) or not out.is_dir() else out) / f".{token()}.part"
    try:
        draft.mkdir(parents=True)
        yield draft
        names = sorted(visible_names(draft), key=lambda name: (name == layout.MANIFEST, name))
        if _is_zip(out):
            with zipfile.ZipFile(draft / ".zip", "w", zipfile.ZIP_DEFLATED) as archive:
                for name in names:  # Parquet is compressed already
                    kind = zipfile.ZIP_STORED if name in SCHEMAS else None
                    archive.write(draft / name, name, kind)
            (draft / ".zip").replace(out)
        elif out.is_dir():
            for name in set(visible_names(out)).difference(names):
                (out / name).unlink()
            for name in names:
                (draft / name).replace(out / name)
        else:
            draft.rename(out)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
