"""What CUDA's mathematics lacks."""

import math
from typing import Any

from numpy import float32

from oocore_kernels.cuda.runtime import device_function


@device_function
def digamma(x: Any) -> Any:
    """The same series as on the CPU, in the precision of `x`."""
    outer, shifted = x * (x + float32(3)), x + float32(3.5)
    recurrence = (x + x + float32(3)) * (float32(1) / outer + float32(1) / (outer + float32(2)))
    inverse = float32(1) / (shifted * shifted)
    series = inverse * (float32(1 / 24) + inverse * (float32(-7 / 960) + inverse * float32(31 / 8064)))
    return math.log(shifted) + series - recurrence
