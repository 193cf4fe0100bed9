"""exp and log1p as polynomials, since the compiler cannot vectorise calls of the C library's."""

import numpy as np
from numpy import float32 as f32

# Chebyshev interpolants, from the highest power down.
_EXPM1_BY_X = (0.00139336479, 0.00836915396, 0.0416664649, 0.166665052, 0.5, 1.0)  # |x| ≤ log √2
_LOG1P_BY_X = (  # on [0, 1]
    *(-0.00317605705, 0.0195425274, -0.0563736132, 0.105436238, -0.152696671),
    *(0.196632743, -0.249516163, 0.333297105, -0.499998926, 1.0),
)
_SMALLEST_EXPONENT = f32(-87)  # below it float32 is denormal
_LOG_TWO = f32(np.log(2))


def _polynomial(coefficients: tuple[float, ...], x: f32) -> f32:
    value = f32(coefficients[0])
    for power in range(1, len(coefficients)):
        value = value * x + f32(coefficients[power])
    return value


def exp(x: f32) -> f32:
    """For x ≤ 0: 2ⁿ·exp(x − n·log 2), with 2ⁿ written as its bits. NaN stays NaN."""
    n = np.rint((x if x > _SMALLEST_EXPONENT else _SMALLEST_EXPONENT) * (f32(1) / _LOG_TWO))
    rest = x - n * _LOG_TWO
    power_of_two: f32 = np.int32((np.int32(n) + 127) << 23).view(f32)
    value = (f32(1) + rest * _polynomial(_EXPM1_BY_X, rest)) * power_of_two
    return f32(0) if x < _SMALLEST_EXPONENT else value


def log1p(x: f32) -> f32:
    """For x in [0, 1]."""
    return x * _polynomial(_LOG1P_BY_X, x)


EXPONENTIALS = (exp, log1p, _polynomial)
