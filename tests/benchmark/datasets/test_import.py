import hashlib
import struct
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from disbench.benchmark.datasets.importing import import_dataset
from disbench.benchmark.datasets.published import dsprites
from disbench.benchmark.errors import InputError
from support.datasets import (
    dataset,
    files_under,
    opened,
    pixels,
    small_arrays,
    write_full_size_npz,
    write_large_npz,
    write_npz,
)

IMAGES, LABELS = small_arrays()


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def bring(tmp_path, folder):
    """Imports arrays through a file, and gives the fingerprint."""

    def run(name, images=IMAGES, labels=LABELS, **options):
        path = write_npz(tmp_path / "file.npz", images, labels, **options)
        import_dataset("dsprites", path, name, folder)
        return dataset(name, folder).fingerprint(folder)

    return run


def changed(array, value):
    array = array.astype(np.result_type(array, value))
    array.flat[-1] = value
    return array


def test_fingerprint_is_the_hash_of_the_decoded_content(bring):
    content = b'[48, [1, 8, 8], ["shape", "scale", "orientation", "x", "y"]]'
    content += struct.pack("<240q", *LABELS.flat)
    content += int("".join(map(str, IMAGES.flat)), 2).to_bytes(48 * 8, "big")
    assert bring("mine") == f"sha256-{hashlib.sha256(content).hexdigest()},v1"


def test_fingerprint_ignores_name_compression_types_and_label_spelling(bring):
    assert {
        bring("stored", save=np.savez),
        bring("types", IMAGES.astype(">f4"), LABELS.astype(np.uint8)),
        bring("truth", IMAGES.astype(bool), LABELS.astype(float)),
        bring("spaced", labels=LABELS * 4 - 1),
        bring("fortran", labels=np.asfortranarray(LABELS)),
        bring("colour", labels=np.insert(LABELS, 0, 0, axis=1)),
    } == {bring("plain")}


def test_fingerprint_follows_pixels_labels_shape_and_order(bring):
    fingerprints = {
        bring("plain"),
        bring("pixel", changed(IMAGES, 1 - IMAGES.flat[-1])),
        bring("label", labels=changed(LABELS, 0)),
        bring("shape", IMAGES.reshape(48, 4, 16)),
        bring("order", IMAGES[::-1], LABELS[::-1]),
    }
    assert len(fingerprints) == 5


