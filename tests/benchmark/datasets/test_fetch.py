"""Every download here comes from a loopback server that the test starts."""

import hashlib
import io
import os
from types import SimpleNamespace
from typing import ClassVar

import numpy as np
import pytest
from PIL import Image

from disbench.benchmark.datasets.base import DATASETS
from disbench.benchmark.datasets.importing import DownloadFailed, fetch_dataset, import_dataset
from disbench.benchmark.datasets.published.base import Download, Published
from disbench.benchmark.datasets.published.dsprites import DSprites, read_dsprites
from disbench.benchmark.datasets.published.overlays import Scream, ScreamDSprites
from disbench.benchmark.errors import InputError
from support.datasets import files_under, opened, pixels, small_arrays, write_npz
from support.mirror import reply, serving

IMAGES, LABELS = small_arrays()
FILE = write_npz(io.BytesIO(), IMAGES, LABELS).getvalue()
OTHER = write_npz(io.BytesIO(), 1 - IMAGES, LABELS).getvalue()
PATH, SCREAM = "/toy/toy.npz", "/scream/The_Scream.jpg"
INTERRUPTED = reply(FILE[:100], Content_Length=len(FILE))


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=lambda _: None))
    with serving() as running:
        monkeypatch.setenv("DISBENCH_MIRROR", f"{running.url}/")
        yield running


@pytest.fixture
def toy(server, monkeypatch):
    class Toy(Published):
        name = content = "toy"
        shape = (1, 8, 8)
        factor_sizes: ClassVar = dict(zip(DSprites.factor_sizes, (3, 2, 2, 2, 2), strict=True))
        downloads = (Download(f"{server.url}/publisher/toy.npz", hashlib.md5(FILE).hexdigest()),)

        @classmethod
        def read(cls, path):
            return read_dsprites(path / "toy.npz" if path.is_dir() else path)

    DATASETS.all()
    monkeypatch.setitem(DATASETS._classes, "toy", Toy)
    return Toy


def test_a_file_that_changed_with_its_host_is_taken_with_a_warning(toy, server, tmp_path, caplog):
    url, checksum, _ = toy.downloads[0]
    toy.downloads = (Download(url, None, former_md5=checksum),)
    (path := tmp_path / "toy.npz").write_bytes(FILE)
    import_dataset("toy", path, None, tmp_path / "same")
    assert not caplog.text

    server.scripts[PATH] = [reply(OTHER)]
    fetch(tmp_path / "changed")
    assert f"had {checksum} at the publisher's former host" in caplog.text
    assert np.array_equal(pixels(opened("toy", tmp_path / "changed")), 1 - IMAGES)

    (path := tmp_path / "mpi3d_real.npz").write_bytes(OTHER)
    with pytest.raises(InputError, match="is a file of mpi3d_real"):
        import_dataset("toy", path, None, tmp_path / "mixed up")


def fetch(folder, name="toy", progress=lambda *_: None):
    return fetch_dataset(name, folder, progress)


def painting():
    stream = io.BytesIO()
    Image.radial_gradient("L").resize((200, 256)).save(stream, "JPEG")
    return stream.getvalue()


def test_the_suite_has_a_loopback_mirror():
    assert os.environ["DISBENCH_MIRROR"].startswith("http://127.0.0.1:")


@pytest.mark.parametrize(
    "script",
    [
        [reply(FILE)],
        [reply(status=302, Location="/moved")],
        [INTERRUPTED, reply(status=503), reply(FILE)],
        [reply(FILE[:100], Content_Length=None), reply(FILE)],
    ],
)
def test_a_download_is_prepared_and_not_repeated(server, toy, tmp_path, script):
    server.scripts = {PATH: list(script), "/moved": [reply(FILE)]}
    reports = []
    fetch(tmp_path, progress=lambda *report: reports.append(report))
    assert reports[-1] == ("toy.npz", len(FILE), len(FILE))
    np.testing.assert_array_equal(pixels(opened("toy", tmp_path)), IMAGES)
    assert files_under(tmp_path / "downloads") == ["toy/toy.npz"]
    server.asked.clear()
    assert fetch(tmp_path)[0].was_present
    assert server.asked == []


