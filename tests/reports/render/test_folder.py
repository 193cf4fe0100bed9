import hashlib
from pathlib import Path

import pytest

from disbench.reports.render.folder import MANIFEST, write_files


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != MANIFEST)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def test_rewriting_removes_stale_files_and_keeps_the_users(tmp_path):
    write_files(tmp_path, {"figures/old.png": b"1", "tables/edited.csv": b"1", "index.html": b"1"})
    users = {"figures/mine.png": b"a", "tables/edited.csv": b"b", "notes.txt": b"c"}
    for name, content in users.items():
        (tmp_path / name).write_bytes(content)
    write_files(tmp_path, {"index.html": b"2"})
    assert contents(tmp_path) == users | {"index.html": b"2"}


def test_a_users_file_is_never_overwritten(tmp_path):
    (tmp_path / "index.html").write_bytes(b"my site")
    with pytest.raises(FileExistsError, match="another folder"):
        write_files(tmp_path, {"figures/a.png": b"1", "index.html": b"1"})
    assert contents(tmp_path) == {"index.html": b"my site"}


def test_a_manifest_cannot_name_files_elsewhere(tmp_path):
    (tmp_path / "out/figures").mkdir(parents=True)
    (tmp_path / "thesis.tex").write_bytes(b"x")
    digest = hashlib.sha256(b"x").hexdigest()
    names = ["../thesis.tex", "figures/../../thesis.tex", tmp_path / "thesis.tex"]
    (tmp_path / "out" / MANIFEST).write_text("".join(f"{digest}  {name}\n" for name in names))
    write_files(tmp_path / "out", {"index.html": b"1"})
    assert (tmp_path / "thesis.tex").exists()


def test_an_interrupted_write_keeps_the_old_page_and_is_tidied_by_the_next(tmp_path, monkeypatch):
    write_files(tmp_path, {"figures/a.png": b"a", "index.html": b"first"})
    replace = Path.replace

    def stop_before_the_page(written, path):
        if written.read_bytes() == b"second":
            raise KeyboardInterrupt
        replace(written, path)

    monkeypatch.setattr(Path, "replace", stop_before_the_page)
    with pytest.raises(KeyboardInterrupt):
        write_files(tmp_path, {"figures/b.png": b"b", "index.html": b"second"})
    assert contents(tmp_path) == {
        "figures/a.png": b"a",
        "figures/b.png": b"b",
        "index.html": b"first",
    }

    write_files(tmp_path, {"index.html": b"third"})
    assert contents(tmp_path) == {"index.html": b"third"}
