"""An ONNX graph with the signature of an SCHP export."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def schp_graph(path, source, outputs, labels, shape):
    """Calls pure red a face, pure blue pants and all else background, if fed as SCHP is."""
    face, pants = (11, 6) if labels == 18 else (13, 9) if labels == 20 else (1, 5)
    weight, bias = np.zeros((labels, 3, 1, 1), np.float32), np.full(labels, -9, np.float32)
    weight[face, 2], weight[pants, 0] = 0.229, 0.225
    bias[[0, face, pants]] = 0.5, 0.485, 0.406
    nodes = [
        helper.make_node("AveragePool", [source], ["small"], kernel_shape=[4, 4], strides=[4, 4]),
        helper.make_node("Conv", ["small", "w", "b"], [outputs[-1]]),
        *(helper.make_node("Neg", [outputs[-1]], [name]) for name in outputs[:-1]),
    ]
    graph = helper.make_graph(
        nodes,
        "schp",
        [helper.make_tensor_value_info(source, TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
        [numpy_helper.from_array(weight, "w"), numpy_helper.from_array(bias, "b")],
    )
    onnx.save(
        helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)]), path
    )
    return str(path)
