"""CelebA's aligned faces, with their 40 attributes as factors."""

import logging
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from disbench.benchmark.datasets.base import DATASETS
from disbench.benchmark.datasets.formats.files import damaged, located, md5, reading, require_inside
from disbench.benchmark.datasets.formats.pictures import SIDE, shrunk
from disbench.benchmark.datasets.prepared import Source
from disbench.benchmark.datasets.published.base import Published
from disbench.benchmark.errors import InputError

FACES, TABLE = "img_align_celeba", "list_attr_celeba.txt"
CSV_TABLE = "list_attr_celeba.csv"  # as Kaggle has it
ROWS = 202_599
ZIP_MD5, TABLE_MD5 = "00d2c5bc6d35e252742224ab0c1e8fcb", "75e246fa4810816ffd6ee81facbd244c"
STORED_SIZE = (178, 218)  # width, height
CROP = (15, 35, 163, 183)  # left, top, right, bottom: the central 148×148 pixels
MAX_TABLE_BYTES = 2**26  # the publisher's takes 27 MB
ATTRIBUTES = """
    5_o_Clock_Shadow Arched_Eyebrows Attractive Bags_Under_Eyes Bald Bangs Big_Lips Big_Nose
    Black_Hair Blond_Hair Blurry Brown_Hair Bushy_Eyebrows Chubby Double_Chin Eyeglasses Goatee
    Gray_Hair Heavy_Makeup High_Cheekbones Male Mouth_Slightly_Open Mustache Narrow_Eyes No_Beard
    Oval_Face Pale_Skin Pointy_Nose Receding_Hairline Rosy_Cheeks Sideburns Smiling Straight_Hair
    Wavy_Hair Wearing_Earrings Wearing_Hat Wearing_Lipstick Wearing_Necklace Wearing_Necktie Young
"""

_log = logging.getLogger(__name__)


@DATASETS.register
class CelebA(Published):
    """202,599 aligned photographs of faces, with 40 binary attributes."""

    name = "celeba"
    content = "celeba-aligned-centre148-64x64-lanczos"
    shape = (3, SIDE, SIDE)
    factor_sizes: ClassVar = dict.fromkeys(ATTRIBUTES.split(), 2)
    source = f"{FACES}.zip and {TABLE} from http://mmlab.ie.cuhk.edu.hk/projects/CelebA.html"
    citation = "Liu, Luo, Wang and Tang (2015). Deep Learning Face Attributes in the Wild. ICCV."

    @classmethod
    def read(cls, path: Path) -> Source:
        """The table lies beside the zip file or the unpacked folder, and gives the rows' order."""
        faces = _locate_faces(path)
        present = _names(faces)
        table = _locate_table(faces)
        names, factors = _attributes(table)
        if missing := set(names) - present:
            raise InputError(
                f"{faces} lacks {len(missing):,} of the images in {table}, such as "
                f"{min(missing)!r:.80}. Download or copy it again."
            )
        if unlabelled := present - set(names):
            raise InputError(
                f"{table} has no row for {len(unlabelled):,} of the images in {faces}, such as "
                f"{min(unlabelled)!r:.80}. Download or copy it again."
            )
        return Source(cls.shape, factors, _faces(faces, names))

    @classmethod
    def difference(cls, path: Path, source: Source) -> str | None:
        """Unpacked images have no checksum, and are taken on trust."""
        rows = len(next(iter(source.factors.values())))
        if rows != ROWS:
            return f"it has {rows:,} images instead of {ROWS:,}"
        faces = _locate_faces(path)
        table = _locate_table(faces)
        if list(source.factors) != list(cls.factor_sizes):
            return f"{table.name} does not have the publisher's 40 attributes, in their order"
        for file, expected in ((faces, ZIP_MD5), (table, TABLE_MD5)):
            if file.name == CSV_TABLE:
                _log.warning(f"No checksum is known for {file}, so it is taken on trust.")
            elif file.is_file():
                with reading(file, "a file of CelebA") as stream:
                    found = md5(stream)
                if found != expected:
                    return f"{file.name} has the MD5 {found} instead of {expected}"
        return None

    def count_images(self, folder: Path) -> int:
        return ROWS


