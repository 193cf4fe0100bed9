import logging
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from disbench.api.data import OwnOptions, import_any
from disbench.benchmark.datasets.own import arrays as own_arrays
from disbench.benchmark.errors import InputError
from disbench.storage.errors import StorageError
from support.datasets import files_under, grid
from support.own_data import import_own

COLOUR = np.random.default_rng(0).integers(0, 256, (12, 5, 7, 3), np.uint8)
PLANES = COLOUR.transpose(0, 3, 1, 2)
GREY, FACTORS = COLOUR[..., 0], grid(3, 4)


def save(folder, file_format, **arrays):
    path = folder / f"arrays.{file_format}"
    if file_format == "npz":
        np.savez_compressed(path, **arrays)
    else:
        with h5py.File(path, "w") as file:
            for key, values in arrays.items():
                is_text = np.asarray(values).dtype.kind in "OU"
                file[key] = np.array(values, h5py.string_dtype()) if is_text else values
    return path


@pytest.fixture(params=["npz", "hdf5"])
def bring(request, tmp_path):
    def run(options=None, **arrays):
        path = save(tmp_path, request.param, **arrays)
        return import_own(request.param, path, tmp_path / "data", **options or {})

    return run


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        (COLOUR, PLANES),
        (PLANES.copy(), PLANES),
        (GREY.copy(), GREY[:, None]),
        (COLOUR[..., :1].copy(), GREY[:, None]),
        ((COLOUR / 255).astype(">f4"), PLANES),
        ((COLOUR / 255).astype(np.float16), PLANES),
        (GREY > 99, 255 * (GREY[:, None] > 99)),
        (1 * (GREY > 99), 255 * (GREY[:, None] > 99)),
        ((GREY > 99).astype(np.uint8), 255 * (GREY[:, None] > 99)),
        (np.uint8(7) * (GREY > 99), 7 * (GREY[:, None] > 99)),
    ],
)
def test_layouts_and_types_give_the_same_pixels(bring, stored, expected, monkeypatch):
    monkeypatch.setattr(own_arrays, "CHUNK_PIXELS", 250)
    got = bring(images=stored)
    np.testing.assert_array_equal(got.pixels, expected)
    assert got.factors == {}


def test_a_dark_start_does_not_make_a_mask(bring, monkeypatch):
    monkeypatch.setattr(own_arrays, "CHUNK_PIXELS", 35)
    images = GREY % 2
    images[-1, -1, -1] = 200
    np.testing.assert_array_equal(bring(images=images).pixels[:, 0], images)


def test_named_factors_on_an_incomplete_grid(bring):
    rows = [7, 0, 3, 11, 4]
    got = bring(pics=COLOUR[rows], factors=FACTORS[rows] * 10, factor_names=["Size", "hue"], x=[1])
    assert got.factors == {"size": [1, 0, 0, 2, 1], "hue": [1, 0, 1, 1, 0]}
    np.testing.assert_array_equal(got.pixels, PLANES[rows])
    assert "'pics'" in got.notes
    assert "ignored: 'x'" in got.notes


def test_labels_are_factors_too(bring):
    assert bring(images=GREY.copy(), labels=FACTORS[:, 0]).factors == {
        "factor_0": FACTORS[:, 0].tolist()
    }


def test_ambiguous_channels_need_an_option(bring):
    images = COLOUR[:, :3].copy()
    with pytest.raises(InputError, match="--channels first or"):
        bring(images=images)
    np.testing.assert_array_equal(bring({"channels": "first"}, images=images).pixels, images)


def test_many_narrow_images_are_grey(bring):
    images = np.random.default_rng(0).integers(2, size=(1_000, 3, 3)).astype(float)
    np.testing.assert_array_equal(bring(images=images).pixels, 255 * images[:, None])


def test_what_may_be_one_colour_image_needs_an_option(bring):
    with pytest.raises(InputError, match="5 grey images of 7×3 pixels, add --channels none"):
        bring(images=COLOUR[0])
    assert bring({"channels": "none"}, images=COLOUR[0]).data.shape == (1, 7, 3)


def test_continuous_factors_are_binned_on_request(bring):
    factors = np.column_stack([np.arange(12)[::-1] / 7, FACTORS[:, 0]])
    with pytest.raises(StorageError, match="--bins"):
        bring(images=COLOUR, factors=factors)
    assert bring({"bins": 2}, images=COLOUR, factors=factors).factors == {
        "factor_0": [1] * 6 + [0] * 6,
        "factor_1": FACTORS[:, 0].tolist(),
    }


