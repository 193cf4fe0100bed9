"""PNG files. Charts have few colours, and with a palette they take a third of the bytes."""

import io

import numpy as np
from PIL import Image
from scipy.spatial import KDTree

PALETTE_SIZE = 256
# Widths of the cells of the colour cube. The last always fits: it makes 6³ cells.
CELLS = (4, 8, 16, 24, 32, 43)


def render_png(image: Image.Image, dpi: int, lossless: bool) -> bytes:
    file = io.BytesIO()
    (image.convert("RGB") if lossless else with_palette(image)).save(file, "png", dpi=(dpi, dpi))
    return file.getvalue()


def with_palette(image: Image.Image) -> Image.Image:
    """Common colours stay exact, and no channel of any pixel moves by as much as a cell's width.

    Pillow's quantisers would tint the white and the methods' colours.
    """
    packed = np.asarray(image.convert("RGBA")).view("<u4")[..., 0] & 0xFFFFFF
    codes, counts = np.unique(packed, return_counts=True)
    codes = codes[np.argsort(-counts, kind="stable")]
    colours = codes[:, None] >> np.array([0, 8, 16]) & 0xFF
    # The commonest colour of each cell, then the commonest of the others.
    for cell in CELLS:
        _, leaders = np.unique((colours // cell) @ [1, 2**8, 2**16], return_index=True)
        if len(leaders) <= PALETTE_SIZE:
            break
    others = np.delete(np.arange(len(colours)), leaders)
    palette = colours[np.concatenate([leaders, others])[:PALETTE_SIZE]]

    index_of = np.zeros(2**24, np.uint8)
    _, index_of[codes] = KDTree(palette).query(colours, p=np.inf)
    indexed = Image.fromarray(index_of[packed])
    indexed.putpalette(palette.astype(np.uint8).tobytes())
    return indexed