def _locate_faces(path: Path) -> Path:
    faces = path if path.name == FACES else located(path, f"{FACES}.zip", FACES)
    return faces / FACES if (faces / FACES).is_dir() else faces  # Kaggle's copy nests the folder


def _locate_table(faces: Path) -> Path:
    is_nested = faces.parent.name == FACES and not any(faces.parent.glob("list_attr_celeba.*"))
    return located(faces.parents[is_nested], TABLE, CSV_TABLE)


def _attributes(table: Path) -> tuple[list[str], dict[str, NDArray[Any]]]:
    """The images' names, and each attribute as 0 or 1."""
    with reading(table, "CelebA's table of attributes") as file:
        text = file.read(MAX_TABLE_BYTES).decode("utf-8-sig")
        if table.name == CSV_TABLE:
            header, *lines = re.sub(r'[,;"]', " ", text).strip().splitlines()
            attributes, first_line = header.split()[1:], 2
            if not lines or not 0 < len(attributes) == len(set(attributes)):
                raise ValueError("it should have a header with distinct attributes, and rows")
        else:
            count, header, *lines = text.strip().splitlines()
            attributes, first_line = header.split(), 3
            if attributes != list(CelebA.factor_sizes):
                raise ValueError("its second line should name the 40 attributes")
            if not 0 < len(lines) == int(count):
                raise ValueError(f"it announces {int(count):,} rows, but has {len(lines):,}")
        names, values = [], np.empty((len(lines), len(attributes)), np.uint8)
        for row, line in enumerate(lines):
            words = line.split()
            if len(words) != 1 + len(attributes) or not set(words[1:]) <= {"-1", "1"}:
                raise ValueError(
                    f"line {row + first_line} should be a file's name and {len(attributes)} "
                    "times 1 or -1"
                )
            names.append(words[0])
            values[row] = [word == "1" for word in words[1:]]
        if len(set(names)) < len(names):
            raise ValueError("it names an image twice")
    if table.name == CSV_TABLE:  # no checksum vouches for its order
        names, values = sorted(names), values[np.argsort(names)]
    return names, dict(zip(attributes, values.T, strict=True))


def _names(faces: Path) -> set[str]:
    if faces.is_dir():
        return {path.name for path in faces.glob("[!.]*.jpg")}
    with reading(faces, "a zip file") as file, zipfile.ZipFile(file) as archive:
        entries = archive.namelist()
    for entry in entries:
        require_inside(entry, faces)
    inside = (entry.partition("/") for entry in entries)
    return {name for folder, _, name in inside if folder == FACES and name.endswith(".jpg")}


def _faces(faces: Path, names: list[str]) -> Iterator[NDArray[np.uint8]]:
    if faces.is_dir():
        for name in names:
            with reading(faces / name, "a JPEG image") as file:
                yield _face(file, f"{name} in {faces}")
    else:
        with reading(faces, "a zip file") as file, zipfile.ZipFile(file) as archive:
            for name in names:
                with archive.open(f"{FACES}/{name}") as entry:
                    yield _face(entry, f"{name} in {faces}")


def _face(file: IO[bytes], where: str) -> NDArray[np.uint8]:
    """[1, 3, 64, 64]"""
    try:
        with Image.open(file, formats=["JPEG"]) as picture:
            if picture.size != STORED_SIZE:
                raise InputError(
                    f"{where} is {picture.width} pixels wide and {picture.height} high, but "
                    f"CelebA's aligned images are 178 and 218. Use {FACES}.zip."
                )
            face = shrunk(picture.convert("RGB").crop(CROP))
        while file.read(2**20):  # zipfile checks the CRC only at the end
            pass
    except (OSError, Image.DecompressionBombError) as error:
        raise damaged(where, "a JPEG image", error) from None
    return face[None]
