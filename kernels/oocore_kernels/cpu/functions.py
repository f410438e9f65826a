"""exp, log and digamma on vectors, to about float32's precision."""

import math

import numpy as np

from oocore_kernels.compiling import inline
from oocore_kernels.cpu.simd import Vector, maximum, nearest, nearest_power_of_two, scale_by_power_of_two

_LN2 = math.log(2)


def _fit(function: np.ufunc, low: float, high: float, degree: int) -> tuple[float, ...]:
    """Coefficients of (function(x) / x) on an interval, lowest first: a nearly minimax fit that is exact at zero."""
    series = np.polynomial.Chebyshev.interpolate(lambda x: function(x) / x, degree, domain=(low, high))
    return tuple(map(float, series.convert(kind=np.polynomial.Polynomial).coef))


_E = _fit(np.expm1, -_LN2 / 2, _LN2 / 2 + 1e-9, 4)
_L = _fit(np.log1p, math.sqrt(0.5) - 1, math.sqrt(2) - 1, 7)

_P = _fit(np.log1p, 1e-9, 1, 7)


@inline
def exp(x: Vector) -> Vector:
    """For x up to 88. Results stop at exp(-80), short of the denormal numbers, which are slow."""
    x = maximum(-80.0, x)
    power = nearest(x * (1 / _LN2))
    r = x - power * _LN2
    square = r * r
    fraction = (1.0 + r * _E[0]) + square * ((_E[1] + r * _E[2]) + square * (_E[3] + r * _E[4]))
    return scale_by_power_of_two(fraction, power)


@inline
def log(x: Vector) -> Vector:
    """For positive, normal x."""
    power = nearest_power_of_two(x)
    r = scale_by_power_of_two(x, 0.0 - power) - 1.0
    square = r * r
    low = (_L[0] + r * _L[1]) + square * (_L[2] + r * _L[3])
    high = (_L[4] + r * _L[5]) + square * (_L[6] + r * _L[7])
    return power * _LN2 + r * (low + square * square * high)


@inline
def log1p(x: Vector) -> Vector:
    """For x from 0 to 1."""
    square = x * x
    low = (_P[0] + x * _P[1]) + square * (_P[2] + x * _P[3])
    high = (_P[4] + x * _P[5]) + square * (_P[6] + x * _P[7])
    return x * (low + square * square * high)


@inline
def digamma(x: Vector) -> Vector:
    """For x from 1e-30 to 1e18: four steps of the recurrence, then the asymptotic series about x - 1/2."""
    outer = x * (x + 3.0)
    recurrence = (x + x + 3.0) * (1.0 / outer + 1.0 / (outer + 2.0))
    shifted = x + 3.5
    inverse = 1.0 / (shifted * shifted)
    return log(shifted) + inverse * (1 / 24 + inverse * (-7 / 960 + inverse * (31 / 8064))) - recurrence