def test_resolution_keeps_the_central_square(bring):
    got = bring({"resolution": 5}, images=COLOUR)
    np.testing.assert_array_equal(got.pixels, PLANES[..., 1:6])


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"images": COLOUR * 1.0}, r"floats should lie in \[0, 1\]"),
        ({"images": COLOUR / 128 - 1}, r"floats should lie in \[0, 1\]"),
        ({"images": COLOUR * np.nan}, "the value nan"),
        ({"images": COLOUR.astype(np.uint16)}, "uint16, so the value of white is unknown"),
        ({"images": np.zeros((2, 5, 5, 4))}, "no alpha"),
        ({"images": COLOUR[0]}, "looks like one image"),
        ({"images": COLOUR[:0]}, r"shape \(0, 5, 7, 3\)"),
        ({"images": COLOUR * 0}, "black"),
        ({"images": np.ones((1, 513, 4), bool)}, "--resolution"),
        ({"images": np.array([[["a", "b"]]], object)}, "object"),
        ({"a": COLOUR, "b": COLOUR}, "Call the right one 'images'"),
        ({"factors": FACTORS}, "Call the right one 'images'"),
        ({"images": COLOUR, "factors": FACTORS[1:]}, "each of the 12 images"),
        ({"images": COLOUR, "factors": FACTORS, "factor_names": ["a"]}, "2 texts"),
        ({"images": COLOUR, "factors": FACTORS, "factor_names": ["a", "A"]}, "twice"),
        ({"images": COLOUR, "factors": np.linspace(0, 1, 12)}, "too many to be classes"),
        ({"images": COLOUR, "factors": FACTORS * np.nan}, "finite number"),
    ],
)
def test_wrong_arrays_are_refused_and_leave_nothing(bring, tmp_path, arrays, message):
    with pytest.raises((InputError, StorageError), match=message):
        bring(**arrays)
    assert files_under(tmp_path / "data") == []


@pytest.mark.parametrize("file_format", ["npz", "hdf5"])
def test_wrong_files_are_refused_and_leave_nothing(tmp_path, file_format):
    whole = save(tmp_path, file_format, images=COLOUR).read_bytes()
    (tmp_path / "cut").write_bytes(whole[:-40])
    (tmp_path / "page").write_text("<html>Not found</html>")
    for name, message in {"cut": "truncated", "page": "not an", "absent": "No such file"}.items():
        with pytest.raises(InputError, match=message):
            import_own(file_format, tmp_path / name, tmp_path / "data")
    assert files_under(tmp_path / "data") == []


def test_pickled_names_are_never_loaded(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "unpickled").touch, ()

    names = np.array([Trap(), Trap()], object)
    path = save(tmp_path, "npz", images=COLOUR, factors=FACTORS, factor_names=names)
    with pytest.raises(InputError, match="2 texts"):
        import_own("npz", path, tmp_path / "data")
    assert not (tmp_path / "unpickled").exists()


@pytest.mark.parametrize(
    ("file_format", "name", "options", "message"),
    [
        ("npz", None, {}, "add --as NAME"),
        ("npz", "../up", {}, "cannot name a dataset"),
        ("hdf", "mine", {}, "Did you mean 'hdf5'"),
        ("npz", "mine", {"background": "white"}, "--background does not apply"),
        ("dsprites", "mine", {"resolution": 8}, "--resolution does not apply"),
    ],
)
def test_wrong_arguments(tmp_path, file_format, name, options, message):
    path = save(tmp_path, "npz", images=COLOUR)
    with pytest.raises(InputError, match=message):
        import_any(file_format, path, name, OwnOptions(**options), tmp_path, logging.warning)


def test_imports_at_once_leave_one_whole_dataset(tmp_path):
    path = save(tmp_path, "npz", images=COLOUR, factors=FACTORS)
    with ThreadPoolExecutor(4) as pool:
        for got in pool.map(lambda _: import_own("npz", path, tmp_path / "data"), range(4)):
            np.testing.assert_array_equal(got.pixels, PLANES)
    assert [each.name for each in (tmp_path / "data/imported").iterdir()] == ["mine"]


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(data=st.data())
def test_a_flipped_bit_is_refused_or_harmless(tmp_path_factory, data):
    folder = tmp_path_factory.mktemp("flip")
    path = save(folder, "npz", images=COLOUR)
    content = bytearray(path.read_bytes())
    content[data.draw(st.sampled_from(range(len(content))))] ^= 1 << data.draw(st.integers(0, 7))
    path.write_bytes(content)
    try:
        np.testing.assert_array_equal(import_own("npz", path, folder).pixels, PLANES)
    except InputError:
        assert files_under(folder) == ["arrays.npz"]
