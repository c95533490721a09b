"""Traces a network's `forward` with torch.fx, and translates each layer and function to ONNX operators."""

import operator
from collections.abc import Callable
from inspect import getmembers, isfunction
from typing import Any

import numpy as np
import torch
from torch import fx, nn

from ..architectures import layers
from ..architectures.dense import DenseNetwork
from . import volumes
from .builder import INPUT_NAME, GraphBuilder
from .quantization import QuantizingTranslator


def export_graph(network: nn.Module, *, index_weights: bool = False) -> bytes:
    """Return the ONNX graph of `network` in evaluation mode. It depends on the architecture, and not on the weights.

    It takes any spatial size. A 3-D network takes a batch of one. Its weights are named by their keys in the
    `state_dict` or, with `index_weights`, by their positions in it.
    """
    translator = _Translator(network, index_weights)
    rules = translator.rules
    if isinstance(network, DenseNetwork):
        rules = QuantizingTranslator(network, translator.graph, rules).rules
    functions = tuple(function for _, function in getmembers(layers, isfunction) if function in rules)
    values: dict[fx.Node, Any] = {}
    for node in _Tracer(autowrap_functions=functions).trace(network).nodes:
        arguments, keywords = fx.map_arg((node.args, node.kwargs), values.__getitem__)
        if node.op == "call_module":
            layer = network.get_submodule(node.target)
            output = rules[type(layer)](*arguments, layer, node.target)
        else:
            output = rules[node.target if node.op.startswith("call") else node.op](*arguments, **keywords)
        values[node] = output
    return translator.graph.serialize_graph(output)


class _Tracer(fx.Tracer):
    def is_leaf_module(self, module: nn.Module, name: str) -> bool:
        return isinstance(module, layers.ConvBlock | layers.Conv3d) or super().is_leaf_module(module, name)


