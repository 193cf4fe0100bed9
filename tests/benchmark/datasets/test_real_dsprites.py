import numpy as np
import pytest

from disbench.benchmark.datasets.importing import import_dataset
from support.datasets import dataset, moments, opened, pixels


@pytest.fixture(scope="module")
def path(shared):
    return shared / "data" / "dsprites" / "dsprites_downsampled.npz"


@pytest.fixture(scope="module")
def folder(path, tmp_path_factory):
    folder = tmp_path_factory.mktemp("real")
    import_dataset("dsprites", path, "thinned", folder)
    return folder


def test_fingerprint_is_pinned(folder):
    assert dataset("thinned", folder).fingerprint(folder) == (
        "sha256-0e33dd256eaf2cfde3b82781cbef152f6c84abe7547265e31c770c2aa0d52cb4,v1"
    )


def test_every_row_equals_what_numpy_reads(path, folder):
    data = opened("thinned", folder)
    assert (data.shape, data.factor_sizes) == ((1, 64, 64), (3, 6, 10, 16, 16))
    with np.load(path) as file:
        np.testing.assert_array_equal(data.factors, file["latents_classes"])
        images = file["imgs"]
    for rows in np.array_split(np.arange(46080), 45):
        assert np.array_equal(pixels(data, rows), images[rows])


def test_named_factors_show_in_the_pixels(folder):
    data = opened("thinned", folder)
    rows = np.random.default_rng(0).choice(len(data), 3000, replace=False)
    factor = dict(zip(data.factor_names, data.factors[rows].T, strict=True))
    area, column, row, angle = moments(pixels(data, rows))

    # A heart does not turn about its centroid, which keeps these below 1.
    assert np.corrcoef(column, factor["x"])[0, 1] > 0.99
    assert np.corrcoef(row, factor["y"])[0, 1] > 0.99
    # Scales run from 0.5 to 1. At equal scale a square is largest, then an ellipse, then a heart.
    unit_area = area / (0.5 + 0.1 * factor["scale"]) ** 2
    square, ellipse, heart = (unit_area[factor["shape"] == shape] for shape in range(3))
    assert all(each.std() < 0.04 * each.mean() for each in (square, ellipse, heart))
    assert square.mean() > ellipse.mean() > heart.mean()
    # The file keeps every fourth of 40 angles from 0 to 360°. An axis repeats after 180°.
    turned = factor["orientation"] * 4 * 360 / 39
    error = (angle - turned + 90) % 180 - 90
    assert np.abs(error[factor["shape"] == 1]).max() < 5