@pytest.mark.parametrize(
    ("answer", "message", "attempts"),
    [
        (INTERRUPTED, "Connection broken", 3),
        (reply(status=404), "404 .* Not Found", 3),
        (reply(b"\n<!DOCTYPE html><title>Log in</title>"), "does not match the known hash", 3),
        (reply(OTHER), f"but got {hashlib.md5(OTHER).hexdigest()}", 3),
        (reply(), "does not match the known hash", 3),
        (reply(status=302, Location=PATH), "redirects", 3 * 31),
    ],
)
def test_a_failure_leaves_nothing_and_tells_the_way_round(
    server, toy, tmp_path, answer, message, attempts
):
    server.scripts = {PATH: [answer]}
    with pytest.raises(DownloadFailed, match=message) as failure:
        fetch(tmp_path)
    assert f"\n  {toy.downloads[0].url}\n" in str(failure.value)
    assert str(failure.value).endswith("disbench data import toy FOLDER")
    assert (server.asked, files_under(tmp_path)) == ([PATH] * attempts, [])


def test_ctrl_c_leaves_nothing(server, toy, tmp_path):
    def interrupt(*_):
        raise KeyboardInterrupt

    server.scripts = {PATH: [reply(FILE)]}
    with pytest.raises(KeyboardInterrupt):
        fetch(tmp_path, progress=interrupt)
    assert files_under(tmp_path) == []


def test_without_a_mirror_the_declared_address_is_used(server, toy, tmp_path, monkeypatch):
    monkeypatch.setenv("DISBENCH_MIRROR", "")  # this toy's publisher is the loopback server too
    server.scripts = {"/publisher/toy.npz": [reply(FILE)]}
    assert fetch(tmp_path)[0].manifest.rows == 48


@pytest.mark.parametrize(("kept", "asked"), [(FILE, []), (OTHER, [PATH])], ids=["good", "bad"])
def test_an_earlier_download_is_used_only_if_it_is_right(server, toy, tmp_path, kept, asked):
    server.scripts = {PATH: [reply(FILE)]}
    (tmp_path / "downloads/toy").mkdir(parents=True)
    (tmp_path / "downloads/toy/toy.npz").write_bytes(kept)
    fetch(tmp_path)
    assert server.asked == asked
    np.testing.assert_array_equal(pixels(opened("toy", tmp_path)), IMAGES)


def test_a_variant_fetches_what_it_needs(server, toy, tmp_path, monkeypatch):
    assert ScreamDSprites.needs == (DSprites, Scream)
    monkeypatch.setattr(ScreamDSprites, "needs", (toy, Scream))
    server.scripts = {PATH: [reply(FILE)], SCREAM: [reply(painting())]}
    assert [each.name for each in fetch(tmp_path, "scream_dsprites")] == ["toy", "scream"]
    assert ScreamDSprites.state(tmp_path) == "ready"


def test_a_bad_file_without_a_checksum_is_not_kept(server, tmp_path):
    server.scripts = {SCREAM: [reply(painting()[:900]), reply(painting())]}
    with pytest.raises(InputError, match="damaged"):
        fetch(tmp_path, "scream")
    assert fetch(tmp_path, "scream")[0].manifest.rows == 1


def test_what_cannot_be_fetched(server, tmp_path, monkeypatch):
    assert fetch(tmp_path, "sprites") == []
    with pytest.raises(InputError, match="data import celeba FOLDER"):
        fetch(tmp_path, "celeba")
    monkeypatch.setenv("DISBENCH_MIRROR", str(tmp_path))
    with pytest.raises(InputError, match="should start with http"):
        fetch(tmp_path, "mnist")
    assert server.asked == []


def test_import_checks_the_checksum_unless_the_data_gets_its_own_name(toy, tmp_path):
    (tmp_path / "renamed.npz").write_bytes(OTHER)
    with pytest.raises(InputError, match=r"has the MD5 .* add --as NAME"):
        import_dataset("toy", tmp_path / "renamed.npz", None, tmp_path / "data")
    assert files_under(tmp_path / "data") == []
    import_dataset("toy", tmp_path / "renamed.npz", "mine", tmp_path / "data")
    np.testing.assert_array_equal(pixels(opened("mine", tmp_path / "data")), 1 - IMAGES)
