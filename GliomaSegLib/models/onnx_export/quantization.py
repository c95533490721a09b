"""Translates the dense network to 8-bit operators with channels last.

In float32, copying and normalizing the concatenated features takes longer than the convolutions. The range of each
feature comes from its batch norm statistics, so no calibration data is needed, and the graph holds no weight.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from onnx import TensorProto
from torch import nn

from ..architectures import layers
from .builder import INPUT_NAME, RUNTIME_DOMAIN, GraphBuilder

MAX_LEVEL = 255.0
RANGE_SD = 8.0
"""A feature saturates at this many standard deviations from its mean."""
MAX_KERNEL_LEVEL = 63.0
"""Rounding can add 1. Without VNNI, the sum of two products would saturate at 16 bits above a level of 64."""
EQUALIZED_PEAK, MAX_EQUALIZING_FACTOR = 0.5, 4.0
"""A channel's step grows by up to the factor, until its largest weight is this fraction of the kernel's largest."""
CHANNEL_MULTIPLE = 16
"""The runtime's fast kernels need a multiple of this many output channels."""
MAX_LEVEL_GAIN = 4.0
MIN_STEP = 1e-6


@dataclass(frozen=True)
class QuantizedFeatures:
    """The values `offset + step * levels`. `offset` and `step` have one element per channel."""

    levels: str
    offset: str
    step: str


