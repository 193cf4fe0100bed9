import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from disbench.benchmark.errors import InputError
from disbench.storage.errors import StorageError
from support.datasets import files_under
from support.own_data import import_own

COLOUR = np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8)
PLANES, GREY = COLOUR.transpose(2, 0, 1), COLOUR[..., 0]
TABLE = "file,shape,size\nb.png,star,1\nsub/é.png,disc,2\na.png,disc,1\n"


@pytest.fixture
def put(tmp_path):
    def run(name, image, **options):
        path = tmp_path / "pics" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(path, **options)
        return path

    return run


@pytest.fixture
def bring(tmp_path):
    def run(table=None, **options):
        if table is not None:
            options["factors"] = tmp_path / "factors.csv"
            options["factors"].write_text(table, encoding="utf-8")
        return import_own("folder", tmp_path / "pics", tmp_path / "data", **options)

    return run


@pytest.fixture
def refused(bring, tmp_path):
    def run(message, table=None):
        with pytest.raises((InputError, StorageError), match=message):
            bring(table)
        assert files_under(tmp_path / "data") == []

    return run


@pytest.fixture
def three(put):
    for name, value in {"a.png": 10, "b.png": 20, "sub/e\u0301.png": 30}.items():  # as macOS has é
        put(name, np.full((4, 6), value, np.uint8))


@pytest.mark.parametrize(
    "table",
    [
        TABLE,
        "\ufeffShape;File name;Size\r\nstar;b;1\r\n\r\ndisc;é;2\r\ndisc;a;1\r\n",
        ",path,shape,size\n0,pics\\b.png,star,1\n1,pics\\sub\\é.png,disc,2\n2,./a.png,disc,1\n",
        TABLE.replace("file", "image_id"),
        TABLE.replace("file", "imgName"),
        TABLE.replace("file", "Datei"),
        TABLE.replace("file", ""),
        TABLE.replace("a.png", "C:\\work\\pics\\a.png"),
        "id,fname,shape,size\n1,b.png,star,1\n2,é.png,disc,2\n3,a.png,disc,1\n",
    ],
)
def test_factors_follow_the_file_names(three, bring, table):
    got = bring(table)
    assert got.pixels[:, 0, 0, 0].tolist() == [10, 20, 30]
    assert got.factors == {"shape": [0, 1, 0], "size": [0, 0, 1]}


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (TABLE.replace("a.png,disc,1\n", ""), r"no row for '.*a\.png'"),
        (TABLE + "c.png,disc,1\n", "line 5 .*'c.png', but no image has that name"),
        (TABLE + "other/a.png,disc,1\n", "no image has that name"),
        (TABLE + "a,star,2\n", "an earlier row names that image"),
        (TABLE.replace("star", ""), "line 2 .*missing"),
        (TABLE.replace("file", "which").replace(".png", ""), "one column of file names"),
        (TABLE.partition("\n")[2], "one column of file names"),
        ("file\na\nb\né\n", "only file names"),
    ],
)
def test_wrong_tables_are_refused(three, refused, table, message):
    refused(message, table)


def test_a_name_that_fits_two_images_is_refused(three, put, refused):
    put("sub/b.png", GREY)
    refused("which fits", TABLE.replace("b.png", "b"))


def test_a_path_from_the_folder_beats_a_deeper_namesake(three, put, bring):
    put("sub/b.png", GREY)
    assert bring(TABLE + "sub/b.png,disc,3\n").factors["size"] == [0, 0, 2, 1]


def test_clutter_is_ignored_and_other_files_are_named(three, bring, tmp_path):
    (tmp_path / "pics/__MACOSX").mkdir()
    for name in (".DS_Store", "Thumbs.db", "._a.png", "__MACOSX/b.png", "photo.heic"):
        (tmp_path / "pics" / name).write_text("no image")
    got = bring()
    assert (len(got.pixels), got.factors) == (3, {})
    assert got.notes.endswith(f"image type: '{tmp_path}/pics/photo.heic'.")


