# An NNAPI test spec with two branches that meet again.
# ruff: noqa: F821
model = Model()
x = Input("x", "TENSOR_FLOAT32", "{1, 4}")
weights = Parameter("weights", "TENSOR_FLOAT32", "{2, 4}", [0.5, -1, 0.25, 2, 1, 1, -0.5, 0])
bias = Parameter("bias", "TENSOR_FLOAT32", "{2}", [0.1, -0.2])
none = Int32Scalar("none", 0)
dense = Internal("dense", "TENSOR_FLOAT32", "{1, 2}")
gate = Internal("gate", "TENSOR_FLOAT32", "{1, 2}")
y = Output("y", "TENSOR_FLOAT32", "{1, 2}")

model = model.FullyConnected(x, weights, bias, none).To(dense)
model = model.Logistic(dense).To(gate)
model = model.Operation("MUL", dense, gate, none).To(y)

Example(({x: [1, 2, 3, 4]}, {y: [7.3452801, 1.0215855]}))
Example(({x: [0, 0, 0, 0]}, {y: [0.0524979, -0.0900332]}))
