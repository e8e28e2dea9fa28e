"""A runner for `cmd:`, to copy and adapt: runner.py MODEL INPUTS OUTPUTS."""

import sys

import numpy as np
from ai_edge_litert.interpreter import Interpreter

model, inputs, outputs = sys.argv[1:]
interpreter = Interpreter(model_path=model)
interpreter.allocate_tensors()
for number, tensor in enumerate(interpreter.get_input_details()):
    values = np.fromfile(f"{inputs}/{number}.bin", tensor["dtype"])
    interpreter.set_tensor(tensor["index"], values.reshape(tensor["shape"]))
interpreter.invoke()
for number, tensor in enumerate(interpreter.get_output_details()):
    interpreter.get_tensor(tensor["index"]).tofile(f"{outputs}/{number}.bin")
