"""A 3x3 convolution, max pooling and ReLU as one CPU operation that skips zero pixels.

A screen's foreground is mostly zero, and stays so in convolutions without biases. The gradient is
sparser still: it passes only through the maximum of each pooling window.

Channel counts are compile-time constants and inner indices are unsigned, so that loops vectorize.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np
import torch
from llvmlite import ir
from numba.extending import intrinsic
from torch import Tensor

from engine.games.game import Array

KERNEL_SIZE = 3
compile_kernel = numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
define_intrinsic: Callable[[Any], Callable[..., None]] = intrinsic(prefer_literal=True)


@define_intrinsic
def add_scaled(
    _: Any, target: Any, target_start: Any, source: Any, source_start: Any, scale: Any, length: Any
) -> Any:
    """Add `scale` times a range of the float32 array `source` to a range of `target`.

    Starts are flat indices, and `length` is a constant. Numba leaves so short a loop scalar.
    """
    vector = ir.VectorType(ir.FloatType(), length.literal_value)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointers = []
        for index in (0, 2):
            array = context.make_array(signature.args[index])(context, builder, values[index])
            start = builder.gep(array.data, [values[index + 1]])
            pointers.append(builder.bitcast(start, vector.as_pointer()))
        sums, terms = (builder.load(pointer, align=4) for pointer in pointers)
        scales = builder.insert_element(vector(None), values[4], ir.IntType(32)(0))
        zeros = ir.VectorType(ir.IntType(32), vector.count)(None)
        scaled = builder.fmul(terms, builder.shuffle_vector(scales, scales, zeros))
        builder.store(builder.fadd(sums, scaled), pointers[0], align=4)

    return numba.void(target, numba.intp, source, numba.intp, numba.float32, length), generate


@numba.njit(inline="always")
def list_nonzero(array: Array, image: int, y: int, x: int, size: int, channels: Array) -> int:
    """Write a pixel's nonzero channels to `channels`, without a branch. Return their count."""
    count = 0
    for channel in range(size):
        channels[np.uintp(count)] = channel
        count += array[image, y, x, channel] != 0
    return count


@cache
def make_forward_kernel(in_channels: int, out_channels: int) -> Callable[..., None]:
    length = KERNEL_SIZE * out_channels  # of a row of the convolution kernel

    @compile_kernel
    def run_forward(inputs: Array, weights: Array, outputs: Array, indices: Array) -> None:
        _, height, width, _ = inputs.shape
        sums = np.empty((height + 2, (width + 2) * out_channels), np.float32)  # padded by 1
        is_reached = np.empty((height // 2 + 2, width // 2 + 2), np.bool_)  # windows, padded by 1
        channels = np.empty(in_channels, np.uint16)
        for image in range(len(inputs)):
            sums.fill(0)
            is_reached.fill(False)
            for y in range(height):
                for x in range(width):
                    is_nonzero = False
                    for channel in range(in_channels):
                        is_nonzero |= inputs[image, y, x, channel] != 0
                    if not is_nonzero:
                        continue
                    for index in range(4):
                        is_reached[(y + 1) // 2 + index // 2, (x + 1) // 2 + index % 2] = True
                    count = list_nonzero(inputs, image, y, x, in_channels, channels)
                    for rank in range(count):
                        channel = channels[rank]
                        scale = inputs[image, y, x, channel]
                        for row in range(KERNEL_SIZE):
                            patch = (y + row) * sums.shape[1] + x * out_channels
                            start = (channel * KERNEL_SIZE + row) * length
                            add_scaled(sums, patch, weights, start, scale, length)
            sums[-1].fill(0)  # with an odd size, the last window includes the padding
            sums[:, -out_channels:] = 0
            for y in range(outputs.shape[1]):
                for x in range(outputs.shape[2]):
                    if not is_reached[y + 1, x + 1]:
                        continue
                    for channel in range(out_channels):
                        maximum = np.float32(0)
                        argmax = np.int32(0)
                        for index in range(4):
                            column = (2 * x + 1 + index % 2) * out_channels + channel
                            value = sums[2 * y + 1 + index // 2, np.uintp(column)]
                            argmax = np.int32(index + 1) if value > maximum else argmax
                            maximum = max(maximum, value)
                        outputs[image, y, x, channel] = maximum
                        indices[image, y, x, channel] = argmax

    return run_forward


@cache
def make_backward_kernel(in_channels: int, out_channels: int) -> Callable[..., None]:
    length = KERNEL_SIZE * in_channels  # of a row of the convolution kernel

    @compile_kernel
    def run_backward(
        inputs: Array,
        weights: Array,
        indices: Array,
        output_gradient: Array,
        input_gradient: Array | None,
        weight_gradient: Array,
    ) -> None:
        _, height, width, _ = inputs.shape
        stride = (width + 2) * in_channels
        padded = np.zeros((height + 2, width + 2, in_channels), np.float32)
        padded_gradient = np.zeros_like(padded)
        channels = np.empty(out_channels, np.uint16)
        for image in range(len(inputs)):
            for y in range(height):
                for x in range(width):
                    for channel in range(in_channels):
                        padded[y + 1, x + 1, channel] = inputs[image, y, x, channel]
            for y in range(indices.shape[1]):
                for x in range(indices.shape[2]):
                    for rank in range(list_nonzero(indices, image, y, x, out_channels, channels)):
                        channel = channels[rank]
                        index = np.intp(indices[image, y, x, channel]) - 1
                        scale = output_gradient[image, y, x, channel]
                        corner = (2 * y + index // 2) * stride + (2 * x + index % 2) * in_channels
                        for row in range(KERNEL_SIZE):
                            patch = corner + row * stride
                            start = (channel * KERNEL_SIZE + row) * length
                            add_scaled(weight_gradient, start, padded, patch, scale, length)
                            if input_gradient is not None:
                                add_scaled(padded_gradient, patch, weights, start, scale, length)
            if input_gradient is not None:
                for y in range(height):
                    for x in range(width):
                        for channel in range(in_channels):
                            value = padded_gradient[y + 1, x + 1, channel]
                            input_gradient[image, y, x, channel] = value
                padded_gradient.fill(0)

    return run_backward


class SparseConvolution(torch.autograd.Function):
    """Maps [batch, height, width, channels] to half the height and width, rounded up."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor) -> Tensor:
        batch_size, height, width, in_channels = inputs.shape
        outputs = torch.zeros(batch_size, (height + 1) // 2, (width + 1) // 2, len(weight))
        indices = np.zeros(outputs.shape, np.uint8)  # 1 + the argmax in its window, if positive
        weights = weight.flip(2, 3).permute(1, 2, 3, 0).contiguous()
        kernel = make_forward_kernel(in_channels, len(weight))
        kernel(inputs.detach().numpy(), weights.numpy(), outputs.numpy(), indices)
        context.save_for_backward(inputs, weight)
        context.indices = indices
        return outputs

    @staticmethod
    def backward(context: Any, output_gradient: Tensor) -> tuple[Tensor | None, Tensor]:
        inputs, weight = (tensor.detach() for tensor in context.saved_tensors)
        weights = weight.permute(0, 2, 3, 1).contiguous()
        input_gradient = torch.empty_like(inputs) if context.needs_input_grad[0] else None
        weight_gradient = torch.zeros_like(weights)
        make_backward_kernel(inputs.shape[3], len(weight))(
            inputs.numpy(),
            weights.numpy(),
            context.indices,
            output_gradient.contiguous().numpy(),
            None if input_gradient is None else input_gradient.numpy(),
            weight_gradient.numpy(),
        )
        return input_gradient, weight_gradient.permute(0, 3, 1, 2)
