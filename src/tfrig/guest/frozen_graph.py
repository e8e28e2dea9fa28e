"""Describe, cut and run a frozen GraphDef. `tfrig.models.frozen` decides where to cut."""

import functools
from typing import Any, Dict, List, Union

from . import exchange


def tensorflow() -> Any:
    import tensorflow as tf

    return getattr(getattr(tf, "compat", None), "v1", tf)


def describe(model: str) -> List[Any]:
    definition, graph, _ = _source(model)
    return [
        {
            "name": node.name,
            "op": node.op,
            "inputs": [_tensor_name(name) for name in node.input],
            "frame": node.attr["frame_name"].s.decode() if "frame_name" in node.attr else "",
            "outputs": [
                [tensor.dtype.name, None if tensor.shape.ndims is None else tensor.shape.as_list()]
                for tensor in graph.get_operation_by_name(node.name).outputs
            ],
        }
        for node in definition.node
    ]


def cut(model: str, nodes: List[str], feeds: Dict[str, Any], file: str) -> List[Any]:
    """Keep `nodes`. `feeds` has the name and shape of a new placeholder for each tensor that needs one."""
    tf = tensorflow()
    definition, graph, by_name = _source(model)
    result = tf.GraphDef(versions=definition.versions)
    for tensor, (name, shape) in feeds.items():
        placeholder = result.node.add(name=name, op="Placeholder")
        placeholder.attr["dtype"].type = graph.get_tensor_by_name(tensor).dtype.as_datatype_enum
        placeholder.attr["shape"].shape.CopyFrom(tf.TensorShape(shape).as_proto())
    functions = {function.signature.name for function in definition.library.function}
    calls = False
    for name in nodes:
        node = result.node.add()
        node.CopyFrom(by_name[name])
        node.attr.pop("_class", None)  # it may name a node that is gone
        node.input[:] = [
            feeds[_tensor_name(one)][0] if _tensor_name(one) in feeds else one for one in node.input
        ]
        calls |= node.op in functions or any(
            one.HasField("func") or one.list.func for one in node.attr.values()
        )
    if calls:
        result.library.CopyFrom(definition.library)
    return exchange.write(file, [memoryview(result.SerializeToString())])


def run(model: Union[str, bytes], values: List[Any], inputs: List[str], outputs: List[str]) -> List[Any]:
    tf = tensorflow()
    # NumPy drops the zeros at the end of a string, which a WAV file needs.
    given = [value.tobytes() if value.dtype.kind == "S" and not value.ndim else value for value in values]
    with tf.Session(
        graph=_imported(_read(model)), config=tf.ConfigProto(allow_soft_placement=True)
    ) as session:
        return list(session.run(outputs, {name: given[place] for place, name in enumerate(inputs)}))


@functools.lru_cache(maxsize=1)
def _source(model: str) -> Any:
    definition = _read(model)
    return definition, _imported(definition), {node.name: node for node in definition.node}


def _read(model: Union[str, bytes]) -> Any:
    if isinstance(model, str):
        with open(model, "rb") as file:
            model = file.read()
    return tensorflow().GraphDef.FromString(model)


def _imported(definition: Any) -> Any:
    tf = tensorflow()
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(definition, name="")
    return graph


def _tensor_name(name: str) -> str:
    return name if name.startswith("^") or ":" in name else name + ":0"
