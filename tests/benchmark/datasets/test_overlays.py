import numpy as np
import pytest
import torch
from PIL import Image
from scipy import stats

from disbench.benchmark.datasets.catalog import Imported
from disbench.benchmark.datasets.prepared import Source
from disbench.benchmark.datasets.published.overlays import Scream
from disbench.benchmark.errors import InputError
from disbench.benchmark.randomness import Streams
from support.datasets import dataset, opened

VARIANTS = ["color_dsprites", "noisy_dsprites", "scream_dsprites"]
GRID = {"scales": 2, "orientations": 2, "positions": 4}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """With a small painting of noise, in which each crop is unlike every other."""
    folder = tmp_path_factory.mktemp("overlays")
    painting = np.random.default_rng(0).integers(256, size=(68, 67, 3), dtype=np.uint8)
    Image.fromarray(painting).save(folder / "The_Scream.jpg")
    Scream.prepared(folder).write(Scream.read(folder))
    return folder


def masks_and_images(name, folder):
    rows = torch.arange(192)
    masks = opened("sprites", folder, **GRID).images(rows, Streams.of(0))
    images = opened(name, folder, base="sprites", **GRID).images(rows, Streams.of(0))
    return masks.bool().expand_as(images).numpy(), images.numpy()


def is_uniform(values, low=0.0, high=1.0):
    inside = low <= values.min() and values.max() <= high
    return inside and stats.kstest(values.ravel(), "uniform", (low, high - low)).pvalue > 1e-3


def test_a_sprite_has_one_bright_colour(folder):
    masks, images = masks_and_images("color_dsprites", folder)
    colours = images.max(axis=(2, 3), keepdims=True)
    np.testing.assert_array_equal(images, masks * colours)
    assert is_uniform(colours, 0.5, 1)
    assert len(np.unique(colours)) == colours.size


def test_noise_is_uniform_and_spares_the_sprite(folder):
    masks, images = masks_and_images("noisy_dsprites", folder)
    assert (images[masks] == 1).all()
    assert is_uniform(images[:20][~masks[:20]])
    margin = images[:, :, 0]  # no sprite reaches it
    assert abs(np.corrcoef(margin[:, 0].ravel(), margin[:, 1].ravel())[0, 1]) < 0.04


def test_the_scream_is_cropped_tinted_and_inverted_on_the_sprite(folder):
    masks, images = masks_and_images("scream_dsprites", folder)
    painting = np.asarray(Image.open(folder / "The_Scream.jpg")).transpose(2, 0, 1) / 255
    doubled = 2 * np.where(masks, 1 - images, images)
    corners, tints = [], []
    for top, left in np.ndindex(5, 4):
        rest = doubled - painting[:, top : top + 64, left : left + 64]
        matches = np.ptp(rest, axis=(2, 3)).max(axis=1) < 1e-5
        corners += [(top, left)] * matches.sum()
        tints.append(rest[matches, :, 0, 0])
    assert len(corners) == len(images)
    assert set(corners) == set(np.ndindex(4, 3))
    assert is_uniform(np.concatenate(tints))


@pytest.mark.parametrize("name", VARIANTS)
def test_noise_follows_each_runs_own_stream_with_no_host_read(folder, name):
    chosen = dataset(name, folder, base="sprites", resolution=16, **GRID)
    chosen.prepare(folder)
    data, rows = chosen.open(folder, torch.device("cpu")), torch.tensor([3, 3, 9])
    assert not data.deterministic
    assert data.shape == chosen.image_shape(folder) == (3, 16, 16)
    stacked = data.images(rows.expand(2, 3), Streams.of([4, 5]).after(7))
    assert torch.equal(stacked[1], data.images(rows, Streams.of(5).after(7)))
    for other in (stacked[0, 0], stacked[1, 1], data.images(rows, Streams.of(5).after(8))[0]):
        assert not torch.equal(stacked[1, 0], other)
    meta = torch.device("meta")
    drawn = chosen.open(folder, meta).images(rows.expand(2, 3).to(meta), Streams.of([4, 5], meta))
    assert (drawn.shape, drawn.device) == ((2, 3, 3, 16, 16), meta)


@pytest.mark.parametrize("name", VARIANTS)
def test_an_import_can_be_the_base_at_another_resolution(folder, name):
    masks = np.random.default_rng(0).random((6, 12, 10)) < 0.5
    Imported.named("masks").prepared(folder).write(Source((1, 12, 10), {}, [masks]))
    for size, shape in (({}, (12, 10)), ({"resolution": 8}, (8, 8))):
        images = opened(name, folder, base="masks", **size).images(torch.arange(6), Streams.of(0))
        assert images.shape == (6, 3, *shape)
        assert 0 <= images.min() < images.max() <= 1
    assert dataset(name, folder, base="masks").fingerprint(folder).startswith("sha256-")


@pytest.mark.parametrize("base", ["grey", "cars3d", "smallnorb", "pinwheel", "noisy_dsprites"])
def test_a_base_must_be_binary(folder, base):
    Imported.named("grey").prepared(folder).write(Source((1, 1, 1), {}, [np.uint8([[[7]]])]))
    with pytest.raises(InputError, match=f"base is '{base}', but should have one channel"):
        dataset("noisy_dsprites", folder, base=base).fingerprint(folder)


def test_both_missing_parts_are_named(tmp_path):
    with pytest.raises(InputError, match=r"(?s)data fetch dsprites.*data fetch scream"):
        dataset("scream_dsprites", tmp_path).prepare(tmp_path)


def test_the_painting_is_shrunk_to_fit_or_refused(tmp_path):
    path = tmp_path / "painting.jpg"
    Image.new("RGB", (800, 1096)).save(path)
    assert Scream.read(path).shape == (3, 274, 200)
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(InputError, match="damaged or not a JPEG"):
        Scream.read(path)
    Image.new("RGB", (64, 100)).save(path)
    with pytest.raises(InputError, match="too few for crops"):
        Scream.read(path)
