"""The exact Hessian of a network's loss, from the layers' Kronecker structure.

A sample adds `M ⊗ ô ôᵀ` to a layer's own block, where `ô` is what the layer takes in and `M` is
the Hessian by its sums. Both factors are symmetric, so the sum over samples is one matrix
product of their triangles. That takes half the work of `JᵀJ` for one output, no more for
several, and forms no Jacobian. The blocks between layers come from backpropagating each entry
of the upper layer's gradient.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from nsopt.validation import Array
from nsopt_plugins.mlp.kernels import pair_products, through_activation
from nsopt_plugins.mlp.network import Network


def add_hessian(
    total: Array,
    network: Network,
    layers: list[Array],
    signals: list[Array],
    gains: list[Array],
    errors: list[Array],
    curvature: Array,
) -> None:
    """Add some samples' terms to the blocks of `total` on and below its diagonal.

    `errors` are the first derivatives by each layer's sums, and `curvature` the second
    derivatives by the outputs. Every array but the layers has the samples on its last axis.
    """
    samples = curvature.shape[-1]
    triangle = curvature[_triangle(len(curvature))]
    for level in reversed(range(len(layers))):
        span, signal, error = network.spans[level], signals[level], errors[level]
        total[span, span] += _kronecker_sum(triangle, len(error), signal)
        if level == 0:
            return
        links, gain = layers[level][:, 1:], gains[level - 1]
        square = triangle[_pair_numbers(len(error))]
        # The derivative of each entry of this layer's gradient by the sums of the layer below.
        mixed = signal[:, None] * ((links.T @ square) * gain)[:, None]
        units = np.arange(len(gain))
        mixed[:, 1 + units, units] += error[:, None] * gain
        for below in reversed(range(level)):
            block = mixed.reshape(-1, samples) @ signals[below].T
            total[span, network.spans[below]] += block.reshape(layers[level].size, -1)
            if below:
                mixed = (layers[below][:, 1:].T @ mixed) * gains[below - 1]

        first, second = _triangle(len(gain))
        link_pairs = links.T[first, :, None] * links.T[second, None, :]
        triangle = np.dot(link_pairs.reshape(len(first), -1), square.reshape(-1, samples))
        # For tanh(k a), the second derivative is -2 k tanh(k a) times the first.
        bends = -2 * network.slopes[level - 1] * signal[1:] * errors[level - 1]
        through_activation(triangle, gain, bends)


def _kronecker_sum(triangles: Array, units: int, signal: Array) -> Array:
    if units == 1:
        return (triangles * signal) @ signal.T
    products = triangles @ pair_products(signal).T
    return products.take(_kronecker_positions(units, len(signal)))


@cache
def _triangle(size: int) -> tuple[NDArray[np.intp], ...]:
    return np.tril_indices(size)


@cache
def _pair_numbers(size: int) -> NDArray[np.intp]:
    """Where each entry of a symmetric matrix lies in its lower triangle."""
    numbers = np.zeros((size, size), dtype=np.intp)
    numbers[_triangle(size)] = np.arange(size * (size + 1) // 2)
    return np.maximum(numbers, numbers.T)


@cache
def _kronecker_positions(units: int, inputs: int) -> NDArray[np.intp]:
    """Where each entry of a layer's block lies in the product of the two triangles."""
    rows = _pair_numbers(units)[:, None, :, None] * (inputs * (inputs + 1) // 2)
    return (rows + _pair_numbers(inputs)[:, None, :]).reshape(units * inputs, -1)
