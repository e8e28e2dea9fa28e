"""A real runner with a planted fault: faulty_runner.py FAULT MODEL INPUTS OUTPUTS.

The fault is a Python statement. It runs before the model does, and may use `weights` (writable, by name),
`names` (of the tensors that operations write) and `change` (from an output's name to a function).
"""

import sys

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

fault, model, inputs, outputs = sys.argv[1:]
with open(model, "rb") as file:
    content = bytearray(file.read())
read = schema.ModelT.InitFromPackedBuf(content, 0)
graph = read.subgraphs[0]
weights = {t.name.decode(): read.buffers[t.buffer].data.view("f4") for t in graph.tensors if t.buffer}
names = [graph.tensors[index].name.decode() for operator in graph.operators for index in operator.outputs]
change = {}
exec(fault)
interpreter = Interpreter(model_content=bytes(content))
interpreter.allocate_tensors()
for number, tensor in enumerate(interpreter.get_input_details()):
    values = np.fromfile(f"{inputs}/{number}.bin", tensor["dtype"])
    interpreter.set_tensor(tensor["index"], values.reshape(tensor["shape"]))
interpreter.invoke()
for number, tensor in enumerate(interpreter.get_output_details()):
    change.get(tensor["name"], np.asarray)(interpreter.get_tensor(tensor["index"])).tofile(
        f"{outputs}/{number}.bin"
    )
