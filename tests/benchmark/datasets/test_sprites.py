import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from disbench.benchmark.datasets.generated import sprites
from disbench.benchmark.errors import InputError
from support.datasets import CPU, dataset, grid, moments, opened, pixels

SMALL = {"resolution": 16, "scales": 4, "orientations": 8, "positions": 12}


def test_labels_describe_the_pixels(tmp_path):
    data = opened("sprites", tmp_path, resolution=128, scales=3, orientations=4, positions=3)
    assert data.factor_names == ("shape", "scale", "orientation", "x", "y")
    assert data.factor_sizes == (3, 3, 4, 3, 3)
    np.testing.assert_array_equal(data.factors, grid(3, 3, 4, 3, 3))
    shape, scale, orientation, x, y = data.factors.T
    area, column, row, angle = moments(pixels(data))

    radius = 128 * 0.3 * (0.6 + 0.2 * scale)
    unit_area = np.array([2, math.pi / 2, math.pi * 0.7**2])[shape]
    np.testing.assert_allclose(area, unit_area * radius**2, rtol=0.05)
    np.testing.assert_allclose(column + 0.5, 128 * (0.3 + 0.2 * x), atol=0.5)
    np.testing.assert_allclose(row + 0.5, 128 * (0.3 + 0.2 * y), atol=0.5)
    np.testing.assert_allclose(angle[shape == 1], 22.5 * orientation[shape == 1], atol=1)


@pytest.mark.parametrize("inside", sprites.SHAPES)
def test_no_shape_leaves_the_circle_that_the_margin_allows_for(inside):
    u, v = np.meshgrid(*[np.linspace(-1.5, 1.5, 1201, dtype=np.float32)] * 2)
    assert 0.99 < np.hypot(u, v)[inside(u, v)].max() <= 1


def test_sprites_at_the_edge_are_as_large_as_those_in_the_middle(tmp_path):
    data = opened("sprites", tmp_path, resolution=256, scales=1, orientations=4, positions=3)
    areas = pixels(data).sum((1, 2)).reshape(12, 9)
    np.testing.assert_allclose(areas / areas[:, 4:5], 1, atol=0.02)


def test_small_sprites_are_visible_and_nearly_all_distinct(tmp_path):
    images = pixels(opened("sprites", tmp_path, **SMALL))
    assert images.sum((1, 2)).min() >= 9
    assert len({image.tobytes() for image in images}) > 0.95 * len(images)


@pytest.mark.parametrize("orientations", [2, 4, 8])
def test_no_two_orientations_of_a_square_coincide(tmp_path, orientations):
    data = opened("sprites", tmp_path, shapes=1, scales=1, orientations=orientations, positions=2)
    assert data.factor_names == ("orientation", "x", "y")
    assert len({image.tobytes() for image in pixels(data)}) == orientations * 4


@settings(derandomize=True, max_examples=20, deadline=None, database=None)
@given(st.integers(8, 37), st.integers(1, 3), st.integers(1, 3), st.integers(2, 4))
def test_any_grid_is_complete_and_has_no_blank_image(
    data_folder, resolution, shapes, scales, positions
):
    data = opened(
        "sprites",
        data_folder,
        resolution=resolution,
        shapes=shapes,
        scales=scales,
        orientations=2,
        positions=positions,
    )
    images = pixels(data)
    assert images.shape == (shapes * scales * 2 * positions**2, resolution, resolution)
    np.testing.assert_array_equal(data.factors, grid(*data.factor_sizes))
    assert images.any(axis=(1, 2)).all()


def test_pixels_do_not_depend_on_the_chunk_size(tmp_path, monkeypatch):
    whole = pixels(opened("sprites", tmp_path / "a", resolution=16, positions=3))
    monkeypatch.setattr(sprites, "CHUNK_PIXELS", 7 * 256)
    chunked = pixels(opened("sprites", tmp_path / "b", resolution=16, positions=3))
    np.testing.assert_array_equal(chunked, whole)


def test_a_fingerprint_keeps_its_pixels(tmp_path):
    """If the drawing changes, raise Sprites.version: stored runs were trained on these pixels."""
    chosen = dataset("sprites", tmp_path, **SMALL)
    chosen.prepare(tmp_path)
    fingerprint = "sprites,v1,orientations=8,positions=12,resolution=16,scales=4,shapes=3"
    assert chosen.fingerprint(tmp_path) == fingerprint
    pinned = "e1400fb3fab331ee5bb0ff704d2172e7016669a768ab8b2072f9cfca0e612974"
    assert pinned in (tmp_path / "generated" / fingerprint / "manifest.json").read_text()


def test_fingerprint_follows_every_setting_but_not_its_spelling(tmp_path):
    def fingerprint(**values):
        return dataset("sprites", tmp_path, **values).fingerprint(tmp_path)

    assert fingerprint() == fingerprint(resolution=64.0, shapes=3)
    changes = [{}, {"resolution": 8}, *({key: 2} for key in [*SMALL, "shapes"][1:])]
    assert len({fingerprint(**change) for change in changes}) == 6


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"positions": 1000}, "180,000,000 images .* over the limit of 4,000,000"),
        ({"resolution": 512, "positions": 32}, "over the limit of 65,536"),
        ({"resolution": 4}, "sprites.resolution is 4"),
        ({"shapes": 4}, "sprites.shapes is 4"),
        ({"scales": 0}, "sprites.scales is 0"),
        ({"position": 8}, "Did you mean 'positions'"),
    ],
)
def test_bad_settings_are_refused(tmp_path, values, message):
    with pytest.raises(InputError, match=message):
        dataset("sprites", tmp_path, **values)


def test_opening_generates_nothing(tmp_path):
    with pytest.raises(InputError, match="DISBENCH_DATA"):
        dataset("sprites", tmp_path).open(tmp_path, CPU)
    assert not list(tmp_path.iterdir())
