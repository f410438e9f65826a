"""word2vec's arithmetic on a GPU: lanes across dimensions, with the target rows in registers."""

import math
from collections.abc import Callable
from typing import Any

from numpy import float32

from oocore_kernels.cuda.runtime import WARP, cuda, device_function
from oocore_kernels.cuda.warp import sum_eight
from oocore_kernels.word2vec import MAX_TARGETS


def step_for(dim: int) -> Callable[..., Any]:
    """One step of logistic regression, compiled for a number of dimensions."""
    chunks = -(-dim // WARP)

    @device_function
    def step(source_table: Any, inputs: Any, output_table: Any, targets: Any, gradients: Any, rate: Any) -> Any:
        """Train some rows of one table against some of another. Returns this lane's part of the loss.

        A table is (values, each row's damping).
        `inputs` is (rows, memberships, first, count). `targets` is (rows, count, this lane's two signs).
        """
        sources, source_damping = source_table
        outputs, output_damping = output_table
        input_rows, members, first, count = inputs
        target_rows, size, first_sign, second_sign = targets
        lane, loss = cuda.laneid, float32(0)
        held = cuda.local.array((MAX_TARGETS, chunks), float32)
        changes = cuda.local.array((MAX_TARGETS, chunks), float32)
        sums = cuda.local.array(MAX_TARGETS, float32)
        for j in range(MAX_TARGETS):
            for chunk in range(chunks):
                column = chunk * WARP + lane
                held[j, chunk] = outputs[target_rows[j], column] if j < size and column < dim else float32(0)
                changes[j, chunk] = float32(0)

        for i in range(count):
            for j in range(MAX_TARGETS):
                sums[j] = float32(0)
            for chunk in range(chunks):
                column = chunk * WARP + lane
                x = sources[input_rows[first + i], column] if column < dim else float32(0)
                for j in range(MAX_TARGETS):
                    sums[j] += x * held[j, chunk]
            score = sum_eight(sums)
            if lane < MAX_TARGETS:
                weight = first_sign * members[first + i, 0] + second_sign * members[first + i, 1]
                margin, tail = score * weight, float32(math.exp(-abs(score)))
                gradients[i, lane] = (tail if margin > float32(0) else float32(1)) * weight * rate / (float32(1) + tail)
                loss += abs(weight) * float32(math.log(float32(1) + tail)) - min(margin, float32(0))
        cuda.syncwarp()

        for i in range(count):
            for chunk in range(chunks):
                row, column = input_rows[first + i], chunk * WARP + lane
                if column < dim:
                    x, change = sources[row, column], float32(0)
                    for j in range(MAX_TARGETS):
                        change += gradients[i, j] * held[j, chunk]
                        changes[j, chunk] += gradients[i, j] * x
                    cuda.atomic.add(sources, (row, column), change * source_damping[row])
        for j in range(MAX_TARGETS):
            for chunk in range(chunks):
                if j < size and chunk * WARP + lane < dim:
                    change = changes[j, chunk] * output_damping[target_rows[j]]
                    cuda.atomic.add(outputs, (target_rows[j], chunk * WARP + lane), change)
        cuda.syncwarp()
        return loss

    return step
