"""3-D operations on one volume of shape (depth, channel, height, width), built from 2-D operators.

ONNX Runtime has vectorized kernels for 2-D convolutions only. Here the depth is their batch axis.
"""

import numpy as np
from torch import nn

from .builder import GraphBuilder

# Winograd's F(4, 3), from Lavin and Gray (2016), Section 4.3: four output planes from six 2-D convolutions, not twelve.
WINOGRAD_INPUT = np.array(
    [
        [4.0, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
WINOGRAD_KERNEL = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
WINOGRAD_OUTPUT = np.array([[1.0, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]])
WINOGRAD_BIAS = np.eye(6)[:, 1:2]
"""Every output plane receives the second product once, so the bias is added to it."""


def add_convolution(graph: GraphBuilder, x: str, layer: nn.Conv3d, kernel: str, bias: str | None) -> str:
    """Return the convolution of `x` with `kernel` and `bias`, which have the geometry of `layer`."""
    size, stride, padding = layer.kernel_size[0], layer.stride[0], int(layer.padding[0])
    if (size, stride, padding) == (3, 1, 1):
        return _add_winograd_convolution(graph, x, layer, kernel, bias)
    if (size, stride) != (1, 1):
        windows = _gather_windows(graph, x, size, stride, (padding, padding))
        x = graph.add_node("Reshape", windows, _append_plane_shape(graph, [-1, size * layer.in_channels], x))
    kernel = graph.add_node("Reshape", graph.add_node("Transpose", kernel, perm=[0, 2, 1, 3, 4]), [0, -1, size, size])
    return graph.add_node("Conv", x, kernel, bias, strides=[stride] * 2, pads=[padding] * 4)


def add_transposed_convolution(
    graph: GraphBuilder, x: str, layer: nn.ConvTranspose3d, kernel: str, bias: str | None
) -> str:
    """With a stride of 2, each voxel of a 2x2x2 output block gets its own channels of an ordinary convolution."""
    size, in_channels, out_channels = layer.kernel_size[0], layer.in_channels, layer.out_channels
    if layer.stride[0] == 1:
        flipped = graph.add_node("Slice", kernel, [-1] * 3, [-size - 1] * 3, [2, 3, 4], [-1] * 3)
        kernel = graph.add_node("Transpose", flipped, perm=[1, 0, 2, 3, 4])
        return _add_winograd_convolution(graph, x, layer, kernel, bias)
    # `taps` has the kernel's index for each (output parity, input offset). Index 3 is the appended zero.
    taps = np.array({2: [[0], [1]], 3: [[1, 3], [2, 0]]}[size])
    tap_count = taps.shape[1]
    kernel = graph.add_node("Pad", kernel, [0] * 7 + [1] * 3)
    for axis in (4, 3, 2):
        kernel = graph.add_node("Gather", kernel, taps, axis=axis)
    kernel = graph.add_node("Transpose", kernel, perm=[1, 2, 4, 6, 3, 0, 5, 7])
    kernel = graph.add_node("Reshape", kernel, [8 * out_channels, -1, tap_count, tap_count])
    if bias:
        bias = graph.add_node("Gather", bias, np.arange(8 * out_channels) // 8)
    if tap_count > 1:
        windows = _gather_windows(graph, x, tap_count, 1, (0, 1))
        x = graph.add_node("Reshape", windows, _append_plane_shape(graph, [-1, tap_count * in_channels], x))
    blocks = graph.add_node("Conv", x, kernel, bias, pads=[0, 0, tap_count - 1, tap_count - 1])
    return add_depth_to_space(graph, blocks)


def add_max_pooling(graph: GraphBuilder, x: str, layer: nn.MaxPool3d) -> str:
    """`x` must not be negative, since the depth is padded with zeros."""
    size, stride, padding = (int(np.max(value)) for value in (layer.kernel_size, layer.stride, layer.padding))
    x = graph.add_node("MaxPool", x, kernel_shape=[size] * 2, strides=[stride] * 2, pads=[padding] * 4)
    return graph.add_node("ReduceMax", _gather_windows(graph, x, size, stride, (padding, padding)), [1], keepdims=0)


def add_instance_norm(graph: GraphBuilder, x: str, layer: nn.InstanceNorm3d) -> str:
    """Pooling and one batch norm are twice as fast as the runtime's reductions and broadcasts."""
    mean, mean_square = (
        graph.add_node("ReduceMean", graph.add_node("GlobalAveragePool", values), [0, 2, 3], keepdims=0)
        for values in (x, graph.add_node("Mul", x, x))
    )
    variance = graph.add_node("Relu", graph.add_node("Sub", mean_square, graph.add_node("Mul", mean, mean)))
    gain, offset = np.ones(layer.num_features), np.zeros(layer.num_features)
    return graph.add_node("BatchNormalization", x, gain, offset, mean, variance, epsilon=layer.eps)


def add_depth_to_space(graph: GraphBuilder, x: str) -> str:
    """Return each 8 consecutive channels of `x` as 2x2x2 blocks. Two transposes are faster than `DepthToSpace`."""
    depth, height, width = (graph.get_shape(x, axis, axis + 1) for axis in (0, 2, 3))
    rows = graph.add_node("Reshape", x, graph.add_node("Concat", [-1, 2], graph.add_node("Mul", height, width), axis=0))
    rows = graph.add_node("Transpose", rows, perm=[0, 2, 1])
    new_depth, new_height, new_width = (graph.add_node("Mul", size, 2) for size in (depth, height, width))
    blocks = graph.add_node("Reshape", rows, graph.add_node("Concat", depth, [-1, 2, 2], height, new_width, axis=0))
    blocks = graph.add_node("Transpose", blocks, perm=[0, 2, 1, 4, 3, 5])
    return graph.add_node("Reshape", blocks, graph.add_node("Concat", new_depth, [-1], new_height, new_width, axis=0))


def _add_winograd_convolution(
    graph: GraphBuilder, x: str, layer: nn.Conv3d | nn.ConvTranspose3d, kernel: str, bias: str | None
) -> str:
    """Return a 3x3x3 convolution as one grouped 2-D convolution between two matrix products along the depth."""
    step, size = WINOGRAD_OUTPUT.shape
    kernel = graph.add_node("Reshape", graph.add_node("Transpose", kernel, perm=[2, 0, 1, 3, 4]), [3, -1])
    kernel = graph.add_node("Reshape", graph.add_node("MatMul", WINOGRAD_KERNEL, kernel), [-1, layer.in_channels, 3, 3])
    if bias:
        bias = graph.add_node("Reshape", graph.add_node("Mul", WINOGRAD_BIAS, bias), [-1])
    # Transforming the windows of an identity matrix gives one matrix that pads, gathers and transforms `x`.
    depth = graph.get_shape(x, 0, 1)
    identity = graph.add_node("EyeLike", graph.add_node("ConstantOfShape", graph.add_node("Tile", depth, [2])))
    matrix = graph.add_node("MatMul", WINOGRAD_INPUT, _gather_windows(graph, identity, size, step, (1, step)))
    y = graph.add_node("MatMul", graph.add_node("Flatten", matrix, axis=2), graph.add_node("Flatten", x))
    y = graph.add_node("Reshape", y, _append_plane_shape(graph, [-1, size * layer.in_channels], x))
    y = graph.add_node("Conv", y, kernel, bias, pads=[1] * 4, group=size)
    y = graph.add_node("MatMul", WINOGRAD_OUTPUT, graph.add_node("Reshape", y, [0, size, -1]))
    y = graph.add_node("Reshape", y, _append_plane_shape(graph, [-1, layer.out_channels], x))
    return graph.add_node("Slice", y, [0], depth)


def _gather_windows(graph: GraphBuilder, x: str, size: int, stride: int, padding: tuple[int, int]) -> str:
    """Return the sliding windows along the first axis of the zero-padded `x`, with shape (window, `size`, ...)."""
    if any(padding):
        x = graph.add_node("Pad", x, padding, "", [0])
    stop = graph.add_node("Squeeze", graph.add_node("Sub", graph.get_shape(x, 0, 1), size - 1))
    starts = graph.add_node("Unsqueeze", graph.add_node("Range", 0, stop, stride), [1])
    return graph.add_node("Gather", x, graph.add_node("Add", starts, np.arange(size)))


def _append_plane_shape(graph: GraphBuilder, sizes: list[int], x: str) -> str:
    return graph.add_node("Concat", sizes, graph.get_shape(x, 2, 4), axis=0)
