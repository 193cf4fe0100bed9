"""PNG files. Charts have few colours, and with a palette they take a third of the bytes."""

import io

from PIL import Image


def render_png(image: Image.Image, dpi: int, lossless: bool) -> bytes:
    file = io.BytesIO()
    (image.convert("RGB") if lossless else with_palette(image)).save(file, "png", dpi=(dpi, dpi))
    return file.getvalue()


def with_palette(image: Image.Image) -> Image.Image:
    """Of Pillow's methods, this one keeps white exact and moves rare colours the least."""
    return image.convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE)
