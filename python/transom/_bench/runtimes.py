"""ONNX Runtime and OpenVINO as peers. Each runs a row as an ONNX graph of one operator."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from transom._bench.calls import Call, Inputs
from transom._bench.rows import Row

_OPSET = 19
_IR_VERSION = 9

_Node = tuple[str, dict[str, Any], list[NDArray[Any] | None]]
"""An operator, its attributes, and its constant inputs."""


def onnxruntime_call(row: Row, inputs: Inputs) -> Call | None:
    import onnxruntime

    if (model := _model(row, inputs)) is None:
        return None
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.log_severity_level = 4
    options.add_session_config_entry("session.force_spinning_stop", "1")  # Between runs only.
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return _on_tensors(row, lambda array: session.run(None, {"0": array})[0])


def openvino_call(row: Row, inputs: Inputs) -> Call | None:
    import openvino

    if (model := _model(row, inputs)) is None:
        return None
    core = openvino.Core()
    settings = {
        "INFERENCE_NUM_THREADS": torch.get_num_threads(),
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
        "ENABLE_CPU_PINNING": False,
    }
    request = core.compile_model(core.read_model(model), "CPU", settings).create_infer_request()

    def run(array: NDArray[Any]) -> Any:
        return request.infer([array], share_inputs=True, share_outputs=True)[0]

    return _on_tensors(row, run)


def _on_tensors(row: Row, run: Call) -> Call:
    order = row.layout_order(len(row.shape))
    back = np.argsort(order).tolist()
    batch = (None,) if row.op != "linear" and len(order) == row.rank + 1 else ()

    def call(input: Tensor, *_weights: Tensor) -> Any:
        result = run(input.numpy().transpose(order)[batch])
        return (result[0] if batch else result).transpose(back)

    return call


def _model(row: Row, inputs: Inputs) -> bytes | None:
    """None for a row that ONNX cannot express, or whose input is not dense."""
    from onnx import helper, numpy_helper

    is_dense = not (row.order or row.steps or row.margin)
    if row.dtype not in ("float32", "uint8") or not is_dense or row.kwargs.get("return_indices"):
        return None
    nodes = _linear(inputs) if row.op == "linear" else _resize(row) if row.mode else _pool(row)
    if not nodes:
        return None
    shape = [row.shape[axis] for axis in row.layout_order(len(row.shape))]
    shape = [1, *shape] if row.op != "linear" and len(shape) == row.rank + 1 else shape
    constants, steps = [], []
    for at, (operator, attributes, values) in enumerate(nodes):
        names = ["" if each is None else f"{at}.{place}" for place, each in enumerate(values)]
        given = [(each, name) for each, name in zip(values, names, strict=True) if each is not None]
        constants += [numpy_helper.from_array(*each) for each in given]
        steps.append(helper.make_node(operator, [str(at), *names], [str(at + 1)], **attributes))
    element = helper.np_dtype_to_tensor_dtype(np.dtype(row.dtype))
    source = helper.make_tensor_value_info("0", element, shape)
    result = helper.make_tensor_value_info(str(len(nodes)), element, None)
    graph = helper.make_graph(steps, row.op, [source], [result], constants)
    opsets = [helper.make_opsetid("", _OPSET)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
    return bytes(model.SerializeToString())


def _linear(inputs: Inputs) -> list[_Node]:
    weight, *bias = (each.numpy() for each in inputs[1:])
    product: _Node = ("MatMul", {}, [weight.T.copy()])
    return [product, ("Add", {}, [bias[0]])] if bias else [product]


def _resize(row: Row) -> list[_Node]:
    if row.mode == "area":
        return []
    coordinates = "align_corners" if row.kwargs.get("align_corners") else "half_pixel"
    attributes: dict[str, Any] = {
        "mode": {"nea": "nearest", "bic": "cubic"}.get(row.mode[:3], "linear"),
        "coordinate_transformation_mode": "asymmetric" if row.mode == "nearest" else coordinates,
        "nearest_mode": "floor" if row.mode == "nearest" else "round_prefer_ceil",
    }
    if row.kwargs.get("antialias"):
        attributes |= {"antialias": 1, "cubic_coeff_a": -0.5, "exclude_outside": 1}
    sizes = np.array(
        [row.output_shape[axis] for axis in row.layout_order(len(row.shape))], np.int64
    )
    return [("Resize", attributes, [None, None, sizes])]


def _pool(row: Row) -> list[_Node]:
    operator = "MaxPool" if row.operator.reduction == "max" else "AveragePool"
    attributes: dict[str, Any] = {}
    if row.operator.sizing == "sliding":
        kernel, stride, padding, dilation = row.windows
        attributes = {"kernel_shape": kernel, "strides": stride, "pads": padding * 2}
        attributes |= {"dilations": dilation, "ceil_mode": row.kwargs.get("ceil_mode", False)}
        if operator == "AveragePool":
            attributes["count_include_pad"] = row.kwargs.get("count_include_pad", True)
    elif set(row.output_shape[-row.rank :]) == {1}:
        operator = f"Global{operator}"
    elif window := row.tiling_window:
        attributes = {"kernel_shape": window, "strides": window}
    else:
        return []
    if row.kwargs.get("divisor_override"):
        return []
    pool: _Node = (operator, attributes, [])
    if row.layout != "channels_last":
        return [pool]
    # ONNX pools planes. A runtime that has a channels-last kernel drops the transpositions.
    spatial = list(range(1, row.rank + 1))
    to_planes, to_pixels = [0, row.rank + 1, *spatial], [0, *(axis + 1 for axis in spatial), 1]
    return [("Transpose", {"perm": to_planes}, []), pool, ("Transpose", {"perm": to_pixels}, [])]
