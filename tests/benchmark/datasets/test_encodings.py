"""Grey, colour and unlabelled data in the prepared form, and its copies at other resolutions."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from disbench.benchmark.datasets.catalog import Imported
from disbench.benchmark.datasets.prepared import Prepared, Source
from disbench.benchmark.errors import InputError
from disbench.benchmark.randomness import Streams
from support.datasets import CPU, dataset, files_under, opened

PROPERTY = settings(derandomize=True, max_examples=25, deadline=None, database=None)
SHAPES = st.tuples(st.sampled_from([1, 3]), st.integers(1, 20), st.integers(1, 20))


def noise(rows, shape, seed=0):
    return np.random.default_rng(seed).integers(256, size=(rows, *shape), dtype=np.uint8)


def keep(folder, images, factors=None, **more):
    source = Source(images.shape[1:], factors or {}, [images], **more)
    return Imported.named("mine").prepared(folder).write(source)


def everything(image_set):
    return image_set.images(torch.arange(len(image_set)), Streams.of(0)).numpy()


@PROPERTY
@given(shape=SHAPES, binary_rows=st.integers(0, 6), chunks=st.integers(1, 8))
def test_bytes_come_back_however_late_the_first_grey_pixel(
    tmp_path_factory, shape, binary_rows, chunks
):
    images = noise(6, shape)
    images[:binary_rows] = 255 * (images[:binary_rows] > 127)
    prepared = Prepared(tmp_path_factory.mktemp("prepared") / "set")
    manifest = prepared.write(Source(shape, {}, np.array_split(images, chunks)))
    assert prepared.verify() == manifest
    assert manifest.encoding == ("bits" if set(images.flat) <= {0, 255} else "bytes")
    rows = np.array([[5, 0, 3], [1, 2, 4]])
    drawn = prepared.open(CPU).images(torch.from_numpy(rows), Streams.of([0, 1]))
    np.testing.assert_array_equal(drawn, images[rows].astype(np.float32) / 255)


def test_black_and_white_is_the_same_content_in_either_type(tmp_path):
    on = noise(5, (1, 4, 4)) > 127
    assert keep(tmp_path / "a", on) == keep(tmp_path / "b", on * np.uint8(255))


def test_a_nuisance_is_no_scored_factor_but_counts_as_content(tmp_path):
    images, factors = noise(6, (1, 4, 4)), {"pose": np.arange(6) % 3}
    manifest = keep(tmp_path, images, factors, nuisances={"instance": np.arange(6) // 3})
    other = keep(tmp_path / "b", images, factors, nuisances={"instance": np.arange(6) % 2})
    assert manifest.content_hash != other.content_hash
    assert manifest.summary().endswith("pose 3, instance 2 (not scored)")
    for size in ({}, {"resolution": 8}):
        data = opened("mine", tmp_path, **size)
        assert (data.factor_names, data.factor_sizes) == (("pose",), (3,))
        assert data.factors.tolist() == [[0], [1], [2]] * 2


def test_labels_for_other_images_leave_nothing(tmp_path):
    with pytest.raises(InputError, match="6 images, but 5 values of the factor 'pose'"):
        keep(tmp_path, noise(6, (1, 4, 4)), {"pose": np.arange(5)})
    with pytest.raises(InputError, match="no images"):
        keep(tmp_path, noise(0, (1, 4, 4)))
    assert not files_under(tmp_path)


def test_channels_last_is_not_taken_for_channels_first(tmp_path):
    with pytest.raises(ValueError, match="gave uint8"):
        Prepared(tmp_path / "set").write(Source((3, 4, 4), {}, [noise(2, (4, 4, 3))]))


@PROPERTY
@given(shape=SHAPES, side=st.integers(4, 24), binary=st.booleans())
def test_a_resolution_equals_pillow_on_each_image(tmp_path_factory, shape, side, binary):
    folder, images = tmp_path_factory.mktemp("resized"), noise(3, shape)
    images = (images > 127) * np.uint8(255) if binary else images
    keep(folder, images)
    expected = [
        [np.asarray(Image.fromarray(plane).resize((side, side), Image.BILINEAR)) for plane in each]
        for each in images
    ]
    found = everything(opened("mine", folder, resolution=side))
    # Pillow may make its two passes in the other order, which rounds differently.
    np.testing.assert_allclose(found * 255, expected, rtol=0, atol=1.001)


def test_the_own_size_is_neutral_and_needs_no_copy(tmp_path):
    keep(tmp_path, noise(3, (3, 8, 8)))
    for name, side in (("mine", 8), ("dsprites", 64), ("noisy_dsprites", 64)):
        plain, own, other = (
            dataset(name, tmp_path, resolution=each).fingerprint(tmp_path)
            for each in (None, side, 16)
        )
        assert (own, other) == (plain, f"{plain},resolution=16")
    opened("mine", tmp_path, resolution=8)
    assert not (tmp_path / "resized").exists()


def test_a_copy_is_made_once_by_prepare_and_follows_the_content(tmp_path):
    keep(tmp_path, noise(3, (1, 8, 8)))
    with pytest.raises(InputError, match=r"at resolution 4 is not in .*disbench run"):
        dataset("mine", tmp_path, resolution=4).open(tmp_path, CPU)
    first = everything(opened("mine", tmp_path, resolution=4))
    (copy,) = (tmp_path / "resized").glob("*/images.bin")
    written = copy.stat().st_mtime_ns
    opened("mine", tmp_path, resolution=4)
    assert copy.stat().st_mtime_ns == written
    (tmp_path / "imported" / "mine").rename(tmp_path / "old")
    keep(tmp_path, noise(3, (1, 8, 8), seed=1))
    assert (everything(opened("mine", tmp_path, resolution=4)) != first).any()


def test_too_large_a_copy_is_refused_before_it_is_written(tmp_path):
    keep(tmp_path, noise(70_000, (1, 1, 1)))
    with pytest.raises(InputError, match=r"over the limit of 65,536\. Lower its resolution"):
        opened("mine", tmp_path, resolution=512)
    assert not (tmp_path / "resized").exists()
