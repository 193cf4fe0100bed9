import math
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from disbench.benchmark.datasets.catalog import data_folder, dataset_summaries, find_dataset
from disbench.benchmark.datasets.importing import import_dataset
from disbench.benchmark.errors import InputError
from disbench.cli.data import app
from support.datasets import CPU, dataset, small_arrays, write_npz

# Stored run ids depend on these fingerprints. Then the channels, and the number of factor vectors.
PUBLISHED = {
    "dsprites": ("dsprites-64x64,v1", 1, 737280),
    "color_dsprites": ("dsprites-64x64-color,v1", 3, 737280),
    "noisy_dsprites": ("dsprites-64x64-noisy,v1", 3, 737280),
    "scream_dsprites": ("dsprites-64x64-scream,v1", 3, 737280),
    "smallnorb": ("smallnorb-camera0-64x64-lanczos,v1", 1, 4860),
    "cars3d": ("cars3d-183-64x64-lanczos,v1", 3, 17568),
    "shapes3d": ("shapes3d-64x64,v1", 3, 480000),
}


@pytest.fixture
def file(tmp_path):
    return write_npz(tmp_path / "file.npz", *small_arrays())


@pytest.mark.parametrize("name", PUBLISHED)
def test_published_datasets_plan_without_data(tmp_path, name):
    fingerprint, channels, combinations = PUBLISHED[name]
    chosen = dataset(name, tmp_path / "absent")
    assert chosen.fingerprint(tmp_path / "absent") == fingerprint
    assert chosen.image_shape(tmp_path / "absent") == (channels, 64, 64)
    grid = find_dataset(getattr(chosen, "base", name), tmp_path / "absent").factor_sizes
    assert math.prod(grid.values()) == combinations
    assert chosen.citation
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", PUBLISHED)
def test_missing_data_is_explained(tmp_path, name):
    message = f"disbench data fetch {name.rpartition('_')[2]}\n.* disbench data import "
    with pytest.raises(InputError, match=message):
        dataset(name, tmp_path).prepare(tmp_path)
    with pytest.raises(InputError, match="disbench data fetch"):
        dataset(name, tmp_path).open(tmp_path, CPU)


def test_an_unknown_name_gives_the_choices_and_the_command(tmp_path, file):
    import_dataset("dsprites", file, "mine", tmp_path)
    with pytest.raises(InputError, match=r"Did you mean 'mine'.*sprites.*import FORMAT PATH --as"):
        find_dataset("mien", tmp_path)
    with pytest.raises(InputError, match=r"unknown dataset .* --as NAME"):
        find_dataset("../imported/mine", tmp_path)


def test_imported_data_is_a_dataset(tmp_path, file):
    import_dataset("dsprites", file, "mine", tmp_path)
    mine = dataset("mine", tmp_path)
    assert (mine.name, mine.identity(), mine.image_shape(tmp_path)) == ("mine", {}, (1, 8, 8))
    assert mine == dataset("mine", tmp_path)
    with pytest.raises(InputError, match="unknown key 'positions'"):
        dataset("mine", tmp_path, positions=16)


def test_a_registered_name_never_hides_imported_data(tmp_path, file):
    path = import_dataset("dsprites", file, "mine", tmp_path).path
    path.rename(path.with_name("cars3d"))
    with pytest.raises(InputError, match="names both"):
        find_dataset("cars3d", tmp_path)


def test_summaries_give_each_state(tmp_path, file):
    import_dataset("dsprites", file, "mine", tmp_path)
    (import_dataset("dsprites", file, "broken", tmp_path).path / "manifest.json").unlink()
    (tmp_path / "imported" / ".partial-0").mkdir()
    summaries = dataset_summaries(tmp_path)
    expected = {
        "color_dsprites": "needs dsprites",
        "scream_dsprites": "needs dsprites and scream",
        "dsprites": "not imported",
        "sprites": "made on first use",
        "mine": "ready",
        "broken": "unusable",
    }
    assert {name: state for name, _, state in summaries if name in expected} == expected
    assert all(len(description.splitlines()) == 1 for _, description, _ in summaries)


def test_the_data_folder_is_absolute(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DISBENCH_DATA", "here")
    assert data_folder() == tmp_path / "here"
    monkeypatch.setenv("DISBENCH_DATA", "")
    assert data_folder().is_absolute()
    assert "disbench" in data_folder().parts


def test_import_command(tmp_path, file, monkeypatch):
    monkeypatch.setenv("DISBENCH_DATA", str(tmp_path))
    arguments = ["import", "dsprites", str(file), "--as", "mine", "--workspace", str(tmp_path)]
    for outcome in ("Imported into", "Already imported"):
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == 0
        assert result.stdout.startswith("mine: 48 images of 8×8 pixels; shape 3, scale 2")
        assert result.stderr.startswith(outcome)
    with pytest.raises(InputError, match=r"unknown format 'png'.*dsprites"):
        CliRunner().invoke(app, ["import", "png", str(file)], catch_exceptions=False)


def test_the_command_module_imports_nothing_heavy():
    code = "import sys, disbench.cli.data; print({'torch', 'numpy', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
