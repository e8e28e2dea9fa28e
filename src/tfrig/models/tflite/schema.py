"""The layout of each table in a `.tflite` file, learnt from the code that LiteRT generates from its schema.

That code's own object API is several times slower than `flatbuffer.py`, and copies every weight.
"""

import functools
import struct
from collections import defaultdict
from typing import Any, NamedTuple

from ai_edge_litert import schema_py_generated as generated

# The generated builders do not say what an offset leads to. All that are not listed lead to plain data.
NESTED = {
    "Model.OperatorCodes": "OperatorCode",
    "Model.Subgraphs": "SubGraph",
    "Model.Buffers": "Buffer",
    "Model.Metadata": "Metadata",
    "Model.SignatureDefs": "SignatureDef",
    "Model.ExternalBufferGroups": "ExternalBufferGroup",
    "Model.ExternalBuffers": "ExternalBuffer",
    "SignatureDef.Inputs": "TensorMap",
    "SignatureDef.Outputs": "TensorMap",
    "SubGraph.Tensors": "Tensor",
    "SubGraph.Operators": "Operator",
    "Tensor.Quantization": "QuantizationParameters",
    "Tensor.Sparsity": "SparsityParameters",
    "Tensor.VariantTensors": "VariantSubType",
    "SparsityParameters.DimMetadata": "DimensionMetadata",
}
UNIONS = {
    "Operator.BuiltinOptions": "BuiltinOptions",
    "Operator.BuiltinOptions2": "BuiltinOptions2",
    "QuantizationParameters.Details": "QuantizationDetails",
    "DimensionMetadata.ArraySegments": "SparseIndexVector",
    "DimensionMetadata.ArrayIndices": "SparseIndexVector",
}
_FORMATS = {
    "Bool": "?",
    "Int8": "b",
    "Uint8": "B",
    "Int16": "h",
    "Uint16": "H",
    "Int32": "i",
    "Uint32": "I",
    "Int64": "q",
    "Uint64": "Q",
    "Float32": "f",
    "Float64": "d",
    "UOffsetTRelative": "",
}


class Field(NamedTuple):
    name: str
    slot: int
    scalar: struct.Struct | None  # None for an offset
    item_size: int  # of a vector; else 0
    table: str  # the kind of table, or of each table, that it leads to
    union: str  # the enum that says which kind, by the value of the field `<name>Type`


class _Recorder:
    """Takes the place of a `flatbuffers.Builder`, and notes the last call."""

    def __getattr__(self, method: str) -> Any:
        return lambda first, *_: vars(self).update(method=method, first=first)


@functools.cache
def layout(kind: str) -> dict[int, Field]:
    """By slot. Deprecated slots are missing."""
    fields, builder = {}, _Recorder()
    for name in _field_names()[kind]:
        getattr(generated, f"{kind}Add{name}")(builder, 0)
        slot, form = builder.first, _FORMATS[builder.method.removeprefix("Prepend").removesuffix("Slot")]
        if start_vector := getattr(generated, f"{kind}Start{name}Vector", None):
            start_vector(builder, 0)
        scalar, path = struct.Struct(f"<{form}") if form else None, f"{kind}.{name}"
        item_size = builder.first if start_vector else 0
        fields[slot] = Field(name, slot, scalar, item_size, NESTED.get(path, ""), UNIONS.get(path, ""))
    return fields


@functools.cache
def names(enum: str) -> dict[int, str]:
    return {number: name for name, number in vars(getattr(generated, enum)).items() if name[0] != "_"}


def number(enum: str, name: str) -> int:
    return int(getattr(getattr(generated, enum), name))


@functools.cache
def _field_names() -> dict[str, list[str]]:
    """From the functions `<kind>Add<field>`, each of which follows its `<kind>Start`."""
    found, kind = defaultdict(list), ""
    for name in vars(generated):
        if name.endswith("Start") and f"{name.removesuffix('Start')}End" in vars(generated):
            kind = name.removesuffix("Start")
        elif name.startswith(f"{kind}Add"):
            found[kind].append(name.removeprefix(f"{kind}Add"))
    return found
