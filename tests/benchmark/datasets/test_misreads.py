"""Inputs that could be taken for something else without an error."""

import numpy as np
import pytest
from PIL import Image

from disbench.api.data import OwnOptions, import_any
from disbench.benchmark.datasets.published.base import _checksum_difference
from disbench.benchmark.datasets.published.overlays import Scream
from disbench.benchmark.datasets.published.shapes3d import Shapes3D
from disbench.benchmark.errors import InputError
from disbench.storage.exchange.importers.labels import factors_from_array

RAMP = np.linspace(0, 1, 6 * 8 * 8).reshape(6, 8, 8)


def warnings_of(tmp_path, file_format="npz", **arrays):
    said, path = [], tmp_path / "in"
    if arrays:
        np.savez(path := tmp_path / "in.npz", **arrays)
    import_any(file_format, path, "own", OwnOptions(), tmp_path / "data", said.append)
    return " ".join(said)


@pytest.mark.parametrize(
    "labels", [["0.125cm", "0.25cm", "0.5cm"], ["-30 deg", "-5 deg", "10 deg"]]
)
def test_numbers_with_a_unit_keep_their_order(tmp_path, labels):
    factors = factors_from_array(tmp_path, np.array(labels * 10)[:, None], ["size"], None, print)
    assert np.all(np.diff(factors["size"][:3]) > 0)


def test_dark_images_are_pointed_out_and_black_ones_refused(tmp_path):
    with pytest.raises(InputError, match="black in 8 bits"):
        warnings_of(tmp_path, images=RAMP / 1000)
    assert not list(tmp_path.glob("data/*/own"))
    assert "brightest value is 3" in warnings_of(tmp_path, images=(RAMP * 3).astype(np.uint8))


def test_masks_among_pictures_and_one_hot_labels_are_pointed_out(tmp_path):
    images = np.concatenate([RAMP * 255, RAMP[-2:] > 0]).astype(np.uint8)
    said = warnings_of(tmp_path, images=images, labels=np.tile(np.eye(4, dtype=int), (2, 1)))
    assert "2 images" in said and "one-hot" in said


@pytest.mark.parametrize(("dtype", "tags"), [(np.uint16, {262: 0}), (np.uint8, {339: 2})])
def test_inverted_and_signed_tiffs_are_refused(tmp_path, dtype, tags):
    (tmp_path / "in").mkdir()
    image = Image.fromarray((RAMP[-1] * np.iinfo(dtype).max).astype(dtype))
    image.save(tmp_path / "in/a.tif", tiffinfo=tags)
    with pytest.raises(InputError, match="signed or inverted"):
        warnings_of(tmp_path, "folder")


def test_a_renamed_download_is_still_checked(tmp_path):
    (path := tmp_path / "3dshapes.h5.1").write_bytes(b"\x89HDF and so on")
    assert "has the MD5" in _checksum_difference(Shapes3D, path)


def test_a_landscape_is_not_the_scream(tmp_path):
    Image.new("RGB", (400, 300)).save(tmp_path / "other.jpg")
    with pytest.raises(InputError, match="not the painting"):
        Scream.read(tmp_path / "other.jpg")
