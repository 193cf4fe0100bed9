"""Each reader on small files built to its publisher's format."""

import gzip
import shutil

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from disbench.benchmark.datasets.formats.arrays import Hdf5Array
from disbench.benchmark.datasets.importing import import_dataset
from disbench.benchmark.datasets.published import celeba
from disbench.benchmark.datasets.published.mnist import Mnist
from disbench.benchmark.datasets.published.mpi3d import Mpi3DToy
from disbench.benchmark.datasets.published.smallnorb import SmallNorb
from disbench.benchmark.errors import InputError
from support.datasets import grid, small_arrays, write_npz
from support.published import (
    NORB_HALVES,
    car,
    cut,
    imported,
    jpeg,
    matlab,
    noise,
    pictures,
    refused,
    write_hdf5,
    write_idx,
    write_norb,
    write_tar,
    write_zip,
)

DAMAGED = "truncated, damaged or not"
PAGE = b"<!DOCTYPE html>\n<html>\n<body>Not found</body></html>"


@pytest.fixture
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("prepared")


class TestHdf5:
    INDICES = grid(2, 2, 2, 2, 2, 3)
    LABELS = INDICES * [0.1, 0.1, 0.1, 0.5 / 7, 1, 60 / 14] + [0, 0, 0, 0.75, 0, -30]
    IMAGES = noise(len(INDICES), 4, 6, 3)

    def shapes(self, tmp_path, **changes):
        arrays = {"images": self.IMAGES, "labels": self.LABELS} | changes
        return write_hdf5(tmp_path / "3dshapes.h5", **arrays)

    def test_both_dsprites_files_give_the_same_dataset(self, tmp_path, folder):
        images, labels = small_arrays()
        classes = np.pad(labels, [(0, 0), (1, 0)])
        hdf5 = write_hdf5(tmp_path / "a.hdf5", imgs=images, **{"latents/classes": classes})
        npz = write_npz(tmp_path / "a.npz", images, labels)
        data = imported("dsprites", hdf5, folder)
        assert np.array_equal(pictures(data)[..., 0], images * 255)
        assert np.array_equal(data.factors, labels)
        assert import_dataset("dsprites", npz, "mine", folder).was_present

    def test_shapes3d_keeps_its_pixels_and_ranks_its_physical_labels(self, tmp_path, folder):
        order = np.random.default_rng(0).permutation(len(self.IMAGES))
        self.shapes(tmp_path, labels=self.LABELS[order])
        data = imported("shapes3d", tmp_path, folder)
        assert np.array_equal(pictures(data), self.IMAGES)
        assert np.array_equal(data.factors, self.INDICES[order])
        assert data.factor_names[2:4] == ("object_hue", "scale")

    @settings(derandomize=True, max_examples=20, deadline=None)
    @given(rows=st.integers(1, 70), step=st.integers(1, 50))
    def test_chunks_give_each_row_once(self, tmp_path_factory, rows, step):
        path = write_hdf5(tmp_path_factory.mktemp("h5") / "a.h5", values=noise(rows, 3))
        chunks = list(Hdf5Array(path, "values").chunks(step))
        assert max(map(len, chunks)) <= step
        assert np.array_equal(np.concatenate(chunks), noise(rows, 3))

    @pytest.mark.parametrize(
        ("changes", "message"),
        [
            ({"images": IMAGES / 255}, "should be uint8"),
            ({"images": IMAGES[..., 0]}, r"should be \(images, height, width, 3\)"),
            ({"labels": LABELS[1:]}, "a row for each of the 96 images"),
            ({"labels": np.where(INDICES, np.nan, 0)}, "all finite"),
            ({"labels": noise(96, 6)}, "values of floor_hue"),
            ({"labels": LABELS.astype("S8")}, "plain numbers"),
        ],
    )
    def test_wrong_arrays(self, tmp_path, folder, changes, message):
        refused("shapes3d", self.shapes(tmp_path, **changes), folder, message)

    def test_wrong_files(self, tmp_path, folder):
        path = self.shapes(tmp_path)
        refused("shapes3d", path, folder, "--as NAME", name=None)
        refused("dsprites", path, folder, "has no array 'imgs'")
        cut(path, -100)
        refused("shapes3d", path, folder, DAMAGED)
        path.write_bytes(PAGE)
        refused("shapes3d", path, folder, DAMAGED)

    @pytest.mark.parametrize("kind", ["link", "soft link", "storage", "virtual"])
    def test_values_in_other_files_are_refused(self, tmp_path, folder, kind):
        other = str(write_hdf5(tmp_path / "other.h5", images=self.IMAGES))
        path, shape = write_hdf5(tmp_path / "a.h5", labels=self.LABELS), self.IMAGES.shape
        with h5py.File(path, "a") as file:
            if kind == "link":
                file["images"] = h5py.ExternalLink(other, "images")
            elif kind == "soft link":
                file["other"] = h5py.ExternalLink(other, "/")
                file["images"] = h5py.SoftLink("/other/images")
            elif kind == "storage":
                file.create_dataset("images", shape, "u1", external=[(other, 0, self.IMAGES.size)])
            else:
                layout = h5py.VirtualLayout(shape, "u1")
                layout[:] = h5py.VirtualSource(other, "images", shape)
                file.create_virtual_dataset("images", layout)
        refused("shapes3d", path, folder, "only arrays stored in place")


