"""Falcor3D, Isaac3D and MPI3D-complex, from files made to their descriptions."""

import numpy as np
import pytest
import torch
from PIL import Image

from disbench.benchmark.datasets.base import DATASETS
from support.published import imported, noise, pictures, refused

COMPLEX = "real3d_complicated_shapes_ordered.npz"


def write(tmp_path, name, rows=4):
    kind = DATASETS.get(name)
    folder, images = tmp_path / kind.folder_name, noise(rows, 128, 128, 3) // 2 + 64
    (folder / "images").mkdir(parents=True)
    for row, image in enumerate(images):
        Image.fromarray(image).save(folder / "images" / f"{row:06d}.png")
    labels = np.outer([0.5, 0, 1, 0.25][:rows], np.ones(len(kind.factor_sizes)))
    with (folder / kind.label_file).open("wb") as file:
        np.save(file, labels)
    return folder, images


def test_the_published_sizes(tmp_path):
    names = ("falcor3d", "isaac3d", "mpi3d_complex")
    assert [DATASETS.get(n)().count_images(tmp_path) for n in names] == [233_280, 737_280, 460_800]


@pytest.mark.parametrize("name", ["falcor3d", "isaac3d"])
def test_pictures_are_shrunk_and_labels_ranked(tmp_path, name):
    _, images = write(tmp_path, name)
    data = imported(name, tmp_path, tmp_path / "data")
    given = torch.tensor(images).permute(0, 3, 1, 2).float()
    expected = torch.nn.functional.interpolate(given, 64, mode="bicubic", antialias=True)
    assert np.abs(pictures(data) - expected.permute(0, 2, 3, 1).numpy()).max() <= 1.5
    assert data.factor_names == tuple(DATASETS.get(name).factor_sizes)
    assert (data.factors.T == [2, 0, 3, 1]).all()


def test_wrong_files(tmp_path):
    folder, data = write(tmp_path, "isaac3d")[0], tmp_path / "data"
    refused("falcor3d", folder, data, "holds no train-rec.labels")
    refused("isaac3d", folder / "labels.npy", data, "Unpack the download")
    (folder / "images/000002.png").write_bytes(b"<html>")
    refused("isaac3d", folder, data, "000002.png is truncated, damaged or not a PNG")
    (folder / "images/000002.png").unlink()
    refused("isaac3d", folder, data, "cannot read .*000002.png")
    for labels in (np.zeros((4, 7)), np.full((4, 9), np.nan), np.full((4, 9), {})):
        np.save(folder / "labels.npy", labels)
        refused("isaac3d", folder, data, "should hold 9 finite numbers")


def test_mpi3d_complex_is_told_from_the_earlier_releases_by_its_files_name(tmp_path):
    kind = DATASETS.get("mpi3d_complex")
    np.savez(tmp_path / COMPLEX, images=noise(460_800, 1, 2, 3))
    source = kind.read(tmp_path)
    assert {name: len(set(each)) for name, each in source.factors.items()} == kind.factor_sizes
    assert "1×2 pixels" in kind.difference(tmp_path / COMPLEX, source)
    assert "earlier releases" in kind.difference(tmp_path / "mpi3d_real.npz", source)
