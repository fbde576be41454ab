"""Muon (Jordan et al., 2024), for networks that start from random weights.

Keras's own leaves convolutions to AdamW, and they are nearly all of a backbone.
"""

import math
from typing import Any

import keras
from keras import KerasTensor, ops

# Of the odd polynomial that moves each singular value towards 1. It is steep at 0, and so only gets near.
_COEFFICIENTS = (3.4445, -4.775, 2.0315)
_ITERATIONS = 3

# The root mean square of a typical step of AdamW, so that the two take the same rates (Liu et al., 2025).
_STEP_SIZE = 0.2


def orthogonalized(matrix: KerasTensor) -> KerasTensor:
    """The matrix with the same singular vectors, and singular values near 1, by Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return ops.transpose(orthogonalized(ops.transpose(matrix)))
    linear, cubic, quintic = _COEFFICIENTS
    matrix = matrix / (ops.sqrt(ops.sum(ops.square(matrix))) + 1e-7)
    for _ in range(_ITERATIONS):
        gram = ops.matmul(matrix, ops.transpose(matrix))
        matrix = linear * matrix + ops.matmul(cubic * gram + quintic * ops.matmul(gram, gram), matrix)
    return matrix


class Muon(keras.optimizers.AdamW):
    """Steps each kernel, as a matrix of inputs by outputs, along its orthogonalized momentum. The rest take AdamW."""

    def update_step(self, gradient: KerasTensor, variable: Any, learning_rate: KerasTensor) -> None:
        if len(variable.shape) < 2:
            super().update_step(gradient, variable, learning_rate)
            return
        gradient = ops.convert_to_tensor(gradient, sparse=False)
        stored = self._momentums[self._get_variable_index(variable)]
        momentum = self.beta_1 * stored + gradient
        self.assign(stored, momentum)
        nesterov = ops.reshape(gradient + self.beta_1 * momentum, (-1, variable.shape[-1]))
        direction = ops.reshape(orthogonalized(nesterov), variable.shape)
        self.assign_sub(variable, learning_rate * _STEP_SIZE * math.sqrt(max(nesterov.shape)) * direction)