def test_mixed_sizes_are_named_and_resolution_mends_them(three, put, refused, bring):
    put("odd.png", np.full((9, 9), 40, np.uint8))
    refused(r"6×4 in .*; 9×9 in '.*odd\.png'.*--resolution")
    pixels = bring(resolution=8).pixels
    assert pixels.shape == (4, 1, 8, 8)
    assert pixels.mean((1, 2, 3)).tolist() == [10, 20, 40, 30]


@pytest.mark.parametrize("suffix", ["png", "tiff", "webp"])
def test_exif_rotation_is_applied(put, bring, suffix):
    exif = Image.Exif()
    exif[0x0112] = 6  # to be shown after a clockwise quarter turn
    put(f"a.{suffix}", np.rot90(COLOUR).copy(), exif=exif, lossless=True)
    np.testing.assert_array_equal(bring().pixels[0], PLANES)


def test_palette_grey_opaque_alpha_and_sixteen_bits_side_by_side(put, bring):
    indexed = Image.fromarray(np.arange(24, dtype=np.uint8).reshape(4, 6))
    indexed.putpalette(COLOUR.tobytes())
    put("a.png", indexed)
    put("b.png", np.dstack([COLOUR, np.full_like(GREY, 255)]))
    put("c.png", GREY)
    put("d.png", GREY * np.uint16(257))
    put("e.tif", (GREY * np.uint16(257) | 1).astype(">u2"))
    got = bring()
    np.testing.assert_array_equal(got.pixels, [PLANES] * 2 + [[GREY] * 3] * 3)
    assert "16-bit" in got.notes


def test_sixteen_bit_colour(put, bring, refused):
    def write(values):
        rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)
        header = struct.pack(">IIBBBBB", 6, 4, 16, 2, 0, 0, 0)
        content = b"\x89PNG\r\n\x1a\n"
        for part in (b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"):
            content += struct.pack(">I", len(part) - 4) + part + struct.pack(">I", zlib.crc32(part))
        put("a.png", COLOUR).write_bytes(content)

    write(COLOUR * np.uint16(16))
    refused("nearly black")
    write(COLOUR * np.uint16(257))
    np.testing.assert_array_equal(bring().pixels[0], PLANES)


@pytest.mark.parametrize("stored", [GREY > 99, (GREY > 99).astype(np.uint8)])
def test_masks_are_black_and_white(put, bring, stored):
    put("a.png", stored)
    np.testing.assert_array_equal(bring().pixels, [[255 * (GREY > 99)]])


def test_transparency_needs_a_background(put, bring, refused):
    put("a.png", np.dstack([np.zeros_like(GREY), GREY]))  # black ink, drawn by its alpha alone
    refused("--background")
    np.testing.assert_array_equal(bring(background="white").pixels, [[255 - GREY]])


@pytest.mark.parametrize(
    ("name", "image", "options", "message"),
    [
        ("a.tif", GREY.astype(np.float32), {}, "white is unknown"),
        ("a.png", GREY.astype(np.uint16), {}, "nearly black"),
        ("a.png", GREY, {"transparency": int(GREY[0, 0])}, "transparent"),
        ("a.gif", GREY, {"save_all": True, "append_images": [Image.new("L", (6, 4))]}, "frames"),
    ],
)
def test_images_that_would_be_misread_are_refused(put, refused, name, image, options, message):
    put(name, image, **options)
    refused(message)


@pytest.mark.parametrize("name", ["z.png", "z.jpg", "z.bmp"])
def test_a_truncated_image_is_named(three, put, refused, name):
    path = put(name, COLOUR)
    path.write_bytes(path.read_bytes()[:-40])
    refused(f"{name} is truncated")


def test_missing_empty_and_looping_folders(refused, tmp_path):
    refused("No such file")
    (tmp_path / "pics").mkdir()
    refused("holds no images")
    (tmp_path / "pics/again").symlink_to(tmp_path / "pics")
    refused("twice")
