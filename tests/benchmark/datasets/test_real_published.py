"""The readers on the publishers' own files."""

import gzip

import numpy as np
import pytest
from scipy.io import loadmat

from disbench.benchmark.datasets.importing import import_dataset
from support.datasets import opened
from support.published import FASHION, imported, needs_fashion, pictures, refused
from support.studies import rows, run_inline


@pytest.fixture(scope="module")
def cars(shared, tmp_path_factory):
    data = imported("cars3d", shared / "data/cars3d", tmp_path_factory.mktemp("cars"))
    assert dict(zip(data.factor_names, data.factor_sizes, strict=True)) == {
        "elevation": 4,
        "azimuth": 24,
        "object": 24,
    }
    return pictures(data), *data.factors.T


def means(values, labels):
    return np.array([values[labels == label].mean(axis=0) for label in np.unique(labels)])


def test_car_outlines_follow_the_viewpoint(cars):
    images, elevation, azimuth, _ = cars
    outline = images.min(axis=3) < 235  # the background is white
    width, height = outline.any(axis=1).sum(axis=1), outline.any(axis=2).sum(axis=1)
    assert (np.diff(means(height, elevation)) > 0).all()  # from above, the roof shows too
    widths = means(width, azimuth)
    assert np.abs(np.fft.rfft(widths - widths.mean())).argmax() == 2  # side on twice a turn
    assert widths.max() > 1.7 * widths.min()


def test_a_car_keeps_its_paint_from_every_side(cars):
    images, _, _, number = cars
    ink = 255.0 - images
    paint = ink.sum(axis=(1, 2)) / (images.min(axis=3) < 235).sum(axis=(1, 2))[:, None]
    within = paint - means(paint, number)[number]
    assert (within.var(axis=0) < 0.2 * paint.var(axis=0)).all()


def test_each_view_is_nearest_to_the_stored_view_that_its_labels_name(cars, shared):
    images, elevation, azimuth, number = cars
    stored = loadmat(shared / "data/cars3d/car_017_mesh.mat")["im"]
    halved = stored.reshape(64, 2, 64, 2, 3, 24, 4).mean(axis=(1, 3), dtype=np.float32)
    for row in np.flatnonzero(number == 16)[::5]:
        errors = np.abs(halved - images[row][..., None, None]).mean(axis=(0, 1, 2))
        assert errors[azimuth[row], elevation[row]] == errors.min() < 3  # of 255


def test_the_mnist_test_set(shared, tmp_path):
    refused("mnist", shared / "data/mnist", tmp_path, "--as NAME", name=None)
    data = imported("mnist", shared / "data/mnist", tmp_path)
    digits, images = data.factors[:, 0], pictures(data)
    assert digits[:10].tolist() == [7, 2, 1, 0, 4, 1, 4, 9, 5, 9]
    assert np.bincount(digits).tolist() == [980, 1135, 1032, 1010, 982, 892, 958, 1028, 974, 1009]
    assert means(images[:, 14, 14, 0], digits).argmin() == 0  # hollow
    assert means(images.mean(axis=(1, 2, 3)), digits).argmin() == 1  # thin


@needs_fashion
def test_the_whole_of_fashion_mnist_and_not_as_mnist(tmp_path):
    refused("mnist", FASHION, tmp_path, "not the published mnist", name=None)
    import_dataset("fashion_mnist", FASHION, None, tmp_path)
    data = opened("fashion_mnist", tmp_path)
    assert np.bincount(data.factors[:, 0]).tolist() == [7000] * 10
    stored = gzip.decompress((FASHION / "t10k-images-idx3-ubyte.gz").read_bytes())
    assert pictures(data, [69_999]).tobytes() == stored[-28 * 28 :]
    images = pictures(data, range(59_000, 61_000))[..., 0] > 20
    widths = means(images.any(axis=1).sum(axis=1), data.factors[59_000:61_000, 0])
    assert widths.argmin() == 1  # trousers


@pytest.mark.slow
def test_a_folder_of_183_cars_is_taken_for_the_published_dataset(cars, shared, tmp_path):
    real = sorted((shared / "data/cars3d").glob("*.mat"))
    for number in range(183):
        (tmp_path / f"car_{number:03}_mesh.mat").symlink_to(real[number % 24])
    (tmp_path / "list.txt").write_text("".join(f"car_{n:03}_mesh\n" for n in range(183)))
    import_dataset("cars3d", tmp_path, None, tmp_path)
    data = opened("cars3d", tmp_path)
    assert data.factor_sizes == (4, 24, 183)
    last = pictures(data, np.flatnonzero(data.factors[:, 2] == 182))
    assert np.array_equal(last, cars[0][cars[3] == 182 % 24])


@pytest.mark.slow
@needs_fashion
def test_real_data_trains_and_scores(shared, workspace, tmp_path, monkeypatch):
    folder = tmp_path / "data"
    monkeypatch.setenv("DISBENCH_DATA", str(folder))
    import_dataset("cars3d", shared / "data/cars3d", "cars", folder)
    import_dataset("mnist", shared / "data/mnist", "digits", folder)
    import_dataset("fashion_mnist", FASHION, None, folder)
    names = ["cars", "digits", "fashion_mnist"]
    run_inline(
        workspace,
        datasets={name: {"resolution": 16} for name in names},
        methods={"beta_vae": {"beta": 1}},
        seeds=1,
        model={"architecture": "mlp", "width": 64, "depth": 1, "latent_dim": 6},
        training={"steps": 300, "batch_size": 64, "learning_rate": 3e-3},
        metrics={"downstream_logistic": {"num_train": 1000, "num_test": 500}},
    )
    query = (
        "SELECT dataset, value FROM results WHERE status = 'done' "
        "AND metric = 'downstream_logistic_1000' AND representation = 'mean'"
    )
    accuracy = dict(rows(workspace, query))
    assert sorted(accuracy) == names
    assert min(accuracy.values()) > 0.2, accuracy  # chance is about 0.1 for each