class QuantizingTranslator:
    """The translator of a `DenseNetwork`. Its first convolution, and all after its pooling, stay in float32."""

    def __init__(self, network: nn.Module, graph: GraphBuilder, float_rules: dict[Any, Callable[..., str]]) -> None:
        self.graph, self.add_node, self.float_rules = graph, graph.add_node, float_rules
        self.layers = dict(network.named_modules())
        self.rules: dict[Any, Callable[..., Any]] = float_rules | {
            nn.Conv2d: self.add_convolution,
            nn.BatchNorm2d: self.add_batch_norm,
            nn.ReLU: lambda x, *_: x if isinstance(x, QuantizedFeatures) else self.add_node("Relu", x),
            nn.AvgPool2d: lambda x, layer, _: self.add_node(
                "AveragePool", self.dequantize(x), kernel_shape=[layer.kernel_size] * 2, strides=[layer.stride] * 2
            ),
            torch.cat: self.add_concatenation,
            layers.crop_border: lambda x: replace(x, levels=self.add_node("Slice", x.levels, [1, 1], [-1, -1], [1, 2])),
        }

    def add_convolution(self, x: QuantizedFeatures | str, layer: nn.Conv2d, name: str) -> QuantizedFeatures | str:
        add_node = self.add_node
        if isinstance(x, str) and x != INPUT_NAME:
            return self.float_rules[nn.Conv2d](x, layer, name)
        offset, step = self.get_output_range(name, layer.out_channels)
        kernel = add_node("Div", self.graph.get_weight(f"{name}.weight"), self.to_column(step))
        bias = add_node("Neg", offset)
        if layer.bias is not None:
            bias = add_node("Add", bias, self.graph.get_weight(f"{name}.bias"))
        bias = add_node("Div", bias, step)
        if isinstance(x, str):
            levels = add_node("QuantizeLinear", add_node("Conv", x, kernel, bias), 1.0)
            return QuantizedFeatures(add_node("Transpose", levels, perm=[0, 2, 3, 1]), offset, step)
        # The input is a ReLU's output, whose offset is 0.
        kernel = add_node("Mul", kernel, add_node("Reshape", x.step, [-1, 1, 1]))
        return QuantizedFeatures(self.convolve_levels(x.levels, kernel, bias, layer.out_channels), offset, step)

    def add_batch_norm(self, x: QuantizedFeatures | str, layer: nn.BatchNorm2d, name: str) -> QuantizedFeatures | str:
        """A depthwise convolution. Its output saturates at level 0, which is also the ReLU that follows."""
        if isinstance(x, str):
            return self.float_rules[nn.BatchNorm2d](x, layer, name)
        add_node = self.add_node
        gain, shift, mean = (self.graph.get_weight(f"{name}.{key}") for key in ("weight", "bias", "running_mean"))
        scale = add_node("Div", gain, self.get_deviation(name))
        slope = add_node("Mul", scale, x.step)
        intercept = add_node("Add", add_node("Mul", scale, add_node("Sub", x.offset, mean)), shift)
        maximum = add_node("Add", intercept, add_node("Mul", add_node("Relu", slope), MAX_LEVEL))
        # A channel that is hardly ever positive would get a tiny step, and so a multiplier that overflows.
        min_step = add_node("Abs", add_node("Div", slope, MAX_LEVEL_GAIN))
        step = add_node("Max", add_node("Div", maximum, MAX_LEVEL), min_step, MIN_STEP)
        step = self.equalize_steps(step, self.find_next_layer(name, nn.Conv2d))
        kernel, bias = self.to_column(add_node("Div", slope, step)), add_node("Div", intercept, step)
        levels = self.convolve_levels(x.levels, kernel, bias, layer.num_features, is_depthwise=True)
        return QuantizedFeatures(levels, add_node("Mul", step, 0.0), step)

    def equalize_steps(self, step: str, convolution_name: str) -> str:
        """Return a coarser `step` for channels of little influence, whose weights would round to a few levels."""
        add_node = self.add_node
        kernel = add_node("Abs", self.graph.get_weight(f"{convolution_name}.weight"))
        peaks = add_node("Max", add_node("ReduceMax", kernel, [0, 2, 3], keepdims=0), MIN_STEP)
        target = add_node("Mul", add_node("ReduceMax", add_node("Mul", peaks, step)), EQUALIZED_PEAK)
        equalized = add_node("Min", add_node("Div", target, peaks), add_node("Mul", step, MAX_EQUALIZING_FACTOR))
        return add_node("Max", step, equalized)

    def add_concatenation(self, parts: Sequence[QuantizedFeatures], dim: int) -> QuantizedFeatures:
        return QuantizedFeatures(
            self.add_node("Concat", *(part.levels for part in parts), axis=-1),
            self.add_node("Concat", *(part.offset for part in parts), axis=0),
            self.add_node("Concat", *(part.step for part in parts), axis=0),
        )

    def dequantize(self, x: QuantizedFeatures) -> str:
        """Return the values of `x` in float32, with channels first."""
        values = self.add_node("DequantizeLinear", self.add_node("Transpose", x.levels, perm=[0, 3, 1, 2]), x.step)
        return self.add_node("Add", values, self.add_node("Reshape", x.offset, [-1, 1, 1]))

    def get_output_range(self, name: str, channel_count: int) -> tuple[str, str]:
        """Return the offset and step of the convolution `name`, whose outputs are the next batch norm's last inputs."""
        norm_name = self.find_next_layer(name, nn.BatchNorm2d)
        mean, deviation = (
            self.add_node("Slice", values, [-channel_count], [self.layers[norm_name].num_features])
            for values in (self.graph.get_weight(f"{norm_name}.running_mean"), self.get_deviation(norm_name))
        )
        offset = self.add_node("Sub", mean, self.add_node("Mul", deviation, RANGE_SD))
        return offset, self.add_node("Mul", deviation, 2 * RANGE_SD / MAX_LEVEL)

    def find_next_layer(self, name: str, layer_type: type[nn.Module]) -> str:
        names = list(self.layers)
        return next(key for key in names[names.index(name) :] if isinstance(self.layers[key], layer_type))

    def get_deviation(self, norm_name: str) -> str:
        variance = self.graph.get_weight(f"{norm_name}.running_var")
        return self.add_node("Sqrt", self.add_node("Add", variance, self.layers[norm_name].eps))

    def to_column(self, values: str) -> str:
        """Reshape `values` to one element for each output channel of a kernel."""
        return self.add_node("Reshape", values, [-1, 1, 1, 1])

    def round_kernel(self, kernel: str) -> str:
        """Return `kernel` in int8, with error diffusion over each channel's taps, whose inputs are nearly equal."""
        add_node = self.add_node
        sums = add_node("Round", add_node("CumSum", add_node("Reshape", kernel, [0, 0, -1]), 2))
        levels = add_node("Sub", sums, add_node("Pad", add_node("Slice", sums, [0], [-1], [2]), [1, 0], "", [2]))
        return add_node("Cast", add_node("Reshape", levels, add_node("Shape", kernel)), to=TensorProto.INT8)

    def convolve_levels(self, x: str, kernel: str, bias: str, channel_count: int, *, is_depthwise: bool = False) -> str:
        """Return the rounded and saturated convolution of the levels `x` with the float32 `kernel` and `bias`."""
        add_node, padding = self.add_node, 0 if is_depthwise else -channel_count % CHANNEL_MULTIPLE
        kernel, bias = (add_node("Pad", values, [0, padding], "", [0]) for values in (kernel, bias))
        peak = add_node("ReduceMax", add_node("Abs", kernel), [1, 2, 3], keepdims=0)
        scale = add_node("Max", add_node("Div", peak, MAX_KERNEL_LEVEL), MIN_STEP)
        kernel = self.round_kernel(add_node("Div", kernel, self.to_column(scale)))
        bias = add_node("Cast", add_node("Round", add_node("Div", bias, scale)), to=TensorProto.INT32)
        unit = (1.0, np.uint8(0))
        y = add_node(
            "QLinearConv",
            *(x, *unit, kernel, scale, np.int8(0), *unit, bias),
            domain=RUNTIME_DOMAIN,
            channels_last=1,
            group=channel_count if is_depthwise else 1,
        )
        return add_node("Slice", y, [0], [channel_count], [-1]) if padding else y
