import json
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from disbench.benchmark.datasets.prepared import Prepared, Source
from disbench.benchmark.errors import InputError
from disbench.benchmark.randomness import Streams
from support.datasets import CPU, files_under, pixels, small_arrays

FILES = ["factors.bin", "images.bin", "manifest.json"]
IMAGES = small_arrays()[0].astype(bool)


def source(chunks):
    return Source((1, 8, 8), {"row": np.arange(48)}, chunks)


@pytest.fixture
def prepared(tmp_path):
    result = Prepared(tmp_path / "set")
    result.write(source([IMAGES]))
    return result


@settings(derandomize=True, max_examples=30, deadline=None, database=None)
@given(
    shape=st.tuples(st.integers(1, 3), st.integers(1, 11), st.integers(1, 11)),
    batch=st.sampled_from([(5,), (1, 4), (3, 2), (0,)]),
    chunks=st.integers(1, 6),
)
def test_batches_equal_plain_indexing(tmp_path_factory, shape, batch, chunks):
    generator = np.random.default_rng(shape)
    images = generator.random((6, *shape)) < 0.5
    prepared = Prepared(tmp_path_factory.mktemp("prepared") / "set")
    prepared.write(Source(shape, {"row": np.arange(6)}, np.array_split(images, chunks)))
    rows = generator.integers(6, size=batch)
    drawn = prepared.open(CPU).images(torch.from_numpy(rows), Streams.of(0))
    torch.testing.assert_close(drawn, torch.from_numpy(images[rows]).float(), rtol=0, atol=0)


def test_drawing_needs_no_host_read(prepared):
    meta = torch.device("meta")
    random = Streams.of([0, 1], meta)
    drawn = prepared.open(meta).images(random.integers("rows", (5,), 48), random)
    assert (drawn.shape, drawn.device) == ((2, 5, 1, 8, 8), meta)


def test_images_take_one_bit_per_pixel(prepared):
    assert files_under(prepared.path) == FILES
    assert (prepared.path / "images.bin").stat().st_size == IMAGES.size // 8


def test_writing_to_an_opened_array_leaves_the_files_alone(prepared):
    prepared.open(CPU).factors[:] = 0
    assert prepared.open(CPU).factors[-1, 0] == 47


def test_of_two_writers_at_once_one_wins_whole(tmp_path):
    prepared, halfway = Prepared(tmp_path / "set"), threading.Barrier(2, timeout=60)

    def chunks(images):
        yield images[:24]
        assert not prepared.exists()
        halfway.wait()
        yield images[24:]

    contents = [IMAGES, ~IMAGES]
    with ThreadPoolExecutor(2) as pool:
        written = list(pool.map(prepared.write, [source(chunks(each)) for each in contents]))
    winner = contents[written.index(prepared.verify())]
    np.testing.assert_array_equal(pixels(prepared.open(CPU)), winner)
    assert list(tmp_path.iterdir()) == [prepared.path]


def test_an_interrupted_writer_leaves_nothing(tmp_path):
    def chunks():
        yield IMAGES[:24]
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Prepared(tmp_path / "set").write(source(chunks()))
    assert not list(tmp_path.iterdir())


def test_an_unwritable_folder_is_explained(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match=r"cannot write .*DISBENCH_DATA"):
        Prepared(tmp_path / "file" / "set").write(source([IMAGES]))


@pytest.mark.parametrize("name", FILES)
def test_a_truncated_or_missing_file_is_explained(prepared, name):
    path = prepared.path / name
    path.write_bytes(path.read_bytes()[:-8])
    with pytest.raises(InputError, match=f"unusable: {name} .*Delete that folder"):
        prepared.open(CPU)
    path.unlink()
    with pytest.raises(InputError, match=f"cannot read {name}"):
        prepared.open(CPU)


@pytest.mark.parametrize("name", ["images.bin", "factors.bin"])
def test_verify_finds_one_flipped_bit(prepared, name):
    content = bytearray((prepared.path / name).read_bytes())
    content[80] ^= 1
    (prepared.path / name).write_bytes(content)
    with pytest.raises(InputError, match="content has changed"):
        prepared.verify()


def test_another_format_version_is_refused(prepared):
    (prepared.path / "manifest.json").write_text(json.dumps({"format_version": 2}))
    with pytest.raises(InputError, match=r"has format 2, .* reads format 1"):
        prepared.open(CPU)