class TestMnist:
    IMAGES, LABELS = noise(30, 28, 28), np.arange(30) * 7 % 10

    @pytest.fixture
    def files(self, tmp_path):
        write_idx(tmp_path, "train", self.IMAGES[:20], self.LABELS[:20])
        write_idx(tmp_path, "t10k", self.IMAGES[20:], self.LABELS[20:])
        return tmp_path

    def test_training_images_come_first_gzipped_or_not(self, files, folder):
        packed = files / "t10k-images-idx3-ubyte.gz"
        packed.with_suffix("").write_bytes(gzip.decompress(packed.read_bytes()))
        packed.unlink()
        data = imported("mnist", files, folder)
        assert np.array_equal(pictures(data)[..., 0], self.IMAGES)
        assert np.array_equal(data.factors[:, 0], self.LABELS)

    def test_a_file_of_images_gives_its_part_alone(self, files, folder):
        data = imported("fashion_mnist", files / "t10k-images-idx3-ubyte.gz", folder)
        assert np.array_equal(pictures(data)[..., 0], self.IMAGES[20:])
        assert np.array_equal(data.factors[:, 0], self.LABELS[20:])

    def test_wrong_files(self, files, folder):
        refused("mnist", files, folder, "--as NAME", name=None)
        write_idx(files, "t10k", self.IMAGES[20:], self.LABELS[21:])
        refused("mnist", files, folder, "a label for each of the 10 images")
        write_idx(files, "t10k", self.IMAGES[20:, :14], self.LABELS[20:])
        refused("mnist", files, folder, "training images are 28×28")
        labels = files / "t10k-labels-idx1-ubyte.gz"
        shutil.copy(labels, files / "t10k-images-idx3-ubyte.gz")
        refused("mnist", files, folder, r"should hold \(images, height, width\)")
        labels.write_bytes(PAGE)
        refused("mnist", files, folder, DAMAGED)
        labels.unlink()
        refused("mnist", files, folder, "holds no t10k-labels")

    @settings(derandomize=True, max_examples=25, deadline=None)
    @given(missing=st.integers(1, 200), kind=st.sampled_from(["images-idx3", "labels-idx1"]))
    def test_any_truncation_is_noticed(self, tmp_path_factory, missing, kind):
        files = tmp_path_factory.mktemp("idx")
        write_idx(files, "t10k", noise(10, 4, 4), self.LABELS[:10])
        cut(files / f"t10k-{kind}-ubyte.gz", -missing)
        with pytest.raises(InputError, match=DAMAGED):
            list(Mnist.read(files).chunks)


