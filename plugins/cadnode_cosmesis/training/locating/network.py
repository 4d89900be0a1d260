"""The detectors' network: a shortened ResNet-18, a feature pyramid and YOLO heads."""

from __future__ import annotations

import io
import warnings
from typing import NamedTuple

import numpy as np
import onnx
import torch
from huggingface_hub import hf_hub_download
from onnx import helper, numpy_helper
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from cadnode_cosmesis.inference.locating.detection import TORSO, Layout, Subject

BACKBONE = "timm/resnet18.a1_in1k"
_PARTS = 2
_FINE_STRIDE = 4


class Outputs(NamedTuple):
    """The heads, as `inference.locating.detection` reads them."""

    boxes: Tensor
    votes: Tensor
    maps: Tensor
    subject: Tensor


def _conv(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs))


class _Block(nn.Module):
    """A residual block, under the names that the pretrained weights have."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1, self.bn1 = _conv(inputs, outputs, 3, stride)
        self.conv2, self.bn2 = _conv(outputs, outputs)
        self.downsample = _conv(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        residual = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        return torch.relu_(residual + self.downsample(x))


class _Merge(nn.Module):
    """One step down the feature pyramid."""

    def __init__(self, coarse: int, fine: int, outputs: int) -> None:
        super().__init__()
        self.coarse, self.fine = _conv(coarse, outputs, 1), _conv(fine, outputs, 1)
        self.mix = _conv(outputs, outputs)

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        enlarged = functional.interpolate(self.coarse(coarse), scale_factor=2.0)
        return torch.relu_(self.mix(torch.relu_(enlarged + self.fine(fine))))


class Network(nn.Module):
    """Two YOLO heads, votes for landmarks, a map for each part, and what the view shows."""

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.layout = layout
        # A torso is judged as a whole, which takes a stage more than a nipple does.
        whole = layout is TORSO
        deep, width = (256, 96) if whole else (128, 48)
        self.conv1, self.bn1 = _conv(3, 64, 7, 2)
        self.layer1 = nn.Sequential(_Block(64, 64))
        self.layer2 = nn.Sequential(_Block(64, 128))
        self.layer3 = nn.Sequential(_Block(128, 256)) if whole else None
        self.context = nn.Sequential(_conv(deep, 2 * width, 3, 2), nn.ReLU())
        self.context.append(_Block(2 * width, 2 * width))
        self.merge16 = _Merge(2 * width, 256, 128) if whole else None
        self.merge8 = _Merge(128 if whole else 2 * width, 128, width)
        self.merge4 = _Merge(width, 64, 24)
        self.boxes = nn.Conv2d(width, _PARTS * 5, 1)
        self.votes = nn.Conv2d(width, layout.landmarks * 3, 1)
        self.maps = nn.Conv2d(24, _PARTS * (_FINE_STRIDE // layout.map_stride) ** 2, 3, padding=1)
        self.subject = nn.Linear(4 * width, len(Subject))
        with torch.no_grad():
            for head in (self.boxes, self.votes, self.maps):
                head.weight.mul_(0.2)
            self.get_parameter("boxes.bias")[::5] = -4
            self.get_parameter("maps.bias").fill_(-3)

    def early_layers(self) -> nn.ModuleList:
        """The edge and colour filters. Training leaves them as they are, at half the cost."""
        return nn.ModuleList([self.conv1, self.bn1, self.layer1])

    def forward(self, view: Tensor) -> Outputs:
        stem = functional.max_pool2d(self.bn1(self.conv1(view)), 3, 2, 1).relu_()
        at4 = self.layer1(stem)
        at8 = self.layer2(at4)
        if self.layer3 is None or self.merge16 is None:
            coarse = context = self.context(at8)
        else:
            at16 = self.layer3(at8)
            context = self.context(at16)
            coarse = self.merge16(context, at16)
        cells = self.merge8(coarse, at8)
        grid = cells.shape[2:]
        fine = self.maps(self.merge4(cells, at4))
        return Outputs(
            boxes=self.boxes(cells).reshape(-1, _PARTS, 5, *grid),
            votes=self.votes(cells).reshape(-1, self.layout.landmarks, 3, *grid),
            maps=functional.pixel_shuffle(fine, _FINE_STRIDE // self.layout.map_stride),
            subject=self.subject(torch.cat([context.mean((2, 3)), context.amax((2, 3))], 1)),
        )


def pretrained(layout: Layout) -> Network:
    """A new network whose backbone has learnt ImageNet. Downloads it on first use."""
    network = Network(layout)
    weights = load_file(hf_hub_download(BACKBONE, "model.safetensors"))
    network.load_state_dict(weights, strict=False)
    return network


def to_onnx(network: Network) -> bytes:
    """The network with its kernels at half precision, under the names that `from_onnx` needs."""
    buffer, side = io.BytesIO(), network.layout.side
    with warnings.catch_warnings():
        # The newer exporter needs onnxscript, and folds away the names of the weights.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            network.eval(),
            (torch.zeros(1, 3, side, side),),
            buffer,  # type: ignore[arg-type]
            input_names=["view"],
            output_names=Outputs._fields,
            opset_version=17,
            do_constant_folding=False,
            dynamo=False,
        )
    model = onnx.load_from_string(buffer.getvalue())
    for tensor in model.graph.initializer:
        if len(tensor.dims) == 4:
            name, half = tensor.name, numpy_helper.to_array(tensor).astype(np.float16)
            tensor.CopyFrom(numpy_helper.from_array(half, f"{name}.half"))
            cast = helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT)
            model.graph.node.insert(0, cast)
    return bytes(model.SerializeToString())


def from_onnx(model: bytes, layout: Layout) -> Network:
    """The network that `to_onnx` wrote, to train further."""
    graph = onnx.load_from_string(model).graph
    weights = {
        tensor.name.removesuffix(".half"): torch.tensor(numpy_helper.to_array(tensor)).float()
        for tensor in graph.initializer
    }
    # The exporter stores equal tensors once.
    for node in graph.node:
        if node.op_type == "Identity" and node.input[0] in weights:
            weights[node.output[0]] = weights[node.input[0]]
    network = Network(layout)
    network.load_state_dict(weights)
    return network
