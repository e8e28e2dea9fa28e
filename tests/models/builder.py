"""Make and run `.tflite` models with LiteRT's own object API, which shares no code with tfrig's."""

from pathlib import Path

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType


def make(kind, **fields):
    table = getattr(schema, f"{kind}T")()
    for name, value in fields.items():
        assert hasattr(table, name), name
        setattr(table, name, value)
    return table


class Net:
    """A subgraph; with `parent`, a further one in that model."""

    def __init__(self, parent=None):
        empty = {"operatorCodes": [], "subgraphs": [], "signatureDefs": [], "buffers": [make("Buffer")]}
        self.model = parent.model if parent else make("Model", version=3, **empty)
        self.graph = make("SubGraph", tensors=[], inputs=[], outputs=[], operators=[])
        self.index = len(self.model.subgraphs)
        self.model.subgraphs.append(self.graph)

    def tensor(self, name, shape=(1, 4), dtype="float32", scales=(), zero_point=0, **fields):
        kind = getattr(schema.TensorType, dtype.upper())
        tensor = make("Tensor", name=name, shape=list(shape), type=kind, **fields)
        if len(scales):
            points = [zero_point] * len(scales)
            tensor.quantization = make("QuantizationParameters", scale=list(scales), zeroPoint=points)
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def input(self, name, *arguments, **fields):
        self.graph.inputs.append(self.tensor(name, *arguments, **fields))
        return self.graph.inputs[-1]

    def constant(self, name, value, **fields):
        self.model.buffers.append(make("Buffer", data=np.frombuffer(value.tobytes(), np.uint8)))
        return self.tensor(name, value.shape, value.dtype.name, buffer=len(self.model.buffers) - 1, **fields)

    def op(self, kind, inputs, outputs, options=None, **fields):
        """`outputs` is a list of tensors, one tensor, or the name for a new one."""
        outputs = self.tensor(outputs) if isinstance(outputs, str) else outputs
        number = getattr(schema.BuiltinOperator, kind, schema.BuiltinOperator.CUSTOM)
        custom = kind if number == schema.BuiltinOperator.CUSTOM else None
        known = [(code.builtinCode, code.customCode) for code in self.model.operatorCodes]
        if (number, custom) not in known:
            known.append((number, custom))
            code = {"builtinCode": number, "deprecatedBuiltinCode": min(number, 127), "customCode": custom}
            self.model.operatorCodes.append(make("OperatorCode", **code))
        listed = outputs if isinstance(outputs, list) else [outputs]
        operator = make("Operator", opcodeIndex=known.index((number, custom)), inputs=inputs, outputs=listed)
        if options:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, options)
            operator.builtinOptions = make(options, **fields)
        self.graph.operators.append(operator)
        return outputs

    def sign(self, key, inputs, outputs):
        sides = {
            side: [make("TensorMap", name=name, tensorIndex=index) for name, index in tensors.items()]
            for side, tensors in (("inputs", inputs), ("outputs", outputs))
        }
        self.model.signatureDefs.append(
            make("SignatureDef", signatureKey=key, subgraphIndex=self.index, **sides)
        )

    def save(self, *outputs, path="net.tflite"):
        self.graph.outputs = list(outputs)
        Path(path).write_bytes(packed(self.model))
        return Path(path)


def packed(model):
    builder = flatbuffers.Builder(1024)
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return builder.Output()


def unpacked(path):
    return schema.ModelT.InitFromPackedBuf(Path(path).read_bytes(), 0)


def chain(length, width=4, path="net.tflite"):
    """Operation k multiplies by a weight of its own, all ones, and writes `t<k>`."""
    net = Net()
    last = net.input("x", (1, width))
    for k in range(length):
        weight = net.constant(f"w{k}", np.ones((1, width), np.float32))
        last = net.op("MUL", [last, weight], net.tensor(f"t{k}", (1, width)), "MulOptions")
    return net.save(last, path=path)


def residual_int8(path="net.tflite"):
    """Three convolutions with per-channel scales, and a shortcut. `examples/models` has it too."""
    net, random = Net(), np.random.RandomState(1)

    def activation(name):
        return net.tensor(name, (1, 12, 12, 8), "int8", [0.05], -3)

    def convolve(name, x):
        scales = random.uniform(0.001, 0.003, 8)
        weights = net.constant(
            f"{name}/weights", random.randint(-127, 128, (8, 3, 3, 8)).astype("i1"), scales=scales
        )
        bias = net.constant(f"{name}/bias", random.randint(-999, 999, 8).astype("i4"), scales=scales * 0.05)
        return net.op("CONV_2D", [x, weights, bias], activation(name), "Conv2DOptions", strideW=1, strideH=1)

    first = convolve("conv1", net.input("image", (1, 12, 12, 8), "int8", [0.05], -3))
    third = convolve("conv3", convolve("conv2", first))
    return net.save(net.op("ADD", [first, third], activation("sum"), "AddOptions"), path=path)


def run(model, inputs, kernels="BUILTIN_REF"):
    """All outputs by name. `model` is a path or bytes."""
    content = bytes(model) if isinstance(model, bytes | bytearray) else Path(model).read_bytes()
    interpreter = Interpreter(model_content=content, experimental_op_resolver_type=OpResolverType[kernels])
    for tensor in interpreter.get_input_details():
        interpreter.resize_tensor_input(tensor["index"], np.array(inputs[tensor["name"]].shape, np.int32))
    interpreter.allocate_tensors()
    for tensor in interpreter.get_input_details():
        interpreter.set_tensor(tensor["index"], inputs[tensor["name"]])
    interpreter.invoke()
    return {one["name"]: interpreter.get_tensor(one["index"]) for one in interpreter.get_output_details()}


def every_tensor(path, inputs, kernels="BUILTIN_REF", skip=()):
    """The whole model, run with every tensor that an operation writes as an output."""
    model = unpacked(path)
    for buffer in model.buffers:
        buffer.data = buffer.data if buffer.data is not None and len(buffer.data) else None
    graph = model.subgraphs[0]
    graph.operators = [one for index, one in enumerate(graph.operators) if index not in skip]
    written = [int(index) for operator in graph.operators for index in operator.outputs]
    graph.outputs = [index for index in written if graph.tensors[index].type != schema.TensorType.RESOURCE]
    model.signatureDefs = None
    return run(packed(model), inputs, kernels)


def assert_same(found, expected):
    """Each tensor that was found is among the expected, and equal."""
    assert len(found)
    for name in found:
        np.testing.assert_array_equal(found[name], expected[name], name, strict=True)
