import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from disbench import cli
from disbench.benchmark.datasets import importing
from disbench.benchmark.datasets.traversals import choose_strips
from support.datasets import grid
from support.mirror import reply, serving
from support.own_data import import_own

FACTORS = grid(3, 4)
IMAGES = np.broadcast_to(FACTORS @ [60, 10] + 5, (4, 4, 12)).T.astype(np.uint8, order="C")


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """In this process, to spare importing torch each time."""
    logger = cli.logging.getLogger("disbench")
    for setting in ("handlers", "propagate", "level"):
        monkeypatch.setattr(logger, setting, getattr(logger, setting))
    monkeypatch.setenv("DISBENCH_DATA", str(tmp_path / "data"))
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        monkeypatch.setattr(sys, "argv", ["disbench", "data", *line.split()])
        with pytest.raises(SystemExit) as ended:
            cli.main()
        output = capsys.readouterr()
        assert ended.value.code == status, output.err
        return output

    return run


def test_import_list_and_show(command, tmp_path):
    np.savez("a.npz", images=IMAGES, factors=FACTORS, factor_names=["p", "q"])
    assert command("import npz a.npz --as mine").out == "mine: 12 images of 4×4 pixels; p 3, q 4\n"
    states = dict(line.split()[:2] for line in command("list").out.splitlines())
    assert (states["mine"], states["mnist"]) == ("ready", "not")
    assert command("show mine").out == f"{tmp_path / 'mine.png'}\n"
    with Image.open("mine.png") as picture:
        tiles = np.asarray(picture)[90::178, 70::134, 0]  # their centres
    assert tiles[0, :3].tolist() == [25, 85, 145]
    assert tiles[1, :4].tolist() == [65, 75, 85, 95]


def test_show_draws_points_and_refuses_what_it_cannot_do(command, tmp_path):
    command("show pinwheel --out new/arms.png")
    with Image.open("new/arms.png") as picture:
        assert len(picture.getcolors()) == 5  # four arms on white
    assert "data fetch mnist" in command("show mnist", 2).err
    assert "ends in .png" in command("show pinwheel --out study.yaml", 2).err
    assert "cannot write" in command("show pinwheel --out new/arms.png/a.png", 2).err


def test_traversals_mark_the_nearest_rows_and_unlabelled_data_gives_samples(tmp_path):
    kept = np.delete(np.arange(12), [1, 2])  # without (0, 1) and (0, 2)
    np.savez(tmp_path / "a.npz", images=IMAGES[kept], factors=FACTORS[kept])
    first, second = choose_strips(import_own("npz", tmp_path / "a.npz", tmp_path).data)
    assert FACTORS[kept][first.rows].tolist() == [[0, 3], [1, 2], [2, 2]]
    assert (first.captions, second.captions) == (["0*", "1", "2"], ["0", "1", "2", "3"])
    np.savez(tmp_path / "b.npz", images=IMAGES)
    strips = choose_strips(import_own("npz", tmp_path / "b.npz", tmp_path, "plain").data)
    assert [row for strip in strips for row in strip.rows] == list(range(12))


def test_fetch_with_no_server_gives_the_addresses_and_the_import_command(command, monkeypatch):
    monkeypatch.setattr(importing, "RETRIES", 0)
    message = command("fetch mnist", 1).err  # the suite's mirror refuses every connection
    assert "cannot download http://127.0.0.1:" in message
    assert message.count("\n  https://") == 4
    assert message.endswith("disbench data import mnist FOLDER\n")


def test_fetch_shows_progress_and_the_result(command, tmp_path, monkeypatch):
    Image.radial_gradient("L").resize((200, 256)).save("a.jpg")
    with serving() as server:
        server.scripts = {"/scream/The_Scream.jpg": [reply((tmp_path / "a.jpg").read_bytes())]}
        monkeypatch.setenv("DISBENCH_MIRROR", server.url)
        output = command("fetch scream")
    assert output.err.count("100% of ") == 1
    assert output.out.startswith("scream: 1 colour image")


def test_help_imports_nothing_heavy():
    line = [sys.executable, "-P", "-X", "importtime", "-m", "disbench", "data", "import", "--help"]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    imported = {each.rpartition("|")[2].strip() for each in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "numpy", "pandas"}
