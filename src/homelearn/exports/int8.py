"""An ONNX graph's weights in 8 bits. It computes in float32, and so needs no calibration."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Smaller tensors, such as a first layer's, take little room and suffer most.
FEWEST_WEIGHTS = 4096

Floats = NDArray[np.float32]


def quantised(weights: Floats) -> tuple[NDArray[np.int8], Floats, Floats]:
    """A matrix of codes, and a scale for each row and for each column. Their product is `weights`.

    A whitening matrix is uneven both ways, so one set of scales would lose its small entries.
    """
    rows = next(side for side in weights.shape if side > 1)
    matrix = weights.reshape(rows, -1)
    of_columns = _sizes(matrix / _sizes(matrix, 1), 0)
    evened = matrix / of_columns
    of_rows = np.maximum(np.abs(evened).max(1, keepdims=True) / 127, np.finfo(np.float32).tiny)
    return np.rint(evened / of_rows).astype(np.int8), of_rows, of_columns


def _sizes(matrix: Floats, axis: int) -> Floats:
    sizes = np.abs(matrix).max(axis, keepdims=True)
    return np.where(sizes > 0, sizes, 1).astype(np.float32)


def is_quantised(path: Path) -> bool:
    """By the names that `quantise_file` gives."""
    return b".evened" in path.read_bytes()


def quantise_file(path: Path) -> None:
    """A runtime folds the nodes that restore the weights, once, as it loads the file."""
    import onnx
    from onnx import helper, numpy_helper

    model = onnx.load(path)
    initializers: list[Any] = []
    restoring = []
    for stored in model.graph.initializer:
        weights = numpy_helper.to_array(stored)
        is_large = weights.size >= FEWEST_WEIGHTS and np.squeeze(weights).ndim > 1
        if not (is_large and weights.dtype == np.float32 and np.isfinite(weights).all()):
            initializers.append(stored)
            continue
        parts: list[NDArray[Any]] = [*quantised(weights), np.array(weights.shape, np.int64)]
        names = [f"{stored.name}.{part}" for part in ("codes", "rows", "columns", "shape")]
        initializers += map(numpy_helper.from_array, parts, names)
        codes, rows, columns, shape = names
        wide, evened, matrix = (f"{stored.name}.{step}" for step in ("wide", "evened", "matrix"))
        restoring += [
            helper.make_node("Cast", [codes], [wide], to=onnx.TensorProto.FLOAT),
            helper.make_node("Mul", [wide, rows], [evened]),
            helper.make_node("Mul", [evened, columns], [matrix]),
            helper.make_node("Reshape", [matrix, shape], [stored.name]),
        ]
    graph = model.graph
    nodes = [*restoring, *graph.node]
    new = helper.make_graph(nodes, graph.name, graph.input, graph.output, initializers)
    model.graph.CopyFrom(new)
    onnx.save(model, path)
