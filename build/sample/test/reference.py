"""Print cases.h: seeded inputs, and the right outputs by numpy, which shares no code with the kernels."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

random = np.random.default_rng(0)


def some_bytes(*shape):
    return random.integers(0, 256, shape)


def array(name, kind, values):
    print(f"static const {kind} {name}[] = {{{', '.join(str(int(value)) for value in values.flat)}}};")
    return values


def windows(name, image, size, stride):
    """As rows x columns x size x size x channels."""
    seen = sliding_window_view(image, (size, size), (0, 1))[::stride, ::stride].transpose(0, 1, 3, 4, 2)
    numbers = (*image.shape, size, stride, *seen.shape[:2])
    print(f"static const nn_window {name}_window = {{{', '.join(map(str, numbers))}}};")
    return seen


def dense(name, inputs, outputs, input_zero=119, weight_zero=131):
    count = inputs.shape[-1]
    weights = array(f"{name}_weights", "uint8_t", some_bytes(count, outputs))
    bias = array(f"{name}_bias", "int32_t", random.integers(-5000, 5000, outputs))
    fields = f"{count}, {outputs}, {input_zero}, {weight_zero}, {name}_weights, {name}_bias"
    print(f"static const nn_dense {name}_layer = {{{fields}}};")
    return (inputs - input_zero) @ (weights - weight_zero) + bias


def conv(name, image, size, stride, outputs):
    seen = windows(name, image, size, stride)
    return dense(name, seen.reshape(*seen.shape[:2], -1), outputs)


def max_pool(name, image, size, stride):
    return windows(name, image, size, stride).max(axis=(2, 3))


def requantize(name, sums, multiplier, shift, zero):
    assert np.abs(sums).max() * multiplier + 2**shift < 2**31
    print(f"static const nn_scale {name}_scale = {{{multiplier}, {shift}, {zero}}};")
    return np.clip(np.floor(sums * (multiplier / 2**shift) + 0.5) + zero, 0, 255)


def given(name, *shape):
    return array(f"{name}_input", "uint8_t", some_bytes(*shape))


# Every size leaves a whole vector and a partial one.
array("conv_expected", "int32_t", conv("conv", given("conv", 7, 9, 3), 3, 2, 37))
array("dense_expected", "int32_t", dense("dense", given("dense", 50), 70))
array("pool_expected", "uint8_t", max_pool("pool", given("pool", 5, 7, 131), 3, 2))

# Halves of both signs, and values that saturate a byte and a halfword.
sums = np.concatenate([np.arange(-720, 720, 8), random.integers(-900, 900, 55), [-(10**6), 10**6]])
array("requantize_input", "int32_t", sums)
array("requantize_expected", "uint8_t", requantize("requantize", sums, 3, 4, 128))

features = requantize("net", conv("net_conv", given("net", 8, 8, 3), 3, 1, 8), 97, 16, 120)
pooled = max_pool("net_pool", features.astype(int), 2, 2)
array("net_expected", "int32_t", dense("net_dense", pooled.ravel(), 10))