class _Translator:
    """`rules` has a method for each layer type, function and tensor method that the architectures use."""

    def __init__(self, network: nn.Module, index_weights: bool) -> None:
        shapes = {key: tuple(value.shape) for key, value in network.state_dict().items() if value.is_floating_point()}
        self.graph = GraphBuilder(shapes, index_weights)
        self.is_3d = any(isinstance(layer, nn.Conv3d) for layer in network.modules())
        self.spatial_axes = [0, 2, 3] if self.is_3d else [2, 3]
        add_node = self.add_node = self.graph.add_node
        self.rules: dict[Any, Callable[..., str]] = {
            "placeholder": self.add_input,
            "output": self.add_output,
            layers.ConvBlock: self.add_conv_block,
            **dict.fromkeys((nn.Conv2d, nn.Conv3d, layers.Conv3d, nn.ConvTranspose3d), self.add_convolution),
            nn.BatchNorm2d: self.add_batch_norm,
            nn.InstanceNorm3d: lambda x, layer, _: volumes.add_instance_norm(self.graph, x, layer),
            nn.MaxPool3d: lambda x, layer, _: volumes.add_max_pooling(self.graph, x, layer),
            nn.Linear: lambda x, _, name: add_node("Gemm", x, *self.get_weights(name, "weight", "bias"), transB=1),
            nn.ReLU: lambda x, *_: add_node("Relu", x),
            operator.add: lambda x, y: add_node("Add", x, y),
            torch.cat: lambda values, dim: add_node("Concat", *values, axis=dim),
            "contiguous": lambda x, memory_format: x,
            "mean": lambda x, dim: add_node("ReduceMean", x, np.ravel(dim), keepdims=0),
            "amax": lambda x, dim: add_node("ReduceMax", x, np.ravel(dim), keepdims=0),
            layers.merge_slabs: lambda x: add_node("Squeeze", x, [0]),
            layers.split_slabs: lambda x, _: add_node("Unsqueeze", x, [0]),
            layers.crop_like: lambda x, like: add_node(
                "Slice", x, [0] * self.dims, self.get_size(like), self.spatial_axes
            ),
            layers.pad_to_multiple: self.add_padding,
            layers.add_upsampled: self.add_upsampled,
            layers.concatenate_blocks: self.add_block_concatenation,
            layers.depth_to_space: self.add_depth_to_space,
        }

    @property
    def dims(self) -> int:
        return len(self.spatial_axes)

    def get_weights(self, layer_name: str, *keys: str) -> list[str]:
        return [self.graph.get_weight(f"{layer_name}.{key}") for key in keys]

    def get_size(self, x: str) -> str:
        return self.add_node("Gather", self.add_node("Shape", x), self.spatial_axes)

    def add_input(self) -> str:
        if not self.is_3d:
            return INPUT_NAME
        return self.add_node("Transpose", self.add_node("Squeeze", INPUT_NAME, [0]), perm=[1, 0, 2, 3])

    def add_output(self, x: str) -> str:
        return self.add_node("Unsqueeze", self.add_node("Transpose", x, perm=[1, 0, 2, 3]), [0]) if self.is_3d else x

    def add_convolution(self, x: str, layer: Any, name: str) -> str:
        bias = None if layer.bias is None else self.graph.get_weight(f"{name}.bias")
        return self.apply_kernel(x, layer, self.graph.get_weight(f"{name}.weight"), bias)

    def apply_kernel(self, x: str, layer: Any, kernel: str, bias: str | None) -> str:
        if isinstance(layer, nn.ConvTranspose3d):
            return volumes.add_transposed_convolution(self.graph, x, layer, kernel, bias)
        if self.is_3d:
            return volumes.add_convolution(self.graph, x, layer, kernel, bias)
        return self.add_node("Conv", x, kernel, bias, strides=layer.stride, pads=layer.padding * 2)

    def add_batch_norm(self, x: str, layer: nn.BatchNorm2d, name: str) -> str:
        weights = self.get_weights(name, "weight", "bias", "running_mean", "running_var")
        return self.add_node("BatchNormalization", x, *weights, epsilon=layer.eps)

    def add_conv_block(self, x: str, block: Any, name: str) -> str:
        """The batch norm and the shortcut are folded into the kernel, which the runtime computes once on loading."""
        add_node = self.add_node
        gain, offset, mean, variance = self.get_weights(f"{name}.norm", "weight", "bias", "running_mean", "running_var")
        scale = add_node("Div", gain, add_node("Sqrt", add_node("Add", variance, block.norm.eps)))
        kernel = self.graph.get_weight(f"{name}.conv.weight")
        kernel = add_node("Mul", kernel, add_node("Reshape", scale, [-1, 1] + [1] * self.dims))
        if block.shortcut:
            identity = add_node("EyeLike", add_node("ConstantOfShape", [block.conv.in_channels] * 2))
            identity = add_node("Reshape", identity, [0, 0] + [1] * self.dims)
            kernel = add_node("Add", kernel, add_node("Pad", identity, [0, 0, *block.conv.padding] * 2))
        bias = add_node("Sub", offset, add_node("Mul", mean, scale))
        return add_node("Relu", self.apply_kernel(x, block.conv, kernel, bias))

    def add_padding(self, x: str, multiple: int) -> str:
        ends = self.add_node("Mod", self.add_node("Neg", self.get_size(x)), multiple)
        return self.add_node("Pad", x, self.add_node("Concat", [0] * self.dims, ends, axis=0), "", self.spatial_axes)

    def add_upsampled(self, fine: str, coarse: str) -> str:
        attributes = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        planes = self.add_node("Resize", coarse, "", [1.0, 1, 2, 2], **attributes)
        if not self.is_3d:
            return self.add_node("Add", fine, planes)
        pair_shape = self.add_node("Concat", [-1, 2], self.graph.get_shape(fine, 1, 4), axis=0)
        pairs = self.add_node(
            "Add", self.add_node("Reshape", fine, pair_shape), self.add_node("Unsqueeze", planes, [1])
        )
        return self.add_node("Reshape", pairs, self.add_node("Shape", fine))

    def add_block_concatenation(self, features: str, image: str) -> str:
        blocks = self.add_node("SpaceToDepth", image, blocksize=2)
        if self.is_3d:
            shape = self.add_node("Concat", self.graph.get_shape(features, 0, 1), [-1, 0, 0], axis=0)
            blocks = self.add_node("Reshape", blocks, shape)
        return self.add_node("Concat", features, blocks, axis=1)

    def add_depth_to_space(self, x: str) -> str:
        if self.is_3d:
            return volumes.add_depth_to_space(self.graph, x)
        return self.add_node("DepthToSpace", x, blocksize=2, mode="CRD")
