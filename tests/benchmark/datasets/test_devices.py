"""The same images on every device, whether or not they fit on it."""

import numpy as np
import pytest
import torch

from disbench.benchmark.datasets import packed
from disbench.benchmark.datasets.packed import PackedImages
from disbench.benchmark.randomness import Streams
from support.training import DEVICES

PIXELS = np.random.default_rng(0).integers(256, size=(20, 45), dtype=np.uint8)
FORMS = {
    "bits": (np.packbits(PIXELS > 99, axis=1), PIXELS > 99),
    "bytes": (PIXELS, PIXELS / 255),
    "floats": (PIXELS / np.float32(256), PIXELS / 256),
}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("fits", [True, False])
@pytest.mark.parametrize("encoding", FORMS)
def test_a_batch_is_on_the_device_and_right(monkeypatch, encoding, fits, device):
    monkeypatch.setattr(packed, "_MAX_SHARE_OF_A_GPU", 0.5 * fits)
    (stored, expected), rows = FORMS[encoding], torch.tensor([[3, 19, 3], [0, 7, 11]])
    data = PackedImages(stored, encoding, (3, 3, 5), PIXELS[:, :0], {}, torch.device(device))
    images = data.images(rows.to(device), Streams.of([0, 1], device))
    assert (images.device.type, data._stored.device.type) == (device, device if fits else "cpu")
    np.testing.assert_allclose(images.cpu().flatten(2), expected[rows], rtol=1e-6)


def test_a_gpus_way_of_unpacking_bits():
    stored = torch.from_numpy(PIXELS).view(2, 10, 45)
    assert np.array_equal(packed._shifted_out(stored), np.unpackbits(stored.numpy(), axis=-1))


@pytest.mark.parametrize(("free", "warns"), [(1000, True), (2000, False)])
def test_images_that_would_crowd_a_gpu_never_go_there(monkeypatch, caplog, free, warns):
    moved = []
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (free, 10**6))
    monkeypatch.setattr(torch.Tensor, "to", lambda tensor, device: moved.append(device))
    PackedImages(PIXELS, "bytes", (3, 3, 5), PIXELS[:, :0], {}, torch.device("cuda"))
    assert ("stay in the host's memory" in caplog.text) == warns == (not moved)
