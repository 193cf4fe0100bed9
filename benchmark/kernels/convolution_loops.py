"""The loops of convolution.py. Each pixel of a coarse grid meets a patch of 4×4 fine ones.

Features are [B, H, W, C], with C a multiple of LANES, and images [B, C, H, W]. A coarse line holds
a multiple of four pixels. No index is checked.
"""

import numpy as np
from numpy import uint64 as u64  # an index that cannot count from the end, so that loops vectorise

from disbench.benchmark.kernels.fusion import loop
from disbench.benchmark.kernels.tiles import LANES, TILES, Array, load_tile, multiply, store_tile

_PIXELS_PER_PASS = 256  # over one slice of the weights, which meanwhile stays in the first cache


def _sources(y: int, height: int) -> tuple[int, int]:
    """The range of coarse lines i that reach fine line y, each with row y + 1 − 2i of its patch."""
    return max(0, (y - 1) // 2), min(height, (y + 3) // 2)


@loop(*TILES, _sources)
def double_features(coarse: Array, taps: Array, bias: Array, relu: int, fine: Array) -> None:
    """`coarse` has a pixel of padding at each end of a line.

    taps[x mod 2, block of LANES channels, row of the patch] is a matrix, [2·inputs, LANES], for
    the two coarse pixels of a line that reach column x.
    """
    (count, height, padded, inputs), channels = coarse.shape, len(bias)
    left, blocks, width = coarse.ravel(), channels // LANES, padded - 2
    together = -(-_PIXELS_PER_PASS // (height * width))
    for first_image in range(0, count, together):
        for part in range(4 * blocks):
            odd_line, odd_column, block = part % 2, part // 2 % 2, part // 4
            for image in range(first_image, min(count, first_image + together)):
                for y in range(odd_line, 2 * height, 2):
                    for j in range(0, width, 4):
                        tile = load_tile(bias, block * LANES, 0)
                        for i in range(*_sources(y, height)):
                            start = ((image * height + i) * padded + j + odd_column) * inputs
                            matrix = (odd_column * blocks + block) * 4 + y + 1 - 2 * i
                            to = (matrix * 2 * inputs * LANES, LANES)
                            tile = multiply(tile, left, (start, inputs, 1), taps, to, 2 * inputs)
                        pixel = (image * 2 * height + y) * 2 * width + 2 * j + odd_column
                        store_tile(fine, pixel * channels + block * LANES, 2 * channels, tile, relu)


@loop(*TILES)
def halve_images(images: Array, taps: Array, bias: Array, relu: int, coarse: Array) -> None:
    """`images` have a pixel of padding all round. `taps` is [colours, 4, 4, C]."""
    (count, colours, rows, columns), (_, height, width, channels) = images.shape, coarse.shape
    left = images.ravel()
    for line in range(count * height):
        image, i = divmod(line, height)
        for first in range(0, channels, LANES):
            for j in range(0, width, 4):
                tile = load_tile(bias, first, 0)
                for colour in range(colours):
                    for row in range(4):
                        start = ((image * colours + colour) * rows + 2 * i + row) * columns + 2 * j
                        to = ((colour * 4 + row) * 4 * channels + first, channels)
                        tile = multiply(tile, left, (start, 2, 1), taps, to, 4)
                store_tile(coarse, (line * width + j) * channels + first, channels, tile, relu)


@loop(*TILES)
def correlate_images(images: Array, coarse: Array, sums: Array) -> None:
    """Adds each image's gradient for `taps` to `sums`, [B, colours, 4, 4, C]."""
    (count, colours, rows, columns), (_, height, width, channels) = images.shape, coarse.shape
    left = images.ravel()
    for line in range(count * height):
        image, i = divmod(line, height)
        for first in range(0, channels, LANES):
            for plane in range(image * colours, (image + 1) * colours):
                for row in range(4):
                    place = (plane * 4 + row) * 4 * channels + first
                    tile = load_tile(sums, place, channels)
                    at = ((plane * rows + 2 * i + row) * columns, 1, 2)
                    to = (line * width * channels + first, channels)
                    store_tile(sums, place, channels, multiply(tile, left, at, coarse, to, width))


@loop(_sources)
def add_patches(patches: Array, bias: Array, images: Array) -> None:
    """[colours, 4, 4, B, H, W] → [B, colours, 2H, 2W]"""
    colours, _, _, count, height, width = patches.shape
    sums = np.zeros((4, width + 2), np.float32)  # by column of the patch, padded at each end
    for image in range(count):
        for colour in range(colours):
            offset = bias[colour]
            for y in range(2 * height):
                first, end = _sources(y, height)
                upper, lower, both = u64(y + 1 - 2 * first), u64(y + 3 - 2 * end), end - first > 1
                for x in range(4):
                    for j in range(width):
                        above = patches[colour, upper, x, image, u64(first), j]
                        below = patches[colour, lower, x, image, u64(end - 1), j]
                        sums[x, j + 1] = above + below if both else above
                for j in range(width):
                    images[image, colour, y, 2 * j] = offset + sums[1, j + 1] + sums[3, j]
                    images[image, colour, y, 2 * j + 1] = offset + sums[2, j + 1] + sums[0, j + 2]


@loop()
def mask_and_sum(gradient: Array, output: Array, masked: Array, sums: Array) -> None:
    """Lines of W·C values: the gradient from before a ReLU, and its sum over the lines."""
    for line in range(gradient.shape[0]):
        for k in range(gradient.shape[1]):
            passed = gradient[line, k]
            masked[line, k] = passed = np.float32(0) if output[line, k] <= 0 else passed
            sums[k] += passed