class TestSmallNorb:
    @staticmethod
    def write(tmp_path):
        """Shuffled. The first camera shows a band per label; the second is white."""
        labels = grid(2, 2, 2, 3, 2) * [4, 5, 8, 16, 5]
        labels = np.random.default_rng(0).permutation(labels)
        pairs = np.full((len(labels), 2, 96, 96), 255, np.uint8)
        pairs[:, 0, :90] = np.repeat(labels + 130, 18, axis=1)[:, :, None]
        for half, instance in zip(NORB_HALVES, (5, 0), strict=True):
            rows = labels[:, 1] == instance
            write_norb(tmp_path, half, pairs[rows], labels[rows])
        return pairs, labels

    def test_rows_are_found_through_their_labels(self, tmp_path, folder):
        self.write(tmp_path)
        data = imported("smallnorb", tmp_path, folder)
        assert data.factor_names == ("category", "elevation", "azimuth", "lighting")
        bands = (pictures(data)[:, 6:60:12, 32, 0] - 130) // [4, 5, 8, 16, 5]
        assert np.array_equal(bands[:, [0, 2, 3, 4]], data.factors)
        assert np.array_equal(bands[:, [0, 2, 3, 4, 1]], grid(2, 2, 3, 2, 2))

    def test_azimuths_are_halved(self, tmp_path):
        self.write(tmp_path)
        source = SmallNorb.read(tmp_path)
        assert set(source.factors["azimuth"]) == {0, 8, 16}
        assert set(source.nuisances["instance"]) == {0, 5}

    def test_wrong_files(self, tmp_path, folder):
        pairs, labels = self.write(tmp_path)
        refused("smallnorb", tmp_path, folder, "--as NAME", name=None)
        cut(tmp_path / f"{NORB_HALVES[1]}-dat.mat.gz", -20)
        refused("smallnorb", tmp_path, folder, DAMAGED)
        write_norb(tmp_path, NORB_HALVES[1], pairs, labels[1:])
        refused("smallnorb", tmp_path, folder, "the 48 images call for")
        write_norb(tmp_path, NORB_HALVES[1], pairs[:1], [[0, 0, 0, 3, 0]])
        refused("smallnorb", tmp_path, folder, "have the azimuth 3")
        write_norb(tmp_path, NORB_HALVES[1], pairs[:, :, :48], labels)
        refused("smallnorb", tmp_path, folder, "2, 96, 96")
        (tmp_path / f"{NORB_HALVES[0]}-cat.mat.gz").write_bytes(PAGE)
        refused("smallnorb", tmp_path, folder, DAMAGED)


class TestCars3D:
    @pytest.fixture(scope="class")
    @classmethod
    def files(cls):
        cars = {f"data/cars/car_{number:03}_mesh.mat": car(number) for number in (1, 2, 3)}
        listed = {"data/cars/list.txt": b"car_003_mesh\ncar_001_mesh\n"}
        return cars | listed | {"data/sprites/list.txt": b"other"}

    def test_objects_follow_the_list(self, files, tmp_path, folder):
        write_tar(tmp_path / "nips2015-analogy-data.tar.gz", files)
        data = imported("cars3d", tmp_path, folder)
        assert np.array_equal(data.factors, grid(4, 24, 2))
        colours = [(3 - 2 * place, 10 * turn, 50 * tilt) for tilt, turn, place in data.factors]
        assert np.array_equal(pictures(data)[:, 20, 40], colours)
        assert [path.name for path in tmp_path.iterdir()] == ["nips2015-analogy-data.tar.gz"]

    @pytest.mark.parametrize(
        ("name", "content", "message"),
        [
            ("../outside.txt", b"", "leads outside"),
            ("/outside.txt", b"", "leads outside"),
            ("data/cars/list.txt", b"../car_001_mesh", "leads outside"),
            ("data/cars/list.txt", b"car_004_mesh", "holds no data/cars/car_004_mesh.mat"),
            ("data/cars/list.txt", b"car_001_mesh car_001_mesh", "once each"),
            ("data/cars/car_003_mesh.mat", PAGE, DAMAGED),
            ("data/cars/car_003_mesh.mat", matlab(im=np.array([{}], object)), "should be uint8"),
        ],
        ids=lambda value: value if isinstance(value, str) else "",
    )
    def test_wrong_entries(self, files, tmp_path, folder, name, content, message):
        refused("cars3d", write_tar(tmp_path / "a.tgz", files | {name: content}), folder, message)

    def test_wrong_files(self, files, tmp_path, folder):
        path = write_tar(tmp_path / "a.tgz", files)
        refused("cars3d", path, folder, "--as NAME", name=None)
        for keep in (-4, 1000, 0):
            cut(path, keep)
            refused("cars3d", path, folder, DAMAGED)
        (tmp_path / "list.txt").write_text("car")
        refused("cars3d", tmp_path, folder, "cannot read .*car.mat")
        (tmp_path / "car.mat").write_bytes(files["data/cars/car_001_mesh.mat"][:2000])
        refused("cars3d", tmp_path, folder, DAMAGED)