def test_shuffled_incomplete_rows_keep_their_labels(bring, folder, monkeypatch):
    monkeypatch.setattr(dsprites, "CHUNK_PIXELS", 5 * 35)
    images, labels = small_arrays(5, 7)
    rows = np.random.default_rng(0).permutation(np.flatnonzero(labels[:, 0] != 1))[:23]
    bring("some", images[rows], labels[rows])
    data = opened("some", folder)
    assert (data.shape, data.factor_sizes) == ((1, 5, 7), (2, 2, 2, 2, 2))
    np.testing.assert_array_equal(pixels(data), images[rows])
    np.testing.assert_array_equal(data.factors, labels[rows] // [2, 1, 1, 1, 1])


def test_a_constant_factor_is_left_out(bring, folder):
    bring("squares", IMAGES[:16], LABELS[:16])
    assert opened("squares", folder).factor_names == ("scale", "orientation", "x", "y")


def test_pickles_are_never_loaded(bring, tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "unpickled").touch, ()

    trap = np.array([Trap()], dtype=object)
    bring("mine", metadata=trap)
    for arrays in ({"images": trap}, {"labels": trap}):
        with pytest.raises(InputError, match="has the type object"):
            bring("other", **arrays)
    assert not (tmp_path / "unpickled").exists()


def test_a_name_keeps_its_content(bring, folder):
    def state():
        return {name: (folder / name).stat().st_mtime_ns for name in files_under(folder)}

    fingerprint, before = bring("mine"), state()
    assert bring("mine", save=np.savez) == fingerprint
    with pytest.raises(InputError, match="already stands for other content"):
        bring("mine", 1 - IMAGES)
    assert state() == before


@pytest.mark.parametrize("name", ["", ".", "..", "../up", "a/b", "a b", "-x", "a\n", "x" * 65])
def test_unsafe_names_are_refused(bring, tmp_path, name):
    with pytest.raises(InputError, match="cannot name a dataset"):
        bring(name)
    assert files_under(tmp_path) == ["file.npz"]


@pytest.mark.parametrize("name", ["dsprites", "dSprites", "sprites", "cars3d"])
def test_registered_names_are_refused(bring, name):
    with pytest.raises(InputError, match="belongs to a registered dataset"):
        bring(name)


@pytest.mark.parametrize(
    ("images", "labels", "message"),
    [
        (changed(IMAGES, 255), LABELS, "holds the value 255"),
        (changed(IMAGES, np.nan), LABELS, "holds the value nan"),
        (IMAGES[..., None], LABELS, r"shape \(48, 8, 8, 1\)"),
        (IMAGES[:0], LABELS[:0], "at least one image"),
        (np.asfortranarray(IMAGES), LABELS, "Fortran order"),
        (IMAGES, LABELS[:-1], "a row for each of the 48 images"),
        (IMAGES, LABELS[:, :4], r"shape \(48, 4\)"),
        (IMAGES, LABELS.astype(str), "plain numbers"),
        (IMAGES, changed(LABELS, 0.5), "holds 0.5"),
        (IMAGES, changed(LABELS, np.inf), "holds inf"),
        (IMAGES, np.insert(LABELS, 5, 0, axis=1), "single colour"),
        (IMAGES, LABELS * 0, "some factor should vary"),
    ],
)
def test_wrong_arrays_are_refused_and_leave_nothing(bring, folder, images, labels, message):
    with pytest.raises(InputError, match=message):
        bring("mine", images, labels)
    assert files_under(folder) == []


def test_wrong_files_are_refused_and_leave_nothing(tmp_path, folder):
    whole = write_npz(tmp_path / "whole.npz", IMAGES, LABELS).read_bytes()
    (tmp_path / "cut.npz").write_bytes(whole[:-30])
    (tmp_path / "page.npz").write_text("<html>Not found</html>")
    np.savez(tmp_path / "keys.npz", images=IMAGES)
    write_large_npz(tmp_path / "short.npz", (48, 8, 8), LABELS, [IMAGES[:-1]])
    write_large_npz(tmp_path / "long.npz", (48, 8, 8), LABELS, [IMAGES, IMAGES])
    write_large_npz(tmp_path / "huge.npz", (10**9, 64, 64), LABELS)
    for name, message in {
        "cut.npz": "truncated",
        "page.npz": "not an npz file",
        "keys.npz": r"no array 'imgs', only \['images'\]",
        "short.npz": "ends early",
        "long.npz": "longer than its header",
        "huge.npz": "over the limit of 4,000,000",
        "absent.npz": "No such file",
        ".": "holds no dsprites_ndarray",
    }.items():
        with pytest.raises(InputError, match=message):
            import_dataset("dsprites", tmp_path / name, "mine", folder)
    assert files_under(folder) == []


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(data=st.data(), save=st.sampled_from([np.savez, np.savez_compressed]))
def test_a_flipped_bit_is_refused_or_harmless(tmp_path_factory, data, save):
    folder = tmp_path_factory.mktemp("flip")
    path = write_npz(folder / "file.npz", IMAGES, LABELS, save)
    content = bytearray(path.read_bytes())
    content[data.draw(st.sampled_from(range(len(content))))] ^= 1 << data.draw(st.integers(0, 7))
    path.write_bytes(content)
    try:
        import_dataset("dsprites", path, "mine", folder)
    except InputError:
        assert files_under(folder) == ["file.npz"]
    else:
        image_set = opened("mine", folder)
        np.testing.assert_array_equal(pixels(image_set), IMAGES)
        np.testing.assert_array_equal(image_set.factors, LABELS)


def test_the_published_name_needs_the_whole_grid_in_order(tmp_path, folder):
    thinned = write_npz(tmp_path / "thinned.npz", IMAGES, LABELS)
    with pytest.raises(InputError, match=r"48 images .* instead of 737,280 .*add --as NAME"):
        import_dataset("dsprites", thinned, None, folder)
    swapped = np.indices((3, 6, 40, 32, 32), np.uint8).reshape(5, -1).T[:, [0, 1, 2, 4, 3]]
    path = write_large_npz(tmp_path / "swapped.npz", (737280, 64, 64), swapped)
    with pytest.raises(InputError, match="not the 3×6×40×32×32 grid"):
        import_dataset("dsprites", path, None, folder)
    assert not folder.exists()


@pytest.mark.slow
def test_a_file_of_the_published_size_imports_in_little_memory(tmp_path, folder):
    path = write_full_size_npz(tmp_path / "full.npz")
    tracemalloc.start()
    try:
        import_dataset("dsprites", path, None, folder)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 200e6  # the images are 3 GB
    data = opened("dsprites", folder)
    assert (len(data), data.factor_sizes) == (737280, (3, 6, 40, 32, 32))
    assert type(dataset("dsprites", folder)).state(folder) == "ready"
    rows = np.arange(737279, 0, -997)
    _, y, x = np.nonzero(pixels(data, rows))
    np.testing.assert_array_equal(np.stack([x, y], axis=1), data.factors[rows, 3:])
