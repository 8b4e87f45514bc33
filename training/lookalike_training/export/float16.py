"""An extractor whose network computes in float16, for GPUs.

The weights stay in their float32 file, behind casts that ONNX Runtime folds as it loads.
"""

from collections.abc import Callable, Iterable

import onnx
import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedNodesPass

_LARGE = 4096  # weights; the colour histograms and the edge filters have fewer
_FLOAT, _HALF = ir.DataType.FLOAT, ir.DataType.FLOAT16
# These overflow in float16, or state a type of their own.
_EXACT = {"Pow", "Exp", "Sqrt", "Reciprocal", "ReduceSum", "ReduceL2", "LRN", "Cast", "Resize"}


def in_float16(extractor: onnx.ModelProto) -> onnx.ModelProto | None:
    """Only what lies between the first large layer and the last; None if there is none.

    That leaves out the colour histograms, whose differences of squares need float32.
    """
    model = ir.from_proto(extractor)
    graph = model.graph
    large = [node for node in graph if _is_large(node)]
    network = _reached(large, ir.Node.successors) & _reached(large, ir.Node.predecessors)
    halved: dict[ir.Value, ir.Value] = {}  # each float32 value's twin

    def cast(value: ir.Value, kind: ir.DataType) -> ir.Node:
        node = ir.node("Cast", [value], {"to": kind}, name=f"{value.name}.to_{kind.name}")
        node.outputs[0].name = node.name
        return node

    for node in [node for node in graph if node in network and node.op_type not in _EXACT]:
        for place, value in enumerate(node.inputs):
            if value is not None and value.dtype == _FLOAT:
                if value not in halved:
                    graph.insert_before(node, down := cast(value, _HALF))
                    halved[value] = down.outputs[0]
                node.replace_input_with(place, halved[value])
        for value in [value for value in node.outputs if value.dtype == _FLOAT]:
            up = cast(value, _FLOAT)
            whole = up.outputs[0]
            up.replace_input_with(0, None)
            value.replace_all_uses_with(whole, replace_graph_outputs=True)
            up.replace_input_with(0, value)
            whole.name, value.name = value.name, f"{value.name}.half"
            whole.dtype, whole.shape, value.type = _FLOAT, value.shape, ir.TensorType(_HALF)
            graph.insert_after(node, up)
            halved[whole] = value
    RemoveUnusedNodesPass()(model)
    return ir.to_proto(model) if large else None


def _is_large(node: ir.Node) -> bool:
    if node.op_type not in ("Conv", "Gemm", "MatMul") or not (weights := node.inputs[1]):
        return False
    return weights.const_value is not None and weights.const_value.size >= _LARGE


def _reached(start: list[ir.Node], step: Callable[[ir.Node], Iterable[ir.Node]]) -> set[ir.Node]:
    reached, waiting = set(start), list(start)
    while waiting:
        new = set(step(waiting.pop())) - reached
        reached |= new
        waiting += new
    return reached