class TestMpi3D:
    @pytest.mark.parametrize("kinds", [6, 4])
    def test_labels_follow_the_row_number(self, tmp_path, kinds):
        images = noise(kinds, kinds, 2, 3, 3, 40, 40, 1, 2, 3)
        np.savez(tmp_path / "mpi3d_toy.npz", images=images.reshape(-1, 1, 2, 3))
        source = Mpi3DToy.read(tmp_path)
        found = np.concatenate(list(source.chunks)).transpose(0, 2, 3, 1)
        assert np.array_equal(found, images[tuple(source.factors.values())])

    def test_wrong_files(self, tmp_path, folder):
        path = tmp_path / "mpi3d_real.npz"
        np.savez(path, images=noise(10, 4, 4, 3))
        refused("mpi3d_real", path, folder, "1,036,800 or 460,800")
        refused("mpi3d_toy", tmp_path, folder, "holds no mpi3d_toy.npz")
        cut(path, -30)
        refused("mpi3d_real", path, folder, DAMAGED)
        np.savez(path, images=np.array([{}], object))
        refused("mpi3d_real", path, folder, "plain numbers")


class TestCelebA:
    VALUES = np.array([[0, 1] * 20, [1, 1, 0, 0] * 10, [1, 0, 1, 1] * 10])
    COLOURS = np.array([(200, 40, 10), (10, 200, 40), (40, 10, 200)])

    def write(self, tmp_path, rows=3, **others):
        """Each face fills the central 148×148 pixels, within a white border."""
        faces = {}
        for number, colour in reversed(list(enumerate(self.COLOURS, 1))):
            pixels = np.full((218, 178, 3), 255, np.uint8)
            pixels[35:-35, 15:-15] = colour
            faces[f"img_align_celeba/{number:06}.jpg"] = jpeg(pixels)
        lines = [str(rows), " ".join(celeba.CelebA.factor_sizes) + " "]
        for number, values in enumerate(np.resize(self.VALUES, (rows, 40)), 1):
            lines.append(f"{number:06}.jpg " + " ".join(f"{2 * value - 1:2}" for value in values))
        (tmp_path / "list_attr_celeba.txt").write_text("\r\n".join(lines) + "\r\n")
        return write_zip(tmp_path / "img_align_celeba.zip", faces | others)

    def test_the_centre_is_kept_from_the_zip_or_its_folder(self, tmp_path, folder):
        path = self.write(tmp_path)
        data = imported("celeba", path, folder)
        assert data.shape == (3, 64, 64)
        assert np.abs(pictures(data) - self.COLOURS[:, None, None]).max() <= 3
        assert np.array_equal(data.factors, self.VALUES)
        assert data.factor_names[31] == "Smiling"
        shutil.unpack_archive(path, tmp_path)
        path.unlink()
        assert import_dataset("celeba", tmp_path, "mine", folder).was_present

    @pytest.mark.parametrize(
        ("changes", "message"),
        [
            ({"rows": 2}, "has no row for 1 of the images"),
            ({"rows": 4}, "lacks 1 of the images"),
            ({"../outside.jpg": b""}, "leads outside"),
            ({"img_align_celeba/000003.jpg": jpeg(noise(64, 64, 3))}, "64 pixels wide"),
            ({"img_align_celeba/000003.jpg": jpeg(noise(218, 178, 3))[:5000]}, "000003.* is trunc"),
        ],
    )
    def test_wrong_entries(self, tmp_path, folder, changes, message):
        refused("celeba", self.write(tmp_path, **changes), folder, message)

    def test_the_right_count_does_not_make_it_the_published_dataset(
        self, tmp_path, folder, monkeypatch
    ):
        monkeypatch.setattr(celeba, "ROWS", 3)
        refused("celeba", self.write(tmp_path), folder, "zip has the MD5", name=None)

    def test_wrong_files(self, tmp_path, folder):
        path, table = self.write(tmp_path), tmp_path / "list_attr_celeba.txt"
        refused("celeba", path, folder, "--as NAME", name=None)
        cut(table, -10)
        refused("celeba", path, folder, "line 5 should be")
        cut(table, -124)
        refused("celeba", path, folder, "announces 3 rows, but has 2")
        table.write_bytes(PAGE)
        refused("celeba", path, folder, "should name the 40 attributes")
        cut(path, -30)
        refused("celeba", path, folder, DAMAGED)

    def test_a_csv_table_may_have_any_attributes(self, tmp_path, folder, caplog):
        path = self.write(tmp_path)
        (tmp_path / "list_attr_celeba.txt").unlink()
        table = "image_id,Round,Dark\n000003.jpg,1,1\n000001.jpg,1,1\n000002.jpg,-1,1\n"
        (tmp_path / "list_attr_celeba.csv").write_text(table)
        data = imported("celeba", path, folder)
        assert (data.factor_names, data.factors.tolist()) == (("Round",), [[1], [0], [1]])
        assert "Dark is the same for every image" in caplog.text
